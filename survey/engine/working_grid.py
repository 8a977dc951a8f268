"""The working scene: the few bands and the resolution that finding plants needs, decoded once.

Later stages read it with wide halos, which would otherwise decode the flight several times over.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine
from scipy.spatial import KDTree

from survey.core.bands import NAMED_BANDS_NM, Bands
from survey.core.grid import Grid, Window, reproject
from survey.core.shapes import moved_shapes
from survey.engine.runner import Runner
from survey.engine.tile_store import TileStore
from survey.features.spectra import log_spectra
from survey.features.sums import means
from survey.plants.detection.centres import Centres
from survey.scene.base import Patch, Scene, chunk_shape, read_reduced

# Up to this many bands are all kept, so that colour and multispectral flights are read only once.
MAX_BANDS_KEPT_WHOLE = 6
CELL_WIDTH_PIXELS = 2048
OVERVIEW_SIDE_PIXELS = 1200
SPECK_PIXELS = 16
GROUND_PIXELS = 20_000
CLEAR_RADII = 1.2
LEAST_OPEN_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class WorkingScene:
    """`source`, in blocks of `step` x `step` pixels, kept in `store`."""

    source: Scene
    step: int
    store: TileStore

    @cached_property
    def band_indices(self) -> tuple[int, ...]:
        bands = self.source.bands
        return tuple(range(len(bands))) if len(bands) <= MAX_BANDS_KEPT_WHOLE else bands.view

    @cached_property
    def grid(self) -> Grid:
        return self.source.grid.reduced(self.step)

    @cached_property
    def bands(self) -> Bands:
        return self.source.bands.subset(self.band_indices)

    @cached_property
    def block_shape(self) -> tuple[int, int]:
        # Near square where the file allows, so that a tile's window opens few cells.
        width = min(max(CELL_WIDTH_PIXELS, -(-self.source.block_shape[1] // self.step)), self.grid.width)
        return chunk_shape(self.source, width, len(self.band_indices), self.step)

    @property
    def cells(self) -> list[Window]:
        return list(self.grid.window.split(*self.block_shape))

    @property
    def is_in_lines(self) -> bool:
        """Whether spectra come from a file that is stored in whole lines."""
        source, _ = self.spectra_source()
        return source is not self and source.block_shape[1] >= source.grid.width

    def spectra_source(self) -> tuple[Scene, int]:
        """The cheapest scene with every band, and its pixels to one working pixel."""
        return (self, 1) if len(self.bands) == len(self.source.bands) else (self.source, self.step)

    def is_empty(self, window: Window) -> bool:
        """Quickly tells ground that lies far from anything that was flown."""
        return not self._pieces(window)

    def read(self, window: Window, bands: Sequence[int] | None = None) -> Patch:
        chosen = list(range(len(self.bands)) if bands is None else bands)
        pieces = self._pieces(window)
        if not pieces:
            ones = np.ones(len(chosen), np.float32)
            return Patch(np.zeros((len(chosen), *window.shape), np.uint8), np.zeros(window.shape, bool), ones, 0 * ones)
        first = pieces[0][1]
        if not all(_same_encoding(first, patch) for _, patch in pieces[1:]):
            pieces = [(part, _as_reflectance(patch)) for part, patch in pieces]
            first = pieces[0][1]
        stored, valid = np.zeros((len(chosen), *window.shape), first.stored.dtype), np.zeros(window.shape, bool)
        for part, patch in pieces:
            inside = part.within(window)
            valid[inside] = patch.valid
            for position, band in enumerate(chosen):
                stored[position][inside] = patch.stored[band]
        return Patch(stored, valid, first.gain[chosen], first.offset[chosen])

    def colours_at(self, places: np.ndarray, blur_m: float = 0.0) -> np.ndarray:
        """(3, *places.shape) red, green and blue on about a picture's tone curve, NaN where not valid.

        places: east + north * 1j in metres of the flight's `ground_crs`. Those of one first index lie close together.
        blur_m: the side of the square over which each colour is averaged.
        """
        values = np.full((3, places.size), np.nan, np.float32)
        rows, cols = self._pixels_at(places.reshape(len(places), math.prod(places.shape[1:])))
        height, width = self.block_shape
        inside = np.flatnonzero(self.grid.window.contains(rows, cols))
        across, blur = self.grid.width // width + 1, int(blur_m / self.grid.mean_pixel_size_m) | 1
        cells = rows[inside] // height * across + cols[inside] // width
        for cell in np.flatnonzero(np.bincount(cells)).tolist():
            pixels, corner = inside[cells == cell], (cell // across * height, cell % across * width)
            at = rows[pixels] - corner[0], cols[pixels] - corner[1]
            for _, patch in self._pieces(Window(*corner, height, width)):
                is_valid, is_linear = patch.valid[at], self.bands.is_reflectance or patch.stored.dtype != np.uint8
                for channel, band in zip(values, self.bands.colour, strict=True):
                    stored = _means_at(patch.stored[band], patch.valid, at, blur)
                    level = np.where(is_valid, stored * patch.gain[band] + patch.offset[band], np.nan)
                    channel[pixels] = np.sqrt(level.clip(0, 100)) if is_linear else level
        return values.reshape(3, *places.shape)

    def _pixels_at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and column of each of (groups, n) places. Only a group's first goes through the projection."""
        anchors = places[:, :1] + np.array([0, 1, 1j])
        world = reproject(self.source.grid.ground_crs, self.grid.crs, anchors.real.ravel(), anchors.imag.ravel())
        offsets, pixels = (places - places[:, :1]).astype(np.complex64), []
        for values in self.grid.from_world(*world):
            first, east, north = values.reshape(-1, 3, 1).transpose(1, 0, 2)
            per_metre = (east - first - 1j * (north - first)).astype(np.complex64)
            pixels.append(np.floor(first + (offsets * per_metre).real).astype(np.int32).ravel())
        return pixels[0], pixels[1]

    def _pieces(self, window: Window) -> list[tuple[Window, Patch]]:
        rows, cols = self.block_shape
        pieces, on_grid = [], window.intersection(self.grid.window)
        for part in () if on_grid.is_empty else on_grid.split(rows, cols):
            cell = Window(part.row // rows * rows, part.col // cols * cols, rows, cols).intersection(self.grid.window)
            if arrays := self.store.load(cell):
                inside = part.within(cell)
                valid = arrays["valid"][inside] if "valid" in arrays else np.broadcast_to(True, part.shape)
                pieces.append((part, Patch(arrays["stored"][:, *inside], valid, arrays["gain"], arrays["offset"])))
        return pieces


@dataclass(frozen=True, eq=False)
class Overview:
    """Every `stride`-th pixel of the working scene: (bands, rows, cols) reflectance, and validity."""

    values: np.ndarray
    valid: np.ndarray
    stride: int

    def flown(self, grid: Grid) -> shapely.Geometry:
        """The ground with valid pixels, in the CRS of the working `grid`."""
        valid = self.valid.astype(np.uint8)
        if valid.size > SPECK_PIXELS:
            valid = rasterio.features.sieve(valid, SPECK_PIXELS)
        shapes = rasterio.features.shapes(valid, valid > 0, transform=Affine.scale(self.stride))
        outline = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])
        outline = shapely.make_valid(outline.simplify(self.stride)) & shapely.box(0, 0, grid.width, grid.height)
        return moved_shapes(shapely.buffer(outline, 0), grid.transform)

    def open_ground(self, plants: Centres, working: WorkingScene) -> dict[str, float] | None:
        """The geometric mean of each named band well clear of every crown; None under a closed canopy."""
        stride = int(np.sqrt(self.valid.size / GROUND_PIXELS)) + 1
        rows, cols = np.nonzero(self.valid[::stride, ::stride])
        if not len(plants) or not len(rows):
            return None
        pixels = np.column_stack([rows, cols]) * stride
        distances, nearest = KDTree(np.column_stack([plants.rows, plants.cols])).query(pixels * self.stride)
        is_open = distances * working.grid.mean_pixel_size_m > CLEAR_RADII * plants.radii_m[nearest]
        if is_open.mean() < LEAST_OPEN_SHARE:
            return None
        # A median would jump between soil and grass as the cloud moves.
        levels = np.exp(log_spectra(self.values[:, *pixels[is_open].T].T).mean(axis=0))
        named = {name: working.bands.named(name) for name in NAMED_BANDS_NM}
        return {name: float(levels[band]) for name, band in named.items() if band is not None}

    def mean_spectra(self, areas: np.ndarray, grid: Grid) -> np.ndarray:
        """(areas, bands) over all valid ground in each area, planted or not; NaN where there is none."""
        numbered = [(area, number) for number, area in enumerate(areas, 1) if not area.is_empty][::-1]
        transform = grid.reduced(self.stride).transform
        labels = rasterio.features.rasterize(numbered, self.valid.shape, transform=transform, dtype="int32")[self.valid]
        planes = [*(plane[self.valid] for plane in self.values), None]
        return means(np.column_stack([np.bincount(labels, plane, len(areas) + 1)[1:] for plane in planes]))


def fill(working: WorkingScene, runner: Runner) -> Overview:
    """Read the flight into the working scene."""
    stride, cells = _overview_stride(working.grid), working.cells
    shape = working.grid.reduced(stride).window.shape
    values, valid = np.zeros((len(working.bands), *shape), np.float32), np.zeros(shape, bool)
    for cell, patch in zip(cells, runner.map("read", _fill_cell, working, cells), strict=True):
        place = Window(-(-cell.row // stride), -(-cell.col // stride), *patch.valid.shape).within(Window(0, 0, *shape))
        values[:, *place], valid[place] = patch.reflectance(), patch.valid
    return Overview(values, valid, stride)


def _overview_stride(grid: Grid) -> int:
    return int(np.ceil(np.sqrt(grid.height * grid.width) / OVERVIEW_SIDE_PIXELS))


def _fill_cell(working: WorkingScene, cell: Window) -> Patch:
    if working.store.has(cell):
        patch = working.read(cell)
    else:
        patch = read_reduced(working.source, cell, working.band_indices, working.step)
        arrays = {"stored": patch.stored, "gain": patch.gain, "offset": patch.offset}
        if not patch.valid.all():
            arrays = arrays | {"valid": patch.valid} if patch.valid.any() else {}
        working.store.save(cell, arrays)
    stride = _overview_stride(working.grid)
    sparse = np.s_[-cell.row % stride :: stride, -cell.col % stride :: stride]
    return Patch(patch.stored[:, *sparse].copy(), patch.valid[sparse].copy(), patch.gain, patch.offset)


def _means_at(plane: np.ndarray, valid: np.ndarray, at: tuple[np.ndarray, np.ndarray], side: int) -> np.ndarray:
    """Of the valid pixels in a square around each pixel that is asked for. A wide square is sampled thinly."""
    if side == 1:
        return plane[at]
    stride = max(side // 4, 1)
    first_row = max(at[0].min() - side, 0) // stride * stride
    needed, square = np.s_[first_row : at[0].max() + side : stride, ::stride], (side // stride | 1,) * 2
    plane, valid, thinned = plane[needed], valid[needed], ((at[0] - first_row) // stride, at[1] // stride)
    if valid.all():
        return cv2.blur(plane.astype(np.float32), square)[thinned]
    total, count = (cv2.blur(each.astype(np.float32), square)[thinned] for each in (np.where(valid, plane, 0), valid))
    return np.where(count > 0.01, total / count.clip(0.01), np.nan)


def _same_encoding(one: Patch, other: Patch) -> bool:
    same_scale = np.array_equal(one.gain, other.gain) and np.array_equal(one.offset, other.offset)
    return same_scale and one.stored.dtype == other.stored.dtype


def _as_reflectance(patch: Patch) -> Patch:
    return Patch(patch.reflectance(), patch.valid, np.ones_like(patch.gain), np.zeros_like(patch.offset))
