"""Trees and hedges that stand in a field crop. They hold dark green shade as wide as a crown, and a crop does not."""

import numpy as np
from scipy import ndimage

from survey.plants.areas.cell_looks import CellLooks
from survey.plants.areas.cell_map import CellMap, small_pieces
from survey.plants.areas.first_look import CROWN_DARKNESS, crown_contrast

# The lit side of a crown lies this near its shade, and the rest of a wood this near a crown.
_CROWN_M, _WOOD_M = 3.0, 6.0
_LARGEST_CROWN_M2 = 150
_NEAR_M, _MOST_NEAR = 6.0, 0.6
# Beside pale soil a crop looks dark too, but it is no darker than it is elsewhere.
_DARKER_THAN_CROP = 0.8


def find_tree_cells(
    cells: CellMap, looks: CellLooks, is_like_crop: np.ndarray, is_rough: np.ndarray, is_wood: np.ndarray | None
) -> np.ndarray:
    """is_rough: a cell's texture is not the crop's.
    is_wood: a detector found trees there, as it also may in a mottled crop. None, if trees may yet be the crop.
    """
    # Dark soil where the crop has died is no tree.
    is_shade = (_contrasts(cells, looks.brightness) < -CROWN_DARKNESS) & looks.is_leafy
    if not is_shade.any() or (is_wood is None and _lies_everywhere(cells, is_shade, looks.has_canopy)):
        return np.zeros_like(is_rough)
    if (is_crop_leaf := looks.is_leafy & is_like_crop[:, None, None]).any():
        is_shade &= looks.brightness < _DARKER_THAN_CROP * np.median(looks.brightness[is_crop_leaf])
    may_be_crown = cells.painted(is_rough & (looks.is_leafy.mean(axis=(1, 2)) > 0.5))
    reach = int(np.ceil(_CROWN_M / cells.size_m))
    is_tree = ndimage.binary_dilation(cells.painted(is_shade).any(axis=(2, 3)), np.ones((3, 3)), reach, may_be_crown)
    if is_wood is not None:
        reach = int(np.ceil(_WOOD_M / cells.size_m))
        is_tree = ndimage.binary_dilation(is_tree, np.ones((3, 3)), reach, cells.painted(is_wood))
    is_enclosed = ndimage.binary_fill_holes(is_tree) & ~is_tree
    return cells.read(is_tree | small_pieces(is_enclosed, _LARGEST_CROWN_M2 / cells.size_m**2))


def _contrasts(cells: CellMap, brightness: np.ndarray) -> np.ndarray:
    """For each part of each cell."""
    across = brightness.shape[1]
    east, north = cells.is_flown.shape
    light = cells.painted(brightness).transpose(0, 3, 1, 2).reshape(east * across, north * across)
    contrast = crown_contrast(light, light > 0, cells.size_m / across)
    return cells.read(contrast.reshape(east, across, north, across).transpose(0, 2, 3, 1))


def _lies_everywhere(cells: CellMap, is_shade: np.ndarray, has_canopy: np.ndarray) -> bool:
    """Then it is an orchard's, or that of the crop's own rows."""
    steps = cells.read(ndimage.distance_transform_edt(~cells.painted(is_shade).any(axis=(2, 3))))
    weights = cells.depths * has_canopy
    return bool(weights[steps * cells.size_m < _NEAR_M].sum() > _MOST_NEAR * weights.sum())
