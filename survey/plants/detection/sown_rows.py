"""What a row crop says of its own finds. Seed falls unevenly, and now and then in twos, but never beside the row."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from survey.core.batches import parts
from survey.core.grid import Grid, Window
from survey.plants.detection.centres import Candidates, Centres, Trait
from survey.plants.planting.pattern import NO_ROWS, Pattern, read_pattern, xy

# In steps along the row.
_PROBES = np.r_[-8:0, 1:9]
# A row's half width in steps, and how much it widens with distance, since its direction is a little uncertain.
_HALF_WIDTH, _SPLAY = 0.3, 0.02
_WITNESSES, _FEWEST_FINDS = 8, 30
# The share of the usual score that a find on a row needs.
_ON_A_ROW = 0.72
# Two plants that touch show this many times the leaves of one, and stand this many radii from their middle.
_TWIN_LEAVES, _TWIN_RADII = 1.7, 0.4
# In steps.
_CLOSE = 0.7
# In the network's pixels: how far a seedling's leaves are looked for, and how near a rival takes some.
_LEAF_REACH_PX, RIVAL_REACH_PX = 14, 20
_SQUARE = np.mgrid[-_LEAF_REACH_PX : _LEAF_REACH_PX + 1, -_LEAF_REACH_PX : _LEAF_REACH_PX + 1].reshape(2, -1)
_DISC = _SQUARE[:, np.hypot(*_SQUARE) <= _LEAF_REACH_PX]
_RIVAL_FROM, _RIVALS = 0.5, 4
_LEAF_GREENNESS = 0.2


def leaf_pixels(encoded: np.ndarray, window: Window, peaks: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """The green pixels that are nearer to each peak than to a rival, in a picture that shows `window`."""
    rivals = rivals[rivals["score"] > _RIVAL_FROM]
    own, others = (np.column_stack([each["row"], each["col"]]) for each in (peaks, rivals))
    nearest = KDTree(others).query(own, _RIVALS + 1, distance_upper_bound=RIVAL_REACH_PX)[1]
    # A missing rival is infinitely far away.
    offsets = np.vstack([others, [1e9, 1e9]])[nearest] - own[:, None]
    is_own = (offsets @ _DISC <= (offsets**2).sum(axis=2, keepdims=True) / 2).all(axis=1)
    rows, cols = (np.floor(own).astype(int) - (window.row, window.col)).T[:, :, None] + _DISC[:, None]
    green, yellow = encoded[1:3, rows.clip(0, encoded.shape[1] - 1), cols.clip(0, encoded.shape[2] - 1)]
    greenness = (green + yellow) / 4
    above_soil = greenness - np.quantile(greenness, 0.3, axis=1, keepdims=True)
    return (is_own * np.clip(2 * above_soil / _LEAF_GREENNESS - 1.5, 0, 1)).sum(axis=1)


def sown_plants(finds: Candidates, grid: Grid) -> Centres:
    """Without the weeds and straw between the rows, and with two plants that touch counted as two."""
    if len(finds) < _FEWEST_FINDS:
        return finds
    places_m = finds.places_m(grid)
    low, usual, high = np.quantile(finds.scores, (0.2, 0.5, 0.9))
    rows = _Rows(places_m[finds.scores >= low])
    # Between plain rows, only a find as sure as the crop's surest is taken for a stray plant of it.
    needed = np.interp(rows.fit(places_m), (-1, 0, 1), (high, 0, _ON_A_ROW * usual))
    is_plant = finds.scores >= needed
    return rows.with_twins_apart(finds[is_plant], places_m[is_plant], grid)


class _Rows:
    """The rows in which the sure plants stand. Places are (n, 2) metres, down and across the grid."""

    def __init__(self, sure_m: np.ndarray) -> None:
        self.pattern = read_pattern(sure_m, np.zeros(len(sure_m), int))

    def fit(self, places_m: np.ndarray) -> np.ndarray:
        """1 for a place on a row, -1 for one between rows, and 0 where there are no plain rows."""
        pattern = self.pattern
        nearest = pattern.tree.query(places_m, _WITNESSES)[1]
        usual = _row_mates(pattern, pattern.places, np.arange(len(pattern.places))) * (pattern.stand != NO_ROWS)
        usual = np.median(usual[nearest], axis=1)
        share = _row_mates(pattern, places_m @ (1, 1j), nearest[:, 0]) / np.maximum(usual, 1)
        return np.clip((share - 0.3) / 0.15, -1, 1) * np.clip((usual - 3) / 3, 0, 1)

    def with_twins_apart(self, plants: Candidates, places_m: np.ndarray, grid: Grid) -> Centres:
        """A find with the leaves of two plants becomes two, if the crop is even enough in size to tell."""
        beside = self.pattern.tree.query(places_m)[1]
        apart_m, around = KDTree(places_m).query(places_m, _WITNESSES + 1)
        leaves = np.log(plants.traits[:, Trait.LEAVES] + 1)
        more_leaves = leaves - np.median(leaves[around[:, 1:]], axis=1)
        spread = np.subtract(*np.quantile(more_leaves, (0.75, 0.25))) / 1.35
        # Twins are about as common as close pairs that were told apart. A transplanted crop has neither.
        is_close = (apart_m[:, 1] < _CLOSE * self.pattern.step_m[beside]) & (self.pattern.stand[beside] != NO_ROWS)
        share = is_close.mean() / 2
        if share < 0.02:
            return plants
        gain = np.log(_TWIN_LEAVES)
        is_twin = more_leaves > gain / 2 + max(spread, 0.15) ** 2 * np.log((1 - share) / share) / gain
        along = _TWIN_RADII * plants.radii_m * self.pattern.heading[beside] * is_twin
        down, across = (xy(along) / grid.pixel_size_m).T
        ahead = replace(plants, rows=plants.rows + down, cols=plants.cols + across)
        behind = replace(plants, rows=plants.rows - down, cols=plants.cols - across)
        return ahead.with_more(behind[is_twin])


def _row_mates(pattern: Pattern, places: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """How many of the _PROBES from each place meet a plant, along the rows of the plant that it is `beside`."""
    strides = pattern.step_m[beside] * pattern.heading[beside]
    counts = np.empty(len(places))
    for part in parts(places):
        stride = strides[part, None]
        probes = places[part, None] + stride * _PROBES
        misses = (pattern.places[pattern.tree.query(xy(probes))[1]] - probes) / stride
        counts[part] = ((abs(misses.real) <= 0.5) & (abs(misses.imag) < _HALF_WIDTH + _SPLAY * abs(_PROBES))).sum(1)
    return counts
