"""Whether a plant got better or worse between two flights, beyond what the whole field did."""

import numpy as np
from scipy.special import expit, logit

from survey.core.units import repeated

NEW, SAME, BETTER, WORSE, GONE, NOT_FLOWN = CHANGES = ("new", "same", "better", "worse", "gone", "not flown")

SPREADS = 4.0
MIN_GREENNESS_CHANGE = 0.025
MIN_LOG_AREA_CHANGE = 0.5
MIN_PROBABILITY_CHANGE = 0.4
_SEVERITY_ERRORS = 3.0
_MANY_WORSE, _FEWEST_STILL_WELL = 0.25, 0.1


def judge_looks(greenness: np.ndarray, area_m2: np.ndarray, is_cut_by_edge: np.ndarray) -> np.ndarray:
    """SAME, BETTER or WORSE. The measures are (2, n), before and now, and NaN where they can't be compared."""
    growth = _beyond_usual(np.log(area_m2[1] / area_m2[0]), MIN_LOG_AREA_CHANGE)
    greener = _greenness_trend(*greenness)
    change = repeated(SAME, len(growth))
    # Growth alone is not recovery: young plants outgrow their neighbours.
    change[greener > 0] = BETTER
    change[(greener < 0) | ((growth < 0) & ~is_cut_by_edge)] = WORSE
    return change


def with_probability(change: np.ndarray, before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """The change of looks, with what one model's probabilities add. Any sign of worse outweighs one of better."""
    trend = _probability_trend(before, now)
    if (trend > 0).sum() > _MANY_WORSE * len(trend):
        # Beside so many that have sickened, those that stayed as they were only look greener.
        change = np.where(change == BETTER, SAME, change)
    return _with_trend(change, trend)


def with_severity(change: np.ndarray, before: np.ndarray, now: np.ndarray, rmse: float) -> np.ndarray:
    """The same for severity. A plant that stays as it was while the field worsens has not got better."""
    rise, least = now - before, _SEVERITY_ERRORS * rmse
    trend = _beyond_usual(rise, least)
    return _with_trend(change, trend * (trend * rise > least))


def _with_trend(change: np.ndarray, sicker: np.ndarray) -> np.ndarray:
    change = change.copy()
    change[(sicker < 0) & (change != WORSE)] = BETTER
    change[sicker > 0] = WORSE
    return change


def is_replanted(greenness_now: np.ndarray, area_m2: np.ndarray) -> np.ndarray:
    """A small green plant where a large one stood. `area_m2` is (2, n), before and now."""
    growth = np.log(area_m2[1] / area_m2[0])
    has_collapsed = (growth - _median(growth) < np.log(0.2)) & (_beyond_usual(growth, 0) < 0)
    return has_collapsed & (_beyond_usual(greenness_now, MIN_GREENNESS_CHANGE) >= 0)


def across_cameras(greenness: np.ndarray) -> np.ndarray:
    """Two cameras' indices on one scale. All that they can show is a plant plainly leaving or joining the healthy."""
    standing = np.stack([(values - _median(values)) / max(_spread(values), 0.01) for values in greenness])
    has_crossed = (standing.min(axis=0) < -2 * SPREADS) & (standing.max(axis=0) > -SPREADS / 2)
    return np.where(has_crossed, standing, 0)


def _greenness_trend(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """-1, 0 or 1. Light and season may add to an index or scale it, so any value between the two is expected."""
    shifted = before + _median(now - before)
    ratio = _median(now) / _median(before) if abs(_median(before)) > MIN_GREENNESS_CHANGE else 1.0
    # A dead plant doesn't follow the season.
    was_poor = _beyond_usual(before, MIN_GREENNESS_CHANGE) < 0
    expected = np.stack([shifted, before * ratio if ratio > 0 else shifted, np.where(was_poor, before, shifted)])
    # A crown outlined a little differently moves its index too, but by less than healthy plants differ.
    limit = max(SPREADS * _spread(now - shifted), 1.5 * min(_spread(before), _spread(now)), MIN_GREENNESS_CHANGE)
    return (now > expected.max(axis=0) + limit).astype(int) - (now < expected.min(axis=0) - limit)


def _probability_trend(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """-1, 0 or 1, for a change that remains once the drift of the whole field's log odds is taken out."""
    odds_before, odds_now = logit(np.clip([before, now], 1e-4, 1 - 1e-4))
    # In an epidemic, the usual change is the disease itself.
    drifts, is_well = odds_now - odds_before, now < 0.2
    drift = _median(drifts[is_well] if is_well.sum() > _FEWEST_STILL_WELL * len(now) else drifts)
    changes = np.stack([now, expit(odds_now - drift)]) - before
    return (changes.min(axis=0) > MIN_PROBABILITY_CHANGE).astype(int) - (changes.max(axis=0) < -MIN_PROBABILITY_CHANGE)


def _beyond_usual(values: np.ndarray, least: float) -> np.ndarray:
    """-1 or 1 for values far below or above the field's, else 0."""
    departures, limit = values - _median(values), max(SPREADS * _spread(values), least)
    return (departures > limit).astype(int) - (departures < -limit)


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else 0.0


def _spread(values: np.ndarray) -> float:
    """A standard deviation that outliers don't inflate."""
    return 1.4826 * _median(np.abs(values - _median(values)))
