"""Whether open ground was sown. Rows and tramlines stay when a crop ripens, and rough grass has none."""

import cv2
import numpy as np
from scipy import ndimage

from survey.core.grid import Window
from survey.scene.base import Scene

_WINDOW_M, _WINDOWS, _FEWEST_PIXELS = 12.0, 16, 32
_WIDEST_ROWS_M = 4.0
# Real crops reach 4.5 or more, and real grassland and woods under 2.7, in the clearest quarter of their windows.
_CLEAREST, _LEAST_GRAIN = 0.75, 3.3


def shows_drill_lines(scene: Scene, is_open: np.ndarray, stride: int) -> bool:
    """is_open: the ground to look at, of every `stride`-th pixel."""
    side = max(int(_WINDOW_M / scene.grid.mean_pixel_size_m), _FEWEST_PIXELS)
    square = np.ones((side // stride + 2,) * 2, np.uint8)
    fits = cv2.erode(is_open.view(np.uint8), square, anchor=(0, 0), borderValue=0)
    corners = np.argwhere(fits) * stride
    if not len(corners):
        return False
    chosen = np.random.default_rng(0).choice(corners, _WINDOWS).tolist()
    green = scene.bands.colour[1]
    planes = (scene.read(Window(row, col, side, side)).reflectance()[green] for row, col in chosen)
    grains = [_grain(np.nan_to_num(plane), scene.grid.mean_pixel_size_m) for plane in planes]
    return bool(np.quantile(grains, _CLEAREST) > _LEAST_GRAIN)


def _grain(plane: np.ndarray, pixel_m: float) -> float:
    """The power of the stripes that run one way, against that of the usual direction. Every width counts alike."""
    side = len(plane)
    waves = np.fft.fftshift(np.fft.fft2((plane - plane.mean()) * np.outer(*[np.hanning(side)] * 2)))
    cycles = np.geomspace(min(side * pixel_m / _WIDEST_ROWS_M, 4), side / 3, 40)
    places = side // 2 * (1 + 1j) + cycles * np.exp(1j * np.radians(np.arange(0, 180, 2)))[:, None]
    power = ndimage.map_coordinates(np.abs(waves) ** 2, [places.imag, places.real], order=1)
    by_direction = (power / (np.median(power, axis=0) + 1e-12)).mean(axis=1)
    return float(by_direction.max() / (np.median(by_direction) + 1e-12))
