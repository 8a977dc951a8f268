"""`survey run`."""

from pathlib import Path
from typing import Any

import click

from .events import JSON, tell
from .options import MAPPING_OPTIONS, PATH, with_options
from .progress import showing_progress


@click.command("run")
@click.argument("flight", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="[default: survey-output/<flight name>]")
@click.option("--labels", type=PATH, metavar="FILE", help="Scouting labels.  [default: the flight's scouting file]")
@click.option("--previous", type=PATH, metavar="DIR", help="An earlier output of the same field, to keep plant ids.")
@with_options(*MAPPING_OPTIONS, JSON)
def command(flight: Path, as_json: bool, **options: Any) -> None:
    """Map the plants of a flight, and their probability of disease.

    FLIGHT is a folder or one mosaic file. Disease is mapped when it holds scouting labels, or with --model.

    \b
    Example:
      survey run sample_flights/palm_hyperspectral --out maps
    """
    from survey.commands.run import run

    with showing_progress(as_json) as progress:
        result = run(flight, progress=progress, **options)
    if not as_json:
        click.echo(result.summary())
        return
    for kind, key in (("assumption", "assumptions"), ("note", "notes")):
        for text in result.record[key]:
            tell("note", kind=kind, text=text)
    tell("result", out=result.out, summary=result.summary(), moved_aside=result.moved_aside, record=result.record)
