"""The planting pattern: around each plant, how far apart plants stand and which way the rows run.

Three plants that stand evenly on a line vote for that line's direction. Votes are pooled in patches of a few plants,
and a direction that goes on from patch to patch is a set of rows. So rows may curve, and plantings may differ.

Places are complex numbers, east + north * 1j in metres, so that turning is multiplying.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from survey.core.batches import parts

NEIGHBOURS = 10
NO_ROWS = -1
_JOINED_TOGETHER = 50_000
_VOTERS = 6
_BINS = 36
_DIRECTIONS = 3
_PATCHES_POOLED = 9
_SMALL_BLOCK_PLANTS = 200
# Votes for each plant, beyond those that every direction gets: to carry a set of rows on, and to start one.
_FAINT, _CLEAR = 0.07, 0.2
_SAME_DIRECTION = np.cos(np.radians(2 * 20))
_PARALLEL = np.cos(np.radians(2 * 3))
_SAME_SPACING, _FAR_WIDER = 0.06, 1.22
# Both are a little off the compass, so that no field laid out by it lies on the edge between two answers.
_PREFERRED = np.exp(1j * np.radians(92.5))
_FORWARD = np.exp(1j * np.radians(52.5))


@dataclass(frozen=True, eq=False)
class Pattern:
    """One entry a plant.

    around: its NEIGHBOURS nearest plants, nearest first.
    spacing_m: the usual distance from a plant there to the next.
    stand: the set of rows that it stands among, or NO_ROWS.
    heading, course: of length 1, the way that those rows run there, and on the whole.
    step_m: from one place in a row to the next.
    follower: the plant that plainly takes the next place in its row, or itself.
    """

    places: np.ndarray
    tree: KDTree
    around: np.ndarray
    spacing_m: np.ndarray
    stand: np.ndarray
    heading: np.ndarray
    course: np.ndarray
    step_m: np.ndarray
    follower: np.ndarray

    def plants_per_m2(self, plants: np.ndarray) -> np.ndarray:
        """Around each of `plants`, in the planting itself: a road or an edge beside it changes little."""
        near = self.around[plants]
        reach_m = np.quantile(abs(self.places[self.around[near, -1]] - self.places[near]), 0.35, axis=1)
        return NEIGHBOURS / np.pi / reach_m.clip(1e-3) ** 2


def read_pattern(xy_m: np.ndarray, block: np.ndarray) -> Pattern:
    """Of more than NEIGHBOURS plants, each with its block's number."""
    places, tree = xy_m[:, 0] + 1j * xy_m[:, 1], tree_of(xy_m)
    around = np.concatenate([tree.query(xy_m[part], NEIGHBOURS + 1)[1][:, 1:].astype(np.int32) for part in parts(xy_m)])
    patch = _patches(places, block, np.median(abs(places[around[:, -1]] - places)))
    sizes, patch_block = np.bincount(patch), np.zeros(patch.max() + 1, int)
    patch_block[patch] = block
    near, pool = _pooling(sums(patch, places) / sizes, patch_block)

    def pooled(values: np.ndarray) -> np.ndarray:
        return (pool @ (pool @ sums(patch, values))).astype(np.float32)

    spacing_m = np.exp(pooled(np.log(abs(places[around[:, 1]] - places).clip(1e-3))) / pooled(np.ones(len(places))))
    axes, clarity, steps_m = _pooled_directions(*_votes(places, around, patch), pool, sizes)
    # A block is read by itself, and small plots together.
    area = np.where(np.bincount(block) < _SMALL_BLOCK_PLANTS, -1, np.arange(block.max() + 1))[patch_block]
    joined = np.where(area[near] == area[:, None], near, near[:, :1])
    stand, direction, course = _stands(axes, clarity, steps_m, spacing_m, joined, sizes)
    # The rows go on to the edge of the planting, and through a thin part of it.
    source = np.arange(len(near))
    for _ in range(2):
        source = source[near[np.arange(len(near)), (stand[source[near]] != NO_ROWS).argmax(1)]]
    chosen, course = (source, direction[source]), course[source].astype(np.complex64)
    stride = (steps_m[chosen].clip(1e-3) * np.sqrt(axes[chosen] / course**2) * course).astype(np.complex64)
    stand, course = stand[source][patch], course[patch]

    follower = _followers(places, around, stride[patch], stand)
    strides = (places[follower] - places).astype(np.complex64)
    is_whole_step = abs(strides) > 0.55 * abs(stride)[patch]
    step_m = (pooled(is_whole_step * abs(strides)) + abs(stride)) / (pooled(is_whole_step) + 1)
    # Patches are too coarse for a tight curve: the strides of a plant's own neighbours are not.
    turns = strides**2 + 0.3 * stride[patch] ** 2
    for _ in range(2):
        turns = np.concatenate([turns[part] + turns[around[part]].sum(1) for part in parts(places)])
    heading = unit(np.sqrt(turns / course**2)) * course
    return Pattern(places, tree, around, spacing_m[patch], stand, heading, course, step_m[patch], follower)


def xy(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


def tree_of(xy_m: np.ndarray) -> KDTree:
    return KDTree(xy_m, balanced_tree=False, compact_nodes=False)


def unit(offsets: np.ndarray) -> np.ndarray:
    return offsets / abs(offsets).clip(1e-12)


def sums(group: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """The sum of each group's values, real or complex."""
    real = np.bincount(group, values.real, count)
    return real + 1j * np.bincount(group, values.imag, count) if np.iscomplexobj(values) else real


def groups(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` things, shared by all that the pairs join."""
    pairs = sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(pairs, directed=False)[1]


def _patches(places: np.ndarray, block: np.ndarray, reach_m: float) -> np.ndarray:
    side_m = max(1.3 * reach_m, 1e-3)
    col, row = ((values - values.min()) // side_m for values in (places.real, places.imag))
    return np.unique((block * (row.max() + 1) + row) * (col.max() + 1) + col, return_inverse=True)[1].astype(np.int32)


def _pooling(centres: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """The patches around each patch, and a matrix that sums over them. Another block's count for little."""
    count = min(_PATCHES_POOLED, len(centres))
    near = tree_of(xy(centres)).query(xy(centres), range(1, count + 1))[1].astype(np.int32)
    weights = np.where(block[near] == block[:, None], 1, 0.1).astype(np.float32)
    return near, sparse.csr_array((weights.ravel(), near.ravel(), np.arange(0, near.size + 1, count)), (len(near),) * 2)


def _votes(places: np.ndarray, around: np.ndarray, patch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(patches, _BINS): the votes for each direction, and their sum weighted by the step between the voters."""
    votes, lengths = np.zeros((2, (patch.max() + 1) * _BINS), np.float32)
    first, second = np.array(list(combinations(range(_VOTERS), 2))).T
    for part in parts(places):
        offsets = (places[around[part, :_VOTERS].T] - places[part]).astype(np.complex64)
        ways = unit(offsets)
        cosines = (ways[first] * ways[second].conj()).real
        is_hidden = np.stack([(cosines[second == rank] > 0.9).any(0) for rank in range(_VOTERS)])
        pair, plant = np.nonzero((cosines < -0.75) & ~is_hidden[first] & ~is_hidden[second])
        one, other = offsets[first[pair], plant], offsets[second[pair], plant]
        step = (one - other) / 2
        error = (one + other) / step
        weight = np.exp(-0.5 * ((error.real / 0.45) ** 2 + (error.imag / 0.3) ** 2))
        # Rows that curve spread their votes, so chance lines through farther plants must count for less.
        weight *= np.minimum(1.08 * abs(offsets[1, plant]) / abs(step), 1) ** 4
        slot = patch[part][plant] * _BINS + np.rint(np.angle(step) / np.pi * _BINS).astype(int) % _BINS
        np.add.at(votes, slot, weight)
        np.add.at(lengths, slot, weight * abs(step))
    return votes.reshape(-1, _BINS), lengths.reshape(-1, _BINS)


def _pooled_directions(
    votes: np.ndarray, lengths: np.ndarray, pool: sparse.csr_array, sizes: np.ndarray
) -> list[np.ndarray]:
    """A thin or leaning planting shows its rows only to the votes of many patches, and a tight curve only to few."""
    close, found = [pool @ values + 2 * values for values in (sizes[:, None].astype(np.float32), votes, lengths)], []
    for part in parts(sizes):
        fine = _directions(*(values[part] for values in close))
        broad = _directions(*(pool[part] @ values for values in close))
        is_curved = fine[1][:, :1] > np.maximum(1.15 * broad[1][:, :1], 0.3)
        found.append([np.where(is_curved, *values) for values in zip(fine, broad, strict=True)])
    return [np.concatenate(values) for values in zip(*found, strict=True)]


def _directions(
    plants: np.ndarray, votes: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(patches, _DIRECTIONS): the best directions as squared headings, their votes beyond chance, their step."""

    def gathered(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return ndimage.correlate1d(values, weights, mode="wrap")

    window = np.array([0.4, 0.9, 1, 0.9, 0.4])
    totals = gathered(votes, window)
    is_peak = totals == ndimage.maximum_filter1d(totals, 11, mode="wrap")
    best = np.argsort(np.where(is_peak, -totals, 0), axis=1)[:, :_DIRECTIONS]
    total, is_peak, moment, length = (
        np.take_along_axis(values, best, 1)
        for values in (totals, is_peak, gathered(votes, window * np.arange(-2, 3)), gathered(lengths, window))
    )
    clarity = is_peak * (total - np.median(totals, axis=1, keepdims=True)) / plants
    total = total.clip(1e-9)
    return np.exp(2j * np.pi * (best + moment / total) / _BINS).astype(np.complex64), clarity, length / total


def _stands(
    axes: np.ndarray,
    clarity: np.ndarray,
    steps_m: np.ndarray,
    spacing_m: np.ndarray,
    near: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's set of rows, which of its directions they take, and their course."""
    is_seen = clarity > np.maximum(_FAINT, 0.4 * clarity[:, :1])
    is_seen &= steps_m < _FAR_WIDER * np.where(is_seen, steps_m, np.inf).min(1, keepdims=True)
    stand = _carried_on(axes, is_seen, near)

    def by_stand(values: np.ndarray) -> np.ndarray:
        return sums(stand.ravel(), (is_seen * sizes[:, None] * values).ravel())

    plants, weights = by_stand(np.ones(1)), by_stand(clarity).clip(1e-9)
    is_real = by_stand(clarity > _CLEAR) >= np.maximum(0.1 * plants, min(40, 0.5 * sizes.sum()))
    step_m = by_stand(clarity * steps_m) / weights
    step = (by_stand(clarity * steps_m / spacing_m[:, None]) / weights)[stand]
    is_open = is_seen & is_real[stand]
    # Plantings at small angles to each other can chain all their directions into one set: then the patch's decide.
    northness = (np.exp(1j * np.angle(by_stand(clarity * axes)))[stand] + 0.01 * axes) / _PREFERRED**2
    # A direction that wins only where the usual one is faint would make islands of rows that run another way.
    for _ in range(2):
        tightest = np.where(is_open, step, np.inf).min(1, keepdims=True)
        is_tied = is_open & (step <= (1 + _SAME_SPACING) * tightest)
        # Neighbouring rows fall into step here and there, which makes a grid for a short way.
        for strength, share in ((weights / plants.clip(1), 0.75), (plants, 0.35)):
            is_tied &= strength[stand] >= share * (is_tied * strength[stand]).max(1, keepdims=True)
        choice = np.where(is_tied, northness.real, -2).argmax(1)
        wins = by_stand(is_open & (np.arange(_DIRECTIONS) == choice[:, None]))
        was_open, is_open = is_open, is_open & (wins > 0.25 * plants)[stand]
    chosen = np.arange(len(axes)), choice
    axis = np.exp(1j * np.angle(sums(stand[chosen], was_open[chosen] * sizes * axes[chosen], len(plants))))
    stand = _alike(np.unique(stand[chosen][was_open[chosen]]), plants, axis, step_m)[stand[chosen]]
    # Rows that go round a hill have no one course, and are taken a side of the hill at a time.
    turn = (axes[chosen] / axis[stand]).real
    goes_round = sums(stand, turn < -0.94) > 0.04 * np.bincount(stand)
    is_side = goes_round[stand] & (turn < 0)
    course = np.exp(0.5j * np.angle(np.where(is_side, -1, 1) * axis[stand] / _FORWARD**2)) * _FORWARD
    return np.where(was_open[chosen], 2 * stand + is_side, NO_ROWS), choice, course


def _carried_on(axes: np.ndarray, is_seen: np.ndarray, near: np.ndarray) -> np.ndarray:
    """A number for each patch's directions, shared by those that go on from one patch to the next."""
    number, seen = np.arange(axes.size), np.flatnonzero(is_seen)
    for part in parts(seen, _JOINED_TOGETHER):
        patch, direction = np.divmod(seen[part], _DIRECTIONS)
        agreement = (axes[near[patch]] * axes[patch, direction, None, None].conj()).real
        ours, neighbour, theirs = np.nonzero((agreement > _SAME_DIRECTION) & is_seen[near[patch]])
        others = near[patch[ours], neighbour] * _DIRECTIONS + theirs
        number = groups(number[seen[part][ours]], number[others], number.max() + 1)[number]
    return number.reshape(axes.shape)


def _alike(stands: np.ndarray, plants: np.ndarray, axis: np.ndarray, step_m: np.ndarray) -> np.ndarray:
    """For each set of rows, the largest of `stands` that runs the same way with the same step, as beyond a road."""
    largest = np.arange(len(plants))
    stands = stands[np.argsort(-plants[stands], kind="stable")]
    while len(stands):
        is_parallel = (axis[stands] / axis[stands[0]]).real > _PARALLEL
        is_alike = is_parallel & (abs(step_m[stands] / step_m[stands[0]] - 1) < 2 * _SAME_SPACING)
        is_alike[0] = True
        largest[stands[is_alike]], stands = stands[0], stands[~is_alike]
    return largest


def _followers(places: np.ndarray, around: np.ndarray, strides: np.ndarray, stand: np.ndarray) -> np.ndarray:
    """Two plants follow each other where each is the other's nearest, on the row's line and about a step away."""
    plants = np.arange(len(places), dtype=np.int32)
    ahead, behind = plants.copy(), plants.copy()
    for part in parts(places):
        offsets = (places[around[part, :_VOTERS]] - places[part, None]).astype(np.complex64) / strides[part, None]
        is_in_line = (abs(offsets.imag) < 0.3) & (abs(offsets.real) < 1.45)
        for nearest, is_met in ((ahead, is_in_line & (offsets.real > 0)), (behind, is_in_line & (offsets.real < 0))):
            plant = np.flatnonzero(is_met.any(1))
            nearest[part][plant] = around[part][plant, is_met[plant].argmax(1)]
    return np.where((behind[ahead] == plants) & (stand[ahead] == stand) & (stand != NO_ROWS), ahead, plants)
