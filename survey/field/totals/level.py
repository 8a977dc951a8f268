"""How far all of a model's probabilities may be too high or too low on a flight, as one shift of their log odds.

A model's ranking carries to new ground far better than its count, since scouts differ in how mild a case they mark.
"""

import numpy as np
from scipy.special import expit, log_expit, logit

# Standard deviations of the shift. Real blocks that were left out needed from -1.5 to 3.9; see benchmarks/disease.py.
_USUAL_FALL, _USUAL_RISE = 1.0, 2.0
_SHIFTS = np.linspace(-8, 8, 161)
_LOG_PRIOR = -((_SHIFTS / np.where(_SHIFTS < 0, _USUAL_FALL, _USUAL_RISE)) ** 2) / 2
_SUREST = 1e-9


def shifted(probability: np.ndarray, shift: float) -> np.ndarray:
    return expit(logit(probability) + shift)


def plausible_shifts(probability: np.ndarray, is_sick: np.ndarray) -> tuple[float, float, float]:
    """The lower 95 % limit, the median and the upper limit, given these labelled plants. There may be none."""
    odds, sign = logit(probability.clip(_SUREST, 1 - _SUREST)), np.where(is_sick, 1, -1)
    fits = np.array([log_expit(sign * (odds + shift)).sum() for shift in _SHIFTS]) + _LOG_PRIOR
    chances = np.exp(fits - fits.max())
    low, middle, high = np.interp((0.025, 0.5, 0.975), (chances.cumsum() - chances / 2) / chances.sum(), _SHIFTS)
    return low, middle, high


def shift_for_count(probability: np.ndarray, count: float) -> float:
    """The shift with which these plants are expected to hold `count` sick ones."""
    odds = logit(probability)
    return float(np.interp(count, [expit(odds + shift).sum() for shift in _SHIFTS[::4]], _SHIFTS[::4]))
