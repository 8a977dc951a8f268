"""What a severity model can see of a sample. Each is a `Recipe` of which only the rows are used."""

from dataclasses import replace

import numpy as np

from survey.core.sample import INNER, OUTER, Sample
from survey.models.recipes import load_recipe
from survey.models.recipes.base import Options, Recipe

SPECTRUM, COLOURS, FOLIAGE, SPOTS = "spectrum", "colours", "foliage", "spots"
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_WIDE_QUANTILES = np.array([0.03, *_QUANTILES, 0.97])
_MOST_PIXELS = 4000
# This share of the mean keeps the noise of dark pixels from counting as colour.
_DARK = 0.03


def load_features(name: str) -> Recipe:
    if name == SPOTS:
        return load_recipe(SPOTS)
    spectrum = replace(load_recipe("lda"), name=name)
    if name == SPECTRUM:
        return spectrum
    return replace(
        spectrum, reads="image", rows=_colour_rows if name == COLOURS else _foliage_rows, takes_spectra=False
    )


def _colour_rows(sample: Sample, options: Options) -> np.ndarray:
    """How brightness and each band's part in the colour are spread over the foliage, and how much foliage there is."""
    logs = _logs(sample.pixels)
    brightness = logs.mean(axis=0)
    logs -= brightness
    if options["level"]:
        brightness -= brightness.mean()
    ranked = np.sort(np.vstack([brightness, logs]), axis=1)
    quantiles = ranked[:, (_QUANTILES * ranked.shape[1]).astype(int)]
    return np.concatenate([quantiles.ravel(), logs.mean(axis=1), [sample.mask.mean()]], dtype=np.float32)[None]


def _foliage_rows(sample: Sample, options: Options) -> np.ndarray:
    """Of a crown or a canopy from the air: the step from each band to the next, where it occurs, and the size.

    Damage often starts at a crown's top or its rim, or shows first in the sunlit leaves. Bare twigs and dead leaves
    are pale, so it also counts how the colour goes with brightness.
    """
    logs = _logs(sample.pixels)
    brightness, steps = logs.mean(axis=0), np.diff(logs, axis=0)
    brightness -= brightness.mean()
    # A band against both its neighbours, as green is against red and blue; and the last against the first.
    colours = np.vstack([steps, np.diff(steps, axis=0), logs[-1] - logs[0]])
    quantiles = np.sort(colours, axis=1)[:, (_WIDE_QUANTILES * colours.shape[1]).astype(int)]
    zones = np.zeros(len(brightness)) if sample.zones is None else _thinned(sample.zones[sample.mask])
    is_brightest = brightness >= np.quantile(brightness, 0.9)
    parts = np.array([is_brightest, brightness > 0, brightness <= 0, zones == INNER, zones == OUTER])
    parts[~parts.any(axis=1)] = True
    by_part = np.vstack([brightness, steps]) @ parts.T / parts.sum(axis=1)
    amounts = [brightness.std(), sample.mask.mean(), np.log(sample.mask.sum() * sample.thinning**2)]
    by_brightness = steps @ brightness / (brightness @ brightness + 1e-6)
    spreads = [*colours.std(axis=1), *by_brightness]
    return np.concatenate([quantiles.ravel(), spreads, by_part.ravel(), amounts], dtype=np.float32)[None]


def _logs(pixels: np.ndarray) -> np.ndarray:
    """(bands, some of the pixels)."""
    pixels = np.maximum(_thinned(pixels).T, 0, order="C")
    return np.log(pixels + (_DARK * pixels.mean() + 1e-9))


def _thinned(by_pixel: np.ndarray) -> np.ndarray:
    return by_pixel[:: len(by_pixel) // _MOST_PIXELS + 1]
