"""From logged poses to strips and frames on the ground."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from survey.core.errors import InputError
from survey.core.grid import utm_crs
from survey.core.settings import CameraSettings, GroundSettings
from survey.flight.navigation import HEIGHT, LAT, LON, Navigation, pinhole_angles
from survey.scene.raw.geometry import Cameras, Geometry, Ground
from survey.scene.raw.linescan import Strip, line_breaks
from survey.scene.raw.snapshot import Frame

MIN_CLEARANCE_M, MAX_CLEARANCE_M = 0.3, 8000.0
# Lines taken this much lower than the rest are from take-off or landing.
LOW_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Placed:
    """pixel_m: the ground that a pixel covers. lost_lines: those without a usable pose. gaps: breaks in the strip."""

    geometry: Geometry
    pixel_m: float
    clearance_m: float
    lost_lines: int = 0
    gaps: int = 0


def choose_ground(
    folder: Path, captures: Sequence[Navigation], settings: GroundSettings, terrain: Path | None
) -> tuple[Ground, str]:
    """The ground, in the flight's UTM zone, and a sentence on it."""
    poses = np.vstack([capture.poses[:: max(len(capture.poses) // 50, 1)] for capture in captures])
    poses = poses[np.isfinite(poses).all(axis=1)]
    if not len(poses):
        cause = f"its times don't cover the imagery, or it has no position for {captures[0].cube.path.name}"
        raise InputError(
            captures[0].files[-1], cause, "Check that the log is this flight's, and [camera] time_offset_s."
        )
    crs = utm_crs(*poses[len(poses) // 2, [LON, LAT]])
    if all(capture.above_ground for capture in captures):
        return Ground.level(0.0, crs), "Heights are logged above the ground, which is taken to be level."
    if terrain is not None and (settings.dem or settings.elevation_m is None):
        positions = Cameras.from_poses(poses, CameraSettings(), crs).positions
        return Ground.from_terrain(terrain, positions, crs), f"The ground is the terrain model {terrain.name}."
    if settings.elevation_m is None:
        cause = (
            f"the camera flew at a logged height of {np.median(poses[:, HEIGHT]):.1f} m, but the ground's is unknown"
        )
        remedy = 'Add to flight.toml, on the same datum: [ground] elevation_m = 42.0, or dem = "dtm.tif"'
        raise InputError(folder, cause, remedy)
    return Ground.level(settings.elevation_m, crs), f"The ground is level at {settings.elevation_m:g} m."


def place(capture: Navigation, lines: int, camera: CameraSettings, ground: Ground, lift_m: float) -> Placed | None:
    """None if the capture has no usable pose. `lines` is how many of the cube's hold imagery.

    `lift_m` is added to the logged heights.
    """
    mounting, samples = capture.mounting(camera), capture.cube.width
    angles = view_angles(capture, mounting)
    known = np.flatnonzero(np.isfinite(capture.poses[:lines]).all(axis=1))
    if not len(known):
        return None
    poses = capture.poses[known]
    poses[:, HEIGHT] += lift_m + (capture.geoid_m if mounting.height_datum == "ellipsoid" else 0.0)
    cameras = Cameras.from_poses(poses, mounting, ground.sketch_grid.crs)
    if not np.isfinite(cameras.positions).all():
        raise InputError(
            capture.files[-1], "its positions are far from the rest of the flight", "Use this flight's log."
        )
    clearances_m = ground.clearances_m(cameras)
    clearance_m = float(np.median(clearances_m))
    usable = cameras.look_down & (clearances_m > max(MIN_CLEARANCE_M, LOW_SHARE * clearance_m))
    usable &= clearances_m < MAX_CLEARANCE_M
    if not usable.any():
        return None
    tangents = np.tan(angles)
    across_m = clearance_m * abs(tangents[-1] - tangents[0]) / (samples - 1)
    if capture.is_frame:
        right_edge = tangents[-1] * samples / (samples - 1)
        return Placed(Frame.from_camera(cameras, (lines, samples), right_edge, ground), across_m, clearance_m)
    cameras, known = cameras[usable], known[usable]
    steps_m = np.linalg.norm(np.diff(cameras.positions[:, :2], axis=0, prepend=cameras.positions[:1, :2]), axis=1)
    # Without times, only a leap in position shows that lines were dropped.
    leap_m = (2.5 if capture.times_s is None else 20) * max(np.median(steps_m), across_m)
    breaks = line_breaks(known, capture.times_s) | (steps_m > leap_m)
    strip = Strip.of(cameras, known, breaks, angles, ground)
    # Where lines lie further apart than columns, the map keeps the camera's number of pixels.
    pixel_m = max(across_m, np.sqrt(across_m * np.median(steps_m)))
    return Placed(strip, float(pixel_m), clearance_m, lines - len(known), int(breaks.sum())) if strip else None


def view_angles(capture: Navigation, mounting: CameraSettings) -> np.ndarray:
    """Each column's angle to the right of the track, in radians."""
    cube, angles = capture.cube, capture.view_angles
    if mounting.fov_deg is not None:
        angles = pinhole_angles(cube.width, np.tan(np.radians(mounting.fov_deg) / 2))
    if angles is None:
        remedy = "Add the lens's field of view across track to flight.toml, for example: [camera] fov_deg = 36.5"
        raise InputError(cube.path, "nothing says how wide the camera sees", remedy)
    angles = angles * np.sign(angles[-1] - angles[0])
    if cube.width < 2 or not (np.diff(angles) > 0).all() or abs(angles).max() > np.radians(80):
        cause = "its view angles don't run steadily from one side to the other, within 80 degrees of straight down"
        raise InputError(capture.files[-1], cause, "Set [camera] fov_deg in flight.toml.")
    return -angles if mounting.first_column == "right" else angles


def describe_mounting(capture: Navigation, camera: CameraSettings) -> str:
    mounting = capture.mounting(camera)
    angles = view_angles(capture, mounting)
    fov_deg = mounting.fov_deg or np.degrees(np.ptp(angles)) * len(angles) / (len(angles) - 1)
    shown = [f'{key} = "{getattr(mounting, key)}"' for key in ("first_column", "roll_positive", "pitch_positive")]
    if capture.geoid_m:
        shown.append(f'height_datum = "{mounting.height_datum or "sea-level"}"')
    if mounting.boresight_deg and any(mounting.boresight_deg):
        shown.append(f"boresight_deg = {list(mounting.boresight_deg)}")
    return f"The camera is taken as [camera] fov_deg = {fov_deg:.1f}, {', '.join(shown)}."


def other_mountings(capture: Navigation, camera: CameraSettings) -> list[dict[str, object]]:
    """Changes of `[camera]` for the conventions that differ between systems."""
    now = capture.mounting(camera)
    column = {"first_column": "right" if now.first_column == "left" else "left"}
    roll = {"roll_positive": "right-wing-up" if now.roll_positive == "right-wing-down" else "right-wing-down"}
    pitch = {"pitch_positive": "nose-down" if now.pitch_positive == "nose-up" else "nose-up"}
    changes: list[dict[str, object]] = [{**column}, {**roll}, {**pitch}, {**column, **roll}]
    if capture.is_frame:
        roll_deg, pitch_deg, yaw_deg = now.boresight_deg or (0, 0, 0)
        changes += [{"boresight_deg": (roll_deg, pitch_deg, (yaw_deg + turn) % 360)} for turn in (90, 180, 270)]
    return changes
