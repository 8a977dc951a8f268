"""A field with woods or hedges beside it, flown with no boundary. The trees are easy to find, and are not the crop."""

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from survey.core.grid import Window
from survey.core.shapes import moved_shapes
from survey.plants.areas.leaves import find_leaves
from survey.plants.detection.centres import Centres
from survey.plants.planting.pattern import read_pattern
from survey.plants.planting.rows import NO_ROW, find_rows
from survey.scene.base import Scene, read_reduced

_FEWEST_TREES, _LEAST_FIELD_M2 = 30, 5000
# Of the flown ground, and of the field.
_LEAST_FIELD_SHARE, _LEAST_LEAF_SHARE = 0.5, 0.55
# In crown radii. Open ground is this far from every tree, and a tree hides or shades the ground up to the second.
_CLEAR_RADII, _HIDDEN_RADII = 4.0, 2.0
# Scattered trees hide less than this of the ground that is not field.
_LEAST_WOODED_SHARE = 0.5
_MOST_IN_ROWS = 0.5
_LEAST_PIECE_SHARE = 0.02


def field_beside(
    trees: Centres, scene: Scene, valid: np.ndarray, stride: int, must_be_green: bool = True
) -> shapely.Geometry | None:
    """The ground clear of the trees, in the CRS of `scene`, where open field makes up most of the flight.

    valid: of every `stride`-th pixel.
    """
    if len(trees) < _FEWEST_TREES:
        return None
    has_tree, pixel_m = np.zeros(valid.shape, bool), scene.grid.mean_pixel_size_m
    has_tree[(trees.rows // stride).astype(int), (trees.cols // stride).astype(int)] = True

    def radii_from(places: np.ndarray) -> np.ndarray:
        steps = cv2.distanceTransform((~places).view(np.uint8), cv2.DIST_L2, 5)
        return steps * (stride * pixel_m / np.median(trees.radii_m))

    radii = radii_from(has_tree)
    is_open, is_hidden = valid & (radii > _CLEAR_RADII), valid & (radii < _HIDDEN_RADII)
    if is_open.sum() < max(_LEAST_FIELD_SHARE * valid.sum(), _LEAST_FIELD_M2 / (stride * pixel_m) ** 2):
        return None
    if is_hidden[valid & ~is_open].mean() < _LEAST_WOODED_SHARE:
        return None
    if _share_in_rows(np.column_stack([trees.cols, -trees.rows]) * pixel_m) > _MOST_IN_ROWS:
        return None
    if must_be_green:
        leaves = find_leaves(read_reduced(scene, Window(0, 0, *valid.shape), None, stride), scene.bands)
        if leaves.is_leaf[is_open].mean() < _LEAST_LEAF_SHARE:
            return None
    # Clearings in the woods, and the gaps between trees, are no part of a field.
    _, pieces = cv2.connectedComponents(is_open.view(np.uint8), connectivity=4)
    is_large = (np.bincount(pieces[is_open]) > _LEAST_PIECE_SHARE * is_open.sum())[pieces]
    is_field = valid & (radii_from(is_large) <= _CLEAR_RADII - _HIDDEN_RADII)
    shapes = rasterio.features.shapes(is_field.view(np.uint8), is_field, transform=Affine.scale(stride))
    field = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes]).simplify(stride).buffer(0)
    return moved_shapes(field, scene.grid.transform)


def _share_in_rows(xy_m: np.ndarray) -> float:
    """An orchard beside a meadow is still the crop."""
    block = np.zeros(len(xy_m), int)
    return float((find_rows(read_pattern(xy_m, block), block).row != NO_ROW).mean())
