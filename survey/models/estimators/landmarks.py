"""A Gaussian kernel as plain columns for a regression: each point's likeness to a few hundred landmarks."""

import numpy as np

from survey.networks.builder import Net


class Landmarks:
    """The columns are whitened. Directions with less than `least_variance` are not stretched further."""

    def __init__(self, points: np.ndarray, kernel_width: float, least_variance: float) -> None:
        self._points, self._width = points, kernel_width
        variances, axes = np.linalg.eigh(self._likeness(points).astype(float))
        self._whitening = (axes / np.sqrt(np.maximum(variances, least_variance))).astype(points.dtype)

    def columns(self, points: np.ndarray) -> np.ndarray:
        return self._likeness(points) @ self._whitening

    def add_regression(self, net: Net, point: str, slopes: np.ndarray, offset: np.ndarray | str) -> str:
        """Adds the steps that give `columns(point) @ slopes + offset`."""
        net.add("ReduceSumSquare", point, [1])
        own = net.then("Mul", -self._width)
        net.add("Gemm", point, 2 * self._width * self._points.T, -self._width * (self._points**2).sum(1))
        net.then("Add", own)
        net.then("Exp")
        return net.then("Gemm", self._whitening @ slopes, offset)

    def _likeness(self, points: np.ndarray) -> np.ndarray:
        squares = (points**2).sum(1, keepdims=True) + (self._points**2).sum(1) - 2 * points @ self._points.T
        return np.exp(-self._width * squares)
