"""Each vendor's files, typed out. Every flight goes north at 20 m/s from the site, 50 m up, rolled 5 degrees."""

import contextlib
import struct

import cv2
import numpy as np
import pytest
import rasterio
from raw_folders import SITE, even, lonlat, open_folder, read_at, source_of, write_cube, write_numbered, write_table

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.flight.navigation import clock_seconds, in_radians
from survey.scene.open import open_flight
from survey.scene.raw.reflectance import open_bench_cube

SETTINGS = {"camera": {"fov_deg": 22.84}, "ground": {"elevation_m": 100, "pixel_size_m": 0.04}}
# Right wing down looks left, by 50 tan 5 degrees.
CENTRE_M = -4.374
LOG_S = np.arange(-10, 50) / 20
LINE_S = np.arange(200) / 100
LON, LAT = lonlat(0, 20 * LOG_S)


def resonon(folder, kept=slice(10, None)):
    write_numbered(folder / "a_Pika_L_1.bil", 200, 101)
    write_table(folder / "a_Pika_L_1.bil.times", header=False, time=876 + LINE_S)
    columns = {"time": 1340119934 + LOG_S[kept], "roll": -0.0872665, "pitch": 0, "yaw": 0}
    write_table(folder / "a_Pika_L_1.lcf", "\t", False, **columns, lon=LON[kept], lat=LAT[kept], height=150, more=0)


def clock(seconds, start_s=86399):
    """Runs through midnight."""
    microseconds = np.rint((start_s + seconds) % 86400 * 1e6).astype(int)
    return [
        (f"{at // 3600_000_000:02d}:{at // 60_000_000 % 60:02d}:{at // 10**6 % 60:02d}", at % 10**6)
        for at in microseconds
    ]


def headwall(folder, layout=1, roll=5.0):
    write_numbered(folder / "raw_458", 200, 101)
    utc = [f"2021/07/23 {whole}.{micro:06d}" for whole, micro in clock(LOG_S)]
    log, frames = {
        1: (
            {"Timestamp": (1e6 + LOG_S * 4000).round().astype(int), "Gps_UTC_Date&Time": utc},
            {"Timestamp": 10**6 + np.arange(200) * 40},
        ),
        2: (
            {"Gps_UTC_Date&Time": utc, "SystemTime": [f"{whole}.{micro:06d}" for whole, micro in clock(LOG_S, 7203.5)]},
            {"Date": "2021/Jul/24", "Time": [f"{whole}.{micro:06d}" for whole, micro in clock(LINE_S, 7203.5)]},
        ),
        3: ({"Time": [f"{a} {b}" for a, b in clock(LOG_S)]}, {"Time": [f"{a} {b}" for a, b in clock(LINE_S)]}),
    }[layout]
    rolls = np.where(np.arange(60) == 30, 0, roll)
    write_table(folder / "imu_gps.txt", "\t", Roll=rolls, Pitch=0, Yaw=0, Lat=LAT, Lon=LON, Alt=150, **log)
    write_table(folder / "frameIndex_458.txt", "\t", **{"Frame#": 458 + np.arange(200)}, **frames)


def specim(folder):
    write_numbered(folder / "capture" / "a.raw", 230, 101, extra="fps = 100\nautodarkstartline = 200")
    sentences = ["$GPZDA,235958.50,23,07,2021,,"]
    for second, (whole, micro), lat in zip(LOG_S, clock(LOG_S), LAT, strict=True):
        time = f"{whole.replace(':', '')}.{micro // 1000:03d}"
        sentences.append(f"$GNGGA,{time},{int(lat)}{lat % 1 * 60:010.7f},N,01500.0000,E,4,9,1,150,M,25.0,M,,")
        sentences.append(f"$PASHR,{time},0.00,T,5.00,0.00,0,0,0,0,2,1")
        sentences += [f"$SPTSMP,0,{round(second * 100) + 1},0"] * (second in (1, 2))
    sentences.insert(60, "$PASHR,235959.975,90.00,T,30.00,0.00,0,0,0,0,2,1*7F")
    (folder / "capture" / "a.nav").write_text("\r\n".join(sentences))


def specim_binary(folder):
    write_numbered(folder / "a.raw", 200, 101, extra="fps = 100\nStart Time = UTC TIME: 10:00:00")
    rows = zip(36000 + LOG_S, np.rint(LAT * 3.6e6).astype(int), strict=True)
    records = [struct.pack("<hdhhHiiHh", -28160, time, 500, 0, 0, lat, 54_000_000, 1500, 0) for time, lat in rows]
    (folder / "a.nav").write_bytes(struct.pack("<h12x", -32257).join(records))


def hyspex(folder):
    write_numbered(folder / "a_VNIR_raw.hyspex", 200, 101, preamble=b"HYSPEX" + bytes(999))
    lon, lat = lonlat(0, 20 * LINE_S)
    columns = {"line": np.arange(200) + 1, "lon": lon, "lat": lat, "height": 150, "roll": 5, "pitch": 0, "yaw": 0}
    write_table(folder / "a_VNIR.txt", "  ", False, **columns, time=402769 + LINE_S)


def csv_log(folder):
    write_numbered(folder / "a.bil", 200, 101)
    write_table(folder / "a.bil.times", header=False, time=LINE_S)
    columns = {
        "Time (s)": LOG_S,
        "Latitude": LAT,
        "LONGITUDE": LON,
        "Alt (m)": 150,
        "Roll": 5,
        "Pitch": 0,
        "Heading": 0,
    }
    write_table(folder / "navigation.csv", ";", **columns)


def csv_lines(folder):
    write_numbered(folder / "a.bil", 200, 101)
    lon, lat = lonlat(0, 20 * LINE_S)
    columns = {"lon": lon, "lat": lat, "height": 150, "roll_rad": 0.0872665, "pitch_rad": 0, "yaw_rad": 0}
    write_table(folder / "nav.csv", file="a.bil", line=np.arange(200) + 1, **columns)


WRITERS = {
    "resonon": resonon,
    "headwall ticks": headwall,
    "headwall radians": lambda folder: headwall(folder, roll=0.0872665),
    "headwall system time": lambda folder: headwall(folder, 2),
    "headwall microseconds": lambda folder: headwall(folder, 3),
    "specim": specim,
    "specim binary": specim_binary,
    "hyspex": hyspex,
    "csv log": csv_log,
    "csv lines": csv_lines,
}


@pytest.mark.parametrize("layout", WRITERS)
def test_each_layout_puts_the_same_pixels_in_the_same_place(tmp_path, layout):
    WRITERS[layout](tmp_path)
    scene = open_folder(tmp_path, **SETTINGS).scene
    assert [source_of(scene, CENTRE_M, north_m) for north_m in (1, 20, 39.8)] == [(5, 50), (100, 50), (199, 50)]
    assert source_of(scene, CENTRE_M, 41) is None
    assert source_of(scene, 0, 20) == (100, 72)


@pytest.mark.parametrize("layout", WRITERS)
def test_a_log_cut_in_its_last_row_is_read_and_worse_damage_does_not_crash(tmp_path, layout):
    WRITERS[layout](tmp_path)
    random = np.random.default_rng(0)
    logs = [path for path in tmp_path.rglob("*") if path.suffix in (".lcf", ".times", ".txt", ".nav", ".csv")]
    assert logs
    for path in logs:
        whole = path.read_bytes()
        path.write_bytes(whole.rstrip()[:-1])
        scene = open_folder(tmp_path, **SETTINGS).scene
        assert [source_of(scene, CENTRE_M, north_m) for north_m in (1, 20)] == [(5, 50), (100, 50)]
        for share in (0.002, 0.05):
            damaged = np.frombuffer(whole, np.uint8).copy()
            hit = random.random(len(damaged)) < share
            damaged[hit] = random.choice(list(b"0123456789-.,e\t\n\0"), hit.sum())
            for content in (damaged.tobytes(), whole[: int(share * len(whole))]):
                path.write_bytes(content)
                with contextlib.suppress(InputError):
                    flight = open_folder(tmp_path, **SETTINGS)
                    assert flight is None or flight.scene.grid.width < 10_000
        path.write_bytes(whole)


def test_a_gap_in_the_log_is_masked(tmp_path):
    resonon(tmp_path, np.r_[10:25, 35:60])
    notes = Notes()
    flight = open_folder(tmp_path, notes=notes, **SETTINGS)
    assert [source_of(flight.scene, CENTRE_M, north_m) for north_m in (10, 20, 30)] == [(50, 50), None, (150, 50)]
    assert "1 gaps" in notes.problems[0]


def test_rows_missing_from_a_hyspex_log_are_masked(tmp_path):
    hyspex(tmp_path)
    rows = (tmp_path / "a_VNIR.txt").read_text().splitlines()
    (tmp_path / "a_VNIR.txt").write_text("\n".join(rows[:80] + rows[120:]))
    scene = open_folder(tmp_path, **SETTINGS).scene
    assert [source_of(scene, CENTRE_M, north_m) for north_m in (10, 20, 30)] == [(50, 50), None, (150, 50)]


@pytest.mark.parametrize(("sign", "column"), [(1, 72), (-1, 28)])
def test_a_sensor_model_gives_the_lens_and_the_column_order(tmp_path, sign, column):
    hyspex(tmp_path)
    angles = sign * np.arctan(np.arange(-50, 51) * 0.004)
    write_table(tmp_path / "sensormodel.txt", "\t", False, pixel=np.arange(101), across=angles, along=0)
    assert source_of(open_folder(tmp_path, ground=SETTINGS["ground"]).scene, 0, 20) == (100, column)


def test_resonons_downwelling_spectra_take_out_a_change_of_light(tmp_path):
    write_cube(tmp_path / "white.bil", even(2000, 4, 101))
    for number, count, shutter in ((1, 600, 10), (2, 300, 20)):
        folder = tmp_path / str(number)
        resonon(folder)
        write_cube(folder / "a_Pika_L_1.bil", even(count, 200, 101))
        write_cube(folder / "a_downwelling_1_pre.spec", even(900, 1, 1), extra=f"shutter = {shutter}")
        (folder / "a_downwelling_1_pre.hdr").rename(folder / "a_downwelling_1_pre.spec.hdr")
    views = open_folder(tmp_path, align=False, **SETTINGS).scene.views
    assert [view.lights[0].factors.item() for view in views] == [1, 2]


def test_the_most_finished_stage_of_a_capture_is_used(tmp_path):
    headwall(tmp_path)
    (tmp_path / "raw_458").rename(tmp_path / "raw_458_rd_rf")
    (tmp_path / "raw_458.hdr").rename(tmp_path / "raw_458_rd_rf.hdr")
    write_cube(tmp_path / "raw_458", even(900, 200, 101))
    assert source_of(open_folder(tmp_path, **SETTINGS).scene, CENTRE_M, 20) == (100, 50)
    write_numbered(
        tmp_path / "raw_458_rd_rf_or", 9, 9, extra="map info = {Geographic Lat/Lon, 1, 1, 15, 60, 1e-6, 1e-6, WGS-84}"
    )
    assert open_folder(tmp_path, **SETTINGS) is None


@pytest.mark.parametrize(("stage", "is_used"), [("ortho/raw_458_rd_rf_or", True), ("Out/or/raw_458_rd_or", False)])
def test_finished_cubes_in_a_subfolder_are_used_if_they_are_reflectance(tmp_path, stage, is_used):
    headwall(tmp_path)
    write_numbered(tmp_path / stage, 60, 60, extra="map info = {Geographic Lat/Lon, 1, 1, 15, 60, 1e-6, 1e-6, WGS-84}")
    if is_used:
        (tmp_path / "imu_gps.txt").write_text("Roll\tPitch\n")
    notes = Notes()
    assert (tmp_path / stage in open_flight(tmp_path, Settings(**SETTINGS), notes).files) == is_used
    assert any(text.startswith("Did not use raw_458_rd_or") for text in notes.assumptions) != is_used


def test_headwalls_own_files_give_the_lens_and_the_signs(tmp_path):
    headwall(tmp_path)
    (tmp_path / "settings.txt").write_text("AOI width = 202\nLens EFL (mm) = 3.7\nArray Pixel Pitch (um) = 7.4\n")
    (tmp_path / "ortho.ini").write_text("[Ortho]\nRoll (right positive) = 0\nInvert Columns = 1\n")
    assert source_of(open_folder(tmp_path, ground=SETTINGS["ground"]).scene, 0, 20) == (100, 72)


def test_a_cube_that_lost_its_log_is_refused(tmp_path):
    resonon(tmp_path)
    write_numbered(tmp_path / "a_Pika_L_12.bil", 200, 101)
    with pytest.raises(InputError, match=r"a_Pika_L_12\.bil: it has no navigation"):
        open_folder(tmp_path, **SETTINGS)


def test_an_unknown_lens_is_refused(tmp_path):
    resonon(tmp_path)
    with pytest.raises(InputError, match="fov_deg"):
        open_folder(tmp_path, ground=SETTINGS["ground"])


def test_the_specim_frame_counter_shows_dropped_lines_and_is_not_light(tmp_path):
    specim(tmp_path)
    counts = even(600, 230, 101)
    counts[:, 200:] = 100
    counts[0, :, 0] = 7000 + np.r_[:50, 60:240]
    write_cube(tmp_path / "capture" / "a.raw", counts, extra="fps = 100\nautodarkstartline = 200")
    write_cube(tmp_path / "capture" / "WHITEREF_a.raw", even(2100, 4, 101))
    scene = open_folder(tmp_path, **SETTINGS).scene
    assert read_at(scene, CENTRE_M, 11) is None
    patch = scene.read(scene.grid.window)
    assert patch.reflectance()[:, patch.valid] == pytest.approx(0.25)


def test_hyspex_keeps_its_dark_and_exposure_in_the_binary_header(tmp_path):
    def preamble(exposure_us, background):
        fixed = bytearray(b"HYSPEX".ljust(2181, b"\0"))
        struct.pack_into("<II", fixed, 1961, 4, 10)
        struct.pack_into("<I", fixed, 1977, exposure_us)
        return bytes(fixed) + np.r_[np.ones(48), np.full(40, background)].tobytes()

    write_cube(tmp_path / "white.hyspex", even(1050), preamble=preamble(2000, 50.0))
    cube = open_bench_cube(write_cube(tmp_path / "a.hyspex", even(700), preamble=preamble(4000, 100.0)), Settings())
    assert cube.read(cube.recording.cube.window).reflectance() == pytest.approx(0.3)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("export", ["channels", "pages", "files"])
def test_each_tiff_export_of_a_frame_is_read(tmp_path, export):
    planes = list(even(1000, 20, 30) * np.arange(1, 5, dtype=np.uint16)[:, None, None])
    if export == "channels":
        with rasterio.open(tmp_path / "shot_1.tiff", "w", "GTiff", 30, 20, 4, dtype="uint16") as tiff:
            tiff.write(np.array(planes))
    elif export == "pages":
        cv2.imwritemulti(str(tmp_path / "shot_1.tiff"), planes)
    else:
        for plane, wavelength_nm in zip(planes, (475, 560, 668, 840), strict=True):
            cv2.imwrite(str(tmp_path / f"shot_1_{wavelength_nm}nm.tiff"), plane)
    write_table(tmp_path / "monday.csv", frame="shot_1", lon=SITE[0], lat=SITE[1], alt=150, yaw=0)
    reflectance = {"scale": 10000, "white": 0.5} | (
        {} if export == "files" else {"wavelengths_nm": (475, 560, 668, 840)}
    )
    scene = open_folder(tmp_path, **SETTINGS, reflectance=reflectance).scene
    assert read_at(scene, 1, 1) == pytest.approx([0.05, 0.1, 0.15, 0.2])


def test_microseconds_need_no_leading_zeros():
    assert clock_seconds(["7\t00:00:01 50000", "2021/07/23 00:00:01.5"]) == pytest.approx([1.05, 1.5])


@pytest.mark.parametrize(("yaw", "unit"), [(1.57, "radians"), (90, "degrees")])
def test_the_track_tells_degrees_from_radians(yaw, unit):
    poses = np.column_stack(np.broadcast_arrays(*lonlat(np.arange(9), 0), 50, 0.01, 0.01, yaw))
    assert in_radians(poses, None)[1] == unit


def test_what_a_camera_reader_assumes_is_noted(tmp_path):
    headwall(tmp_path, roll=0.0872665)
    notes = Notes()
    open_flight(tmp_path, Settings(**SETTINGS), notes)
    assert any("angles are in radians" in text for text in notes.assumptions)


def test_a_scouting_file_under_another_name_is_noted(tmp_path):
    resonon(tmp_path)
    (tmp_path / "scouting_may.csv").write_text("plant_id,label\nA1,ok\n")
    notes = Notes()
    assert open_flight(tmp_path, Settings(**SETTINGS), notes).labels is None
    assert any("scouting_may.csv: not used" in text for text in notes.problems)
