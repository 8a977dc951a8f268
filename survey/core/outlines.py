"""The outlines of a table's rows. Polygons take ten times the memory, so they are made only for the rows in hand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import shapely

Rows = slice | np.ndarray | list[int]


class Outlines(Protocol):
    """In the grid's CRS. Indexing gives the outlines of those rows."""

    def __getitem__(self, rows: Rows) -> Outlines: ...

    @property
    def centres(self) -> np.ndarray:
        """(rows, 2) x and y."""

    @property
    def geometry_type(self) -> str: ...

    def shapes(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class CrownOutlines:
    """reaches_m: (crowns, rays) from the centre. rays: (rays, 2) the CRS's units in a metre, evenly round a circle."""

    centres: np.ndarray
    reaches_m: np.ndarray
    rays: np.ndarray
    geometry_type: str = "Polygon"

    def __getitem__(self, rows: Rows) -> CrownOutlines:
        return CrownOutlines(self.centres[rows], self.reaches_m[rows], self.rays)

    def shapes(self) -> np.ndarray:
        return np.asarray(shapely.polygons(self.centres[:, None] + self.reaches_m[:, :, None] * self.rays))


@dataclass(frozen=True, eq=False)
class AnyOutlines:
    """Polygons of any form, such as plots."""

    polygons: np.ndarray

    def __getitem__(self, rows: Rows) -> AnyOutlines:
        return AnyOutlines(self.polygons[rows])

    @cached_property
    def centres(self) -> np.ndarray:
        return shapely.bounds(self.polygons).reshape(-1, 2, 2).mean(axis=1)

    @cached_property
    def geometry_type(self) -> str:
        is_single = shapely.get_type_id(self.polygons) == shapely.GeometryType.POLYGON
        return "Polygon" if is_single.all() else "MultiPolygon"

    def shapes(self) -> np.ndarray:
        return self.polygons


def crown_areas_m2(reaches_m: np.ndarray) -> np.ndarray:
    """The sum of the triangles between neighbouring rays."""
    products = np.multiply(reaches_m, np.roll(reaches_m, 1, axis=1), dtype=float)
    return np.sin(2 * np.pi / reaches_m.shape[1]) / 2 * products.sum(axis=1)
