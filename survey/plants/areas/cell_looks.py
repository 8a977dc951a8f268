"""Whether each cell looks like the crop, in colour and in texture."""

from dataclasses import dataclass

import cv2
import numpy as np

from survey.core.bands import Bands
from survey.plants.areas.cell_map import CellMap
from survey.plants.areas.leaves import near_infrared

# Differences between logarithms. Within these, two cells look alike.
_ALIKE_IN_GRAIN, _ALIKE_IN_RELIEF, _ALIKE_IN_COLOUR, _ALIKE_IN_INFRARED = 0.25, 0.4, 0.04, 0.15
_GRAIN, _RELIEF, _REDNESS = 0, 1, 2
# In those units.
_OTHER_TEXTURE, _LEEWAYS = 1.5, (1.4, 2.2)
_CANDIDATES, _VOTERS = 100, 2_000


@dataclass(frozen=True, eq=False)
class CellLooks:
    """brightness, is_leafy: (cells, parts north, parts east). A part that was not flown has no brightness.
    grain: the usual step in brightness from a pixel to the next.
    """

    spectra: np.ndarray
    bands: Bands
    brightness: np.ndarray
    is_leafy: np.ndarray
    grain: np.ndarray
    has_canopy: np.ndarray


@dataclass(frozen=True, eq=False)
class Likeness:
    """For each cell, with those next to it. `is_rough` also holds where only the cell itself is so.

    may_be_sick: it is less green and no smoother, as a mottled or thinned crop is.
    """

    is_alike: np.ndarray
    has_other_texture: np.ndarray
    is_rough: np.ndarray
    may_be_sick: np.ndarray


def compare_with_crop(cells: CellMap, looks: CellLooks, weights: np.ndarray) -> Likeness:
    """`weights` say how likely each cell is to be crop, before its look is known."""
    measures = _measures(looks)
    side = 3 if cells.size_m >= 2 else 5
    smooth = np.column_stack([cells.read(cv2.medianBlur(cells.spread(values), side)) for values in measures.T])
    usual, leeway = _crop_look(smooth, weights)
    departures = np.abs(smooth - usual)
    has_other_texture = departures[:, [_GRAIN, _RELIEF]].max(axis=1) > _OTHER_TEXTURE
    is_rough = has_other_texture | (measures[:, _RELIEF] > usual[_RELIEF] + _OTHER_TEXTURE)
    is_smoother = (usual - smooth)[:, [_GRAIN, _RELIEF]].max(axis=1) > _OTHER_TEXTURE
    may_be_sick = (smooth[:, _REDNESS] > usual[_REDNESS] + 1) & ~is_smoother
    return Likeness((departures < leeway).all(axis=1), has_other_texture, is_rough, may_be_sick)


def _measures(looks: CellLooks) -> np.ndarray:
    """(cells, measures) that dimmer light does not move, each in units of what is still alike."""
    parts = np.ma.masked_equal(looks.brightness.reshape(len(looks.grain), -1), 0).astype(np.float32)
    light, relief = parts.mean(axis=1).filled(1), parts.std(axis=1).filled(0)
    red, green, blue = np.log(looks.spectra[:, list(looks.bands.colour)].clip(1e-3)).T
    # Steps of less than one level are the rounding of the picture.
    measures = [np.log((looks.grain + 1) / light) / _ALIKE_IN_GRAIN, np.log((relief + 1) / light) / _ALIKE_IN_RELIEF]
    # Reflectance has twice the contrast of a picture's tone curve.
    alike = _ALIKE_IN_COLOUR * (2 if looks.bands.is_reflectance else 1)
    measures += [(red - green) / alike, (blue - green) / alike]
    if (nir := near_infrared(looks.bands)) is not None:
        measures.append((np.log(looks.spectra[:, nir].clip(1e-3)) - green) / _ALIKE_IN_INFRARED)
    return np.nan_to_num(np.column_stack(measures)).astype(np.float32)


def _crop_look(measures: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest look, and how far the crop strays from it in each measure."""
    voters = measures[np.random.default_rng(0).choice(len(measures), _VOTERS, p=weights / weights.sum())]
    distances = np.abs(voters[:_CANDIDATES, None] - voters).max(axis=2)
    near = voters[distances[np.argmax((distances < 1).sum(axis=1))] < 2]
    usual = np.median(near, axis=0)
    return usual, np.clip(4.5 * np.median(np.abs(near - usual), axis=0), *_LEEWAYS)
