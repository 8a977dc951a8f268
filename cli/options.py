"""The options of `run`, which `batch` and `schedule` pass on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
CROP = click.Choice(["palm", "tree", "row"])
CLASSIFIER = click.option("--classifier", metavar="NAME", help="One of the recipe's own classifiers.")
PLANT_SIZE = click.option(
    "--plant-size", "plant_size_m", type=float, metavar="METRES", help="A typical crown's width.  [default: worked out]"
)
WORKERS = click.option("--workers", type=int, metavar="N", help="Threads to use.  [default: one a core, up to 8]")

PLANT_OPTIONS = (
    click.option("--unit", type=click.Choice(["plant", "plot", "cell"]), help="What to map.  [default: worked out]"),
    click.option("--cell-size", "cell_size_m", type=float, metavar="METRES", help="Map cells of this width."),
    click.option("--crop", type=CROP, help="[default: worked out from the flight]"),
    click.option("--detector", type=PATH, metavar="FILE", help="Find plants with a detector from `survey teach`."),
    PLANT_SIZE,
)
SCHEDULER = click.option("--scheduler", metavar="ADDRESS", help="Run the tiles on this dask.distributed scheduler.")
MAPPING_OPTIONS = (
    click.option("--model", type=PATH, metavar="MODEL", help="Map disease with a model file, or oil-palm-ganoderma."),
    click.option("--recipe", metavar="NAME", help="The recipe to train where there are labels.  [default: auto]"),
    CLASSIFIER,
    *PLANT_OPTIONS,
    click.option("--no-fronds", "fronds", flag_value=False, default=None, help="Skip palm fronds, which is quicker."),
    click.option("--scout", type=int, metavar="PLANTS", help="The length of the walking list.  [default: 60]"),
    WORKERS,
    click.option(
        "--tile-size", type=int, metavar="PIXELS", help="Smaller tiles need less memory; results are the same."
    ),
    SCHEDULER,
)


def with_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def batch_options(command: Command) -> Command:
    settle = click.option(
        "--settle",
        "settle_minutes",
        type=click.FloatRange(0),
        metavar="MINUTES",
        help="A flight waits until no file in it has changed for this long.  [default: 5]",
    )
    on_done = click.option("--on-done", metavar="COMMAND", help="A shell command to run when the batch ends.")
    out = click.option("--out", type=PATH, required=True, metavar="DIR", help="Gets a folder for each flight.")
    return with_options(click.argument("root", type=PATH), out, settle, on_done, *MAPPING_OPTIONS)(command)
