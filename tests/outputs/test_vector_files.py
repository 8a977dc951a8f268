import json
import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from affine import Affine
from made_survey import UTM, crowns_of, make_survey, with_units, write_all

from survey.core.grid import Grid
from survey.outputs.geojson import encode_features, open_geojson
from survey.outputs.geopackage.part import Features
from survey.outputs.geopackage.writer import open_geopackage

PLACES = {
    "utm": UTM,
    "south up": ("EPSG:32647", Affine(0.5, 0, 700_000, 0, 0.5, 330_000)),
    "rotated": ("EPSG:32647", Affine.translation(700_000, 330_000) @ Affine.rotation(33) @ Affine.scale(0.5, -0.5)),
    "seedlings in degrees": ("EPSG:4326", Affine(6e-8, 0, 126.6, 0, -3.6e-8, 45.7)),
    "web mercator": ("EPSG:3857", Affine(1, 0, 1_100_000, 0, -1, 8_400_000)),
    "feet": ("EPSG:2263", Affine(1.5, 0, 1_000_000, 0, -1.5, 200_000)),
    "antimeridian": ("EPSG:32760", Affine(0.5, 0, 819_762, 0, -0.5, 8_140_150)),
    "degrees past 180": ("EPSG:4326", Affine(5e-6, 0, 179.99985, 0, -5e-6, -16.8)),
}


def read_strictly(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    collection = json.loads(path.read_text(encoding="utf-8"), parse_constant=refuse)
    assert set(collection) == {"type", "features"}
    shapes = np.array([shapely.geometry.shape(feature["geometry"]) for feature in collection["features"]], object)
    assert shapely.is_valid(shapes).all()
    assert (np.abs(shapely.get_coordinates(shapes)) <= (180, 90)).all()
    for part in shapely.get_parts(shapes[shapely.area(shapes) > 0]):
        assert part.exterior.is_ccw and not any(hole.is_ccw for hole in part.interiors)
        assert part.bounds[2] - part.bounds[0] < 1
    return [feature["properties"] for feature in collection["features"]], shapes


def ground_m2(lonlat_shapes, grid):
    return gpd.GeoSeries(lonlat_shapes, crs=4326).to_crs(grid.ground_crs).area.to_numpy()


@pytest.mark.parametrize("place", PLACES)
def test_every_kind_of_grid_gives_strict_geojson_and_true_areas(place, tmp_path):
    survey = make_survey(8, PLACES[place])
    write_all(survey, tmp_path, fronds=3)
    rows, crowns = read_strictly(tmp_path / "plants.geojson")
    assert ground_m2(crowns, survey.units.grid) == pytest.approx(survey.plants["area_m2"], rel=0.01)
    assert all(
        crown.distance(shapely.Point(row["lon"], row["lat"])) < 1e-8 for row, crown in zip(rows, crowns, strict=True)
    )
    assert (shapely.get_num_geometries(crowns).max() == 2) == (place in ("antimeridian", "degrees past 180"))
    assert len(read_strictly(tmp_path / "fronds.geojson")[0]) == 3 * len(rows)
    assert len(read_strictly(tmp_path / "gaps.geojson")[0]) == 1

    zones = gpd.read_file(tmp_path / "treatment.shp")
    field_m2 = (96 * survey.units.grid.mean_pixel_size_m) ** 2
    assert zones.is_valid.all() and np.abs(zones.total_bounds).max() <= 180
    assert ground_m2(zones.geometry, survey.units.grid).sum() == pytest.approx(field_m2, rel=0.01)
    assert pd.read_csv(tmp_path / "blocks.csv")["area_ha"].sum() * 1e4 == pytest.approx(field_m2, rel=0.01)


def test_holes_parts_and_shapes_that_rounding_breaks_come_out_valid(tmp_path):
    ring = shapely.box(0, 0, 9, 9).difference(shapely.box(3, 3, 5, 5))
    pinched = shapely.Polygon([(0, 0), (4, 0), (8, 0), (8, 4), (4, 1e-5), (0, 4)])
    shapes = [ring, ring.reverse(), ring | shapely.box(20, 0, 22, 2), pinched, shapely.box(0, 0, 1e-5, 1e-5)]
    features = gpd.GeoSeries(shapes).translate(700_000, 330_000).to_frame("geometry")
    grid = Grid(100, 100, UTM[1], UTM[0])
    with open_geojson(tmp_path / "odd.geojson") as writer:
        writer.add(encode_features(pd.DataFrame({"100%b": range(5)}), features.geometry.to_numpy(), grid))
    _, written = read_strictly(tmp_path / "odd.geojson")
    assert ground_m2(written, grid) == pytest.approx([77, 77, 81, 16, 0], abs=0.1)
    assert not shapely.is_empty(written).any()


def test_field_types_are_the_same_with_and_without_a_model_or_plants(tmp_path):
    bare = make_survey(8, model=False)
    bare.plants.loc[0, "ndvi"], bare.plants.loc[1, "ndvi"] = np.nan, np.inf
    cases = {
        "model": make_survey(8),
        "bare": bare,
        "empty": with_units(bare, table=bare.plants[:0], outlines=bare.units.outlines[:0], gaps=bare.units.gaps[:0]),
    }
    types = {}
    for name, survey in cases.items():
        write_all(survey, tmp_path / name)
        infos = [pyogrio.read_info(tmp_path / name / "survey.gpkg", layer) for layer in ("plants", "blocks", "gaps")]
        types[name] = {pair for info in infos for pair in zip(info["fields"], info["dtypes"], strict=True)}
    assert types["bare"] == types["empty"] == types["model"] - {("p_ganoderma", "float64"), ("p_healthy", "float64")}

    rows, _ = read_strictly(tmp_path / "bare" / "plants.geojson")
    assert [rows[0][name] for name in ("disease_probability", "class", "unfamiliar", "ndvi", "label")] == [None] * 4 + [
        ""
    ]
    assert rows[1]["ndvi"] is None and rows[2]["ndvi"] == 0.5
    assert read_strictly(tmp_path / "empty" / "plants.geojson")[0] == []
    assert "No plants were found" in (tmp_path / "empty" / "report.html").read_text(encoding="utf-8")
    assert not list((tmp_path / "bare").glob("treatment*")) and not (tmp_path / "bare" / "fronds.geojson").exists()


def test_parts_join_into_one_indexed_layer(tmp_path):
    survey = make_survey()
    write_all(survey, tmp_path, fronds=2)
    stored = gpd.read_file(tmp_path / "survey.gpkg", layer="plants")
    assert stored.crs == survey.units.grid.crs and stored.geom_equals(crowns_of(survey)).all()
    assert [row["plant_id"] for row in read_strictly(tmp_path / "plants.geojson")[0]] == list(survey.plants["plant_id"])
    with closing(sqlite3.connect(tmp_path / "survey.gpkg")) as database:
        indexed = [
            database.execute(f"select count(*) from rtree_{name}_geom").fetchone()[0] for name in ("plants", "fronds")
        ]
    assert indexed == [390, 780]


@pytest.mark.parametrize("count", [1, 51, 52, 6000])
def test_the_joined_index_is_sound_finds_every_feature_and_follows_edits(tmp_path, count):
    path, name = tmp_path / "survey.gpkg", 'a "layer"'
    points = shapely.points(np.random.default_rng(count).uniform(7e5, 7.01e5, (count, 2)))
    points[1::40] = None
    table = pd.DataFrame({'a "number"': np.arange(count)})
    parts = [
        Features.of(table[rows], shapely.to_wkb(points[rows]), shapely.bounds(points[rows]), "Point", "EPSG:32647")
        for rows in (slice(0, 0), slice(0, 2500), slice(2500, None))
    ]
    with open_geopackage(path) as geopackage, geopackage.open_layer(name, parts[0].schema) as layer:
        for part in parts:
            layer.add(part)
    info = pyogrio.read_info(path, name)
    assert info["features"] == count and np.allclose(info["total_bounds"], shapely.total_bounds(points), rtol=1e-12)

    added = gpd.GeoDataFrame({'a "number"': [count]}, geometry=[shapely.Point(7.002e5, 7.002e5)], crs="EPSG:32647")
    added.to_file(path, layer=name, mode="a")
    points = np.append(points, added.geometry)
    for box in ((7.001e5, 7.001e5, 7.004e5, 7.003e5), shapely.bounds(points[0]) + np.array([-1, -1, 1, 1]) * 1e-6):
        found = gpd.read_file(path, layer=name, bbox=tuple(box))['a "number"']
        assert sorted(found) == np.flatnonzero(shapely.intersects(shapely.box(*box), points)).tolist()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("select rtreecheck(?)", [f"rtree_{name}_geom"]).fetchone() == ("ok",)


def test_equal_surveys_give_equal_bytes_with_no_date_in_them(tmp_path):
    survey = make_survey(8)
    for name in ("first", "second"):
        write_all(survey, tmp_path / name, fronds=2)
    for path in (tmp_path / "first").iterdir():
        assert path.read_bytes() == (tmp_path / "second" / path.name).read_bytes(), path.name
    assert (tmp_path / "first" / "treatment.dbf").read_bytes()[1:4] == bytes([100, 1, 1])


@pytest.mark.parametrize("block", ["west", '=HYPERLINK("x"), été\n2'])
def test_the_census_has_each_plant_as_the_map_has_it_and_runs_no_formula(tmp_path, block):
    survey = make_survey()
    survey.plants.loc[389, ["block", "ndvi"]] = block, np.nan
    write_all(survey, tmp_path)
    assert (tmp_path / "plants.csv").read_bytes().startswith(b"plant_id") == block.isascii()
    census = pd.read_csv(tmp_path / "plants.csv")
    stored = gpd.read_file(tmp_path / "survey.gpkg", layer="plants").drop(columns="geometry")
    assert list(census.columns) == list(stored.columns)
    for name in ("plant_id", "row", "place", "lon", "lat", "disease_probability", "unfamiliar", "ndvi", "scout_reason"):
        pd.testing.assert_series_equal(census[name], stored[name], check_dtype=False, rtol=1e-12)
    assert census["block"].iloc[-1] == (block if block == "west" else f"'{block}")
