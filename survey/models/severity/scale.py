"""The scale that the scouts scored on, and how far off a prediction may be at each point of it."""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from survey.core.severity import HIGHEST_SEVERITY
from survey.models.validation.probability import Calibration, calibrate

COVERAGE = 0.9
BEST_SHARE = 0.1
# Scores above this are taken for percentages.
_HIGHEST_GRADE = 10
_KNOTS = 9
_SCORES_A_GRADE = 15
# The error at one point of the scale leans on that of the whole scale as if on so many samples.
_PRIOR_SAMPLES = 10


class Scale(BaseModel):
    """lowest, highest: of the scores in training. `is_whole`: they are grades such as 0 to 9.

    floor, ceiling: what no prediction passes.
    reaches: half the width of the interval, at even steps from `lowest` to `highest`.
    mild: the prediction that a tenth of the samples in training stayed under.
    grading: gives each whole grade its probability, from a regression's reading. Without it a reading is the severity.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    lowest: float
    highest: float
    is_whole: bool
    floor: float
    ceiling: float
    reaches: list[float]
    mild: float
    grading: Calibration | None = None

    @model_validator(mode="after")
    def _is_in_order(self) -> Scale:
        if not 0 <= self.floor <= self.lowest < self.highest <= self.ceiling <= HIGHEST_SEVERITY:
            raise ValueError("its limits are out of order")
        if min(self.reaches, default=-1) < 0:
            raise ValueError("it has no intervals")
        if self.grading is not None and len(self.grading.offsets) != self.highest - self.lowest + 1:
            raise ValueError("its grades do not fit its limits")
        return self

    @classmethod
    def learn(cls, scores: np.ndarray, readings: np.ndarray) -> Scale:
        """A conformal interval: the usual error near each prediction, widened until it holds enough of the scores."""
        lowest, highest = scores.min(), scores.max()
        floor, ceiling = limits(scores)
        is_whole = bool(highest <= _HIGHEST_GRADE and (scores == scores.round()).all())
        grading = _grading(scores, readings) if is_whole else None
        held_out = _expected_grade(readings, grading, lowest).clip(floor, ceiling)
        knots, errors = np.linspace(lowest, highest, _KNOTS), np.abs(held_out - scores)
        nearness = np.exp(-0.5 * ((held_out - knots[:, None]) / (knots[1] - knots[0])) ** 2)
        usual = (nearness @ errors + _PRIOR_SAMPLES * errors.mean()) / (nearness.sum(axis=1) + _PRIOR_SAMPLES) + 1e-9
        ratios = np.sort(errors / np.interp(held_out, knots, usual))
        rank = min(int(np.ceil(COVERAGE * (len(ratios) + 1))), len(ratios))
        return cls(
            lowest=lowest,
            highest=highest,
            is_whole=is_whole,
            floor=floor,
            ceiling=ceiling,
            reaches=(ratios[rank - 1] * usual).tolist(),
            mild=np.quantile(held_out, BEST_SHARE),
            grading=grading,
        )

    def reaching(self, scores: np.ndarray) -> Scale:
        """Scores beyond the scale show that it goes further, to grades that it cannot weigh."""
        floor, ceiling = min([self.floor, *scores]), max([self.ceiling, *scores])
        if (floor, ceiling) == (self.floor, self.ceiling):
            return self
        return self.model_copy(update={"floor": floor, "ceiling": ceiling, "grading": None})

    def severity(self, readings: np.ndarray) -> np.ndarray:
        return _expected_grade(readings.astype(float), self.grading, self.lowest).clip(self.floor, self.ceiling)

    def with_interval(self, readings: np.ndarray) -> np.ndarray:
        """(3, n): the severities, and their lower and upper limits."""
        values = self.severity(readings)
        reach = np.interp(values, np.linspace(self.lowest, self.highest, len(self.reaches)), self.reaches)
        return np.clip([values, values - reach, values + reach], self.floor, self.ceiling)


def limits(scores: np.ndarray) -> tuple[float, float]:
    """A percentage may go beyond those seen. Of any other scale, nothing is known but the scores."""
    if scores.max() > _HIGHEST_GRADE:
        return 0.0, float(HIGHEST_SEVERITY)
    return float(scores.min()), float(scores.max())


def _grading(scores: np.ndarray, readings: np.ndarray) -> Calibration | None:
    """A grade covers a range of looks, and some a wider one than others. None where the scores are too few to tell."""
    grades, targets = np.unique(scores, return_inverse=True)
    if len(grades) != np.ptp(grades) + 1 or len(scores) < _SCORES_A_GRADE * len(grades):
        return None
    return calibrate(_nearness(readings, grades), targets, np.ones(len(scores)))


def _expected_grade(readings: np.ndarray, grading: Calibration | None, lowest: float) -> np.ndarray:
    if grading is None:
        return readings
    grades = lowest + np.arange(len(grading.offsets))
    return grading.probabilities(_nearness(readings, grades)) @ grades


def _nearness(readings: np.ndarray, grades: np.ndarray) -> np.ndarray:
    return -((readings[:, None] - grades) ** 2)
