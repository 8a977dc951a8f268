"""`survey teach`."""

from pathlib import Path
from typing import Any

import click

from .events import JSON, tell
from .options import CROP, PATH, PLANT_SIZE
from .progress import showing_progress

POOR_F1 = 0.7


@click.command("teach")
@click.argument("flight", type=PATH)
@click.option("--points", type=PATH, required=True, metavar="FILE", help="50 to 200 plants, or a corrected output.")
@click.option("--area", type=PATH, metavar="FILE", help="Polygons inside which every plant is marked.")
@click.option("--out", type=PATH, required=True, metavar="DETECTOR", help="The detector file to write.")
@click.option("--crop", type=CROP, help="[default: worked out from the plants]")
@PLANT_SIZE
@JSON
def command(flight: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Learn a new crop from plants marked in QGIS. Needs the `torch` extra.

    \b
    Example:
      survey teach olives --points marked.gpkg --area area.gpkg --out olive.detector
      survey run olives --detector olive.detector
    """
    from survey.commands.teach import teach

    with showing_progress(as_json) as progress:
        info = teach(flight, out=out, progress=progress, **options)
    score = info.held_out
    lines = [
        f"Learned from {info.marked_plants:,} plants ({info.crop}, {info.plant_size_m:.2g} m across).",
        f"Held-out F1 {score.f1:.2f} on {score.plants:,} plants (precision {score.precision:.2f}, "
        f"recall {score.recall:.2f}); {info.held_out_before.f1:.2f} before teaching.",
    ]
    if score.f1 < POOR_F1:
        lines.append("That is poor. Check that every plant inside the area is marked, at its centre, and mark more.")
    summary = "\n".join([*lines, f"Wrote {out}. Pass it to `survey run` as --detector."])
    if as_json:
        tell("result", out=out, summary=summary)
    else:
        click.echo(summary)
