"""Users' layers: GeoJSON, GeoPackage, shapefile, KML, KMZ and GPX, as they are or zipped.

GDAL picks a reader by a file's content, and some of its readers fetch URLs, as its GeoJSON reader does for a linked
CRS. So GeoJSON is parsed here, and only a GeoPackage or shapefile whose first bytes prove it reaches GDAL.
"""

import json
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from pyproj.exceptions import CRSError
from shapely.errors import ShapelyError

from survey.core.errors import InputError
from survey.core.files import find_beside
from survey.core.grid import LONLAT
from survey.core.notes import listed
from survey.formats.archives import members_of, open_zip
from survey.formats.gps_files import read_gps_file
from survey.formats.names import GPS_SUFFIXES, LAYER_SUFFIXES
from survey.formats.tables import column_name
from survey.formats.text import read_text, require_file

GEOJSON_LIMIT_MB = 256
VECTOR_LIMIT_MB = 2048

_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_ZIPPED_SUFFIXES = (".geojson", ".gpkg", *GPS_SUFFIXES)
_EXPORT_AGAIN = "Export the layer again from QGIS, as GeoPackage or GeoJSON."


def read_vectors(path: Path, layers: str | Sequence[str] = (), where: str | None = None) -> gpd.GeoDataFrame:
    """A layer with a CRS, flat geometries (None where a feature has none) and columns named as in `read_table`.

    Of a GeoPackage with several layers, the first of `layers` that it has is read, or else the one named like the file.
    `where` is an SQL condition that spares reading all of a large GeoPackage or shapefile. GeoJSON is read whole.
    """
    suffix, layers = path.suffix.lower(), [layers] if isinstance(layers, str) else layers
    if suffix not in LAYER_SUFFIXES:
        require_file(path)
        raise InputError(path, f"it is none of {', '.join(LAYER_SUFFIXES)}", _EXPORT_AGAIN)
    if suffix == ".zip":
        return _read_zipped(path, layers or [path.stem])
    if suffix in GPS_SUFFIXES:
        return checked_layer(read_gps_file(path), path)
    frame = _read_with_gdal(path, suffix, layers, where) if suffix in _SIGNATURES else _read_geojson(path)
    return checked_layer(frame, path)


def checked_layer(frame: gpd.GeoDataFrame, path: Path) -> gpd.GeoDataFrame:
    """Any layer in the form that `read_vectors` gives. `attrs["headings"]` has each column's name as it was written."""
    geometry = shapely.force_2d(frame.geometry.to_numpy())
    points = shapely.get_coordinates(geometry)
    if not np.isfinite(points).all():
        raise InputError(path, "some of its coordinates are not numbers", _EXPORT_AGAIN)
    attributes = pd.DataFrame(frame.drop(columns=frame.geometry.name))
    headings = {column_name(str(name)): str(name) for name in attributes} | frame.attrs.get("headings", {})
    attributes.columns = [column_name(str(name)) for name in attributes]
    attributes = attributes.loc[:, ~attributes.columns.duplicated() & (attributes.columns != "geometry")]
    layer = gpd.GeoDataFrame(attributes, geometry=geometry, crs=_checked_crs(frame.crs, points, path))
    layer.attrs["headings"] = headings
    return layer


def as_text(attributes: pd.DataFrame) -> pd.DataFrame:
    """A layer's attributes as `read_table` gives cells. A gap turns whole numbers into floats: 3 stays `3`."""
    return attributes.convert_dtypes().astype("string").fillna("").map(str.strip)


def _checked_crs(crs: CRS | None, points: np.ndarray, path: Path) -> CRS:
    x, y = np.abs(points).max(axis=0, initial=0)
    if crs is None or not (crs.is_geographic or crs.is_projected):
        remedy = "Copy its .prj file too, or set the layer's CRS in QGIS and export it again."
        raise InputError(path, "it does not say which coordinate system it is in", remedy)
    if crs.is_geographic and x <= 90 < y <= 180:
        cause = f"it has a latitude of {y:g}, so latitude and longitude are swapped"
        raise InputError(path, cause, "Write each position as longitude, then latitude.")
    if crs.is_geographic and (x > 360 or y > 90):
        cause = f"its coordinates ({x:.0f}, {y:.0f}) are not longitude and latitude, and it names no other system"
        raise InputError(path, cause, "Set the layer's true CRS in QGIS and export it again.")
    return crs


def _read_geojson(path: Path) -> gpd.GeoDataFrame:
    text = read_text(path, GEOJSON_LIMIT_MB)
    try:
        document = json.loads(text)
        if document["type"] == "FeatureCollection":
            features = document["features"]
        else:
            features = [document if document["type"] == "Feature" else {"geometry": document}]
        geometry = [
            shapely.from_geojson(json.dumps(feature["geometry"])) if feature.get("geometry") else None
            for feature in features
        ]
        attributes = pd.DataFrame([_attributes(feature) for feature in features], index=range(len(features)))
        crs = _geojson_crs(document.get("crs"), path)
        layer = gpd.GeoDataFrame(attributes, geometry=gpd.GeoSeries(geometry, crs=crs))
        written = dict.fromkeys(key for feature in features for key in feature.get("properties") or {})
        layer.attrs["headings"] = {column_name(key): key for key in written}
        return layer
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, ShapelyError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(path, f"it is not valid GeoJSON ({fault})", _EXPORT_AGAIN) from None


def _attributes(feature: dict[str, Any]) -> dict[str, Any]:
    # Named one by one, since hand-edited features spell the same key differently.
    named = {column_name(key): value for key, value in (feature.get("properties") or {}).items()}
    return {key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in named.items()}


def _geojson_crs(member: dict[str, Any] | None, path: Path) -> CRS:
    if not member:
        return CRS(LONLAT)
    properties = member.get("properties") or {}
    name = str(properties.get("name") or f"EPSG:{properties.get('code')}")
    try:
        return CRS(LONLAT if name.endswith("CRS84") else name)
    except CRSError:
        raise InputError(path, "its `crs` does not name a known coordinate system", _EXPORT_AGAIN) from None


def _read_with_gdal(path: Path, suffix: str, layers: Sequence[str], where: str | None) -> gpd.GeoDataFrame:
    require_file(path, VECTOR_LIMIT_MB)
    with path.open("rb") as file:
        if not file.read(16).startswith(_SIGNATURES[suffix]):
            raise InputError(path, f"its content is not that of a {suffix} file", _EXPORT_AGAIN)
    # SQLite writes journals beside a file even to read it, and a flight folder is only ever read.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parts = _parts(path, suffix)
        for ending, part in parts.items():
            require_file(part, VECTOR_LIMIT_MB)
            shutil.copyfile(part, Path(scratch, f"layer{ending}"))
        copy = Path(scratch, f"layer{suffix}")
        try:
            names = [str(name) for name, geometry_type in pyogrio.list_layers(copy) if geometry_type]
            frame = pyogrio.read_dataframe(copy, layer=_choose_layer(names, path, layers or [path.stem]), where=where)
        except (DataSourceError, DataLayerError, ValueError, LookupError, ShapelyError, CRSError) as error:
            cause = f"it is damaged ({str(error).replace(str(copy), path.name)[:200]})"
            raise InputError(path, cause, _EXPORT_AGAIN) from None
    if suffix == ".shp" and not _is_whole(parts):
        raise InputError(path, "it is cut short, or its .shx or .dbf is damaged", "Copy all of its parts again.")
    return frame


def _read_zipped(path: Path, layers: Sequence[str]) -> gpd.GeoDataFrame:
    """The zip's one layer, or the one that is asked for. No name in the zip is used on the disk."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        with open_zip(path) as archive:
            members = members_of(archive)
            found = [name for name in members if name.suffix.lower() == ".shp"]
            found = found or [name for name in members if name.suffix.lower() in _ZIPPED_SUFFIXES]
            stems = [name.stem for name in found]
            chosen = found[stems.index(_choose_layer(stems, path, layers))]
            for name, member in members.items():
                is_part = str(name.with_suffix("")).lower() == str(chosen.with_suffix("")).lower()
                if name == chosen or (is_part and name.suffix.lower() in _SHAPEFILE_PARTS):
                    Path(scratch, f"layer{name.suffix.lower()}").write_bytes(archive.read(member))
        try:
            return read_vectors(Path(scratch, f"layer{chosen.suffix.lower()}"), layers)
        except InputError as error:
            raise InputError(f"{path} ({chosen.name})", error.cause, error.remedy) from None


def _is_whole(parts: dict[str, Path]) -> bool:
    """GDAL reads a damaged shapefile without a word, and loses shapes or all their columns."""
    declared_bytes = 2 * int(np.fromfile(parts[".shp"], ">u4", 1, offset=24).sum())
    starts = np.fromfile(parts[".shx"], ">u4", offset=100)[::2]
    row_count = int.from_bytes(np.fromfile(parts[".dbf"], np.uint8, 8)[4:].tobytes(), "little")
    return declared_bytes <= parts[".shp"].stat().st_size and bool(starts.all()) and row_count == len(starts)


def _parts(path: Path, suffix: str) -> dict[str, Path]:
    # Edits that QGIS has saved stay in the write-ahead log for as long as it has the file open.
    endings = _SHAPEFILE_PARTS if suffix == ".shp" else (".gpkg-wal",)
    parts = {ending: part for ending in endings if (part := find_beside(path.parent, [path.stem + ending]))}
    if suffix == ".shp" and (missing := [ending for ending in endings[:2] if ending not in parts]):
        cause = f"its {' and '.join(missing)} is missing"
        raise InputError(path, cause, "Copy all of the shapefile's parts: .shp, .shx, .dbf and .prj.")
    return {suffix: path, **parts}


def _choose_layer(names: list[str], path: Path, wanted: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    for choice, name in product(wanted, names):
        if name.lower() == choice.lower() and names.count(name) == 1:
            return name
    cause = f"it holds the layers {listed(names, 8)}" if names else "it holds no layer with geometry"
    raise InputError(path, cause, f"Name the one to use `{wanted[-1]}`, or export it to a file of its own.")
