"""A survey of a planted square, made without a run, and the rasters that go with it."""

import datetime
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine

from survey.core.bands import RGB
from survey.core.grid import LONLAT, Grid, reproject
from survey.core.outlines import AnyOutlines
from survey.core.rings import Rings
from survey.core.shapes import moved_shapes
from survey.core.units import Units
from survey.engine.runner import open_runner
from survey.engine.writing.pyramids import Raster, encode_rasters
from survey.field.survey import Survey
from survey.outputs import geotiff
from survey.outputs.layers import UnitRows, encode_fronds, encode_units
from survey.outputs.qgis.rasters import Backdrops
from survey.outputs.reports.flight_report import write_report
from survey.outputs.write import write_layers, write_project_files

UTM = ("EPSG:32647", Affine(0.5, 0, 700_000, 0, -0.5, 330_000))
SPACING_PX = 12
SCORES = {
    "confusion": [[19, 1], [1, 39]],
    "sensitivity": {"value": 0.95, "low": 0.76, "high": 0.99},
    "specificity": {"value": 0.975, "low": 0.87, "high": 0.996},
}


def make_survey(side=20, place=UTM, model=True):
    """`side` x `side` places in two blocks. The corner at the grid's origin is sick and every 37th plant is missing."""
    crs, transform = place
    grid = Grid(side * SPACING_PX, side * SPACING_PX, transform, crs)
    random = np.random.default_rng(0)
    places = (np.mgrid[:side, :side].reshape(2, -1)[::-1].T + 0.5) * SPACING_PX
    is_gap = np.arange(len(places)) % 37 == 36
    centres, numbers = places[~is_gap], (places // SPACING_PX + 1).astype(int)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    radii = random.uniform(4.2, 5.2, (len(centres), len(angles), 1))
    crowns = shapely.polygons(centres[:, None] + radii * np.column_stack([np.cos(angles), np.sin(angles)]))
    is_sick = (np.hypot(*centres.T) < 0.35 * grid.width) | (random.random(len(centres)) < 0.03)
    probability = np.where(is_sick, random.uniform(0.6, 1, len(centres)), random.uniform(0, 0.05, len(centres)))
    lon, lat = grid.to_lonlat(centres[:, 1], centres[:, 0])
    x_m, y_m = reproject(LONLAT, grid.ground_crs, lon, lat)
    size_m = 9.4 * grid.mean_pixel_size_m
    columns = {
        "plant_id": [f"P{number:06X}" for number in range(len(centres))],
        "lon": lon,
        "lat": lat,
        "x_m": x_m,
        "y_m": y_m,
        "area_m2": shapely.area(crowns) * grid.mean_pixel_size_m**2,
        "diameter_m": size_m,
        "block": np.where(centres[:, 0] < grid.width / 2, "west", "east"),
        "row": numbers[~is_gap, 0],
        "place": numbers[~is_gap, 1],
        "ndvi": np.where(is_sick, 0.5, 0.8).astype(np.float32),
        "condition": np.where(is_sick, "yellow", "normal"),
        "anomaly": np.where(is_sick, 5.0, 0.5) + random.random(len(centres)),
        "anomaly_reason": np.where(is_sick, "yellower than its block", "like its neighbours"),
        "label": "",
        "label_date": "",
        "scout_reason": np.where(np.arange(len(centres)) % 23 == 0, "random", None),
    }
    columns |= {"disease_probability": np.nan, "class": None, "unfamiliar": None, "confirmed": False}
    columns["judged_by"] = "model" if model else None
    if model:
        columns |= {"disease_probability": probability, "p_ganoderma": probability, "p_healthy": 1 - probability}
        columns["class"] = np.where(is_sick, "ganoderma", "healthy")
        columns["unfamiliar"] = np.arange(len(centres)) % 101 == 1
    plants = pd.DataFrame(columns)
    gap_lon, gap_lat = grid.to_lonlat(places[is_gap, 1], places[is_gap, 0])
    gap_blocks = np.where(places[is_gap, 0] < grid.width / 2, "west", "east")
    gaps = {"gap_id": np.arange(is_gap.sum()) + 1, "block": gap_blocks, "lon": gap_lon, "lat": gap_lat}
    gaps |= {"row": numbers[is_gap, 0], "place": numbers[is_gap, 1]}
    halves = shapely.box([0, grid.width / 2], 0, [grid.width / 2, grid.width], grid.height)
    units = Units(
        table=plants,
        outlines=AnyOutlines(moved_shapes(crowns, grid.transform)),
        spectra=np.empty((len(plants), 3)),
        bands=RGB,
        grid=grid,
        pixel_size_m=grid.mean_pixel_size_m,
        crop="palm",
        plant_size_m=size_m,
        flown=moved_shapes(shapely.box(0, 0, grid.width, grid.height), grid.transform),
        blocks=gpd.GeoDataFrame({"block": ["west", "east"]}, geometry=moved_shapes(halves, grid.transform), crs=crs),
        gaps=gpd.GeoDataFrame(gaps, geometry=moved_shapes(shapely.points(places[is_gap]), grid.transform), crs=crs),
    )
    stops = plants.dropna(subset="scout_reason")
    return Survey("north estate", "r1", datetime.date(2027, 1, 14), units, stops, model=made_model() if model else None)


def made_model(disease="ganoderma", **scores):
    """As much of a model as the maps read."""
    validation = {"scores": SCORES | scores}
    return SimpleNamespace(
        classes=(disease, "healthy"), disease_classes=(disease,), recipe="lda", validation=validation
    )


def with_units(survey, **changes):
    return replace(survey, units=replace(survey.units, **changes))


def first_rows(units, count):
    return replace(units, table=units.table[:count], outlines=units.outlines[:count], spectra=units.spectra[:count])


def crowns_of(survey):
    return gpd.GeoSeries(survey.units.outlines.shapes(), crs=survey.units.grid.crs)


def frond_batches(survey, count):
    """`count` fronds on each plant."""
    grid, plants = survey.units.grid, survey.plants
    centres = np.column_stack(grid.from_world(*survey.units.outlines.centres.T)[::-1])
    azimuths = np.arange(count) * 2 * np.pi / max(count, 1)
    blade = np.array([1 - 0.05j, 2 - 0.15j, 3 - 0.2j, 4, 3 + 0.2j, 2 + 0.15j, 1.5 + 0.1j, 1 + 0.05j])
    blades = blade * np.exp(1j * (azimuths - np.pi / 2))[:, None]
    for start in range(0, len(plants) if count else 0, 100):
        own = plants.iloc[start : start + 100]
        corners = centres[start : start + 100, None, None] + np.stack([blades.real, blades.imag], axis=-1)
        world = np.stack(grid.to_world(corners[..., 1], corners[..., 0]), axis=-1)
        columns = {
            "plant_id": np.repeat(own["plant_id"].to_numpy(), count),
            "frond_id": np.tile(np.arange(1, count + 1), len(own)),
            "azimuth_deg": np.tile(np.degrees(azimuths), len(own)),
            "length_m": 3 * grid.mean_pixel_size_m,
            "disease_probability": np.repeat(own["disease_probability"].to_numpy(), count),
        }
        yield gpd.GeoDataFrame(columns, geometry=shapely.polygons(world.reshape(-1, len(blade), 2)), crs=grid.crs)


def paint_rasters(survey, folder):
    """Green discs on brown soil, with the last rows masked."""
    grid = survey.units.grid
    cell = cv2.circle(np.zeros((SPACING_PX, SPACING_PX), np.uint8), (6, 6), 4, 1, -1).astype(bool)

    def on_plants(window, inside, outside):
        rows, cols = np.ogrid[window.row : window.row_stop, window.col : window.col_stop]
        return np.where(cell[rows % SPACING_PX, cols % SPACING_PX], *np.uint8([inside, outside])[..., None, None])

    def picture(window):
        flown = np.indices(window.shape)[0] + window.row < grid.height - SPACING_PX
        return [cv2.merge(list(on_plants(window, (40, 130, 40), (60, 90, 120)))), flown]

    def values(window):
        return [on_plants(window, [5], [geotiff.NODATA]).transpose(1, 2, 0)]

    rasters = [Raster("true_colour.tif", grid, geotiff.Picture(), picture)]
    for score in survey.scores:
        rasters.append(Raster(f"{score.column}.tif", grid, geotiff.Levels((score.column,), score.top or 10.0), values))
    write_rasters(rasters, folder)


def write_rasters(rasters, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with open_runner(1, None, None) as runner, tempfile.TemporaryDirectory() as scratch:
        for raster in encode_rasters(rasters, runner, Path(scratch)):
            raster.write(folder)


def write_all(survey, folder, fronds=0):
    paint_rasters(survey, folder)
    units, part_rows = survey.units, 150
    starts = range(0, max(len(units), 1), part_rows)
    unit_parts = (encode_units(UnitRows.of(units, slice(start, start + part_rows)), units.grid) for start in starts)
    frond_parts = (
        encode_fronds(batch.drop(columns="geometry"), Rings.of(batch.geometry.to_numpy()), units.grid)
        for batch in frond_batches(survey, fronds)
    )
    write_project_files(survey, write_layers(survey, unit_parts, frond_parts, folder), Backdrops(), folder)
    write_report(folder / "report.html", survey, folder / "true_colour.tif")
