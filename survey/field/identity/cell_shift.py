"""How far a mosaic has slid under its cells, which keep their coordinates from flight to flight."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import pandas as pd

from survey.plants.areas.cells import places_in_names

_MAX_SHIFT_M = 10.0
_COMPARED_SIDE = 256
# In standard deviations of chance, and as a multiple of the next best fit, which rows and tramlines raise.
_LEAST_FIT, _LEAST_LEAD = 8.0, 1.3
# A smaller share of a cell's width changes its values too little to matter.
_LEAST_OVERLAP = 0.1
_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])


def measure_shift(before: pd.DataFrame, now: pd.DataFrame, size_m: float) -> np.ndarray:
    """In cells east and north, from two tables of traits. It is zero where the flights share no clear pattern."""
    reach = int(np.ceil(_MAX_SHIFT_M / size_m)) + 1
    old, new = places_in_names(before["plant_id"]), places_in_names(now["plant_id"])
    corner = new[np.abs(new - np.median(new, axis=0)).sum(axis=1).argmin()] - _COMPARED_SIDE // 2
    earlier = _pattern(before, old - corner + reach, _COMPARED_SIDE + 2 * reach)
    later = _pattern(now, new - corner, _COMPARED_SIDE)
    fits = cv2.matchTemplate(earlier, later, cv2.TM_CCORR)[::-1, ::-1]
    east, north = np.add(np.unravel_index(fits[1:-1, 1:-1].argmax(), np.subtract(fits.shape, 2)), 1)
    peak = fits[east - 1 : east + 2, north - 1 : north + 2].copy()
    fits[east - 1 : east + 2, north - 1 : north + 2] = 0
    chance = np.sqrt(np.square(earlier).sum() * np.square(later).sum() / max(np.count_nonzero(later), 1))
    if peak[1, 1] <= max(_LEAST_FIT * chance, _LEAST_LEAD * fits.max()) or peak[1, 1] < peak.max():
        return np.zeros(2)
    return np.array([east + _apex(*peak[:, 1]), north + _apex(*peak[1])]) - reach


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The earlier cells that held a part of each cell's ground.

    rows: (4, cells) the earlier rows, or -1. The first is the nearest; the others lie beside it, above it, and both.
    shares: how much of a cell's width lies in the one beside it, and in the one above.
    """

    rows: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, old_names: pd.Series, names: pd.Series, shift: np.ndarray) -> "Overlaps":
        whole = np.rint(shift).astype(int)
        rest = np.where(np.abs(shift - whole) < _LEAST_OVERLAP, 0, shift - whole)
        old, places = pd.MultiIndex.from_arrays(places_in_names(old_names).T), places_in_names(names) - whole
        steps = _CORNERS * np.sign(rest).astype(int)
        rows = [old.get_indexer(pd.MultiIndex.from_arrays((places - step).T)) for step in steps]
        return cls(np.stack(rows), np.abs(rest))

    def extremes(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        """Ways to turn earlier values into each cell's, between which the truth lies.

        The edge of a patch may cross an earlier cell anywhere, so a neighbour counts from nothing to twice its share.
        """
        return [partial(self._blend, shares) for shares in np.unique(2 * _CORNERS * self.shares, axis=0)]

    def _blend(self, shares: np.ndarray, values: np.ndarray) -> np.ndarray:
        weights = np.where(_CORNERS, shares, 1 - shares).prod(axis=1)
        return weights[weights > 0] @ np.append(values, np.nan)[self.rows[weights > 0]]


def _pattern(cells: pd.DataFrame, places: np.ndarray, side: int) -> np.ndarray:
    """(side, side, 2) how each cell differs from those around it. Clipping keeps a spreading patch from leading."""
    values = cells[["greenness", "brightness"]].to_numpy(np.float32)
    is_used = ((places >= 0) & (places < side)).all(axis=1) & np.isfinite(values).all(axis=1)
    picture, at = np.zeros((side, side, 3), np.float32), tuple(places[is_used].T)
    picture[at] = np.column_stack([values[is_used], np.ones(is_used.sum())])
    around = cv2.blur(picture, (3, 3))[at]
    detail = values[is_used] - around[:, :2] / around[:, 2:]
    if len(detail):
        picture[*at, :2] = np.clip(detail / np.maximum(3 * np.median(np.abs(detail), axis=0), 1e-6), -1, 1)
    return picture[..., :2].copy()


def _apex(left: float, top: float, right: float) -> float:
    """Of a pointed peak through three values, from the middle one."""
    return (right - left) / max(2 * (top - min(left, right)), 1e-9)
