"""Writes a run's vector maps, tables and QGIS files."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from survey.core.files import path_for_pyogrio
from survey.core.grid import LONLAT
from survey.core.notes import reworded
from survey.core.shapes import repaired
from survey.field.labels.review import LOG_NAME
from survey.field.scouting import SHEET_NAME
from survey.field.store import MODEL_NAME
from survey.field.survey import Survey
from survey.field.totals.progress import HISTORY_NAME, progress_table
from survey.outputs.census import open_census
from survey.outputs.escaping import render, write_csv
from survey.outputs.geojson import open_geojson, split_at_antimeridian
from survey.outputs.geopackage.part import Schema
from survey.outputs.geopackage.writer import GEOPACKAGE_NAME, GeoPackageWriter, open_geopackage
from survey.outputs.layers import EncodedPart, Layer, block_table, by_block_in_unit, in_unit, layers, with_plot_columns
from survey.outputs.qgis import styles
from survey.outputs.qgis.map_layer import MapLayer
from survey.outputs.qgis.project import write_project
from survey.outputs.qgis.rasters import Backdrops, raster_layers
from survey.outputs.reports.model_report import write_model_report


def write_layers(
    survey: Survey, unit_parts: Iterable[EncodedPart], frond_parts: Iterable[EncodedPart], folder: Path
) -> list[MapLayer]:
    """The vector maps. Returns those that the QGIS project shows."""
    map_layers = []
    with open_geopackage(folder / GEOPACKAGE_NAME) as geopackage:
        for layer in layers(survey, unit_parts, frond_parts):
            schema = _write_layer(layer, geopackage, folder)
            if schema is None or not layer.title:
                continue
            columns = list(schema.columns)
            named = {name: styles.in_unit(style, survey.units.unit) for name, style in layer.styles(columns).items()}
            source, kind = f"{GEOPACKAGE_NAME}|layername={layer.name}", schema.geometry_type.removeprefix("Multi")
            map_layers.append(MapLayer(layer.name, layer.title, source, named, kind, layer.coarsest_scale))
            geopackage.set_style(layer.name, styles.qml(map_layers[-1].style))
            if layer.own_file:
                _write_qml(map_layers[-1].style, folder / layer.name)
    for plan in survey.prescriptions:
        _write_zones(plan.zones, folder / f"{plan.name}.shp")
    write_csv(block_table(survey).drop(columns="geometry"), folder / "blocks.csv")
    if survey.history is not None:
        history = by_block_in_unit(progress_table(survey.block_history), survey.units.unit)
        write_csv(with_plot_columns(history, survey.units), folder / HISTORY_NAME)
    return map_layers


def write_project_files(survey: Survey, vector_layers: list[MapLayer], backdrops: Backdrops, folder: Path) -> None:
    rasters = raster_layers(survey, backdrops)
    for raster in rasters:
        _write_qml(raster.style, folder / raster.source)
    write_project(folder / "project.qgz", survey, [*vector_layers, *rasters])


def write_sheets(survey: Survey, folder: Path) -> None:
    """What scouting needs and gives: the walking list, the label log and a new model's report."""
    unit = survey.units.unit
    write_csv(in_unit(survey.walking_list, unit), folder / SHEET_NAME)
    route = render("to_scout.gpx", unit, stops=survey.walking_list.to_dict("records"), run_id=survey.run_id)
    (folder / SHEET_NAME).with_suffix(".gpx").write_text(route, encoding="utf-8")
    if survey.label_log is not None:
        reasons = survey.label_log["left_out_because"].map(partial(reworded, unit=unit))
        write_csv(in_unit(survey.label_log.assign(left_out_because=reasons), unit), folder / LOG_NAME)
    if survey.any_model is not None and survey.is_trained:
        write_model_report(survey.any_model, (folder / MODEL_NAME).with_suffix(".html"))


def _write_layer(layer: Layer, geopackage: GeoPackageWriter, folder: Path) -> Schema | None:
    """Returns None where it has no part."""
    parts = iter(layer.parts)
    first = next(parts, None)
    if first is None:
        return None
    schema, geojson, census = first.features.schema, None, None
    with ExitStack() as files:
        stored = files.enter_context(geopackage.open_layer(layer.name, schema))
        if layer.own_file == ".geojson":
            geojson = files.enter_context(open_geojson(folder / f"{layer.name}.geojson"))
        if layer.has_census:
            census = files.enter_context(open_census(folder / f"{layer.name}.csv", list(schema.columns)))
        for part in chain([first], parts):
            stored.add(part.features)
            if geojson is not None:
                geojson.add(part.geojson)
            if census is not None:
                census.add(part.census)
    return schema


def _write_zones(zones: gpd.GeoDataFrame, path: Path) -> None:
    """A shapefile for a sprayer's controller. It is offered every numeric column as the rate, so it gets only one."""
    zones = zones.drop(columns="area_ha").to_crs(LONLAT)
    shapes = zones.geometry.to_numpy().copy()
    for index in np.flatnonzero(np.abs(shapely.bounds(shapes)).max(axis=1) > 179):
        shapes[index] = split_at_antimeridian(shapes[index])
    is_broken = ~shapely.is_valid(shapes)
    shapes[is_broken] = repaired(shapes[is_broken])
    options = {"DBF_DATE_LAST_UPDATE": "2000-01-01", "RESIZE": "YES"}
    zones = zones.set_geometry(shapes, crs=LONLAT)
    with path_for_pyogrio(path) as plain:
        zones.to_file(plain, geometry_type="Polygon", promote_to_multi=False, index=False, layer_options=options)


def _write_qml(style: styles.Style, layer_path: Path) -> None:
    layer_path.with_suffix(".qml").write_bytes(styles.qml(style).encode())
