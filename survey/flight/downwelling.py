"""The light that fell during a flight, from a sensor that looks up."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from survey.core.errors import InputError
from survey.core.grid import Window
from survey.flight.cameras.csv_log import ALIASES, table_times_s
from survey.flight.navigation import Log, Navigation, on_day_of
from survey.flight.panels import spectral_columns
from survey.flight.recording import Recording
from survey.formats.images.cube import image_name, name_in_table, read_cube
from survey.formats.names import words
from survey.formats.numbers import numbers

MAX_WAVELENGTHS = 12
LINES_A_READING = 8
# The surest headings come first.
_BROADBAND = ("irradiance", "downwelling", "lux", "intensity", "(?<!f)light", "value")


@dataclass(frozen=True, eq=False)
class Daylight:
    """(rows, wavelengths) irradiance at some of a cube's lines, as a share of the flight's first reading."""

    rows: np.ndarray
    wavelengths_nm: np.ndarray
    shares: np.ndarray


def read_downwelling(files: Sequence[Path], captures: Sequence[Navigation]) -> tuple[list[Path], list[Daylight]]:
    """The files used and each capture's light, from `downwelling.csv` or Resonon's spectra; or nothing."""
    named = [path for path in files if {"downwelling", "irradiance"} & set(words(path.name))]
    if table := next((path for path in named if path.suffix.lower() == ".csv"), None):
        return [table], _from_table(table, captures)
    spectra = [path for path in named if path.name.lower().endswith(".spec.hdr")]
    own = [_own_spectrum(capture, spectra) for capture in captures] if spectra else [None]
    paths = [path for path in own if path]
    return (paths, _from_spectra(paths)) if len(paths) == len(own) else ([], [])


def _own_spectrum(capture: Navigation, spectra: Sequence[Path]) -> Path | None:
    number = words(capture.files[0].stem)[-1:]
    beside = [path for path in spectra if path.parent == capture.cube.path.parent]
    return next(
        (path for path in beside if [word for word in words(path.name) if word.isdecimal()][-1:] == number), None
    )


def _from_spectra(paths: Sequence[Path]) -> list[Daylight]:
    cubes = [read_cube(path) for path in paths]
    if any(cube.band_count != cubes[0].band_count for cube in cubes):
        raise InputError(paths[0], "the flight's downwelling spectra differ in length", "Use those of one sensor.")
    totals = np.array([cube.read(Window(0, 0, 1, 1)).mean() / (Recording.of(cube).exposure or 1) for cube in cubes])
    shares = _shares(totals[:, None], paths[0])
    return [Daylight(np.zeros(1), np.zeros(1), share[None]) for share in shares]


def _from_table(path: Path, captures: Sequence[Navigation]) -> list[Daylight]:
    from survey.formats.tables import read_table

    table = read_table(path, {"time", "file", "irradiance"}, ALIASES)
    columns = spectral_columns(table, [name for word in _BROADBAND for name in table if re.search(word, name)])
    if not columns or not {"time", "file"} & set(table) or table.empty:
        remedy = "Give `time_s` (or `file`), and `irradiance` or a column for each wavelength."
        raise InputError(path, "it lacks the columns of a downwelling log", remedy)
    # Wide bands are far less noisy, and daylight's colour changes smoothly.
    groups = np.array_split(np.array(list(columns)), min(len(columns), MAX_WAVELENGTHS))
    readings = [np.mean([numbers(table, columns[nm], path) for nm in group], axis=0) for group in groups]
    wavelengths_nm, shares = np.array([group.mean() for group in groups]), _shares(np.column_stack(readings), path)
    if "file" in table and not table["file"].duplicated().any():
        rows = {name_in_table(cell): row for row, cell in enumerate(table["file"])}
        found = [rows.get(image_name(capture.cube.path).lower(), -1) for capture in captures]
        if -1 not in found and np.isfinite(shares[found]).all():
            return [Daylight(np.zeros(1), wavelengths_nm, shares[[row]]) for row in found]
    if "time" not in table:
        raise InputError(path, "it lacks a reading for some of the images", "Give one row for each, or add `time_s`.")
    log = Log.of(path, table_times_s(table, path), shares)
    return [_along(capture, log, wavelengths_nm) for capture in captures]


def _along(capture: Navigation, log: Log, wavelengths_nm: np.ndarray) -> Daylight:
    times_s = np.full(1, np.nan) if capture.times_s is None else on_day_of(capture.times_s, log)
    rows = np.unique(np.r_[0 : len(times_s) : LINES_A_READING, len(times_s) - 1])
    shares = log.at(times_s[rows])
    covered = np.isfinite(shares).all(axis=1)
    if covered.mean() < 0.5:
        cause = f"its times don't cover {capture.cube.path.name}"
        raise InputError(log.path, cause, "Give them on the navigation's clock, or move this log out of the folder.")
    return Daylight(rows[covered], wavelengths_nm, shares[covered])


def _shares(readings: np.ndarray, path: Path) -> np.ndarray:
    lit = readings.min(axis=1) > 0
    if lit.mean() < 0.9 or (len(readings) < 10 and not lit.all()):
        raise InputError(path, "its readings are not all above zero", "Move it out of the folder if the sensor failed.")
    return np.where(lit[:, None], readings / readings[lit.argmax()], np.nan).astype(np.float32)
