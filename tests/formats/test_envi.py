import pickle
import re
import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mosaic_files import FIVE_NM, PLACE, braces, counts, opened, refused, whole, write_envi

from survey.core.errors import InputError
from survey.core.grid import Window
from survey.core.notes import Notes
from survey.formats.images import uncompressed
from survey.formats.images.envi import read_envi

QUICK = settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
VALUES = counts()
SAME = {
    "bsq": {"interleave": "bsq"},
    "bip": {"interleave": "bip"},
    "mixed case": {"interleave": "Bil"},
    "big-endian": {"values": VALUES.astype(">u2")},
    "no byte order": {"byte_order": None},
    "no byte order, big-endian": {"values": VALUES.astype(">u2"), "byte_order": None},
    "no byte order, big-endian floats": {"values": VALUES.astype(">f4"), "byte_order": None},
    "doubles": {"values": VALUES / 1e4, "reflectance_scale_factor": None},
    "32 bits": {"values": VALUES.astype("i4")},
    "gains": {
        "values": VALUES * 2 + 100,
        "reflectance_scale_factor": None,
        "data_reflectance_gain_values": braces([5e-5] * 5),
        "data_reflectance_offset_values": braces([-0.005] * 5),
    },
    "gains that repeat the scale": {"data_gain_values": braces([1e-4] * 5)},
    "preamble": {"lead": b"x" * 333},
    "no offset": {"header_offset": None},
    "no lines": {"lines": None},
    "micrometres": {"wavelength": braces(nm / 1000 for nm in FIVE_NM), "wavelength_units": "Micrometers"},
    "micrometres unsaid": {"wavelength": braces(nm / 1000 for nm in FIVE_NM), "wavelength_units": "Unknown"},
    "wavelengths in names": {"wavelength": None, "band_names": braces(f"{nm} nm" for nm in FIVE_NM)},
    "unsorted": {"values": VALUES[::-1], "wavelength": braces(FIVE_NM[::-1])},
    "bad band": {
        "values": np.vstack([VALUES, VALUES[:1]]),
        "wavelength": braces([*FIVE_NM, 950]),
        "bbl": braces([1] * 5 + [0]),
    },
    "constant band": {"values": np.vstack([VALUES, VALUES[:1] * 0 + 7]), "wavelength": braces([*FIVE_NM, 950])},
    "trailing comma": {"edit": lambda text: text.replace("842.0}", "842.0,}")},
    "leading commas": {"edit": lambda text: text.replace(".0, ", ".0\n,")},
    "brace on the next line": {"edit": lambda text: text.replace("= {", "=\n{")},
    "byte-order mark, blank line, CRLF": {"edit": lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n")},
    "latin-1": {"edit": lambda text: (text + "description = {at 25 °C, a = b}").encode("latin-1")},
    "micrometres in Windows text": {
        "wavelength": braces([centre / 1000 for centre in FIVE_NM]),
        "edit": lambda text: (text + "wavelength units = µm").encode("cp1252"),
    },
    "capitals and tabs": {"edit": lambda text: text.upper().replace(" = ", "\t=\t")},
    "repeated key": {"edit": lambda text: text.replace("ENVI\n", "ENVI\nsamples = 3\n;bands = 9\n")},
    "latitude band": {"map_info": "{UTM, 1.5, 1.5, 700000.05, 329999.95, 0.1, 0.1, 47, N, units  meters}"},
}
BAD = {
    "no `interleave`": {"edit": lambda text: text.replace("interleave", ";x")},
    "no `data type`": {"data_type": None},
    "not a type of real number": {"data_type": 6},
    "shorter than its header": {"lines": 41},
    "longer than its header": {"samples": 70},
    "not a whole number": {"samples": 10**12},
    "lists 4 numbers for 5 bands": {"wavelength": braces(FIVE_NM[:4])},
    "wavelengths_nm = [": {"wavelength": None},
    "which wavelength each": {"wavelength": braces(range(5)), "wavelength_units": "Unknown"},
    "scale = 10000": {"reflectance_scale_factor": None},
    "does not turn its values": {"reflectance_scale_factor": 1},
    "no georeferencing": {"map_info": None},
    'crs = "EPSG': {"map_info": "{Arbitrary, 1, 1, 0, 0, 1, 1}"},
    "swapped": {"map_info": "{Geographic Lat/Lon, 1, 1, 3.0, 101.0, 1e-6, 1e-6, WGS-84}"},
    "latitude band S": {"map_info": "{UTM, 1, 1, 500000, 4000000, 1, 1, 33, S, WGS-84}"},
    "compressed": {"file_compression": 1},
    "no closing brace": {"edit": lambda text: text[:-5]},
    "radiance": {"values": VALUES / 1e4, "reflectance_scale_factor": None, "description": "{RADIANCE, OR}"},
}


@pytest.mark.parametrize("way", SAME)
def test_every_way_of_saving_gives_one_scene(tmp_path, way):
    write_envi(tmp_path / "cube.dat", **{"values": VALUES} | SAME[way])
    flight = opened(tmp_path)
    assert flight.scene.bands.wavelengths_nm == FIVE_NM
    assert flight.scene.grid.crs == "EPSG:32647"
    assert flight.scene.grid.transform.almost_equals(PLACE)
    np.testing.assert_allclose(whole(flight).reflectance(), VALUES / 1e4, atol=1e-6)


@pytest.mark.parametrize("cause", BAD)
def test_a_damaged_or_incomplete_cube_is_refused_with_the_cause(tmp_path, cause):
    write_envi(tmp_path / "cube.dat", **{"values": VALUES} | BAD[cause])
    assert cause in refused(tmp_path)


@pytest.mark.parametrize(("data", "header"), [("x", "x.hdr"), ("x.bil", "x.bil.hdr"), ("é x.CUE", "é x.HDR")])
def test_a_cube_opens_by_its_folder_or_either_file(tmp_path, data, header):
    write_envi(tmp_path / "a.dat", VALUES).rename(tmp_path / data)
    (tmp_path / "a.hdr").rename(tmp_path / header)
    for path in (tmp_path, tmp_path / data, tmp_path / header):
        np.testing.assert_array_equal(whole(opened(path)).stored, VALUES)


def test_trailing_bytes_are_reported_and_a_file_cut_later_is_refused(tmp_path):
    data = write_envi(tmp_path / "cube.dat", VALUES)
    data.write_bytes(data.read_bytes() + bytes(101))
    notes = Notes()
    flight = opened(tmp_path, notes=notes)
    assert "101 bytes" in notes.problems[0]
    np.testing.assert_array_equal(whole(flight).stored, VALUES)
    data.write_bytes(bytes(999))
    with pytest.raises(InputError, match="cut short"):
        whole(flight)


@pytest.mark.parametrize(("dtype", "nodata"), [("u2", 0), ("u2", 65535), ("i2", -99), ("f4", -9999), ("f4", np.nan)])
@pytest.mark.parametrize("is_declared", [True, False])
def test_fill_is_not_valid(tmp_path, dtype, nodata, is_declared):
    values = VALUES.astype(dtype)
    values[:, :12, :40] = nodata
    write_envi(tmp_path / "cube.dat", values, data_ignore_value=nodata if is_declared or nodata == -99 else None)
    scene = opened(tmp_path).scene
    for bands in (None, [3], [4, 0]):
        np.testing.assert_array_equal(scene.read(scene.grid.window, bands).valid, values[0] == VALUES[0])


def test_rotation_is_rigid_about_the_reference_pixel(tmp_path):
    info = "{UTM, 3, 5, 500000, 9000000, 2, 1, 33, South, WGS-84, rotation = 90}"
    grid = read_envi(write_envi(tmp_path / "cube.dat", VALUES, map_info=info)).grid
    assert grid.crs == "EPSG:32733"
    # Columns run north in steps of 2 m, and rows east in steps of 1 m.
    np.testing.assert_allclose(grid.to_world([4, 4, 5], [2, 3, 2]), [[5e5, 5e5, 500001], [9e6, 9000002, 9e6]], rtol=0)


def test_a_south_up_grid_lies_where_gdal_put_it(tmp_path):
    south_up = Affine(0.1, 0, 500_000, 0, 0.1, 4_199_976)
    profile = {"crs": "EPSG:32610", "transform": south_up, "dtype": VALUES.dtype}
    with rasterio.open(tmp_path / "cube.dat", "w", "ENVI", *VALUES.shape[::-1], **profile) as cube:
        cube.write(VALUES)
    assert "rotation=180" in (tmp_path / "cube.hdr").read_text()
    assert read_envi(tmp_path / "cube.hdr").grid.transform.almost_equals(south_up)


@QUICK
@given(
    st.sampled_from(["bil", "bip", "bsq"]),
    st.lists(st.integers(0, 11), min_size=1, max_size=12),
    st.tuples(st.integers(0, 39), st.integers(0, 71), st.integers(1, 40), st.integers(1, 72)),
)
def test_any_window_and_bands_are_read(tmp_path, monkeypatch, interleave, bands, box):
    monkeypatch.setattr(uncompressed, "SLAB_BYTES", 5000)
    monkeypatch.setattr(uncompressed, "SHORT_BYTES", 500)
    values = counts(12)
    cube = pickle.loads(pickle.dumps(read_envi(write_envi(tmp_path / "c.dat", values, interleave, lead=b"abc"))))
    window = Window(*box).intersection(cube.window)
    np.testing.assert_array_equal(cube.read(window, bands), values[bands][:, *window.within(cube.window)])


# A mangled entry of these keys costs no pixel, so the cube must open.
NOT_NEEDED = ("description", "sensor type")
# One of these changes what the cube is, if it is still a valid entry. Without any other it is the same, or refused.
FREE_VALUES = ("map info", "wavelength", "reflectance scale factor", "data ignore value")


@pytest.mark.parametrize("junk", ["", "0", "-1", "1e400", "nan", "inf", "9" * 30, "{", "}", ",", "=", "\n", "²"])
def test_a_mangled_header_gives_the_same_pixels_or_a_refusal_that_names_the_cube(tmp_path, junk):
    extras = {"description": "{flown early}", "sensor_type": "Unknown", "fwhm": braces([9] * 5), "data_ignore_value": 0}
    header = write_envi(tmp_path / "cube.dat", VALUES, **extras).with_suffix(".hdr")
    text = header.read_text()
    for word in re.finditer(r"[\w.]+", text):
        key = text[: word.end()].rpartition("\n")[2].partition(" =")[0]
        header.write_text(text[: word.start()] + junk + text[word.end() :], encoding="utf-8")
        try:
            patch = whole(opened(tmp_path))
        except InputError as error:
            assert key not in NOT_NEEDED or junk == "{", error
            assert "cube." in error.source
            continue
        assert np.isfinite(patch.reflectance()).all()
        if key not in FREE_VALUES:
            np.testing.assert_allclose(patch.reflectance(), VALUES / 1e4, atol=1e-6, err_msg=header.read_text())


def test_real_headers_are_read_or_refused_with_the_cause(real_data, tmp_path):
    first_nm = {
        "G1": 683.26957,
        "plantcv_arcgis": 899.59,
        "gamsberg_cube": 426.820007,
        "hires_berlin": 665,
        "enmap_berlin": 460,
        "fpi_snapshot_RAD": 481.32,
        "specim_iq_resaved": 397.32,
        "resonon_pika_crop.bip": 394.6,
    }
    causes, cubes = {}, {}
    for header in (real_data / "vendor" / "headers").glob("*.hdr"):
        shutil.copy(header, tmp_path)
        data = tmp_path / header.stem
        data.touch()
        try:
            with pytest.raises(InputError, match=r"shorter|library") as caught:
                read_envi(data)
            size = re.search(r"describes ([\d,]+)", caught.value.cause)
            with data.open("wb") as file:
                file.truncate(int(size[1].replace(",", "")) if size else 0)
            cube = read_envi(data)
            if cube.wavelength_fault:
                raise InputError(header, cube.wavelength_fault, "")
            cubes[header.stem] = (cube.wavelengths_nm, cube)
            assert cube.wavelengths_nm is None or len(cube.wavelengths_nm) == cube.band_count
        except InputError as error:
            causes[header.stem] = error.cause
        data.unlink()
    assert causes.keys() == {"envi_spectral_library", "fpi_snapshot_RAW"}
    assert len(cubes) == 24
    assert {name: cubes[name][0][0] for name in first_nm} == pytest.approx(first_nm)
    assert cubes["resonon_pika_crop.bip"][1].crs == "EPSG:32615"
    assert cubes["enmap_berlin"][1].crs == "EPSG:32633"
