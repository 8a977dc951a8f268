"""Trees in flower. They have as little green as a dead tree, but petals are pink, or far whiter than wood."""

import numpy as np
import pandas as pd

from survey.core.bands import Bands
from survey.features.neighbours import healthy_level

# Trees come into flower together, so from this share of a flight they need be less plain.
IN_BLOOM_SHARE = 0.05
# Logarithms of ratios. Bare twigs can be mauve, down to a greenness of -0.1, and dead leaves have far less blue.
_PINK_GREENNESS, _PINK_BLUE, _MOST_WHITE_GREENNESS = -0.15, -0.05, 0.2
# On a picture's tone curve, which for reflectance is its root.
_WHITE, _WHITE_REFLECTANCE = 0.68, 0.55
# Over the green trees around. Real dead crowns gain up to about a quarter.
_BRIGHTER, _BRIGHTER_IN_BLOOM = 0.3, 0.15


def is_in_flower(table: pd.DataFrame, bands: Bands, crop: str) -> np.ndarray:
    """table: x_m, y_m and the colour of each crown's sunlit leaves."""
    if crop != "tree" or not bands.has_true_colour or not len(table):
        return np.zeros(len(table), bool)
    colours = table[["leaf_red", "leaf_green", "leaf_blue"]].to_numpy(float)
    red, green, blue = np.log(colours.T)
    greenness = 2 * green - red - blue
    is_pink = (greenness < _PINK_GREENNESS) & (blue - green > _PINK_BLUE) & (red > green)
    is_white = colours.min(axis=1) > (_WHITE_REFLECTANCE if bands.is_reflectance else _WHITE)
    is_white &= greenness < _MOST_WHITE_GREENNESS
    if not is_white.any():
        return is_pink
    brightness, xy_m = np.nan_to_num(np.log(colours.max(axis=1))), table[["x_m", "y_m"]].to_numpy(float)
    rise = brightness - healthy_level(brightness[:, None], xy_m, greenness >= _MOST_WHITE_GREENNESS)[:, 0]
    may_be = is_pink | (is_white & (rise > _BRIGHTER_IN_BLOOM))
    return may_be if may_be.mean() >= IN_BLOOM_SHARE else is_pink | (is_white & (rise > _BRIGHTER))
