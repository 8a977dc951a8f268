"""Any sensor's pixels as the colour picture that the network looks at."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from survey.core.bands import Bands
from survey.core.grid import Grid, Window
from survey.plants.detection.network_layout import LATTICE_PX, RELIEF_REACH_PX, colour_levels, encode, relief_of
from survey.scene.base import Patch, Scene
from survey.scene.surface import read_heights_m

_SCREEN_GAMMA = 2.2
# The mean red, green and blue of a plantation, as `levels_of` leaves them.
_PLANTATION_CAST = (0.99, 1.055, 0.95)


@dataclass(frozen=True, eq=False)
class Picture:
    """colour: (rows, cols, 3) float32 red, green and blue as a screen shows them. relief: see `encode`."""

    colour: np.ndarray
    valid: np.ndarray
    relief: np.ndarray | None

    def encoded(self, levels: tuple[float, ...]) -> np.ndarray:
        return encode(cv2.transform(self.colour, np.diag(np.reciprocal(levels))), self.valid, self.relief)


@dataclass(frozen=True, eq=False)
class Pixels:
    """A window's `bands.colour` as stored, and its heights if the flight has a surface model."""

    patch: Patch
    is_reflectance: bool
    heights_m: np.ndarray | None

    @staticmethod
    def read(scene: Scene, surface: Scene | None, window: Window) -> Pixels:
        patch = scene.read(window, scene.bands.colour)
        has_heights = surface is not None and patch.valid.any()
        heights_m = read_heights_m(surface, scene.grid, window) if surface is not None and has_heights else None
        return Pixels(patch, scene.bands.is_reflectance, heights_m)

    def part(self, rows: slice, cols: slice) -> Pixels:
        patch = self.patch.part(rows, cols)
        return Pixels(patch, self.is_reflectance, None if self.heights_m is None else self.heights_m[rows, cols])

    def picture(self, shape: tuple[int, int], pixel_m: float) -> Picture:
        """These pixels resampled to `shape`. Those that are not valid count for nothing in the averages."""
        patch = self.patch
        if patch.valid.all():
            colour = cv2.merge([_resized(plane, shape) for plane in patch.stored])
            valid = np.ones(shape, bool)
        else:
            nothing = patch.stored.dtype.type(0)
            share = _resized(patch.valid, shape)
            valid = share > 0.5
            # Exactly 1 where all is valid, so that such pixels don't depend on what else the window holds.
            share = np.where(valid & (share < 0.999), share, np.float32(1))
            colour = cv2.merge(
                [_resized(np.where(patch.valid, plane, nothing), shape) / share for plane in patch.stored]
            )
        colour = cv2.transform(colour, np.column_stack([np.diag(patch.gain), patch.offset]))
        if self.is_reflectance:
            colour = np.maximum(colour, np.float32(1e-4)) ** np.float32(1 / _SCREEN_GAMMA)
        relief = None if self.heights_m is None else relief_of(_resized(self.heights_m, shape) / np.float32(pixel_m))
        return Picture(colour, valid, relief)


@dataclass(frozen=True)
class Zoom:
    """The network's pixels on a grid: LATTICE_PX of them span whole numbers of the grid's rows and columns.

    Windows that start on that lattice are therefore resampled alike, whatever their size.
    """

    rows: int
    cols: int
    pixel_m: float

    @staticmethod
    def nearest(grid: Grid, pixel_m: float) -> Zoom:
        spans = LATTICE_PX * pixel_m / np.array(grid.pixel_size_m)
        # Averaging whole blocks is several times faster than averaging fractions.
        whole = np.maximum(np.rint(spans / LATTICE_PX), 1) * LATTICE_PX
        rows, cols = np.where(abs(whole / spans - 1) < 0.11, whole, np.maximum(np.rint(spans), 1)).astype(int).tolist()
        return Zoom(rows, cols, grid.mean_pixel_size_m * (rows * cols) ** 0.5 / LATTICE_PX)

    def covering(self, window: Window, halo_px: int) -> Window:
        """The lattice squares that hold a window of the grid and a halo of the network's pixels."""
        return window.covered(self.rows, self.cols).padded(-(-halo_px // LATTICE_PX))

    def read(self, scene: Scene, surface: Scene | None, squares: Window) -> Picture:
        margin = 0 if surface is None else -(-RELIEF_REACH_PX // LATTICE_PX)
        wider = squares.padded(margin)
        window = Window(wider.row * self.rows, wider.col * self.cols, wider.height * self.rows, wider.width * self.cols)
        picture = Pixels.read(scene, surface, window).picture(wider.scaled(LATTICE_PX).shape, self.pixel_m)
        inside = squares.scaled(LATTICE_PX).within(wider.scaled(LATTICE_PX))
        relief = None if picture.relief is None else picture.relief[inside]
        return Picture(picture.colour[inside], picture.valid[inside], relief)


def levels_of(pictures: list[Picture], bands: Bands) -> tuple[float, ...]:
    """What `Picture.encoded` divides by. A false-colour view's own cast says nothing, so all of it is removed."""
    return tuple(colour_levels(_mean_colour(pictures), 0.55 if _has_own_colours(bands) else 1.0).tolist())


def palm_levels_of(pictures: list[Picture], bands: Bands) -> tuple[float, ...]:
    """Every plantation gets the same cast, so that no white balance moves a palm or its outline."""
    cast = _PLANTATION_CAST if _has_own_colours(bands) else 1
    return tuple((colour_levels(_mean_colour(pictures), 1.0) / cast).tolist())


def _mean_colour(pictures: list[Picture]) -> np.ndarray:
    colours = np.concatenate([np.empty((0, 3)), *(picture.colour[picture.valid] for picture in pictures)])
    return colours.mean(axis=0) if len(colours) else np.ones(3)


def _has_own_colours(bands: Bands) -> bool:
    return bands.named("red") is not None and bands.named("green") is not None


def colour_nm(bands: Bands) -> tuple[float, float, float]:
    """The wavelengths that a picture shows as red, green and blue."""
    red, green, blue = (bands.wavelengths_nm[band] for band in bands.colour)
    return red, green, blue


def _resized(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    shrinks = plane.shape[0] >= shape[0] and plane.shape[1] >= shape[1]
    if shrinks and plane.dtype == np.uint8:
        return cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(plane.astype(np.float32, copy=False), shape[::-1], interpolation=method)
