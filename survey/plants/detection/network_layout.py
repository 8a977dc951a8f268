"""What goes into the centre-finding network and what comes out. Training and detection both rely on it."""

from enum import IntEnum

import cv2
import numpy as np

CELL_PX = 4  # The network answers once for each square of this side.
LATTICE_PX = 8  # Pictures are read in squares of this side.
RELIEF_REACH_PX = 28
UNIT_RADIUS_PX = 10.0
INPUT_CHANNELS = 5

_DARK = 0.25  # Keeps the noise of deep shadow from filling the logarithm's range.
OPPONENT_COLOURS = np.array([[0.6, 0.9, 0.5], [-6.0, 6.0, 0.0], [2.0, 2.0, -4.0]], np.float32)


class Output(IntEnum):
    """The network's output channels. The first four are logits."""

    PLANT = 0  # A plant of any kind has its centre here.
    PALM = 1  # A palm has, as opposed to a tree or bush among palms.
    FRONDED = 2  # The plant here shows a palm's fronds.
    STRIP = 3  # This is the middle of a closed row, whose plants cannot be told apart.
    ROW_OFFSET = 4  # From the cell's middle to the centre, in cells.
    COL_OFFSET = 5
    LOG_RADIUS = 6  # Of the radius over UNIT_RADIUS_PX.


def encode(colour: np.ndarray, valid: np.ndarray, relief: np.ndarray | None) -> np.ndarray:
    """The network's input, (INPUT_CHANNELS, rows, cols) float32.

    colour: (rows, cols, 3) float32 red, green and blue as a screen shows them, scaled so that the flight's mean is 1.
    relief: height above the lowest ground nearby, in pixels.
    """
    light = np.clip(colour, 0, 8)
    light *= np.float32(1 - _DARK)
    light += np.float32(_DARK)
    planes = np.empty((INPUT_CHANNELS, *valid.shape), np.float32)
    planes[:3] = cv2.transform(cv2.log(light, light), OPPONENT_COLOURS).transpose(2, 0, 1)
    planes[3] = 1
    planes[4] = 0 if relief is None else np.log1p(np.maximum(relief, 0) / 3)
    if not valid.all():
        planes *= valid
    return planes


def cell_greenness(encoded: np.ndarray) -> np.ndarray:
    """Each cell's excess green in logarithms: about 0.5 higher for foliage than for soil, and -inf where not valid."""
    _, rows, cols = encoded.shape
    green, yellow, valid = (
        cv2.resize(plane, (cols // CELL_PX, rows // CELL_PX), interpolation=cv2.INTER_AREA) for plane in encoded[1:4]
    )
    return np.where(valid == 1, (green + yellow) / 4, np.float32(-np.inf))


def relief_of(heights_px: np.ndarray) -> np.ndarray:
    """Height above the lowest point within RELIEF_REACH_PX, and zero where the height is NaN."""
    known = np.isfinite(heights_px)
    filled = np.where(known, heights_px, np.float32(1e30))
    lowest = cv2.erode(filled, np.ones((2 * RELIEF_REACH_PX + 1,) * 2, np.uint8))
    return np.where(known, filled - lowest, np.float32(0))


def colour_levels(mean_colour: np.ndarray, white_balance: float) -> np.ndarray:
    """What to divide red, green and blue by. A `white_balance` of 0 keeps the mean colour, and 1 makes it grey."""
    mean_colour = np.maximum(mean_colour, 1e-6)
    return (mean_colour**white_balance * mean_colour.mean() ** (1 - white_balance)).astype(np.float32)
