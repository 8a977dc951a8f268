"""Windows that are spread over the flown part of a grid."""

import numpy as np

from survey.core.grid import Window
from survey.scene.base import Scene


def spread_order(count: int) -> np.ndarray:
    """0 to count - 1 in an order whose every beginning is spread evenly."""
    return np.argsort((np.arange(count) - count // 2) * 0.6180339887 % 1)


def flown_windows(scene: Scene, side: int, count: int) -> list[Window]:
    """Up to `count` windows, those first whose middles were flown. Nearly all of a flight's grid may be empty."""
    whole = scene.grid.window
    down, across = (max(round(length / side), 1) for length in whole.shape)
    height, width = -(-whole.height // down), -(-whole.width // across)
    flown: list[Window] = []
    doubtful: list[Window] = []
    for index in spread_order(down * across).tolist():
        window = whole.intersection(Window(index // across * height, index % across * width, height, width))
        middle = Window(window.row + window.height // 2, window.col + window.width // 2, 4, 4)
        if scene.read(middle, scene.bands.colour).valid.any():
            flown.append(window)
        elif len(doubtful) < count:
            doubtful.append(window)
        if len(flown) == count:
            break
    return (flown + doubtful)[:count]
