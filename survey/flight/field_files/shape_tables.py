"""Positions and outlines in a table: as `lon` and `lat`, or as WKT."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from survey.core.errors import InputError
from survey.core.grid import LONLAT, Grid, reproject
from survey.formats.numbers import numbers
from survey.formats.text import read_text

WKT_LIMIT_MB = 32
POSITION_ALIASES = {"x": "lon", "easting": "lon", "y": "lat", "northing": "lat", "point_x": "lon", "point_y": "lat"}
POSITION_COLUMNS = {"lon", "lat", "wkt", "geometry", "wkt_geom"}

_WKT_START = r"(?:SRID=(\d+); *)?((?:MULTI)?(?:POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION)"
_WKT = re.compile(rf"{_WKT_START} *(?:Z|M|ZM)?\s*(?:\(|EMPTY)", re.IGNORECASE)


def with_aliases(table: pd.DataFrame, aliases: dict[str, str]) -> pd.DataFrame:
    """Under our own headings, where the table does not have those already."""
    for alias, name in aliases.items():
        table = table if name in table else table.rename(columns={alias: name})
    return table


def wkt_column(table: pd.DataFrame) -> str | None:
    """The first column that holds WKT, whatever its heading."""
    return next((name for name in table if any(map(_WKT.match, table[name][table[name] != ""][:20]))), None)


def has_positions(table: pd.DataFrame) -> bool:
    return {"lon", "lat"} <= set(table) or wkt_column(table) is not None


def read_wkt_file(path: Path) -> pd.DataFrame:
    """As a table with a row for each shape. One may run over several lines."""
    parts: dict[int, list[str]] = {}
    for number, line in enumerate(map(str.strip, read_text(path, WKT_LIMIT_MB).split("\n")), 1):
        if line and (not parts or re.match(_WKT_START, line, re.IGNORECASE)):
            parts[number] = [line]
        elif line:
            parts[next(reversed(parts))].append(line)
    return pd.DataFrame({"wkt": {number: " ".join(lines) for number, lines in parts.items()}}, dtype=object)


def table_shapes(table: pd.DataFrame, path: Path, grid: Grid) -> np.ndarray:
    """Each row's shape or None, in longitude and latitude. Large numbers on the grid are in the flight's system."""
    crs = None
    if column := wkt_column(table):
        shapes, crs = _from_wkt(table[column], path)
    else:
        lon, lat = numbers(table, "lon", path), numbers(table, "lat", path)
        shapes = np.where(np.isfinite(lon) & np.isfinite(lat), shapely.points(lon, lat), np.array(None))
    xy = shapely.get_coordinates(shapes)
    if crs is None and (np.abs(xy) > 360).any() and _reaches_grid(shapes, grid):
        crs = grid.crs
    if crs is None:
        return shapes
    return shapely.transform(shapes, lambda xy: np.column_stack(reproject(crs, LONLAT, *xy.T)))


def on_grid(grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For the finite ones, whether they lie on the grid or just beside it."""
    is_finite = np.isfinite(x) & np.isfinite(y)
    rows, cols = grid.from_world(x[is_finite], y[is_finite])
    return grid.window.padded(int(10 / grid.mean_pixel_size_m)).contains(rows, cols)


def _reaches_grid(shapes: np.ndarray, grid: Grid) -> bool:
    """An outline may have all its corners beyond the imagery."""
    around = shapely.envelope(shapely.geometrycollections(shapes))
    is_around = around.covers(shapely.Point(grid.world_corners[0]))
    return is_around or bool(on_grid(grid, *shapely.get_coordinates(shapes).T).any())


def _from_wkt(cells: pd.Series, path: Path) -> tuple[np.ndarray, str | None]:
    """The shapes, and the system that an `SRID=` before them names."""
    shapes = shapely.force_2d(shapely.from_wkt([cell.rpartition(";")[2] or None for cell in cells], on_invalid="fix"))
    for line, cell, shape in zip(cells.index, cells, shapes, strict=True):
        if cell and (shape is None or not np.isfinite(shapely.get_coordinates(shape)).all()):
            cause = f"the WKT on line {line} is damaged or cut short: {cell[:40]!r}"
            raise InputError(path, cause, "Write it as POINT (100.8 2.98), with longitude first.")
    codes = {match[1] for cell in cells if (match := _WKT.match(cell)) and match[1]}
    if len(codes) > 1:
        raise InputError(path, "its shapes have different SRIDs", "Export them in one coordinate system.")
    try:
        return shapes, CRS(f"EPSG:{codes.pop()}").to_string() if codes else None
    except CRSError:
        raise InputError(path, "its SRID is not a known coordinate system", "Export it in WGS 84.") from None
