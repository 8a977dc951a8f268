"""The work on one tile of cells or plots. Each belongs to the tile that holds its middle, and is stored whole."""

import threading
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
import rasterio.features
import shapely
from affine import Affine

from survey.core.grid import Window
from survey.core.sample import MIDDLE
from survey.engine.tile_store import TileStore
from survey.engine.working_grid import WorkingScene
from survey.features.sums import means, sum_spectra
from survey.plants.areas.canopy import Alleys, find_canopy, find_rows_in_grass
from survey.plants.areas.cells import LEAST_COVER
from survey.plants.areas.dry_leaves import DryLeaves
from survey.scene.base import Scene
from survey.scene.surface import read_heights_m

# A cell is measured in this many parts each way, so that a raster can follow a patch's edge inside it.
PARTS_ACROSS = 4
# Of the mean brightness of the unit's own canopy, so that cloud is not taken for shadow.
_SHADOW = 0.55
# rasterio changes the process's warning filters meanwhile, and two threads would mix them up.
_RASTERIZING = threading.Lock()


@dataclass(frozen=True, eq=False)
class AreaJob:
    """`crowns` gets each tile's sums and `masks` its label images, as for plants.

    to_lattice: from working pixels to cells. Plots have none, and are one part each.
    """

    working: WorkingScene
    surface: Scene | None
    alleys: Alleys | None
    dry_leaves: DryLeaves | None
    to_lattice: Affine | None
    crowns: TileStore
    masks: TileStore
    fronds: None = None

    @property
    def part_count(self) -> int:
        return 1 if self.to_lattice is None else PARTS_ACROSS**2


@dataclass(frozen=True, eq=False)
class TileAreas:
    """shapes: the ground to measure, with x = col and y = row. places: (cells, 2) on the lattice."""

    tile: Window
    shapes: np.ndarray
    places: np.ndarray | None


@dataclass(frozen=True, eq=False)
class MeasuredAreas:
    """A row for each area that was laid out. `owned` has each tile's rows, and the pixels are counted by part."""

    job: AreaJob
    owned: dict[Window, np.ndarray]
    spectra: np.ndarray
    pixels: np.ndarray
    leaf_pixels: np.ndarray
    dry_pixels: np.ndarray
    heights_m: np.ndarray
    brightness: np.ndarray
    grain: np.ndarray

    @property
    def cover(self) -> np.ndarray:
        return self.leaf_pixels.sum(axis=1) / np.maximum(self.pixels.sum(axis=1), 1)

    @property
    def dry_cover(self) -> np.ndarray:
        return self.dry_pixels / np.maximum(self.pixels.sum(axis=1), 1)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        covers = {"canopy_cover": self.cover, "dry_cover": self.dry_cover}
        covers = {name: np.where(self.has_spectrum, cover, np.nan) for name, cover in covers.items()}
        return covers | ({} if self.job.surface is None else {"height_m": self.heights_m})

    @property
    def has_spectrum(self) -> np.ndarray:
        return np.isfinite(self.spectra).all(axis=1)


def measure_area_tile(job: AreaJob, areas: TileAreas) -> None:
    if job.crowns.has(areas.tile) and job.masks.has(areas.tile):
        return
    count = len(areas.shapes)
    window = Window.around(shapely.total_bounds(areas.shapes)).intersection(job.working.grid.window)
    if job.alleys is None:
        canopy, is_dry = find_canopy(job.working, window, job.dry_leaves)
    else:
        canopy, is_dry = find_rows_in_grass(job.working, window, job.alleys), np.zeros(window.shape, bool)
    if job.to_lattice is None or areas.places is None:
        parts = _rasterised(areas.shapes, window)
    else:
        parts = _on_lattice(job.to_lattice, areas.shapes, areas.places, window)
    parts *= canopy.valid
    labels = -(-parts // job.part_count)

    def by_part(is_counted: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        sums = np.bincount(
            parts[is_counted], None if weights is None else weights[is_counted], count * job.part_count + 1
        )
        return sums[1:].reshape(count, job.part_count)

    pixels, leaf_pixels = by_part(canopy.valid), by_part(canopy.is_leaf)
    brightness = by_part(canopy.is_leaf, canopy.brightness).sum(axis=1) / np.maximum(leaf_pixels.sum(axis=1), 1)
    is_bare = leaf_pixels.sum(axis=1) < LEAST_COVER * pixels.sum(axis=1)
    darkest = np.append(0, _SHADOW * brightness).astype(np.uint8)
    is_used = (canopy.is_leaf & (canopy.brightness >= darkest[labels])) | np.append(False, is_bare)[labels]
    is_used &= labels > 0
    counts = count * job.part_count, 0
    sums, _ = sum_spectra(*job.working.spectra_source(), window, parts * is_used, np.zeros_like(parts), counts)
    sums = sums.reshape(count, job.part_count, -1)

    # A raster shows the crop, and leaves out the parts of a cell that are road or alley.
    is_crop = (leaf_pixels >= LEAST_COVER * pixels) | is_bare[:, None]
    is_shown = canopy.is_leaf if job.alleys else np.append(False, is_crop)[parts] | is_used
    masks = {
        "corner": np.array([window.row, window.col]),
        "labels": (labels * is_shown).astype(np.min_scalar_type(count)),
        "lit_zones": is_used * np.uint8(MIDDLE),
        "parts": ((parts - 1) % job.part_count).astype(np.uint8),
    }
    job.masks.save(areas.tile, masks)
    table = {"spectra": means(sums.sum(axis=1)), "part_spectra": means(sums.astype(np.float32)), "pixels": pixels}
    table["brightness"] = np.rint(by_part(canopy.valid, canopy.brightness) / pixels.clip(1)).astype(np.uint8)
    table["grain"] = _grain(canopy.brightness, labels, count)
    if job.surface is not None:
        heights_m = read_heights_m(job.surface, job.working.grid, window)
        has_ground = ~is_bare & (leaf_pixels.sum(axis=1) < (1 - LEAST_COVER) * pixels.sum(axis=1))
        table["height_m"] = np.where(has_ground, _canopy_heights_m(heights_m, labels, canopy.is_leaf, count), np.nan)
    job.crowns.save(areas.tile, table | {"leaf_pixels": leaf_pixels, "dry_pixels": by_part(is_dry).sum(axis=1)})


def _grain(brightness: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The mean step in brightness between pixels of one unit that lie corner to corner."""
    own = labels[1:, 1:] * ((labels[1:, 1:] == labels[:-1, :-1]) & (labels[1:, :-1] == labels[:-1, 1:]))
    falling = cv2.absdiff(brightness[1:, 1:], brightness[:-1, :-1])
    steps = np.add(falling, cv2.absdiff(brightness[1:, :-1], brightness[:-1, 1:]), dtype=np.uint16)
    sums, pairs = (np.bincount(own.ravel(), weights, count + 1)[1:] for weights in (steps.ravel(), None))
    return (sums / (2 * pairs.clip(1))).astype(np.float32)


def _canopy_heights_m(heights_m: np.ndarray, labels: np.ndarray, is_leaf: np.ndarray, count: int) -> np.ndarray:
    """The top of the canopy above the lowest ground that shows in the same unit."""
    top_m, ground_m = (
        pd.Series(heights_m[chosen]).groupby(labels[chosen]).quantile(share).reindex(range(1, count + 1))
        for chosen, share in ((is_leaf & (labels > 0), 0.9), (~is_leaf & (labels > 0), 0.25))
    )
    return np.maximum(top_m - ground_m, 0).to_numpy(np.float32)


def _rasterised(shapes: np.ndarray, window: Window) -> np.ndarray:
    """Labels from 1. Corners are moved off the pixels' centres, where rounding would make tiles disagree."""
    shapes = shapely.transform(shapes, lambda xy: np.rint(xy * 64) / 64 + (2**-9, 2**-11) - (window.col, window.row))
    numbered = zip(shapes, range(1, len(shapes) + 1), strict=True)
    with _RASTERIZING:
        return rasterio.features.rasterize(numbered, window.shape, dtype="int32")


def _on_lattice(to_lattice: Affine, shapes: np.ndarray, places: np.ndarray, window: Window) -> np.ndarray:
    """Labels from 1 for the parts of all cells. A cell's parts run east, then north."""
    rows, cols = np.ogrid[window.row : window.row_stop, window.col : window.col_stop]
    a, b, c, d, e, f = np.multiply((to_lattice @ Affine.translation(0.5, 0.5))[:6], PARTS_ACROSS)
    corner = places.min(axis=0) - 1
    cells = np.zeros(places.max(axis=0) + 2 - corner, np.int32)
    cells[*(places - corner).T] = np.arange(1, len(places) + 1)
    within = np.arange(PARTS_ACROSS**2, dtype=np.int32).reshape(PARTS_ACROSS, -1).T
    spread = np.kron(cells, np.ones_like(within))
    numbers = np.where(spread > 0, (spread - 1) * within.size + np.tile(within, cells.shape) + 1, 0)
    east = ((a * cols + (b * rows + c)).astype(np.int32) - int(corner[0] * PARTS_ACROSS)).clip(0, len(numbers) - 1)
    north = ((d * cols + (e * rows + f)).astype(np.int32) - int(corner[1] * PARTS_ACROSS)).clip(0, numbers.shape[1] - 1)
    parts = numbers[east, north]

    # Drawing polygons is slow, so only the cells that the field's edge cuts are drawn.
    is_cut = shapely.area(shapes) * abs(to_lattice.determinant) < 0.999
    if is_cut.any():
        labels = -(-parts // within.size)
        drawn = np.append(0, np.flatnonzero(is_cut) + 1)[_rasterised(shapes[is_cut], window)]
        parts[np.append(False, is_cut)[labels] & (drawn != labels)] = 0
    return parts
