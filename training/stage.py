"""Solids and buildings on the ground, seen from above in the sun, with the shadows that they cast on each other."""

import cv2
import numba
import numpy as np

from training.ground import log_uniform
from training.sprites import Random

FINENESS = 2  # The stage is drawn this many times finer than the picture that it gives.
_MARGIN = 160  # Of the shadow map, in fine pixels.


class Stage:
    """Lengths are in the picture's pixels. A shadow is `shadow_length` times as long as its object is high."""

    def __init__(self, random: Random, floor: np.ndarray, shadow_length: float, is_overcast: bool) -> None:
        self.random, self.side, self.is_overcast = random, len(floor), is_overcast
        fine = FINENESS * self.side
        self.colour = cv2.resize(floor.astype(np.float32), (fine, fine), interpolation=cv2.INTER_CUBIC)
        self.heights = np.zeros((fine, fine), np.float32)
        # For each place on the ground, the height of the highest thing between it and the sun.
        self.shading = np.zeros((fine + 2 * _MARGIN, fine + 2 * _MARGIN), np.float32)
        bearing = random.uniform(0, 7)
        self.away = shadow_length * np.array([np.sin(bearing), np.cos(bearing)])
        self.lean = random.normal(0, 0.15, 2) * (random.random() < 0.5)
        self.wood = np.array([0.5, 0.45, 0.41]) * log_uniform(random, 0.6, 1.5)

    def put(
        self,
        solid: np.ndarray,
        place: tuple[float, float, float],
        colour: np.ndarray,
        tallness: float = 1.0,
        lift: float = 0.0,
        turn: float | None = None,
    ) -> None:
        """Stand a solid at (row, col, radius), `lift` radii above the ground, and by default turned at random."""
        row, col, radius = (FINENESS * float(length) for length in place)
        angle = self.random.uniform(0, 7) if turn is None else turn
        stretch = np.exp(self.random.normal(0, 0.07))
        pose = np.array([row, col, radius, angle, stretch, tallness, lift, *self.lean, *self.away])
        _put(self.colour, self.heights, self.shading, solid, pose, colour, self.wood)

    def cover(self, mask: np.ndarray, colour: np.ndarray, heights: np.ndarray) -> None:
        """Paint or build on the fine pixels of `mask`, which get one of the colours and heights each."""
        self.colour[mask] = colour
        self.heights[mask] = FINENESS * heights
        _shade_walls(self.heights, self.shading, np.argwhere(mask), self.away)

    def mottle(self, pattern: np.ndarray) -> None:
        """Multiply the colour of all that stands above the ground by a pattern of the picture's size."""
        fine = cv2.resize(pattern.astype(np.float32), self.heights.shape)
        cv2.copyTo(self.colour * fine, (self.heights > 0).view(np.uint8), self.colour)

    def photo(self, radius: float, translucency: float = 1.0) -> np.ndarray:
        """(side, side, 4) colour and height. `radius` is a usual plant's. Translucent crowns shade themselves less."""
        random = self.random
        depth = FINENESS * radius * translucency * log_uniform(random, 0.12, 1.0)
        sunlit = _sunlit(self.heights, self.shading, self.away, depth)
        size = self.side, self.side
        colour, heights, sunlit = (
            cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in (self.colour, self.heights, sunlit)
        )
        heights /= FINENESS
        shadow = random.uniform(0.75, 1) if self.is_overcast else random.uniform(0.16, 0.7)
        sky = (shadow * np.exp((1 - shadow) * random.uniform(0, 0.35) * np.array([-1, 0, 1.3]))).astype(np.float32)
        sunlit = cv2.GaussianBlur(
            sunlit, (0, 0), random.uniform(1, 3) if self.is_overcast else random.uniform(0.3, 0.9)
        )
        sunk = np.maximum(cv2.GaussianBlur(heights, (0, 0), min(0.3 * radius, 5)) - heights, 0) / radius
        open_sky = np.exp(-np.float32(random.uniform(0.1, 0.9)) * np.minimum(sunk, 0.8))
        light = (sky + (1 - sky) * sunlit[..., None]) * open_sky[..., None]
        return np.dstack([colour * light, heights])


@numba.njit(fastmath=True)
def _put(colours, heights, shading, solid, pose, leaf, wood):
    row, col, radius, angle, stretch, tallness, lift, lean_down, lean_across, away_down, away_across = pose
    cos, sin = radius * np.cos(angle), radius * np.sin(angle)
    side = len(heights)
    for index in range(len(solid)):
        south, east, up = solid[index, 0] * stretch, solid[index, 1] / stretch, solid[index, 2]
        size = max(solid[index, 3] * radius, 0.5)
        y = row + cos * south - sin * east + lean_down * radius * (up - 1)
        x = col + sin * south + cos * east + lean_across * radius * (up - 1)
        z = max((up * tallness + lift) * radius, 0.1)
        own = wood if solid[index, 5] else leaf
        for i in range(max(int(y - size), 0), min(int(y + size) + 1, side)):
            for j in range(max(int(x - size), 0), min(int(x + size) + 1, side)):
                inside = size**2 - (i + 0.5 - y) ** 2 - (j + 0.5 - x) ** 2
                if inside > 0 and z + 0.7 * np.sqrt(inside) > heights[i, j]:
                    heights[i, j] = z + 0.7 * np.sqrt(inside)
                    for band in range(3):
                        colours[i, j, band] = own[band] * solid[index, 4]
        y, x = y + z * away_down + _MARGIN, x + z * away_across + _MARGIN
        size *= 1.15
        for i in range(max(int(y - size), 0), min(int(y + size) + 1, len(shading))):
            for j in range(max(int(x - size), 0), min(int(x + size) + 1, len(shading))):
                if (i + 0.5 - y) ** 2 + (j + 0.5 - x) ** 2 < size**2:
                    shading[i, j] = max(shading[i, j], z)


@numba.njit(fastmath=True)
def _shade_walls(heights, shading, pixels, away):
    steps_a_pixel = max(np.hypot(away[0], away[1]), 0.1)
    for index in range(len(pixels)):
        row, col = pixels[index]
        steps = int(heights[row, col] * steps_a_pixel) + 1
        for step in range(steps):
            z = heights[row, col] * (step + 1) / steps
            i, j = int(row + z * away[0]) + _MARGIN, int(col + z * away[1]) + _MARGIN
            if 0 <= i < len(shading) and 0 <= j < len(shading):
                shading[i, j] = max(shading[i, j], z - 1)


@numba.njit(fastmath=True)
def _sunlit(heights, shading, away, depth):
    """The share of the sun that reaches each pixel. It fades over `depth` behind the first leaf in its way."""
    sunlit = np.ones_like(heights)
    for row in range(len(heights)):
        for col in range(len(heights)):
            z = heights[row, col]
            i, j = int(row + 0.5 + z * away[0]) + _MARGIN, int(col + 0.5 + z * away[1]) + _MARGIN
            if 0 <= i < len(shading) and 0 <= j < len(shading) and shading[i, j] > z:
                sunlit[row, col] = np.exp((z - shading[i, j]) / depth) if z else 0.0
    return sunlit
