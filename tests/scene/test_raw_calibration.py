import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from raw_folders import even, lonlat, open_folder, read_at, write_cube, write_table

from survey.core.errors import InputError
from survey.core.grid import LONLAT, Window, reproject
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.scene.open import open_flight
from survey.scene.raw.reflectance import open_bench_cube

NARROW_NM = tuple(range(700, 740, 5))
MAP_INFO = "map info = {UTM, 1, 1, 500000, 6650000, 1, 1, 33, North, WGS-84}"


def read(path, **sections):
    cube = open_bench_cube(path, Settings(**sections))
    patch = cube.read(Window(0, 0, cube.height, cube.width))
    return patch.reflectance(), patch.valid, cube


def bench(folder, raw, white=None, dark=None, **options):
    like = {"samples": raw.shape[2], "bands": len(raw)}
    write_cube(folder / "white.raw", even(2100, **like) if white is None else white, **options)
    write_cube(folder / "dark.raw", even(100, **like) if dark is None else dark, **options)
    return write_cube(folder / "leaf.raw", raw, **options)


def test_each_column_has_its_own_white_averaged_along_track(tmp_path):
    white = even(2100)
    white[:, :, 3] = [1000, 1200, 1200, 1000]
    values, valid, _ = read(bench(tmp_path, even(600), white), reflectance={"white": 0.5})
    assert valid.all()
    assert values[0, :, 2:4] == pytest.approx(np.tile([0.125, 0.25], (4, 1)))


def test_exposure_gain_and_the_whites_own_dark(tmp_path):
    write_cube(tmp_path / "white.raw", even(1050), extra="shutter = 2\ngain = 0")
    write_cube(tmp_path / "dark_1.raw", even(50), extra="shutter = 2\ngain = 0")
    write_cube(tmp_path / "dark_2.raw", even(200), extra="shutter = 8\ngain = 6.0206")
    # Resonon's raw headers give their full scale as a reflectance scale.
    extra = "shutter = 8\ngain = 6.0206\nceiling = 4095\nreflectance scale factor = 4095"
    assert read(write_cube(tmp_path / "leaf.raw", even(2200), extra=extra))[0] == pytest.approx(0.25, abs=1e-4)


def test_gains_in_an_unknown_unit_are_refused(tmp_path):
    write_cube(tmp_path / "white.raw", even(1000), extra="gain = 1")
    leaf = write_cube(tmp_path / "leaf.raw", even(1000), extra="gain = 4")
    with pytest.raises(InputError, match="gain_unit"):
        read(leaf)
    assert read(leaf, camera={"gain_unit": "factor"})[0] == pytest.approx(0.25)


def test_a_specim_iq_capture_uses_its_white_dark(tmp_path):
    for name, count, tint in (("WHITEREF_7", 1040, 5), ("WHITEDARKREF_7", 40, 5), ("DARKREF_7", 100, 10)):
        write_cube(tmp_path / f"{name}.raw", even(count, lines=1), extra=f"tint = {tint}")
    assert read(write_cube(tmp_path / "7.raw", even(700), extra="tint = 10"))[0] == pytest.approx(0.3)


def test_references_are_found_above_a_class_folder(tmp_path):
    write_cube(tmp_path / "references" / "White_Reference.raw", even(2000))
    values, _, cube = read(write_cube(tmp_path / "healthy" / "leaf.raw", even(500)))
    assert cube.bands.is_reflectance
    assert values == pytest.approx(0.25)


def test_saturated_and_dead_pixels_and_weak_bands_are_masked(tmp_path):
    raw, white = even(600, samples=40, bands=8), even(2100, samples=40, bands=8)
    raw[3:] += (100 * np.arange(5, dtype=np.uint16))[:, None, None]
    raw[2, 1, 1] = 4095
    white[:, :, 5] = raw[:, :, 5] = 100
    white[5, :, 7] = raw[5, :, 7] = 4095
    white[0] = 104
    values, valid, cube = read(bench(tmp_path, raw, white, wavelengths_nm=NARROW_NM))
    assert cube.bands.wavelengths_nm == NARROW_NM[1:]
    assert np.argwhere(~valid).tolist() == [[0, 5], [1, 1], [1, 5], [2, 5], [3, 5]]
    assert values[:, 0, 7] == pytest.approx(values[:, 0, 8])
    assert cube.read(Window(0, 7, 1, 1), [4]).reflectance().item() == pytest.approx(0.35)


@pytest.mark.parametrize(("count", "fault"), [(4095, "saturated"), (101, "hardly brighter")])
def test_a_useless_white_is_refused(tmp_path, count, fault):
    with pytest.raises(InputError, match=fault):
        read(bench(tmp_path, even(600), even(count)))


def test_a_white_from_another_camera_is_refused(tmp_path):
    with pytest.raises(InputError, match="12 samples wide, not 10"):
        read(bench(tmp_path, even(600), even(2100, samples=12)))


@pytest.mark.parametrize("cached_values", [10, 1000])
def test_a_snapshot_is_calibrated_by_pixel(tmp_path, monkeypatch, cached_values):
    monkeypatch.setattr("survey.scene.raw.flat_field.CACHED_VALUES", cached_values)
    light = np.outer([0.6, 0.9, 1, 0.9, 0.6], np.ones(10))
    raw, white = (np.tile(100 + count * light, (4, 1, 1)).astype(np.uint16) for count in (500, 2000))
    assert read(bench(tmp_path, raw, white, even(100, lines=5)))[0] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("stored", "extra"),
    [
        (np.full((4, 4, 10), 0.3, np.float32), ""),
        (even(3000), "reflectance scale factor = 10000"),
        (even(3000), "description = {Cubert export, reflectance}"),
    ],
)
def test_reflectance_is_not_calibrated_twice(tmp_path, stored, extra):
    bench(tmp_path, even(600))
    assert read(write_cube(tmp_path / "done.raw", stored, extra=extra))[0] == pytest.approx(0.3)


def test_counts_without_a_white_are_not_called_reflectance(tmp_path):
    folder = tmp_path / "a" / "b" / "flight"
    assert not read(write_cube(folder / "strip.raw", even(600)))[2].bands.is_reflectance
    fly(folder, "strip", 0)
    with pytest.raises(InputError, match="no white reference or panels"):
        open_folder(folder)


def fly(folder, name, east_m):
    lon, lat = lonlat(east_m, np.arange(4))
    write_table(folder / f"{name}.csv", lon=lon, lat=lat, agl=5, roll=0, pitch=0, yaw=0, time=np.arange(4) + east_m)
    (folder / "flight.toml").write_text("[camera]\nfov_deg = 90")


@pytest.mark.parametrize("white_name", ["white_reference_{}.raw", "WHITEREF_strip_{}.raw", "{}/white.raw"])
def test_each_strip_takes_its_own_references(tmp_path, white_name):
    for number, count in ((1, 2000), (2, 1000), (11, 500)):
        write_cube(tmp_path / white_name.format(number), even(count))
        fly(
            write_cube(tmp_path / str(number) / f"strip_{number}.raw", even(count // 4)).parent,
            f"strip_{number}",
            20 * number,
        )
    notes = Notes()
    flight = open_folder(tmp_path, notes=notes, camera={"fov_deg": 90})
    assert [read_at(flight.scene, east_m, 1)[0] for east_m in (20, 40, 220)] == pytest.approx([0.25] * 3)
    assert "no dark reference" in notes.problems[0]


@pytest.mark.parametrize(
    "log",
    [
        "time_s,irradiance\n0,800\n10,800\n20,400\n30,400",
        "file,500,800\na,2,8\nb,1,4",
        "file,flight,sensor_2024,irradiance\na,1,7,800\nb,1,7,400",
        "file,light_sensor_id,cal_2023,cal_2024,irradiance_w_m2\na,1,7,7,800\nb,1,7,7,400",
    ],
)
def test_a_downwelling_log_takes_out_a_change_of_light(tmp_path, log):
    write_cube(tmp_path / "white.raw", even(2000))
    for name, east_m, count in (("a", 0, 600), ("b", 20, 300)):
        write_cube(tmp_path / f"{name}.raw", even(count))
        fly(tmp_path, name, east_m)
    (tmp_path / "downwelling.csv").write_text(log)
    assert read_at(open_folder(tmp_path).scene, 20, 1) == pytest.approx(0.3)


def test_georeferenced_counts_are_calibrated(tmp_path):
    bench(tmp_path, even(600))
    write_cube(tmp_path / "leaf.raw", even(600), extra=MAP_INFO)
    scene = open_folder(tmp_path).scene
    assert scene.grid.transform == Affine(1, 0, 500000, 0, -1, 6650000)
    assert scene.read(scene.grid.window).reflectance() == pytest.approx(np.full((4, 4, 10), 0.25))


def mosaic_with_panels(folder, reflectances):
    truth = np.full((4, 30, 30), 0.2)
    truth[:, :10, :10], truth[:, :10, 10:20] = 0.05, 0.5
    counts = (truth * np.array([3000, 4000, 5000, 2000])[:, None, None] + 300).astype(np.uint16)
    place = Affine(1, 0, 500000, 0, -1, 6650000)
    with rasterio.open(folder / "ortho.tif", "w", "GTiff", 30, 30, 4, "EPSG:32633", place, "uint16") as tiff:
        tiff.write(counts)
        tiff.descriptions = ("Blue", "Green", "Red", "NIR")
    features = []
    for left, reflectance in zip((0, 10), reflectances, strict=True):
        ring = reproject(
            "EPSG:32633", LONLAT, *(place @ (np.array([0, 10, 10, 0, 0]) + left, np.array([0, 0, 10, 10, 0])))
        )
        outline = {"type": "Polygon", "coordinates": [np.column_stack(ring).tolist()]}
        features.append({"type": "Feature", "geometry": outline, "properties": {"Reflectance": reflectance}})
    (folder / "panels.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return open_flight(folder, Settings(), Notes()).scene


@pytest.mark.parametrize("reflectances", [(0.05, 0.5), (5, 50), ("5 %", "50%"), ("0,05", "0,5")])
def test_panels_give_the_empirical_line(tmp_path, reflectances):
    scene = mosaic_with_panels(tmp_path, reflectances)
    assert scene.bands.is_reflectance
    assert scene.read(Window(20, 20, 2, 2), [3, 0]).reflectance() == pytest.approx(0.2, abs=1e-3)


def test_one_panel_calibrates_a_raw_strip_that_has_a_dark(tmp_path):
    counts = even(500, lines=4)
    counts[:, :, :5] = 1100
    write_cube(tmp_path / "strip.raw", counts)
    write_cube(tmp_path / "dark.raw", even(100))
    fly(tmp_path, "strip", 0)
    ring = np.column_stack(lonlat([-5, -1, -1, -5, -5], [0, 0, 3, 3, 0])).tolist()
    panel = {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"reflectance": 0.5},
    }
    (tmp_path / "panels.geojson").write_text(json.dumps(panel))
    assert read_at(open_folder(tmp_path).scene, 3, 1) == pytest.approx(0.2)


def test_swapped_panels_are_refused(tmp_path):
    with pytest.raises(InputError, match="doesn't follow their reflectances"):
        mosaic_with_panels(tmp_path, (0.5, 0.05))


def test_the_real_corn_cube_follows_the_published_formula(real_data):
    folder = real_data / "cubes" / "corn_raw"
    raw, dark, white = (np.fromfile(path, "<u2").reshape(31, 580, 43) for path in sorted(folder.glob("*.raw")))
    expected = (raw - dark.mean(axis=0)) / (white.mean(axis=0) - dark.mean(axis=0))
    values, valid, cube = read(next(folder.glob("4*.hdr")))
    assert valid.all()
    assert 530 < len(cube.bands) < 560
    np.testing.assert_allclose(values, expected.transpose(1, 0, 2)[cube.file_bands], atol=1e-5)
