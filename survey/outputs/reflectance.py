"""A flight's reflectance as one GeoTIFF, which a run reads back without settings."""

import datetime
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetWriter

from survey.core.bands import Bands
from survey.core.errors import SurveyError
from survey.core.grid import Window
from survey.core.threads import map_ahead, thread_count
from survey.core.version import __version__
from survey.formats.images.open_image import DATE_TAG, REFLECTANCE_TAG
from survey.scene.base import Scene
from survey.scene.raw.reflectance import CalibratedCube

SOFTWARE = "survey calibrate"
READ_AHEAD = 2
WINDOW_VALUES = 4_000_000


def write_reflectance(
    source: Scene | CalibratedCube, whole: Window, place: dict[str, Any], date: datetime.date | None, path: Path
) -> None:
    """`place` has the `crs` and the `transform`, and is empty for a bench cube."""
    count = len(source.bands)
    first = source.read(Window(0, 0, 1, 1))
    is_bytes = first.stored.dtype == np.uint8
    needed = whole.height * whole.width * count * (1 if is_bytes else 4)
    free = shutil.disk_usage(path.parent).free
    if needed > free:
        raise SurveyError(f"{path.parent}: the mosaic needs {needed / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB is free.")
    side = _block_side(whole, count)
    profile: dict[str, Any] = {"dtype": "uint8"} if is_bytes else {"dtype": "float32", "nodata": np.nan}
    profile |= {"tiled": True, "blockxsize": side, "blockysize": side, "interleave": "band", "bigtiff": "if_safer"}

    def values_of(window: Window) -> tuple[Window, np.ndarray, np.ndarray]:
        patch = source.read(window)
        values = patch.stored * patch.valid if is_bytes else patch.reflectance(empty=np.nan)
        return window, values, patch.valid

    windows = whole.split(side, side * max(WINDOW_VALUES // (side * side * count), 1))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_PAM_ENABLED=False):
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            tiff = rasterio.open(
                path, "w", "GTiff", whole.width, whole.height, count, photometric="minisblack", **profile, **place
            )
        with tiff:
            _describe(tiff, source.bands, date)
            if is_bytes:
                tiff.scales, tiff.offsets = first.gain.tolist(), first.offset.tolist()
            for window, values, valid in map_ahead(values_of, windows, min(thread_count(), READ_AHEAD)):
                tiff.write(values, window=window.ranges)
                if is_bytes:
                    tiff.write_mask(valid, window=window.ranges)
    # GDAL does not report a failure of the last writes, which it makes on closing.
    if path.stat().st_size < needed:
        raise SurveyError(f"{path.parent}: the mosaic could not be written whole. Is the disk full?")


def _block_side(whole: Window, band_count: int) -> int:
    if band_count > 512:
        return 64
    return 256 if band_count <= 128 and max(whole.shape) > 128 else 128


def _describe(tiff: DatasetWriter, bands: Bands, date: datetime.date | None) -> None:
    tags = {"TIFFTAG_SOFTWARE": f"{SOFTWARE} {__version__}", REFLECTANCE_TAG: "YES" if bands.is_reflectance else "NO"}
    if date:
        tags[DATE_TAG] = date.isoformat()
    tiff.update_tags(**tags)
    colours = dict(zip(bands.colour, (ColorInterp.red, ColorInterp.green, ColorInterp.blue), strict=True))
    if bands.has_true_colour:
        tiff.colorinterp = [colours.get(index, ColorInterp.undefined) for index in range(len(bands))]
    for index, centre_nm in enumerate(map(float, bands.wavelengths_nm)):
        tiff.set_band_description(index + 1, f"{centre_nm:g} nm")
        tiff.update_tags(index + 1, wavelength=centre_nm, wavelength_units="Nanometers")
        tiff.update_tags(index + 1, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=f"{centre_nm / 1000:.9g}")
        if bands.fwhm_nm:
            tiff.update_tags(index + 1, ns="IMAGERY", FWHM_UM=f"{bands.fwhm_nm[index] / 1000:.9g}")
