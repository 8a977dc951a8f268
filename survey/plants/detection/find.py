"""Find what may be plants in one tile."""

from dataclasses import replace

import numpy as np

from survey.core.grid import Window
from survey.plants.detection.centres import Candidates
from survey.plants.detection.network_input import Zoom
from survey.plants.detection.network_layout import CELL_PX, LATTICE_PX
from survey.plants.detection.peaks import PEAK_REACH_PX, find_peaks
from survey.plants.detection.plan import PlantPlan
from survey.plants.detection.sown_rows import RIVAL_REACH_PX, leaf_pixels
from survey.plants.detection.sun import rim_slopes
from survey.plants.detection.two_looks import WIDE_ZOOM
from survey.scene.base import Scene

_LARGEST_SIDE_PX = 800  # Bounds the network's memory, whatever the tile.
_MIDDLE = 0.3 * np.mgrid[-1:2, -1:2].reshape(2, 1, 9)  # Nine places in the middle of a crown, in radii.


def find_candidates(working: Scene, surface: Scene | None, window: Window, plan: PlantPlan) -> Candidates:
    """The candidates whose centres lie in `window`. They are the same however the scene is cut into windows."""
    window = window.intersection(working.grid.window)
    if window.is_empty:
        return Candidates.joined([])
    close = _look(working, surface, window, plan, Zoom.nearest(working.grid, plan.network_pixel_m))
    if not plan.has_wide_look:
        return close
    wide = _look(working, surface, window, plan, Zoom.nearest(working.grid, WIDE_ZOOM * plan.network_pixel_m))
    return Candidates.joined([close, replace(wide, is_wide=np.ones(len(wide), bool))])


def _look(working: Scene, surface: Scene | None, window: Window, plan: PlantPlan, zoom: Zoom) -> Candidates:
    height, width = (
        -(-side // -(-side * LATTICE_PX // (span * _LARGEST_SIDE_PX)))
        for side, span in zip(window.shape, (zoom.rows, zoom.cols), strict=True)
    )
    parts = (
        window.intersection(Window(row, col, height, width))
        for row in range(window.row, window.row_stop, height)
        for col in range(window.col, window.col_stop, width)
    )
    return Candidates.joined([_find_in_part(working, surface, part, plan, zoom) for part in parts])


def _find_in_part(working: Scene, surface: Scene | None, window: Window, plan: PlantPlan, zoom: Zoom) -> Candidates:
    are_seedlings = plan.crop == "row" and plan.is_corrected
    squares = zoom.covering(window, plan.detector.reach_px + PEAK_REACH_PX + are_seedlings * RIVAL_REACH_PX)
    step = plan.detector.stride_px // LATTICE_PX
    down, across = squares.row % step, squares.col % step
    squares = Window(squares.row - down, squares.col - across, squares.height + down, squares.width + across)
    # Every window stops at the same small margin around the scene, so its edge too looks the same from each.
    squares = squares.intersection(zoom.covering(working.grid.window, 2 * LATTICE_PX))
    picture = zoom.read(working, surface, squares)
    if not picture.valid.any():
        return Candidates.joined([])
    cells = squares.scaled(LATTICE_PX // CELL_PX)
    encoded = picture.encoded(plan.levels)
    answer = plan.detector.answer(encoded, also_turned=plan.has_wide_look)
    peaks = find_peaks(answer, encoded, plan.rule, (cells.row, cells.col))
    places = np.array([peaks["row"], peaks["col"]])
    to_grid = np.array([[zoom.rows], [zoom.cols]]) / LATTICE_PX
    is_inside = window.contains(*(places * to_grid))
    leaves = np.zeros(is_inside.sum())
    if are_seedlings:
        leaves = leaf_pixels(encoded, squares.scaled(LATTICE_PX), peaks[is_inside], peaks)
    peaks, places = peaks[is_inside], places[:, is_inside]

    middles = places[..., None] + _MIDDLE * np.minimum(peaks["radius"], 32)[:, None]
    seen = _values_at(encoded, squares.scaled(LATTICE_PX), middles)[[0, 1, 2, 4]]
    slopes = np.zeros((2, len(peaks)))
    if plan.finds_single_trees:
        slopes = rim_slopes(encoded, squares.scaled(LATTICE_PX), peaks)
    traits = np.vstack([seen, _ndvi(working, middles * to_grid[..., None]), leaves, slopes]).T.astype(np.float32)
    radii_m = (peaks["radius"] * zoom.pixel_m).clip(plan.min_radius_m, plan.max_radius_m)
    rows, cols = places * to_grid
    return Candidates(rows, cols, radii_m, peaks["score"], traits, peaks["strip"] > 0.5, np.zeros(len(peaks), bool))


def _values_at(planes: np.ndarray, window: Window, places: np.ndarray) -> np.ndarray:
    """(planes, candidates) medians over (2, candidates, n) rows and columns, from planes that show `window`."""
    rows, cols = np.floor(places).astype(int)
    return np.median(planes[:, rows - window.row, cols - window.col], axis=-1)


def _ndvi(working: Scene, places: np.ndarray) -> np.ndarray:
    red, nir = working.bands.named("red"), working.bands.named("nir")
    if red is None or nir is None or not places.size:
        return np.zeros(places.shape[1])
    corner = np.floor(places.min(axis=(1, 2))).astype(int)
    shape = np.floor(places.max(axis=(1, 2))).astype(int) + 1 - corner
    window = Window(*corner.tolist(), *shape.tolist())
    reds, nirs = _values_at(working.read(window, (red, nir)).reflectance(), window, places)
    return (nirs - reds) / np.maximum(nirs + reds, 1e-6)
