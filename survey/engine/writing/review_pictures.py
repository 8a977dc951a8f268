"""The pictures of the review page: this flight's own pixels, and the same ground in the earlier flight's output."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np
import shapely
import shapely.affinity
from affine import Affine

from survey.core.errors import InputError
from survey.core.grid import Grid, Window, reproject
from survey.engine.crops import TilePixels
from survey.engine.screen_colours import ScreenColours
from survey.engine.writing.stored_picture import StoredPicture, for_pictures
from survey.field.review.cards import Review
from survey.field.review.earlier import places_then
from survey.field.store import EarlierPicture
from survey.outputs.review_page import CardPictures, Cutout
from survey.scene.base import Patch, Scene, chunk_shape, read_reduced

# Only a unit too large for this is reduced.
MAX_SIDE_PIXELS = 512
# In widths of the usual unit. Fine imagery gets the least, since each pixel costs time and adds to the page.
SIDE_RANGE, LEAST_MARGIN = (1.5, 2.0), 0.12
_AMPLE_SIDE_PIXELS = 256
_NOT_FLOWN_GREY = 110
_JPEG_QUALITY = 85
# Up to this side each pixel keeps its own colour. In a larger picture nobody would see it.
_COARSE_SIDE_PIXELS = 128


@dataclass(frozen=True, eq=False)
class _Squares:
    """North-up squares of ground, in metres of `ground_crs`."""

    centres_m: np.ndarray
    sides_m: np.ndarray
    ground_crs: str

    def steps(self, grid: Grid) -> np.ndarray:
        """How many of the grid's pixels make one of each picture's, along a side."""
        return np.ceil(self.sides_m / grid.mean_pixel_size_m / MAX_SIDE_PIXELS - 1e-6).astype(int)

    def windows(self, chosen: np.ndarray, grid: Grid) -> dict[int, Window]:
        offsets = np.array([(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)])
        corners_m = self.centres_m[chosen, None] + self.sides_m[chosen, None, None] * offsets
        pixels = np.array(grid.from_world(*reproject(self.ground_crs, grid.crs, *corners_m.T)))
        first, stop = np.floor(pixels.min(axis=1)).astype(int), np.ceil(pixels.max(axis=1)).astype(int)
        boxes = np.vstack([first, stop - first]).T.tolist()
        return {square: Window(*box) for square, box in zip(chosen.tolist(), boxes, strict=True)}

    def placements(self, windows: dict[int, Window], grid: Grid) -> dict[int, Affine]:
        """From each window's pixels to metres east and north of its square's centre."""
        rows, cols = np.array([(window.row, window.col) for window in windows.values()]).T[..., None]
        world = grid.to_world(rows + np.array([0, 0, 1]), cols + np.array([0, 1, 0]))
        points_m = np.dstack(reproject(grid.crs, self.ground_crs, *world)) - self.centres_m[list(windows), None]
        return {
            square: Affine(*np.column_stack([along - corner, down - corner, corner]).ravel())
            for square, (corner, along, down) in zip(windows, points_m, strict=True)
        }


def review_pictures(pixels: TilePixels, review: Review) -> list[CardPictures]:
    """One for each card."""
    units, working = pixels.units, pixels.job.working
    if review.cards.empty:
        return []
    shapes = units.outlines_m(review.cards["plant"].to_numpy())
    outlines = shapely.convex_hull(shapes) if units.are_plants else shapes
    usual_width_m = 2 * np.sqrt(units.table["area_m2"].median() / np.pi)
    squares = _squares_around(outlines, usual_width_m, units.grid)

    # The working scene is much quicker to read, and often has all the pixels that a picture can show.
    is_fine_enough = squares.steps(units.grid) >= working.step
    colours = pixels.screen_colours
    now = _cut(working, colours, squares, is_fine_enough)
    if not is_fine_enough.all():
        now |= _cut(for_pictures(working.source), colours, squares, ~is_fine_enough)
    then = {} if review.earlier is None else _cut_earlier(review.earlier, squares, units.grid)
    pictures = []
    for card, outline in enumerate(outlines):
        centred = shapely.affinity.translate(outline, *-squares.centres_m[card])
        pictures.append(CardPictures(float(squares.sides_m[card]), centred, now[card], then.get(card)))
    return pictures


def _squares_around(outlines: np.ndarray, usual_width_m: float, grid: Grid) -> _Squares:
    """All of one size where they can be, so that a stunted plant looks small. Surroundings give way before detail."""
    low_m, high_m = np.hsplit(shapely.bounds(outlines), 2)
    least_m = (high_m - low_m).max(axis=1) + 2 * LEAST_MARGIN * usual_width_m
    full_detail_m = MAX_SIDE_PIXELS * grid.mean_pixel_size_m
    most_m = np.ceil(np.maximum(least_m, usual_width_m) / full_detail_m) * full_detail_m
    wanted_m = np.clip(_AMPLE_SIDE_PIXELS * grid.mean_pixel_size_m, *np.multiply(SIDE_RANGE, usual_width_m))
    return _Squares((low_m + high_m) / 2, np.clip(wanted_m, least_m, most_m), grid.ground_crs)


def _cut_earlier(earlier: EarlierPicture, squares: _Squares, grid: Grid) -> dict[int, Cutout]:
    """Nothing if that picture is damaged, which is no reason to stop this flight."""
    moved = _Squares(places_then(earlier, squares.centres_m, grid), squares.sides_m, squares.ground_crs)
    try:
        scene = StoredPicture.open(earlier.path)
        return _cut(scene, ScreenColours(1.0, is_reflectance=False), moved, np.ones(len(moved.sides_m), bool))
    except InputError:
        return {}


def _cut(scene: Scene, colours: ScreenColours, squares: _Squares, is_wanted: np.ndarray) -> dict[int, Cutout]:
    cutouts, steps = {}, squares.steps(scene.grid)
    for step in np.unique(steps[is_wanted]).tolist():
        grid = scene.grid.reduced(step)
        windows = squares.windows(np.flatnonzero(is_wanted & (steps == step)), grid)
        placements = squares.placements(windows, grid)
        for square, picture in _pictures(scene, step, windows, colours):
            cutouts[square] = Cutout(_jpeg(picture), windows[square].shape, placements[square])
    return cutouts


def _jpeg(picture: np.ndarray) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
    if len(picture) <= _COARSE_SIDE_PIXELS:
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", picture, options)[1].tobytes()


def _pictures(
    scene: Scene, step: int, windows: dict[int, Window], colours: ScreenColours
) -> Iterator[tuple[int, np.ndarray]]:
    """Goes once through the scene, so that no part of a file is decoded twice. Gives each picture when it is whole."""
    whole = scene.grid.reduced(step).window
    height, width = chunk_shape(scene, whole.width, 3, step)
    parts_by_chunk: dict[tuple[int, int], dict[int, Window]] = {}
    parts_left = dict.fromkeys(windows, 0)
    for square, window in windows.items():
        inside = window.intersection(whole)
        for part in () if inside.is_empty else inside.split(height, width):
            parts_by_chunk.setdefault((part.row // height, part.col // width), {})[square] = part
            parts_left[square] += 1

    begun: dict[int, np.ndarray] = {}
    for _, parts in sorted(parts_by_chunk.items()):
        for square, patch in _read_parts(scene, step, parts):
            if square not in begun:
                begun[square] = np.empty((*windows[square].shape, 3), np.uint8)
                begun[square].fill(_NOT_FLOWN_GREY)
            piece = begun[square][parts[square].within(windows[square])]
            piece[:] = colours.of(patch)
            if not patch.valid.all():
                piece[~patch.valid] = _NOT_FLOWN_GREY
            parts_left[square] -= 1
            if not parts_left[square]:
                yield square, begun.pop(square)


def _read_parts(scene: Scene, step: int, parts: dict[int, Window]) -> Iterator[tuple[int, Patch]]:
    """Blue, green and red. Parts that lie in the same or neighbouring blocks of the file are read together."""
    block_width, runs, last_block = scene.block_shape[1], [], -2
    for square, part in sorted(parts.items(), key=lambda item: item[1].col):
        if part.col * step // block_width > last_block + 1:
            runs.append([square])
        else:
            runs[-1].append(square)
        last_block = max(last_block, (part.col_stop * step - 1) // block_width)
    for run in runs:
        union = reduce(Window.union, (parts[square] for square in run))
        patch = read_reduced(scene, union, scene.bands.colour[::-1], step)
        yield from ((square, patch.part(*parts[square].within(union))) for square in run)
