"""Rows, numbered across each block, and the places along them.

Plants that follow each other make pieces of row. Pieces are joined end to end, over gaps and roads. Then each piece
gets its distance across the planting from the pieces beside it, which holds however the rows curve, and pieces at
one distance are one row.
"""

from bisect import bisect, insort
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from survey.core.batches import parts
from survey.plants.planting.pattern import NO_ROWS, Pattern, groups, sums, tree_of, unit, xy

NO_ROW = 0
# Plants in a piece that is a row by itself. A shorter one may be weeds.
_FIRM = 3
_END_PLANTS = 4
_SAMPLED = 6
_BESIDE = 10
# In steps. Near ends are joined first, so that no join leaps over a plant of its own row.
_REACHES = (1.5, 2, 2, 3, 4, 6, 9)
# In distances between rows.
_JOIN_WITHIN, _SAME_ROW_WITHIN, _OWN_ROW_FROM = 0.33, 0.42, 0.7
_STRAIGHT, _MOST_RAGGED, _ASTRAY = 0.11, 0.18, 0.35


@dataclass(frozen=True, eq=False)
class Rows:
    """One entry a plant: its `row`, or NO_ROW, and the usual distance between the rows there.

    Rows rise through one block after another. `order` is that of `in_row_order`. A row `is_straight` where its
    plants keep so close to its line that an empty place in it speaks for itself.
    """

    row: np.ndarray
    pitch_m: np.ndarray
    is_straight: np.ndarray
    order: np.ndarray


@dataclass(frozen=True, eq=False)
class _Pieces:
    """`plants` piece by piece, each in the order of its row. A piece has `sizes` of them, from `starts`."""

    plants: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    @property
    def firsts(self) -> np.ndarray:
        return self.plants[self.starts]

    @property
    def lasts(self) -> np.ndarray:
        return self.plants[self.starts + self.sizes - 1]

    @property
    def piece(self) -> np.ndarray:
        """Of each of `plants`."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def joined(self, first: np.ndarray, second: np.ndarray) -> "_Pieces":
        """With the pairs of pieces made one. Pieces must be numbered in the order in which they start."""
        whole = groups(first, second, len(self.sizes))
        order = np.argsort(whole, kind="stable")
        sizes = self.sizes[order]
        index = np.repeat(self.starts[order] - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(self.plants))
        sizes = np.bincount(whole, self.sizes).astype(int)
        return _Pieces(self.plants[index], np.cumsum(sizes) - sizes, sizes)


def find_rows(pattern: Pattern, block: np.ndarray) -> Rows:
    """Rows are numbered from left to right, looking along them; sets of rows in one block, from west to east."""
    row, pitch_m = np.full(len(block), NO_ROW, np.int32), pattern.spacing_m.copy()
    planting = np.unique(block * (pattern.stand.max() + 2) + pattern.stand, return_inverse=True)[1]
    order = np.argsort(planting, kind="stable")
    order = order[pattern.stand[order] != NO_ROWS]
    plantings = np.split(order, np.flatnonzero(np.diff(planting[order])) + 1) if len(order) else []
    rows_so_far = 0
    for plants in sorted(plantings, key=lambda plants: (block[plants[0]], pattern.places[plants].real.mean())):
        pieces = _pieces(pattern, plants)
        pitch_m[plants] = pitch = _pitch_m(pattern, pieces)
        for reach in _REACHES:
            pieces = _join(pattern, pieces, pitch, reach)
        numbers = _numbers(pattern, pieces, _distances_across_m(pattern, pieces, pitch) / pitch)[pieces.piece]
        row[pieces.plants] = np.where(numbers == NO_ROW, NO_ROW, numbers + rows_so_far)
        rows_so_far += numbers.max()
    order = in_row_order(pattern.places, pattern.course, row)
    raggedness = _raggedness(pattern, order, row, pitch_m)
    row[raggedness > _MOST_RAGGED] = NO_ROW
    # Where most of a planting is in no order, a stretch that looks straight may be chance.
    is_orderly = np.bincount(planting, row != NO_ROW) > 0.65 * np.bincount(planting)
    return Rows(row, pitch_m, (raggedness < _STRAIGHT) & is_orderly[planting], order[row[order] != NO_ROW])


def in_row_order(places: np.ndarray, course: np.ndarray, row: np.ndarray) -> np.ndarray:
    """The indices of all that have a row: row by row, and along each row."""
    order = np.argsort((places / course).real, kind="stable")
    order = order[row[order] != NO_ROW]
    return order[np.argsort(row[order], kind="stable")]


def _pieces(pattern: Pattern, plants: np.ndarray) -> _Pieces:
    """Of `plants`, given in rising order."""
    follower = np.searchsorted(plants, pattern.follower[plants]).clip(max=len(plants) - 1)
    leader = np.flatnonzero(plants[follower] == pattern.follower[plants])
    order = np.argsort((pattern.places[plants] / pattern.course[plants]).real, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    singles = _Pieces(plants[order], np.arange(len(plants)), np.ones(len(plants), int))
    return singles.joined(rank[leader], rank[follower[leader]])


def _pairs_beside(pattern: Pattern, pieces: _Pieces, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For some plants of the used pieces: (n, 1) their pieces, and (n, k) the pieces and the offsets of others nearby.

    An offset is along the rows, and across them to the left.
    """
    plants, piece = pieces.plants[is_used], pieces.piece[is_used]
    places, heading = pattern.places[plants], pattern.heading[plants]
    near = tree_of(xy(places)).query(xy(places), range(1, min(_BESIDE + 1, len(places)) + 1))[1]
    offsets = (places[near] - places[:, None]).astype(np.complex64) * unit(heading[near] + heading[:, None]).conj()
    return piece[:, None], piece[near], offsets


def _pitch_m(pattern: Pattern, pieces: _Pieces) -> float:
    """The usual distance between rows. Wide rows show it only in a thin sample, and a garden only in all its plants."""
    step_m, pitches_m = float(np.median(pattern.step_m[pieces.plants])), []
    for every in (1, _SAMPLED):
        is_used = np.repeat(pieces.sizes >= _FIRM, pieces.sizes) & (np.arange(len(pieces.plants)) % every == 0)
        # The first rows tell it as well as all of them.
        is_used &= np.cumsum(is_used) <= 3000
        if is_used.any():
            ours, theirs, offsets = _pairs_beside(pattern, pieces, is_used)
            is_next_row = (ours != theirs) & (abs(offsets.imag) > 0.6 * step_m + 0.1 * abs(offsets.real))
            across_m = np.where(is_next_row, abs(offsets.imag), np.inf)
            is_next_row = across_m <= 1.5 * across_m.min(1, keepdims=True)
            pitches_m.append(float(np.median(across_m.mean(1, where=is_next_row))))
    return min(filter(np.isfinite, pitches_m), default=step_m)


def _ends(pattern: Pattern, pieces: _Pieces, end: np.ndarray, inward: int) -> np.ndarray:
    """Where each piece ends, moved onto the line of its last few plants."""
    inner = pieces.plants[end[:, None] + inward * np.minimum(np.arange(_END_PLANTS), pieces.sizes[:, None] - 1)]
    place, heading = pattern.places[inner[:, :1]], pattern.heading[inner[:, :1]]
    aside_m = ((pattern.places[inner] - place) * unit(heading + pattern.heading[inner]).conj()).imag
    weights = np.arange(_END_PLANTS) < pieces.sizes[:, None]
    return place[:, 0] + 1j * heading[:, 0] * np.average(aside_m, 1, weights)


def _join(pattern: Pattern, pieces: _Pieces, pitch_m: float, reach: float) -> _Pieces:
    """Join each end to a start within `reach` steps, where each is the other's best."""
    count, firsts, lasts = len(pieces.sizes), pieces.firsts, pieces.lasts
    heads = _ends(pattern, pieces, pieces.starts, 1)
    tails = _ends(pattern, pieces, pieces.starts + pieces.sizes - 1, -1)
    reach_m = reach * np.maximum(pattern.step_m[lasts], 0.4 * pitch_m)
    probes = xy(tails + 0.65 * reach_m * pattern.heading[lasts])
    near = tree_of(xy(heads)).query(probes, range(1, min(5, count) + 1))[1]
    offsets = (heads[near] - tails[:, None]) * unit(pattern.heading[firsts[near]] + pattern.heading[lasts, None]).conj()
    is_ahead = ((pattern.places[firsts[near]] - pattern.places[lasts, None]) / pattern.course[lasts, None]).real > 0
    is_in_line = (abs(offsets.imag) < _JOIN_WITHIN * pitch_m) & (offsets.real < 1.1 * reach_m[:, None])
    tail, rank = np.nonzero(is_ahead & is_in_line & (offsets.real > 0))
    head, offsets = near[tail, rank], offsets[tail, rank]
    order = np.argsort(offsets.real + 3 * abs(offsets.imag), kind="stable")
    tail, head = tail[order], head[order]
    best = np.intersect1d(np.unique(tail, return_index=True)[1], np.unique(head, return_index=True)[1])
    return pieces.joined(tail[best], head[best])


def _distances_across_m(pattern: Pattern, pieces: _Pieces, pitch_m: float) -> np.ndarray:
    """For each piece, from left to right: the least-squares fit to the distances between pieces that lie close."""
    count, piece = len(pieces.sizes), pieces.piece
    is_used = (np.arange(len(piece)) - pieces.starts[piece]) % _SAMPLED == 0
    is_used[pieces.starts + pieces.sizes - 1] = True
    ours, theirs, offsets = _pairs_beside(pattern, pieces, is_used)
    weights = (ours != theirs) / (1 + abs(offsets / pitch_m) ** 2)
    ours, theirs, pulls = (
        np.broadcast_to(values, theirs.shape).ravel() for values in (ours, theirs, weights * offsets.imag)
    )
    ties = sparse.csr_array((weights.ravel().astype(float), (ours, theirs)), (count, count))
    ties += ties.T
    # Parts with no piece close to another part's lie as they would if the rows were straight.
    straight_m = sums(piece, -(pattern.places[pieces.plants] / pattern.course[pieces.plants]).imag)
    slack = 1e-6
    system = sparse.diags_array(ties.sum(1) + slack * pieces.sizes) - ties
    pull = sums(ours, pulls, count) - sums(theirs, pulls, count) + slack * straight_m
    return np.atleast_1d(spsolve(system.tocsc(), pull, "MMD_AT_PLUS_A"))


def _numbers(pattern: Pattern, pieces: _Pieces, across: np.ndarray) -> np.ndarray:
    """Each piece's row. Long pieces found rows, and short ones join them. `across` is in distances between rows."""
    starts_m, stops_m = ((pattern.places[end] / pattern.course[end]).real for end in (pieces.firsts, pieces.lasts))
    is_firm = np.bincount(pieces.piece, pattern.follower[pieces.plants] != pieces.plants)
    is_firm = (is_firm >= _FIRM) & (is_firm >= 0.2 * pieces.sizes)
    founder = np.full(len(across), -1)
    rows = [(-np.inf, -1), (np.inf, -1)]
    for piece in np.lexsort((-pieces.sizes, ~is_firm)).tolist():
        here = float(across[piece])
        right = bisect(rows, (here, piece))
        apart, nearest = min((abs(there - here), other) for there, other in rows[right - 1 : right + 1])
        shared_m = min(stops_m[piece], stops_m[nearest]) - max(starts_m[piece], starts_m[nearest])
        is_abreast = pieces.sizes[piece] > 10 and shared_m > 0.5 * (stops_m[piece] - starts_m[piece])
        if apart < _SAME_ROW_WITHIN and not (is_firm[piece] and is_abreast and apart > _JOIN_WITHIN / 2):
            founder[piece] = nearest
        elif is_firm[piece] or apart > _OWN_ROW_FROM:
            founder[piece] = piece
            insort(rows, (here, piece))
    numbers = np.full(len(across) + 1, NO_ROW)
    numbers[[piece for _, piece in rows[1:-1]]] = np.arange(1, len(rows) - 1)
    return numbers[founder]


def _raggedness(pattern: Pattern, order: np.ndarray, row: np.ndarray, pitch_m: np.ndarray) -> np.ndarray:
    """How far the plants around each stand off the line between their row mates, in distances between rows.

    Lines can be drawn through plants in no order too, but they zigzag.
    """
    before, plant, after = order[:-2], order[1:-1], order[2:]
    line = pattern.places[after] - pattern.places[before]
    aside = abs(((pattern.places[plant] - pattern.places[before]) * unit(line).conj()).imag) / pitch_m[plant]
    is_lonely = abs(line) > 5 * np.maximum(pattern.step_m, pitch_m)[plant]
    is_between = row[before] == row[after]
    ragged = np.where(row == NO_ROW, _ASTRAY, _MOST_RAGGED / 2).astype(np.float32)
    ragged[plant[is_between]] = np.where(is_lonely, 0.7 * _ASTRAY, aside.clip(max=_ASTRAY))[is_between]
    for _ in range(3):
        ragged = np.concatenate([ragged[pattern.around[part]].mean(1) for part in parts(ragged)])
    return ragged
