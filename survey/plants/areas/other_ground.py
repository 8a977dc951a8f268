"""What is not the crop, in a flight with no boundary: trees, and the grass or other crops beyond the field's edges."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage

from survey.plants.areas.cell_looks import CellLooks, compare_with_crop
from survey.plants.areas.cell_map import CellMap
from survey.plants.areas.cells import is_bare
from survey.plants.areas.field_edges import Piece, pieces_beyond_edges
from survey.plants.areas.tree_cells import find_tree_cells

_FEWEST_CELLS = 200
# A piece with fewer cells that may be crop is a bare headland, and they are the crop's own rim.
_LEAST_SHOWN = 0.1
# Of the flight. Labels that span less say too little about where the crop stands.
_LEAST_SCOUTED = 0.1
# With more than this left out, the flight shows more than the field.
_SHOWS_SURROUNDINGS = 0.05


@dataclass(frozen=True, eq=False)
class KnownCells:
    """is_wood: among trees that were found one by one.
    may_be_orchard: nothing has yet shown that trees are not the crop.
    """

    is_labelled: np.ndarray
    is_wood: np.ndarray
    may_be_orchard: bool


@dataclass(frozen=True, eq=False)
class OtherGround:
    """For each cell. What `is_doubtful` may be other ground, or a sick part of the crop."""

    is_left_out: np.ndarray
    is_doubtful: np.ndarray

    @classmethod
    def of_woods(cls, known: KnownCells) -> "OtherGround":
        return cls(known.is_wood & ~known.is_labelled, np.zeros_like(known.is_wood))


def find_other_ground(cells: CellMap, looks: CellLooks, known: KnownCells) -> OtherGround:
    """A label shows that its cell is crop, and so is the piece of ground that it lies in."""
    is_labelled = known.is_labelled
    if (~known.is_wood).sum() < _FEWEST_CELLS:
        return OtherGround.of_woods(known)
    is_scouted = _scouted(cells, is_labelled)
    may_be_crop = ~known.is_wood & (looks.has_canopy | is_bare(looks.has_canopy[~known.is_wood]))
    likeness = compare_with_crop(cells, looks, is_scouted if is_scouted.any() else cells.depths * may_be_crop)
    is_alike = likeness.is_alike
    is_tree = find_tree_cells(cells, looks, is_alike, likeness.is_rough, known.may_be_orchard)
    is_tree |= known.is_wood & ~is_scouted

    # Where the crop itself shows no canopy, bare ground is mapped with it.
    is_mapped = looks.has_canopy | is_bare(looks.has_canopy[is_alike])
    pieces = pieces_beyond_edges(cells, is_alike, is_tree)
    pieces = [piece for piece in pieces if not is_labelled[piece.clear_rows].any()]
    is_beyond, is_doubtful = _judge_pieces(cells, pieces, likeness.has_other_texture, is_mapped)
    is_left_out = (is_tree | is_beyond) & ~is_labelled
    # A short or hidden edge is not found. So where the flight shows more than the field, what looks odd may be either.
    if is_left_out.mean() > _SHOWS_SURROUNDINGS:
        is_odd = ~is_alike & ~is_left_out
        is_doubtful |= is_odd & ~is_scouted if is_scouted.any() else _from_the_rim(cells, is_odd)
    return OtherGround(is_left_out, is_doubtful & ~is_labelled)


def _scouted(cells: CellMap, is_labelled: np.ndarray) -> np.ndarray:
    """The cells among the labels, or less than half their usual distance beyond. None, if they span too little."""
    hull = shapely.convex_hull(shapely.multipoints(cells.steps[is_labelled]))
    if hull.area < _LEAST_SCOUTED * len(cells.steps):
        return np.zeros_like(is_labelled)
    return shapely.intersects_xy(hull.buffer(np.sqrt(hull.area / is_labelled.sum()) / 2), *cells.steps.T)


def _judge_pieces(
    cells: CellMap, pieces: list[Piece], has_other_texture: np.ndarray, is_mapped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cells that are plainly no crop, and those that differ only in colour."""
    is_beyond, is_doubtful = np.zeros((2, len(is_mapped)), bool)
    is_field = np.ones(len(is_mapped), bool)
    for piece in pieces:
        is_field[piece.rows] = False
        shown = piece.clear_rows[is_mapped[piece.clear_rows]]
        if len(shown) <= _LEAST_SHOWN * len(piece.rows):
            continue
        if has_other_texture[shown].mean() > 0.5:
            is_beyond[piece.rows] = True
        else:
            is_doubtful[piece.rows] = piece.is_past_long_edge
    # What other ground cuts off from the field is other ground too.
    is_joined = ndimage.binary_propagation(cells.painted(is_field), mask=cells.painted(~is_beyond))
    return ~cells.read(is_joined), is_doubtful


def _from_the_rim(cells: CellMap, is_odd: np.ndarray) -> np.ndarray:
    at_rim = cells.painted(is_odd & (cells.depths < 1.5))
    return cells.read(ndimage.binary_propagation(at_rim, mask=cells.painted(is_odd)))
