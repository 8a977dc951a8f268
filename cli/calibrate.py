"""`survey calibrate`."""

from pathlib import Path

import click


@click.command("calibrate")
@click.argument("flight", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE.tif", help="The file to write.")
def command(flight: Path, out: Path) -> None:
    """Write a flight's georeferenced reflectance mosaic as a GeoTIFF.

    `survey run` does not need this step; it is for QGIS and other programs. A bench cube with a white reference
    is written without a position.

    \b
    Example:
      survey calibrate flights/2027-01-14 --out reflectance.tif
    """
    from survey.pipeline.calibrate import calibrate

    click.echo(calibrate(flight, out))
