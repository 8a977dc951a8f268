"""A finished mosaic as a scene: its files joined, overlapping ones aligned and levelled, and panels applied."""

import datetime
from dataclasses import replace
from pathlib import Path

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.settings import Settings
from survey.flight.by_products import is_derived
from survey.flight.camera_filter import filter_of_camera
from survey.flight.imagery import Chosen, is_photo, refuse_closed_formats, refuse_no_imagery
from survey.flight.panels import find_panels
from survey.flight.references import ReferenceFiles
from survey.formats.dates import date_in_text
from survey.formats.images.image import Image
from survey.scene.base import OpenedImagery, Scene
from survey.scene.empirical_line import RescaledScene, apply_panels
from survey.scene.mosaic.assemble import assemble, check_tiles, image_date
from survey.scene.mosaic.band_files import BandFiles
from survey.scene.mosaic.band_mapping import map_bands
from survey.scene.mosaic.reader import MosaicScene
from survey.scene.raw.reflectance import is_cubert


def open_mosaic(
    folder: Path, files: list[Path], chosen: Chosen, settings: Settings, notes: Notes, align: bool
) -> OpenedImagery:
    if all(map(is_photo, chosen.images)):
        refuse_closed_formats(files)
    if not chosen.images:
        refuse_no_imagery(folder, files)
    if chosen.passed_over:
        notes.assume(f"Used the reflectance maps, not {listed([path.name for path in chosen.passed_over])}.")
    images, panels = assemble(folder, chosen, settings, notes), find_panels(files)
    _refuse_index_maps(folder, images, settings)
    mapping, basis = map_bands(images, settings.reflectance, panels is not None, notes)
    if basis.is_colour:
        basis = replace(basis, camera_filter=filter_of_camera(images[0], files))
    mosaic = MosaicScene.of(images, mapping)
    check_tiles(folder, mosaic, chosen.is_explicit, notes)
    date = _date(folder, images, settings, notes)
    used = [file for image in images for file in image.files]

    scene: Scene = mosaic
    if mosaic.has_overlaps:
        # It compiles code, which most mosaics do not need.
        from survey.scene.raw.strips import from_parts

        parts = {image.path: MosaicScene.of([image], mosaic.mapping) for image in images}
        scene = from_parts(folder, parts, settings, notes, align) or mosaic
    white = settings.reflectance.white
    if panels:
        scene = apply_panels(scene, panels, notes, starts_at_zero=True)
        used.append(panels)
        basis = replace(basis, scale_source="stated")
    elif white and mosaic.bands.is_reflectance:
        # A snapshot camera's 100 % is its white reference. A mosaicking program has allowed for its own.
        are_frames = scene is not mosaic and not ReferenceFiles.of(files, folder).paths["white"]
        if are_frames or is_cubert(images[0]):
            scene = RescaledScene.times(scene, white)
            notes.assume(f"100 % in the files is taken to be a white reference of {white:g} ([reflectance] white).")
    return OpenedImagery(scene, used, _kind(images), date, basis)


def _refuse_index_maps(folder: Path, images: list[Image], settings: Settings) -> None:
    """One band, a stack of several indices or a colour ramp, under an index's name. The user's word wins."""
    image = images[0]
    is_stated = settings.imagery or settings.reflectance.wavelengths_nm or image.wavelengths_nm
    has_own_bands = len(image.value_bands) > 3 and not isinstance(image.pixels, BandFiles)
    if is_derived(image.path, folder) and not is_stated and not has_own_bands:
        remedy = (
            "Export the orthomosaic too. If this file is a mosaic in spite of its name, name it as `imagery` in "
            "flight.toml."
        )
        raise InputError(image.path, "it is an index map or a terrain model, and plants are found in imagery", remedy)


def _date(folder: Path, images: list[Image], settings: Settings, notes: Notes) -> datetime.date | None:
    if dates := list(filter(None, (image_date(image, folder) for image in images))):
        return min(dates)
    first = images[0]
    if settings.date or date_in_text(folder.name) or not first.date_written:
        return None
    notes.assume(f"Took {first.date_written}, the date inside {first.path.name}, for that of the flight.")
    return first.date_written


def _kind(images: list[Image]) -> str:
    details = [f"{images[0].format_name} mosaic"]
    if len(images) > 1:
        details.append(f"{len(images)} tiles")
    if isinstance(images[0].pixels, BandFiles):
        details.append("a file for each band")
    return ", ".join(details)
