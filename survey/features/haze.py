"""Haze, told by the deep shadows between the plants: what light they hold came from no leaf."""

from collections.abc import Iterable

import numpy as np

from survey.core.bands import Bands
from survey.core.batches import parts
from survey.core.units import ByPlant
from survey.features.neighbours import surroundings_in_runs

# The green of a crown's heart, and the darkest red, green and blue around it.
_TELLING_LOOKS = [1, -3, -2, -1]
_DEEP_SHADOW_SHARE = 0.1
# As shares of the light from a crown, in the band that is lightened least. Haze lightens all three, while light that
# comes through an open canopy is green, and stays under the first.
_PLAIN_HAZE = (0.08, 0.16)


def haze(looks: np.ndarray, around: np.ndarray) -> np.ndarray:
    """(plants, 3) red, green and blue: the whole flight's, and more where the shadows `around` a plant are veiled."""
    usual, veil = _usual_and_veil(looks[:, _TELLING_LOOKS], (around[part] for part in parts(around)))
    return usual + veil


def is_plain_colour(bands: Bands) -> bool:
    """Haze is known in the colour bands alone, so it is taken off spectra only where there are no others."""
    return not bands.is_reflectance and len(bands) == 3 and bands.has_true_colour


def evenly_hazy(spectra: np.ndarray, bands: Bands, looks: ByPlant, xy_m: np.ndarray) -> np.ndarray:
    """The spectra as they would be in the flight's clearest air. A veil makes a yellow crown look like the rest."""
    if not is_plain_colour(bands) or not len(spectra):
        return spectra
    telling = np.concatenate([looks[part][:, _TELLING_LOOKS] for part in parts(looks)])
    _, veil = _usual_and_veil(telling, surroundings_in_runs(xy_m))
    return np.maximum(spectra - veil.min(axis=1, keepdims=True), 0.05 * spectra)


def _usual_and_veil(telling: np.ndarray, around: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    hearts, darkest = telling[:, 0].astype(np.float32), telling[:, 1:].astype(np.float32)
    is_known = (darkest < 6e4).all(axis=1) & np.isfinite(hearts)
    if not is_known.any():
        return np.zeros(3, np.float32), np.zeros_like(darkest)
    usual = np.quantile(darkest[is_known], _DEEP_SHADOW_SHARE, axis=0).astype(np.float32)
    darkest[~is_known] = usual
    extra = np.concatenate([_deep_shadows(darkest, run) for run in around]) - usual
    heart_green = np.median(hearts[is_known])
    certainty = np.interp(extra.min(axis=1) / max(heart_green - usual[1], 1e-6), _PLAIN_HAZE, (0, 1))
    return usual, extra * certainty[:, None].astype(np.float32)


def _deep_shadows(darkest: np.ndarray, around: np.ndarray) -> np.ndarray:
    rank = int(_DEEP_SHADOW_SHARE * around.shape[1])
    return np.column_stack([np.partition(band[around], rank, axis=1)[:, rank] for band in darkest.T])
