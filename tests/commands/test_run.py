import shutil

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.features
from rasterio.warp import Resampling, calculate_default_transform, reproject
from runs import contents, record_of, small_orchard

import survey


@pytest.fixture(scope="module")
def palms(sample_flights, tmp_path_factory):
    return survey.run(sample_flights / "palm_hyperspectral", tmp_path_factory.mktemp("palms") / "out")


def test_the_sample_flight_gets_every_output(palms):
    names = {path.name for path in palms.out.iterdir()}
    assert names == {"run.json", *palms.record["files"]}
    assert names >= {"disease_probability.tif", "anomaly.tif", "plants.geojson", "model.survey", "report.html"}
    assert [path.name for path in palms.out.parent.iterdir()] == ["out"]
    assert palms.plants["disease_probability"].between(0, 1).all()


def test_every_plant_has_a_condition_and_the_run_counts_them(palms):
    conditions = palms.plants["condition"].value_counts()
    assert set(conditions.index) <= {"normal", "small", "yellow", "dead"} and conditions.sum() == len(palms.plants)
    small, yellow, dead = (conditions.get(name, 0) for name in ("small", "yellow", "dead"))
    assert yellow + dead > 0 and palms.record["counts"]["yellow"] == yellow
    assert f"Condition: {small} small, {yellow} yellow, {dead} dead." in palms.summary()
    assert "leaf_red" not in palms.plants


@pytest.mark.parametrize("name", ["disease_probability", "anomaly"])
def test_rasters_show_each_plant_s_value_and_nothing_between(palms, name):
    with rasterio.open(palms.out / f"{name}.tif") as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert raster.shape == (palms.record["inputs"]["rows"], palms.record["inputs"]["columns"])
        values, scale = raster.read(1, masked=True) * raster.scales[0], raster.scales[0]
        numbered = zip(palms.plants.geometry, range(1, len(palms.plants) + 1), strict=True)
        crowns = rasterio.features.rasterize(numbered, raster.shape, transform=raster.transform)
    assert ((crowns > 0) == ~values.mask).mean() > 0.93
    medians = [np.ma.median(values[crowns == number + 1]) for number in range(len(palms.plants))]
    np.testing.assert_allclose(medians, palms.plants[name].astype(float), atol=scale)


def test_a_saved_model_maps_the_flight_as_the_run_that_trained_it(palms, sample_flights, tmp_path):
    flight = shutil.copytree(sample_flights / "palm_hyperspectral", tmp_path / "flight")
    (flight / "scouting.csv").unlink()
    before = contents(flight)
    again = survey.run(flight, tmp_path / "out", model=palms.out / "model.survey")
    np.testing.assert_allclose(again.plants["disease_probability"], palms.plants["model_probability"], atol=1e-6)
    assert contents(flight) == before


def test_the_default_output_is_named_after_the_flight(survey_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = survey_command("run", small_orchard(tmp_path / "north field")).output
    out = tmp_path / "survey-output" / "north field"
    assert f"{record_of(out)['counts']['plants']} plants" in said
    assert not (out / "disease_probability.tif").exists()
    assert gpd.read_file(out / "plants.geojson")["disease_probability"].isna().all()


def test_an_output_inside_the_flight_is_refused(survey_command, tmp_path):
    flight = small_orchard(tmp_path / "flight")
    assert "only ever read" in survey_command("run", flight, "--out", flight / "maps", status=2).output
    assert not (flight / "maps").exists()


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_sizes_are_ground_metres_in_any_crs(tmp_path, crs):
    flight = small_orchard(tmp_path / "flight", layout="tiled")
    with rasterio.open(flight / "ortho.tif", "r+") as source:
        source.transform = rasterio.Affine.translation(0, 5_400_000) @ source.transform
        transform, width, height = calculate_default_transform(source.crs, crs, *source.shape[::-1], *source.bounds)
        profile = source.profile | {"crs": crs, "transform": transform, "width": width, "height": height, "nodata": 0}
        with rasterio.open(tmp_path / "warped.tif", "w", **profile) as warped:
            reproject(rasterio.band(source, [1, 2, 3]), rasterio.band(warped, [1, 2, 3]), resampling=Resampling.cubic)
    upright, warped = (
        survey.run(flight, tmp_path / "a").plants,
        survey.run(tmp_path / "warped.tif", tmp_path / "b").plants,
    )
    assert len(warped) == pytest.approx(len(upright), abs=1)
    assert warped["area_m2"].median() == pytest.approx(upright["area_m2"].median(), rel=0.1)


def test_bare_ground_gives_empty_maps_and_no_valid_pixel_an_error(survey_command, tmp_path):
    flight = small_orchard(tmp_path / "flight", layout="tiled")
    with rasterio.open(flight / "ortho.tif", "r+") as mosaic:
        soil = np.random.default_rng(0).normal(0, 4, mosaic.shape) + np.reshape([150, 125, 100], (3, 1, 1))
        mosaic.write(soil.astype(np.uint8))
    result = survey.run(flight, tmp_path / "out")
    assert result.plants.empty
    assert result.summary().splitlines()[1].startswith("Single plants cannot be found reliably")
    assert survey.run(flight, tmp_path / "out", crop="tree", plant_size_m=4).plants.empty
    with rasterio.open(flight / "ortho.tif", "r+") as mosaic:
        mosaic.write_mask(np.zeros(mosaic.shape, bool))
    assert "valid" in survey_command("run", flight, "--out", tmp_path / "none", status=2).output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flight", "out"]


def test_only_plants_inside_the_boundary_are_surveyed(tmp_path):
    flight = small_orchard(tmp_path / "flight")
    everything = survey.run(flight, tmp_path / "all").plants
    west, south, east, north = everything.total_bounds
    half = gpd.GeoSeries.from_wkt([f"LINESTRING({west} {south}, {(west + east) / 2} {north})"], crs=everything.crs)
    gpd.GeoDataFrame({"name": ["west"]}, geometry=half.envelope).to_file(flight / "boundary.gpkg")
    inside = survey.run(flight, tmp_path / "half").plants
    assert 0 < len(inside) < 0.7 * len(everything)
    assert set(inside["block"]) == {"west"}


def test_two_fields_far_apart_in_one_flight_are_mapped_as_each_is_alone(sample_flights, tmp_path):
    flight = tmp_path / "flight"
    flight.mkdir()
    (flight / "flight.toml").write_text('imagery = ["*.tif"]\n')
    with rasterio.open(sample_flights / "orchard_rgb" / "ortho.tif") as source:
        for name, shift in (("near", 0), ("far", 30_000)):
            profile = source.profile | {"compress": "deflate", "photometric": "rgb"}
            profile["transform"] @= rasterio.Affine.translation(shift, shift)
            with rasterio.open(flight / f"{name}.tif", "w", **profile) as field:
                field.write(source.read())
    alone, both = survey.run(flight / "near.tif", tmp_path / "alone"), survey.run(flight, tmp_path / "both")
    assert both.record["plant_size_m"] == pytest.approx(alone.record["plant_size_m"], rel=0.1)
    assert len(both.plants) == pytest.approx(2 * len(alone.plants), rel=0.02)
