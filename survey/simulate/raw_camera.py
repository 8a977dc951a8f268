"""A simulated camera in flight: where it goes, and the counts that it records.

Rays are cast forward from the camera, the opposite way to how flights are read, and share no code with that.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pyproj import Proj

from survey.core.grid import Window
from survey.simulate.field import CORNER, CRS, Field

GROUND_M = 42.0
FOV_DEG = 30.0
LINE_RATE, LOG_RATE = 100.0, 80.0
WHITE_REFLECTANCE, WHITE_EXPOSURE_MS, EXPOSURE_MS = 0.95, 4.0, 5.0
FULL_SCALE = 4095


@dataclass(frozen=True)
class RawSpec:
    """camera: the folder's layout. `headwall` has its log in the first, second or third `log_layout`.

    samples: pixels across track. overlap: the share that neighbouring strips or frames have in common.
    heading_deg: of the first pass, from grid north. wobble_deg: how far the aircraft rolls, pitches and yaws.
    offset_m: how far apart the logged positions put neighbouring strips or frames.
    dimming: the share of light lost in every second strip or frame. noise: in counts.
    shift_m: moves the site east and north, within its UTM zone.
    """

    camera: str = "resonon"
    samples: int = 320
    bands: int = 125
    pixel_size_m: float = 0.1
    overlap: float = 0.35
    heading_deg: float = 0.0
    wobble_deg: float = 1.5
    offset_m: float = 0.0
    dimming: float = 0.0
    noise: float = 4.0
    log_layout: int = 1
    shift_m: tuple[float, float] = (0.0, 0.0)
    seed: int = 0

    @property
    def wavelengths_nm(self) -> list[float]:
        return np.linspace(450, 950, self.bands).round(2).tolist()

    @property
    def focal_pixels(self) -> float:
        return float(self.samples / 2 / np.tan(np.radians(FOV_DEG / 2)))


@dataclass(frozen=True)
class Pass:
    """A straight line over the field at one pixel a scan line. Places are metres east and north of its corner."""

    spec: RawSpec
    number: int
    start_m: np.ndarray
    heading: float
    lines: int

    def poses(self, seconds: np.ndarray) -> np.ndarray:
        """East, north, height above the ground, roll, pitch, and yaw from grid north, in radians."""
        random = np.random.default_rng([self.spec.seed, 7, self.number])
        periods_s, phases = random.uniform(1.5, 4, (2, 5, 1)), random.uniform(0, 2 * np.pi, (2, 5, 1))
        roll, pitch, yaw, sway, heave = (np.sin(2 * np.pi * seconds / periods_s + phases)).mean(axis=0)
        ahead = np.array([np.sin(self.heading), np.cos(self.heading)])
        places = self.start_m + np.outer(seconds * LINE_RATE * self.spec.pixel_size_m, ahead)
        places += np.outer(sway * self.spec.pixel_size_m * 2, [ahead[1], -ahead[0]])
        height_m = self.spec.focal_pixels * self.spec.pixel_size_m * (1 + 0.005 * heave)
        wobble = np.radians(self.spec.wobble_deg)
        return np.column_stack([places, height_m, wobble * roll, 0.5 * wobble * pitch, self.heading + wobble * yaw])

    def logged(self, seconds: np.ndarray, view: int) -> np.ndarray:
        """Longitude, latitude, height, roll, pitch and true heading, in degrees, with the receiver's error."""
        poses, projection = self.poses(seconds), Proj(CRS)
        error_m = self.spec.offset_m / 2 * (-1) ** view * np.array([0.8, 0.6])
        x, y = (poses[:, :2] + CORNER + self.spec.shift_m + error_m).T
        lon, lat = projection(x, y, inverse=True)
        angles = np.degrees(poses[:, 3:])
        angles[:, 2] = (angles[:, 2] + projection.get_factors(lon, lat).meridian_convergence) % 360
        return np.column_stack([lon, lat, poses[:, 2] + GROUND_M, angles])


def plan_passes(field: Field, spec: RawSpec) -> list[Pass]:
    """Back and forth over the whole field."""
    heading = np.radians(spec.heading_deg)
    ahead, right = np.array([np.sin(heading), np.cos(heading)]), np.array([np.cos(heading), -np.sin(heading)])
    size_m = np.array([field.spec.width_m, field.spec.height_m])
    swath_m = spec.samples * spec.pixel_size_m
    length_m, width_m = abs(ahead) @ size_m + 0.1 * swath_m, abs(right) @ size_m + 0.1 * swath_m
    spacing_m = swath_m * (1 - spec.overlap)
    count = max(int(np.ceil((width_m - swath_m) / spacing_m)), 0) + 1
    passes = []
    for number in range(count):
        middle = size_m * [0.5, -0.5] + right * spacing_m * (number - (count - 1) / 2)
        start_m = middle - (-1) ** number * ahead * length_m / 2
        passes.append(Pass(spec, number, start_m, heading + np.pi * (number % 2), round(length_m / spec.pixel_size_m)))
    return passes


class Sensor:
    """A detector of `rows` by `spec.samples`, with vignetting, striping and a dark level of its own."""

    def __init__(self, field: Field, spec: RawSpec, rows: int) -> None:
        self.field, self.spec, self.random = field, spec, np.random.default_rng([spec.seed, 8])
        self.forward = ((rows / 2 - 0.5 - np.arange(rows)) / spec.focal_pixels)[:, None]
        self.right = (np.arange(spec.samples) + 0.5 - spec.samples / 2) / spec.focal_pixels
        shape = (spec.bands, rows, spec.samples)
        sensitivity = 0.3 + 0.7 * np.exp(-np.square((np.array(spec.wavelengths_nm) - 640) / 260))
        vignetting = 1 - 2.2 * (np.square(self.forward) + np.square(self.right))
        striping = 1 + 0.03 * self.random.standard_normal(shape).clip(-3, 3)
        self.counts_a_ms = (780 * sensitivity[:, None, None] * vignetting * striping).astype(np.float32)
        self.dark = self.random.uniform(90, 120, shape).astype(np.float32)

    def reference(self, reflectance: float, lines: int) -> np.ndarray:
        """(bands, lines, samples) counts from an even surface."""
        return self._counts(np.full((self.spec.bands, lines, self.spec.samples), reflectance * WHITE_EXPOSURE_MS, "f4"))

    def record(self, poses: np.ndarray, view: int) -> Iterator[np.ndarray]:
        """(bands, lines, samples) counts, a few lines at a time; or the one frame."""
        light = EXPOSURE_MS * (1 - self.spec.dimming * (view % 2))
        for start in range(0, len(poses), 128):
            yield self._counts(self._reflectance(poses[start : start + 128]) * np.float32(light))

    def _reflectance(self, poses: np.ndarray) -> np.ndarray:
        east, north, height, roll, pitch, yaw = poses.T[:, :, None]
        right, down = self.right * np.cos(roll) - np.sin(roll), self.right * np.sin(roll) + np.cos(roll)
        ahead = self.forward * np.cos(pitch) + down * np.sin(pitch)
        reach = height / (down * np.cos(pitch) - self.forward * np.sin(pitch))
        pixel_m = self.spec.pixel_size_m
        cols = np.floor((east + reach * (ahead * np.sin(yaw) + right * np.cos(yaw))) / pixel_m).astype(int)
        rows = np.floor(-(north + reach * (ahead * np.cos(yaw) - right * np.sin(yaw))) / pixel_m).astype(int)
        window = Window(int(rows.min()), int(cols.min()), int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1)
        ground = self.field.render(window, pixel_m, self.spec.wavelengths_nm).reshape(self.spec.bands, -1)
        return ground.take((rows - window.row) * window.width + cols - window.col, axis=1)

    def _counts(self, exposed: np.ndarray) -> np.ndarray:
        exposed *= self.counts_a_ms
        exposed += self.dark
        exposed += self.random.standard_normal(exposed.shape, np.float32) * np.float32(self.spec.noise)
        return np.rint(exposed, out=exposed).clip(0, FULL_SCALE).astype("<u2")
