"""A GeoTIFF's JPEG tiles through OpenCV, which is three times quicker than GDAL. It is for pictures only.

Its colours differ a little from GDAL's, and it does not notice all damage.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

from survey.core.errors import InputError
from survey.core.grid import Window


@dataclass(frozen=True, eq=False)
class JpegTiles:
    """spans: (rows of tiles, columns of tiles, 2) where each starts in the file, and its bytes.

    tables: the start of a JPEG file, where the tiles share one.
    """

    path: Path
    shape: tuple[int, int]
    spans: np.ndarray
    tables: bytes | None

    @staticmethod
    def of(path: Path) -> JpegTiles | None:
        """None for any other kind of file."""
        try:
            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                kind = page.compression, page.photometric, page.bitspersample, page.samplesperpixel
                if not page.is_tiled or kind != (tifffile.COMPRESSION.JPEG, tifffile.PHOTOMETRIC.YCBCR, 8, 3):
                    return None
                spans = np.column_stack([page.dataoffsets, page.databytecounts]).reshape(*page.chunked[:2], 2)
                return JpegTiles(path, (page.tilelength, page.tilewidth), spans, page.jpegtables)
        except ValueError:
            return None

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        """Zero where no tile is stored."""
        stored = np.zeros((len(bands), *window.shape), np.uint8)
        for tile, part in self.stored_parts(window):
            blue_green_red = cv2.split(self._decoded(tile, part))
            for plane, band in zip(stored, bands, strict=True):
                plane[part.within(window)] = blue_green_red[2 - band]
        return stored

    def stored_parts(self, window: Window) -> Iterator[tuple[Window, Window]]:
        """Each stored tile that the window touches, with the part that it touches."""
        height, width = self.shape
        inside = window.intersection(Window(0, 0, height * self.spans.shape[0], width * self.spans.shape[1]))
        for part in () if inside.is_empty else inside.split(height, width):
            row, col = part.row // height, part.col // width
            if self.spans[row, col, 1]:
                yield Window(row * height, col * width, height, width), part

    def _decoded(self, tile: Window, part: Window) -> np.ndarray:
        start, length = self.spans[tile.row // tile.height, tile.col // tile.width].tolist()
        with self.path.open("rb") as file:
            file.seek(start)
            jpeg = file.read(length)
        if self.tables:
            # Each has markers of two bytes at its start and its end.
            jpeg = self.tables[:-2] + jpeg[2:]
        pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
        if pixels is None or pixels[part.within(tile)].shape[:2] != part.shape:
            raise InputError(self.path, "one of its tiles is damaged", "Copy or export the file again.")
        return pixels[part.within(tile)]
