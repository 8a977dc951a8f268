"""Scalers and classifiers. Each learns from rows, and appends to a graph the steps that apply what it learnt.

`targets` numbers the classes from 0, and every class occurs. A classifier ends in one score a class, on the scale of
log odds, and treats the classes as equally likely: how common they are is for the calibration to say.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from survey.features.selection import class_means, partial_least_squares, spread
from survey.networks.builder import INT64, Net

Scaler = Callable[[Net, np.ndarray], np.ndarray]
Classifier = Callable[[Net, np.ndarray, np.ndarray], None]

_FOREST_DEPTH = 14
_MAX_NEIGHBOUR_ROWS = 3000


def standardise(net: Net, values: np.ndarray) -> np.ndarray:
    return _rescale(net, values, values.mean(0, dtype=float), spread(values))


def min_max(net: Net, values: np.ndarray) -> np.ndarray:
    span = np.ptp(values, axis=0)
    return _rescale(net, values, values.min(0), np.where(span > 0, span, 1))


def _rescale(net: Net, values: np.ndarray, origin: np.ndarray, unit: np.ndarray) -> np.ndarray:
    origin, gain = origin.astype(np.float32), (1 / unit).astype(np.float32)
    net.then("Sub", origin)
    net.then("Mul", gain)
    return (values - origin) * gain


def balanced_draw(targets: np.ndarray, limit: int) -> np.ndarray:
    """The indices of at most `limit` rows, as evenly spread over the classes as their sizes allow."""
    shuffled = np.random.default_rng(0).permutation(len(targets))
    turns = np.empty(len(targets), int)
    for target in np.unique(targets):
        members = targets[shuffled] == target
        turns[members] = np.arange(members.sum())
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:limit]])


def balancing_weights(targets: np.ndarray) -> np.ndarray:
    """(n,) with a mean of 1 and the same sum in each class."""
    counts = np.bincount(targets)
    return len(targets) / (np.count_nonzero(counts) * counts[targets])


# The two classifiers that every run tries are plain linear algebra, which takes less time than importing scikit-learn.
def lda(shrinkage: float | None, nuisance: np.ndarray | None = None) -> Classifier:
    """Linear discriminants, with the pooled covariance shrunk towards the columns' own variances.

    shrinkage: None leaves it to the data: the fewer the samples, the more.
    nuisance: (k, columns) changes, of one standard deviation each, that future data will show and that mean nothing.
    """

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        centre, weights, offsets = discriminants(values, targets, shrinkage, nuisance)
        net.then("Sub", centre)
        net.then("Gemm", weights, offsets)

    return learn


def discriminants(
    values: np.ndarray, targets: np.ndarray, shrinkage: float | None, nuisance: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `lda` learns: the centre to take off, (columns, classes) weights, and each class's offset."""
    centre, unit = values.mean(0, dtype=float), spread(values)
    standard = (values - centre) / unit
    means = class_means(standard, targets)
    if shrinkage is None:
        shrinkage = _ledoit_wolf(standard - means[targets], len(means))
    residuals = (standard - means[targets]) * np.sqrt((1 - shrinkage) / len(values))
    ridge = shrinkage * max((residuals**2).sum() / (1 - shrinkage) / values.shape[1], 1e-3)
    if nuisance is not None:
        residuals = np.vstack([residuals, nuisance / unit])
    if len(residuals) >= values.shape[1]:
        weights = np.linalg.solve(residuals.T @ residuals + ridge * np.eye(values.shape[1]), means.T)
    else:
        gram = residuals @ residuals.T + ridge * np.eye(len(residuals))
        weights = (means.T - residuals.T @ np.linalg.solve(gram, residuals @ means.T)) / ridge
    return centre, weights / unit[:, None], -0.5 * (means * weights.T).sum(1)


def _ledoit_wolf(residuals: np.ndarray, class_count: int) -> float:
    """Ledoit and Wolf's shrinkage for a covariance from one class's share of these samples."""
    count, width = residuals.shape
    gram = residuals @ residuals.T if count < width else residuals.T @ residuals
    squares = (gram**2).sum() / count**2
    noise = (((residuals**2).sum(1) ** 2).mean() - squares) * class_count / count
    structure = squares - (np.trace(gram) / count) ** 2 / width
    return float(np.clip(noise / max(structure, 1e-12), 1e-4, 0.9))


def pls_da(components: int, nuisance: np.ndarray | None = None) -> Classifier:
    """Partial least squares on the classes, blind to the (k, columns) directions of `nuisance`."""

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        weights, responses = balancing_weights(targets), np.eye(targets.max() + 1)[targets]
        centre, unit, root = weights @ values / len(values), spread(values), np.sqrt(weights)[:, None]
        standard = (values - centre) / unit
        if nuisance is not None:
            standard -= standard @ np.linalg.pinv(nuisance / unit) @ (nuisance / unit)
        centred = responses - 1 / responses.shape[1]
        coefficients, _, _ = partial_least_squares(root * standard, root * centred, components)
        net.then("Sub", centre)
        net.then("MatMul", coefficients / unit[:, None])

    return learn


def logistic(strength: float) -> Classifier:
    """Logistic regression. `strength` weighs each sample against the penalty, as C did before scikit-learn 1.10."""

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        from sklearn.linear_model import LogisticRegression

        weights = strength * balancing_weights(targets)
        fitted = fit_quietly(LogisticRegression(max_iter=300), values, targets, sample_weight=weights)
        _write_scores(net, fitted.coef_.T, fitted.intercept_)

    return learn


def perceptron(**settings: Any) -> Classifier:
    """`settings` are those of scikit-learn's MLPClassifier."""

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        from sklearn.neural_network import MLPClassifier

        network = MLPClassifier(random_state=0, **settings)
        fit_quietly(network, values, targets, sample_weight=balancing_weights(targets).astype(values.dtype))
        for weights, biases in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            net.then("Gemm", weights, biases)
            net.then(network.activation.capitalize())
        _write_scores(net, network.coefs_[-1], network.intercepts_[-1])

    return learn


def forest(tree_count: int) -> Classifier:
    """A random forest, written as a fixed number of look-ups so that no graph needs a loop."""

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        from sklearn.ensemble import RandomForestClassifier

        fitted = RandomForestClassifier(tree_count, max_depth=_FOREST_DEPTH, class_weight="balanced", random_state=0)
        trees = [estimator.tree_ for estimator in fitted.fit(values, targets).estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        columns, limits, shares, *children = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "value", "children_left", "children_right")
        )
        # A leaf leads to itself.
        lefts, rights = (np.where(side < 0, np.arange(len(side)), side + np.repeat(roots, sizes)) for side in children)
        rounded = limits.astype(np.float32)
        rounded = np.where(rounded > limits, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        tables = [net.constant(table) for table in (np.maximum(columns, 0), rounded, lefts, rights)]
        rows = net.head
        net.then("MatMul", np.zeros((values.shape[1], 1)))
        net.then("Cast", to=INT64)
        nodes = net.then("Add", roots)
        for _ in range(max(tree.max_depth for tree in trees)):
            column, limit, left, right = (net.add("Gather", table, nodes) for table in tables)
            net.add("GatherElements", rows, column, axis=1)
            net.then("LessOrEqual", limit)
            nodes = net.then("Where", left, right)
        _write_mean_share(net, shares[:, 0], nodes)

    return learn


def neighbours(count: int, metric: str) -> Classifier:
    """Nearest neighbours by the "euclidean", "cosine" or "cubic" Minkowski distance."""

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        kept = balanced_draw(targets, _MAX_NEIGHBOUR_ROWS)
        known = values[kept]
        if metric == "cosine":
            net.then("MatMul", -known.T / (np.linalg.norm(known, axis=1) + 1e-12))
        elif metric == "euclidean":
            net.then("Gemm", -2 * known.T, (known**2).sum(1))
        else:
            net.then("Unsqueeze", [1])
            net.then("Sub", known)
            net.then("Abs")
            net.then("Pow", 3.0)
            net.then("ReduceSum", [2], keepdims=0)
        nearest = net.then("TopK", [min(count, len(known))], outputs=2, largest=0)
        _write_mean_share(net, np.eye(targets.max() + 1)[targets[kept]], nearest)

    return learn


def vote(members: Sequence[Classifier]) -> Classifier:
    """The mean of several classifiers' probabilities."""

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        rows, ballots = net.head, []
        for member in members:
            net.head = rows
            member(net, values, targets)
            ballots.append(net.then("Softmax"))
        net.add("Mean", *ballots)
        _write_log(net)

    return learn


def fit_quietly(estimator: Any, *arguments: Any, **options: Any) -> Any:
    """Fit without warnings that the iterations ran out: they are capped on purpose, and validation will judge."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return estimator.fit(*arguments, **options)


def _write_scores(net: Net, weights: np.ndarray, biases: np.ndarray) -> None:
    if weights.shape[1] == 1:
        weights, biases = weights * [-0.5, 0.5], biases * [-0.5, 0.5]
    net.then("Gemm", weights, biases)


def _write_mean_share(net: Net, shares: np.ndarray, voters: str) -> None:
    net.add("Gather", shares, voters)
    net.then("ReduceMean", [1], keepdims=0)
    _write_log(net)


def _write_log(net: Net) -> None:
    """Shares as scores. No vote is taken to be surer than a hundred to one."""
    net.then("Add", 0.01)
    net.then("Log")
