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
# Less than this is within the noise.
_LEAST_UNEXPLAINED = 0.1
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
        if not others or not details[band][middle].any():
            continue
        foretold = _foretold(details[band], details[others][:, *middle])
        peak = np.unravel_index(foretold.argmax(), foretold.shape)
        best, unmoved, offset = foretold[peak], foretold[REACH, REACH], (int(peak[0] - REACH), int(peak[1] - REACH))
        gain = float(best - unmoved) / max(1 - unmoved, _LEAST_UNEXPLAINED)
        if best >= _LEAST_FORETOLD and gain >= _LEAST_GAIN and np.hypot(*offset) >= NOTABLE_PIXELS:
            yield float(best - unmoved), band, offset


def _details(patch: Patch) -> np.ndarray:
    """(bands, rows, cols) each pixel less the mean around it, and zero near the edge of the flight."""
    square = (_DETAIL_PIXELS, _DETAIL_PIXELS)
    is_inside = cv2.erode(patch.valid.astype(np.uint8), np.ones(square, np.uint8))
    return np.array([(plane - cv2.blur(plane, square)) * is_inside for plane in patch.reflectance()])


def _foretold(band: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the band's variance that the others explain, wherever they are laid on it."""
    _, strengths, unrelated = np.linalg.svd(others.reshape(len(others), -1), full_matrices=False)
    planes = unrelated[strengths >= 1e-3 * strengths[0]].reshape(-1, *others.shape[1:])
    return np.square([cv2.matchTemplate(band, plane, cv2.TM_CCORR_NORMED) for plane in planes]).sum(axis=0)
