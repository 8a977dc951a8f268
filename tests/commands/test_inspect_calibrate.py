import json

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from mosaic_files import CRS, FIVE_NM, braces, counts, opened, picture, whole, write_envi, write_tiff


def test_inspect_says_what_was_found_and_assumed(tmp_path, survey_command):
    write_envi(tmp_path / "north 2027-01-14" / "cube.dat", counts(), byte_order=None)
    found = json.loads(survey_command("inspect", tmp_path / "north 2027-01-14", "--json").stdout)
    assert (found["width"], found["wavelengths_nm"], found["date"]) == (72, list(FIVE_NM), "2027-01-14")
    assert found["pixel_size_m"] == pytest.approx([0.1, 0.1], rel=1e-3)
    assert "took little-endian" in survey_command("inspect", tmp_path / "north 2027-01-14").stdout
    assert "no such folder" in survey_command("inspect", tmp_path / "south", status=2).output


def test_inspect_lists_the_plots_of_a_trial(tmp_path, survey_command):
    write_tiff(tmp_path / "a.tif", picture())
    boxes = [shapely.box(700000 + step, 329997, 700000.9 + step, 329999) for step in range(6)]
    plots = gpd.GeoDataFrame({"block": "B01", "plot_id": list("abcdef")}, geometry=boxes, crs=CRS)
    plots.to_file(tmp_path / "boundary.gpkg")
    assert "Plots    6: a, b, c, d, e, f" in survey_command("inspect", tmp_path).stdout


@pytest.mark.parametrize("is_picture", [False, True])
def test_a_calibrated_mosaic_reads_back_the_same(tmp_path, survey_command, is_picture):
    values = picture(height=300, width=280) if is_picture else counts(12, 300, 280)
    values[:, :20, :70] = 0
    if is_picture:
        write_tiff(tmp_path / "flight" / "2027-01-14.tif", values)
    else:
        write_envi(tmp_path / "flight" / "2027-01-14.dat", values, "bip", fwhm=braces([2.24] * 12))
    for _ in range(2):
        survey_command("calibrate", tmp_path / "flight", "--out", tmp_path / "out" / "r.tif")
    before, after = opened(tmp_path / "flight"), opened(tmp_path / "out")
    assert (after.scene.grid, after.scene.bands, after.date) == (before.scene.grid, before.scene.bands, before.date)
    np.testing.assert_array_equal(whole(after).valid, values[0] > 0)
    np.testing.assert_allclose(whole(after).reflectance(), whole(before).reflectance(), atol=1e-7)
    with rasterio.open(tmp_path / "out" / "r.tif") as tiff:
        np.testing.assert_array_equal(tiff.read_masks(1) > 0, values[0] > 0)


def test_calibrate_harms_no_file(tmp_path, survey_command):
    mosaic = write_tiff(tmp_path / "flight" / "a.tif", picture())
    other = write_tiff(tmp_path / "other.tif", picture())
    content = mosaic.read_bytes()
    for flight, out in ((mosaic, mosaic), (mosaic.parent, mosaic.parent / "new" / "b.tif"), (mosaic, other)):
        survey_command("calibrate", flight, "--out", out, status=2)
    assert [file.read_bytes() for file in (*mosaic.parent.iterdir(), other)] == [content] * 2


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_bench_cube_is_calibrated_only_with_a_white(tmp_path, survey_command):
    raw = {"map_info": None, "reflectance_scale_factor": None}
    write_envi(tmp_path / "bench" / "leaf.raw", counts(), **raw)
    survey_command("calibrate", tmp_path / "bench", "--out", tmp_path / "r.tif", status=2)
    write_envi(tmp_path / "bench" / "white.raw", counts() * 0 + 8000, **raw)
    survey_command("calibrate", tmp_path / "bench", "--out", tmp_path / "r.tif")
    with rasterio.open(tmp_path / "r.tif") as tiff:
        np.testing.assert_allclose(tiff.read(), counts() / 8000, atol=0.01)
