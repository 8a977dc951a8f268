"""Bands that lie apart in one patch of a flight, between the windows of the sample.

The other bands foretell nearly all of a band's fine detail, on sick leaves as on healthy ones. Where it is out of
register they foretell it only once it is moved.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from survey.core.grid import Window
from survey.core.notes import Notes
from survey.scene.base import Patch
from survey.scene.checks.band_offsets import HARMFUL_M, NOTABLE_PIXELS, REACH, Offset, alert_uneven_offset
from survey.scene.checks.pixel_sample import PixelSample

# A window holds the square that is compared, and room to move it.
_SIDE = 40 + 2 * REACH
# An offset changes verdicts from this share of a plant's or a cell's width.
_HARMFUL_SHARE = 0.04
# Shares of a band's detail. Moved, this much of it must be foretold, and this much of what was not before.
_LEAST_FORETOLD, _LEAST_GAIN = 0.4, 0.35
# A band that is foretold this well as it lies is not searched for.
_IN_PLACE = 0.85
_DETAIL_PIXELS, _LEAST_AGREEING = 7, 2


def discords(around: np.ndarray) -> np.ndarray:
    """For (places, pixels, bands), two measures of how little the bands have in common. They say where to look."""
    centred = around - around.mean(axis=1, keepdims=True)
    spreads = (centred.transpose(0, 2, 1) @ centred).astype(float) + 1e-6 * np.eye(around.shape[2])
    unexplained = 1 / np.linalg.inv(spreads).diagonal(axis1=1, axis2=2)
    of_one_band = (unexplained / np.median(unexplained, axis=0)).max(axis=1)
    return np.array([of_one_band, np.linalg.det(spreads) / spreads.diagonal(axis1=1, axis2=2).prod(axis=1)])


def centred_window(row: int, col: int) -> Window:
    """It may reach beyond the flight, whose edges are where bands most often lie apart."""
    return Window(row - _SIDE // 2, col - _SIDE // 2, _SIDE, _SIDE)


def lies_apart(sample: PixelSample) -> bool:
    """Whether a band is off in any window."""
    return any(any(_offsets(patch, list(sample.roles))) for patch in sample.patches)


def check_register(sample: PixelSample, plant_size_m: float, notes: Notes) -> None:
    """The windows lie close together. One alone may be misled."""
    found = [one for patch in sample.patches for one in _offsets(patch, list(sample.roles))]
    for _, band, offset in sorted(found, reverse=True):
        if (
            sum(other == band and np.abs(np.subtract(at, offset)).max() <= 1 for _, other, at in found)
            >= _LEAST_AGREEING
        ):
            harmful_m = min(HARMFUL_M, _HARMFUL_SHARE * plant_size_m)
            alert_uneven_offset(sample, band, float(np.hypot(*offset)), harmful_m, notes)
            return


def _offsets(patch: Patch, roles: list[str]) -> Iterator[tuple[float, int, Offset]]:
    """What moving gains, the band's place among the roles, and its offset."""
    middle = np.s_[REACH:-REACH, REACH:-REACH]
    if len(roles) < 2 or patch.valid[middle].mean() < 0.5:
        return
    details = _details(patch)
    for band, role in enumerate(roles):
        # The red edge and the near infrared may have moved together.
        others = [place for place, other in enumerate(roles) if other != role and (role, other) != ("nir", "rededge")]
        own = details[band][middle].ravel()
        if not others or not own.any():
            continue
        planes = _unrelated(details[others][:, *middle])
        unmoved = float(np.square(planes.reshape(-1, own.size) @ own).sum() / (own @ own))
        if not len(planes) or unmoved > _IN_PLACE:
            continue
        # The share of the band's variance that the others explain, wherever they are laid on it.
        foretold = np.square([cv2.matchTemplate(details[band], one, cv2.TM_CCORR_NORMED) for one in planes]).sum(axis=0)
        down, right = np.unravel_index(foretold.argmax(), foretold.shape)
        best, offset = float(foretold[down, right]), (int(down) - REACH, int(right) - REACH)
        is_better = best >= max(_LEAST_FORETOLD, unmoved + _LEAST_GAIN * (1 - unmoved))
        if is_better and np.hypot(*offset) >= NOTABLE_PIXELS:
            yield best - unmoved, band, offset


def _details(patch: Patch) -> np.ndarray:
    """(bands, rows, cols) each pixel less the mean around it, and zero near the edge of the flight."""
    square = (_DETAIL_PIXELS, _DETAIL_PIXELS)
    is_inside = cv2.erode(patch.valid.astype(np.uint8), np.ones(square, np.uint8))
    return np.array([(plane - cv2.blur(plane, square)) * is_inside for plane in patch.reflectance()])


def _unrelated(planes: np.ndarray) -> np.ndarray:
    """Mixtures of the planes that share nothing, each with a sum of squares of one."""
    flat = planes.reshape(len(planes), -1).astype(float)
    strengths, mixtures = np.linalg.eigh(flat @ flat.T)
    is_kept = strengths > 1e-6 * strengths[-1]
    unrelated = (mixtures[:, is_kept] / np.sqrt(strengths[is_kept])).T @ flat
    return unrelated.reshape(-1, *planes.shape[1:]).astype(np.float32)
