"""Scouting labels as users bring them: a sheet, pins from a GPS, or points or polygons from a GIS."""

from collections.abc import Collection
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.errors import InputError
from survey.core.grid import LONLAT, METRES_PER_DEGREE, Grid, reproject
from survey.core.notes import Notes
from survey.core.severity import SEVERITY
from survey.flight.field_files.block_names import PLOT_COLUMNS, REPLICATE_COLUMNS
from survey.flight.field_files.review_files import BY_EYE
from survey.flight.field_files.shape_tables import POSITION_ALIASES, has_positions, on_grid, table_shapes, with_aliases
from survey.flight.field_files.user_layers import with_lines_closed, with_pins_words
from survey.formats.dates import dates_in_cells
from survey.formats.names import GPS_SUFFIXES, TABLE_SUFFIXES, UNREAD_WORKBOOK_SUFFIXES
from survey.formats.numbers import numbers
from survey.formats.severity_column import severity_labels
from survey.formats.tables import read_table, source_name
from survey.formats.vectors import as_text, checked_layer, read_vectors

ALIASES = {"labels": "label", "accuracy": "accuracy_m", "label_seen": "seen"} | POSITION_ALIASES
_UNIT_LAYERS = ("plots", "cells", "plants")
_UNIT_OF_COLUMN = {"plant_id": "plant", "cell_id": "cell"} | dict.fromkeys(PLOT_COLUMNS, "plot")


def read_labels(
    source: Path | pd.DataFrame, grid: Grid, words: Collection[str] = ("healthy",), notes: Notes | None = None
) -> gpd.GeoDataFrame:
    """The rows that have a label, with their geometry (or None) in longitude and latitude.

    Columns: `place` in the file, `label`, `given_id` with its `unit` and `replicate`, `reason`, `sheet` (the imagery
    that it was made from), `date` and `unclear_date`, all text and empty where not given, and `accuracy_m` or NaN.
    By the known `words`, the labels are found among what was typed for the pins of a KML or GPX file.
    Rows that are `is_by_eye` have `saved_at`, and may have no label: that takes an earlier one back.
    """
    path = source_name(source)
    if isinstance(source, gpd.GeoDataFrame):
        layer = source.reset_index(drop=not any(source.index.names))
        return _layer_labels(checked_layer(layer, path), path)
    if path.suffix.lower() in GPS_SUFFIXES:
        return _pin_labels(path, grid, words, notes or Notes())
    if isinstance(source, Path) and path.suffix.lower() not in (*TABLE_SUFFIXES, *UNREAD_WORKBOOK_SUFFIXES):
        is_output = path.name == "survey.gpkg"
        return _layer_labels(read_vectors(path, _UNIT_LAYERS, "label <> ''") if is_output else read_vectors(path), path)
    whole = read_table(source, {"label", SEVERITY, *_UNIT_OF_COLUMN, "lon", "lat", "wkt"})
    table = _labelled(whole, path)
    if "plant_id" not in table and not has_positions(with_aliases(whole, ALIASES)):
        raise InputError(
            path,
            f"its columns ({', '.join(whole.columns)}) don't say what each label is for",
            "Add a `plant_id`, `plot_id` or `cell_id` column, or `lon` and `lat`, or WKT.",
        )
    labels = _described(table, [f"line {line}" for line in table.index], path)
    shapes, rounding_m = _shapes(table, path, grid)
    if rounding_m:
        labels["accuracy_m"] = np.fmax(labels["accuracy_m"], rounding_m)
    return gpd.GeoDataFrame(labels, geometry=shapes, crs=LONLAT)


def _pin_labels(path: Path, grid: Grid, words: Collection[str], notes: Notes) -> gpd.GeoDataFrame:
    layer = with_lines_closed(read_vectors(path), path, grid, notes)
    if {"label", "labels", SEVERITY}.isdisjoint(layer):
        layer = with_pins_words(layer, "label", words, path, notes)
    return _layer_labels(layer, path)


def _layer_labels(features: gpd.GeoDataFrame, path: Path) -> gpd.GeoDataFrame:
    table = as_text(features.drop(columns="geometry"))
    table = _labelled(table.assign(label="") if table.empty else table, path)
    labels = _described(table, [f"feature {number + 1}" for number in table.index], path)
    return gpd.GeoDataFrame(labels, geometry=features.geometry[table.index].to_crs(LONLAT).to_numpy(), crs=LONLAT)


def refuse_if_all_elsewhere(labels: gpd.GeoDataFrame, path: Path, grid: Grid, what: str = "labels") -> None:
    """Refuse labels that have only a position, and none on or beside the grid."""
    placed = labels.geometry[labels.geometry.notna() & ~labels.geometry.is_empty]
    if placed.empty or (labels["given_id"] != "").any():
        return
    lon, lat = shapely.get_coordinates(shapely.point_on_surface(placed.to_numpy())).T
    if on_grid(grid, *reproject(LONLAT, grid.crs, lon, lat)).any() or (placed.geom_type != "Point").any():
        return
    if on_grid(grid, *reproject(LONLAT, grid.crs, lat, lon)).any():
        remedy = "Exchange the `lon` and `lat` headings. In WKT and KML, write longitude first."
        raise InputError(path, "latitude and longitude are swapped", remedy)
    centre_lon, centre_lat = grid.centre_lonlat
    raise InputError(
        path,
        f"all {len(placed)} {what} lie outside the flight: the first is at lon {lon[0]:.5f}, lat {lat[0]:.5f}, "
        f"and the flight at lon {centre_lon:.5f}, lat {centre_lat:.5f}",
        f"Check that they are this field's {what}, in WGS 84 decimal degrees.",
    )


def _labelled(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows with a label, under our own headings."""
    table = with_aliases(table, ALIASES)
    is_by_eye = _is_by_eye(table)
    # A table with `severity_low` is a map, and its `severity` is the model's.
    if SEVERITY in table and "severity_low" not in table:
        labels = pd.Series(table.get("label", ""), table.index, str)
        is_scored = is_by_eye | ("label" not in table or (table[SEVERITY] != "").sum() > (labels != "").sum())
        if is_scored.any() or "label" not in table:
            scores = pd.Series(severity_labels(table[is_scored], path), table.index[is_scored], str)
            scores = scores.reindex(table.index, fill_value="")
            table = table.assign(label=scores.where(scores != "", labels))
    if "label" not in table:
        raise InputError(
            path,
            f"it has no `label` column, only: {', '.join(map(str, table.columns))}",
            "Put the heading `label` over what the scout found, or `severity` over scores.",
        )
    table = table.assign(unit="")
    if id_column := next((name for name in _UNIT_OF_COLUMN if name in table), None):
        table = table.assign(unit=_UNIT_OF_COLUMN[id_column], plant_id=table[id_column])
    return table[(table["label"] != "") | is_by_eye]


def _is_by_eye(table: pd.DataFrame) -> pd.Series:
    return pd.Series(table.get("seen", ""), table.index, str).str.lower() == BY_EYE


def _described(table: pd.DataFrame, places: list[str], path: Path) -> pd.DataFrame:
    def text(name: str) -> pd.Series:
        return pd.Series(table.get(name, ""), table.index, str).str.normalize("NFC")

    accuracy_m = numbers(table, "accuracy_m", path) if "accuracy_m" in table else np.nan
    if np.any(accuracy_m < 0):
        raise InputError(path, "an `accuracy_m` is negative", "Give how far off each point may be, in metres.")
    dates = pd.Series([str(date or "") for date in dates_in_cells(text("date").tolist())], table.index, str)
    labels = {
        "place": places,
        "label": text("label"),
        "given_id": text("plant_id").where(text("unit") == "plot", text("plant_id").str.upper()),
        "unit": text("unit"),
        "replicate": text(next((name for name in REPLICATE_COLUMNS if name in table), "block")),
        "reason": text("reason").str.lower(),
        "sheet": text("imagery_id").str.upper(),
        "date": dates,
        "unclear_date": text("date").where(dates == "", ""),
        "accuracy_m": accuracy_m,
        "is_by_eye": _is_by_eye(table),
        "saved_at": text("saved_at"),
    }
    return pd.DataFrame(labels).reset_index(drop=True)


def _shapes(table: pd.DataFrame, path: Path, grid: Grid) -> tuple[np.ndarray, float]:
    """Each row's shape or None, and how far rounding to four decimals may have moved it."""
    nowhere = np.full(len(table), None, object)
    if not has_positions(table):
        return nowhere, 0.0
    try:
        shapes = table_shapes(table, path, grid)
    except InputError:
        # Spreadsheets in some locales mangle coordinates, which doesn't matter where every row has its id.
        if "plant_id" in table and (table["plant_id"] != "").all():
            return nowhere, 0.0
        raise
    lonlat = shapely.get_coordinates(shapes)
    is_rounded = len(lonlat) > 3 and (lonlat.round(4) == lonlat).all()
    return shapes, 0.5e-4 * METRES_PER_DEGREE if is_rounded else 0.0
