"""Ground metres from a grid's own coordinates, which may be degrees, feet or Web Mercator."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
import shapely
from affine import Affine

from survey.core.grid import Grid

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

M2_PER_HECTARE = 10_000.0
_SLIVER_SHARE, _EDGE_SHARE = 1e-3, 1e-5
Shapes = TypeVar("Shapes", np.ndarray, shapely.Geometry)


def world_to_metres(grid: Grid) -> Affine:
    """From the grid's CRS to metres along its columns and rows."""
    row_m, col_m = grid.pixel_size_m
    return Affine.scale(col_m, row_m) @ ~grid.transform


def area_m2(shapes: np.ndarray | shapely.Geometry, grid: Grid) -> np.ndarray:
    return shapely.area(shapes) * abs(world_to_metres(grid).determinant)


def moved(xy: np.ndarray, transform: Affine) -> np.ndarray:
    """Points of shape (..., 2) through an affine transform."""
    return xy @ [[transform.a, transform.d], [transform.b, transform.e]] + (transform.c, transform.f)


def moved_shapes(shapes: Shapes, transform: Affine) -> Shapes:
    return shapely.transform(shapes, lambda xy: moved(xy, transform))


def repaired(shapes: Shapes) -> Shapes:
    """Valid polygons that cover the same ground."""
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def polygons_of(shapes: np.ndarray | list[shapely.Geometry] | shapely.Geometry) -> np.ndarray:
    """The single polygons, without the lines and points that cutting leaves."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return parts[shapely.area(parts) > 0]


def overlap(first: shapely.Geometry, second: shapely.Geometry) -> shapely.Geometry:
    """The area that two shapes share."""
    return shapely.multipolygons(polygons_of(first.intersection(second))) or shapely.MultiPolygon()


def without_overlaps(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Valid polygons, cut so that no ground is in two of them; and how many of the others each one lay around.

    Shared ground goes to the inner polygon, and otherwise to the first. One that keeps only slivers becomes empty.
    """
    areas = shapely.area(shapes)
    # Neighbours that only share an edge, give or take rounding, are left as they are.
    insides = shapely.buffer(shapes, -_EDGE_SHARE * np.sqrt(areas), join_style="mitre")
    one, other = shapely.STRtree(insides).query(insides, "intersects")
    one, other = one[one != other], other[one != other]
    shared = shapely.area(shapely.intersection(shapes[one], shapes[other]))
    holds = (shared > areas[other] / 2) & (areas[one] > areas[other] * (1 + _SLIVER_SHARE))
    held_counts = np.bincount(one[holds], minlength=len(shapes))
    rank = held_counts * len(shapes) + np.arange(len(shapes))
    loses = rank[one] > rank[other]
    cut = shapes.copy()
    for row in np.unique(one[loses]):
        rest = shapes[row].difference(shapely.union_all(shapes[other[loses & (one == row)]]))
        cut[row] = rest if rest.area > _SLIVER_SHARE * areas[row] else shapely.Polygon()
    return cut, held_counts


def block_names(points: np.ndarray, blocks: "GeoDataFrame") -> np.ndarray:
    """The block of each point: None outside them all, and the first on an edge between two."""
    block, point = shapely.STRtree(points).query(blocks.geometry.to_numpy(), "intersects")
    first = np.full(len(points), len(blocks))
    np.minimum.at(first, point, block)
    return np.array([*blocks["block"], None], object)[first]
