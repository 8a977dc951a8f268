"""Scenes that are quick to cut pictures from: an output's true_colour.tif, and a mosaic of JPEG tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from survey.core.bands import RGB, Bands
from survey.core.errors import InputError
from survey.core.grid import Grid, Window
from survey.formats.images.jpeg_tiles import JpegTiles
from survey.formats.images.open_image import open_image
from survey.scene.base import Patch, Scene
from survey.scene.mosaic.reader import MosaicScene


@dataclass(frozen=True, eq=False)
class StoredPicture:
    """The file's mask is not read. A tile of ground that was not flown is not stored."""

    grid: Grid
    tiles: JpegTiles
    bands: Bands = RGB

    @classmethod
    def open(cls, path: Path) -> StoredPicture:
        grid, tiles = open_image(path).grid, JpegTiles.of(path)
        if tiles is None:
            raise InputError(path, "it is not as a run wrote it", "Run that flight again.")
        return cls(grid, tiles)

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.tiles.shape

    def read(self, window: Window, bands: Sequence[int] | None = None) -> Patch:
        chosen = range(len(self.bands)) if bands is None else bands
        # A scene's bands rise in wavelength, and the file's fall.
        stored, valid = self.tiles.read(window, [2 - band for band in chosen]), np.zeros(window.shape, bool)
        for _, part in self.tiles.stored_parts(window.intersection(self.grid.window)):
            valid[part.within(window)] = True
        return Patch(stored, valid, np.full(len(chosen), 1 / 255, np.float32), np.zeros(len(chosen), np.float32))


def for_pictures(scene: Scene) -> Scene:
    """The same scene, with the quicker decoder if it is one GeoTIFF of JPEG tiles."""
    if not isinstance(scene, MosaicScene) or len(scene.images) > 1:
        return scene
    [image] = scene.images
    tiles = JpegTiles.of(image.path) if image.format_name == "GeoTIFF" and image.band_count == 3 else None
    return scene if tiles is None else replace(scene, images=(replace(image, pixels=tiles),))
