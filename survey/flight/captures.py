"""The navigated cubes of a raw flight folder, one for each capture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.settings import CameraSettings
from survey.flight.by_products import earlier_stages
from survey.flight.cameras import CAMERAS
from survey.flight.navigation import Navigation
from survey.formats.images.cube import read_cube
from survey.formats.images.image import Image

_NOT_IMAGERY = (".spec.hdr", ".cal.hdr", "_igm.hdr")


def find_captures(
    images: Sequence[Path], files: Sequence[Path], camera: CameraSettings, has_white: bool, notes: Notes
) -> tuple[list[str], list[Navigation]]:
    """The cameras' names, and their captures in the order flown. Nothing, if the vendor has already mapped them."""
    left = [image for image in images if not image.name.lower().endswith(_NOT_IMAGERY)]
    # Headwall's thermal camera has frame indexes of its own.
    left = [image for image in left if image.parent.name.lower() != "flir"]
    # Finished cubes are often kept in a folder of their own, away from their logs.
    replaced = earlier_stages(images)
    last_stages = set(left).difference(*replaced.values())
    if all(replaced.get(image) and _is_finished(read_cube(image)) for image in last_stages):
        return [], []
    names: list[str] = []
    attempt = Notes()
    stages: dict[Path, list[Navigation]] = {}
    for reader in CAMERAS:
        navigations = reader.navigate(left, files, camera, attempt)
        taken = {path for navigation in navigations for path in navigation.cube.files}
        left = [image for image in left if image not in taken]
        names += [reader.name] if navigations else []
        for navigation in navigations:
            stages.setdefault(navigation.files[0], []).append(navigation)
    mapped = [one.cube for group in stages.values() for one in group if one.cube.is_placed]
    mapped += [cube for cube in (read_cube(image) for image in left if replaced.get(image)) if cube.is_placed]
    unmapped = [[one for one in group if not one.cube.is_placed] for group in stages.values()]
    if not stages or not all(unmapped) or sum(cube.stage == "reflectance" for cube in mapped) >= len(stages):
        return [], []
    order = ("reflectance", "counts", "raw", "radiance") if has_white else ("reflectance", "radiance", "counts", "raw")
    captures = [min(group, key=lambda one: order.index(one.cube.stage)) for group in unmapped]
    _refuse_strays([image for image in left if not replaced.get(image)], captures[0])
    if mapped:
        names_of_mapped = listed([cube.path.name for cube in mapped])
        notes.assume(f"Did not use {names_of_mapped}: not every capture is there as orthorectified reflectance.")
    notes.include(attempt)
    starts_s = [np.nanmin(one.times_s, initial=np.inf) if one.times_s is not None else np.inf for one in captures]
    in_order = np.argsort(starts_s, kind="stable") if np.isfinite(starts_s).all() else range(len(captures))
    return names, [captures[index] for index in in_order]


def _is_finished(cube: Image) -> bool:
    return cube.is_placed and cube.stage == "reflectance"


def _refuse_strays(images: Sequence[Path], capture: Navigation) -> None:
    """A cube from the same camera that has lost its navigation would leave a silent hole in the map."""
    like = capture.cube
    for image in images:
        if image.suffix.lower() != like.files[0].suffix.lower():
            continue
        try:
            cube = read_cube(image)
        except InputError:
            continue
        is_alike = (cube.width, cube.band_count, cube.dtype) == (like.width, like.band_count, like.dtype)
        if is_alike and cube.height > 1 and not cube.is_placed:
            cause = f"it has no navigation, though {like.path.name} has {capture.files[-1].name}"
            raise InputError(cube.path, cause, "Add its navigation, or move it out of the flight folder.")
