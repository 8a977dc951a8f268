"""Cuts the leaves or fruit out of one photo or bench cube."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from survey.core.bands import RGB, Bands
from survey.core.errors import InputError
from survey.core.grid import Window
from survey.core.notes import Notes
from survey.core.sample import Sample
from survey.core.settings import Settings
from survey.formats.images.open_image import TIFF_SUFFIXES, open_image
from survey.formats.images.photos import PHOTO_SUFFIXES, read_photo
from survey.formats.spectrometers import exported_from, is_scan
from survey.plants.foliage import filter_bands
from survey.samples.objects import is_close_up, object_mask, split_objects
from survey.samples.scans import scan_sample
from survey.samples.spectra_table import read_spectra
from survey.scene.base import Patch
from survey.scene.raw.reflectance import CalibratedCube, open_bench_cube

PHOTO_SIDE = 1024
_MOST_PHOTO_BANDS = 4
# Larger cubes are read on an even lattice of pixels, so time and memory follow these and not the file.
MASK_PIXELS, SPLIT_MASK_PIXELS = 50_000, 250_000
SAMPLE_VALUES = 2_000_000

Reader = Callable[[Window, Sequence[int] | None], Patch]


def read_samples(path: Path, settings: Settings, split: bool = False, notes: Notes | None = None) -> list[Sample]:
    """One sample, or with `split` one for each object, named `path#1` and so on in reading order."""
    if is_scan(path):
        return [scan_sample(path, settings.reflectance.scale, notes or Notes())]
    if exported_from(path):
        # Its notes would be the same for every file.
        first, *others = read_spectra(path, Notes(), settings.reflectance.scale).samples()
        if others:
            raise InputError(path, "it holds several spectra", "Give this file by itself, or export each scan alone.")
        return [replace(first, name=str(path))]
    if path.suffix.lower() in PHOTO_SUFFIXES and not _is_tiff_cube(path):
        bands, objects = _photo_objects(path, split)
    else:
        bands, objects = _cube_objects(open_bench_cube(path, settings, notes), split)
    samples = []
    for number, (image, mask) in enumerate(objects, 1):
        if not mask.any():
            raise InputError(path, "it has no valid pixel", "Check its references, or take it out of the folder.")
        image[~mask] = 0
        mean_spectrum = (image.sum(axis=0).sum(axis=0, dtype=float) / mask.sum()).astype(np.float32)
        name = f"{path}#{number}" if split else str(path)
        # Seeded by content, so that a file gives the same verdict under any name.
        samples.append(Sample(image, mask, mean_spectrum, bands, name, seed=zlib.crc32(mean_spectrum.tobytes())))
    return samples


def _is_tiff_cube(path: Path) -> bool:
    try:
        return path.suffix.lower() in TIFF_SUFFIXES and open_image(path).band_count > _MOST_PHOTO_BANDS
    except InputError:
        # Reading it as a photo tells what is wrong.
        return False


def _photo_objects(path: Path, split: bool) -> tuple[Bands, list[tuple[np.ndarray, np.ndarray]]]:
    picture, opaque = read_photo(path, PHOTO_SIDE)
    image = picture / np.float32(255)
    found: np.ndarray | None = opaque
    if opaque.all():
        found = object_mask(image, RGB)
        if found is not None and not split and is_close_up(image, found):
            found = None
    objects = []
    for mask in _masks(found, opaque, split):
        box = _box(mask).within(Window(0, 0, *mask.shape))
        objects.append((image[box].copy(), mask[box].copy()))
    return RGB, objects


def _cube_objects(cube: CalibratedCube, split: bool) -> tuple[Bands, list[tuple[np.ndarray, np.ndarray]]]:
    frame, few_bands = Window(0, 0, cube.height, cube.width), filter_bands(cube.bands)
    mask_step = math.ceil(math.sqrt(cube.height * cube.width / (SPLIT_MASK_PIXELS if split else MASK_PIXELS)))
    overview, valid = _read_lattice(cube.read, frame, mask_step, few_bands)
    objects = []
    for mask in _masks(object_mask(overview, cube.bands.subset(few_bands)), valid, split):
        box = _box(mask).scaled(mask_step).intersection(frame)
        step = max(math.ceil(math.sqrt(box.height * box.width * len(cube.bands) / SAMPLE_VALUES)), 1)
        image, is_valid = _read_lattice(cube.read, box, step, None)
        rows, cols = np.ogrid[box.row : box.row_stop : step, box.col : box.col_stop : step]
        objects.append((image, is_valid & mask[rows // mask_step, cols // mask_step]))
    return cube.bands, objects


def _masks(found: np.ndarray | None, valid: np.ndarray, split: bool) -> list[np.ndarray]:
    if found is None or not (found & valid).any():
        return [valid]
    # An outline's pixels are part background, which would give a class away if it differs between classes.
    return [_inner(mask) for mask in (split_objects(found) if split else [found])]


def _inner(mask: np.ndarray) -> np.ndarray:
    inner = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    return inner if 2 * np.count_nonzero(inner) > np.count_nonzero(mask) else mask


def _box(mask: np.ndarray) -> Window:
    col, row, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return Window(row, col, max(height, 1), max(width, 1))


def _read_lattice(
    read: Reader, window: Window, step: int, bands: Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Every `step`th pixel of every `step`th line: (rows, cols, bands) reflectance, and where it is valid."""
    lines = [Window(row, window.col, 1, window.width) for row in range(window.row, window.row_stop, step)]
    images, valids = [], []
    for part in [window] if step == 1 else lines:
        thinned = read(part, bands).part(np.s_[:], np.s_[::step])
        images.append(thinned.reflectance().transpose(1, 2, 0))
        valids.append(thinned.valid)
    image = np.ascontiguousarray(np.concatenate(images))
    valid = np.concatenate(valids) & np.isfinite(image).all(axis=2)
    image[~valid] = 0
    return image, valid
