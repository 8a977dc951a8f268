"""Which pixels are crop: living and dry leaves, but not the grass between rows."""

from dataclasses import dataclass

import cv2
import numpy as np

from survey.core.grid import Window
from survey.plants.areas.dry_leaves import DryLeaves
from survey.plants.areas.leaves import Leaves, find_leaves
from survey.scene.base import Scene

# Vine leaves and the shadows between them are about this wide. Grass is finer.
_LEAF_BLURS_M = (0.018, 0.058)
_ROW_WIDTH_M, _ALONG_ROW_M = 0.25, 1.5
_ROUGHER_THAN_BESIDE = 1.12


@dataclass(frozen=True)
class Alleys:
    """Rows of a rough canopy with smoother grass between them.

    along: a step of one pixel along the rows, as (row, col).
    least_roughness: between that of the grass and that of the rows.
    """

    along: tuple[float, float]
    spacing_m: float
    least_roughness: float


def find_canopy(working: Scene, window: Window, dry_leaves: DryLeaves | None) -> tuple[Leaves, np.ndarray]:
    """The crop's leaves, and which of them are dry. A pixel gets the same answer in any window."""
    padded = window.padded(2)
    patch, inside = working.read(padded), window.within(padded)
    living = find_leaves(patch, working.bands)
    is_dry = np.zeros_like(living.is_leaf) if dry_leaves is None else dry_leaves.find(patch, working.bands, living)
    return living.part(living.is_leaf | is_dry, inside), is_dry[inside]


def find_rows_in_grass(working: Scene, window: Window, alleys: Alleys) -> Leaves:
    """The rows' living leaves, since what is dry there is mown or sprayed grass. They are the same in any window."""
    pixel_m = working.grid.mean_pixel_size_m
    padded = window.padded(int((alleys.spacing_m + _ALONG_ROW_M) / pixel_m) + 8)
    leaves, inside = find_leaves(working.read(padded), working.bands), window.within(padded)
    is_crop = leaves.is_leaf & _is_on_row(leaves, alleys, pixel_m)
    return leaves.part(is_crop, inside)


def roughness(leaves: Leaves, pixel_m: float) -> np.ndarray:
    """The contrast of leaf-sized detail, in whole numbers so that sums of it are exact. It is 0 off leaves."""
    fine, coarse = (cv2.GaussianBlur(leaves.brightness, (0, 0), blur_m / pixel_m) for blur_m in _LEAF_BLURS_M)
    # The edge of the imagery is no detail.
    is_inside = cv2.erode(leaves.valid.astype(np.uint8), _square(6 * _LEAF_BLURS_M[1] / pixel_m))
    return cv2.absdiff(fine, coarse) * leaves.is_leaf * is_inside


def row_roughness(leaves: Leaves, along: tuple[float, float], pixel_m: float) -> np.ndarray:
    """The leaves' mean roughness over a short piece of row."""
    sums = []
    for values in (roughness(leaves, pixel_m), leaves.is_leaf.view(np.uint8)):
        across = _box_sum(values, _ROW_WIDTH_M / pixel_m)
        steps = np.linspace(-0.5, 0.5, 7) * _ALONG_ROW_M / pixel_m
        sums.append(sum(np.roll(across, np.rint(np.multiply(along, step)).astype(int), (0, 1)) for step in steps))
    # A few leaves among straw are weeds, and their edges make them seem rough.
    least_leaves = 0.6 * 7 * _odd(_ROW_WIDTH_M / pixel_m) ** 2
    return np.divide(sums[0], np.maximum(sums[1], least_leaves), dtype=np.float32)


def _is_on_row(leaves: Leaves, alleys: Alleys, pixel_m: float) -> np.ndarray:
    """Light and the angle of view change roughness across a flight, so a row must also stand out where it is."""
    rough, width = row_roughness(leaves, alleys.along, pixel_m), alleys.spacing_m / pixel_m
    beside = _box_sum(roughness(leaves, pixel_m), width) / np.maximum(_box_sum(leaves.is_leaf.view(np.uint8), width), 1)
    is_rough = (rough > alleys.least_roughness) & (rough > _ROUGHER_THAN_BESIDE * beside)
    # What is thinner than a row is the edge of a shadow, or a tuft.
    return cv2.morphologyEx(is_rough.view(np.uint8), cv2.MORPH_OPEN, _square(_ROW_WIDTH_M / pixel_m)).view(bool)


def _square(pixels: float) -> np.ndarray:
    return np.ones((_odd(pixels),) * 2, np.uint8)


def _box_sum(values: np.ndarray, pixels: float) -> np.ndarray:
    return cv2.boxFilter(values, cv2.CV_32S, (_odd(pixels),) * 2, normalize=False)


def _odd(pixels: float) -> int:
    return int(pixels) | 1
