"""A field with trees beside it, flown with no boundary. The trees are easy to find, and may not be the crop."""

from dataclasses import dataclass

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from survey.core.grid import Window
from survey.core.shapes import moved_shapes
from survey.plants.areas.cell_map import small_pieces
from survey.plants.areas.drill_lines import shows_drill_lines
from survey.plants.areas.leaves import find_leaves
from survey.plants.detection.centres import Centres
from survey.plants.planting.pattern import NEIGHBOURS, read_pattern
from survey.plants.planting.rows import NO_ROW, find_rows
from survey.scene.base import Scene, read_reduced

# In crown radii. Open ground is this far from every tree, and a tree hides or shades the ground up to the second.
_CLEAR_RADII, _HIDDEN_RADII = 4.0, 2.0
# Clearings, tracks and the gaps between trees are smaller or narrower than a field.
_LEAST_FIELD_M2, _LEAST_FIELD_RADII, _LEAST_PIECE_SHARE = 1000, 7.0, 0.02
# Of the flight. With the first a field may be what was flown for, and with the others a sown one is taken for it.
_SOME, _BESIDE_WOOD, _BESIDE_PLANTATION, _BESIDE_ORCHARD = 0.15, 0.25, 0.5, 0.9
# Scattered trees hide less than this of the ground that is not field.
_LEAST_WOODED_SHARE = 0.5
# No place in a planting is so far from a tree.
_DOTTED_RADII, _WIDEST_PLANTING_M, _LEAST_FAR_SHARE = 2.5, 8.0, 0.25
_LEAST_LEAF_SHARE = 0.55
_FEWEST_LABELS, _LONE_TREES = 3, 2


@dataclass(frozen=True)
class Field:
    """ground: clear of the trees, in the CRS of the scene.
    share: of the flight, whose middle counts most, since a pilot centres what is wanted.
    is_crop: it is to be mapped, and not the trees.
    is_sure: the trees can hardly be what was flown for.
    """

    ground: shapely.Geometry
    share: float
    is_crop: bool
    is_sure: bool
    is_labelled: bool = False

    def holds(self, cells: np.ndarray) -> np.ndarray:
        """Which of these cells' middles are on its ground."""
        shapely.prepare(self.ground)
        return shapely.intersects(self.ground, shapely.centroid(cells))

    def doubt(self, is_mapped: bool) -> str | None:
        """What the user must be told, unless labels bear the choice out."""
        if self.is_sure and is_mapped:
            return None
        if is_mapped:
            return (
                "The open field is mapped, and the trees beside it are not. If that is right, label some of it or "
                "draw a boundary around it. To map the trees, give --unit plant."
            )
        return (
            "The trees are mapped, and the open field beside them is not. If that is right, label some of them or "
            "give --unit plant. To map the field, draw a boundary around it."
        )


def field_beside(
    trees: Centres, crop: str, scene: Scene, valid: np.ndarray, stride: int, labelled: np.ndarray
) -> Field | None:
    """None where the trees are plainly the crop.

    valid: of every `stride`-th pixel. labelled: the scouts' points, in the CRS of `scene`.
    """
    if not len(trees) or crop == "row":
        return None
    has_tree, step_m = np.zeros(valid.shape, bool), stride * scene.grid.mean_pixel_size_m
    has_tree[(trees.rows // stride).astype(int), (trees.cols // stride).astype(int)] = True
    radius = np.median(trees.radii_m) / step_m
    radii = _steps_from(has_tree) / radius
    is_open = _wide_pieces(valid, radii, _LEAST_FIELD_M2 / step_m**2)
    is_field = valid & (_steps_from(is_open) <= (_CLEAR_RADII - _HIDDEN_RADII) * radius)
    if are_dotted_about := not is_open.any():
        # Such trees leave no wide piece, but much of the field is still far from any.
        is_open = valid & (radii > max(_DOTTED_RADII, _WIDEST_PLANTING_M / step_m / radius))
        is_field = valid & (radii > 1)
        if is_open.sum() < _LEAST_FAR_SHARE * valid.sum():
            return None
    to_world = scene.grid.transform @ Affine.scale(stride)
    share = float(np.average(is_field, weights=_steps_from(np.pad(~valid, 1, constant_values=True))[1:-1, 1:-1]))

    cols, rows = ~to_world @ shapely.get_coordinates(labelled).T
    is_flown = (rows >= 0) & (rows < valid.shape[0]) & (cols >= 0) & (cols < valid.shape[1])
    places = rows[is_flown].astype(int), cols[is_flown].astype(int)
    in_field, at_trees = is_open[places].sum(), (valid & ~is_field)[places].sum()
    # A lone find may be a sick spot of the crop. The cells themselves show whether it is a tree.
    is_field |= valid & small_pieces(~is_field, _LONE_TREES * np.pi * (_HIDDEN_RADII * radius) ** 2)
    if in_field >= max(_FEWEST_LABELS, at_trees, are_dotted_about * _LEAST_FAR_SHARE * is_flown.sum()):
        return Field(_outline(is_field, to_world), share, is_crop=True, is_sure=True, is_labelled=True)
    # A town's trees are dotted about too, and its streets look like sown rows.
    if are_dotted_about:
        return None
    # An estate has replanted ground beside its palms, where none shows yet.
    if share < (_BESIDE_PLANTATION if crop == "palm" else _SOME) or at_trees >= _FEWEST_LABELS:
        return None

    is_sown = shows_drill_lines(scene, is_open, stride)
    is_green = share > 0.5 and _leaf_share(scene, is_open, stride) > _LEAST_LEAF_SHARE
    are_scattered = (radii < _HIDDEN_RADII)[valid & (radii <= _CLEAR_RADII)].mean() < _LEAST_WOODED_SHARE
    needed = _BESIDE_ORCHARD if are_scattered else _share_needed(trees, scene.grid.mean_pixel_size_m)
    if needed == _BESIDE_ORCHARD and not (is_sown or is_green):
        # An orchard or a parkland has rough ground around it.
        return None
    is_crop = (is_sown and share > needed) or (is_green and needed < _BESIDE_ORCHARD)
    return Field(_outline(is_field, to_world), share, is_crop, is_sown and needed == _BESIDE_WOOD and share > 0.5)


def _steps_from(places: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~places).view(np.uint8), cv2.DIST_L2, 5)


def _wide_pieces(valid: np.ndarray, radii: np.ndarray, least_size: float) -> np.ndarray:
    """Of the open ground. `radii` is the distance from the nearest tree."""
    is_open = valid & (radii > _CLEAR_RADII)
    count, pieces = cv2.connectedComponents(is_open.view(np.uint8), connectivity=4)
    sizes, cores = (np.bincount(pieces[part], minlength=count) for part in (is_open, radii > _LEAST_FIELD_RADII))
    return ((sizes > max(least_size, _LEAST_PIECE_SHARE * is_open.sum())) & (cores > sizes / 2))[pieces]


def _outline(is_field: np.ndarray, to_world: Affine) -> shapely.Geometry:
    shapes = rasterio.features.shapes(is_field.view(np.uint8), is_field)
    field = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes]).simplify(1).buffer(0)
    return moved_shapes(field, to_world)


def _leaf_share(scene: Scene, is_open: np.ndarray, stride: int) -> float:
    leaves = find_leaves(read_reduced(scene, Window(0, 0, *is_open.shape), None, stride), scene.bands)
    return float(leaves.is_leaf[is_open].mean())


def _share_needed(trees: Centres, pixel_m: float) -> float:
    """The more plainly the trees were planted, the more a field must fill. A few trees show no pattern either way."""
    if len(trees) <= 3 * NEIGHBOURS:
        return _BESIDE_ORCHARD
    xy_m, block = np.column_stack([trees.cols, -trees.rows]) * pixel_m, np.zeros(len(trees), int)
    rows = find_rows(read_pattern(xy_m, block), block)
    if rows.is_straight.mean() > 0.5:
        return _BESIDE_ORCHARD
    return _BESIDE_PLANTATION if (rows.row != NO_ROW).mean() > 0.5 else _BESIDE_WOOD
