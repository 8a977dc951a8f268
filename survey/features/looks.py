"""What a plant looks like from above: its colour and contrast, ring by ring from its heart to the ground around it.

The rings have the width of the field's usual plant and ignore the outline, so a crown that has shrunk or thinned lets
the ground show in them. Any round or square piece of a field can be measured in the same way.
"""

import numpy as np

from survey.core.compiled import compiled
from survey.features.standing import QUANTILES, RINGS

# As a share of the usual plant's width.
REACH = 0.6
# For each ring three means, three standard deviations, three correlations, and three values at each quantile.
_RING_LOOKS = 9 + 3 * len(QUANTILES)
# After the rings comes each band's darkest value.
LOOK_COUNT = _RING_LOOKS * RINGS + 3
_LEAST_PIXELS_ACROSS = 30
_FEWEST_PIXELS = 3
# As a share of the way from a plant's darkest value to a ring's mean.
_BELOW_DARKEST = 0.4
# In deeper shadow than this, a logarithm shows only noise.
_LEAST_OF_MEAN = 0.1
# Quantiles are read from a histogram that reaches this many standard deviations from the mean.
_BINS, _BINNED_DEVIATIONS = 24, 2.5
# The bands of red x green, blue x green and red x blue.
_FIRST, _SECOND = [0, 2, 0], [1, 1, 2]


def measure_looks(image: np.ndarray, valid: np.ndarray, places: np.ndarray, width_pixels: np.ndarray) -> np.ndarray:
    """(plants, LOOK_COUNT) float16, and NaN for a ring that was not flown.

    image: (3, rows, cols) red, green and blue.
    places: (plants, 4), each centre's row and column, and its offsets within that pixel.
    width_pixels: the usual plant's height and width in the image.
    """
    stride = max(int(width_pixels.min() / _LEAST_PIXELS_ACROSS), 1)
    sums, quantiles, darkest = _measure_rings(image, valid, places, REACH * width_pixels.astype(float), stride)
    means = sums[..., 1:] / np.where(sums[..., :1] >= _FEWEST_PIXELS, sums[..., :1], np.nan)
    level = means[..., :3]
    deviation = np.sqrt(np.maximum(means[..., 3:6] - level**2, (1e-3 * level) ** 2 + 1e-12))
    covariance = means[..., 6:] - level[..., _FIRST] * level[..., _SECOND]
    # Correlations lie near 1, where half precision is too coarse.
    disagreement = 1 - (covariance / (deviation[..., _FIRST] * deviation[..., _SECOND])).clip(-1, 1)
    by_ring = np.concatenate([level, deviation, disagreement, *quantiles], axis=2)
    return np.hstack([by_ring.reshape(len(places), _RING_LOOKS * RINGS), darkest]).clip(-6e4, 6e4).astype(np.float16)


def colour_and_texture(looks: np.ndarray, dark: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With `dark` taken off: the colours of each ring, and (plants, 6, RINGS) that no gain can change.

    The colours are (plants, 1 + quantiles, 3, RINGS) `log_colour`: of the mean, and then at each quantile.
    The six are how much brightness, red and blue vary within a ring, and how those three go together.
    """
    by_ring = looks[:, :-3].astype(np.float32).reshape(len(looks), RINGS, _RING_LOOKS // 3, 3).transpose(2, 3, 0, 1)
    level, deviation, disagreement, *quantiles = by_ring
    level = np.maximum(level - dark.T[:, :, None], 0.05 * np.abs(level) + 1e-6)
    colours = [log_colour(*level)]
    for quantile in quantiles:
        red, green, blue = np.maximum(quantile - dark.T[:, :, None], _LEAST_OF_MEAN * level)
        colours.append([np.log(green), np.log(red / level[1]), np.log(blue / level[1])])
    red, green, blue = variation = np.maximum(deviation / level, 1e-3)
    red_green, blue_green, red_blue = (1 - disagreement) * variation[_FIRST] * variation[_SECOND]
    redness = np.sqrt(np.maximum(red**2 + green**2 - 2 * red_green, 1e-6))
    blueness = np.sqrt(np.maximum(blue**2 + green**2 - 2 * blue_green, 1e-6))
    together = [
        (red_green - green**2) / (green * redness),
        (blue_green - green**2) / (green * blueness),
        (red_blue - red_green - blue_green + green**2) / (redness * blueness),
    ]
    texture = np.stack([*np.log([green, redness, blueness]), *np.clip(together, -1, 1)], axis=1)
    return np.array(colours).transpose(2, 0, 1, 3), texture


def log_colour(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> list[np.ndarray]:
    """Brightness, redness and blueness."""
    return [np.log(green), np.log(red / green), np.log(blue / green)]


@compiled()
def _measure_rings(
    image: np.ndarray, valid: np.ndarray, places: np.ndarray, reach: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_add_up` and `_find_quantiles` for each plant and ring, and each plant's least value in each band."""
    sums, darkest = np.zeros((len(places), RINGS, 10)), np.full((len(places), 3), np.inf)
    quantiles = np.full((len(QUANTILES), len(places), RINGS, 3), np.nan)
    height, width = valid.shape
    most_down, most_across = (int(reach[0] / stride) + 1) * stride, (int(reach[1] / stride) + 1) * stride
    room = (2 * most_down // stride + 1) * (2 * most_across // stride + 1)
    pixels, counts, bins = np.empty((RINGS, 3, room), np.float32), np.empty(RINGS, np.int64), np.empty(_BINS, np.int64)
    rings_down, rings_across = RINGS / reach[0], RINGS / reach[1]
    for plant in range(len(places)):
        counts[:] = 0
        for down in range(-most_down, most_down + 1, stride):
            row, south = int(places[plant, 0]) + down, (down + 0.5 - places[plant, 2]) * rings_down
            for across in range(-most_across, most_across + 1, stride):
                col, east = int(places[plant, 1]) + across, (across + 0.5 - places[plant, 3]) * rings_across
                ring = int(np.sqrt(np.float32(south * south + east * east)))
                if ring < RINGS and 0 <= row < height and 0 <= col < width and valid[row, col]:
                    for band in range(3):
                        pixels[ring, band, counts[ring]] = image[band, row, col]
                    counts[ring] += 1
        for ring in range(RINGS):
            _add_up(pixels[ring], counts[ring], sums[plant, ring], darkest[plant])
        for ring in range(RINGS):
            if counts[ring] >= _FEWEST_PIXELS:
                _at_one_green(pixels[ring], counts[ring], sums[plant, ring], darkest[plant])
                for band in range(3):
                    _find_quantiles(pixels[ring, band, : counts[ring]], bins, quantiles[:, plant, ring, band])
    return sums, quantiles, darkest


@compiled(inline="always")
def _add_up(pixels: np.ndarray, count: int, sums: np.ndarray, darkest: np.ndarray) -> None:
    """The sums of 1, of each band, of their squares and of their products."""
    reds = greens = blues = red_squares = green_squares = blue_squares = red_greens = blue_greens = red_blues = 0.0
    least_red, least_green, least_blue = darkest[0], darkest[1], darkest[2]
    for pixel in range(count):
        red, green, blue = np.float64(pixels[0, pixel]), np.float64(pixels[1, pixel]), np.float64(pixels[2, pixel])
        reds += red
        greens += green
        blues += blue
        red_squares += red * red
        green_squares += green * green
        blue_squares += blue * blue
        red_greens += red * green
        blue_greens += blue * green
        red_blues += red * blue
        least_red, least_green, least_blue = min(least_red, red), min(least_green, green), min(least_blue, blue)
    sums[0], sums[1], sums[2], sums[3] = count, reds, greens, blues
    sums[4], sums[5], sums[6] = red_squares, green_squares, blue_squares
    sums[7], sums[8], sums[9] = red_greens, blue_greens, red_blues
    darkest[0], darkest[1], darkest[2] = least_red, least_green, least_blue


@compiled(error_model="numpy", inline="always")
def _at_one_green(pixels: np.ndarray, count: int, sums: np.ndarray, darkest: np.ndarray) -> None:
    """Gives each pixel the red and blue that it would have at the ring's mean green, so that they show only its hue.

    Light is counted from a little below the plant's darkest value, which rises with any haze.
    """
    red_zero = np.float32(darkest[0] - _BELOW_DARKEST * (sums[1] / count - darkest[0]))
    green_zero = np.float32(darkest[1] - _BELOW_DARKEST * (sums[2] / count - darkest[1]) - 1e-6)
    blue_zero = np.float32(darkest[2] - _BELOW_DARKEST * (sums[3] / count - darkest[2]))
    mean_green = np.float32(sums[2] / count) - green_zero
    for pixel in range(count):
        gain = mean_green / (pixels[1, pixel] - green_zero)
        pixels[0, pixel] = red_zero + (pixels[0, pixel] - red_zero) * gain
        pixels[2, pixel] = blue_zero + (pixels[2, pixel] - blue_zero) * gain


@compiled(error_model="numpy", fastmath={"reassoc"})
def _find_quantiles(values: np.ndarray, bins: np.ndarray, quantiles: np.ndarray) -> None:
    total = squares = 0.0
    for index in range(len(values)):
        total += values[index]
        squares += np.float64(values[index]) ** 2
    mean = total / len(values)
    spread = np.sqrt(max(squares / len(values) - mean * mean, 1e-12))
    if not np.isfinite(spread):
        return
    low, bin_width = mean - _BINNED_DEVIATIONS * spread, 2 * _BINNED_DEVIATIONS * spread / _BINS
    start, per_bin = np.float32(low), np.float32(1 / bin_width)
    bins[:] = 0
    for index in range(len(values)):
        bins[min(max(int((values[index] - start) * per_bin), 0), _BINS - 1)] += 1
    place = below = 0
    for number, share in enumerate(QUANTILES):
        wanted = share * len(values)
        while below + bins[place] < wanted:
            below += bins[place]
            place += 1
        quantiles[number] = low + bin_width * (place + (wanted - below) / bins[place])
