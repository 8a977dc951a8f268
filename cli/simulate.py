"""`survey simulate`."""

from pathlib import Path
from typing import Any

import click

from .options import CROP, PATH

SHARE = click.FloatRange(0, 1)
METRES = click.FloatRange(0, min_open=True)
RAW_SENSORS = ("resonon", "headwall", "specim", "hyspex", "csv", "snapshot")
RAW_OPTIONS = ("samples", "offset_m", "dimming")
FIELD_OPTIONS = ("crop", "plant_size_m", "spacing_m", "pattern", "cloud", "infected", "missing", "noise", "day", "seed")


@click.command("simulate")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--crop", type=CROP, default="palm", show_default=True)
@click.option("--plants", type=click.IntRange(1, 5_000_000), default=150, show_default=True, help="About how many.")
@click.option("--plant-size", "plant_size_m", type=click.FloatRange(0.01, 50), help="Crown diameter in metres.")
@click.option("--spacing", "spacing_m", type=click.FloatRange(0.01, 100), help="Metres between plants in a row.")
@click.option("--pattern", type=click.Choice(["triangular", "square", "rows", "curved", "scattered"]))
@click.option("--infected", type=SHARE, default=0.2, show_default=True, help="Share of plants infected.")
@click.option("--missing", type=click.FloatRange(0, 0.9), default=0.04, show_default=True, help="Share missing.")
@click.option("--cloud", type=SHARE, default=0.2, show_default=True, help="Share of light lost under cloud.")
@click.option("--noise", type=SHARE, default=0.003, show_default=True, help="Sensor noise, in reflectance.")
@click.option("--day", type=click.IntRange(0, 10_000), default=0, help="A later flight of the same field.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="Another field.")
@click.option(
    "--sensor",
    type=click.Choice(["rgb", "multispectral", "hyperspectral", *RAW_SENSORS]),
    default="hyperspectral",
    show_default=True,
    help="The first three give a finished mosaic; the rest give that camera's raw folder.",
)
@click.option("--bands", type=click.IntRange(3, 1000), default=125, show_default=True, help="From 450 to 950 nm.")
@click.option("--pixel-size", "pixel_size_m", type=METRES, help="In metres.")
@click.option("--layout", type=click.Choice(["bil", "bsq", "bip", "tiled", "striped", "deflate", "jpeg"]))
@click.option("--reflectance-step", type=click.FloatRange(1e-4, 0.02), default=1e-4, help="Round values to this.")
@click.option("--scouted", type=click.IntRange(0), help="Plants in scouting.csv.  [default: half; none for rgb]")
@click.option("--surface", is_flag=True, help="Also write a surface model.")
@click.option("--shift", "shift_m", type=(float, float), default=(0, 0), help="GPS error: metres east and north.")
@click.option("--swath", "samples", type=click.IntRange(32, 4096), default=320, help="Raw: pixels across track.")
@click.option("--view-offset", "offset_m", type=click.FloatRange(0, 50), default=0, help="Raw: metres between views.")
@click.option("--dimming", type=click.FloatRange(0, 0.9), default=0, help="Raw: light lost in every second view.")
def command(folder: Path, plants: int, **options: Any) -> None:
    """Write a simulated flight with its truth, at any size.

    \b
    Example:
      survey simulate orchard --crop tree --plants 500 --cloud 0.4
    """
    from survey.simulate.field import FieldSpec
    from survey.simulate.flight import simulate
    from survey.simulate.raw_camera import RawSpec
    from survey.simulate.raw_flight import simulate_raw

    spec = FieldSpec(**{name: options.pop(name) for name in FIELD_OPTIONS}).holding(plants)
    raw = {name: options.pop(name) for name in RAW_OPTIONS}
    if options["sensor"] not in RAW_SENSORS:
        field = simulate(folder, spec, **options)
    elif options["layout"] or options["surface"]:
        raise click.UsageError("--layout and --surface are for finished mosaics, not for a raw --sensor.")
    else:
        pixel_size_m = options["pixel_size_m"] or round(spec.diameter_m / 40, 4)
        raw |= {"bands": options["bands"], "pixel_size_m": pixel_size_m, "shift_m": options["shift_m"]}
        field = simulate_raw(folder, spec, RawSpec(options["sensor"], **raw), options["scouted"])
    click.echo(
        f"Simulated {len(field.plants):,} plants in {folder}. The truth is in {folder / 'truth' / 'truth.gpkg'}."
    )
