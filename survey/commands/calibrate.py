"""Writes a flight's reflectance as one GeoTIFF."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from survey.commands.options import Options
from survey.core.bands import Bands
from survey.core.errors import InputError, SurveyError
from survey.core.files import whole_file
from survey.core.grid import Window
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.core.threads import using_threads
from survey.flight.config import load_settings
from survey.flight.folder import list_files
from survey.flight.imagery import choose_files
from survey.formats.images.gdal import small_cache
from survey.formats.images.open_image import open_image
from survey.outputs.destination import refuse_input, refuse_inside
from survey.outputs.reflectance import SOFTWARE, write_reflectance
from survey.scene.base import Scene
from survey.scene.mosaic.assemble import NotPlacedError
from survey.scene.open import open_flight
from survey.scene.raw.reflectance import CalibratedCube, open_bench_cube


@dataclass(frozen=True)
class CalibratedMosaic:
    """The file that was written, and what was assumed or is wrong."""

    path: Path
    width: int
    height: int
    bands: Bands
    assumptions: list[str]
    problems: list[str]

    def __str__(self) -> str:
        values = "reflectance" if self.bands.is_reflectance else "brightness (the flight has no calibration)"
        summary = f"Wrote {self.path}: {self.width:,} x {self.height:,} pixels, {len(self.bands)} bands of {values}."
        notes = [*(f"Assumed: {one}" for one in self.assumptions), *(f"Problem: {one}" for one in self.problems)]
        return "\n".join([summary, *notes])


def calibrate(flight: str | Path, out: str | Path, **options: Unpack[Options]) -> CalibratedMosaic:
    """Write a flight as a GeoTIFF that `run` reads back: float32 from 0 to 1, and NaN where there is no imagery.

    8-bit imagery stays 8-bit, with a band scale and a mask. A bench cube is written without a position.
    """
    path, out, notes = Path(flight), Path(out), Notes()
    _check_destination(path, out)
    settings = load_settings(path, options)
    source: Scene | CalibratedCube
    try:
        opened = open_flight(path, settings, notes)
        refuse_input(out, opened.files)
        source, window, date = opened.scene, opened.scene.grid.window, opened.date
        place = {"crs": source.grid.crs, "transform": source.grid.transform}
    except NotPlacedError as error:
        notes = Notes()
        source = _bench_cube(path, settings, notes, error)
        window, date, place = Window(0, 0, source.height, source.width), None, {}
    try:
        with using_threads(settings.workers), small_cache, whole_file(out) as draft:
            write_reflectance(source, window, place, date, draft)
    except (RasterioError, CPLE_BaseError) as error:
        raise SurveyError(f"{out}: it could not be written ({error.__cause__ or error}).") from error
    return CalibratedMosaic(out, window.width, window.height, source.bands, notes.assumptions, notes.problems)


def _check_destination(flight: Path, out: Path) -> None:
    if out.suffix.lower() not in (".tif", ".tiff") or out.is_dir():
        raise InputError(out, "--out must name a GeoTIFF file", "Give a name that ends in .tif.")
    refuse_inside(out, flight)
    if out.exists() and out.stat().st_size and not _is_ours(out):
        raise InputError(out, f"it exists, and `{SOFTWARE}` did not write it", "Remove it, or give --out another name.")


def _is_ours(path: Path) -> bool:
    try:
        return open_image(path).software.startswith(SOFTWARE)
    except InputError:
        return False


def _bench_cube(path: Path, settings: Settings, notes: Notes, not_placed: InputError) -> CalibratedCube:
    images = choose_files(path, list_files(path), settings).images if path.is_dir() else [path]
    if len(images) > 1:
        cause = f"it holds {len(images)} images and none has georeferencing"
        raise InputError(path, cause, f"Give one cube at a time. {not_placed.remedy}")
    cube = open_bench_cube(images[0], settings, notes)
    if not cube.bands.is_reflectance:
        raise InputError(images[0], "it has neither georeferencing nor a white reference", not_placed.remedy)
    notes.warn("The cube has no position, so neither has the GeoTIFF, and `run` cannot map it.")
    return cube
