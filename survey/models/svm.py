"""Support vector machines with MATLAB's preset kernels, written as matrix products."""

from itertools import combinations
from typing import Any

import numpy as np

from survey.models.classifiers import Classifier, balanced_draw, fit_quietly
from survey.models.net import Net

_DEGREES = {"svm-linear": 1, "svm-quadratic": 2, "svm-cubic": 3}
_SCALES = {"svm-fine-gaussian": 0.25, "svm-medium-gaussian": 1.0, "svm-coarse-gaussian": 4.0}
KERNELS = (*_DEGREES, *_SCALES)
_MAX_ITERATIONS_A_ROW = 100
# Smaller Gaussian terms would be denormal numbers, which some processors multiply a hundred times more slowly.
_LEAST_EXPONENT = 30.0
# Beyond twice the margin a row is no surer, and a glint must not outvote the rest of its crown.
_SURE_MARGIN = 2.0
_FLOAT, _DOUBLE = 1, 11


def preset(kernel: str, column_count: int) -> Any:
    """An unfitted scikit-learn SVC."""
    from sklearn.svm import SVC

    if kernel in _SCALES:
        return SVC(gamma=1 / (_SCALES[kernel] ** 2 * column_count), class_weight="balanced")
    if _DEGREES[kernel] == 1:
        return SVC(kernel="linear", class_weight="balanced")
    return SVC(kernel="poly", degree=_DEGREES[kernel], gamma=1, coef0=1, class_weight="balanced")


def svm(kernel: str, max_vectors: int | None = None) -> Classifier:
    """One of `KERNELS`. Prediction time follows the support vectors, so rows are dropped to stay near `max_vectors`."""

    def learn(net: Net, values: np.ndarray, targets: np.ndarray) -> None:
        machine = preset(kernel, values.shape[1]).set_params(max_iter=_MAX_ITERATIONS_A_ROW * len(values))
        fit_quietly(machine, values, targets)
        if max_vectors and machine.kernel != "linear" and len(machine.support_) > max_vectors:
            kept = balanced_draw(targets, len(values) * max_vectors // len(machine.support_))
            fit_quietly(machine, values[kept], targets[kept])
        write_decisions(net, machine)
        net.then("Clip", -_SURE_MARGIN, _SURE_MARGIN)
        _write_worst_duels(net, targets.max() + 1)

    return learn


def write_decisions(net: Net, machine: Any) -> None:
    """Append a fitted SVC's one-against-one `decision_function`, as (rows, pairs of classes)."""
    vectors, coefficients = machine.support_vectors_, _pair_coefficients(machine)
    if machine.kernel == "linear":
        net.then("Gemm", (coefficients @ vectors).T, machine.intercept_)
        return
    # The kernel is laid out (vectors, rows), which makes the sum over vectors a product of long rows.
    if machine.kernel == "rbf":
        rows, gamma = net.head, machine.gamma
        squares = net.then("ReduceSumSquare", axes=[1])
        net.then("Mul", 0.0)
        net.add("Concat", rows, squares, net.then("Add", 1.0), axis=1)
        offsets = _LEAST_EXPONENT - gamma * (vectors**2).sum(1)
        net.add(
            "Gemm", np.column_stack([2 * gamma * vectors, np.full(len(vectors), -gamma), offsets]), net.head, transB=1
        )
        net.then("Relu")
        net.add("MatMul", coefficients * np.exp(-_LEAST_EXPONENT), net.then("Exp"))
    else:
        # Polynomial terms are huge and nearly cancel, which single precision cannot follow.
        rows = net.then("Cast", to=_DOUBLE)
        base = net.add("Gemm", net.constant(vectors, float), rows, net.constant([1], float), transB=1)
        for _ in range(machine.degree - 1):
            net.then("Mul", base)
        net.add("MatMul", net.constant(coefficients, float), net.head)
        net.then("Cast", to=_FLOAT)
    net.then("Transpose")
    net.then("Add", machine.intercept_)


def _pair_coefficients(machine: Any) -> np.ndarray:
    """(pairs, vectors), from libsvm's packed form."""
    owners = np.repeat(np.arange(len(machine.classes_)), machine.n_support_)
    return np.array(
        [
            machine.dual_coef_[second - 1] * (owners == first) + machine.dual_coef_[first] * (owners == second)
            for first, second in combinations(range(len(machine.classes_)), 2)
        ]
    )


def _write_worst_duels(net: Net, class_count: int) -> None:
    """Score each class by its narrowest margin over another."""
    if class_count == 2:
        net.then("MatMul", [[-1.0, 1.0]])
        return
    pairs = np.array(list(combinations(range(class_count), 2)))
    duels = np.array([np.flatnonzero((pairs == target).any(1)) for target in range(class_count)])
    net.then("Gather", duels, axis=1)
    net.then("Mul", np.where(pairs[duels, 0] == np.arange(class_count)[:, None], 1.0, -1.0))
    net.then("ReduceMin", axes=[2], keepdims=0)
