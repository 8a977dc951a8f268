"""Putting a flight's strips or frames together: placed, checked against each other, aligned and levelled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from pyproj import CRS

from survey.core.bands import Bands
from survey.core.errors import InputError
from survey.core.grid import Grid, Window, utm_crs
from survey.core.notes import Notes, listed
from survey.core.settings import CameraSettings, Settings
from survey.flight.downwelling import Daylight, read_downwelling
from survey.flight.navigation import HEIGHT, Navigation
from survey.scene.base import Scene
from survey.scene.raw.composite import Light, View, ViewMosaic, ViewPixels, covering_grid
from survey.scene.raw.cubes import CalibratedFlight
from survey.scene.raw.geometry import Ground
from survey.scene.raw.mounting import Placed, choose_ground, describe_mounting, other_mountings, place
from survey.scene.raw.snapshot import Frame

# The overlaps need SciPy, which is slow to load, so they are imported where they are used.
if TYPE_CHECKING:
    from survey.scene.raw.overlaps.alignment import Alignment
    from survey.scene.raw.overlaps.reconcile import Change

HEIGHT_ROUNDS = 3
# The share of the flying height by which the overlaps may correct it.
MAX_HEIGHT_ERROR = 0.3
UNCHECKED = "A run also checks, aligns and levels the views where they overlap."


@dataclass(frozen=True, eq=False)
class _Flown:
    """The captures of a flight under one mounting. `lift_m` is added to the logged heights."""

    folder: Path
    captures: Sequence[Navigation]
    calibrated: CalibratedFlight
    daylights: Sequence[Daylight]
    camera: CameraSettings
    ground: Ground
    pixel_m: float | None
    lift_m: float = 0.0

    @cached_property
    def placed(self) -> list[Placed | None]:
        placed = [self._place(index, self.camera, self.lift_m) for index in range(len(self.captures))]
        _refuse_if_mostly_unplaced(self.folder, self.captures, placed)
        return placed

    @cached_property
    def kept(self) -> list[int]:
        return [index for index, one in enumerate(self.placed) if one]

    @property
    def clearance_m(self) -> float:
        return float(np.median([one.clearance_m for one in self.placed if one]))

    @property
    def lift_in_words(self) -> str:
        """Where the ground lies, against where it was said to."""
        return f"{abs(self.lift_m):.1f} m {'lower' if self.lift_m > 0 else 'higher'}"

    @cached_property
    def mosaic(self) -> ViewMosaic:
        views = tuple(self._view(index, one) for index, one in enumerate(self.placed) if one)
        pixel_m = self.pixel_m or float(f"{np.median([one.pixel_m for one in self.placed if one]):.3g}")
        grid = covering_grid(self.folder, views, pixel_m, self.ground.sketch_grid.crs, (0.0, 0.0))
        return ViewMosaic(views, grid, self.calibrated.bands, self.ground)

    def remount(self, change: Change, view: int) -> View | None:
        placed = self._place(self.kept[view], self.camera.model_copy(update=change.camera), self.lift_m + change.lift_m)
        return self._view(self.kept[view], placed) if placed else None

    def _place(self, index: int, camera: CameraSettings, lift_m: float) -> Placed | None:
        return place(self.captures[index], self.calibrated.cubes[index].height, camera, self.ground, lift_m)

    def _view(self, index: int, placed: Placed) -> View:
        cube, days = self.calibrated.cubes[index], self.daylights[index : index + 1]
        lights = tuple(Light(day.rows, day.wavelengths_nm, 1 / day.shares) for day in days)
        return View(self.captures[index].cube.path, cube, (cube.height, cube.width), placed.geometry, lights)


def from_captures(
    folder: Path,
    files: Sequence[Path],
    captures: Sequence[Navigation],
    calibrated: CalibratedFlight,
    terrain: Path | None,
    settings: Settings,
    notes: Notes,
    align: bool,
) -> tuple[ViewMosaic, list[Path]]:
    """Strips or frames that have navigation, and the files that placed and lit them."""
    ground, on_ground = choose_ground(folder, captures, settings.ground, terrain)
    camera = _with_likely_datum(captures[0], settings.camera, ground)
    light_files, daylights = read_downwelling(files, captures) if calibrated.has_one_white else ([], [])
    flown = _Flown(folder, captures, calibrated, daylights, camera, ground, settings.ground.pixel_size_m)
    alignment = None
    if align and len(flown.kept) > 1:
        flown, alignment = _at_true_height(flown, settings)

    notes.assume(describe_mounting(captures[flown.kept[0]], camera))
    notes.assume(f"{on_ground} The camera flew {flown.clearance_m:.1f} m above it.")
    if light_files:
        notes.assume(f"Changes of light are taken out by {listed([path.name for path in light_files], 2)}.")
    if flown.lift_m:
        where = f"{flown.lift_in_words} than that ground"
        notes.assume(f"The overlaps show what was seen to lie {where}, and it is mapped there.")
    _note_losses(captures, flown.placed, notes)
    mosaic = flown.mosaic
    if alignment:
        from survey.scene.raw.overlaps.reconcile import reconcile

        suspects = "[ground] elevation_m, and [camera] fov_deg, time_offset_s and boresight_deg"
        mosaic = reconcile(folder, alignment, settings, notes, calibrated.has_one_white, suspects)
    elif len(flown.kept) > 1:
        notes.assume(UNCHECKED)
    used = [path for capture in captures for path in capture.files] + light_files
    if terrain and ground.terrain:
        used.append(terrain)
    return mosaic, used


def _at_true_height(flown: _Flown, settings: Settings) -> tuple[_Flown, Alignment]:
    """A wrong convention stops the run. A height that is somewhat out, as over a tall canopy, is put right."""
    from survey.scene.raw.overlaps.reconcile import Change, check_mounting, match_overlaps

    first, stated_m = flown.captures[flown.kept[0]], flown.clearance_m
    changes = [Change(camera) for camera in other_mountings(first, flown.camera)]
    # The ground's elevation may be on either of the log's two datums.
    other_datum_m = 0.0 if flown.camera.height_datum else first.geoid_m
    alignment, search_m = match_overlaps(flown.mosaic, settings), settings.overlaps.search_m
    for _ in range(HEIGHT_ROUNDS):
        lifts = [Change(lift_m=other_datum_m)] if other_datum_m and not flown.lift_m else []
        lift_m = check_mounting(
            flown.folder, flown.mosaic, alignment, changes + lifts, flown.clearance_m, flown.remount, search_m
        )
        if lift_m is None:
            break
        flown = replace(flown, lift_m=flown.lift_m + lift_m)
        alignment = match_overlaps(flown.mosaic, settings)
    if min(abs(flown.lift_m), abs(flown.lift_m - other_datum_m)) > MAX_HEIGHT_ERROR * max(stated_m, flown.clearance_m):
        cause = f"its overlaps are misaligned unless the ground is about {flown.lift_in_words} than it is set"
        remedy = "In flight.toml, check [ground] elevation_m or dem, and [camera] fov_deg."
        raise InputError(flown.folder, cause, remedy)
    return flown, alignment


def from_cubes(folder: Path, calibrated: CalibratedFlight, settings: Settings, notes: Notes, align: bool) -> ViewMosaic:
    """Cubes that have a map grid of their own."""
    images = {cube.recording.cube.path: (cube, cube.recording.cube.grid) for cube in calibrated.cubes}
    mosaic = _on_common_grid(folder, images, calibrated.bands)
    return _reconciled(folder, mosaic, settings, notes, align, from_start=calibrated.has_one_white)


def from_parts(
    folder: Path, parts: Mapping[Path, Scene], settings: Settings, notes: Notes, align: bool
) -> ViewMosaic | None:
    """None where the parts only abut, or are tiles that were cut from one mosaic with a margin."""
    scenes = list(parts.values())
    if not _are_separate_views(scenes):
        return None
    mosaic = _on_common_grid(folder, {path: (part, part.grid) for path, part in parts.items()}, scenes[0].bands)
    return _reconciled(folder, mosaic, settings, notes, align, from_start=True)


def _reconciled(
    folder: Path, mosaic: ViewMosaic, settings: Settings, notes: Notes, align: bool, from_start: bool
) -> ViewMosaic:
    if len(mosaic.views) == 1:
        return mosaic
    notes.assume(f"Each pixel comes from the nearest of {len(mosaic.views)} georeferenced views.")
    if not align:
        notes.assume(UNCHECKED)
        return mosaic
    from survey.scene.raw.overlaps.reconcile import match_overlaps, reconcile

    return reconcile(folder, match_overlaps(mosaic, settings), settings, notes, from_start, "their georeferencing")


def _on_common_grid(folder: Path, images: Mapping[Path, tuple[ViewPixels, Grid]], bands: Bands) -> ViewMosaic:
    """On the first image's own lattice where that is in true metres, and otherwise in UTM."""
    first = next(iter(images.values()))[1]
    unit_m = first.mean_pixel_size_m / np.sqrt(abs(first.transform.determinant))
    if CRS(first.crs).is_projected and abs(unit_m - 1) < 0.005:
        crs, origin = first.crs, (first.transform.c, first.transform.f)
        pixel_m = float(np.median([np.sqrt(abs(grid.transform.determinant)) for _, grid in images.values()]))
    else:
        crs, origin, pixel_m = utm_crs(*first.centre_lonlat), (0.0, 0.0), float(f"{first.mean_pixel_size_m:.3g}")
    views = [
        View(path, image, grid.window.shape, Frame.from_image(image, grid, bands, crs))
        for path, (image, grid) in images.items()
    ]
    return ViewMosaic(tuple(views), covering_grid(folder, views, pixel_m, crs, origin), bands, Ground.level(0.0, crs))


def _are_separate_views(parts: Sequence[Scene]) -> bool:
    """Whether the first few overlaps hold different pixels."""
    if any(part.grid.crs != parts[0].grid.crs for part in parts):
        return True
    outlines = shapely.polygons(np.array([part.grid.world_corners for part in parts]))
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    shared = shapely.intersection(outlines[first], outlines[second])
    pixels = np.where(first < second, shapely.area(shared), 0) / abs(parts[0].grid.transform.determinant)
    for index in np.argsort(-pixels)[: min(int((pixels > 250).sum()), 4)]:
        pair = parts[first[index]], parts[second[index]]
        centre = shared[index].centroid
        places = np.array([part.grid.from_world(centre.x, centre.y) for part in pair])
        windows = [Window(row, col, 1, 1).padded(48) for row, col in np.floor(places + 0.25).astype(int).tolist()]
        one, other = (part.read(window, part.bands.colour) for part, window in zip(pair, windows, strict=True))
        both = one.valid & other.valid
        if both.sum() > 100:
            values = one.reflectance()[:, both]
            # Lossy compression alone changes the pixels of a tile's margin by less than this.
            is_picture = one.stored.dtype == np.uint8
            if abs(values - other.reflectance()[:, both]).mean() > (0.04 if is_picture else 0.002) * values.mean():
                return True
    return False


def _with_likely_datum(capture: Navigation, camera: CameraSettings, ground: Ground) -> CameraSettings:
    """Ellipsoidal heights, where only they put the camera above the ground."""
    clearance_m = np.nanmax(capture.poses[:, HEIGHT], initial=-np.inf) - np.median(ground.sketch_m)
    if camera.height_datum is None and clearance_m < 1 < clearance_m + capture.geoid_m:
        return camera.model_copy(update={"height_datum": "ellipsoid"})
    return camera


def _refuse_if_mostly_unplaced(folder: Path, captures: Sequence[Navigation], placed: Sequence[Placed | None]) -> None:
    if placed.count(None) <= len(placed) / 2 and any(placed):
        return
    capture = captures[placed.index(None)]
    heights_m = capture.poses[np.isfinite(capture.poses).all(axis=1), HEIGHT]
    if not len(heights_m):
        cause = f"it has no position for {capture.cube.path.name}"
        raise InputError(capture.files[-1], cause, "Check that the log is this flight's, and [camera] time_offset_s.")
    raise InputError(
        folder,
        f"at its logged height of {np.median(heights_m):.1f} m, the camera is not above the ground and looking down",
        "In flight.toml, check [ground] elevation_m or dem (on the log's datum), and [camera] angle_unit.",
    )


def _note_losses(captures: Sequence[Navigation], placed: Sequence[Placed | None], notes: Notes) -> None:
    if unplaced := [capture.cube.path.name for capture, one in zip(captures, placed, strict=True) if not one]:
        notes.warn(f"Left out, with no usable position or attitude: {listed(unplaced)}.")
    lost, gaps = sum(one.lost_lines for one in placed if one), sum(one.gaps for one in placed if one)
    if gaps or lost > 2 * len(placed):
        notes.warn(
            f"The strips have {gaps:,} gaps, from dropped lines or breaks in the log, and {lost:,} lines have no "
            "usable position. That ground is masked unless another strip saw it."
        )
