"""Colour co-occurrence texture: ten features on each of four planes."""

from functools import cache

import numba
import numpy as np

from survey.core.sample import Sample

PLANES = ("luminance", "intensity", "saturation", "hue")
MEASURES = (
    "contrast", "homogeneity", "entropy", "dissimilarity", "angular_second_moment",
    "inverse_difference_moment", "mean", "variance", "product_moment", "correlation",
)  # fmt: skip
FEATURE_NAMES = tuple(f"{plane}_{measure}" for plane in PLANES for measure in MEASURES)
LEVELS = 256


def texture_features(sample: Sample) -> np.ndarray:
    """(40,) in the order of `FEATURE_NAMES`, from neighbouring pixels that both lie inside the mask."""
    planes = colour_planes(colour_picture(sample))
    return cooccurrence_measures(planes, np.ascontiguousarray(sample.mask)).ravel()


def colour_picture(sample: Sample) -> np.ndarray:
    """(rows, cols, 3) uint8 red, green and blue, as a camera would have shown the sample."""
    colour = np.clip(sample.image[..., list(sample.bands.colour)], 0, 1)
    if sample.bands.is_reflectance:
        # Without a camera's gamma, foliage would fill only a few dozen levels.
        colour = np.sqrt(colour)
    return np.ascontiguousarray(np.rint(colour * 255), np.uint8)


def colour_planes(picture: np.ndarray) -> np.ndarray:
    """(4, rows, cols) uint8 in the order of `PLANES`. Grey and black have no saturation and hue 0."""
    return _planes(picture, _hues())


@cache
def _hues() -> np.ndarray:
    """Hue by red less green and red less blue, each plus 255."""
    red_green, red_blue = np.ogrid[-255:256, -255:256]
    spread = np.sqrt(red_green**2 + red_blue * (red_blue - red_green))
    cosine = np.divide(red_green + red_blue, 2 * spread, out=np.ones(spread.shape), where=spread > 0)
    turns = np.arccos(np.clip(cosine, -1, 1)) / (2 * np.pi)
    return np.rint(255 * np.where(red_green > red_blue, 1 - turns, turns)).astype(np.uint8)


@numba.njit(cache=True, nogil=True)
def _planes(picture: np.ndarray, hues: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    planes = np.empty((4, height, width), np.uint8)
    for row in range(height):
        for col in range(width):
            red, green, blue = (
                np.int64(picture[row, col, 0]),
                np.int64(picture[row, col, 1]),
                np.int64(picture[row, col, 2]),
            )
            total = red + green + blue
            planes[0, row, col] = int(0.2989 * red + 0.5870 * green + 0.1140 * blue + 0.5)
            planes[1, row, col] = (total + 1) // 3
            planes[2, row, col] = int(255 * (total - 3 * min(red, green, blue)) / max(total, 1) + 0.5)
            planes[3, row, col] = hues[red - green + 255, red - blue + 255]
    return planes


@numba.njit(cache=True, nogil=True)
def cooccurrence_measures(planes: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(planes, 10) `MEASURES` of the symmetric matrix at offset 1, with both directions pooled.

    Only the cells that occur are visited, and only in one triangle. A mask with no pairs has no texture: zeros.
    """
    height, width = mask.shape
    measures = np.zeros((len(planes), 10))
    counts = np.zeros(LEVELS * LEVELS, np.int32)
    cells = np.empty(LEVELS * LEVELS, np.int32)
    for index in range(len(planes)):
        plane = planes[index]
        cell_count = pairs = 0
        for down in range(2):
            for row in range(height - down):
                for col in range(width - 1 + down):
                    if mask[row, col] and mask[row + down, col + 1 - down]:
                        first, second = np.int64(plane[row, col]), np.int64(plane[row + down, col + 1 - down])
                        cell = min(first, second) * LEVELS + max(first, second)
                        cells[cell_count] = cell
                        cell_count += counts[cell] == 0
                        counts[cell] += 1
                        pairs += 1
        if pairs:
            _measure(counts, cells[:cell_count], pairs, measures[index])
    return measures


@numba.njit(cache=True, nogil=True)
def _measure(counts: np.ndarray, cells: np.ndarray, pairs: int, out: np.ndarray) -> None:
    """Fill `out` from the counted cells, and leave `counts` empty for the next plane."""
    level_sum = 0
    for cell in cells:
        level_sum += counts[cell] * (cell // LEVELS + cell % LEVELS)
    mean = level_sum / (2 * pairs)
    for cell in cells:
        low, high = cell // LEVELS, cell % LEVELS
        gap, share = high - low, counts[cell] / pairs
        # Off the diagonal, the share is split between two mirrored cells.
        probability = share / 2 if gap else share
        out[0] += share * gap * gap
        out[1] += share / (1 + gap)
        out[2] -= share * np.log(probability)
        out[3] += share * gap
        out[4] += share * probability
        out[5] += share / (1 + gap * gap)
        out[7] += share * ((low - mean) ** 2 + (high - mean) ** 2) / 2
        out[8] += share * (low - mean) * (high - mean)
        counts[cell] = 0
    out[6] = mean
    out[9] = out[8] / out[7] if out[7] > 0 else 1.0
