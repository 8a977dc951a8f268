"""A dark level that is wrong in part of a flight. It adds the same to every pixel there, and so changes every ratio.

Disease and cloud change shade less than sunlit leaves, and never make it negative. A dark level changes shade as much
as anything. One that is a little too high in some bands only cannot be told from disease.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from survey.core.bands import Bands
from survey.scene.checks.negative import NO_LIGHT

LEAST_PLANTS = 20
# The plants that share one level, and the most at which it is worked out.
_NEARBY, _MOST_PLACES = 7, 4000
# A shift must be this share of the leaves' darkest band, and this many times what neighbours differ by.
_LEAST_SHIFT, _LEAST_SPREADS = 0.08, 4.0
# A sound flight can show a shift of up to this.
_LEAST_REFLECTANCE = 0.004
# Shade and leaves must each show this share of the other's shift.
_ALIKE = 0.5


@dataclass(frozen=True, eq=False)
class DarkLevels:
    """levels: by how much each plant reads higher than the usual one, in the band where `by_band` is 1.

    odd_count: the plants where it is furthest off.
    """

    levels: np.ndarray
    by_band: np.ndarray
    odd_count: int

    def removed_from(self, spectra: np.ndarray) -> np.ndarray:
        return spectra - np.outer(self.levels.astype(np.float32), self.by_band.astype(np.float32))


def uneven_dark_levels(
    spectra: np.ndarray, bands: Bands, xy_m: np.ndarray, shades: Callable[[], np.ndarray], has_negatives: bool
) -> Iterator[DarkLevels]:
    """Each way in which the (plants, bands) spectra show more than one level.

    `shades` gives the darkest red, green and blue around each plant, (plants, 3), with NaN where that is unknown.
    """
    if len(spectra) < LEAST_PLANTS:
        return
    places = np.random.default_rng(0).permutation(len(spectra))[:_MOST_PLACES]
    nearby = KDTree(xy_m, balanced_tree=False, compact_nodes=False).query(xy_m[places], _NEARBY)[1]
    named = sorted({*bands.colour, *filter(None, map(bands.named, ("rededge", "nir")))})
    leaves = spectra[nearby[..., None], named]
    found = [_in_all_bands(leaves, places, shades)]
    if has_negatives:
        found.append(_under_zero(spectra[nearby[..., None], list(bands.colour)], shades()[nearby]))
    for levels in (levels for levels in found if levels is not None):
        of_plants = levels[KDTree(xy_m[places]).query(xy_m)[1]]
        # Cloud or disease in the same part can spoil the second guess.
        for by_band in (np.ones(len(bands)), (_shift(spectra[places], levels) / _shift(levels, levels)).clip(0, 1)):
            yield DarkLevels(of_plants, by_band, int(_parts(of_plants)[0].sum()))


def _in_all_bands(leaves: np.ndarray, places: np.ndarray, shades: Callable[[], np.ndarray]) -> np.ndarray | None:
    """Each place's level. `leaves` are (places, nearby plants, bands), each place's own plant first."""
    usual = np.median(leaves[:, 0], axis=0)
    weights, spread = _level_filter(leaves[:, 0] - leaves[:, _NEARBY // 2], usual)
    levels = np.median(leaves @ weights, axis=1)
    levels -= np.median(levels)
    if not levels.any():
        return None
    step = _shift(levels, levels)
    if abs(step) <= max(_LEAST_SHIFT * usual.min(), _LEAST_SPREADS * spread, _LEAST_REFLECTANCE):
        return None
    # Soil and disease change blue least.
    return levels if _shift(shades()[places, -1], levels) / step >= _ALIKE else None


def _under_zero(leaves: np.ndarray, shades: np.ndarray) -> np.ndarray | None:
    """Each place's level, if shade is negative in a part. Both are (places, nearby plants, 3)."""
    leaves, shades = np.median(leaves, axis=1), _known_median(shades, axis=1)
    if np.isnan(shades).all():
        return None
    colour = int(np.nanmin(shades, axis=0).argmin())
    leaves, shades = leaves[:, colour], shades[:, colour]
    # The sound part is the brightest in shade, though it may be the smaller.
    levels = np.nan_to_num(shades - np.nanquantile(shades, 0.7)).clip(max=0)
    if not levels.any() or np.median(shades[_parts(levels)[0]]) > -NO_LIGHT:
        return None
    return levels if _ALIKE <= _shift(leaves, levels) / _shift(shades, levels) <= 1 / _ALIKE else None


def _parts(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the level is furthest from the usual, and where it is unlike that."""
    shares = levels / levels[np.abs(levels).argmax()]
    return shares > 0.7, shares < 0.3


def _shift(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """By how much the values differ between the two parts. NaN if a part has none."""
    odd, usual = (_known_median(values[part]) for part in _parts(levels))
    return odd - usual


def _known_median(values: np.ndarray, axis: int = 0) -> np.ndarray:
    return np.ma.filled(np.ma.median(np.ma.masked_invalid(values), axis=axis), np.nan)


def _level_filter(differences: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that sum to 1, and see as little as they can of the light and of the differences between neighbours.

    With them comes the spread of what they still see. Neighbours on two sides of a seam are left out.
    """
    kept, count = differences.astype(float), len(usual)
    for _ in range(3):
        moments = kept.T @ kept / len(kept) + np.outer(usual, usual) + 1e-6 * (usual @ usual) * np.eye(count)
        weights = np.linalg.solve(moments, np.ones(count))
        weights /= weights.sum()
        seen = np.abs(differences @ weights)
        kept = differences[seen <= 6 * np.median(seen)]
    return weights, float(np.median(seen))
