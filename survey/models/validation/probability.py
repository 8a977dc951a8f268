"""From a classifier's scores to probabilities that can be taken at their word."""

from dataclasses import dataclass

import numpy as np

from survey.models.estimators.classifiers import balancing_weights

# Weak priors. They keep a few perfectly separated plants from yielding certainty.
SLOPE_PENALTY, OFFSET_PENALTY = 0.1, 0.1
# In log odds: how far one flight's labels may lie from those of all flights together.
_SHIFTS = np.linspace(-2, 2, 41)
_FEWEST_FLIGHTS, _FEWEST_LABELS = 3, 5


@dataclass(frozen=True)
class Calibration:
    """softmax(slope x scores + offsets). The slope is never negative, so it cannot turn bad luck into skill."""

    slope: float
    offsets: tuple[float, ...]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """(n, classes). A score of minus infinity marks a class that the classifier never saw."""
        by_class = np.multiply(scores.T, max(self.slope, 1e-12), order="C")
        by_class += np.array(self.offsets, scores.dtype)[:, None]
        return softmax(by_class.T)


def softmax(scores: np.ndarray) -> np.ndarray:
    # With classes first, numpy reduces along long rows.
    by_class = np.array(scores.T, order="C")
    by_class -= by_class.max(0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(0)
    return by_class.T


def calibrate(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Calibration:
    """Fit to held-out scores. `weights` say how many plants of the field each sample stands for."""
    class_count = scores.shape[1]
    prior = np.log(np.bincount(targets, weights / weights.mean(), class_count) + 0.5)
    usable = np.isfinite(scores[np.arange(len(scores)), targets]) & (np.isfinite(scores).sum(1) > 1)
    if not usable.any():
        return Calibration(0.0, tuple(prior.tolist()))
    scores, targets, weights = scores[usable].astype(float), targets[usable], weights[usable] / weights[usable].mean()
    seen = np.isfinite(scores)
    relative = np.where(seen, scores - scores.max(1, keepdims=True), 0)
    # The unit is a typical lead over the runner-up, so that the prior means the same for every classifier.
    leads = -np.sort(np.where(seen, relative, -np.inf), axis=1)[:, -2]
    unit = float(np.average(leads, weights=balancing_weights(targets))) + 1e-6
    relative /= unit
    parameters = best_parameters(relative, np.where(seen, prior, -np.inf), targets, weights)
    if parameters[0] <= 0:
        return Calibration(0.0, tuple(prior.tolist()))
    return Calibration(float(parameters[0] / unit), tuple((prior + parameters[1:]).tolist()))


def for_the_middle_flight(
    calibration: Calibration,
    scores: np.ndarray,
    is_sick: np.ndarray,
    weights: np.ndarray,
    flights: np.ndarray,
    is_disease: np.ndarray,
) -> Calibration:
    """Shifted so that half the flights hold more sick plants than it expects, and half fewer.

    Where far milder cases were labelled on one flight, its many labels would raise the count of every new field.
    is_disease: for each class.
    """
    shifts = []
    for own in (flights == flight for flight in np.unique(flights)):
        if min(is_sick[own].sum(), (~is_sick[own]).sum()) >= _FEWEST_LABELS:
            chance = calibration.probabilities(scores[own])[:, is_disease].sum(axis=1, keepdims=True)
            raised = chance * np.exp(_SHIFTS)
            expected = weights[own] @ (raised / (raised + 1 - chance))
            shifts.append(np.interp(weights[own] @ is_sick[own], expected, _SHIFTS))
    if len(shifts) < _FEWEST_FLIGHTS:
        return calibration
    return Calibration(calibration.slope, tuple((calibration.offsets + np.median(shifts) * is_disease).tolist()))


def best_parameters(scores: np.ndarray, base: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope, then each class's offset, of softmax(slope x scores + offsets + base), by Newton's method.

    A run fits about seventy of these, in less time than scipy's optimisers take to import
    (benchmarks/model_libraries.py).
    """
    class_count = scores.shape[1]
    truth = np.eye(class_count)[targets]
    penalties = np.array([SLOPE_PENALTY] + [OFFSET_PENALTY] * class_count)

    def evaluate(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax(parameters[0] * scores + parameters[1:] + base)
        loss = -weights @ np.log(probabilities[np.arange(len(targets)), targets] + 1e-300)
        return loss + penalties @ parameters**2 / 2, probabilities

    parameters = np.zeros(class_count + 1)
    loss, probabilities = evaluate(parameters)
    for _ in range(50):
        weighted = probabilities * weights[:, None]
        errors = weighted - truth * weights[:, None]
        centred = scores - (probabilities * scores).sum(1, keepdims=True)
        gradient = np.r_[(errors * scores).sum(), errors.sum(0)] + penalties * parameters
        hessian = np.diag(np.r_[(weighted * centred**2).sum(), weighted.sum(0)] + penalties)
        hessian[1:, 1:] -= weighted.T @ probabilities
        hessian[0, 1:] = hessian[1:, 0] = (weighted * centred).sum(0)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-6:
            break
        loss_before = loss
        loss, probabilities = evaluate(parameters - step)
        while loss > loss_before:
            step /= 2
            loss, probabilities = evaluate(parameters - step)
        parameters -= step
    return parameters
