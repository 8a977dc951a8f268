"""Trees and hedges that stand in a field crop. They hold dark green shade as wide as a crown, and a crop does not."""

import numpy as np
from scipy import ndimage

from survey.plants.areas.cell_map import CellMap, small_pieces
from survey.plants.areas.first_look import CROWN_DARKNESS, crown_contrast

# The lit side of a crown lies this near its shade.
_CROWN_M = 3.0
_LARGEST_CROWN_M2 = 150
_NEAR_M, _MOST_NEAR = 6.0, 0.6


def find_tree_cells(cells: CellMap, brightness: np.ndarray, is_leafy: np.ndarray, is_rough: np.ndarray) -> np.ndarray:
    """brightness, is_leafy: (cells, parts north, parts east). is_rough: whether a cell's texture is not the crop's."""
    across = brightness.shape[1]
    east, north = cells.is_flown.shape
    light = cells.painted(brightness).transpose(0, 3, 1, 2).reshape(east * across, north * across)
    contrast = crown_contrast(light, light > 0, cells.size_m / across)
    contrast = cells.read(contrast.reshape(east, across, north, across).transpose(0, 2, 3, 1))
    # Dark soil where the crop has died is no tree.
    has_shade = cells.painted(((contrast < -CROWN_DARKNESS) & is_leafy).any(axis=(1, 2)))
    may_be_crown = cells.painted(is_rough & (is_leafy.mean(axis=(1, 2)) > 0.5))
    is_tree = ndimage.binary_dilation(has_shade, np.ones((3, 3)), int(np.ceil(_CROWN_M / cells.size_m)), may_be_crown)
    is_enclosed = ndimage.binary_fill_holes(is_tree) & ~is_tree
    return cells.read(is_tree | small_pieces(is_enclosed, _LARGEST_CROWN_M2 / cells.size_m**2))


def stand_everywhere(cells: CellMap, is_tree: np.ndarray) -> bool:
    """Then they are an orchard, or the crop's own rows and shadows."""
    is_near = cells.read(ndimage.distance_transform_edt(~cells.painted(is_tree))) * cells.size_m < _NEAR_M
    return bool(np.average(is_near, weights=cells.depths) > _MOST_NEAR)
