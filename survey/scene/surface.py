"""Surface and terrain models: heights on a grid of their own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.crs import CRS

from survey.core.errors import InputError
from survey.core.grid import Grid, Window
from survey.core.settings import Settings
from survey.formats.images.gdal import OpenFiles
from survey.formats.images.image import Image
from survey.formats.images.open_image import open_image
from survey.formats.names import words
from survey.formats.stage import stated_unit
from survey.scene.base import Scene
from survey.scene.mosaic.assemble import check_position, placed, with_alpha
from survey.scene.mosaic.reader import MosaicScene, plain_band
from survey.scene.mosaic.regrid import enclosing, locate

# The side of the pieces in which heights are resampled, in the pixels of whichever grid is finer.
PIECE_SIDE = 512
# How each is spelt, and its length in metres.
_UNITS = {
    "metres": ("m|met(er|re)s?", 1.0),
    "feet": ("ft|foot|feet", 0.3048),
    "US survey feet": ("ftus|usft", 1200 / 3937),
    "inches": ("inch(es)?", 0.0254),
    "decimetres": ("dm|decimet(er|re)s?", 0.1),
    "centimetres": ("cm|centimet(er|re)s?", 0.01),
    "millimetres": ("mm|millimet(er|re)s?", 0.001),
}


def open_surface(paths: Sequence[Path], settings: Settings | None = None) -> MosaicScene:
    """One file of heights, or its tiles, as a scene with one band in metres."""
    open_files = OpenFiles()
    images = [with_alpha(placed(open_image(path, open_files), settings or Settings())) for path in paths]
    for image in images:
        if len(image.value_bands) > 1 or image.dtype != images[0].dtype:
            raise InputError(image.path, "it is not one band of heights", "Export the heights, not a coloured picture.")
    check_position(images[0])
    band, to_metres = plain_band(images[0]), _UNITS[height_unit(images[0])][1]
    return MosaicScene.of(images, replace(band, gain=band.gain * to_metres, offset=band.offset * to_metres))


def height_unit(image: Image) -> str:
    """What the file states, else what its name ends in, else its map's unit, in which programs write heights too.

    GDAL gives the unit of a vertical CRS as the band's.
    """
    return stated_height_unit(image) or _unit_in(words(CRS.from_user_input(image.crs).linear_units)) or "metres"


def stated_height_unit(image: Image) -> str | None:
    """By the file itself or its name."""
    stated = words(stated_unit(image.fields, image.bands[image.value_bands[0]].unit))
    named = [word for word in words(image.path.stem) if not word.isdigit()]
    return _unit_in(stated) or _unit_in(named[-1:])


def _unit_in(said: Sequence[str]) -> str | None:
    for unit, (spellings, _) in _UNITS.items():
        if any(re.fullmatch(spellings, word) for word in said):
            return "US survey feet" if unit == "feet" and "us" in said else unit
    return None


def read_heights_m(surface: Scene, grid: Grid, window: Window) -> np.ndarray:
    """(rows, cols) float32 heights at the pixel centres of a window of any grid, NaN where unknown.

    Heights are bilinear over the valid neighbours, and the same in whichever window a pixel is read.
    """
    heights = np.full(window.shape, np.nan, np.float32)
    if window.is_empty:
        return heights
    coarser_by = max(grid.mean_pixel_size_m / surface.grid.mean_pixel_size_m / 4, 1)
    side = max(int(PIECE_SIDE / coarser_by), 1)
    for piece in window.split(side, side):
        rows, cols = (np.nan_to_num(axis - 0.5, nan=-9).clip(-9, 2e9) for axis in locate(surface.grid, grid, piece))
        top, left = np.floor(rows).astype(np.intp), np.floor(cols).astype(np.intp)
        needed = enclosing(top, left).padded(1).intersection(surface.grid.window.padded(2))
        if needed.intersection(surface.grid.window).is_empty:
            continue
        patch = surface.read(needed)
        values, known = patch.reflectance()[0].ravel(), patch.valid.ravel()
        down, across = (rows - top).astype(np.float32), (cols - left).astype(np.float32)
        corner = (top - needed.row).clip(0, needed.height - 2) * needed.width
        corner += (left - needed.col).clip(0, needed.width - 2)
        total, weight = np.zeros(piece.shape, np.float32), np.zeros(piece.shape, np.float32)
        for row_step, row_share in ((0, 1 - down), (needed.width, down)):
            for col_step, col_share in ((0, 1 - across), (1, across)):
                neighbour = corner + (row_step + col_step)
                share = row_share * col_share * known[neighbour]
                total += share * values[neighbour]
                weight += share
        np.divide(total, weight, out=heights[piece.within(window)], where=weight >= 0.25)
    return heights
