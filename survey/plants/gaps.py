"""Places where the planting pattern says that a plant is missing.

The pattern is read around each plant, so rows may curve and blocks may differ. A gap always lies on a line between
two standing plants; where plants stand in no order there are none.
"""

import numpy as np
import shapely
from scipy.spatial import KDTree

LONGEST_RUN = {"palm": 6, "tree": 6, "row": 12}
_AROUND = 16
_LEAST_ORDER = 0.36
_SMOOTHINGS = 4
_CORRIDOR = 0.4
_CHUNK = 50_000


def find_gaps(ground_xy_m: np.ndarray, crop: str, plant_size_m: float, flown_ground: shapely.Geometry) -> np.ndarray:
    """(n, 2) places of missing plants, in the same ground metres as the plants and the flown ground."""
    if len(ground_xy_m) <= _AROUND:
        return np.empty((0, 2))
    # Places are complex numbers here, so that turning is multiplying.
    places = ground_xy_m[:, 0] + 1j * ground_xy_m[:, 1]
    tree = KDTree(ground_xy_m)
    parts = [slice(start, start + _CHUNK) for start in range(0, len(places), _CHUNK)]
    around = np.concatenate([tree.query(ground_xy_m[part], _AROUND + 1)[1].astype(np.int32) for part in parts])
    steps, arms = _pattern(places, around, parts)
    runs = [_runs(tree, places, around, steps, arms, part, LONGEST_RUN[crop]) for part in parts]
    first, last, missing = np.unique(np.concatenate(runs), axis=0).T
    # Two weeds are no row: the line must go on beyond the run, and both ways unless the run is short.
    stride = (places[last] - places[first]) / (missing + 1)
    before, after = _row_mates(tree, places, first, -stride), _row_mates(tree, places, last, stride)
    in_row = (before + after >= 3) & ((np.minimum(before, after) > 0) | (missing == 1))
    in_row &= (before + after >= 5) | (missing <= 2)
    first, last, missing = first[in_row], last[in_row], missing[in_row]
    # A line across ground that was not flown may join unrelated plantings.
    shapely.prepare(flown_ground)
    flown = shapely.covers(flown_ground, shapely.linestrings(np.stack([ground_xy_m[first], ground_xy_m[last]], 1)))
    run = np.repeat(np.flatnonzero(flown), missing[flown])
    rank = np.arange(len(run)) - np.searchsorted(run, run) + 1
    start = first[run]
    gaps = places[start] + (places[last[run]] - places[start]) * rank / (missing[run] + 1)
    step = steps[start]
    keep = tree.query(_xy(gaps))[0] > 0.62 * abs(step)
    keep[keep] = _first_of_each(gaps[keep], abs(step[keep]))
    # A plant that the flight's edge cuts may simply not have been found.
    for corner in (1, 1j, -1, -1j):
        keep &= shapely.contains_xy(flown_ground, _xy(gaps + corner * 0.4 * plant_size_m))
    # The sixteenth neighbour's distance gives the density, and with the step that gives the distance between rows.
    pitch_m = np.pi * abs(places[around[start, -1]] - places[start]) ** 2 / _AROUND / abs(step)
    keep[keep] = ~_on_road(tree, gaps[keep], step[keep], np.maximum(pitch_m, abs(step))[keep])
    return _xy(gaps[keep])


def _pattern(places: np.ndarray, around: np.ndarray, parts: list[slice]) -> tuple[np.ndarray, np.ndarray]:
    """At each plant, one step along a row, and the ways that rows leave it: 2, 4, 6, or 0 where there is no order."""
    nearest = places[around[:, 1:3]] - places[:, None]
    first_m, second_m = abs(nearest).T
    # Where the second nearest is much farther, it stands beyond a gap or in the next row.
    is_pair = second_m < 1.6 * first_m
    lengths_m = np.where(is_pair, (first_m + second_m) / 2, first_m)
    headings = nearest / np.maximum(abs(nearest), 1e-9)
    headings[~is_pair, 1] = headings[~is_pair, 0]
    steps, arms, clearest = np.zeros(len(places), complex), np.zeros(len(places), int), np.zeros(len(places))
    for symmetry in (2, 4, 6):
        harmonic = (headings**symmetry).mean(1)
        # Several times over the neighbours, so that chance order among a few plants fades.
        for _ in range(_SMOOTHINGS):
            harmonic = np.concatenate([harmonic[around[part]].mean(1) for part in parts])
        # Plain rows have the higher symmetries too, so these must be clearly better to win.
        better = abs(harmonic) > np.maximum(1.5 * clearest, _LEAST_ORDER)
        steps[better], arms[better] = np.exp(1j * np.angle(harmonic[better]) / symmetry), symmetry
        clearest[better] = abs(harmonic[better])
    for _ in range(2):
        lengths_m = np.concatenate([np.median(lengths_m[around[part]], axis=1) for part in parts])
    return steps * lengths_m, np.where(lengths_m > 0, arms, 0)


def _runs(
    tree: KDTree,
    places: np.ndarray,
    around: np.ndarray,
    steps: np.ndarray,
    arms: np.ndarray,
    part: slice,
    longest: int,
) -> np.ndarray:
    """(n, 3): two plants that follow each other in a row, and how many are missing between them."""
    plant = np.repeat(np.arange(len(places))[part], arms[part])
    arm = np.arange(len(plant)) - np.searchsorted(plant, plant)
    step = steps[plant] * np.exp(2j * np.pi * arm / arms[plant])
    for rank in range(1, 7):
        ahead = (places[around[plant, rank]] - places[plant]) / step
        is_open = ~((abs(ahead.imag) < _CORRIDOR) & (ahead.real > 0) & (ahead.real < 1.6))
        plant, step = plant[is_open], step[is_open]
    runs = [np.empty((0, 3), int)]
    for distance in np.arange(1.5, longest + 1.5, 0.5):
        other = tree.query(_xy(places[plant] + distance * step))[1]
        ahead = (places[other] - places[plant]) / step
        met = (abs(ahead.imag) < _CORRIDOR + 0.02 * distance) & (abs(ahead.real - distance) < 0.5)
        # The nearest neighbours are a little nearer than the true step.
        spanned = np.rint(0.96 * ahead.real).astype(int)
        # Drills place seed loosely, but a grid that is out of step is another block.
        in_step = (arms[plant] == 2) | (abs(0.96 * ahead.real - spanned) < 0.3)
        found = np.column_stack([np.minimum(plant, other), np.maximum(plant, other), spanned - 1])
        runs.append(found[met & in_step & (spanned > 1) & (arms[other] > 0)])
        plant, step = plant[~met], step[~met]
    return np.concatenate(runs)


def _row_mates(tree: KDTree, places: np.ndarray, plant: np.ndarray, stride: np.ndarray) -> np.ndarray:
    """How many of the next five places, going on from each plant, are taken."""
    mates, here = np.zeros(len(plant), int), places[plant]
    for _ in range(5):
        here = here + stride
        offset = (places[tree.query(_xy(here))[1]] - here) / stride
        taken = (abs(offset.imag) < 0.3) & (abs(offset.real) < 0.55)
        # Lean towards each plant that is met, to follow a row that curves.
        here += 0.5 * taken * offset * stride
        mates += taken
    return mates


def _first_of_each(gaps: np.ndarray, steps_m: np.ndarray) -> np.ndarray:
    """Several rows cross at one gap: keep one of their findings."""
    distances_m, others = KDTree(_xy(gaps)).query(_xy(gaps), 6)
    return ~((distances_m < 0.55 * steps_m[:, None]) & (others < np.arange(len(gaps))[:, None])).any(1)


def _on_road(tree: KDTree, gaps: np.ndarray, steps: np.ndarray, pitches_m: np.ndarray) -> np.ndarray:
    """Whether a straight strip without plants, seven rows long, runs through each gap: a road, drain or headland."""
    on_road = np.zeros(len(gaps), bool)
    for turn in np.exp(1j * np.pi * np.arange(24) / 24):
        # Between wide rows, any strip at a shallow angle to them is clear.
        clear = np.flatnonzero(~on_road & ((pitches_m < 1.6 * abs(steps)) | (turn.imag > 0.75)))
        for distance in np.arange(0.75, 3.8, 0.25):
            for side in (1, -1):
                probes = gaps[clear] + side * distance * pitches_m[clear] * turn * steps[clear] / abs(steps[clear])
                clear = clear[tree.query(_xy(probes))[0] > 0.6 * abs(steps[clear])]
        on_road[clear] = True
    # The verges of a wide or winding road are no more planted than its middle.
    for _ in range(3):
        on_road |= KDTree(_xy(gaps[on_road])).query(_xy(gaps))[0] < 1.25 * abs(steps)
    return on_road


def _xy(places: np.ndarray) -> np.ndarray:
    return np.column_stack([places.real, places.imag])
