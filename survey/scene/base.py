"""The scene: what every sensor looks like to the rest of the product."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import cv2
import numpy as np

from survey.core.bands import Bands
from survey.core.grid import Grid, Window

CHUNK_VALUES = 8_000_000
# Steps of the plastic number's sequence, whose points cover a rectangle evenly however many are taken.
_SPREAD_STEPS = np.array([0.7548776662466927, 0.5698402909980532])

# What makes a mosaic's values reflectance. `gains` are ENVI's, which are meant for radiance.
ScaleSource = Literal["stated", "guessed", "gains", "brightness"]


@dataclass(frozen=True, eq=False)
class Patch:
    """The pixels of one window. Reflectance is `stored * gain + offset`.

    Values stay as stored so that sums and averages need no float copy of a large cube.

    stored: (bands, rows, cols) of uint8, uint16, int16 or float32, in native byte order and any memory layout.
        Arbitrary, perhaps NaN, where not valid.
    valid: (rows, cols) bool.
    gain, offset: (bands,) float32.
    """

    stored: np.ndarray
    valid: np.ndarray
    gain: np.ndarray
    offset: np.ndarray

    def part(self, rows: slice, cols: slice) -> "Patch":
        return Patch(self.stored[:, rows, cols], self.valid[rows, cols], self.gain, self.offset)

    def reflectance(self, empty: float = 0.0) -> np.ndarray:
        """(bands, rows, cols) float32, and `empty` where not valid."""
        values = np.multiply(self.stored, self.gain[:, None, None], dtype=np.float32, order="C")
        if self.offset.any():
            values += self.offset[:, None, None]
        if not self.valid.all():
            np.copyto(values, empty, where=~self.valid)
        return values


class Scene(Protocol):
    """A small, picklable description of imagery on a grid, which any thread or worker can read."""

    @property
    def grid(self) -> Grid: ...

    @property
    def bands(self) -> Bands: ...

    @property
    def block_shape(self) -> tuple[int, int]:
        """Rows and columns of the unit that is cheapest to read, such as a tile or one whole line."""

    def read(self, window: Window, bands: Sequence[int] | None = None) -> Patch:
        """The given bands, in the given order. Pixels outside the grid are not valid."""


@dataclass(frozen=True)
class Basis:
    """What a mosaic's bands and scale rest on, so that a check can tell what would put them right.

    stored_nm: the centres in the file's order. has_names: its bands have names, which a list cannot put in order.
    is_colour: nothing says more than that it is a colour picture.
    camera_filter: that of the camera which such a picture's files name.
    """

    stored_nm: tuple[float, ...] = ()
    has_names: bool = False
    is_colour: bool = False
    scale_source: ScaleSource = "stated"
    camera_filter: str | None = None


@dataclass(frozen=True, eq=False)
class OpenedImagery:
    """`files` are all that shape the scene's pixels, and `kind` says to the user what they are."""

    scene: Scene
    files: Sequence[Path]
    kind: str
    date: datetime.date | None
    basis: Basis = Basis()


def spread_shares(count: int) -> np.ndarray:
    """(count, 2) places in a square of side 1, from its middle on."""
    return (0.5 + np.arange(count)[:, None] * _SPREAD_STEPS) % 1


def chunk_shape(scene: Scene, width: int, band_count: int, step: int = 1) -> tuple[int, int]:
    """Rows and columns, in units of `step` pixels, of reads that suit the scene's layout and stay small."""
    block_rows, block_cols = scene.block_shape
    blocks = max(CHUNK_VALUES // (band_count * block_rows * min(block_cols, width * step)), 1)
    across = min(blocks, -(-width * step // block_cols))
    return -(-block_rows * (blocks // across) // step), -(-block_cols * across // step)


def chunks(scene: Scene, window: Window, band_count: int, step: int = 1) -> Iterator[Window]:
    """A window of `scene.grid.reduced(step)`, cut into reads of `chunk_shape`."""
    return window.split(*chunk_shape(scene, window.width, band_count, step))


def read_reduced(scene: Scene, window: Window, bands: Sequence[int] | None, step: int) -> Patch:
    """A window of `scene.grid.reduced(step)`. Each pixel is its block's mean, and valid if all of the block is."""
    if step == 1:
        return scene.read(window, bands)
    band_count = len(scene.bands if bands is None else bands)
    stored, valid = None, np.ones(window.shape, bool)
    for chunk in chunks(scene, window, band_count, step):
        patch = scene.read(chunk.scaled(step), bands)
        if stored is None:
            stored = np.empty((band_count, *window.shape), patch.stored.dtype)
        inside = chunk.within(window)
        for band, plane in enumerate(patch.stored):
            stored[band][inside] = cv2.resize(plane, chunk.shape[::-1], interpolation=cv2.INTER_AREA)
        if not patch.valid.all():
            is_valid = np.ascontiguousarray(patch.valid).view(np.uint8)
            valid[inside] = cv2.erode(is_valid, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
    assert stored is not None
    return Patch(stored, valid, patch.gain, patch.offset)
