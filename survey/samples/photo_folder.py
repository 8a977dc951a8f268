"""A folder of photos, ENVI cubes or spectrometers' scans, labelled by its subfolders or by a labels.csv."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.flight.folder import reference_kind
from survey.formats.images.envi import DATA_SUFFIXES, envi_headers, header_of
from survey.formats.images.photos import PHOTO_SUFFIXES
from survey.formats.spectrometers import exported_from, is_scan
from survey.formats.tables import read_table, source_name
from survey.samples.columns import Annotations, ColumnChoice, annotate, expected_names

LABELS_NAMES = ("labels.csv", "labels.xlsx")
FILE_COLUMNS = {"file", "filename", "file_name", "path", "filepath", "file_path", "sample", "name"}
FILE_COLUMNS |= {"image", "image_name", "image_path", "image_id", "photo", "cube", "scan", "spectrum", "sample_name"}
SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}
FEWEST_NESTED_FOLDERS = 3


def sample_files(files: Sequence[Path]) -> list[Path]:
    """Its cubes, scans or photos. Photos beside scans show what was scanned, unless they far outnumber them."""
    scans, images = scan_files(files), image_samples(files)
    has_cubes = any(path.suffix.lower() == ".hdr" for path in images)
    return scans if scans and not has_cubes and len(images) <= 2 * len(scans) else images


def scan_files(files: Sequence[Path]) -> list[Path]:
    """A scan that was also exported as text counts once."""
    scans = {path: path for path in files if is_scan(path)}
    for path in files:
        if scan := exported_from(path):
            scans.setdefault(scan, path)
    kept = set(scans.values())
    return [path for path in files if path in kept and not is_reference(path)]


def image_samples(files: Sequence[Path]) -> list[Path]:
    """The cubes' headers among a folder's files, or else its photos. Beside cubes, photos are only previews."""
    headers = envi_headers(files)
    if len(files) == 1 and not headers and files[0].suffix.lower() not in PHOTO_SUFFIXES:
        headers = list(filter(None, [header_of(files[0])]))
    if not headers:
        return [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES and not is_reference(path)]
    # A Specim IQ keeps each scan twice: as counts, and as reflectance under a longer name.
    names = {path.stem.casefold() for path in headers}
    headers = [path for path in headers if f"reflectance_{path.stem.casefold()}" not in names]
    return [path for path in headers if not is_reference(path) and not path.stem.lower().endswith(".spec")]


def is_reference(path: Path) -> bool:
    """By its name or its folder's. A folder named just `white` or `dark` may hold a class of photos."""
    return bool(reference_kind(path) or (path.suffix.lower() not in PHOTO_SUFFIXES and reference_kind(path.parent)))


def note_left_out(files: Sequence[Path], notes: Notes) -> None:
    scans = scan_files(files)
    if scans and (images := image_samples(files)):
        names = [path.name for path in (images if sample_files(files) == scans else scans)]
        notes.warn(f"A folder gives either scans or images, so these are left out: {listed(names)}.")
    if names := [path.name for path in files if path.suffix.lower() in DATA_SUFFIXES and header_of(path) is None]:
        notes.warn(f"Files without an ENVI header are left out: {listed(names)}.")


def labels_file(folder: Path, files: Sequence[Path]) -> Path | None:
    found = [path for path in files if path.parent == folder and path.name.lower() in LABELS_NAMES]
    return min(found, key=lambda path: path.name.lower(), default=None)


def label_by_folder(folder: Path, samples: Sequence[Path], healthy: Collection[str], notes: Notes) -> Annotations:
    """Labels are the subfolders at the depth where one is healthy. Folders within a class, one a plant, are groups."""
    routes = [path.relative_to(folder).parts[:-1] for path in samples]
    healthy_depths = [depth for route in routes for depth, name in enumerate(route) if name.casefold() in healthy]
    is_split = all(route[0].casefold() in SPLIT_FOLDERS for route in routes if route)
    depth = min(healthy_depths, default=int(is_split))
    labels = [route[depth] if len(route) > depth else "" for route in routes]
    groups = ["/".join(route[depth : depth + 2]) if len(route) > depth + 1 else "" for route in routes]
    columns = {"folder": ["/".join(route[:depth]) for route in routes]} if depth else {}
    if len(set(groups) - {""}) < FEWEST_NESTED_FOLDERS * max(len(set(labels) - {""}), 1):
        return Annotations(labels, [""] * len(samples), columns)
    notes.assume(f"{folder.name}: the samples in each inner folder are kept together when the model is tested.")
    return Annotations(labels, groups, columns)


def label_by_table(
    folder: Path, samples: Sequence[Path], source: Path | pd.DataFrame, choice: ColumnChoice, notes: Notes
) -> Annotations:
    """Rows name their files by a path within the folder, or by any ending of it that only one file has."""
    path = source_name(source)
    table = read_table(source, {*FILE_COLUMNS, *expected_names(choice)})
    known = _by_name(folder, samples)
    matches = {name: [_matches(cell, known) for cell in table[name]] for name in table if name in FILE_COLUMNS}
    column = max(matches, key=lambda name: sum(map(bool, matches[name])), default=None)
    if column is None or not any(matches[column]):
        remedy = f"Give it a `file` column with paths such as {samples[0].relative_to(folder).as_posix()}."
        raise InputError(path, f"none of its rows names a sample of {folder}", remedy)
    rows = annotate(table.drop(columns=column), choice, path, notes)
    row_of: dict[int, int] = {}
    for row, found in enumerate(matches[column]):
        place = f"`{table[column].iloc[row]}` on line {table.index[row]}"
        if len(found) > 1:
            raise InputError(path, f"{place} fits {len(found)} files", "Write its path within the folder.")
        for index in found:
            earlier = row_of.setdefault(index, row)
            if rows.labels[earlier].casefold() != rows.labels[row].casefold():
                raise InputError(path, f"{place} has another label on line {table.index[earlier]}", "Keep one.")
    if absent := [cell for cell, found in zip(table[column], matches[column], strict=True) if cell and not found]:
        notes.warn(f"{path.name} names files that are not samples in the folder: {listed(absent)}.")
    return rows.take([row_of.get(index) for index in range(len(samples))])


def _plain_parts(written: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", written).replace("\\", "/").casefold()).parts


def _by_name(folder: Path, samples: Sequence[Path]) -> dict[str, list[tuple[int, tuple[str, ...]]]]:
    """Each sample's index and folders, under its name with and without extensions."""
    known = defaultdict(list)
    for index, path in enumerate(samples):
        *folders, name = _plain_parts(path.relative_to(folder).as_posix())
        stem = PurePosixPath(name).stem
        names = {name, stem}
        if name.endswith(".hdr"):
            names |= {stem + suffix for suffix in DATA_SUFFIXES}
            names |= {stem.removesuffix(suffix) for suffix in DATA_SUFFIXES}
        for spelling in names:
            known[spelling].append((index, tuple(folders)))
    return known


def _matches(written: str, known: dict[str, list[tuple[int, tuple[str, ...]]]]) -> list[int]:
    *folders, name = _plain_parts(written) or ("",)
    named = known.get(name, [])
    exact = [index for index, route in named if route == tuple(folders)]
    return exact or [index for index, route in named if all(map(str.__eq__, route[::-1], folders[::-1]))]
