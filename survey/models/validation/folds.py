"""Nested validation by group: whatever is learnt or chosen for a held-out sample never saw it, or its group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from survey.models.estimators.classifiers import balancing_weights
from survey.models.recipes.base import Candidate, Fitted
from survey.models.training_set import TrainingSet
from survey.models.validation.metrics import plain_rates
from survey.models.validation.probability import Calibration, calibrate, for_the_middle_flight

FOLDS = 5
# Brier scores closer than this are the same to a grower, however many samples make the gap certain.
_NEGLIGIBLE_LOSS = 0.004

Chooser = Callable[[TrainingSet, "CrossValidation"], Candidate]


def assign_folds(targets: np.ndarray, groups: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """(n,) fold numbers. Each group goes, largest first, to the fold that has least of its classes."""
    groups = np.unique(groups, return_inverse=True)[1]
    holdings = np.zeros((groups.max() + 1, targets.max() + 1))
    np.add.at(holdings, (groups, targets), 1 / np.bincount(targets)[targets])
    shuffled = np.random.default_rng(0).permutation(len(holdings))
    filled, folds = np.zeros((count, holdings.shape[1])), np.zeros(len(holdings), int)
    for group in shuffled[np.argsort(-holdings[shuffled].max(1), kind="stable")]:
        folds[group] = np.argmin(filled @ holdings[group] / holdings[group].sum() + 1e-6 * filled.sum(1))
        filled[folds[group]] += holdings[group]
    return folds[groups]


@dataclass(frozen=True, eq=False)
class _Outcome:
    """What is remembered of one fit: the scores of all other samples, and of any that it set aside itself."""

    scores: np.ndarray
    held_out: tuple[np.ndarray, np.ndarray] | None


class CrossValidation:
    """Cross-validation within some of a training set's samples, which is all that a recipe may choose by.

    Inner ones keep the folds of the outer one and share its fits, so that five nested folds cost 15 fits, not 30.
    """

    def __init__(
        self,
        data: TrainingSet,
        samples: np.ndarray | None = None,
        folds: np.ndarray | int = FOLDS,
        outcomes: dict[tuple[Candidate, bytes], _Outcome] | None = None,
    ) -> None:
        self.data = data
        self.samples = np.arange(len(data)) if samples is None else samples
        self.targets = data.targets[self.samples]
        self.folds = assign_folds(self.targets, self._groups(), folds) if isinstance(folds, int) else folds
        self._outcomes = {} if outcomes is None else outcomes
        self._scores: dict[Candidate, np.ndarray] = {}
        self._losses: dict[Candidate, np.ndarray] = {}

    @property
    def tried(self) -> list[Candidate]:
        return list(self._scores)

    def regrouped(self, folds: np.ndarray | int, among: np.ndarray | slice = slice(None)) -> CrossValidation:
        """A validation of some of these samples, by the given fold numbers or in so many new folds."""
        kept_folds = folds if isinstance(folds, int) else folds[among]
        return CrossValidation(self.data, self.samples[among], kept_folds, self._outcomes)

    def scores(self, candidate: Candidate) -> np.ndarray:
        """(samples, classes), each from a fit without its fold."""
        if candidate not in self._scores:
            scores = np.empty((len(self.samples), len(self.data.classes.names)))
            for held, training in self._splits():
                scores[held] = self._outcome(candidate, self.samples[training]).scores[self.samples[held]]
            self._scores[candidate] = scores
        return self._scores[candidate]

    def rates(self, candidate: Candidate) -> dict[str, Any]:
        """Accuracy, kappa and so on of the candidate's own, uncalibrated decisions."""
        return plain_rates(self.data.classes, self.targets, self.scores(candidate).argmax(1))

    def simplest(
        self, candidates: Sequence[Candidate], standard_errors: float = 1.0, margin: float = _NEGLIGIBLE_LOSS
    ) -> Candidate:
        """The first candidate whose class-balanced Brier score is within either reach of the best one's."""
        if len(candidates) == 1:
            return candidates[0]
        losses = np.array([self._loss(candidate) for candidate in candidates])
        gaps = losses - losses[losses.mean(1).argmin()]
        groups = self.data.groups[self.samples]
        errors = np.array([np.linalg.norm(np.bincount(groups, gap - gap.mean())) / len(gap) for gap in gaps])
        return candidates[int(np.argmax(gaps.mean(1) <= np.maximum(standard_errors * errors, margin)))]

    def is_flawless(self, candidate: Candidate, margin: float = _NEGLIGIBLE_LOSS) -> bool:
        """Whether nothing could be chosen over it."""
        return bool(self._loss(candidate).mean() <= margin)

    def calibration(self, candidate: Candidate) -> Calibration:
        data, scores = self.data, self.scores(candidate)
        weights, is_disease = data.steady_weights[self.samples], data.classes.disease_mask
        calibration = calibrate(scores, self.targets, weights)
        if not data.has_standings or "source" not in data.columns:
            return calibration
        flights = np.array(data.columns["source"], str)[self.samples]
        return for_the_middle_flight(calibration, scores, is_disease[self.targets], weights, flights, is_disease)

    def nested(self, choose: Chooser) -> np.ndarray:
        """(samples, classes) probabilities, with the choice and the calibration made afresh without each fold."""
        probabilities = np.empty((len(self.samples), len(self.data.classes.names)))
        for held, training in self._splits():
            if not training.any():
                probabilities[held] = 1 / probabilities.shape[1]
                continue
            inner = self.regrouped(self.folds if len(set(self.folds[training])) >= 3 else FOLDS, training)
            candidate = choose(self.data, inner)
            outcome = self._outcome(candidate, inner.samples)
            if outcome.held_out is None:
                calibration = inner.calibration(candidate)
            else:
                samples, scores = outcome.held_out
                calibration = calibrate(scores, self.data.targets[samples], self.data.steady_weights[samples])
            probabilities[held] = calibration.probabilities(outcome.scores[self.samples[held]])
        return probabilities

    def fit(self, candidate: Candidate) -> Fitted:
        return candidate.fit(self.samples, self.targets)

    def _groups(self) -> np.ndarray:
        """What a split keeps whole. A lone group has to be cut, though never between copies."""
        groups = self.data.groups[self.samples]
        return groups if len(set(groups)) > 1 else self.data.copies[self.samples]

    def _splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Which samples each fold holds out, and which it trains on."""
        # Folds given from outside, such as fields, may cut through a group.
        groups = self._groups()
        held_by_fold = [self.folds == fold for fold in np.unique(self.folds)]
        return [(held, ~np.isin(groups, groups[held])) for held in held_by_fold]

    def _loss(self, candidate: Candidate) -> np.ndarray:
        if candidate not in self._losses:
            scores, weights = self.scores(candidate), balancing_weights(self.targets)
            probabilities = calibrate(scores, self.targets, weights).probabilities(scores)
            errors = probabilities - np.eye(scores.shape[1])[self.targets]
            self._losses[candidate] = weights * (errors**2).sum(1) / 2
        return self._losses[candidate]

    def _outcome(self, candidate: Candidate, training: np.ndarray) -> _Outcome:
        key = candidate, np.packbits(np.isin(np.arange(len(self.data)), training)).tobytes()
        if key not in self._outcomes:
            present, targets = np.unique(self.data.targets[training], return_inverse=True)
            others = np.setdiff1d(np.arange(len(self.data)), training)
            shape = len(self.data), len(self.data.classes.names)
            scores = np.full(shape, -np.inf if len(present) else 0, np.float32)
            scores[:, present] = 0
            held_out = None
            if len(present) > 1:
                fitted = candidate.fit(training, targets)
                scores[np.ix_(others, present)] = candidate.score(fitted, others)
                if fitted.held_out is not None:
                    aside = fitted.held_out[0]
                    scores[np.ix_(aside, present)] = fitted.held_out[1]
                    held_out = aside, scores[aside]
            self._outcomes[key] = _Outcome(scores, held_out)
        return self._outcomes[key]
