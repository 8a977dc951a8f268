"""What a fixed sample of a flight shows of its canopy: how much there is, how level it is, and any grass alleys."""

from functools import cached_property

import cv2
import numpy as np

from survey.plants.areas.canopy import Alleys, roughness, row_roughness
from survey.plants.areas.leaves import Leaves, find_leaves
from survey.scene.base import Scene, read_reduced
from survey.scene.flown_windows import flown_windows

# Leaves must show for vines to be told from grass.
LEAF_PIXEL_M, COARSEST_LEAF_PIXEL_M = 0.025, 0.06
_WINDOW_PIXELS, _WINDOWS = 700, 4
_ROW_SPACINGS_M = (1.6, 5.0)
_LEAST_ROW_STRENGTH, _LEAST_GREEN_SHARE = 0.25, 0.5
_LEAST_GRASS_SHARE, _LEAST_ROUGHNESS_RATIO = 0.4, 1.35
_CROWN_BLURS_M = (0.6, 2.5)
# The darkest places among real trees reach 0.38 or more, and in field crops 0.24 at most.
_DARKEST_SHARE, CROWN_DARKNESS, _FAINTEST_PATTERN = 0.002, 0.3, 0.02
_PATCH_M, _PATCH_COVER = 1.0, 0.6


class CanopySample:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.step = max(round(LEAF_PIXEL_M / scene.grid.mean_pixel_size_m), 1)
        self.pixel_m = self.step * scene.grid.mean_pixel_size_m

    @cached_property
    def windows(self) -> list[Leaves]:
        scene, step, view = self.scene, self.step, self.scene.bands.view
        windows = []
        for window in flown_windows(scene, _WINDOW_PIXELS * step, _WINDOWS):
            patch = read_reduced(scene, window.reduced(step), view, step)
            windows.append(find_leaves(patch, scene.bands.subset(view)))
        return [leaves for leaves in windows if leaves.valid.any()]

    @property
    def leaf_share(self) -> float:
        return self._share([leaves.is_leaf for leaves in self.windows])

    @property
    def green_share(self) -> float:
        return self._share([leaves.is_leaf & leaves.is_green for leaves in self.windows])

    @property
    def speck_share(self) -> float:
        """Of green leaves that stand apart, as young plants do, and belong to no patch of closed canopy."""
        side = int(_PATCH_M / self.pixel_m) | 1
        specks = []
        for leaves in self.windows:
            is_closed = cv2.blur(leaves.is_leaf.astype(np.float32), (side, side)) > _PATCH_COVER
            is_patch = cv2.dilate(is_closed.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
            specks.append(leaves.is_leaf & leaves.is_green & ~is_patch)
        return self._share(specks)

    @property
    def relief(self) -> float:
        """The usual contrast of things as large as a tree's crown. A field crop is level, and a wood is not."""
        return float(np.median(np.abs(self._contrasts)))

    @property
    def has_crowns(self) -> bool:
        """Whether something as large as a tree's crown, or its shadow, is much darker than the ground around it."""
        return bool(np.quantile(self._contrasts, _DARKEST_SHARE) < -CROWN_DARKNESS)

    @property
    def is_blank(self) -> bool:
        """No leaves, and no rows or patches either."""
        return self.leaf_share < _DARKEST_SHARE and np.quantile(self._contrasts, _DARKEST_SHARE) > -_FAINTEST_PATTERN

    def _share(self, masks: list[np.ndarray]) -> float:
        """Of the flown ground."""
        valid_pixels = sum(int(leaves.valid.sum()) for leaves in self.windows)
        return sum(int(mask.sum()) for mask in masks) / max(valid_pixels, 1)

    @cached_property
    def _contrasts(self) -> np.ndarray:
        contrasts = [np.zeros(1)]
        for leaves in self.windows:
            shrink = min(self.pixel_m / 0.2, 1)
            size = np.maximum(np.multiply(leaves.valid.shape[::-1], shrink), 1).astype(int).tolist()
            light, weight = (
                cv2.resize(plane.astype(np.float32), size, interpolation=cv2.INTER_AREA)
                for plane in (leaves.brightness * leaves.valid, leaves.valid)
            )
            contrasts.append(crown_contrast(light, weight, self.pixel_m / shrink)[weight > 0.5])
        return np.concatenate(contrasts)

    @cached_property
    def alleys(self) -> Alleys | None:
        """Where rough rows alternate with smooth green ground. Of several windows, the clearest decides."""
        if self.pixel_m > COARSEST_LEAF_PIXEL_M or not self.windows:
            return None
        waves = [_strongest_wave(leaves, self.pixel_m) for leaves in self.windows]
        clearest = int(np.argmax([strength for strength, _, _ in waves]))
        (strength, along, spacing_m), leaves = waves[clearest], self.windows[clearest]
        if strength < _LEAST_ROW_STRENGTH or leaves.is_leaf[leaves.valid].mean() < _LEAST_GREEN_SHARE:
            return None
        values = row_roughness(leaves, along, self.pixel_m)[leaves.is_leaf]
        split = np.median(values)
        for _ in range(10):
            grass, rows = values[values <= split].mean(), values[values >= split].mean()
            split = (grass + rows) / 2
        if (values < split).mean() < _LEAST_GRASS_SHARE or rows < _LEAST_ROUGHNESS_RATIO * grass:
            return None
        return Alleys(along, spacing_m, float(split))


def crown_contrast(light: np.ndarray, weight: np.ndarray, pixel_m: float) -> np.ndarray:
    """The logarithm of each place's brightness against that of the ground around it. `light` is already weighted."""
    fine, coarse = (_blurred(light, blur_m / pixel_m) / _blurred(weight, blur_m / pixel_m) for blur_m in _CROWN_BLURS_M)
    return np.log(fine / coarse)


def _blurred(plane: np.ndarray, blur_pixels: float) -> np.ndarray:
    return cv2.GaussianBlur(plane.astype(np.float32), (0, 0), blur_pixels) + 1e-3


def _strongest_wave(leaves: Leaves, pixel_m: float) -> tuple[float, tuple[float, float], float]:
    """Of the leaves' roughness: its height as a share of the mean, the direction of its crests, and their spacing."""
    rough, is_leaf = roughness(leaves, pixel_m).astype(np.float32), leaves.is_leaf
    if min(rough.shape) * pixel_m < 3 * _ROW_SPACINGS_M[0] or not rough.any():
        return 0.0, (0.0, 0.0), 0.0
    shrink = pixel_m / 0.2
    departures = cv2.resize((rough / rough[is_leaf].mean() - 1) * is_leaf, None, None, shrink, shrink, cv2.INTER_AREA)
    side = 4 * max(departures.shape)
    heights = 2 * np.abs(np.fft.rfft2(departures, (side, side))) / (is_leaf.mean() * departures.size)
    down, across = np.meshgrid(np.fft.fftfreq(side, 0.2), np.fft.rfftfreq(side, 0.2), indexing="ij")
    per_m = np.hypot(down, across)
    heights[(per_m > 1 / _ROW_SPACINGS_M[0]) | (per_m < 1 / _ROW_SPACINGS_M[1])] = 0
    if not heights.any():
        return 0.0, (0.0, 0.0), 0.0
    peak = np.unravel_index(heights.argmax(), heights.shape)
    along = float(across[peak] / per_m[peak]), float(-down[peak] / per_m[peak])
    return float(heights[peak]), along, float(1 / per_m[peak])
