"""What a file says that it holds is believed, and a suggested line is right for that file."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from made_imagery import MANY_NM, as_picture, follow_advice, heights_m, noted, orchard, sunlight
from mosaic_files import FIVE_NAMES, FIVE_NM, PLACE, braces, opened, refused, whole, write_envi, write_tiff

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.flight.config import load_settings
from survey.scene.open import open_flight
from survey.scene.raw.reflectance import open_bench_cube

FIVE = orchard()
STORED = np.rint(FIVE * 1e4).astype("u2")
BARE = {"reflectance_scale_factor": None}
RADIANCE = {
    "gains": BARE | {"data_gain_values": braces([1e-5] * 5)},
    "gains by band": BARE | {"data_gain_values": braces([1e-4, 1.1e-4, 0.9e-4, 1e-4, 1e-4])},
    "units": {"data_units": "W/(m2 sr nm)"},
    "bands' names": BARE | {"band_names": braces(f"Radiance {centre:g} nm" for centre in FIVE_NM)},
    "other units": {"data_units": "uW cm-2 sr-1 nm-1"},
    "microflicks": {"data_units": "Microflicks"},
    "Headwall's comment": {";Units": "mW/(cm2*sr*um)"},
    "Resonon's history": {"history": "input cube -> Radiance Conversion<SpecGroup>[<label:'To reflectance?'>]"},
}
COUNTS = {
    "12 bits": {"reflectance_scale_factor": 4095},
    "16 bits": {"reflectance_scale_factor": 65535, "shutter": 8, "ceiling": 65535},
    "units": BARE | {"data_units": "DN"},
}
REFLECTANCE = {
    "reflectance gains": BARE
    | {"data_reflectance_gain_values": braces([1e-4] * 5), "data_offset_values": braces([3] * 5)},
    "a GeoTIFF's scale, copied by GDAL": BARE | {"data_gain_values": braces([1e-4] * 5)},
    "units left over": {";Units": "mW/(cm2*sr*um)", "description": "{RADIANCE, REFLECTANCE, OR}"},
    "history": {"history": "cube -> Radiance Conversion<a> -> Convert Radiance Cube to Reflectance<b>"},
    "numbers with a scale": {"data_units": "DN"},
}


@pytest.mark.parametrize(
    ("fields", "said"),
    [*((one, "holds radiance") for one in RADIANCE.values()), *((one, "holds raw counts") for one in COUNTS.values())],
    ids=[*RADIANCE, *COUNTS],
)
def test_a_header_that_states_something_else_is_refused_unless_the_user_knows_better(tmp_path, fields, said):
    flight = tmp_path / "flight"
    write_envi(flight / "a.dat", STORED, **fields)
    assert said in refused(flight)
    (tmp_path / "flight.toml").write_text("[reflectance]\nscale = 10000")
    with pytest.raises(InputError, match=said):
        open_flight(flight, load_settings(flight, root=tmp_path), Notes())
    np.testing.assert_allclose(whole(opened(flight, "[reflectance]\nscale = 10000")).reflectance(), FIVE, atol=1e-4)


@pytest.mark.parametrize("way", REFLECTANCE)
def test_reflectance_is_not_taken_for_radiance(tmp_path, way):
    write_envi(tmp_path / "a.dat", STORED, **REFLECTANCE[way])
    np.testing.assert_allclose(whole(opened(tmp_path)).reflectance(), FIVE, atol=1e-4)


@pytest.mark.parametrize(("gain", "is_reflectance"), [(1e-4, True), (1e-5, False)])
def test_a_bench_cubes_gains_follow_the_same_rule(tmp_path, gain, is_reflectance):
    path = write_envi(tmp_path / "a.dat", STORED, **BARE, data_gain_values=braces([gain] * 5))
    assert open_bench_cube(path, Settings()).bands.is_reflectance == is_reflectance


def test_a_usual_gain_gives_radiance_unless_the_pixels_show_reflectance(tmp_path):
    radiance = (STORED * sunlight(FIVE_NM)).astype("u2")
    write_envi(tmp_path / "a.dat", radiance, **REFLECTANCE["a GeoTIFF's scale, copied by GDAL"])
    assert "holds radiance" in refused(tmp_path)


@pytest.mark.parametrize(
    "order_nm",
    [
        (668, 560, 475, 842),
        (475, 560, 668, 842),
        (560, 650, 730, 860),
        (650, 560, 860, 730),
        (475, 560, 668, 717, 842),
        (475, 560, 668, 842, 717),
        (668, 560, 475, 842, 717),
        (475, 560, 668, 842, 717, 444, 531, 650, 705, 740),
    ],
)
@pytest.mark.parametrize("scale", [100, 10000, 32768, 65535])
def test_the_suggested_lines_give_the_true_reflectance(tmp_path, order_nm, scale):
    values = orchard(order_nm)[:, :90, :90]
    write_tiff(tmp_path / "a.tif", (values * scale).astype("u2" if scale > 100 else "f4"))
    assert follow_advice(tmp_path) == f"wavelengths_nm = {list(order_nm)}"
    assert follow_advice(tmp_path) == f"scale = {scale}"
    np.testing.assert_allclose(whole(opened(tmp_path)).reflectance(), values[np.argsort(order_nm)], atol=1e-4)


def test_the_suggestion_follows_the_tags_and_a_list_against_them_is_noted(tmp_path):
    # Grey ground shows nothing of which band is red and which blue.
    values = as_picture(orchard((668, 560, 475, 842)), 0.9)
    values[2] = values[0]
    write_tiff(tmp_path / "a.tif", values)
    assert follow_advice(tmp_path) == "wavelengths_nm = [668, 560, 475, 842]"
    assert "say otherwise" in noted(tmp_path, "[reflectance]\nwavelengths_nm = [560, 650, 730, 860]")[1].problems[0]


def test_no_line_is_made_up_for_an_unknown_camera(tmp_path):
    write_tiff(tmp_path / "a.tif", orchard(MANY_NM[::4]))
    assert "wavelengths_nm =" not in refused(tmp_path)


def test_a_scale_that_makes_leaves_brighter_than_white_is_named_with_the_right_one(tmp_path):
    write_tiff(tmp_path / "a.tif", (FIVE * 32768).astype("u2"), FIVE_NAMES)
    notes = noted(tmp_path, "[reflectance]\nscale = 10000")[1]
    assert "scale = 32768" in notes.alerts[0]
    assert notes.bars_treatment


def test_a_crs_is_suggested_only_where_the_position_shows_it(tmp_path):
    write_tiff(tmp_path / "a.tif", FIVE, FIVE_NAMES, crs=None)
    assert "EPSG:..." in refused(tmp_path)
    write_tiff(tmp_path / "a.tif", FIVE, FIVE_NAMES, crs=None, transform=Affine(1e-6, 0, 101, 0, -1e-6, 3))
    assert opened(tmp_path, refused(tmp_path).splitlines()[-1]).scene.grid.crs == "EPSG:4326"


@pytest.mark.parametrize("name", ["a_rad", "a rad", "a.rad", "RAD_a"])
def test_radiance_by_its_name_is_refused_or_gives_way_to_the_reflectance_beside_it(tmp_path, name):
    write_tiff(tmp_path / f"{name}.tif", FIVE / 2, FIVE_NAMES)
    assert "holds radiance" in refused(tmp_path)
    write_tiff(tmp_path / "z_reflectance.tif", FIVE, FIVE_NAMES)
    np.testing.assert_array_equal(whole(opened(tmp_path)).stored, FIVE)


def test_a_tile_of_radiance_is_not_joined_to_reflectance(tmp_path):
    write_tiff(tmp_path / "a.tif", FIVE, FIVE_NAMES)
    write_tiff(tmp_path / "b_rad.tif", FIVE / 2, FIVE_NAMES, transform=PLACE @ Affine.translation(256, 0))
    assert "not one mosaic" in refused(tmp_path)


def tag_bands(path, **tags):
    with rasterio.open(path, "r+") as tiff:
        for band in tiff.indexes:
            tiff.update_tags(band, **tags)


@pytest.mark.parametrize(("values", "tags"), [(STORED, {"scale_factor": 1e-4}), (FIVE * 100, {"units": "%"})])
def test_the_bands_own_tags_say_what_they_hold(tmp_path, values, tags):
    tag_bands(write_tiff(tmp_path / "a.tif", values, FIVE_NAMES), **tags)
    np.testing.assert_allclose(whole(opened(tmp_path)).reflectance(), FIVE, atol=1e-4)
    tag_bands(tmp_path / "a.tif", units="W m-2 sr-1 nm-1")
    assert "holds radiance" in refused(tmp_path)


FEET = heights_m() / 0.3048
UNIT_IN_SIDECAR = '<PAMDataset><PAMRasterBand band="1"><UnitType>ft</UnitType></PAMRasterBand></PAMDataset>'
SURFACES = {
    "name": lambda folder: write_tiff(folder / "dsm_ft.tif", FEET),
    "name before a date": lambda folder: write_tiff(folder / "DSM_feet_2027-01-04.tif", FEET),
    "decimetres": lambda folder: tag_bands(write_tiff(folder / "dsm.tif", heights_m() * 10), units="decimetre"),
    "inches": lambda folder: tag_bands(write_tiff(folder / "dsm.tif", FEET * 12), units="inch"),
    "tag": lambda folder: tag_bands(write_tiff(folder / "dsm.tif", FEET), units="usft"),
    "sidecar": lambda folder: (
        write_tiff(folder / "dsm.tif", FEET).with_suffix(".tif.aux.xml").write_text(UNIT_IN_SIDECAR)
    ),
    "header": lambda folder: write_envi(folder / "dsm.dat", FEET, wavelength=None, data_units="Feet", **BARE),
    "centimetres": lambda folder: tag_bands(write_tiff(folder / "dsm.tif", heights_m() * 100), units="cm"),
    "tag against name": lambda folder: tag_bands(write_tiff(folder / "dsm_ft.tif", heights_m()), units="m"),
}


@pytest.mark.parametrize("way", SURFACES)
def test_a_surfaces_unit_counts_wherever_it_is_stated(tmp_path, way):
    write_tiff(tmp_path / "a.tif", FIVE, FIVE_NAMES)
    SURFACES[way](tmp_path)
    surface = opened(tmp_path).surface
    np.testing.assert_allclose(surface.read(surface.grid.window).reflectance(), heights_m(), atol=1e-3)


def tiff_with_header(folder, header_name, **fields):
    write_envi(folder / "x.dat", STORED[::-1], **{"wavelength": braces(FIVE_NM[::-1]), "file_type": "TIFF"} | fields)
    (folder / "x.dat").unlink()
    (folder / "x.hdr").rename(folder / header_name)
    return write_tiff(folder / "a.tif", STORED[::-1], compress="lzw")


@pytest.mark.parametrize("header_name", ["a.hdr", "a.tif.hdr", "a.HDR"])
def test_a_geotiff_takes_its_wavelengths_and_scale_from_the_header_beside_it(tmp_path, header_name):
    tiff = tiff_with_header(tmp_path, header_name)
    for given in (tmp_path, tiff, tmp_path / header_name):
        flight = opened(given)
        assert flight.files == (tiff, tmp_path / header_name)
        np.testing.assert_allclose(whole(flight).reflectance(), FIVE, atol=1e-4)


@pytest.mark.parametrize(("fields", "cause"), [({"lines": 9}, "another size"), (RADIANCE["units"], "holds radiance")])
def test_a_header_beside_a_geotiff_can_also_speak_against_it(tmp_path, fields, cause):
    tiff_with_header(tmp_path, "a.hdr", **fields)
    assert cause in refused(tmp_path)
