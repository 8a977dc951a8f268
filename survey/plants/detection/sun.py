"""Every tree of a flight has its shadow to the same side.

The network sees too little of the flight to know which. With the sun on the wrong side, the sunlit ground at the tip of
a shadow looks like a crown, and so does the shadow itself.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from survey.core.batches import parts
from survey.core.grid import Grid, Window
from survey.plants.detection.centres import Candidates, Trait

_WAYS = np.exp(2j * np.pi * np.arange(16) / 16)
_RIM = np.outer([0.75, 1.0, 1.25], _WAYS).ravel()  # In radii, as across + 1j * down.
_LARGEST_RADIUS_PX = 40
# The sun is judged close by, since a mosaic may join flights of the morning and the afternoon.
_SURE_SHARE, _WITNESSES = 0.35, 24
# A tree's rim is at least this share as one-sided as its neighbours'. Each share less takes so much off its score.
_LEAST_SLOPE, _PENALTY = 0.3, 0.35


def rim_slopes(encoded: np.ndarray, window: Window, peaks: np.ndarray) -> np.ndarray:
    """(2, peaks): how each crown's rim brightens down and across, in a picture that shows `window`."""
    points = (peaks["col"] + 1j * peaks["row"])[:, None] + peaks["radius"].clip(max=_LARGEST_RADIUS_PX)[:, None] * _RIM
    rows = (np.floor(points.imag).astype(int) - window.row).clip(0, window.height - 1)
    cols = (np.floor(points.real).astype(int) - window.col).clip(0, window.width - 1)
    brightness, is_flown = encoded[0, rows, cols], encoded[3, rows, cols] > 0
    level = (brightness * is_flown).sum(axis=1, keepdims=True) / is_flown.sum(axis=1, keepdims=True).clip(1)
    slopes = ((brightness - level) * is_flown * _RIM / abs(_RIM)).mean(axis=1)
    return np.array([slopes.imag, slopes.real])


def judged_by_sun(candidates: Candidates, grid: Grid) -> Candidates:
    """With lower scores for those that are lit from another side than the surest ones around them."""
    scores = candidates.scores.copy()
    sure = np.flatnonzero((scores >= np.quantile(scores, 1 - _SURE_SHARE)) & ~candidates.is_hedge)
    if len(sure) <= _WITNESSES / 2:
        return candidates
    places_m = candidates.places_m(grid)
    slopes = candidates.traits[:, Trait.RIM_ACROSS] + 1j * candidates.traits[:, Trait.RIM_DOWN]
    tree, numbers = KDTree(places_m[sure]), np.arange(len(scores))
    for part in parts(scores):
        witnesses = sure[tree.query(places_m[part], min(_WITNESSES + 1, len(sure)))[1]]
        weights = candidates.scores[witnesses] ** 3 * (witnesses != numbers[part, None])
        usual = np.average(slopes[witnesses], 1, weights)
        # Under cloud, or in closed canopy, the witnesses do not agree, and the sun says nothing.
        agreement = abs(usual) / np.average(abs(slopes[witnesses]), 1, weights).clip(1e-6)
        share = (slopes[part] * usual.conj()).real / (abs(usual) ** 2).clip(1e-12)
        scores[part] -= _PENALTY * agreement**2 * (_LEAST_SLOPE - share.clip(-1, _LEAST_SLOPE))
    return replace(candidates, scores=scores.clip(0))
