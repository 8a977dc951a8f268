"""Ridge regression, on the features themselves or on a Gaussian kernel beside them, chosen by held-out groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from survey.models.estimators.landmarks import Landmarks
from survey.networks.builder import Net
from survey.networks.graph import Graph

# In order of preference. The first is also used where there are too few groups to choose by.
PENALTIES = np.array([1.0, 3.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4])
# With less, a kernel swings wildly just outside the samples.
_LEAST_KERNEL_PENALTY = 0.1
_LANDMARKS = 150
_KERNEL_WIDTH, _LINE_SHARE = 0.3, 0.45
_MOST_DEVIATIONS = 6.0
# A later design or penalty must cut the squared error by this share to be preferred.
_LEAST_GAIN = 0.02


class Design:
    """The columns that scores are regressed on. No score goes into making them, so all folds share them."""

    def __init__(self, name: str, rows: np.ndarray, is_curved: bool = False) -> None:
        self.name, self.is_curved = name, is_curved
        spread = rows.std(axis=0, dtype=float)
        self._centre = rows.mean(axis=0, dtype=float)
        self._gain = np.where(spread > 1e-5, 1 / np.maximum(spread, 1e-5), 0) / np.sqrt(len(spread))
        self._limit = _MOST_DEVIATIONS / np.sqrt(len(spread))
        self.columns = points = ((rows - self._centre) * self._gain).clip(-self._limit, self._limit)
        if is_curved:
            chosen = np.random.default_rng(0).permutation(len(points))[:_LANDMARKS]
            self._landmarks = Landmarks(points[chosen], _KERNEL_WIDTH, least_variance=1e-3)
            self.columns = np.hstack([_LINE_SHARE * points, self._landmarks.columns(points)])

    @property
    def estimator(self) -> str:
        return "kernel-ridge" if self.is_curved else "ridge"

    def solve(self, scores: np.ndarray, is_training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slopes (columns, PENALTIES) and the offsets (PENALTIES,)."""
        columns, scores = self.columns[is_training], scores[is_training]
        centre = columns.mean(axis=0)
        columns -= centre
        sizes, axes = np.linalg.eigh(columns.T @ columns)
        penalties = np.maximum(PENALTIES, _LEAST_KERNEL_PENALTY) if self.is_curved else PENALTIES
        slopes = axes @ ((scores @ columns @ axes)[:, None] / (sizes[:, None] + penalties))
        return slopes, scores.mean() - centre @ slopes

    def graph(self, slopes: np.ndarray, offset: float) -> Graph:
        """From rows of features to (rows, 1)."""
        width, slopes, offsets = len(self._centre), slopes[:, None], np.array([offset])
        net = Net(width)
        net.then("Sub", self._centre)
        net.then("Mul", self._gain)
        points = net.then("Clip", -self._limit, self._limit)
        line = net.then("Gemm", slopes[:width] * (_LINE_SHARE if self.is_curved else 1), offsets)
        if self.is_curved:
            self._landmarks.add_regression(net, points, slopes[width:], line)
        return net.graph()


@dataclass(frozen=True, eq=False)
class Contest:
    """Designs, in order of preference, tried on the same folds. A reading beyond `limits` counts as at the limit."""

    designs: Sequence[Design]
    scores: np.ndarray
    folds: np.ndarray
    limits: tuple[float, float]
    standard_errors: float = 1.0

    def errors(self, without: int | None = None) -> np.ndarray:
        """(designs, samples, PENALTIES) held-out squared errors, with no use of the fold `without`."""
        errors = np.zeros((len(self.designs), len(self.scores), len(PENALTIES)))
        folds = [fold for fold in np.unique(self.folds).tolist() if fold != without]
        for fold in folds if len(folds) > 1 else ():
            is_held = self.folds == fold
            predictions = self._predictions(fold, without)[:, is_held].clip(*self.limits)
            errors[:, is_held] = (predictions - self.scores[is_held, None]) ** 2
        return errors[:, np.isin(self.folds, folds)]

    def winner(self, without: int | None = None) -> tuple[int, int]:
        """The index of a design, and of a penalty. A later design must lead by `standard_errors`."""
        errors = self.errors(without)
        penalties = [_first_as_good(own.mean(axis=0)) for own in errors]
        by_sample = errors[np.arange(len(errors)), :, penalties]
        leads = by_sample - by_sample[by_sample.mean(axis=1).argmin()]
        luck = self.standard_errors * leads.std(axis=1) / np.sqrt(leads.shape[1])
        design = _first_as_good(by_sample.mean(axis=1), luck)
        return design, penalties[design]

    def held_out(self) -> np.ndarray:
        """Each sample's reading, with the winner both chosen and fitted without its fold."""
        predictions = np.empty(len(self.scores))
        for fold in np.unique(self.folds).tolist():
            design, penalty = self.winner(fold)
            predictions[self.folds == fold] = self._predictions(fold)[design, self.folds == fold, penalty]
        return predictions

    def fit(self) -> tuple[Design, Graph]:
        """The winner, fitted to all the samples."""
        index, penalty = self.winner()
        design = self.designs[index]
        slopes, offsets = design.solve(self.scores, np.ones(len(self.scores), bool))
        return design, design.graph(slopes[:, penalty], offsets[penalty])

    @cached_property
    def _fits(self) -> dict[frozenset[int], np.ndarray]:
        return {}

    def _predictions(self, *left_out: int | None) -> np.ndarray:
        """(designs, samples, PENALTIES) from fits without these folds."""
        folds = frozenset(fold for fold in left_out if fold is not None)
        if folds not in self._fits:
            is_training, predictions = ~np.isin(self.folds, list(folds)), []
            for design in self.designs:
                slopes, offsets = design.solve(self.scores, is_training)
                predictions.append(design.columns @ slopes + offsets)
            self._fits[folds] = np.array(predictions)
        return self._fits[folds]


def _first_as_good(errors: np.ndarray, luck: np.ndarray | float = 0.0) -> int:
    return int(np.argmax(errors <= errors.min() + np.maximum(_LEAST_GAIN * errors.min(), luck)))
