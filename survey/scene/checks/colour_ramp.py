"""An index or heights that were painted through a scale of colours, and saved like a photograph.

In a photograph every hue comes in sun and in shade, and neighbouring places differ mostly in brightness. On a scale,
each hue has one brightness, and places differ in colour.
"""

import cv2
import numpy as np

from survey.core.errors import InputError
from survey.scene.checks.pixel_sample import PixelSample, block_means

# Hues are taken in steps of this many degrees, and count with this many pixels that are not grey.
_HUE_STEP, _LEAST_PIXELS, _LEAST_SATURATION = 4, 20, 0.2
# A scale runs through this many of them, and reaches nearly full brightness.
_LEAST_HUES, _VIVID = 15, 0.95
# Between the quartiles of one hue's brightness, as a share of it.
_MOST_SPREAD = 0.05
_MOST_PIXELS = 20_000
# Of a blurred scale: its usual lead of the strongest colour over the weakest, and its change of colour for each change
# of brightness.
_LEAST_CHROMA, _LEAST_TURN = 0.14, 0.6
# Its spread for each unit of that change. Leaves on soil without any shadow come close, but have fewer hues.
_MANY_HUES, _SPREAD_OF_MANY, _SPREAD_OF_FEW = 26, 0.15, 0.055
# Many scales are this much brighter in the middle than on either side, and may then have this spread.
_RIDGE, _SPREAD_WITH_RIDGE = 1.8, 0.25
# Its colours lie this far off a straight line, on which those of two plain things and their mixtures lie.
_LEAST_BEND = 0.045
# With 8 levels to a band.
_FEW_COLOURS, _NEARLY_ALL = 12, 0.9
_BLUER_THAN_PURPLE = 1.15
_ROLES = ("red", "green", "blue")


def refuse_colour_ramp(sample: PixelSample, source: str) -> None:
    if _is_exact_scale(sample) or _is_blurred_scale(sample):
        cause = "it is an index map or a terrain model in false colours: no colour in it comes in both sun and shade"
        remedy = "Export the orthomosaic. If this is one, set `check_pixels = false` in flight.toml."
        raise InputError(source, cause, remedy)


def _is_exact_scale(sample: PixelSample) -> bool:
    colours = np.column_stack([sample.pixels(role) for role in _ROLES])
    colours = colours[:: len(colours) // _MOST_PIXELS + 1]
    hues, brightness = _by_hue(colours), colours.mean(axis=1)
    if len(hues) < _LEAST_HUES:
        return False
    low, high = np.transpose([np.quantile(brightness[hue], (0.25, 0.75)) for hue in hues])
    is_vivid = max(np.quantile(colours[hue].max(axis=1), 0.25) for hue in hues) > _VIVID
    return bool(np.median(1 - low / high) < _MOST_SPREAD and is_vivid)


def _is_blurred_scale(sample: PixelSample) -> bool:
    """JPEG and resampling mix a scale's colours, least in the blocks that are even."""
    colours = np.column_stack([sample.blocks[role] for role in _ROLES])
    if np.median(np.ptp(colours, axis=1)) < _LEAST_CHROMA or (turn := _turn(colours)) < _LEAST_TURN:
        return False
    if np.linalg.eigvalsh(np.cov(colours.T))[1] < _LEAST_BEND**2 or _is_plain_field(colours):
        return False
    squares = [
        block_means([np.square([planes[role] for role in _ROLES]).sum(axis=0)], patch.valid)[0]
        for planes, patch in zip(sample.planes, sample.patches, strict=True)
    ]
    unevenness, brightness = np.concatenate(squares) - np.square(colours).sum(axis=1), colours.mean(axis=1)
    evenest = [hue[unevenness[hue] <= np.quantile(unevenness[hue], 0.25)] for hue in _by_hue(colours)]
    if not evenest:
        return False
    low, high = np.transpose([np.quantile(brightness[hue], (0.1, 0.9)) for hue in evenest])
    spread, sides = np.median(1 - low / high), (np.minimum.accumulate(high), np.minimum.accumulate(high[::-1])[::-1])
    if (low > _RIDGE * np.maximum(*sides)).any() and spread < _SPREAD_WITH_RIDGE:
        return True
    return bool(spread < turn * (_SPREAD_OF_MANY if len(evenest) >= _MANY_HUES else _SPREAD_OF_FEW))


def _is_plain_field(colours: np.ndarray) -> bool:
    """Leaves of two or three kinds on soil, in flat light. A few colours make up nearly all of it, and none is blue."""
    counts = np.sort(np.bincount((8 * colours.clip(0, 1)).astype(int) @ (81, 9, 1)))[::-1]
    red, green, blue = colours.T
    is_blue = blue > np.maximum(green, _BLUER_THAN_PURPLE * red)
    return bool(counts[:_FEW_COLOURS].sum() >= _NEARLY_ALL * len(colours) and (~is_blue).mean() > _NEARLY_ALL)


def _turn(colours: np.ndarray) -> float:
    """The change of colour for each change of brightness. Blocks two apart share none of JPEG's blur."""
    steps, middles = colours[2:] - colours[:-2], colours[2:] + colours[:-2]
    middles /= np.linalg.norm(middles, axis=1, keepdims=True) + 1e-6
    along, across = np.abs((steps * middles).sum(axis=1)), np.linalg.norm(np.cross(steps, middles), axis=1)
    return float(across.sum() / (along.sum() + 1e-6))


def _by_hue(colours: np.ndarray) -> list[np.ndarray]:
    """The rows of each hue that (n, 3) colours show."""
    hue, saturation, _ = cv2.cvtColor(colours.clip(min=0)[None], cv2.COLOR_RGB2HSV)[0].T
    steps = np.where(saturation > _LEAST_SATURATION, hue // _HUE_STEP + 1, 0).astype(int)
    return [np.flatnonzero(steps == step + 1) for step in np.flatnonzero(np.bincount(steps)[1:] >= _LEAST_PIXELS)]
