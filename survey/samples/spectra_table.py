"""A table of spectra: one row a sample and one column a wavelength, or the other way round."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from survey.core.bands import Bands
from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.sample import Sample
from survey.formats.images.image import StoredBand
from survey.formats.names import wavelength_columns
from survey.formats.numbers import numbers
from survey.formats.stage import stage_of
from survey.formats.tables import column_name, named_columns, read_cells, source_name
from survey.samples.spectra_in_columns import WAVELENGTH_HEADINGS, read_columns, wavelength_column
from survey.scene.radiometry import band_centres, table_scale

LARGEST_VALUE = 1e12
SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class SpectraTable:
    """spectra: (rows, bands) float32, with 1 for 100 %.

    details: the other columns as text, indexed by line number or as the DataFrame was.
    is_in_columns: each sample was a column, and `details` is indexed by their headings.
    """

    path: Path
    spectra: np.ndarray
    bands: Bands
    details: pd.DataFrame
    is_in_columns: bool = False

    def samples(self) -> list[Sample]:
        one_pixel, word = np.ones((1, 1), bool), "column" if self.is_in_columns else "row"
        return [
            Sample(spectrum[None, None], one_pixel, spectrum, self.bands, f"{self.path} {word} {line}")
            for line, spectrum in zip(self.details.index, self.spectra, strict=True)
        ]


def read_spectra(
    source: Path | pd.DataFrame,
    notes: Notes,
    scale: float | None = None,
    expect: Collection[str] = (),
    wavelengths_nm: Sequence[float] | None = None,
) -> SpectraTable:
    """Without a `scale`, the values show it. `expect` holds names by which to know a file's header row."""
    path = source_name(source)
    if not isinstance(source, Path):
        values, details = _from_frame(source, path)
        is_percent, row_word = False, "row"
    else:
        cells = read_cells(source, expect)
        if (index := wavelength_column(cells)) is None:
            values, details, is_percent = _from_rows(named_columns(cells, expect), path, notes)
        else:
            # A row of labels below the samples' names has been taken for the header.
            cells = read_cells(source, WAVELENGTH_HEADINGS) if column_name(cells.header[index]) in expect else cells
            values, details, is_percent = read_columns(cells, index, notes)
        row_word = "line" if index is None else "column"
        _refuse_radiance(path, list(values.index) if index is not None else [], scale)
    if wavelengths_nm:
        named = [StoredBand(wavelength_nm=centre_nm) for centre_nm in values.columns]
        values.columns = band_centres(path, named, wavelengths_nm, notes)
        values = values.drop(columns=0.0, errors="ignore")
    values = values.dropna(axis="columns", how="all")
    if values.empty:
        raise InputError(path, "it holds no spectra", "Put one spectrum in each row below the header.")
    spectra = values.to_numpy()
    for row, column in np.argwhere(~(np.abs(spectra) < LARGEST_VALUE))[:1]:
        cause = f"{row_word} {values.index[row]} has no usable value under `{values.columns[column]:g}`"
        raise InputError(path, cause, "Fill it in, or delete that row or that column.")
    full = table_scale(path, spectra, scale, 100 if is_percent else None, notes)
    if scale is None and not is_percent and (strays := _on_another_scale(spectra, full)).any():
        cause = f"{row_word} {values.index[strays][0]} is on another scale than most rows"
        remedy = "Use one scale throughout, or state it with --scale."
        raise InputError(path, f"{cause}: percent and fractions seem mixed", remedy)
    rising_nm, order = np.unique(values.columns.to_numpy(), return_index=True)
    notes.assume(f"{path.name}: {len(rising_nm)} bands from {rising_nm[0]:g} to {rising_nm[-1]:g} nm.")
    reflectance = (spectra[:, order] / full).astype(np.float32)
    return SpectraTable(path, reflectance, Bands(tuple(rising_nm.tolist())), details, row_word == "column")


def spectra_frame(spectra: pd.DataFrame | ArrayLike, wavelengths_nm: Sequence[float] | None) -> pd.DataFrame:
    """One spectrum or several as a DataFrame whose columns are named by wavelength."""
    if isinstance(spectra, pd.Series):
        spectra = spectra.to_frame().T
    if wavelengths_nm is None:
        if isinstance(spectra, pd.DataFrame):
            return spectra
        remedy = "Give wavelengths_nm, or a DataFrame whose columns are named by wavelength."
        raise InputError("spectra", "an array does not say what its wavelengths are", remedy)
    values = np.atleast_2d(spectra)
    if values.shape[1:] != (len(wavelengths_nm),):
        cause = f"their shape is {np.shape(spectra)}, and there are {len(wavelengths_nm)} wavelengths"
        raise InputError("spectra", cause, "Give one row a spectrum, and one column a wavelength.")
    index = spectra.index if isinstance(spectra, pd.DataFrame) else None
    return pd.DataFrame(values, index, list(wavelengths_nm))


def _refuse_radiance(path: Path, headings: list[str], scale: float | None) -> None:
    """As a mosaic is, by its names. ViewSpec heads a column of radiance `leaf.asd.rad`."""
    for name in [path.name, *headings] if scale is None else ():
        if stage_of(name, {}, "") == "radiance":
            remedy = "Export reflectance from the instrument's software. If it is reflectance, give --scale."
            raise InputError(path, f"by the name `{name}` it holds radiance, not reflectance", remedy)


def _from_rows(table: pd.DataFrame, path: Path, notes: Notes) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """The values by wavelength, the other columns, and whether the values are written with a percent sign."""
    wavelengths_nm = _band_columns(list(table), path)
    names = list(wavelengths_nm)
    is_percent = any(table[name].str.endswith("%").any() for name in names[:3])
    if is_percent:
        table[names] = table[names].map(lambda cell: cell.removesuffix("%"))
    values = np.column_stack([numbers(table, name, path) for name in names])
    details = table.drop(columns=names)
    is_total = details.map(str.casefold).isin(SUMMARY_WORDS).any(axis=1).to_numpy()
    kept = ~is_total & ~np.isnan(values).all(axis=1)
    if lines := [str(line) for line in table.index[~kept]]:
        notes.warn(f"{path.name}: lines that hold a total or no spectrum are left out: {listed(lines)}.")
    return pd.DataFrame(values[kept], table.index[kept], list(wavelengths_nm.values())), details[kept], is_percent


def _from_frame(frame: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The values by wavelength, and the other columns. No row is left out, so that results line up with the rows."""
    table = frame.rename(columns=lambda name: column_name(str(name)))
    if table.columns.has_duplicates:
        cause = f"it has two columns named `{table.columns[table.columns.duplicated()][0]}`"
        raise InputError(path, cause, "Drop or rename one of them.")
    wavelengths_nm = _band_columns(list(table), path)
    bands, details = table[list(wavelengths_nm)], table.drop(columns=list(wavelengths_nm))
    try:
        values = bands.astype(float).set_axis(list(wavelengths_nm.values()), axis="columns")
    except (TypeError, ValueError) as error:
        raise InputError(path, f"a band holds more than numbers ({error})", "Correct or drop that value.") from None
    # A named index, such as a leaf's id, describes the samples too.
    for level in filter(None, frame.index.names):
        details[column_name(str(level))] = frame.index.get_level_values(level)
    return values, details.convert_dtypes().astype("string").fillna("").astype(object).map(str.strip)


def _band_columns(names: list[str], path: Path) -> dict[str, float]:
    wavelengths_nm = wavelength_columns(names)
    if len(wavelengths_nm) < 2:
        cause = f"its columns ({listed(names, 6)}) are not named by wavelength"
        remedy = "Head each band with its wavelength in nm (label,450,455,460), or head a first column `wavelength`."
        raise InputError(path, cause, remedy)
    return wavelengths_nm


def _on_another_scale(spectra: np.ndarray, full: float) -> np.ndarray:
    """(rows,) judged by a high quantile, since noisy water bands can reach any value."""
    bright = np.quantile(spectra, 0.8, axis=1)
    if full == 1:
        return bright > 10
    return (bright > 0) & (bright <= 1) & (bright < np.median(bright) / 25)
