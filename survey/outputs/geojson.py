"""Strict RFC 7946 GeoJSON, a part at a time. GDAL's writer is several times slower."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
import pandas as pd
import shapely

from survey.core.grid import LONLAT, METRES_PER_DEGREE, Grid, reproject
from survey.core.rings import Rings
from survey.core.shapes import polygons_of, repaired


class GeoJsonWriter:
    """Adds encoded features to an open FeatureCollection."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b"\n"

    def add(self, features: bytes) -> None:
        if features:
            self._file.writelines((self._separator, features))
            self._separator = b",\n"


def encode_features(table: pd.DataFrame, shapes: np.ndarray | Rings, grid: Grid) -> bytes:
    """A line for each row, with its shape, which is given in the grid's CRS."""
    if not len(table):
        return b""
    properties = b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in table)
    line = b'{"type":"Feature","properties":{' + properties + b'},"geometry":%b}'
    columns = [_values(column) for _, column in table.items()]
    return b",\n".join(map(line.__mod__, zip(*columns, _Geometries(grid).encode(shapes), strict=True)))


class _Geometries:
    def __init__(self, grid: Grid) -> None:
        self._crs = grid.crs
        self._decimals = _lonlat_decimals(grid)

    def _lonlat(self, xy: np.ndarray) -> np.ndarray:
        lon, lat = reproject(self._crs, LONLAT, xy[:, 0], xy[:, 1])
        return np.column_stack([wrapped_longitude(lon), lat]).round(self._decimals)

    def encode(self, shapes: np.ndarray | Rings) -> list[bytes]:
        if isinstance(shapes, Rings):
            return self._plain_polygons(shapes)
        kinds = shapely.get_type_id(shapes)
        if (kinds == shapely.GeometryType.POINT).all():
            lonlat = self._lonlat(shapely.get_coordinates(shapes))
            return [b'{"type":"Point","coordinates":[%b]}' % point for point in _json(lonlat)[2:-2].split(b"],[")]
        is_plain = (kinds == shapely.GeometryType.POLYGON) & (shapely.get_num_interior_rings(shapes) == 0)
        plain = iter(self._plain_polygons(Rings.of(shapes[is_plain])))
        pairs = zip(shapes, is_plain, strict=True)
        return [next(plain) if is_one else _json(self._any_polygon(shape)) for shape, is_one in pairs]

    def _plain_polygons(self, rings: Rings) -> list[bytes]:
        lonlat = Rings(self._lonlat(rings.points), rings.starts)
        turns = lonlat.turns()
        # All the points are written at once, and the text is cut where each ring's first point opens.
        text = _json(lonlat.reversed_where(turns < 0).points)
        opens = np.append(np.flatnonzero(np.frombuffer(text, np.uint8) == ord("["))[1:], len(text))
        spans = pairwise(opens[rings.starts].tolist())
        polygons = [b'{"type":"Polygon","coordinates":[[%b]]}' % text[start : stop - 1] for start, stop in spans]
        # Rounding or the antimeridian has broken these.
        west, _, east, _ = lonlat.bounds().T
        broken = np.flatnonzero((turns == 0) | (east - west >= 180))
        for index, shape in zip(broken, rings[broken].shapes(), strict=True):
            polygons[index] = _json(self._any_polygon(shape))
        return polygons

    def _any_polygon(self, shape: shapely.Geometry) -> dict[str, Any]:
        polygon = split_at_antimeridian(shapely.transform(shape, self._lonlat))
        if not polygon.is_valid:
            polygon = repaired(polygon) or polygon.centroid.buffer(10.0**-self._decimals, quad_segs=1)
        return shapely.orient_polygons(polygon).__geo_interface__


@contextmanager
def open_geojson(path: Path) -> Iterator[GeoJsonWriter]:
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        yield GeoJsonWriter(file)
        file.write(b"\n]}\n")


def _values(column: pd.Series) -> list[bytes]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fib":
        return _json(column.to_numpy())[1:-1].split(b",")
    codes, values = pd.factorize(column)
    # The added text is what a missing value, whose code is -1, picks.
    return np.array([*map(_json, values.tolist()), b"null"], object)[codes].tolist()


def _json(value: Any) -> bytes:
    """NaN becomes null."""
    value = np.ascontiguousarray(value) if isinstance(value, np.ndarray) else value
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _lonlat_decimals(grid: Grid) -> int:
    """Enough decimals of a degree for a twentieth of a pixel."""
    return max(7, math.ceil(math.log10(20 * METRES_PER_DEGREE / min(grid.pixel_size_m))))


def wrapped_longitude(lon: np.ndarray) -> np.ndarray:
    """From -180 to 180. A mosaic in degrees may run on past the antimeridian."""
    return np.where(np.abs(lon) > 180, (lon + 180) % 360 - 180, lon)


def split_at_antimeridian(polygon: shapely.Geometry) -> shapely.Geometry:
    """A longitude-latitude polygon as a part for each side of 180 degrees. One that is clear of it is unchanged."""
    west, _, east, _ = polygon.bounds
    if not (east - west > 180 or east > 180 or west < -180):
        return polygon
    joined = repaired(shapely.transform(polygon, lambda lonlat: lonlat + np.outer(lonlat[:, 0] < 0, [360, 0])))
    before = joined.intersection(shapely.box(0, -90, 180, 90))
    after = shapely.transform(joined.intersection(shapely.box(180, -90, 360, 90)), lambda lonlat: lonlat - [360, 0])
    return shapely.multipolygons(polygons_of([before, after]))
