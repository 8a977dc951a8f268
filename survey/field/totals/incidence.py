"""The share of plants that are diseased, with an interval that owns up to the model's errors.

Every plant is counted, so there is no sampling error. What is uncertain is the model: how often it misses a sick
plant or flags a healthy one is known only from the few dozen plants that it was validated on. And on
ground without labels, all its probabilities may be too high or too low.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survey.field.scores import PROBABILITY, SCOUT, is_unfamiliar
from survey.field.totals.level import shifted
from survey.models.model import Model

_DRAWS = 1000
_GROUPS_AT_ONCE = 500
_Z_95 = 1.96


@dataclass(frozen=True, slots=True)
class HeldOutCalls:
    """How the model called plants that it was not trained on, diseased or not.

    is_doubted: the flight may show an epidemic, and those calls then say nothing about it.
    odds_shifts: the limits of `plausible_shifts` on this flight.
    """

    caught: float
    missed: float
    false_alarms: float
    cleared: float
    is_doubted: bool = False
    odds_shifts: tuple[float, float] = (0, 0)

    @classmethod
    def of(cls, model: Model, is_doubted: bool = False, odds_shifts: tuple[float, float] = (0, 0)) -> "HeldOutCalls":
        confusion = np.array(model.validation["scores"]["confusion"], float)
        sick = np.isin(model.classes, model.disease_classes)
        return cls(
            caught=confusion[sick][:, sick].sum(),
            missed=confusion[sick][:, ~sick].sum(),
            false_alarms=confusion[~sick][:, sick].sum(),
            cleared=confusion[~sick][:, ~sick].sum(),
            is_doubted=is_doubted,
            odds_shifts=odds_shifts,
        )


def incidence(plants: pd.DataFrame, group: np.ndarray, group_count: int, calls: HeldOutCalls) -> pd.DataFrame:
    """A row a group: `flagged`, `unfamiliar`, and `incidence` with its 95 % limits, NaN without plants to judge.

    group: each plant's row, or -1 for none.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group + 1, values, group_count + 1)[1:]

    strange, is_flagged = is_unfamiliar(plants), PROBABILITY.is_suspect(plants)
    probability = np.where(strange, 0.0, PROBABILITY.values(plants))
    judged, unfamiliar, flagged = total(~strange), total(strange), total(is_flagged)
    expected = total(probability)

    def limit(shift: float, side: int) -> np.ndarray:
        chance = shifted(probability, shift)
        return total(chance) + side * _Z_95 * np.sqrt(total(chance * (1 - chance)))

    # The model's errors bear only on the plants that no scout has judged.
    by_scout = (plants["judged_by"] == SCOUT).to_numpy(bool)
    confirmed = total(by_scout & is_flagged)
    most_false = _most_false_alarms(is_flagged[~by_scout & ~strange])
    low, high = confirmed + _corrected_count(flagged - confirmed, judged - total(by_scout), calls, most_false)
    low = np.minimum.reduce([low, flagged, expected, limit(calls.odds_shifts[0], -1)]).clip(confirmed)
    # The model can't speak for unfamiliar plants: none may be sick, or all.
    high = np.maximum.reduce([high, flagged, expected, limit(calls.odds_shifts[1], 1)]).clip(max=judged) + unfamiliar
    if calls.is_doubted:
        low, high = confirmed, judged + unfamiliar - total(by_scout & ~is_flagged)
    counted = np.where(judged + unfamiliar > 0, judged + unfamiliar, np.nan)
    return pd.DataFrame(
        {
            "flagged": flagged.astype(int),
            "unfamiliar": unfamiliar.astype(int),
            "incidence": expected / np.where(judged > 0, judged, np.nan),
            "incidence_low": low / counted,
            "incidence_high": high / counted,
        }
    )


def _most_false_alarms(is_flagged: np.ndarray) -> float:
    """As a share. A test on suspects finds more false alarms than the whole field may have flagged plants."""
    count = is_flagged.sum()
    return (count + _Z_95 * np.sqrt(count) + 3) / max(len(is_flagged), 1)


def _corrected_count(flagged: np.ndarray, judged: np.ndarray, calls: HeldOutCalls, most_false: float) -> np.ndarray:
    """(2, groups) limits of the Rogan-Gladen count, over the error rates that the validation leaves plausible."""
    random = np.random.default_rng(0)
    sensitivity = random.beta(calls.caught + 0.5, calls.missed + 0.5, _DRAWS)
    false_rate = random.beta(calls.false_alarms + 0.5, calls.cleared + 0.5, _DRAWS).clip(max=most_false)
    luck = random.standard_normal(_DRAWS)
    skill = np.maximum(sensitivity - false_rate, 0.01)
    limits = np.empty((2, len(flagged)))
    for start in range(0, len(flagged), _GROUPS_AT_ONCE):
        part = slice(start, start + _GROUPS_AT_ONCE)
        seen, count = flagged[part, None], judged[part, None]
        sick = ((seen - count * false_rate) / skill).clip(0, count)
        # One more sick plant than estimated, or a group with none flagged would look certain to have none.
        variance = (sick + 1) * sensitivity * (1 - sensitivity) + (count - sick) * false_rate * (1 - false_rate)
        draws = (sick + luck * np.sqrt(variance) / skill).clip(0, count)
        limits[:, part] = np.quantile(draws, [0.025, 0.975], axis=1)
    return np.array([np.floor(limits[0]), np.ceil(limits[1])])
