"""A picture with near infrared in it never gives suspects, and dry leaves are not taken for one."""

import json

import numpy as np
import pytest
import tifffile
from made_imagery import as_picture, follow_advice, noted, orchard
from mosaic_files import refused, write_tiff
from runs import record_of

import survey
from survey.commands.field_unit import as_before
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.flight.config import load_settings
from survey.scene.open import open_flight
from survey.simulate.materials import Material

COLOUR_NM = (620, 540, 470)
RGN_NM, NRG_NM, NGB_NM = (660, 550, 850), (850, 660, 550), (850, 550, 475)


def leaky_picture(camera_nm, is_balanced=False, ground=Material.SOIL):
    """Near infrared reaches all three channels, as it does through a real sensor's dyes."""
    values = 0.6 * orchard(camera_nm, ground=ground) + 0.4 * orchard((850,), ground=ground)
    if is_balanced:
        values = 0.25 * values / values.mean(axis=(1, 2), keepdims=True)
    return as_picture(values, 1.0)


def mapped(tmp_path):
    return survey.run(tmp_path / "flight", tmp_path / "out", workers=1).survey


@pytest.mark.parametrize(
    ("camera_nm", "is_balanced"), [(NGB_NM, False), (NGB_NM, True), (NRG_NM, True), (RGN_NM, True)]
)
def test_pale_leaves_in_near_infrared_are_only_counted_until_the_line_is_added(tmp_path, camera_nm, is_balanced):
    write_tiff(tmp_path / "flight" / "a.tif", leaky_picture(camera_nm, is_balanced))
    line = f"wavelengths_nm = {list(camera_nm)}"
    assert line in survey.inspect(tmp_path / "flight").alerts[0]
    found = mapped(tmp_path)
    assert found.notes.bars_judging
    assert line in found.notes.alerts[0]
    assert as_before(Settings(), record_of(tmp_path / "out")) == Settings()
    (tmp_path / "flight" / "flight.toml").write_text(f"[reflectance]\n{line}")
    assert not mapped(tmp_path).notes.bars_judging


def test_near_infrared_over_straw_is_no_ripe_crop(tmp_path):
    write_tiff(tmp_path / "flight" / "a.tif", leaky_picture(NGB_NM, ground=Material.STRAW))
    assert mapped(tmp_path).notes.bars_judging


def test_the_cameras_line_is_given_for_blue_specks_where_no_plant_is_found(tmp_path):
    picture = np.random.default_rng(0).normal(0, 4, (3, 128, 128)) + np.reshape([125, 120, 100], (3, 1, 1))
    picture[2, ::6, ::6] += 60
    write_tiff(tmp_path / "flight" / "a.tif", picture.astype("u1"))
    assert survey.inspect(tmp_path / "flight").alerts == []
    found = survey.run(tmp_path / "flight", tmp_path / "out", crop="tree", plant_size_m=4).survey
    assert not len(found.units)
    assert f"wavelengths_nm = {list(RGN_NM)}" in found.notes.alerts[0]


def test_the_cameras_line_is_given_where_no_plant_is_found(tmp_path):
    noise = np.random.default_rng(0).normal(0, 4, (3, 128, 128))
    write_tiff(tmp_path / "flight" / "a.tif", (noise + np.reshape([170, 130, 130], (3, 1, 1))).astype("u1"))
    found = survey.run(tmp_path / "flight", tmp_path / "out", crop="tree", plant_size_m=4).survey
    assert not len(found.units)
    assert f"wavelengths_nm = {list(NGB_NM)}" in found.notes.alerts[0]


@pytest.mark.parametrize("ground", [Material.SOIL, Material.LATERITE])
def test_a_ripe_crop_is_judged(tmp_path, ground):
    write_tiff(tmp_path / "flight" / "a.tif", as_picture(orchard(COLOUR_NM, Material.STRAW, ground)))
    assert survey.inspect(tmp_path / "flight").alerts == []
    assert mapped(tmp_path).notes.alerts == []


@pytest.mark.parametrize(
    "name",
    ["neon_trees/2018_SJER_3_252000_4107000_image_477.tif", "pynomic_lamberton/20180914_Lamberton_clipped.tif"],
)
def test_real_dry_trees_and_a_real_ripe_trial_are_judged(real_data, tmp_path, name):
    assert survey.run(real_data / "mosaics" / name, tmp_path, workers=1).survey.notes.alerts == []


def test_the_cameras_model_in_opendronemaps_list_names_the_bands(tmp_path):
    write_tiff(tmp_path / "odm_orthophoto" / "odm_orthophoto.tif", leaky_picture(NGB_NM))
    (tmp_path / "cameras.json").write_text(json.dumps({"mapir survey3w_ngb 4000 3000 brown 0.5277": {}}))
    assert follow_advice(tmp_path) == f"wavelengths_nm = {list(NGB_NM)}"
    assert noted(tmp_path)[1].alerts == []


def test_the_cameras_model_in_a_tag_names_the_bands(tmp_path):
    pixels = np.moveaxis(leaky_picture(RGN_NM, is_balanced=True), 0, -1)
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[("Model", "s", 0, "Survey3N_RGN")])
    (tmp_path / "a.tfw").write_text("0.1\n0\n0\n-0.1\n700000\n330000\n")
    assert refused(tmp_path, 'crs = "EPSG:32647"').endswith(f"wavelengths_nm = {list(RGN_NM)}")


def test_a_batchs_wavelengths_serve_the_converted_cameras_flights_only(tmp_path):
    (tmp_path / "flight.toml").write_text(f"[reflectance]\nwavelengths_nm = {list(NGB_NM)}")
    for centres_nm, picture in ((NGB_NM, leaky_picture(NGB_NM)), (COLOUR_NM, as_picture(orchard(COLOUR_NM)))):
        folder = write_tiff(tmp_path / "flight" / "a.tif", picture).parent
        flight = open_flight(folder, load_settings(folder, root=tmp_path), Notes())
        assert flight.scene.bands.wavelengths_nm == centres_nm[::-1]


def test_a_filter_in_the_files_name_counts_only_where_no_leaf_is_green(tmp_path):
    write_tiff(tmp_path / "field_NGB.tif", leaky_picture(NGB_NM))
    assert "its name says NGB" in refused(tmp_path)
    write_tiff(tmp_path / "field_NGB.tif", as_picture(orchard(COLOUR_NM)))
    assert noted(tmp_path)[1].problems == []
