"""Calibration panels that lie in the field: polygons with their reflectances."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from survey.core.errors import InputError
from survey.formats.names import VECTOR_SUFFIXES, wavelength_columns, wavelength_in_name, words
from survey.formats.numbers import numbers

if TYPE_CHECKING:
    import shapely

_FLAT_COLUMNS = ("reflectance", "reflectanc", "reflectance_percent", "reflectance_pct", "refl", "albedo", "value")


@dataclass(frozen=True, eq=False)
class Panel:
    """A grey panel has one reflectance, and no wavelengths to speak of."""

    outline: shapely.Geometry
    wavelengths_nm: np.ndarray
    reflectances: np.ndarray


def find_panels(files: Sequence[Path]) -> Path | None:
    """`panels.geojson`, `calibration_panels.gpkg` and the like."""
    kinds = {"panel", "panels", "tarps"}
    allowed = kinds | {"calibration", "reflectance", "reference", "field"}
    names = {path: set(words(path.stem)) for path in files if path.suffix.lower() in VECTOR_SUFFIXES}
    return next((path for path, name in names.items() if name & kinds and name <= allowed), None)


def read_panels(path: Path, crs: str) -> list[Panel]:
    """From a `reflectance` column, or from columns named by wavelength; as fractions, or all as percentages."""
    from survey.formats.vectors import read_vectors

    table = read_vectors(path).to_crs(crs)
    columns = spectral_columns(table.columns, [name for name in _FLAT_COLUMNS if name in table])
    if not columns or table.empty or not (table.geometry.area > 0).all():
        remedy = "Draw a polygon inside each panel, with a `reflectance` such as 0.5."
        raise InputError(path, "it doesn't hold polygons with a reflectance each", remedy)
    cells = table[list(columns.values())].astype(str).replace(r"\s*%$", "", regex=True)
    cells.index = range(1, len(cells) + 1)
    values = np.column_stack([numbers(cells, name, path, allow_empty=False) for name in columns.values()])
    values = values / (100 if values.max() > 1.5 else 1)
    if not ((values > 0) & (values <= 1.5)).all():
        raise InputError(path, "a reflectance is not between 0 and 1", "Give each as a fraction, such as 0.5.")
    return [Panel(outline, np.array(list(columns)), row) for outline, row in zip(table.geometry, values, strict=True)]


def spectral_columns(names: Iterable[str], broadband: Sequence[str]) -> dict[float, str]:
    """The columns such as `560` or `r_560nm` by rising wavelength, or else the first `broadband` one."""
    columns = {wavelength_nm: name for name in names if (wavelength_nm := wavelength_in_name(name))}
    # A number at the end of a heading may be a year, as in `cert_2019`. A lone one may be anything.
    columns = {nm: name for nm, name in columns.items() if not 1990 < nm < 2060 or wavelength_columns([name])}
    if len(columns) == 1 and not wavelength_columns(columns.values()):
        columns = {}
    return dict(sorted(columns.items()) or enumerate(broadband[:1]))
