"""Whether what is taken for plants in a colour picture has the colour of leaves.

Near infrared leaks into all three channels of a converted camera, and its white balance may be anything. Its leaves
may so be pale blue, pink, orange or grey. True leaves, green or dry, take up blue light.
"""

from collections.abc import Sequence

import numpy as np

from survey.scene.checks.false_colour import COLOUR, NGB, NRG, RGN
from survey.scene.checks.pixel_sample import PixelSample

# Of the plants, cells or plots; and of a sample's ground, where the youngest seedlings cover more.
_LEAST_GREEN_UNITS, _LEAST_GREEN_GROUND = 0.15, 0.002
_LEAST_DRY = 0.3
# Shares of a picture from which pink, blue or bright red may be its leaves. Ground seldom has the first two colours.
_TINTED_SHARE, _BLUE_SHARE, _RED_SHARE = 0.2, 0.1, 0.02
# All that follow are logarithms of ratios. Green over the mean of red and blue, and over red: a leaf may be yellowish.
_OVER_BOTH, _OVER_RED = 0.08, -0.03
_PINK, _BLUE, _VERY_BLUE = 0.02, 0.06, 0.2
# Dry leaves have this much more green than blue, and at most this much more red than green.
_DRY_OVER_BLUE, _DRY_RED = 0.05, 0.35
# Red leads green by twice the lead of green over blue, within these limits.
_RED = 0.15, 0.6
# A green whose lead over blue is less than this share of its lead over red is turquoise.
_TURQUOISE = 0.65
# Contrast, as a multiple of that in what is green.
_NOT_SMOOTH, _ROUGHER = 0.85, 2.5
# How far a speck's colour is from the usual one, and how many tinted ones there must be for each green one.
_SPECK, _TINTED_A_GREEN = 0.12, 4


def has_green_leaves(colours: np.ndarray, picture: np.ndarray, least_share: float | None = None) -> bool:
    """Both are (3, n) blue, green and red: of the measured units, and of pixels from all over, row by row."""
    blue, green, red = _logs(colours)
    is_green = _is_green(blue, green, red)
    if is_green.mean() < (least_share or max(_LEAST_GREEN_UNITS, (blue - green > _VERY_BLUE).mean())):
        return False
    over_blue, over_red = (float(np.median((green - other)[is_green])) for other in (blue, red))
    return not _has_tinted_leaves(picture, over_blue, over_red)


def has_dry_leaves(colours: np.ndarray, picture: np.ndarray) -> bool:
    """Grey, yellow or brown, in a picture with nothing that could be leaves in near infrared."""
    blue, green, red = _logs(colours)
    most_red = np.minimum(green - blue - _OVER_RED, _DRY_RED)
    is_dry = (green - blue > _DRY_OVER_BLUE) & (green - red < -_OVER_RED) & (red - green < most_red)
    blue, green, red = _logs(picture)
    is_blue = (blue - green > _BLUE / 2) & (blue > np.median(green))
    is_red = (red - green > np.clip(2 * (green - blue), *_RED)) & (red > np.median(red))
    # Sun, shade and straw differ in blue. Near infrared goes its own way, and so makes the red differ most.
    is_lit = red + green + blue >= np.quantile(red + green + blue, 0.4)
    has_red_leaves = is_red.mean() >= _RED_SHARE and (red - green)[is_lit].std() > (green - blue)[is_lit].std()
    return bool(is_dry.mean() >= _LEAST_DRY and is_blue.mean() < _BLUE_SHARE and not has_red_leaves)


def has_tinted_specks(picture: np.ndarray) -> bool:
    """Seedlings are greener than their soil, but redder or bluer in near infrared. A hint only: so are some stones."""
    logs = _logs(picture)
    blue, green, red = logs - np.median(logs, axis=1, keepdims=True)
    tint = np.maximum(red, blue)
    is_tinted = (tint - np.maximum(green, np.minimum(red, blue)) > _SPECK) & (tint > _SPECK / 2)
    return bool(is_tinted.mean() >= max(_LEAST_GREEN_GROUND, _TINTED_A_GREEN * (green - red > _SPECK).mean()))


def shows_leaves(sample: PixelSample, may_be_dry: bool) -> bool:
    """A hint only: the few plants of a young orchard may lie between the windows."""
    if not sample.windows:
        return True
    colours = np.array([sample.blocks[role] for role in ("blue", "green", "red")])
    if not colours.size or has_green_leaves(colours, colours, _LEAST_GREEN_GROUND):
        return True
    return may_be_dry and has_dry_leaves(colours, colours)


def colour_doubt(stored_nm: Sequence[float]) -> str:
    """What to tell the user. `stored_nm`: the centres of the picture's colours, in the file's order."""
    lines = [f"For {camera.records}: `{camera.line(stored_nm)}`." for camera in (COLOUR, NGB, RGN, NRG)]
    return (
        "Nothing has the colour of green or dry leaves. The camera may record near infrared, or the crop may be red "
        f"or purple. Add the camera's line under [reflectance] in this flight's own flight.toml. {' '.join(lines)}"
    )


def _logs(colours: np.ndarray) -> np.ndarray:
    return np.log(colours.clip(min=max(0.03 * colours.mean(), 1e-9)))


def _is_green(blue: np.ndarray, green: np.ndarray, red: np.ndarray) -> np.ndarray:
    return (green - (red + blue) / 2 > _OVER_BOTH) & (green - red > _OVER_RED)


def _has_tinted_leaves(picture: np.ndarray, over_blue: float, over_red: float) -> bool:
    """Beside tinted leaves, soil may come out turquoise, and water green. Both are smoother than leaves.

    `over_blue` and `over_red` are the lead of green in what is green.
    """
    blue, green, red = _logs(picture)
    is_green, steps = _is_green(blue, green, red), np.abs(np.diff(green, append=green[-1]))

    def are_leaves(is_tinted: np.ndarray, roughness: float) -> bool:
        if is_tinted.mean() < _TINTED_SHARE or not is_green.any():
            return False
        return bool(np.median(steps[is_tinted]) >= roughness * np.median(steps[is_green]))

    is_salmon = red - green > np.maximum(green - blue, _PINK / 2)
    is_pink = (red - green > _PINK) & (blue - green > -_PINK / 2)
    # Shade is blue in any picture.
    is_blue = (blue - green > _BLUE) & (blue > np.median(green))
    is_grey = np.abs(np.median([red - green, green - blue], axis=1)).max() < _PINK
    if over_blue < _DRY_OVER_BLUE and (is_grey or are_leaves(is_salmon, _NOT_SMOOTH)):
        return True
    if over_blue < _TURQUOISE * over_red and are_leaves(is_pink, _NOT_SMOOTH):
        return True
    return are_leaves(is_pink | is_blue, _ROUGHER)
