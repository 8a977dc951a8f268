"""Orange and brown leaves. One field's soil has the colour of another's dry crop, so a flight's soil is the guide."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from survey.core.bands import Bands
from survey.plants.areas.leaves import Leaves, find_leaves, near_infrared, tones
from survey.scene.base import Patch, Scene
from survey.scene.flown_windows import flown_windows

_WINDOW_PIXELS, _WINDOWS = 300, 6
# Most of what is not green may be dry crop, so the soil is looked for among the dullest part of it.
_SOIL_SHARE, _FEWEST_SOIL_PIXELS = 0.3, 50
# Below this share of the usual brightness lies shadow, which has the colour of the sky.
_SHADOW = 0.6
# A dry leaf has this many times the soil's leafiness, and more than straw or laterite have.
ABOVE_SOIL, _LEAST_IN_COLOUR, _LEAST_IN_INFRARED = 1.11, 1.45, 1.23
# Red over green. A dry leaf need not be as red as laterite.
_BROWN, _WARM = 1.2, 1.02
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class DryLeaves:
    """The least that a dry leaf has in this flight, on a picture's tone curve.

    leafiness: near infrared over red, or else green over blue. A dead leaf's cell walls and pigments keep both high.
    redness: red over green. A little green in a pixel of soil also adds leafiness, but lowers this.
    blue: what is paler is bleached straw, however little colour it has.
    """

    leafiness: float
    redness: float
    green: float
    blue: float = np.inf

    @classmethod
    def of(cls, scene: Scene) -> DryLeaves | None:
        """From a fixed sample. None where no soil shows, or the camera has no true colours."""
        bands = scene.bands
        if not bands.has_true_colour:
            return None
        bare = [np.empty((4, 0), np.float32)]
        for patch in map(scene.read, flown_windows(scene, _WINDOW_PIXELS, _WINDOWS)):
            is_bare = patch.valid & ~find_leaves(patch, bands).is_leaf
            bare.append(np.array([plane[is_bare] for plane in dry_measures(patch, bands)]))
        leafiness, redness, green, _ = np.hstack(bare)
        if len(green) < _FEWEST_SOIL_PIXELS:
            return None
        least_green = float(_SHADOW * np.median(green))
        soil = [float(np.quantile(values[green >= least_green], _SOIL_SHARE)) for values in (leafiness, redness)]
        least = _LEAST_IN_COLOUR if near_infrared(bands) is None else _LEAST_IN_INFRARED
        return cls(max(ABOVE_SOIL * soil[0], least), min(soil[1], _BROWN), least_green)

    def find(self, patch: Patch, bands: Bands, living: Leaves) -> np.ndarray:
        leafiness, redness, green, blue = dry_measures(patch, bands)
        is_dry = (leafiness > self.leafiness) & (redness > self.redness) & (green > self.green)
        # Plastic is white or grey.
        is_dry |= (blue > self.blue) & (redness > _WARM)
        is_dry &= living.valid & ~living.is_leaf
        # The rim of a green plant on red soil has the same colour, and is told by being thin.
        is_inner = is_dry & cv2.erode((is_dry | living.is_leaf).view(np.uint8), _SQUARE).view(bool)
        return is_dry & cv2.dilate(is_inner.view(np.uint8), _SQUARE).view(bool)


def dry_measures(patch: Patch, bands: Bands) -> tuple[np.ndarray, ...]:
    """Leafiness, redness, green and blue."""
    nir = near_infrared(bands)
    wanted = bands.colour if nir is None else [*bands.colour, nir]
    red, green, blue, *infrared = np.maximum(tones(patch, bands, wanted), 1e-3)
    return green / blue if nir is None else infrared[0] / red, red / green, green, blue
