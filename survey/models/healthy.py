"""Which plants of a flight may stand for health, so that the others can be compared with them.

They are found along a guide, from `learn_guide`.
"""

import numpy as np

from survey.features.appearance import ORDINARY_ANOMALY, Appearance
from survey.features.neighbours import healthiest, healthy_level, surroundings
from survey.models.baseline import learn_guide

FEWEST_FOR_A_GUIDE = 3
_FIRST_SHARE = 0.08
_ROUNDS = 8
# The share of healthy plants around one of them, against that share in the healthiest parts of the flight.
_LEAST_COMPANY = 0.4
_MOST_EXCESS, _SICKEST_START = 0.35, 0.5


def healthy_by_labels(appearance: Appearance, plants: np.ndarray, is_sick: np.ndarray) -> np.ndarray:
    """Guided by the labels of these plants of the flight, if both kinds are there. Else all that are ordinary."""
    if min(is_sick.sum(), (~is_sick).sum()) < FEWEST_FOR_A_GUIDE:
        return appearance.anomaly < ORDINARY_ANOMALY
    sickness = appearance.measures @ learn_guide(appearance.measures[plants], is_sick, appearance.bands)
    is_near_the_healthy = sickness < np.median(sickness[plants[~is_sick]]) + _MOST_EXCESS
    return _spread_from(is_near_the_healthy, sickness, appearance.xy_m, appearance.surroundings)


def healthy_by_guide(appearance: Appearance, guide: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The healthy plants; and those that are healthy too if a whole region that looks sick is only otherwise lit.

    It starts from the best few of each patch of ground, so that a field which is mostly sick still has some.
    """
    sickness, xy_m = appearance.measures @ guide.astype(np.float32), appearance.xy_m
    is_best = healthiest(sickness, xy_m, _FIRST_SHARE)
    good, usual = np.quantile(sickness[is_best], (0.3, 0.5))
    # A patch whose best are of a lusher kind must not make its ordinary plants look sick.
    is_best |= sickness < usual + _MOST_EXCESS / 2
    is_sound = is_best & (sickness < good + _SICKEST_START)
    is_healthy = _spread_from(is_sound, sickness, xy_m, appearance.surroundings)
    if is_sound.sum() == is_best.sum():
        return is_healthy, np.zeros(len(is_healthy), bool)
    return is_healthy, _spread_from(is_best, sickness, xy_m, appearance.surroundings) & ~is_healthy


def healthy_among(appearance: Appearance, guide: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """The same, as if the other plants were not there."""
    sickness, xy_m = (appearance.measures @ guide.astype(np.float32))[is_candidate], appearance.xy_m[is_candidate]
    is_healthy = np.zeros(len(appearance), bool)
    is_healthy[is_candidate] = _spread_from(healthiest(sickness, xy_m, 0.5), sickness, xy_m, surroundings(xy_m))
    return is_healthy


def _spread_from(is_healthy: np.ndarray, sickness: np.ndarray, xy_m: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Takes in each plant that is like the healthy ones near it, round by round.

    So the healthy follow a gradual change of light across the flight, and stop at the edge of a sick patch.
    The best few within a patch are left out: they are likely mild cases, and would let in worse ones.
    """
    for _ in range(_ROUNDS):
        excess = sickness - healthy_level(sickness[:, None], xy_m, is_healthy)[:, 0]
        is_alike = excess < _MOST_EXCESS
        shares = is_alike[around].mean(axis=1)
        has_company = is_alike & (shares >= _LEAST_COMPANY * np.quantile(shares, 0.9))
        was_healthy, is_healthy = is_healthy, has_company if has_company.any() else is_alike
        if (was_healthy != is_healthy).sum() <= 0.003 * len(sickness):
            break
    return is_healthy
