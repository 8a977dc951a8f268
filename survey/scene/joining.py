"""Putting a flight's strips or frames together: placed, checked against each other, aligned and levelled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from survey.core.bands import Bands
from survey.core.errors import InputError
from survey.core.grid import Grid, Window
from survey.flight.downwelling import read_downwelling
from survey.flight.navigation import HEIGHT, Navigation
from survey.flight.settings import CameraSettings, Settings
from survey.flight.text import listed
from survey.scene.base import Scene
from survey.scene.geometry import utm_crs
from survey.scene.ground import Ground
from survey.scene.mounting import Placed, choose_ground, describe_mounting, other_mountings, place
from survey.scene.radiometry import CalibratedFlight
from survey.scene.snapshot import Frame
from survey.scene.views import Image, Light, View, ViewMosaic, covering_grid

UNCHECKED = "A run also checks, aligns and levels the views where they overlap."


@dataclass(frozen=True, eq=False)
class Assembly:
    scene: ViewMosaic
    assumptions: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def from_captures(
    folder: Path,
    files: Sequence[Path],
    captures: Sequence[Navigation],
    calibrated: CalibratedFlight,
    terrain: Path | None,
    settings: Settings,
    align: bool,
) -> Assembly:
    """Strips or frames that have navigation."""
    ground, on_ground = choose_ground(folder, captures, settings.ground, terrain)
    camera = _with_likely_datum(captures[0], settings.camera, ground)
    light_files, daylights = read_downwelling(files, captures) if calibrated.has_one_white else ([], [])
    placed = [
        place(capture, cube.height, camera, ground) for capture, cube in zip(captures, calibrated.cubes, strict=True)
    ]
    views, flown = [], []
    for index, (cube, one) in enumerate(zip(calibrated.cubes, placed, strict=True)):
        if one is not None:
            lights = [Light(day.rows, day.wavelengths_nm, 1 / day.shares) for day in daylights[index : index + 1]]
            views.append(
                View(captures[index].cube.data_path, cube, (cube.height, cube.width), one.geometry, (*lights,))
            )
            flown.append(captures[index])
    _refuse_if_mostly_unplaced(folder, captures, placed)
    pixel_m = settings.ground.pixel_size_m or float(f"{np.median([one.pixel_m for one in placed if one]):.3g}")
    grid = covering_grid(folder, views, pixel_m, ground.sketch_grid.crs, (0.0, 0.0))
    mosaic, checked = ViewMosaic(tuple(views), grid, calibrated.bands, ground), [UNCHECKED] * (len(views) > 1)
    if align and len(views) > 1:

        def remounted(change: Mapping[str, object], index: int) -> View | None:
            again = place(flown[index], views[index].shape[0], camera.model_copy(update=change), ground)
            return again and replace(views[index], geometry=again.geometry)

        from survey.scene.overlaps import BetterMountingError, reconcile

        try:
            from_start = calibrated.has_one_white and not daylights
            mosaic, checked = reconcile(
                folder, mosaic, settings, from_start, other_mountings(flown[0], camera), remounted
            )
        except BetterMountingError as better:
            # The ground's elevation may be on either of the log's two datums, and only the overlaps can tell.
            if "height_datum" not in better.change or settings.camera.height_datum:
                raise better.as_input_error(folder) from None
            settled = settings.model_copy(update={"camera": camera.model_copy(update=better.change)})
            return from_captures(folder, files, captures, calibrated, terrain, settled, align)
    clearance_m = np.median([one.clearance_m for one in placed if one])
    assumptions = [
        *dict.fromkeys(sentence for capture in captures for sentence in capture.assumptions),
        describe_mounting(flown[0], camera),
        f"{on_ground} The camera flew {clearance_m:.1f} m above it.",
        *[f"Changes of light are taken out by {listed([path.name for path in light_files], 2)}."] * bool(light_files),
        *checked,
    ]
    used = [path for capture in captures for path in capture.files] + light_files
    return Assembly(
        mosaic, assumptions, _losses(captures, placed), used + ([terrain] if terrain and ground.terrain else [])
    )


def from_cubes(folder: Path, calibrated: CalibratedFlight, settings: Settings, align: bool) -> Assembly:
    """Cubes that have a map grid of their own."""
    stored = [(cube, cube.recording.cube) for cube in calibrated.cubes]
    images = {file.data_path: (cube, file.grid) for cube, file in stored if file.grid is not None}
    return _assemble(
        folder, _on_common_grid(folder, images, calibrated.bands), settings, align, calibrated.has_one_white
    )


def from_parts(folder: Path, parts: Mapping[Path, Scene], settings: Settings, align: bool) -> Assembly | None:
    """None where the parts only abut, or are tiles that were cut from one mosaic with a margin."""
    scenes = list(parts.values())
    if not _are_separate_views(scenes):
        return None
    mosaic = _on_common_grid(folder, {path: (part, part.grid) for path, part in parts.items()}, scenes[0].bands)
    return _assemble(folder, mosaic, settings, align, from_start=True)


def _assemble(folder: Path, mosaic: ViewMosaic, settings: Settings, align: bool, from_start: bool) -> Assembly:
    if len(mosaic.views) == 1:
        return Assembly(mosaic)
    sentences = [UNCHECKED]
    if align:
        from survey.scene.overlaps import reconcile

        mosaic, sentences = reconcile(folder, mosaic, settings, from_start)
    return Assembly(
        mosaic, [f"Each pixel comes from the nearest of {len(mosaic.views)} georeferenced views.", *sentences]
    )


def _on_common_grid(folder: Path, images: Mapping[Path, tuple[Image, Grid]], bands: Bands) -> ViewMosaic:
    """On the first image's own lattice where that is in true metres, and otherwise in UTM."""
    first = next(iter(images.values()))[1]
    unit_m = first.mean_pixel_size_m / np.sqrt(abs(first.transform.determinant))
    if CRS(first.crs).is_projected and abs(unit_m - 1) < 0.005:
        crs, origin = first.crs, (first.transform.c, first.transform.f)
        pixel_m = float(np.median([np.sqrt(abs(grid.transform.determinant)) for _, grid in images.values()]))
    else:
        lon, lat = first.to_lonlat(first.height / 2, first.width / 2)
        crs, origin, pixel_m = utm_crs(float(lon), float(lat)), (0.0, 0.0), float(f"{first.mean_pixel_size_m:.3g}")
    views = [
        View(path, image, grid.window.shape, Frame.from_image(image, grid, bands, crs))
        for path, (image, grid) in images.items()
    ]
    return ViewMosaic(tuple(views), covering_grid(folder, views, pixel_m, crs, origin), bands, Ground.level(0.0, crs))


def _are_separate_views(parts: Sequence[Scene]) -> bool:
    """Whether the first few overlaps hold different pixels."""
    if any(part.grid.crs != parts[0].grid.crs for part in parts):
        return True
    corners = [
        part.grid.to_world(*np.array([[0, 0, 1, 1], [0, 1, 1, 0]]) * np.c_[[*part.grid.window.shape]]) for part in parts
    ]
    outlines = shapely.polygons(np.array(corners).transpose(0, 2, 1))
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    shared = shapely.intersection(outlines[first], outlines[second])
    pixels = np.where(first < second, shapely.area(shared), 0) / abs(parts[0].grid.transform.determinant)
    for index in np.argsort(-pixels)[: min(int((pixels > 250).sum()), 4)]:
        pair = parts[first[index]], parts[second[index]]
        centre = shared[index].centroid
        places = np.array([part.grid.from_world(centre.x, centre.y) for part in pair])
        windows = [Window(*place, 1, 1).padded(48) for place in np.floor(places + 0.25).astype(int).tolist()]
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
        cause = f"it has no position for {capture.cube.data_path.name}"
        raise InputError(capture.files[-1], cause, "Check that the log is this flight's, and [camera] time_offset_s.")
    raise InputError(
        folder,
        f"at its logged height of {np.median(heights_m):.1f} m, the camera is not above the ground and looking down",
        "In flight.toml, check [ground] elevation_m or dem (on the log's datum), and [camera] angle_unit.",
    )


def _losses(captures: Sequence[Navigation], placed: Sequence[Placed | None]) -> list[str]:
    problems = [sentence for capture in captures for sentence in capture.problems][:5]
    if unplaced := [capture.cube.data_path.name for capture, one in zip(captures, placed, strict=True) if not one]:
        problems.append(f"Left out, with no usable position or attitude: {listed(unplaced)}.")
    lost, gaps = sum(one.lost_lines for one in placed if one), sum(one.gaps for one in placed if one)
    if gaps or lost > 2 * len(placed):
        problems.append(
            f"The strips have {gaps:,} gaps, from dropped lines or breaks in the log, and {lost:,} lines have no "
            "usable position. That ground is masked unless another strip saw it."
        )
    return problems
