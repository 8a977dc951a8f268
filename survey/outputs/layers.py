"""The vector layers as users get them: which columns, in what order, of what type, and how they are drawn."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.grid import Grid
from survey.core.notes import reworded
from survey.core.outlines import Outlines
from survey.core.rings import Rings
from survey.core.units import Units
from survey.field.survey import Survey
from survey.formats.tables import column_name
from survey.outputs.census import census_rows
from survey.outputs.geojson import encode_features, wrapped_longitude
from survey.outputs.geopackage.part import Features
from survey.outputs.qgis import styles
from survey.outputs.qgis.map_layer import far_scale
from survey.outputs.qgis.styles import Styles

# The map scale, for each metre of crown, at which a crown is 25 mm wide on the screen.
_FROND_SCALE = 40

# A layer's first columns. Their types are fixed here, so that they don't depend on what a flight happens to fill.
_PLACE_COLUMNS = {"block": "string", "lon": "float64", "lat": "float64"}
_ROW_COLUMNS = {"row": "Int32", "place": "Int32"}
PLANT_COLUMNS = {
    "plant_id": "string",
    "label": "string",
    "disease_probability": "float64",
    "class": "string",
    "unfamiliar": "boolean",
    "confirmed": "boolean",
    "condition": "string",
    "anomaly": "float64",
    "anomaly_reason": "string",
    "scout_reason": "string",
    **_PLACE_COLUMNS,
    **_ROW_COLUMNS,
}
FROND_COLUMNS = {"plant_id": "string", "frond_id": "int32"}
GAP_COLUMNS = {"gap_id": "int32", **_PLACE_COLUMNS, **_ROW_COLUMNS}
GONE_COLUMNS = {"plant_id": "string", "change": "string", **_PLACE_COLUMNS}
_TYPE_OF_KIND = {"f": "float64", "O": "string"}
_OF_PLANTS_ONLY = ["gaps", "gap_share", "plants_per_ha", "mean_diameter_m"]
_INTERNAL_COLUMNS = ("x_m", "y_m")


@dataclass(frozen=True, eq=False)
class EncodedPart:
    """Some of a layer's features: as the GeoPackage holds them, and their lines for the text files."""

    features: Features
    geojson: bytes = b""
    census: bytes = b""

    @staticmethod
    def of(
        rows: gpd.GeoDataFrame, geometry_type: str, grid: Grid, has_geojson: bool = False, has_census: bool = False
    ) -> "EncodedPart":
        table, shapes = pd.DataFrame(rows.drop(columns=rows.geometry.name)), rows.geometry.to_numpy()
        features = Features.of(table, shapely.to_wkb(shapes), shapely.bounds(shapes), geometry_type, grid.crs)
        geojson = encode_features(table, shapes, grid) if has_geojson else b""
        return EncodedPart(features, geojson, census_rows(table) if has_census else b"")


@dataclass(frozen=True, eq=False)
class UnitRows:
    """Some rows of `Units`, with all that their layer needs."""

    table: pd.DataFrame
    outlines: Outlines
    geometry_type: str
    unit: str
    plot_columns: pd.DataFrame | None

    @staticmethod
    def of(units: Units, rows: slice = slice(None)) -> "UnitRows":
        others = None if units.plot_columns is None else units.plot_columns.convert_dtypes().iloc[rows]
        return UnitRows(units.table.iloc[rows], units.outlines[rows], units.outlines.geometry_type, units.unit, others)

    def features(self, crs: str) -> gpd.GeoDataFrame:
        """A column of the boundary keeps its heading, unless one of ours has it."""
        table = gpd.GeoDataFrame(self.table, geometry=self.outlines.shapes(), crs=crs)
        if self.unit == "plant":
            return _typed(table, PLANT_COLUMNS)
        leading = {name: kind for name, kind in PLANT_COLUMNS.items() if name in table}
        table = in_unit(_typed(table.drop(columns="diameter_m"), leading), self.unit)
        return table if self.plot_columns is None else _with_columns(table.drop(columns="block"), self.plot_columns)


@dataclass(frozen=True, eq=False)
class Layer:
    """With no part at all, it is left out. `styles` is given the columns. With no title, it is not on the map.

    own_file: the ending of its file beside the GeoPackage, if it has one.
    coarsest_scale: it is drawn only when zoomed in beyond 1 to this.
    """

    name: str
    title: str
    parts: Iterable[EncodedPart]
    styles: Callable[[Sequence[str]], Styles]
    own_file: str | None = None
    coarsest_scale: float | None = None

    @property
    def has_census(self) -> bool:
        """Whether its table is also written for spreadsheets."""
        return self.name in ("plants", "plots", "cells")


def layers(survey: Survey, unit_parts: Iterable[EncodedPart], frond_parts: Iterable[EncodedPart]) -> Iterator[Layer]:
    """From the top of the map down."""
    units, grid, score = survey.units, survey.units.grid, survey.scores[0]
    scale = far_scale(units)
    blocks = block_table(survey)
    yield Layer("blocks", "Blocks", [EncodedPart.of(blocks, "MultiPolygon", grid)], styles.block_styles)
    for plan in survey.prescriptions:
        title = f"Treatment: {plan.disease}"
        yield Layer(plan.name, title, [EncodedPart.of(plan.zones, "Polygon", grid)], styles.treatment_styles, ".shp")
    if survey.since is not None:
        gone = in_unit(_typed(survey.since.gone, GONE_COLUMNS), units.unit)
        title = reworded("Plants of the last flight", units.unit)
        yield Layer("gone", title, [EncodedPart.of(gone, "Point", grid)], styles.gone_styles, coarsest_scale=scale)
    gaps = EncodedPart.of(_typed(units.gaps, GAP_COLUMNS), "Point", grid, has_geojson=True)
    yield Layer("gaps", "Gaps", [gaps], styles.gap_styles, ".geojson", coarsest_scale=scale)
    yield Layer(
        name="fronds",
        title="Fronds (zoom in to see them)",
        parts=frond_parts,
        styles=partial(styles.frond_styles, score=score),
        own_file=".geojson",
        coarsest_scale=_FROND_SCALE * units.plant_size_m,
    )
    # The form of an older QGIS can't show a label that is not in its list.
    labels = list(dict.fromkeys([*survey.label_choices, *sorted(set(survey.plants["label"]) - {""})]))
    style = partial(styles.plant_styles, score=score, labels=labels)
    name = f"{units.unit}s"
    yield Layer(name, name.capitalize(), unit_parts, style, ".geojson", scale)
    if not units.are_plants:
        table = survey.plants[:0].reindex(columns=[*PLANT_COLUMNS])
        no_plants = UnitRows(table, units.outlines[:0], "Polygon", "plant", None)
        yield Layer("plants", "", [encode_units(no_plants, grid)], style, ".geojson")


def encode_units(rows: UnitRows, grid: Grid) -> EncodedPart:
    return EncodedPart.of(rows.features(grid.crs), rows.geometry_type, grid, has_geojson=True, has_census=True)


def encode_fronds(fronds: pd.DataFrame, outlines: Rings, grid: Grid) -> EncodedPart:
    table = _typed_columns(fronds, FROND_COLUMNS)
    features = Features.of(table, outlines.wkb(), outlines.bounds(), "Polygon", grid.crs)
    return EncodedPart(features, encode_features(table, outlines, grid))


def in_unit(table: pd.DataFrame, unit: str) -> pd.DataFrame:
    return table.rename(columns=lambda name: reworded(name, unit))


def block_table(survey: Survey) -> gpd.GeoDataFrame:
    return by_block_in_unit(survey.blocks, survey.units.unit)


def by_block_in_unit(table: pd.DataFrame, unit: str) -> pd.DataFrame:
    """A table of blocks without what only plants have. A trial's blocks are its plots."""
    if unit == "plant":
        return table
    table = in_unit(table.drop(columns=_OF_PLANTS_ONLY, errors="ignore"), unit)
    if unit == "plot":
        table.insert(1, "plot_id", table["block"])
    return table


def with_plot_columns(table: pd.DataFrame, units: Units) -> pd.DataFrame:
    """Rows by `plot_id` with their polygons' other columns, such as variety and treatment."""
    if units.plot_columns is None:
        return table
    others = units.plot_columns.convert_dtypes().set_axis(units.table["block"]).reindex(table["plot_id"])
    return _with_columns(table, others)


def _with_columns(table: gpd.GeoDataFrame, others: pd.DataFrame) -> gpd.GeoDataFrame:
    taken = {"fid", "geom", "plant_id", *(column_name(name) for name in table)}
    for heading, values in others.items():
        name = f"boundary_{heading}" if column_name(heading) in taken else heading
        table[name] = values.array if values.dtype.kind in "ifb" else values.astype("string").array
    return table


def _typed(table: gpd.GeoDataFrame, leading: dict[str, str]) -> gpd.GeoDataFrame:
    columns = _typed_columns(table.drop(columns=table.geometry.name), leading)
    return gpd.GeoDataFrame(columns, geometry=table.geometry.to_numpy(), crs=table.crs)


def _typed_columns(table: pd.DataFrame, leading: dict[str, str]) -> pd.DataFrame:
    """The `leading` columns first, then the rest; numbers rounded, and null where not finite."""
    skipped = {*leading, *_INTERNAL_COLUMNS}
    columns = {}
    for name in [*leading, *(name for name in table.columns if name not in skipped)]:
        values = table[name].array
        dtype = leading.get(name) or _TYPE_OF_KIND.get(values.dtype.kind) or values.dtype
        if dtype == "float64":
            numbers = pd.Series(values).to_numpy("float64", na_value=np.nan)
            numbers = wrapped_longitude(numbers) if name == "lon" else numbers
            decimals = 9 if name in ("lon", "lat") else 6
            columns[name] = np.where(np.isfinite(numbers), numbers.round(decimals), np.nan)
        else:
            columns[name] = pd.array(values, dtype=dtype)
    return pd.DataFrame(columns)
