"""Joins the parts. GDAL makes each layer empty, and SQLite copies the parts' rows into it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio

from survey.core.files import path_for_pyogrio
from survey.outputs.geopackage.part import PART_LAYER, Features, Schema
from survey.outputs.geopackage.spatial_index import SpatialIndex, quoted

GEOPACKAGE_NAME = "survey.gpkg"
_GDAL_OPTIONS = {
    # Equal results give equal bytes.
    "OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z",
    # The file is a draft until the whole run is published, so a journal would protect nothing.
    "OGR_SQLITE_JOURNAL": "MEMORY",
    "OGR_SQLITE_SYNCHRONOUS": "OFF",
}


class LayerWriter:
    """`scratch` is where each part lies while it is copied."""

    def __init__(self, database: sqlite3.Connection, name: str, scratch: Path) -> None:
        self._database, self._name, self._scratch = database, name, scratch
        self._index = SpatialIndex(database, name)
        self._count = 0
        self._corners = [np.full((1, 2), np.nan)]
        # They keep the index and the count when users edit the layer, and only GDAL can run them.
        triggers = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
        self._triggers = dict(database.execute(triggers, [name]))
        for trigger in self._triggers:
            database.execute(f"DROP TRIGGER {quoted(trigger)}")

    def add(self, features: Features) -> None:
        if not len(features.bounds):
            return
        self._scratch.write_bytes(features.database)
        self._database.execute("ATTACH ? AS source", [str(self._scratch)])
        columns = ", ".join(map(quoted, ["geom", *features.schema.columns]))
        self._database.execute(
            f"INSERT INTO main.{quoted(self._name)} SELECT fid + ?, {columns} FROM source.{PART_LAYER}", [self._count]
        )
        self._database.execute("DETACH source")
        self._scratch.unlink()
        self._index.add(self._count + 1, features.bounds)
        self._count += len(features.bounds)
        self._corners.append(_extent(features.bounds.reshape(-1, 2)))

    def finish(self) -> None:
        self._index.finish()
        extent = _extent(np.concatenate(self._corners)).ravel().tolist()
        self._database.execute(
            "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ? WHERE table_name = ?",
            [*extent, self._name],
        )
        self._database.execute(
            "UPDATE gpkg_ogr_contents SET feature_count = ? WHERE table_name = ?", [self._count, self._name]
        )
        for trigger in self._triggers.values():
            self._database.execute(trigger)


def _extent(points: np.ndarray) -> np.ndarray:
    return np.array([np.fmin.reduce(points), np.fmax.reduce(points)])


class GeoPackageWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._qml_by_layer: dict[str, str] = {}

    @contextmanager
    def open_layer(self, name: str, schema: Schema) -> Iterator[LayerWriter]:
        schema.write(self._path, name, schema.columns, np.empty(0, object), indexed=True)
        with closing(sqlite3.connect(self._path, isolation_level=None)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            layer = LayerWriter(database, name, self._path.with_suffix(".part"))
            yield layer
            layer.finish()

    def set_style(self, layer: str, qml: str) -> None:
        self._qml_by_layer[layer] = qml

    def finish(self) -> None:
        """Write the table from which QGIS styles a layer that is dragged in."""
        names = list(self._qml_by_layer)
        styles = {
            # QGIS skips a style whose schema is NULL instead of empty.
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": names,
            "f_geometry_column": "geom",
            "styleName": names,
            "styleQML": list(self._qml_by_layer.values()),
            "styleSLD": "",
            "useAsDefault": True,
            "description": "",
            "owner": "",
            "ui": "",
            "update_time": "",
        }
        pyogrio.write_dataframe(pd.DataFrame(styles), self._path, "layer_styles", driver="GPKG", FID="id")


@contextmanager
def open_geopackage(path: Path) -> Iterator[GeoPackageWriter]:
    path.unlink(missing_ok=True)
    earlier = {name: pyogrio.get_gdal_config_option(name) for name in _GDAL_OPTIONS}
    pyogrio.set_gdal_config_options(_GDAL_OPTIONS)
    try:
        with path_for_pyogrio(path) as plain:
            writer = GeoPackageWriter(plain)
            yield writer
            writer.finish()
    finally:
        pyogrio.set_gdal_config_options(earlier)
