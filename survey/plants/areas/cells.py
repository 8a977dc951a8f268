"""Square cells on a lattice that is fixed to the ground, so that a cell has the same name in every flight."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine
from scipy import ndimage

from survey.core.bands import Bands
from survey.core.errors import InputError
from survey.core.grid import LONLAT, Grid, reproject, utm_crs
from survey.core.shapes import moved_shapes, polygons_of
from survey.plants.areas.cell_map import CellMap

_SIZES_M = (0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0)
# Small fields get finer cells than a sprayer needs, while that costs little.
_SPRAYER_SIZE_M = 5.0
_FEW_CELLS, _MANY_CELLS, _MOST_USUAL_CELLS = 40, 6_000, 100_000
MAX_CELLS = 2_000_000
_LEAST_PIXELS_ACROSS, _USUAL_PIXELS_ACROSS = 2, 8
# A cell at the field's edge needs this share of its ground.
_LEAST_SHARE = 0.15
# Of the crop's area, and of the square on the patch's diagonal.
_LARGEST_PATCH, _LEAST_ROUNDNESS = 0.2, 0.15
# With less canopy than this, a cell is no crop, and a plot's spectrum is that of all its ground.
LEAST_COVER = 0.1
_FEWEST_LEAFY, _MOST_LEAFY_WHEN_RIPE, _YELLOW_WHEN_RIPE = 0.05, 0.6, 0.5


@dataclass(frozen=True)
class Lattice:
    """`from_world` takes the grid's CRS to cells east and north in the flight's UTM zone."""

    size_m: float
    from_world: Affine

    @classmethod
    def over(cls, grid: Grid, size_m: float) -> "Lattice":
        utm = utm_crs(*grid.centre_lonlat)
        if grid.crs == utm:
            return cls(size_m, Affine.scale(1 / size_m))
        corners = grid.world_corners
        places = np.column_stack(reproject(LONLAT, utm, *grid.to_lonlat(*grid.window.corners))) / size_m
        middle, middle_place = corners.mean(axis=0), places.mean(axis=0)
        (a, d), (b, e) = np.linalg.lstsq(corners - middle, places - middle_place)[0]
        return cls(size_m, Affine(a, b, middle_place[0], d, e, middle_place[1]) @ Affine.translation(*-middle))

    def cells(self, ground: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
        """Those on `ground`, from the north-west: (cells, 2) places east and north, and outlines cut to it."""
        ground = moved_shapes(ground, self.from_world)
        if ground.area > MAX_CELLS:
            cause = f"cells of {self.size_m:g} m would be more than the limit of {MAX_CELLS:,}"
            raise InputError("--cell-size", cause, "Give a larger size.")
        places = [np.empty((0, 2), int)]
        for west, south, east, north in np.floor(shapely.bounds(polygons_of(ground))).astype(int):
            places.append(np.mgrid[-north : 1 - south, west : east + 1].reshape(2, -1).T)
        corners = np.unique(np.concatenate(places), axis=0)[:, ::-1] * (1, -1)
        shapes = shapely.box(*corners.T, *(corners + 1).T)
        shapely.prepare(ground)
        is_met = shapely.intersects(ground, shapes)
        corners, shapes = corners[is_met], shapes[is_met]
        for cut in np.flatnonzero(~shapely.covers(ground, shapes)):
            pieces = polygons_of(shapes[cut] & ground)
            shapes[cut] = max(pieces, key=lambda piece: piece.area, default=shapely.Polygon())
        is_kept = shapely.area(shapes) >= _LEAST_SHARE
        return corners[is_kept], self.to_world(shapes[is_kept])

    def to_world(self, shapes: np.ndarray) -> np.ndarray:
        return moved_shapes(shapes, ~self.from_world)

    def names(self, places: np.ndarray) -> list[str]:
        return [f"C{self.size_m:g}_{east}_{north}" for east, north in places.tolist()]


def size_in_name(name: str) -> float | None:
    found = re.fullmatch(r"C(\d{1,4}(?:\.\d+)?)_\d+_\d+", name)
    return float(found[1]) if found else None


def places_in_names(names: Iterable[str]) -> np.ndarray:
    """(cells, 2) east and north on the lattice."""
    return np.array([name.split("_")[1:] for name in names], int).reshape(-1, 2)


def cell_size_for(area_m2: float, pixel_m: float, given_m: float | None) -> float:
    """The smallest round size that holds enough pixels, and keeps the map quick to open."""
    if given_m is None:
        for_speed_m = max(min(np.sqrt(area_m2 / _MANY_CELLS), _SPRAYER_SIZE_M), np.sqrt(area_m2 / _MOST_USUAL_CELLS))
        least_m = max(_USUAL_PIXELS_ACROSS * pixel_m, for_speed_m, 1.0 if area_m2 >= _FEW_CELLS else 0.0)
        return next((size_m for size_m in _SIZES_M if size_m >= least_m), float(np.ceil(least_m)))
    if given_m < _LEAST_PIXELS_ACROSS * pixel_m:
        cause = f"cells of {given_m:g} m are too small for this flight's pixels of {pixel_m:.2g} m"
        raise InputError("--cell-size", cause, f"Give at least {_USUAL_PIXELS_ACROSS * pixel_m:.2g}.")
    return given_m


def looks_ripe(cover: np.ndarray, spectra: np.ndarray, bands: Bands) -> bool:
    """Whether the leaves no longer show where the crop stands: there are hardly any, or few and many of them yellow."""
    is_leafy = cover >= LEAST_COVER
    if not len(cover) or is_leafy.mean() > _MOST_LEAFY_WHEN_RIPE:
        return False
    red, green, _ = spectra.T[list(bands.colour)]
    return is_bare(cover) or bool((red > green)[is_leafy].mean() > _YELLOW_WHEN_RIPE)


def is_bare(cover: np.ndarray) -> bool:
    """Whether hardly any of these cells has a canopy."""
    return bool((cover >= LEAST_COVER).mean() < _FEWEST_LEAFY)


def with_dead_patches(cells: CellMap, is_crop: np.ndarray) -> np.ndarray:
    """The crop's cells, and bare patches in it, where it may have died. Tracks and alleys are long, and stay out."""
    if not is_crop.any():
        return is_crop
    bare = cells.painted(~is_crop & cells.within_hull(is_crop))
    patches = ndimage.binary_opening(bare, np.ones((2, 2)))
    _, labels, sizes, _ = cv2.connectedComponentsWithStats(patches.view(np.uint8), connectivity=4)
    _, _, width, height, area = sizes.T.astype(float)
    is_patch = (area <= _LARGEST_PATCH * is_crop.sum()) & (area >= _LEAST_ROUNDNESS * (width**2 + height**2))
    with_rims = ndimage.binary_dilation(patches & is_patch[labels], iterations=2, mask=bare)
    return is_crop | cells.read(with_rims)
