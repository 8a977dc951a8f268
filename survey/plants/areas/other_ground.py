"""What is not the crop, in a flight with no boundary: trees, and the grass or other crops beyond the field's edges."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage

from survey.plants.areas.cell_looks import CellLooks, Likeness, compare_with_crop
from survey.plants.areas.cell_map import CellMap, small_pieces
from survey.plants.areas.cells import is_bare
from survey.plants.areas.field_edges import Piece, pieces_beyond_edges
from survey.plants.areas.tree_cells import find_tree_cells

_FEWEST_CELLS = 200
_LARGEST_GLADE_M2 = 200
# Shares of a piece.
_LEAST_SHOWN, _MOSTLY = 0.1, 0.7
_LABEL_REACH_M, _STEP_M, _MOSAIC_SHIFT_M = 8.0, 4.0, 3.0
# Of the flight. Labels that span less say too little about where the crop stands.
_LEAST_SCOUTED = 0.1
# With more than this left out or in doubt, the flight shows more than the field.
_SHOWS_SURROUNDINGS = 0.05


@dataclass(frozen=True, eq=False)
class KnownCells:
    """was_crop: on the flight before.
    is_wood: among trees that were found one by one.
    may_be_orchard: nothing has yet shown that trees are not the crop.
    """

    is_labelled: np.ndarray
    was_crop: np.ndarray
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
    """Sick crop looks unlike the rest too. So what may be either is never left out."""
    if (~known.is_wood).sum() < _FEWEST_CELLS:
        return OtherGround.of_woods(known)
    was_crop = _inner(cells, known.was_crop)
    is_field = _scouted(cells, known.is_labelled) | was_crop
    may_be_crop = ~known.is_wood & (looks.has_canopy | is_bare(looks.has_canopy[~known.is_wood]))
    likeness = compare_with_crop(cells, looks, is_field if is_field.any() else cells.depths * may_be_crop)
    is_wood = None if known.may_be_orchard else known.is_wood & ~is_field
    is_tree = find_tree_cells(cells, looks, likeness.is_alike, likeness.is_rough, is_wood)

    pieces = [piece for piece in pieces_beyond_edges(cells, likeness.is_alike, is_tree) if not _is_crop(piece, known)]
    is_outside = np.zeros_like(is_tree)
    for piece in pieces:
        is_outside[piece.rows] = True
    is_beyond, is_doubtful = _judge_pieces(pieces, looks, likeness, is_tree)
    # What other ground cuts off from the field is other ground too.
    is_left_out = (is_tree | ~_reached(cells, ~is_outside, ~is_beyond)) & ~known.is_labelled & ~was_crop
    if (is_left_out | is_doubtful).mean() > _SHOWS_SURROUNDINGS:
        is_doubtful |= cells.read(small_pieces(cells.painted(~is_left_out), _LARGEST_GLADE_M2 / cells.size_m**2))
        is_open = ~(is_field | is_beyond | is_doubtful)
        is_doubtful |= _odd_from_the_rim(cells, ~likeness.is_alike | is_tree, is_open, known.is_labelled)
    return OtherGround(is_left_out, is_doubtful & ~is_left_out & ~known.is_labelled & ~was_crop)


def _odd_from_the_rim(cells: CellMap, is_odd: np.ndarray, is_open: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """A short or hidden edge is not found. What looks odd then reaches in from the rim of the flight, in steps."""
    is_near = _reached(cells, is_odd & is_open, is_open, _STEP_M)
    is_reached = _reached(cells, is_odd & is_open & (cells.depths < 1.5), is_near)
    return is_odd & is_reached & ~_reached(cells, is_labelled & is_odd, is_odd, _LABEL_REACH_M)


def _is_crop(piece: Piece, known: KnownCells) -> bool:
    return bool(known.is_labelled[piece.clear_rows].any() or known.was_crop[piece.rows].mean() > _MOSTLY)


def _scouted(cells: CellMap, is_labelled: np.ndarray) -> np.ndarray:
    """The cells among the labels, or less than half their usual distance beyond. None, if they span too little."""
    hull = shapely.convex_hull(shapely.multipoints(cells.steps[is_labelled]))
    if hull.area < _LEAST_SCOUTED * len(cells.steps):
        return np.zeros_like(is_labelled)
    return shapely.intersects_xy(hull.buffer(np.sqrt(hull.area / is_labelled.sum()) / 2), *cells.steps.T)


def _inner(cells: CellMap, was_crop: np.ndarray) -> np.ndarray:
    """Without their rim, since this mosaic may lie a little off the last."""
    return was_crop & ~_reached(cells, ~was_crop, was_crop, _MOSAIC_SHIFT_M)


def _judge_pieces(
    pieces: list[Piece], looks: CellLooks, likeness: Likeness, is_tree: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cells that are plainly no crop, and those that may be."""
    # Where the crop itself shows no canopy, bare ground is mapped with it.
    is_mapped = looks.has_canopy | is_bare(looks.has_canopy[likeness.is_alike])
    is_closed = looks.is_leafy.sum(axis=(1, 2)) == (looks.brightness > 0).sum(axis=(1, 2))
    is_no_crop = is_tree | (likeness.has_other_texture & ~likeness.may_be_sick)
    is_beyond, is_doubtful = np.zeros((2, len(is_mapped)), bool)
    for piece in pieces:
        shown = piece.clear_rows[is_mapped[piece.clear_rows]]
        if len(shown) <= _LEAST_SHOWN * len(piece.rows):
            # It is a narrow verge if it is green all over, and otherwise the crop's own rim beside a bare headland.
            is_verge = piece.is_past_long_edge and not piece.has_crop_on_both_sides
            is_doubtful[piece.rows] = is_verge and is_closed[piece.rows].mean() > _MOSTLY
        elif is_no_crop[shown].mean() > 0.5:
            is_beyond[piece.rows] = True
        elif not piece.has_crop_on_both_sides:
            is_doubtful[piece.rows] = piece.is_past_long_edge or likeness.has_other_texture[shown].mean() > 0.5
    return is_beyond, is_doubtful


def _reached(cells: CellMap, starts: np.ndarray, through: np.ndarray, most_m: float = 0) -> np.ndarray:
    """With no limit, if `most_m` is 0."""
    steps = int(np.ceil(most_m / cells.size_m))
    return cells.read(ndimage.binary_dilation(cells.painted(starts), iterations=steps, mask=cells.painted(through)))
