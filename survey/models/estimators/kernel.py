"""Logistic regression on a Gaussian kernel and a straight line together.

The kernel learns what a sick plant is like, and so passes over a roof or a bush that is merely odd. It would also pass
over a sick plant of a kind that it never saw, as on another estate, so a plain sign of sickness sets a floor.
"""

import numpy as np

from survey.models.estimators.classifiers import Classifier, balanced_draw
from survey.models.estimators.landmarks import Landmarks
from survey.networks.builder import Net

# Each of these regressions sees its own share of the columns. Their mean is steadier than one on all the columns.
_MEMBERS = 4
_LANDMARKS = 250
_RIDGE = 0.3
_KERNEL_WIDTH = 0.5
_LINE_SHARE = 0.05
_MOST_DEVIATIONS = 4.0
# In log odds, how far the floor lies below what the sign alone would give.
_FLOOR_DEPTH = 2.2
# A column of this size is hardly held back by the ridge.
_FREE = 5.0


def kernel_logistic(stands_for: np.ndarray, sign_column: int, has_prior: bool = False) -> Classifier:
    """stands_for: how many plants of the field each row stands for.

    sign_column: the one that sets the floor.
    has_prior: the last column is another model's log odds against class 0, of which only a correction is learnt.
    """

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        class_count, width = int(targets.max()) + 1, values.shape[1]
        # Measured against the field's spread and not the suspects', the signs of disease stand out.
        spread = np.sqrt(np.average((values - np.average(values, 0, stands_for)) ** 2, 0, stands_for))
        gain = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0).astype(np.float32)
        prior = np.zeros((width, class_count), np.float32)
        prior[-1, 1:] = has_prior
        centre = values.mean(0)
        points = ((values - centre) * gain).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        weights = np.sqrt(stands_for / stands_for.min())
        shares = np.bincount(targets, weights)
        weights *= (shares.max() / shares[targets]) ** 0.4
        evening = np.log(np.bincount(targets, weights)[0] / np.bincount(targets, weights))

        rows = net.head
        net.then("Sub", centre)
        net.then("Mul", gain)
        point = net.then("Clip", -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        parts = [net.add("Gemm", rows, prior, evening)]
        random = np.random.default_rng(0)
        for own_columns in np.array_split(random.permutation(np.delete(np.arange(width), sign_column)), _MEMBERS):
            columns, order = np.append(sign_column, own_columns), random.permutation(len(targets))
            landmarks = order[balanced_draw(targets[order], _LANDMARKS)]
            net.add("Gather", point, columns, axis=1)
            parts.append(_add_member(net, points[:, columns], landmarks, targets, weights, values @ prior))
        learnt = net.add("Sum", *parts)
        # The other model has its own floor, from far more labels.
        if has_prior:
            return
        floor_slopes, floor_offsets = _floor(values, sign_column, targets, weights)
        floor = net.add("Gemm", rows, floor_slopes, floor_offsets + evening)
        net.add("Sub", learnt, floor)
        net.then("Softplus")
        net.then("Add", floor)

    return learn


def _add_member(
    net: Net, points: np.ndarray, landmark_rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> str:
    """Fits one regression, and adds the steps that give its share of the mean log odds."""
    root, line = np.float32(np.sqrt(1 / points.shape[1])), np.float32(np.sqrt(_LINE_SHARE))
    points = points * root
    landmarks, count = Landmarks(points[landmark_rows], _KERNEL_WIDTH, least_variance=1e-4), len(landmark_rows)
    features = np.hstack([landmarks.columns(points), line * points, np.full((len(points), 1), _FREE)])
    slopes = _fit(features.astype(np.float32), targets, weights, prior) / _MEMBERS

    point = net.then("Mul", root)
    curved = landmarks.add_regression(net, point, slopes[:count], _FREE * slopes[-1])
    net.add("MatMul", point, line * slopes[count:-1])
    return net.then("Add", curved)


def _floor(values: np.ndarray, column: int, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(columns, classes) slopes and (classes,) offsets. Class 0, whose score is always 0, gets one far below that."""
    centre = values[:, column].mean()
    features = _FREE * np.column_stack([values[:, column] - centre, np.ones(len(values))]).astype(np.float32)
    slope, offsets = _FREE * _fit(features, targets, weights, np.zeros((len(values), targets.max() + 1)))
    slopes = np.zeros((values.shape[1], len(slope)), np.float32)
    slopes[column] = slope
    offsets -= slope * centre + _FLOOR_DEPTH
    offsets[0] = -20
    return slopes, offsets


def _fit(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(features, classes) slopes: each class against class 0, by Newton's method."""
    slopes = np.zeros((features.shape[1], prior.shape[1]), np.float32)
    for target in range(1, prior.shape[1]):
        rows = (targets == 0) | (targets == target)
        slopes[:, target] = _newton(features[rows], targets[rows] == target, weights[rows], prior[rows, target])
    return slopes


def _newton(features: np.ndarray, is_target: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    def loss(slopes: np.ndarray) -> float:
        odds = features @ slopes + prior
        return weights @ np.logaddexp(0, np.where(is_target, -odds, odds)) + _RIDGE * slopes @ slopes / 2

    slopes = np.zeros(features.shape[1], np.float32)
    for _ in range(25):
        chance = 0.5 + 0.5 * np.tanh((features @ slopes + prior) / 2)
        gradient = (weights * (chance - is_target)).astype(np.float32) @ features + _RIDGE * slopes
        scaled = features * np.sqrt(weights * chance * (1 - chance)).astype(np.float32)[:, None]
        step = np.linalg.solve(scaled.T @ scaled + _RIDGE * np.eye(len(slopes)), gradient).astype(np.float32)
        if step @ gradient < 1e-3:
            break
        before = loss(slopes)
        while loss(slopes - step) > before and step @ gradient > 1e-6:
            step /= 2
        slopes -= step
    return slopes
