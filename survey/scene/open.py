"""A flight folder, or one mosaic file, as a scene with all that lies beside it."""

from __future__ import annotations

import datetime
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from survey.core.errors import InputError, require_utf8
from survey.core.notes import Notes, listed
from survey.core.settings import DataFrame, Settings
from survey.core.threads import using_threads
from survey.flight.field_files.boundary import Plots, read_boundary
from survey.flight.field_files.companions import companion_kind, find_companion, note_unused
from survey.flight.field_files.review_files import find_review_files
from survey.flight.folder import list_files, reference_kind
from survey.flight.imagery import Chosen, choose_files, image_files, refuse_closed_formats
from survey.formats.dates import date_in_text
from survey.formats.images.envi import header_of
from survey.formats.images.envi_sidecar import tiff_of
from survey.formats.images.gdal import small_cache
from survey.formats.images.open_image import SELF_DESCRIBING
from survey.scene.base import Basis, OpenedImagery, Scene
from survey.scene.checks.check import checked_sample, may_hold_infrared
from survey.scene.checks.heights import why_not_heights
from survey.scene.checks.pixel_sample import PixelSample
from survey.scene.mosaic.open import open_mosaic
from survey.scene.mosaic.reader import MosaicScene
from survey.scene.mosaic.regrid import cover
from survey.scene.raw.open import open_raw
from survey.scene.surface import height_unit, open_surface, stated_height_unit

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True, eq=False)
class Flight:
    """An opened flight.

    unrepaired: the scene as its files hold it, by which the imagery is recognised.
    fault: why its plants can only be counted, if that is so.
    sample: the pixels that were checked, unless the user turned that off.
    surface: heights in metres, as one band on a grid of its own.
    boundary: a polygon for each `block` name, in the scene's CRS.
    plots: the same polygons, each by itself.
    labels: the scouting file, or the table that the settings hold.
    review_files: the scouting files that review.html has saved.
    files: the imagery and all that shapes its pixels.
    """

    name: str
    path: Path
    scene: Scene
    surface: Scene | None
    boundary: GeoDataFrame | None
    labels: Path | DataFrame | None
    corrections: Path | None
    date: datetime.date | None
    files: tuple[Path, ...]
    kind: str
    plots: Plots | None = None
    review_files: tuple[Path, ...] = ()
    unrepaired: Scene | None = None
    fault: str | None = None
    basis: Basis = field(default_factory=Basis)
    sample: PixelSample | None = None


def open_flight(path: Path, settings: Settings, notes: Notes, align: bool = True) -> Flight:
    """Open a flight, reading only a sample of its pixels. Without `align`, overlaps are not read to align them."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolving a link would lose the flight's name and sidecars)
    if not path.is_dir() and not path.is_file():
        raise InputError(path, "there is no such folder or file", "Give a flight's folder, or its mosaic file.")
    require_utf8(path)
    if path.is_dir():
        folder, files = path, list_files(path)
        chosen = choose_files(folder, files, settings)
    else:
        folder = path.parent
        files, chosen = _one_file(path, settings, notes)
    with using_threads(settings.workers), small_cache:
        opened = open_raw(folder, files, settings, notes, align)
        opened = opened or open_mosaic(folder, files, chosen, settings, notes, align)
        if (own := _with_shared_camera(settings)) and may_hold_infrared(opened):
            opened = open_mosaic(folder, files, chosen, own, notes, align)
        sample = _checked(opened, settings, notes)
        surface = _open_surface(chosen.surfaces, opened.scene, sample, settings, notes)
    beside = [file for file in files if file.parent == folder]
    labels, review_files = settings.labels.file, find_review_files(beside)
    if labels is None:
        labels = find_companion([file for file in beside if file not in review_files], "scouting")
    boundary_file = find_companion(beside, "boundary") or settings.boundary
    boundary, plots = read_boundary(boundary_file, opened.scene.grid, notes) if boundary_file else (None, None)
    corrections = find_companion(beside, "corrections")
    used = [*opened.files, *chosen.surfaces, labels, *review_files, boundary_file, corrections, *settings.input_files]
    note_unused(files, folder, [file for file in used if isinstance(file, Path)], notes)
    surface_files = [file for image in (surface.images if surface else ()) for file in image.files]
    return Flight(
        name=path.name if path.is_dir() else path.stem,
        path=path,
        scene=sample.scene if sample else opened.scene,
        surface=surface,
        boundary=boundary,
        labels=labels,
        corrections=corrections,
        date=settings.date or opened.date or date_in_text(folder.name),
        files=tuple(dict.fromkeys((*opened.files, *surface_files))),
        kind=opened.kind,
        plots=plots,
        review_files=tuple(review_files),
        unrepaired=opened.scene,
        fault=notes.fault,
        basis=opened.basis,
        sample=sample,
    )


def _one_file(path: Path, settings: Settings, notes: Notes) -> tuple[list[Path], Chosen]:
    """The files that go with one image. Labels, boundary and surface do only if no other imagery could own them."""
    refuse_closed_formats([path])
    image = path if path.suffix.lower() in (*SELF_DESCRIBING, ".hdr") else header_of(path) or path
    image = tiff_of(image) or image
    files = list_files(path.parent, depth=0)
    around = choose_files(path.parent, files, settings.model_copy(update={"imagery": None}))
    if around.images == [image]:
        return files, replace(around, is_explicit=True)
    others = {other.stem for other in image_files(files) if other != image and not reference_kind(other)}
    others -= {image.stem, path.stem}
    unused = [file for file in files if companion_kind(file) and file.stem != path.stem]
    if unused:
        names = listed([file.name for file in unused])
        notes.warn(f"{names}: not used, as {path.name} is not the only imagery in its folder.")
    own = [file for file in files if file not in unused and others.isdisjoint((file.stem, file.name))]
    return own, Chosen([image], is_explicit=True)


def _with_shared_camera(settings: Settings) -> Settings | None:
    """The settings with three wavelengths from a folder above as the flight's own. None if there are no such."""
    shared = settings.reflectance
    if not shared.is_shared("wavelengths_nm") or len(shared.wavelengths_nm or ()) != 3:
        return None
    own = shared.model_copy()
    own.share(filter(shared.is_shared, ["scale"]))
    return settings.model_copy(update={"reflectance": own})


def _checked(opened: OpenedImagery, settings: Settings, notes: Notes) -> PixelSample | None:
    if settings.check_pixels:
        return checked_sample(opened, str(opened.files[0]), notes)
    notes.assume("The pixels were not checked for faults (check_pixels = false).")
    return None


def _open_surface(
    paths: list[Path], scene: Scene, sample: PixelSample | None, settings: Settings, notes: Notes
) -> MosaicScene | None:
    if not paths:
        return None
    try:
        surface = open_surface(paths, settings)
    except InputError as error:
        notes.warn(f"Did not use the surface model {Path(error.source).name}: {error.cause}.")
        return None
    if cover(surface.grid, scene.grid).intersection(scene.grid.window).is_empty:
        notes.warn(f"Did not use the surface model {paths[0].name}: it lies off the imagery.")
        return None
    if sample and (reason := why_not_heights(surface, sample, bool(stated_height_unit(surface.images[0])))):
        notes.alert(f"{paths[0].name} does not hold heights, and was not used: {reason}.")
        return None
    unit = height_unit(surface.images[0])
    notes.assume(f"Took {listed([path.name for path in paths])} for the surface's height, in {unit}.")
    return surface
