"""Pictures in which one channel holds near infrared. Converted cameras save them as red, green and blue.

Leaves are far brighter in near infrared than in any colour, so they come out blue or red, and nothing is green.
"""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import cv2
import numpy as np

from survey.core.bands import RGB
from survey.core.errors import InputError
from survey.scene.band_order import as_line
from survey.scene.checks.pixel_sample import PixelSample

LEAST_FOLIAGE_SHARE = 0.02
# A channel as a multiple of the other two. Red cabbage, blossom and shade stay under the first, and lavender and most
# soil under the second.
TINTED_FROM, SURELY_FROM = 1.5, 2.1
_BRIGHT = 0.45
# Contrast at the size of a leaf. Water and roofs have less.
LEAST_TEXTURE = 0.02


class Camera(NamedTuple):
    """`centres_nm` are those of the channels that it saves as red, green and blue."""

    records: str
    centres_nm: tuple[float, ...]

    def line(self, stored_nm: Sequence[float]) -> str:
        """For flight.toml. `stored_nm`: the centres of the picture's colours, in the file's order."""
        by_channel = dict(zip(COLOUR.centres_nm, self.centres_nm, strict=True))
        return as_line([by_channel[centre] for centre in stored_nm])


COLOUR = Camera("ordinary colours", RGB.wavelengths_nm[::-1])
RGN = Camera("red, green and near infrared", (660, 550, 850))
GRN = Camera("green, red and near infrared", (550, 660, 850))
OCN = Camera("orange, cyan and near infrared", (615, 490, 808))
NRG = Camera("near infrared, red and green", (850, 660, 550))
NGB = Camera("near infrared, green and blue", (850, 550, 475))
BY_FILTER = {"rgn": RGN, "grn": GRN, "ocn": OCN, "nrg": NRG, "cir": NRG, "ngb": NGB}


def refuse_camera(camera: Camera, sign: str, stored_nm: Sequence[float], source: str) -> NoReturn:
    raise InputError(
        source,
        f"it is saved as a colour picture, but {sign}, as from a camera that records {camera.records}",
        f"If its colours are true, use `{COLOUR.line(stored_nm)}` instead of the line below. Otherwise add the "
        f"camera's bands to this flight's own flight.toml:\n[reflectance]\n{camera.line(stored_nm)}",
    )


def camera_by_leaves(sample: PixelSample) -> Camera | None:
    """None unless the leaves are too blue or too red for any crop."""
    red, green, blue = (sample.blocks[role].clip(min=1e-3) for role in ("red", "green", "blue"))
    is_green = (green > 1.04 * np.maximum(red, blue)) & (green > 0.7 * np.median(green))
    is_blue, is_red = _is_blue(red, green, blue), (red > TINTED_FROM * np.sqrt(green * blue)) & (red > blue)
    is_blue &= blue >= 0.9 * np.median(np.maximum(red, blue))
    if _takes_the_place_of_green(sample, is_blue, is_green) and _is_blue_foliage(sample, is_blue):
        return GRN if _in_purest(red / green, blue / np.sqrt(red * green)) > 1.25 else RGN
    if _takes_the_place_of_green(sample, is_red, is_green) and _is_red_foliage(red, green, blue):
        return NRG if _in_purest(blue / green, red / np.sqrt(green * blue)) > 1 else NGB
    return None


def _in_purest(values: np.ndarray, tint: np.ndarray) -> float:
    """The usual value where the tint is strongest, which is on leaves."""
    return float(np.median(values[tint >= np.quantile(tint, 1 - LEAST_FOLIAGE_SHARE)]))


def _is_blue(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Purple, with more red than green, must be much bluer: flowers and leaves have that colour too."""
    least = np.where(red > 1.1 * green, SURELY_FROM, TINTED_FROM)
    return (blue > least * np.sqrt(red * green)) & (blue > green)


def _takes_the_place_of_green(sample: PixelSample, chosen: np.ndarray, is_green: np.ndarray) -> bool:
    """Water is green in such a picture, so green counts only where it is widespread."""
    has_green = is_green.mean() > 0.1 * chosen.mean() and sample.is_widespread(is_green)
    return chosen.mean() >= LEAST_FOLIAGE_SHARE and sample.is_widespread(chosen) and not has_green


def _is_blue_foliage(sample: PixelSample, is_blue: np.ndarray) -> bool:
    """Soil too is brighter in near infrared than in green. Where it is brown, only texture tells leaves from roofs."""
    blocks = sample.blocks
    is_ordinary = ~is_blue & (blocks["blue"] < 1.1 * blocks["green"])
    rest = (~is_blue).mean()
    if rest > 0.1 and is_ordinary.mean() < 0.2 * rest and np.median((blocks["red"] / blocks["green"])[~is_blue]) > 1:
        return True
    contrasts = [np.empty(0)]
    for planes, patch in zip(sample.planes, sample.patches, strict=True):
        fine = [cv2.blur(planes[role].clip(min=1e-3), (3, 3)) for role in ("red", "green", "blue")]
        is_inside = cv2.erode((_is_blue(*fine) & patch.valid).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
        contrasts.append(np.abs(fine[2] / cv2.blur(planes["blue"].clip(min=1e-3), (7, 7)) - 1)[is_inside])
    contrast = np.concatenate(contrasts)
    return bool(contrast.size and np.median(contrast) >= LEAST_TEXTURE)


def _is_red_foliage(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> bool:
    """Leaves are the brightest thing in near infrared. Red crops are dark, and soil is never magenta."""
    redness, is_lit = red / np.sqrt(green * blue), blue >= np.median(blue)
    if _in_purest(blue / green, redness) > 1.03:
        return bool(_in_purest(red, redness * red) > max(_BRIGHT, np.median(red)))
    # Orange may be soil. In near infrared, the ground would be a duller orange, and brighter in the other two.
    low, high = np.quantile(redness[is_lit], 0.3), np.quantile(redness, 0.98)
    leaves, ground = redness >= high, is_lit & (redness <= low)
    is_brighter = np.median(red[leaves]) > 1.1 * np.median(red[ground])
    is_darker = np.median(blue[leaves]) < 0.8 * np.median(blue[ground])
    return bool(low > 1.15 and high > max(1.4 * low, SURELY_FROM) and is_brighter and is_darker)
