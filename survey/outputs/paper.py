"""What maps on paper share: a frame of the page's shape, and a scale bar."""

import math

# West, south, east and north.
Bounds = tuple[float, float, float, float]

_MARGIN = 1.04


def frame_around(bounds: Bounds, aspect: float) -> Bounds:
    """The bounds with a margin, widened until they are `aspect` times as wide as high."""
    west, south, east, north = map(float, bounds)
    half_width = _MARGIN * max(east - west, (north - south) * aspect) / 2
    x, y = (west + east) / 2, (south + north) / 2
    return x - half_width, y - half_width / aspect, x + half_width, y + half_width / aspect


def scale_bar_m(most_m: float) -> float:
    """The longest round length that fits."""
    power = 10.0 ** math.floor(math.log10(most_m))
    return max(step * power for step in (1, 2, 5) if step * power <= most_m)
