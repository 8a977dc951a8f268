"""All the checks of a flight's imagery, in the order in which each needs the others' repairs."""

from pathlib import Path

from survey.core.grid import Window
from survey.core.notes import Notes
from survey.flight.camera_filter import filter_in_name
from survey.scene.base import Basis, OpenedImagery
from survey.scene.checks.band_offsets import register_bands
from survey.scene.checks.colour_ramp import refuse_colour_ramp
from survey.scene.checks.false_colour import BY_FILTER, camera_by_leaves, refuse_camera
from survey.scene.checks.highlights import check_highlights
from survey.scene.checks.leaf_colour import shows_leaves
from survey.scene.checks.misnamed_bands import refuse_misnamed_bands
from survey.scene.checks.negative import lift_negatives
from survey.scene.checks.patch_offsets import check_register, lies_apart
from survey.scene.checks.pixel_sample import PixelSample
from survey.scene.checks.sunlight import check_daylight

# The rest of a patch is read only if these show an offset.
_FIRST_WINDOWS = 3


def checked_sample(opened: OpenedImagery, source: str, notes: Notes) -> PixelSample:
    """A sample of the imagery, whose `scene` is repaired where need be. Wrong bands or values raise InputError."""
    sample = PixelSample.of(opened.scene)
    if not sample.windows:
        return sample
    scene = register_bands(sample, notes)
    if scene is not sample.scene:
        sample = PixelSample.of(scene)
    if not sample.windows or not len(sample.blocks["window"]):
        return sample
    if opened.basis.is_colour:
        refuse_colour_ramp(sample, source)
        _refuse_converted_camera(sample, opened.basis, source)
    else:
        refuse_misnamed_bands(sample, () if opened.basis.has_names else opened.basis.stored_nm, source)
    if scene.bands.is_reflectance:
        check_daylight(sample, opened.basis.scale_source, source, notes)
    check_highlights(sample, notes)
    if scene.bands.is_reflectance:
        scene = lift_negatives(sample, notes)
    return sample if scene is sample.scene else PixelSample.of(scene)


def may_hold_infrared(opened: OpenedImagery) -> bool:
    """Whether what is saved as a colour picture does not look like one."""
    if not opened.basis.is_colour:
        return False
    sample = PixelSample.of(opened.scene)
    is_tinted = bool(sample.windows and len(sample.blocks["window"]) and camera_by_leaves(sample))
    return bool(opened.basis.camera_filter) or is_tinted or not shows_leaves(sample, may_be_dry=True)


def check_patches(
    sample: PixelSample, crowded: list[Window], patches: list[list[Window]], plant_size_m: float, notes: Notes
) -> None:
    """Look for clipping where suspects crowd, and for bands that lie apart in `patches`, likeliest windows first."""
    attempt = Notes()
    if crowded:
        check_highlights(sample.joined(sample.at(crowded)), attempt)
    for windows in patches:
        own = Notes()
        if not attempt.bars_judging and lies_apart(sample.at(windows[:_FIRST_WINDOWS])):
            check_register(sample.at(windows), plant_size_m, own)
        if own.bars_judging or not attempt.bars_treatment:
            attempt.include(own)
    # A lesser fault of the whole flight has been named already.
    if attempt.bars_judging or (attempt.bars_treatment and not notes.bars_treatment):
        notes.include(attempt)


def _refuse_converted_camera(sample: PixelSample, basis: Basis, source: str) -> None:
    """The camera's model counts for most. A file's name counts only where the pixels bear it out."""
    if basis.camera_filter:
        sign = f"its camera's filter is {basis.camera_filter.upper()}"
        refuse_camera(BY_FILTER[basis.camera_filter], sign, basis.stored_nm, source)
    named, camera = filter_in_name(Path(source)), camera_by_leaves(sample)
    if named and (camera or not shows_leaves(sample, may_be_dry=False)):
        refuse_camera(BY_FILTER[named], f"nothing is green and its name says {named.upper()}", basis.stored_nm, source)
    if camera:
        colour = "red" if camera.centres_nm[0] > camera.centres_nm[2] else "blue"
        refuse_camera(camera, f"its plants are {colour} and nothing is green", basis.stored_nm, source)
