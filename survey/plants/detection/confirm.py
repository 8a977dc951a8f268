"""Let the flight correct the network: by its own scores, by what its sure plants look like, and by its planting.

All of the flight's candidates are judged together, in reading order, so tiles and workers make no difference.
"""

import numpy as np
from scipy.spatial import KDTree

from survey.core.batches import parts
from survey.core.grid import Grid
from survey.core.settings import Crop
from survey.plants.detection.centres import Candidates, Centres, Trait
from survey.plants.detection.plan import Doubt, PlantPlan
from survey.plants.detection.sown_rows import sown_plants
from survey.plants.detection.sun import judged_by_sun
from survey.plants.detection.two_looks import CLEAR_TREE_SCORE, merged_looks

_FEWEST_SURE_PLANTS = 12
# The threshold's share of the score that three tenths of the candidates exceed, and its least and greatest value.
_THRESHOLDS = {"palm": (0.6, 0.48, 0.54), "tree": (0.6, 0.38, 0.5), "row": (0.52, 0.36, 0.47)}
_PATTERN_SHIFT = 0.1  # A place in the planting takes this off the score needed, and one outside it adds as much.
_UNLIKE_SHIFT = 0.2
_LEAST_SCORE_IF_UNLIKE = {"palm": 0.48, "tree": 0.48, "row": 0.55}
# From how many spreads a colour begins to be unlike that of the sure plants, and from how many it is wholly so.
_UNLIKE_SPREADS = {"palm": (2.5, 5.0), "tree": (1.5, 4.5), "row": (2.5, 5.0)}
_LEAST_SPREADS = {Trait.BRIGHTNESS: 0.2, Trait.GREEN: 0.2, Trait.YELLOW: 0.25}
# In usual distances to the fourth nearest plant: from which a find begins to stand alone, and from which it does.
_ALONE = (2.0, 3.0)
_ALONE_SHIFT, _PLAIN_SCORE = 0.3, 0.78
_STEP_TOLERANCE = 0.25  # In spacings.
_STEPS, _WITNESSES = 3, 8
_OVERLAP_WEIGHT, _OVERLAP_NEIGHBOURS = 1.0, 6
_LEAST_TRUST = 0.65  # The share of trees that are clear, plus how regularly they stand.
_TRUST_SAMPLE = 2000


def confirm_plants(candidates: Candidates, grid: Grid, plan: PlantPlan) -> Centres:
    """The candidates that are plants. Pieces of closed rows, and what a taught detector finds, all are."""
    if not plan.is_corrected or not len(candidates):
        return candidates
    if plan.finds_single_trees:
        candidates = judged_by_sun(candidates, grid)
    if plan.has_wide_look:
        candidates = merged_looks(candidates, grid, plan.network_pixel_m)
    scores, is_hedge = candidates.scores, candidates.is_hedge & plan.finds_single_trees
    if is_hedge.all():
        return candidates[~is_hedge]
    share, least, greatest = _THRESHOLDS[plan.crop]
    threshold = np.clip(share * np.quantile(scores[~is_hedge], 0.7), least, greatest)
    is_sure = (scores > threshold + _PATTERN_SHIFT) & ~is_hedge
    needed, fit = np.full(len(scores), threshold), np.zeros(len(scores))
    if is_sure.sum() >= _FEWEST_SURE_PLANTS:
        places_m = candidates.places_m(grid)
        unlikeness = _unlikeness(plan.crop, candidates.traits, is_sure)
        suspicion = unlikeness + (_OVERLAP_WEIGHT * _overlap(candidates, places_m) if plan.finds_single_trees else 0)
        in_doubt = np.flatnonzero((scores <= threshold + _PATTERN_SHIFT + _UNLIKE_SHIFT * suspicion) | is_hedge)
        planting = _Planting(places_m[is_sure])
        fit[in_doubt] = planting.fit(places_m[in_doubt])
        needed = _score_needed(plan.crop, threshold, fit, unlikeness, suspicion)
        if plan.crop == "palm":
            # A roof or a car passes for a dead palm, but it has no others around it. A lone sick palm is yellower.
            yellow = candidates.traits[:, Trait.YELLOW]
            is_odd = (unlikeness > 0) & (yellow < np.median(yellow[is_sure]))
            odd = np.flatnonzero(is_odd & (fit <= 0) & (needed < _PLAIN_SCORE))
            alone = unlikeness[odd] * planting.loneliness(places_m[odd])
            needed[odd] = np.minimum(needed[odd] + _ALONE_SHIFT * alone, _PLAIN_SCORE)
    # Trees that touch along their row look like a hedge too, but they stand in the pattern.
    plants = candidates[(scores > needed) & (~is_hedge | (fit > 0))]
    return sown_plants(plants, grid) if plan.crop == "row" else plants


def doubt_about(plants: Centres, grid: Grid, plan: PlantPlan) -> Doubt | None:
    """The plan's doubt, or else whether the confirmed trees are both faint and in no pattern."""
    if plan.doubt is not None or not plan.finds_single_trees or len(plants) < _FEWEST_SURE_PLANTS:
        return plan.doubt
    places_m = plants.places_m(grid)
    regularity = _Planting(places_m).support(places_m[:: 1 + len(plants) // _TRUST_SAMPLE]).mean()
    trust = np.mean(plants.scores > CLEAR_TREE_SCORE) + regularity
    return Doubt.UNCLEAR_CROWNS if trust < _LEAST_TRUST else None


def _overlap(finds: Centres, places_m: np.ndarray) -> np.ndarray:
    """How deep each crown lies in a surer one: 0 where they only touch, and 1 at its centre."""
    tree, overlap = KDTree(places_m), np.zeros(len(finds))
    for part in parts(finds):
        distances_m, nearest = tree.query(places_m[part], 1 + _OVERLAP_NEIGHBOURS)
        depths = 1 - distances_m / (finds.radii_m[nearest] + finds.radii_m[part, None])
        overlap[part] = np.where(finds.scores[nearest] > finds.scores[part, None], depths, 0).max(axis=1)
    return overlap


def _score_needed(
    crop: Crop, threshold: float, fit: np.ndarray, unlikeness: np.ndarray, suspicion: np.ndarray
) -> np.ndarray:
    # A yellow or dead plant is unlike the others too, so looks do not count against one that has a place.
    needed = threshold - _PATTERN_SHIFT * fit + _UNLIKE_SHIFT * suspicion * np.clip(1 - 2 * fit, 0, 1)
    # The bare ground of a gap has a place as well.
    return np.where(unlikeness > 0.5, np.maximum(needed, _LEAST_SCORE_IF_UNLIKE[crop]), needed)


def _unlikeness(crop: Crop, traits: np.ndarray, is_sure: np.ndarray) -> np.ndarray:
    """0 for what looks like the sure plants and 1 for what does not. Infrared and height may add as much again."""
    low, usual, high = np.column_stack([np.quantile(trait[is_sure], [0.16, 0.5, 0.84]) for trait in traits.T])
    colours = list(_LEAST_SPREADS)
    spreads = np.maximum((high - low)[colours] / 2, list(_LEAST_SPREADS.values()))
    distance = np.linalg.norm((traits[:, colours] - usual[colours]) / spreads, axis=1)
    unlikeness = np.interp(distance, _UNLIKE_SPREADS[crop], [0, 1])
    if crop == "tree":
        # A sick tree may be any colour but that of a pool or a tarpaulin.
        unlikeness += np.interp(min(usual[Trait.YELLOW], 0) - traits[:, Trait.YELLOW], [0.5, 1.0], [0, 1])
    for trait, least_usual in ((Trait.NDVI, 0.15), (Trait.RELIEF, 0.7)):
        if usual[trait] > least_usual:
            unlikeness += np.clip(2 - 4 * traits[:, trait] / usual[trait], 0, 1)
    return np.minimum(unlikeness, 2)


class _Planting:
    """The pattern in which sure plants stand. It is judged close by, so rows may curve and blocks may differ."""

    def __init__(self, plants_m: np.ndarray) -> None:
        self.plants_m, self.tree = plants_m, KDTree(plants_m)

    def fit(self, places_m: np.ndarray) -> np.ndarray:
        """1 for a place in the pattern, -1 for one out of it, and 0 where there is no pattern."""
        _, around = self.tree.query(places_m, _STEPS + 1)
        neighbours, positions = np.unique(around, return_inverse=True)
        regularity = self.support(self.plants_m[neighbours])[positions].mean(axis=1)
        share = np.minimum(self.support(places_m) / np.maximum(regularity, 0.1), 0.8) / 0.8
        return (2 * share - 1) * np.clip((regularity - 0.25) / 0.25, 0, 1)

    def loneliness(self, places_m: np.ndarray) -> np.ndarray:
        """0 for a place among the plants, and 1 for one far from them."""
        usual_m = np.median(self.tree.query(self.plants_m[:: 1 + len(self.plants_m) // _TRUST_SAMPLE], [5])[0])
        return np.interp(self.tree.query(places_m, [5])[0][:, 0] / usual_m, _ALONE, (0, 1))

    def support(self, places_m: np.ndarray) -> np.ndarray:
        """How often the steps from a place's nearest plants to it lead from other plants nearby to a plant too."""
        support = np.zeros(len(places_m))
        for part in parts(places_m):
            places = places_m[part]
            distances_m, nearest = self.tree.query(places, _WITNESSES + 1)
            is_itself = distances_m[:, :1] == 0
            witnesses = self.plants_m[np.where(is_itself, nearest[:, 1:], nearest[:, :-1])]
            spacings_m = np.median(self.tree.query(witnesses[:, :_STEPS], [2])[0], axis=1, keepdims=True)
            steps = places[:, None] - witnesses[:, :_STEPS]
            misses_m, reached = self.tree.query(witnesses[:, None] + steps[:, :, None])
            # A step says nothing by leading back to where it began, or to the place itself.
            ends = self.plants_m[reached]
            is_new = (ends != witnesses[:, None]).any(axis=-1) & (ends != places[:, None, None]).any(axis=-1)
            support[part] = ((misses_m < _STEP_TOLERANCE * spacings_m) & is_new).mean(axis=(1, 2))
        return support
