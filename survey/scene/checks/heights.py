"""Files that are named like a surface model and hold something else: an index, distances, shading, depths."""

from itertools import combinations, islice

import numpy as np

from survey.scene.base import Scene
from survey.scene.checks.pixel_sample import BLOCK, LEAST_VALID_SHARE, SIDE, PixelSample, block_means, spread_windows
from survey.scene.surface import read_heights_m

WINDOWS = 6
TALLEST_TREE_M = 90.0
# Metres for each metre: the steepest hillside, and the usual slope over a rough canopy in the finest pixels.
STEEPEST_GROUND, STEEPEST_CANOPY = 1.0, 6.0
# Slopes are taken over at least this distance, which is more than a leaf.
STEP_M = 0.4
LEAST_PIT_M = 0.5
# Rank correlations with a band or a ratio of two. Plants are both tall and green, so true heights reach the second.
_COPIED, _FOLLOWS = 0.97, 0.6
# An index lies between -1 and 1, and leaves raise it by at least this much.
_INDEX_RISE = 0.12
# Where the lowest twentieth of a model of heights above the ground lies.
_BARE_GROUND_M = -0.06, 0.015
_LEAST_BLOCKS, _MOST_BLOCKS = 200, 3000


def why_not_heights(surface: Scene, sample: PixelSample, states_unit: bool) -> str | None:
    """None for a surface that may be heights in metres."""
    patches = (surface.read(window) for window in spread_windows(surface.grid.window))
    chosen = list(islice((patch for patch in patches if patch.valid.mean() >= LEAST_VALID_SHARE), WINDOWS))
    if not chosen:
        return None
    planes, pixel_m = [patch.reflectance(np.nan)[0] for patch in chosen], surface.grid.mean_pixel_size_m
    known = [plane[np.isfinite(plane)] for plane in planes]
    if chosen[0].stored.dtype == np.uint8 and max(map(np.max, known)) > TALLEST_TREE_M:
        return "it is an 8-bit picture, such as shaded relief"
    relief = np.median([np.ptp(np.quantile(values, (0.02, 0.98))) for values in known])
    if relief > TALLEST_TREE_M + STEEPEST_GROUND * SIDE * pixel_m:
        return f"its values differ by {relief:,.0f} within {SIDE * pixel_m:.3g} m, so they are not metres"
    if min(map(np.min, known)) == 0 and _is_distance(_rises(planes, 1), pixel_m):
        return "it rises from zero at one rate everywhere, so it is a map of distances"
    step = int(np.clip(round(STEP_M / pixel_m), 1, SIDE // 8))
    rises = _rises(planes, step)
    if rises.size and np.median(rises) > STEEPEST_CANOPY * step * pixel_m:
        return "it is steeper everywhere than any ground or canopy"
    is_within_one = max(np.abs(values).max() for values in known) <= 1
    if not states_unit and (reason := _why_an_index(surface, sample, is_within_one)):
        return reason
    return "the plants in it are pits, so it holds depths" if _has_pits(surface, sample) else None


def _rises(planes: list[np.ndarray], step: int) -> np.ndarray:
    """The steepest change over `step` pixels, wherever it is known."""
    rises = []
    for plane in (plane[::step, ::step] for plane in planes):
        corner = plane[:-1, :-1]
        rises.append(np.hypot(plane[1:, :-1] - corner, plane[:-1, 1:] - corner).ravel())
    joined = np.concatenate(rises)
    return joined[np.isfinite(joined)]


def _is_distance(rises: np.ndarray, pixel_m: float) -> bool:
    """A distance grows by one pixel with each pixel, whether it is counted in pixels or in metres."""
    rising = rises[rises > 0]
    if rising.size <= 0.02 * rises.size:
        return False
    return any((np.abs(rising / unit - 1) < 0.1).mean() > 0.6 for unit in (1, pixel_m))


def _why_an_index(surface: Scene, sample: PixelSample, is_within_one: bool) -> str | None:
    """A low crop's heights above the ground are within one too, but its bare ground lies at zero."""
    means = [np.empty((len(sample.roles) + 1, 0))]
    for window, planes, patch in list(zip(sample.windows, sample.planes, sample.patches, strict=True))[::3]:
        heights_m = read_heights_m(surface, sample.scene.grid, window)
        means.append(block_means([np.nan_to_num(heights_m), *planes.values()], patch.valid & np.isfinite(heights_m)))
    blocks = np.hstack(means)
    heights_m, *bands = blocks[:, :: blocks.shape[1] // _MOST_BLOCKS + 1]
    if len(heights_m) < _LEAST_BLOCKS or not bands:
        return None
    bare, leafy = np.quantile(heights_m, (0.05, 0.95))
    if _BARE_GROUND_M[0] < bare < _BARE_GROUND_M[1]:
        return None
    ratios = [one / other.clip(min=1e-3) for one, other in combinations(bands, 2)]
    likeness = np.abs(_ranks(np.array([*bands, *ratios])) @ _ranks(heights_m)).max()
    if likeness >= _COPIED:
        return "it follows the imagery's colours exactly, so it is an index map or a band"
    if is_within_one and likeness >= _FOLLOWS and leafy - bare >= _INDEX_RISE:
        return "it follows the colours and lies between -1 and 1, like NDVI. If it holds metres, name it dsm_m.tif"
    return None


def _ranks(values: np.ndarray) -> np.ndarray:
    """Along the last axis, scaled so that the product of two is their rank correlation. Ties share the first rank."""
    ranks = np.apply_along_axis(lambda row: np.searchsorted(np.sort(row), row), -1, values).astype(float)
    ranks -= ranks.mean(axis=-1, keepdims=True)
    return ranks / (np.linalg.norm(ranks, axis=-1, keepdims=True) + 1e-9)


def _has_pits(surface: Scene, sample: PixelSample) -> bool:
    """Whether green lies below level bare ground. Grass under bare trees is lower too, but is itself the level part."""
    if not sample.has("red", "green"):
        return False
    are_pits = []
    for window, planes, patch in list(zip(sample.windows, sample.planes, sample.patches, strict=True))[::2]:
        coarse = window.reduced(BLOCK)
        heights_m = read_heights_m(surface, sample.scene.grid.reduced(BLOCK), coarse)
        centres = np.s_[BLOCK // 2 : BLOCK * coarse.height : BLOCK, BLOCK // 2 : BLOCK * coarse.width : BLOCK]
        is_known = patch.valid[centres] & np.isfinite(heights_m)
        is_green = (planes["green"] > 1.1 * planes["red"])[centres]
        green_m, bare_m = heights_m[is_known & is_green], heights_m[is_known & ~is_green]
        if min(green_m.size, bare_m.size) >= 30:
            (deep_m, shallow_m), (low_m, high_m) = (np.quantile(one, (0.2, 0.8)) for one in (green_m, bare_m))
            are_pits.append(deep_m < low_m - LEAST_PIT_M and shallow_m - deep_m > high_m - low_m)
    return len(are_pits) >= 2 and np.mean(are_pits) > 0.75
