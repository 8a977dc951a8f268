"""`survey watch`."""

import math
from pathlib import Path
from typing import Any

import click

from .options import PATH, WORKERS
from .source_options import MODEL, SPLIT_OBJECTS, print_notes

_SEVERITY = "severity {severity:.3g} ({severity_low:.3g} to {severity_high:.3g})"


@click.command("watch")
@click.argument("folder", type=PATH)
@MODEL
@click.option("--out", type=PATH, metavar="FILE.csv", help="Also append each verdict to this table.")
@click.option("--once", is_flag=True, help="Judge what is there now, and stop.")
@SPLIT_OBJECTS
@WORKERS
@click.pass_context
def command(context: click.Context, folder: Path, model: Path, out: Path | None, **options: Any) -> None:
    """Give a verdict for each cube, photo or scan as it lands.

    A file that is half copied waits, and one that cannot be read is named and passed over. Ctrl-C stops.

    \b
    Example:
      survey watch scans/ --model orchid.survey --out verdicts.csv
    """
    from survey.commands.watch import watch
    from survey.models.model import Model

    loaded, has_problems = Model.load(model), False
    arrivals = watch(folder, loaded, out, **options)
    print_notes(loaded.cautions)
    click.echo(f"Watching {folder}", err=True)
    try:
        for arrival in arrivals:
            if arrival.verdicts is None:
                has_problems = True
                click.echo(f"No verdict on {arrival.path.name} until this changes: {arrival.problem}", err=True)
                continue
            for row in arrival.verdicts.to_dict("records"):
                verdict = row.get("class") or _SEVERITY.format_map(row)
                cells = [row["sample"], verdict]
                if not math.isnan(row.get("disease_probability", math.nan)):
                    cells.append(f"disease probability {row['disease_probability']:.3f}")
                if row["unfamiliar"]:
                    cells.append("unfamiliar")
                click.echo("\t".join(cells))
    except KeyboardInterrupt:
        return
    context.exit(2 if has_problems else 0)
