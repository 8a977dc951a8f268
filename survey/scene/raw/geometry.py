"""Cameras and the ground below them, level or a terrain model, in a projected CRS.

The aircraft's and the camera's axes are forward, right and down. Positive roll is right wing down, positive pitch
is nose up, and yaw runs clockwise from north.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np
import shapely
from affine import Affine

from survey.core.errors import InputError
from survey.core.grid import LONLAT, Grid, Window, reproject
from survey.core.settings import CameraSettings
from survey.flight.navigation import HEIGHT, LAT, LON, PITCH, ROLL, YAW
from survey.scene.base import Scene
from survey.scene.surface import open_surface, read_heights_m

# Turned further than this from straight down, a camera is banking or on the ground and maps nothing useful.
MAX_TILT = np.radians(40)
_NORTH_EAST_DOWN_TO_WORLD = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
SKETCH_SIDE = 256
MIN_COVERED = 0.8


class Search(NamedTuple):
    """For each pixel of a window on a north-up grid, the best view of it so far, in a form that compiled code takes.

    `xs` is x of each column and `ys` y of each row. The other arrays are (rows, cols).

    A view claims a pixel when its distance from nadir is below `best` and above `floor`, by writing that distance
    to `best`, its own row plus the number it was given to `keys`, and its own column to `cols`.
    """

    xs: np.ndarray
    ys: np.ndarray
    heights_m: np.ndarray
    floor: np.ndarray
    best: np.ndarray
    keys: np.ndarray
    cols: np.ndarray

    @staticmethod
    def centres(grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """`xs` and `ys`."""
        place = grid.transform
        xs = place.c + place.a * (np.arange(window.col, window.col_stop) + 0.5)
        return xs, place.f + place.e * (np.arange(window.row, window.row_stop) + 0.5)

    def clip(self, boxes: np.ndarray) -> np.ndarray:
        """(n, 4) west, south, east and north as first row, row stop, first column and column stop of the arrays."""
        rows, cols = np.searchsorted(-self.ys, -boxes[:, [3, 1]]), np.searchsorted(self.xs, boxes[:, [0, 2]])
        return np.column_stack([rows, cols])


class Geometry(Protocol):
    """How a strip or a frame lies on the ground. Its corrections are given at knots, and linear between them."""

    @property
    def bounds(self) -> np.ndarray:
        """West, south, east and north of all that it could see."""

    @property
    def knot_rows(self) -> np.ndarray: ...

    @property
    def pivot(self) -> np.ndarray | None:
        """x and y that it may turn about, if it may."""

    def nadir_at(self, row: float) -> np.ndarray:
        """x and y under the camera as it took a row."""

    def footprint(self) -> shapely.Geometry: ...

    def locate(self, search: Search, first_key: int) -> None: ...

    def moved(self, shifts_m: np.ndarray, turn: float) -> Geometry:
        """Shifted by (knots, 2) east and north, and turned anticlockwise by a small angle in radians."""


def rotations(angles: np.ndarray) -> np.ndarray:
    """(n, 3, 3) Rz(yaw) Ry(pitch) Rx(roll) from (n, 3) roll, pitch and yaw."""
    (sin_r, sin_p, sin_y), (cos_r, cos_p, cos_y) = np.sin(angles.T, dtype=float), np.cos(angles.T, dtype=float)
    rows = [
        [cos_y * cos_p, cos_y * sin_p * sin_r - sin_y * cos_r, cos_y * sin_p * cos_r + sin_y * sin_r],
        [sin_y * cos_p, sin_y * sin_p * sin_r + cos_y * cos_r, sin_y * sin_p * cos_r - cos_y * sin_r],
        [-sin_p, cos_p * sin_r, cos_p * cos_r],
    ]
    return np.array(rows).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class Cameras:
    """positions: (n, 3) x, y and height. angles: (n, 3) the camera's roll, pitch and yaw from grid north.

    map_scale: the CRS's units to a ground metre.
    """

    positions: np.ndarray
    angles: np.ndarray
    map_scale: float = 1.0

    @classmethod
    def from_poses(cls, poses: np.ndarray, mounting: CameraSettings, crs: str) -> Cameras:
        """From complete logged poses, with the signs, boresight and lever arm of `mounting`."""
        lon, lat = poses[:, LON], poses[:, LAT]
        step_deg = 1e-4
        (x, x_north), (y, y_north) = reproject(LONLAT, crs, [lon, lon], [lat, lat + step_deg])
        true_north = np.arctan2(x_north - x, y_north - y)
        map_scale = np.hypot(x_north - x, y_north - y)[0] / (step_deg * _metres_a_degree_north(lat[0]))
        roll = poses[:, ROLL] * (-1 if mounting.roll_positive == "right-wing-up" else 1)
        pitch = poses[:, PITCH] * (-1 if mounting.pitch_positive == "nose-down" else 1)
        body = rotations(np.column_stack([roll, pitch, poses[:, YAW] + true_north]))
        lever_arms_m = _NORTH_EAST_DOWN_TO_WORLD @ body @ mounting.lever_arm_m
        positions = np.column_stack([x, y, poses[:, HEIGHT]]) + lever_arms_m
        camera = body @ rotations(np.radians([mounting.boresight_deg or (0, 0, 0)]))[0]
        angles = [
            np.arctan2(camera[:, 2, 1], camera[:, 2, 2]),
            -np.arcsin(camera[:, 2, 0].clip(-1, 1)),
            np.unwrap(np.arctan2(camera[:, 1, 0], camera[:, 0, 0])),
        ]
        return cls(positions, np.column_stack(angles).astype(np.float32), float(map_scale))

    def __getitem__(self, chosen: slice | np.ndarray) -> Cameras:
        return Cameras(self.positions[chosen], self.angles[chosen], self.map_scale)

    @property
    def look_down(self) -> np.ndarray:
        return np.cos(self.angles[:, 0]) * np.cos(self.angles[:, 1]) > np.cos(MAX_TILT)

    def axes(self) -> np.ndarray:
        """(n, 3, 3), whose columns are forward, right and down in x, y and height."""
        return _NORTH_EAST_DOWN_TO_WORLD @ rotations(self.angles)

    def rays(self, forward: float, right: float) -> np.ndarray:
        """(n, 3) directions of the pixel with these tangents."""
        return self.axes() @ [forward, right, 1.0] * [self.map_scale, self.map_scale, 1]

    def matrices(self) -> np.ndarray:
        """(n, 3, 4), which turn x, y, height and 1 into metres forward of, right of and below the camera."""
        to_camera = self.axes().transpose(0, 2, 1) / [self.map_scale, self.map_scale, 1]
        offsets = -(to_camera * self.positions[:, None, :]).sum(axis=2, keepdims=True)
        return np.ascontiguousarray(np.concatenate([to_camera, offsets], axis=2))


def _metres_a_degree_north(lat: float) -> float:
    return float(111132.954 - 559.822 * np.cos(np.radians(2 * lat)) + 1.175 * np.cos(np.radians(4 * lat)))


@dataclass(frozen=True, eq=False)
class Ground:
    """`sketch_m` holds coarse heights without holes on `sketch_grid`: one value, for level ground."""

    sketch_m: np.ndarray
    sketch_grid: Grid
    terrain: Scene | None = None

    @classmethod
    def level(cls, elevation_m: float, crs: str) -> Ground:
        return cls(np.array([[elevation_m]]), Grid(1, 1, Affine.identity(), crs))

    @classmethod
    def from_terrain(cls, path: Path, positions: np.ndarray, crs: str) -> Ground:
        """The terrain model under the cameras' (n, 3) positions."""
        terrain = open_surface([path])
        low, high = positions[:, :2].min(axis=0), positions[:, :2].max(axis=0)
        side_m = 1.5 * (high - low).max() + 100
        west, north = (low + high) / 2 + [-side_m / 2, side_m / 2]
        cell_m = side_m / SKETCH_SIDE
        grid = Grid(SKETCH_SIDE, SKETCH_SIDE, Affine(cell_m, 0, west, 0, -cell_m, north), crs)
        pieces = grid.window.split(SKETCH_SIDE // 8, SKETCH_SIDE)
        sketch_m = np.vstack([read_heights_m(terrain, grid, piece) for piece in pieces])
        covered = np.isfinite(cls(sketch_m, grid).heights_at(*positions[:, :2].T)).mean()
        if covered < MIN_COVERED:
            raise InputError(
                path,
                f"this terrain model lies under only {covered:.0%} of the flight",
                "Use one that covers it, or set [ground] elevation_m in flight.toml instead of dem.",
            )
        holes = np.isnan(sketch_m)
        is_hole = holes.view(np.uint8)
        _, nearest = cv2.distanceTransformWithLabels(is_hole, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
        return cls(sketch_m[~holes][nearest - 1], grid, terrain)

    @property
    def margin(self) -> float:
        """How far a footprint from the sketch may be out, as a share of the swath."""
        return 0.01 if self.terrain is None else 0.15

    def heights_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        rows, cols = self.sketch_grid.from_world(x, y)
        last = len(self.sketch_m) - 1
        return self.sketch_m[rows.clip(0, last).astype(int), cols.clip(0, last).astype(int)]

    def heights_m(self, grid: Grid, window: Window) -> np.ndarray:
        """(rows, cols) float32."""
        if self.terrain is None:
            return np.full(window.shape, self.sketch_m[0, 0], np.float32)
        heights_m = np.array(read_heights_m(self.terrain, grid, window), np.float32, order="C")
        rows, cols = np.nonzero(np.isnan(heights_m))
        heights_m[rows, cols] = self.heights_at(*grid.to_world(rows + window.row + 0.5, cols + window.col + 0.5))
        return heights_m

    def clearances_m(self, cameras: Cameras) -> np.ndarray:
        return cameras.positions[:, 2] - self.heights_at(*cameras.positions[:, :2].T)

    def seen_by(self, cameras: Cameras, forward: float, right: float) -> np.ndarray:
        """(n, 2) x and y where the pixel with these tangents meets the ground."""
        rays, points = cameras.rays(forward, right), cameras.positions
        for _ in range(1 if self.terrain is None else 4):
            drop_m = (cameras.positions[:, 2] - self.heights_at(*points[:, :2].T)).clip(min=0)
            # Rays near the horizon are cut short.
            points = cameras.positions + rays * (drop_m / (-rays[:, 2]).clip(min=0.25))[:, None]
        return points[:, :2]
