"""Which pixels are living leaves, green or yellow, and not soil, straw or deep shadow."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from survey.core.bands import Bands
from survey.scene.base import Patch

# The green leaf index, on a picture's tone curve. Soil and straw of any hue stay under it, and yellow leaves above.
LEAF_GLI = 0.055
LEAF_NDVI = 0.35
BLACK = 0.04


@dataclass(frozen=True, eq=False)
class Leaves:
    """Of one window. `brightness` is the green band on a picture's tone curve, from 0 to 255.

    is_green: greener than it is red, which a ripe leaf is not.
    """

    is_leaf: np.ndarray
    is_green: np.ndarray
    brightness: np.ndarray
    valid: np.ndarray

    def part(self, is_leaf: np.ndarray, inside: tuple[slice, slice]) -> "Leaves":
        return Leaves(is_leaf[inside], self.is_green[inside], self.brightness[inside], self.valid[inside])


def find_leaves(patch: Patch, bands: Bands) -> Leaves:
    nir = near_infrared(bands)
    red, green, blue, *infrared = tones(patch, bands, bands.colour if nir is None else [*bands.colour, nir])
    is_leaf = 2 * green * (1 - LEAF_GLI) > (red + blue) * (1 + LEAF_GLI)
    if nir is not None:
        is_vegetation = infrared[0] ** 2 * (1 - LEAF_NDVI) > red**2 * (1 + LEAF_NDVI)
        # Where near infrared stands in for green, soil looks green too.
        is_leaf = is_vegetation if nir in bands.colour else is_vegetation | is_leaf
    is_leaf &= (green > BLACK) & patch.valid
    return Leaves(is_leaf, green > red, cv2.convertScaleAbs(green, alpha=255), patch.valid)


def near_infrared(bands: Bands) -> int | None:
    """The band, if it can be compared with the red."""
    return bands.named("nir") if bands.is_reflectance and bands.named("red") is not None else None


def tones(patch: Patch, bands: Bands, wanted: Sequence[int]) -> np.ndarray:
    """These bands on a picture's tone curve."""
    values = np.fmin(np.fmax(patch.reflectance()[list(wanted)], 0), 100)
    is_picture = patch.stored.dtype == np.uint8 and not bands.is_reflectance
    return values if is_picture else np.sqrt(values, out=values)
