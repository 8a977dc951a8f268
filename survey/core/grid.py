"""Pixel windows, and the grid that ties pixels to the ground.

Pixel coordinates are continuous: (0, 0) is the outer corner of the first pixel and (0.5, 0.5) its centre.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Transformer

LONLAT = "EPSG:4326"
# Along the equator, and nearly along any meridian.
METRES_PER_DEGREE = 111_320.0


@dataclass(frozen=True, slots=True)
class Window:
    """A rectangle of whole pixels. It may reach outside its grid."""

    row: int
    col: int
    height: int
    width: int

    @classmethod
    def around(cls, bounds: ArrayLike) -> Window:
        """The pixels under a shape's bounds, with x = col and y = row."""
        left, top, right, bottom = np.floor(bounds).astype(int).tolist()
        return cls(top, left, bottom + 1 - top, right + 1 - left)

    @property
    def row_stop(self) -> int:
        return self.row + self.height

    @property
    def col_stop(self) -> int:
        return self.col + self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def is_empty(self) -> bool:
        return self.height <= 0 or self.width <= 0

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes a window."""
        return (self.row, self.row_stop), (self.col, self.col_stop)

    @property
    def corners(self) -> tuple[list[int], list[int]]:
        """The rows and the columns of its corners, in order round it."""
        return [self.row, self.row, self.row_stop, self.row_stop], [self.col, self.col_stop, self.col_stop, self.col]

    def padded(self, pixels: int) -> Window:
        return Window(self.row - pixels, self.col - pixels, self.height + 2 * pixels, self.width + 2 * pixels)

    def scaled(self, factor: int) -> Window:
        """The same ground on a grid `factor` times finer."""
        return Window(self.row * factor, self.col * factor, self.height * factor, self.width * factor)

    def reduced(self, step: int) -> Window:
        """The whole blocks of `step` x `step` pixels that fit in it."""
        return Window(self.row // step, self.col // step, max(self.height // step, 1), max(self.width // step, 1))

    def covered(self, height: int, width: int) -> Window:
        """The blocks of `height` x `width` pixels that it touches."""
        row, col = self.row // height, self.col // width
        return Window(row, col, -(-self.row_stop // height) - row, -(-self.col_stop // width) - col)

    def intersection(self, other: Window) -> Window:
        row, col = max(self.row, other.row), max(self.col, other.col)
        row_stop, col_stop = min(self.row_stop, other.row_stop), min(self.col_stop, other.col_stop)
        return Window(row, col, max(row_stop - row, 0), max(col_stop - col, 0))

    def union(self, other: Window) -> Window:
        """The smallest window that holds both."""
        row, col = min(self.row, other.row), min(self.col, other.col)
        return Window(row, col, max(self.row_stop, other.row_stop) - row, max(self.col_stop, other.col_stop) - col)

    def within(self, outer: Window) -> tuple[slice, slice]:
        """The slices that cut this window from an array that covers `outer`."""
        return (
            slice(self.row - outer.row, self.row_stop - outer.row),
            slice(self.col - outer.col, self.col_stop - outer.col),
        )

    def contains(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return (rows >= self.row) & (rows < self.row_stop) & (cols >= self.col) & (cols < self.col_stop)

    def split(self, height: int, width: int) -> Iterator[Window]:
        """This window in row order, cut along the multiples of `height` and `width` from the grid's origin."""
        for row in range(self.row // height * height, self.row_stop, height):
            for col in range(self.col // width * width, self.col_stop, width):
                yield self.intersection(Window(row, col, height, width))


@dataclass(frozen=True)
class Grid:
    """A raster's shape and place. `crs` is WKT or an authority code."""

    height: int
    width: int
    transform: Affine
    crs: str

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    def reduced(self, step: int) -> Grid:
        """The grid of `step` x `step` blocks. Its last row and column may overhang this one."""
        return Grid(-(-self.height // step), -(-self.width // step), self.transform @ Affine.scale(step), self.crs)

    def to_world(self, rows: ArrayLike, cols: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Pixel coordinates as x and y in the grid's CRS."""
        return self.transform @ _pair(cols, rows)

    def from_world(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """x and y in the grid's CRS as rows and columns."""
        cols, rows = ~self.transform @ _pair(x, y)
        return rows, cols

    def to_lonlat(self, rows: ArrayLike, cols: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return reproject(self.crs, LONLAT, *self.to_world(rows, cols))

    @property
    def world_corners(self) -> np.ndarray:
        """(4, 2) x and y, in order round the grid."""
        return np.column_stack(self.to_world(*self.window.corners))

    @property
    def centre_lonlat(self) -> tuple[float, float]:
        lon, lat = self.to_lonlat(self.height / 2, self.width / 2)
        return float(lon), float(lat)

    @cached_property
    def pixel_size_m(self) -> tuple[float, float]:
        """Ground metres from one row to the next and from one column to the next, at the grid's centre."""
        row, col, span = self.height / 2, self.width / 2, 100
        lon, lat = self.to_lonlat([row, row + span, row], [col, col, col + span])
        distances_m = Geod(ellps="WGS84").inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])[2]
        return float(distances_m[0] / span), float(distances_m[1] / span)

    @property
    def mean_pixel_size_m(self) -> float:
        """The side of a square with one pixel's area."""
        return float(np.sqrt(np.prod(self.pixel_size_m)))

    @cached_property
    def ground_crs(self) -> str:
        """A CRS in true ground metres, east and north of the grid's centre."""
        lon, lat = self.centre_lonlat
        return f"+proj=tmerc +lon_0={lon:.6f} +lat_0={lat:.6f} +k=1 +datum=WGS84 +units=m +type=crs"

    def lonlat_to_ground_m(self, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
        """(n, 2) easting and northing in `ground_crs`."""
        return np.column_stack(reproject(LONLAT, self.ground_crs, lon, lat))


def reproject(source_crs: str, target_crs: str, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Points from one CRS to another, always as x (or longitude) then y."""
    new_x, new_y = _transformer(source_crs, target_crs).transform(*_pair(x, y))
    return np.asarray(new_x).reshape(np.shape(x)), np.asarray(new_y).reshape(np.shape(y))


def utm_crs(lon: float, lat: float) -> str:
    """The UTM zone of a place. Every map app knows it, and its scale is true to a thousandth."""
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) // 6 % 60)}"


@lru_cache(64)
def crs_text(definition: str) -> str:
    """A horizontal CRS as its EPSG code if it has one, else as WKT, so that equal systems are equal text."""
    crs = CRS(definition)
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    code = crs.to_epsg(min_confidence=70)
    return f"EPSG:{code}" if code else crs.to_wkt()


def _pair(first: ArrayLike, second: ArrayLike) -> Any:
    """Untyped, since Affine takes arrays but is annotated for numbers only."""
    return np.asarray(first, float), np.asarray(second, float)


@lru_cache(32)
def _transformer(source_crs: str, target_crs: str) -> Transformer:
    return Transformer.from_crs(source_crs, target_crs, always_xy=True)
