"""Reflectance below zero, as a wrong dark level or panel leaves it. Ratios to it make healthy plants look sick."""

import cv2
import numpy as np

from survey.core.bands import NAMED_BANDS_NM, Bands
from survey.core.grid import Window
from survey.core.notes import Notes, listed
from survey.scene.base import Scene, spread_shares
from survey.scene.checks.pixel_sample import PixelSample, block_means
from survey.scene.empirical_line import RescaledScene

# No sunlit leaf is darker than this in any band. Whole numbers without a sign stop at zero.
NO_LIGHT = 0.002
# The share of the foliage from which that is a fault of the calibration.
LEAST_SHARE = 0.01
# The same, for squares of this many pixels in which most leaves are that dark.
LEAST_PATCH_SHARE, _PATCH_SIDE = 0.002, 15
# What deep shade under leaves reflects, and the share of a field that is as dark.
SHADE, SHADE_SHARE = 0.02, 0.005
# By how much the darker leaves differ between parts of a sound flight.
EVEN_WITHIN = 0.025
_LEAST_BLOCKS = 20
_SPOTS, _SPOT_SIDE = 300, 16
_REMEDY = "Calibrate the flight again: check the dark reference, and the dark panel's reflectance."


def lift_negatives(sample: PixelSample, notes: Notes) -> Scene:
    """The sample's own scene, unless its foliage has bands that read too low throughout."""
    blocks = sample.blocks
    is_foliage = _foliage(blocks)
    low = [role for role in sample.roles if _share(blocks[role][is_foliage] < NO_LIGHT) >= LEAST_SHARE]
    if not low:
        if low := [role for role in sample.roles if _share(blocks[role] < -2 * NO_LIGHT) >= LEAST_SHARE]:
            notes.warn(f"The {_extent(sample, low)}, but not on sunlit leaves.")
        return sample.scene
    extent = _extent(sample, low)
    is_even = all(_is_even(blocks[role][is_foliage], blocks["window"][is_foliage]) for role in low)
    if not is_even or any(_is_cut_off(sample, role) for role in low):
        reason = "what lay below zero was cut off" if is_even else "it differs across the flight"
        notes.alert(f"The {extent}. That cannot be repaired, as {reason}. {_REMEDY}", bars="judging")
        return sample.scene
    scene = sample.scene
    patches = (scene.read(window) for window in sample.windows)
    means = np.hstack([block_means(list(patch.reflectance()), patch.valid) for patch in patches])
    lifts = (SHADE - np.quantile(means, SHADE_SHARE, axis=1)).clip(min=0).astype(np.float32)
    most = max(lifts[sample.roles[role]] for role in low)
    notes.alert(
        f"The {extent}. Those bands were raised by up to {most:.3f}, so that no plant looks unusual because of it. "
        f"Indices such as NDVI are only approximate. {_REMEDY}",
        bars="treatment",
    )
    return RescaledScene(scene, scene.bands, np.arange(len(lifts)), np.ones_like(lifts), lifts)


def check_dark_patches(bands: Bands, values: np.ndarray, valid: np.ndarray, notes: Notes) -> None:
    """In a (bands, rows, cols) picture of the whole flight, which shows what lies between the sample's windows."""
    planes = {role: values[band] for role in NAMED_BANDS_NM if (band := bands.named(role)) is not None}
    dark = {band: is_dark for band in bands.colour if (is_dark := (values[band] < NO_LIGHT) & valid).any()}
    if not dark or not planes:
        return
    is_foliage, square = _foliage(planes) & valid, (_PATCH_SIDE, _PATCH_SIDE)
    around = cv2.blur(is_foliage.astype(np.float32), square)
    for band, is_dark in dark.items():
        is_dark &= is_foliage
        in_patch = is_dark & (cv2.blur(is_dark.astype(np.float32), square) > np.maximum(around / 2, 0.05))
        if in_patch.sum() >= max(_LEAST_BLOCKS, LEAST_PATCH_SHARE * is_foliage.sum()):
            extent = f"{is_dark.sum() / is_foliage.sum():.1%} of the leaves at {bands.wavelengths_nm[band]:g} nm"
            cause = "That cannot be repaired, as it differs across the flight"
            notes.alert(f"The reflectance is negative or zero in {extent}. {cause}. {_REMEDY}", bars="judging")
            return


def _foliage(planes: dict[str, np.ndarray]) -> np.ndarray:
    """Sunlit leaves, in values by role. They are told by a difference of bands, which a dark level moves little."""
    if {"nir", "red"} <= planes.keys():
        return (planes["nir"] - planes["red"] > 0.12) & (planes["nir"] > 2 * planes["red"])
    if {"green", "red"} <= planes.keys():
        return (planes["green"] - planes["red"] > 0.02) & (planes["green"] > 1.3 * planes["red"])
    return np.ones(next(iter(planes.values())).shape, bool)


def _share(is_so: np.ndarray) -> float:
    return float(is_so.mean()) if len(is_so) >= _LEAST_BLOCKS else 0.0


def _is_cut_off(sample: PixelSample, role: str) -> bool:
    pixels = sample.pixels(role)
    return pixels.min() >= 0 and (pixels == pixels.min()).mean() > (pixels < NO_LIGHT).mean() / 2


def _is_even(values: np.ndarray, windows: np.ndarray) -> bool:
    """Whether the darker leaves read alike in every window that has enough of them."""
    by_window = (values[windows == number] for number in np.unique(windows))
    levels = [np.quantile(own, 0.1) for own in by_window if len(own) >= _LEAST_BLOCKS]
    return not levels or np.ptp(levels) <= EVEN_WITHIN


def _extent(sample: PixelSample, roles: list[str]) -> str:
    """A share is judged far better from many small spots than from the sample's few windows."""
    scene, bands = sample.scene, [sample.roles[role] for role in roles]
    corners = sorted((spread_shares(_SPOTS) * scene.grid.window.shape).astype(int).tolist())
    patches = [scene.read(Window(row, col, _SPOT_SIDE, _SPOT_SIDE), bands) for row, col in corners]
    pixels = np.hstack([patch.reflectance()[:, patch.valid] for patch in patches])
    if pixels.shape[1] < _SPOTS:
        pixels = np.array([sample.pixels(role) for role in roles])
    shares = ((values <= max(values.min(), 0)).mean() for values in pixels)
    parts = [
        f"{f'{share:.0%}' if share >= 0.01 else 'under 1%'} of the pixels at {scene.bands.wavelengths_nm[band]:g} nm"
        for band, share in zip(bands, shares, strict=True)
    ]
    return f"reflectance is negative or zero in {listed(parts)}"
