"""Where a crop ends. A field has long straight edges, and a patch of disease has none."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from survey.plants.areas.cell_map import CellMap

# An edge is at least this long: in metres, in cells, and as a share of the crop's width.
_SHORTEST_M, _SHORTEST_CELLS, _SHORTEST_SHARE = 20.0, 14, 0.4
# The second is a share of the flight's width.
_LONG_M, _LONG_SHARE = 40.0, 0.5
_MOST_EDGES = 12
# In cells. How far a rim may stray from its line, and how long a break a gate or a sick patch may make in it.
_STRAY, _LONGEST_BREAK = 0.9, 6
_ANGLES = np.radians(np.arange(0, 360, 1.5))
_NORMALS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_LEAST_FACING = np.cos(np.radians(35))
_MOST_CROP_BEYOND, _AMID = 0.2, 0.8


@dataclass(frozen=True, eq=False)
class Piece:
    """Of the flight, beyond an edge of the crop. `rows` are its cells, and `clear_rows` those that touch no edge.

    is_past_long_edge: the edge is longer than chance makes the straight part of a patch.
    has_crop_on_both_sides: as a strip between two tramlines has.
    """

    rows: np.ndarray
    clear_rows: np.ndarray
    is_past_long_edge: bool
    has_crop_on_both_sides: bool


@dataclass(frozen=True, eq=False)
class _Edge:
    """In cells. The normal points away from the crop, and `point` is on its rim."""

    normal: np.ndarray
    offset: float
    point: np.ndarray
    length: float


def pieces_beyond_edges(cells: CellMap, is_like_crop: np.ndarray, is_tree: np.ndarray) -> list[Piece]:
    """The edges' lines cut the flight into pieces. These are those that hold next to no crop, and are not inside it."""
    codes, lengths = np.zeros(len(cells.places), int), np.zeros(len(cells.places))
    is_clear, (islands, _) = cells.depths > 1.5, ndimage.label(cells.is_flown)
    for number, edge in enumerate(_straight_edges(cells, is_like_crop, cells.painted(~is_tree))):
        # Ground that was flown apart was flown for its own sake.
        is_joined = cells.read(islands) == islands[*edge.point]
        beyond = np.where(is_joined, cells.steps @ edge.normal - edge.offset, -np.inf)
        codes |= (beyond > 0) << number
        lengths = np.maximum(lengths, edge.length * (beyond > 0))
        is_clear &= np.abs(beyond) > 1
    clear, crop = (np.bincount(codes, counted) for counted in (is_clear, is_clear & is_like_crop))
    is_other = (codes > 0) & (crop <= _MOST_CROP_BEYOND * clear)[codes]
    is_other &= ~cells.read(ndimage.binary_fill_holes(cells.painted(~is_other)))
    is_long = lengths >= max(_LONG_M / cells.size_m, _LONG_SHARE * np.sqrt(len(codes)))
    pieces = (np.flatnonzero(is_other & (codes == code)) for code in np.unique(codes[is_other]))
    is_amid = cells.within_hull(is_like_crop & ~is_other)
    return [Piece(rows, rows[is_clear[rows]], is_long[rows[0]], is_amid[rows].mean() > _AMID) for rows in pieces]


def _straight_edges(cells: CellMap, is_like_crop: np.ndarray, is_seen: np.ndarray) -> list[_Edge]:
    shortest = max(_SHORTEST_M / cells.size_m, _SHORTEST_CELLS, _SHORTEST_SHARE * np.sqrt(is_like_crop.sum()))
    points, outward = _rim(cells, is_like_crop)
    edges: list[_Edge] = []
    while len(edges) < _MOST_EDGES and len(points) >= shortest:
        runs = [_longest_run(points, outward, normal, shortest, is_seen) for normal in _NORMALS]
        best = int(np.argmax([length for length, _ in runs]))
        length, run = runs[best]
        if length < shortest:
            break
        middle = points[run].mean(axis=0)
        normal = np.linalg.svd(points[run] - middle, full_matrices=False)[2][1]
        normal *= np.sign(normal @ _NORMALS[best])
        edges.append(_Edge(normal, float(middle @ normal), points[run[0]].astype(int), length))
        is_left = (np.abs((points - middle) @ normal) > 2 * _STRAY) | (outward @ normal < 0)
        points, outward = points[is_left], outward[is_left]
    return edges


def _rim(cells: CellMap, is_like_crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points halfway between the crop's cells and their other neighbours, and the way out of the crop there."""
    crop = cv2.medianBlur(cells.spread(is_like_crop.view(np.uint8)), 3)
    points = []
    for step in ((1, 0), (0, 1)):
        here, there = np.s_[: len(crop) - step[0], : crop.shape[1] - step[1]], np.s_[step[0] :, step[1] :]
        points.append(np.argwhere((crop[here] != crop[there]) & cells.is_flown[here] & cells.is_flown[there]))
    slopes = np.dstack(np.gradient(cv2.GaussianBlur(crop.astype(np.float32), (0, 0), 1.5)))[*np.vstack(points).T]
    outward = -slopes / np.linalg.norm(slopes, axis=1, keepdims=True).clip(1e-9)
    return np.vstack([points[0] + (0.5, 0), points[1] + (0, 0.5)]), outward


def _longest_run(
    points: np.ndarray, outward: np.ndarray, normal: np.ndarray, shortest: float, is_seen: np.ndarray
) -> tuple[float, np.ndarray]:
    """Of rim points on one line with this normal: how many cells they cover, and which they are."""
    facing = np.flatnonzero(outward @ normal > _LEAST_FACING)
    if len(facing) < shortest:
        return 0.0, facing
    facing = facing[np.argsort(points[facing] @ normal, kind="stable")]
    offsets = points[facing] @ normal
    ends = np.searchsorted(offsets, offsets + 2 * _STRAY)
    first = int(np.argmax(ends - np.arange(len(facing))))
    on_line = facing[first : ends[first]]
    along = points[on_line] @ (-normal[1], normal[0])
    order = np.argsort(along, kind="stable")
    on_line = on_line[order]
    # An edge goes on under a wood.
    halfway = np.rint((points[on_line[1:]] + points[on_line[:-1]]) / 2).astype(int)
    is_break = (np.diff(along[order]) > _LONGEST_BREAK) & is_seen[*halfway.T]
    run = max(np.split(on_line, np.flatnonzero(is_break) + 1), key=len)
    # A slanting line is a staircase, and has more points to its length.
    return len(run) / np.abs(normal).sum(), run
