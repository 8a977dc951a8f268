"""A source of samples: which kind it is, and the samples and labels of those that are not flights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.sample import Sample
from survey.core.settings import Settings
from survey.core.threads import map_ahead, thread_count
from survey.flight.cameras import CAMERAS
from survey.flight.field_files.companions import companion_kind
from survey.flight.folder import list_files
from survey.flight.imagery import image_files
from survey.formats.images.cube import IMAGE_SUFFIXES
from survey.formats.images.open_image import open_image
from survey.formats.names import TABLE_SUFFIXES, UNREAD_WORKBOOK_SUFFIXES
from survey.samples.columns import Annotations, ColumnChoice, annotate, expected_names
from survey.samples.cutting import read_samples
from survey.samples.photo_folder import (
    image_samples,
    label_by_folder,
    label_by_table,
    labels_file,
    note_left_out,
    sample_files,
    scan_files,
)
from survey.samples.scans import PanelScanError
from survey.samples.spectra_table import SpectraTable, read_spectra
from survey.samples.spool import SampleStore

Kind = Literal["table", "bench", "flight"]

# Many small georeferenced images in subfolders are plots or crowns that someone has cut out and sorted.
FEWEST_CUTOUTS, LARGEST_CUTOUT_SIDE, SMALLEST_FLIGHT_SIDE = 8, 512, 32


@dataclass(frozen=True, eq=False)
class Source:
    """files: a folder's files, or the one file that was given. frame: a table that is in memory, and not at `path`."""

    path: Path
    kind: Kind
    files: list[Path]
    settings: Settings
    columns: ColumnChoice
    split_objects: bool
    frame: pd.DataFrame | None = None


def source_kind(path: Path, files: Sequence[Path], settings: Settings) -> Kind:
    """A flight is imagery with a place on the ground. What is none of the three counts as one, to be refused there."""
    if path.is_file() and path.suffix.lower() in (*TABLE_SUFFIXES, *UNREAD_WORKBOOK_SUFFIXES):
        return "table"
    samples = image_samples(files)
    if not samples:
        return "bench" if scan_files(files) and not image_files(list(files)) else "flight"
    if any(file.parent == path and companion_kind(file) == "scouting" for file in files):
        return "flight"
    side = _georeferenced_side(max(samples, key=lambda sample: sample.stat().st_size))
    if side is None:
        images = [sample for sample in samples if sample.suffix.lower() in IMAGE_SUFFIXES]
        is_raw_flight = not labels_file(path, files) and any(
            camera.navigate(images, files, settings.camera, Notes()) for camera in CAMERAS if images
        )
        return "flight" if is_raw_flight else "bench"
    are_sorted = labels_file(path, files) or all(sample.parent != path for sample in samples)
    are_cutouts = are_sorted and len(samples) >= FEWEST_CUTOUTS and side <= LARGEST_CUTOUT_SIDE
    return "bench" if are_cutouts or side < SMALLEST_FLIGHT_SIDE else "flight"


def only_table(folder: Path, files: Sequence[Path]) -> Path | None:
    """The table of spectra in a folder that holds nothing else but its labels."""
    others = (labels_file(folder, files), *filter(companion_kind, files))
    tables = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES and path not in others]
    return tables[0] if len(tables) == 1 and not image_files(list(files)) and not sample_files(files) else None


def _georeferenced_side(path: Path) -> int | None:
    """The longer side in pixels, if the image has a place on the ground."""
    try:
        image = open_image(path)
    except InputError:
        return None
    return max(image.height, image.width) if image.is_placed else None


def all_samples(source: Source, notes: Notes) -> Iterator[Sample]:
    """Every sample of a table or folder, labelled or not."""
    if source.kind == "table":
        return iter(_read_table(source, notes).samples())
    note_left_out(source.files, notes)
    return (sample for _, sample in _read_files(source, dict(enumerate(sample_files(source.files))), notes))


def store_labelled(source: Source, store: SampleStore, is_one_of_many: bool, notes: Notes) -> Annotations:
    """Add the labelled samples of a table or folder to `store`, and give their annotations."""
    if source.kind == "table":
        return _store_spectra(source, store, notes)
    paths = sample_files(source.files)
    by_file = _file_annotations(source, paths, is_one_of_many, notes)
    labelled = {row: path for row, path in enumerate(paths) if by_file.labels[row]}
    if not labelled:
        remedy = "Put each class in a subfolder of its name, or add a labels.csv with the columns file and label."
        raise InputError(source.path, "none of its photos, cubes or scans has a label", remedy)
    note_left_out(source.files, notes)
    if unlabelled := [path.name for row, path in enumerate(paths) if row not in labelled]:
        notes.warn(f"{source.path.name}: files without a label are left out: {listed(unlabelled)}.")
    if source.split_objects:
        # The objects of one scan share its light and often its plant.
        by_file = replace(by_file, groups=[group or str(paths[row]) for row, group in enumerate(by_file.groups)])
    rows = []
    for row, sample in _read_files(source, labelled, notes):
        store.add(sample)
        rows.append(row)
    return by_file.take(rows)


def _store_spectra(source: Source, store: SampleStore, notes: Notes) -> Annotations:
    table, labels = _read_table(source, notes), source.settings.labels.file
    if table.is_in_columns:
        return _store_columns(table, source, store, notes)
    if labels is not None:
        raise InputError(source.path, "a table with a sample in each row holds its own labels", "Leave out --labels.")
    found = annotate(table.details, source.columns, source.path, notes)
    if not any(found.labels):
        cause = f"none of its columns is known to hold labels ({listed(list(table.details), 8) or 'all are bands'})"
        raise InputError(source.path, cause, "Head that column `label`, or name it with --label-column.")
    for sample in table.samples():
        store.add(sample)
    return found


def _store_columns(table: SpectraTable, source: Source, store: SampleStore, notes: Notes) -> Annotations:
    """Labels are those that were given, or else the table's own, or else in a labels.csv beside it."""
    folder, labels, names = source.path.parent, source.settings.labels.file, list(table.details.index)
    has_own = not expected_names(ColumnChoice(source.columns.label)).isdisjoint(table.details)
    if labels is None and not has_own:
        labels = labels_file(folder, list_files(folder, depth=0))
    if labels is None:
        found = annotate(table.details, source.columns, source.path, notes)
    else:
        # Headings may be whole paths on the instrument's computer.
        as_files = [source.path / name.replace("\\", "/").lstrip("/") for name in names]
        found = label_by_table(source.path, as_files, labels, source.columns, notes)
    if not any(found.labels):
        remedy = "Put a labels.csv beside it, with each column's heading under `file` and its `label`."
        raise InputError(source.path, "none of its columns has a label", remedy)
    if unlabelled := [name for name, label in zip(names, found.labels, strict=True) if not label]:
        notes.warn(f"{source.path.name}: columns without a label are left out: {listed(unlabelled)}.")
    for sample in table.samples():
        store.add(sample)
    return found


def _file_annotations(source: Source, paths: list[Path], is_one_of_many: bool, notes: Notes) -> Annotations:
    folder = source.path if source.path.is_dir() else source.path.parent
    table = source.settings.labels.file
    if table is None:
        table = labels_file(folder, source.files)
    healthy = {name.casefold() for name in source.settings.labels.healthy}
    # A table's groups replace those of the folders, and so nothing is said of these.
    by_folder = label_by_folder(folder, paths, healthy, notes if table is None else Notes())
    if is_one_of_many and not any(by_folder.labels):
        by_folder = replace(by_folder, labels=[folder.resolve().name] * len(paths))
    if table is not None:
        by_table = label_by_table(folder, paths, table, source.columns, notes)
        return by_table if any(by_table.labels) else replace(by_table, labels=by_folder.labels)
    if source.columns != ColumnChoice():
        raise InputError(folder, "it has no labels.csv to hold the column that was named", "Add one, or give --labels.")
    return by_folder


def _read_table(source: Source, notes: Notes) -> SpectraTable:
    table = source.path if source.frame is None else source.frame
    given = source.settings.reflectance
    return read_spectra(table, notes, given.scale, expected_names(source.columns), given.wavelengths_nm)


def _read_files(source: Source, paths: Mapping[int, Path], notes: Notes) -> Iterator[tuple[int, Sample]]:
    def read(path: Path) -> list[Sample]:
        try:
            return read_samples(path, source.settings, source.split_objects, notes)
        except PanelScanError:
            return []

    panel_scans = []
    for row, samples in zip(paths, map_ahead(read, paths.values(), thread_count()), strict=True):
        panel_scans += [] if samples else [paths[row].name]
        yield from ((row, sample) for sample in samples)
    if len(panel_scans) == len(paths):
        raise InputError(source.path, "it holds only scans of the white panel", "Give scans of samples.")
    if panel_scans:
        notes.warn(f"{source.path.name}: scans of the white panel are left out: {listed(panel_scans)}.")
