"""An index or heights that were painted through a scale of colours, and saved like a photograph.

In a photograph every hue comes in sun and in shade. On a scale, each has one brightness.
"""

import cv2
import numpy as np

from survey.core.errors import InputError
from survey.scene.checks.pixel_sample import PixelSample

# Hues are taken in steps of this many degrees, and count with this many pixels that are not grey.
_HUE_STEP, _LEAST_PIXELS, _LEAST_SATURATION = 4, 20, 0.2
# A scale runs through this many of them, and reaches nearly full brightness.
_LEAST_HUES, _VIVID = 15, 0.95
# Between the quartiles of one hue's brightness, as a share of it.
_MOST_SPREAD = 0.05
_MOST_PIXELS = 20_000


def refuse_colour_ramp(sample: PixelSample, source: str) -> None:
    colours = np.column_stack([sample.pixels(role) for role in ("red", "green", "blue")])
    colours = colours[:: len(colours) // _MOST_PIXELS + 1].clip(min=0)
    hue, saturation, brightness = cv2.cvtColor(colours[None], cv2.COLOR_RGB2HSV)[0].T
    steps = np.where(saturation > _LEAST_SATURATION, hue // _HUE_STEP + 1, 0).astype(int)
    shown = np.flatnonzero(np.bincount(steps)[1:] >= _LEAST_PIXELS) + 1
    if len(shown) < _LEAST_HUES:
        return
    low, high = np.transpose([np.quantile(brightness[steps == step], (0.25, 0.75)) for step in shown])
    if np.median(1 - low / high) < _MOST_SPREAD and low.max() > _VIVID:
        cause = "it is an index map or a terrain model in false colours: no colour in it comes in both sun and shade"
        remedy = "Export the orthomosaic. If this is one, set `check_pixels = false` in flight.toml."
        raise InputError(source, cause, remedy)
