"""Cases worked out by hand. The camera flies 50 m up, and its 101 columns are 0.2 m wide under it."""

import numpy as np
import pyogrio
import pytest
import rasterio
from affine import Affine
from raw_folders import SITE, lonlat, open_folder, source_of, write_cube, write_numbered, write_table

from survey.core.errors import InputError
from survey.core.grid import LONLAT, reproject

FOV_DEG = float(2 * np.degrees(np.arctan(10.1 / 50)))
TAN_5 = 0.0874887


def fly(folder, roll=0, pitch=0, yaw=0, towards=(0, 1), site=SITE, kept=slice(None), ground=None, **camera):
    """200 lines, 0.2 m and 0.01 s apart, from the site."""
    lines = np.arange(200)[kept]
    write_numbered(folder / "strip.bil", len(lines), 101)
    lon, lat = lonlat(0.2 * lines * towards[0], 0.2 * lines * towards[1], site)
    angles = {"roll": roll, "pitch": pitch, "yaw": yaw}
    write_table(folder / "strip.csv", time_s=lines / 100, lon=lon, lat=lat, height_m=150, **angles)
    ground = {"pixel_size_m": 0.04} | (ground or {"elevation_m": 100})
    return open_folder(folder, camera={"fov_deg": FOV_DEG, **camera}, ground=ground).scene


@pytest.mark.parametrize(
    ("flight", "place_m", "line_and_column"),
    [
        ({}, (0, 20), (100, 50)),
        ({}, (-10, 20), (100, 0)),
        ({"first_column": "right"}, (-10, 20), (100, 100)),
        # Right wing down swings the view to the left, by 50 tan 5 degrees.
        ({"roll": 5}, (-50 * TAN_5, 20), (100, 50)),
        ({"roll": 5, "roll_positive": "right-wing-up"}, (50 * TAN_5, 20), (100, 50)),
        ({"pitch": 5}, (0, 20 + 50 * TAN_5), (100, 50)),
        ({"pitch": 5, "pitch_positive": "nose-down"}, (0, 20 - 50 * TAN_5), (100, 50)),
        # Pitch lengthens the way down by 1 / cos 20, and with it the swing of the roll.
        ({"roll": 5, "pitch": 20}, (-50 * TAN_5 / 0.93969, 20 + 18.1985), (100, 50)),
        ({"yaw": 90, "towards": (1, 0)}, (20, 10), (100, 0)),
        ({"yaw": 180, "towards": (0, -1), "roll": 5}, (50 * TAN_5, -20), (100, 50)),
        # Nose 30 degrees to the right of the track: the left end of the line swings forward.
        ({"yaw": 30}, (-8.660, 25), (100, 0)),
        ({"yaw": np.tile([359.9, 0.1], 100), "time_offset_s": 0.005}, (-10, 20.1), (100, 0)),
        ({"boresight_deg": (5, 0, 0)}, (-50 * TAN_5, 20), (100, 50)),
        ({"boresight_deg": (0, 5, 0), "yaw": 90, "towards": (1, 0)}, (20 + 50 * TAN_5, 0), (100, 50)),
        ({"lever_arm_m": (1, 2, 0), "yaw": 90, "towards": (1, 0)}, (21, -2), (100, 50)),
        ({"lever_arm_m": (0, 0, 10)}, (-8, 20), (100, 0)),
        ({"time_offset_s": 0.1}, (0, 20), (90, 50)),
        # Grid north is 2.7 degrees off true north here, which would move the line's end by two lines.
        ({"site": (17.9, 69.0)}, (-10, 20), (100, 0)),
        ({"site": (-71.9, -50.0), "yaw": 90, "towards": (1, 0)}, (20, 10), (100, 0)),
        ({"site": (179.9999, -16.8), "yaw": 90, "towards": (1, 0)}, (30, 10), (150, 0)),
    ],
)
def test_a_place_shows_the_pixel_worked_out_by_hand(tmp_path, flight, place_m, line_and_column):
    assert source_of(fly(tmp_path, **flight), *place_m, flight.get("site", SITE)) == line_and_column


def test_a_slope_in_the_terrain_model_moves_the_view(tmp_path):
    (x,), (y,) = reproject(LONLAT, "EPSG:32633", *lonlat(0, 0))
    east_m = np.arange(200) - 99.5
    place = Affine(1, 0, x - 100, 0, -1, y + 100)
    with rasterio.open(tmp_path / "hill.tif", "w", "GTiff", 200, 200, 1, "EPSG:32633", place, "float32") as tiff:
        tiff.write(np.tile(100 + east_m, (1, 200, 1)).astype(np.float32))
    scene = fly(tmp_path, ground={"dem": tmp_path / "hill.tif"})
    # A ray of slope 0.2 meets ground that rises one for one where e = 0.2 (50 - e).
    assert source_of(scene, 10 / 1.2, 20) == (100, 100)
    assert source_of(scene, -10 / 0.8, 20) == (100, 0)
    assert source_of(scene, 9, 20) is None


def test_dropped_lines_leave_a_hole(tmp_path):
    scene = fly(tmp_path, kept=np.r_[:100, 110:200])
    assert [source_of(scene, 0, north_m) for north_m in (19.8, 21, 22)] == [(99, 50), None, (100, 50)]


def test_a_pitching_strip_has_no_holes(tmp_path):
    scene = fly(tmp_path, pitch=2 * np.sin(np.arange(200) / 4), roll=np.cos(np.arange(200) / 7))
    assert all(source_of(scene, east_m, north_m) for east_m in (-8, 0, 8) for north_m in np.arange(3, 37, 0.37))


def test_the_view_nearest_nadir_wins_unless_it_is_masked(tmp_path):
    for name, east_m, value in (("west", 0, 0.2), ("east", 12, 0.4)):
        values = np.full((4, 50, 101), value, np.float32)
        values[:, :, 75] = np.nan
        write_cube(tmp_path / f"{name}.bil", values)
        lon, lat = lonlat(east_m, 0.2 * np.arange(50))
        write_table(tmp_path / f"{name}.csv", lon=lon, lat=lat, agl=50, roll=0, pitch=0, yaw=0)
    scene = open_folder(tmp_path, align=False, camera={"fov_deg": FOV_DEG}, ground={"pixel_size_m": 0.04}).scene
    assert [source_of(scene, east_m, 5)[0] for east_m in (4.6, 5.0, 5.8, 6.2)] == [199, 399, 199, 399]


@pytest.mark.parametrize(
    ("pose", "place_m", "row_and_column"),
    [
        ({"yaw": 0}, (-10, 6), (0, 0)),
        ({"yaw": 90}, (6, 10), (0, 0)),
        ({"yaw": 0, "roll": 5}, (-50 * TAN_5, 0), (30, 50)),
        ({"yaw": 180, "pitch": 5}, (0, -50 * TAN_5), (30, 50)),
        ({"yaw": 0, "pitch": -90}, (10, -6), (60, 100)),
    ],
)
def test_a_frame_lies_where_worked_out_by_hand(tmp_path, pose, place_m, row_and_column):
    write_numbered(tmp_path / "shot.raw", 61, 101)
    write_table(tmp_path / "poses.csv", image="shot.raw", longitude=SITE[0], latitude=SITE[1], altitude=150, **pose)
    scene = open_folder(tmp_path, camera={"fov_deg": FOV_DEG}, ground={"elevation_m": 100, "pixel_size_m": 0.04}).scene
    assert source_of(scene, *place_m) == row_and_column


@pytest.mark.parametrize(
    ("ground", "words"), [({"pixel_size_m": 1}, "elevation_m = "), ({"elevation_m": 200}, "not above the ground")]
)
def test_an_unknown_or_impossible_ground_is_refused(tmp_path, ground, words):
    with pytest.raises(InputError, match=words):
        fly(tmp_path, ground=ground)


def test_a_real_hyspex_log_covers_its_authors_footprint(tmp_path, real_data):
    source = real_data / "vendor" / "navigation" / "hyspex"
    (tmp_path / "example.txt").write_bytes((source / "example_gps.txt").read_bytes())
    write_numbered(tmp_path / "example_raw.hyspex", 3536, 32, extra="reflectance scale factor = 1")
    # The files give neither the ground nor the lens: HySpex's standard 17 degrees, and the ground that fits the width.
    scene = open_folder(tmp_path, camera={"fov_deg": 17}, ground={"elevation_m": 330}).scene
    ours = scene.views[0].geometry.footprint()
    theirs = pyogrio.read_dataframe(source / "example.shp").set_crs(LONLAT).to_crs(scene.grid.crs).make_valid()[0]
    assert (ours & theirs).area > 0.99 * (ours | theirs).area


def test_a_real_resonon_log_agrees_with_its_authors_world_file(tmp_path, real_data):
    source, name = real_data / "vendor" / "navigation" / "resonon", "Juvika_June2022_Pika_L_12"
    for suffix in (".lcf", ".bil.times"):
        (tmp_path / f"{name}{suffix}").write_bytes((source / f"{name}{suffix}").read_bytes())
    write_numbered(tmp_path / f"{name}.bil", 2000, 90, extra="reflectance scale factor = 1")
    a, d, b, e, c, f = np.loadtxt(source / f"{name}.wld")
    theirs = Affine(a, b, c, d, e, f)
    flight = open_folder(tmp_path, camera={"fov_deg": 36.5}, ground={"elevation_m": 0})
    strip = flight.scene.views[0].geometry
    start, stop = strip.ground.seen_by(strip.cameras[[1, -2]], 0, 0)
    # The world file is one affine fit to a wandering strip of 900 columns, so it is good to a metre or two.
    assert np.linalg.norm(np.array([start, stop]) - [theirs @ (450, 0), theirs @ (450, 1999)], axis=1).max() < 1.5
    assert str(flight.date) == "2022-06-24"
