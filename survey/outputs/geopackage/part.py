"""Some features of a layer, as a small GeoPackage of their own. Any worker can make one."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio.raw

PART_LAYER = "part"


@dataclass(frozen=True, eq=False)
class Schema:
    """`columns` is the layer's table without rows."""

    columns: pd.DataFrame
    geometry_type: str
    crs: str

    def write(self, file: Path | io.BytesIO, layer: str, table: pd.DataFrame, wkb: np.ndarray, indexed: bool) -> None:
        values, masks = zip(*(_field(column) for _, column in table.items()), strict=True)
        pyogrio.raw.write(
            file,
            wkb,
            list(values),
            list(table),
            field_mask=list(masks),
            layer=layer,
            driver="GPKG",
            geometry_type=self.geometry_type,
            crs=self.crs,
            promote_to_multi=self.geometry_type.startswith("Multi"),
            # QGIS 3.22 warns about a later version.
            dataset_options={"VERSION": "1.2"},
            layer_options={"SPATIAL_INDEX": indexed},
        )


@dataclass(frozen=True, eq=False)
class Features:
    """bounds: (features, 4) west, south, east and north, which are NaN where a feature has no shape."""

    schema: Schema
    database: bytes
    bounds: np.ndarray

    @staticmethod
    def of(table: pd.DataFrame, wkb: np.ndarray, bounds: np.ndarray, geometry_type: str, crs: str) -> "Features":
        schema, database = Schema(table[:0].copy(), geometry_type, crs), io.BytesIO()
        if len(table):
            schema.write(database, PART_LAYER, table, wkb, indexed=False)
        return Features(schema, database.getvalue(), bounds)


def _field(column: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """Its values, and which of them are null where the values cannot say so."""
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(), None
    if column.dtype.kind in "fib":
        return column.to_numpy(column.dtype.numpy_dtype, na_value=0), column.isna().to_numpy()
    return column.to_numpy(object, na_value=None), None
