"""What `train`, `predict`, `evaluate`, `bands` and `watch` share."""

from collections.abc import Iterable, Mapping
from typing import Any

import click

from .options import PATH, PLANT_OPTIONS, SCHEDULER, WORKERS

MODEL = click.option("--model", type=PATH, required=True, metavar="MODEL", help="A model file, or oil-palm-ganoderma.")
SPLIT_OBJECTS = click.option("--split-objects", is_flag=True, help="Each object in a photo or scan is a sample.")
READING = (
    click.argument("sources", type=PATH, nargs=-1, required=True, metavar="SOURCE..."),
    SPLIT_OBJECTS,
    click.option("--scale", type=float, metavar="VALUE", help="What 100 % reflectance is stored as.  [default: found]"),
    *PLANT_OPTIONS,
    WORKERS,
    SCHEDULER,
)
LABELLING = (
    click.option("--labels", type=PATH, metavar="FILE", help="A flight's scouting file, or a folder's labels.csv."),
    click.option("--label-column", metavar="NAME", help="[default: found by its name]"),
    click.option("--group-column", metavar="NAME", help="Samples that validation keeps together.  [default: found]"),
    click.option("--ignore", multiple=True, metavar="LABEL", help="A label to leave out; repeatable."),
)
CLASSES = (
    click.option("--healthy", multiple=True, metavar="LABEL", help="A healthy class; repeatable.  [default: healthy]"),
    click.option("--disease", multiple=True, metavar="LABEL", help="A disease; repeatable.  [default: all others]"),
)
BY = click.option("--by", multiple=True, metavar="COLUMN", help="Also report by this column; repeatable.")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)


def print_scores(figures: Mapping[str, Any]) -> None:
    print_notes(figures["notes"])
    print_notes(f"{count} samples labelled {label!r} are left out." for label, count in figures["left_out"].items())
    click.echo(f"Recipe {figures['recipe']}, classifier {figures['classifier']}. {figures['verdict']}")
    if figures.get("disease") and len(figures["classes"]) > 2:
        click.echo(f"These classes count as disease: {', '.join(figures['disease'])}.")
    names = ["accuracy", "balanced_accuracy", "sensitivity", "specificity", "kappa", "auc"]
    if figures.get("target") == "severity":
        names = ["rmse", "spearman", "concordance"]
    for name in names:
        if score := figures["scores"][name]:
            click.echo(
                f"  {name.replace('_', ' '):18} {score['value']:.3f}  ({score['low']:.3f} to {score['high']:.3f})"
            )
    for column, rows in figures["by_column"].items():
        click.echo(f"  {names[0]} by {column}: " + ", ".join(f"{row['value']} {row[names[0]]:.3f}" for row in rows))
