"""The public flights whose licences allow training, read from the file that `training.pack` wrote."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from survey.plants.teaching.examples import Marked, marks_of, similarity

INLAND_COLS = 3700
# Forest, scrub, village, mangrove and lagoon in the coconut flight, as (row, col, height, width): no palm stands there.
FOREST = (5325, 4370, 175, 170)
PALMLESS = (FOREST, (5715, 150, 100, 130), (4800, 4200, 700, 500), (3600, 4250, 500, 200), (1500, 4450, 900, 380))
VILLAGE = (300, 3050, 6900, 1400)
ESTATES = ("ganoderma_06F", "ganoderma_16R", "ganoderma_16S")


def _unpacked(pack: np.lib.npyio.NpzFile, name: str, **traits: float) -> Marked:
    colour = cv2.imdecode(pack[f"{name}.colour"], cv2.IMREAD_COLOR_RGB)
    masks = cv2.imdecode(pack[f"{name}.masks"], cv2.IMREAD_GRAYSCALE)
    return Marked(colour, masks > 0, masks > 1, marks_of(*pack[f"{name}.plants"].T, **traits))


def _distances_px(flight: Marked) -> np.ndarray:
    """From each pixel to the nearest mark."""
    unmarked = np.ones(flight.valid.shape, np.uint8)
    rows, cols = (flight.marks[axis].astype(int) for axis in ("row", "col"))
    unmarked[rows.clip(0, len(unmarked) - 1), cols.clip(0, unmarked.shape[1] - 1)] = 0
    return cv2.distanceTransform(unmarked, cv2.DIST_L2, 3)


def _open_ground(flight: Marked, clear_px: float, side: int, cols: int) -> list[np.ndarray]:
    """Squares far from any mark that lack the deep shadow which a tree would cast."""
    distances_px, squares = _distances_px(flight), []
    for row in range(0, len(distances_px) - side, side // 2):
        for col in range(0, cols - side, side // 2):
            square = np.s_[row : row + side, col : col + side]
            if flight.valid[square].all() and distances_px[square].min() > clear_px:
                green = flight.colour[square][..., 1]
                if (green < 0.55 * np.median(green)).mean() < 0.006 and 6 < green.std() < 30:
                    squares.append(flight.colour[square])
    return squares


def _tiles(flight: Marked, least_cover: float, most_cover: float) -> list[Marked]:
    """Those of the tiles that a flight is pasted from, of which marked crowns cover such a share."""
    tiles = []
    boxes = cv2.connectedComponentsWithStats(flight.valid.view(np.uint8))[2]
    for col, row, width, height, _ in boxes[1:]:
        marks = flight.marks.copy()
        marks["row"] -= row
        marks["col"] -= col
        marks = marks[(abs(marks["row"] - height / 2) < height / 2) & (abs(marks["col"] - width / 2) < width / 2)]
        crowns = np.zeros((height, width), np.uint8)
        for mark in marks:
            cv2.circle(crowns, (int(mark["col"]), int(mark["row"])), int(mark["radius"]), 1, cv2.FILLED)
        if least_cover <= crowns.mean() <= most_cover:
            box = np.s_[row : row + height, col : col + width]
            tiles.append(Marked(flight.colour[box].copy(), flight.valid[box].copy(), flight.judged[box].copy(), marks))
    return tiles


class RealFlights:
    def __init__(self, path: Path) -> None:
        pack = np.load(path)
        self.mature = _unpacked(pack, "oil_palm_mature", palm=1, fronded=1, precision=0.4)
        self.larch = [_unpacked(pack, f"larch_{stand}", precision=0.5) for stand in (1, 2, 3)]
        self.forest = _unpacked(pack, "forest", precision=0.3)
        self.savanna = _unpacked(pack, "savanna", precision=0.4)

        # The labels are incomplete, mostly by whole parcels: only ground close to a label is taken to be marked.
        coconut = _unpacked(pack, "coconut", palm=1, fronded=1, precision=0.1)
        self.coconut = replace(coconut, judged=_distances_px(coconut) < 60, marks_every_plant=False)

        # Only sick palms are marked here, by boxes much smaller than their crowns.
        self.estates = []
        for name in ESTATES:
            estate = _unpacked(pack, name, palm=1, fronded=1, precision=0.02)
            estate.marks["radius"] *= 1.4
            self.estates.append(replace(estate, judged=_distances_px(estate) < 12))

        self.open_ground = _open_ground(coconut, 12, 80, INLAND_COLS)
        self.dry_ground = [
            *_open_ground(self.savanna, 50, 110, len(self.savanna.valid)),
            *_open_ground(self.forest, 40, 90, len(self.forest.valid)),
        ]
        self.undergrowth = [square for stand in self.larch for square in _open_ground(stand, 25, 80, len(stand.valid))]
        self.canopies = _tiles(self.forest, 0.52, 1)
        self.clearings = [*_tiles(self.forest, 0, 0.15), *_tiles(self.savanna, 0, 0.07)]
        self.open_woods = _tiles(self.forest, 0.1, 0.38)

    def trees(self, random: np.random.Generator) -> Marked:
        return [self.forest, self.forest, self.savanna, *self.larch][random.integers(6)]

    def foliage(self, random: np.random.Generator, side: int) -> np.ndarray:
        """A square of broadleaf canopy, (side, side, 3) about a mean of 1."""
        span = int(random.uniform(20, 80))
        row, col = (
            start + random.integers(length - span) for start, length in zip(FOREST[:2], FOREST[2:], strict=True)
        )
        square = cv2.resize(
            self.coconut.colour[row : row + span, col : col + span], (side, side), interpolation=cv2.INTER_CUBIC
        )
        return (square + 25.0) / (square.mean(axis=(0, 1)) + 25)

    def canopy_pattern(self, random: np.random.Generator, side: int) -> np.ndarray:
        """The fine grain of real crowns, without their outlines: (side, side, 3) about a mean of 1."""
        view = view_of(self.trees(random), random, random.uniform(0.6, 1.2), side)
        colour = view.colour + np.float32(0.1)
        pattern = cv2.pow(colour / cv2.GaussianBlur(colour, (0, 0), 2.5), random.uniform(0.4, 1.3))
        pattern[cv2.erode(view.valid.view(np.uint8), np.ones((13, 13), np.uint8)) == 0] = 1
        return pattern

    def boughs_pattern(self, random: np.random.Generator, side: int, bough_px: float) -> np.ndarray:
        """Real canopy with its sunlit boughs and the clefts between them, (side, side, 3) about a mean of 1."""
        tile = self.canopies[random.integers(len(self.canopies))]
        zoom = bough_px / np.median(tile.marks["radius"])
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        colour = cv2.resize(tile.colour[2:-2, 2:-2], None, fx=zoom, fy=zoom, interpolation=method) + np.float32(5)
        matrix = similarity(*random.uniform(0, len(colour), 2), 1, random.integers(4) * np.pi / 2, False, side)
        colour = cv2.warpAffine(colour, matrix, (side, side), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)
        # Soil shows between the real crowns, and must not lend its hue to a drawn one.
        muting = 0.35 * np.eye(3) + 0.65 / 3
        return cv2.pow(cv2.transform(colour / np.float32(cv2.mean(colour)[:3]), muting), random.uniform(0.5, 1.3))

    def ground_pattern(self, random: np.random.Generator, side: int) -> np.ndarray:
        """Real ground without a tree, (side, side, 3) about a mean of 1."""
        squares = (self.open_ground, self.dry_ground, self.undergrowth)[random.choice(3, p=[0.35, 0.45, 0.2])]
        square = squares[random.integers(len(squares))].astype(np.float32) + 10
        square = cv2.pow(square / square.mean(axis=(0, 1)), random.uniform(0.6, 1.6))
        middle = len(square) / 2
        matrix = similarity(middle, middle, 0.55 * 3.5 ** random.random(), random.uniform(0, 7), False, side)
        return cv2.warpAffine(square, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)

    def palmless(self, random: np.random.Generator, side: int) -> np.ndarray:
        """A square of wild growth or water, (side, side, 3) from 0 to 1."""
        row, col, height, width = PALMLESS[random.choice(len(PALMLESS), p=[0.3, 0.2, 0.3, 0.1, 0.1])]
        span = int(random.uniform(90, min(height, width, 260)))
        row, col = row + random.integers(height - span + 1), col + random.integers(width - span + 1)
        square = self.coconut.colour[row : row + span, col : col + span]
        return cv2.resize(square, (side, side), interpolation=cv2.INTER_CUBIC) / np.float32(255)


def anywhere(flight: Marked, random: np.random.Generator, part: tuple[int, int, int, int] | None = None) -> np.ndarray:
    """The row and column of a valid pixel of the flight, or of a (row, col, height, width) part of it."""
    row, col, height, width = part or (0, 0, *flight.valid.shape)
    while True:
        place = random.integers((row, col), (row + height, col + width))
        if flight.valid[*place]:
            return place


def view_of(
    flight: Marked, random: np.random.Generator, zoom: float, side: int, place: np.ndarray | None = None
) -> Marked:
    """A square around `place` or near one of the marks, turned and stretched at random, with colours from 0 to 1."""
    if place is None:
        mark = flight.marks[random.integers(len(flight.marks))]
        place = np.array([mark["row"], mark["col"]]) + random.uniform(-0.3, 0.3, 2) * side / zoom
    finer = max(round(0.9 / zoom), 1)
    matrix = similarity(*place, zoom * finer, random.uniform(0, 7), False, side * finer)
    stretch = np.exp(random.normal(0, 0.08))
    matrix[1] = matrix[1] * stretch + [0, 0, (1 - stretch) * side * finer / 2]
    view = flight.warped(matrix, side * finer)
    marks = view.marks
    for name in ("row", "col", "radius"):
        marks[name] /= finer
    marks["radius"] *= stretch**0.5
    colour = cv2.resize(view.colour, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
    valid, judged = (mask[finer // 2 :: finer, finer // 2 :: finer].copy() for mask in (view.valid, view.judged))
    return replace(view, colour=colour, valid=valid, judged=judged, marks=marks)
