"""Each fault that the pixels show is repaired, refused or named, and what only looks like one is left alone."""

import pickle
import re

import cv2
import numpy as np
import pytest
from affine import Affine
from made_imagery import (
    MANY_NM,
    SIDE,
    as_picture,
    crowns,
    follow_advice,
    heights_m,
    noted,
    orchard,
    painted,
    sunlight,
)
from mosaic_files import FIVE_NAMES, FIVE_NM, PLACE, braces, opened, refused, whole, write_envi, write_tiff

from survey.core.grid import Window
from survey.field.this_flight import describe_flight
from survey.scene.checks.check import check_patches
from survey.simulate.materials import Material

FIVE = orchard()
COLOUR_NM = (620, 540, 470)
LEFT = np.arange(SIDE) < SIDE // 2
BROWN, GREEN = (150, 120, 90), (60, 110, 50)


def in_colours(crown, ground, **options):
    return painted(crown, ground, **options).clip(1, 250).astype("u1")


def with_pond(values, colour):
    values = values.copy()
    values[:, :150] = np.reshape(colour, (-1, 1, 1)) * np.random.default_rng(0).normal(
        1, 0.02, (len(colour), 150, SIDE)
    )
    return values


SOUND_PICTURES = {
    "orchard": as_picture(orchard(COLOUR_NM)),
    "ripe crop": as_picture(orchard(COLOUR_NM, Material.STRAW)),
    "bare red soil": in_colours((170, 80, 50), (150, 75, 50)),
    "straw on red soil": in_colours((210, 190, 140), (160, 70, 40)),
    "stones on red soil": in_colours((135, 132, 128), (185, 90, 55)),
    "lavender": in_colours((130, 100, 185), BROWN),
    "red cabbage": in_colours((100, 110, 145), BROWN),
    "red lettuce": in_colours((100, 40, 55), BROWN),
    "blossom": in_colours((215, 160, 185), BROWN),
    "blue roofs": in_colours((40, 90, 200), BROWN, is_smooth=True),
    "blue shadows": in_colours((25, 35, 70), BROWN),
    "a lake": with_pond(in_colours(GREEN, BROWN), (30, 70, 150)),
    "a lake in bare land": with_pond(in_colours(BROWN, BROWN), (30, 70, 150)),
    "white sand": np.where(crowns() | ~LEFT | (np.arange(SIDE)[:, None] > 99), in_colours(GREEN, BROWN), 254),
}
SOUND_REFLECTANCE = {
    "orchard": lambda nm: orchard(nm),
    "ripe crop": lambda nm: orchard(nm, Material.STRAW),
    "bare soil": lambda nm: orchard(nm, Material.LATERITE),
    "closed canopy": lambda nm: orchard(nm, ground=Material.GRASS),
    "a lake": lambda nm: with_pond(orchard(nm), np.interp(nm, (450, 560, 700, 800, 900), (0.05, 0.06, 0.02, 0.006, 0))),
    "a camera that droops": lambda nm: orchard(nm) * np.interp(nm, (880, 1000), (1, 0.75))[:, None, None],
    "noise": lambda nm: orchard(nm) + np.random.default_rng(0).normal(0, 0.015, (len(nm), SIDE, SIDE)),
}


@pytest.mark.parametrize("name", SOUND_PICTURES)
def test_a_sound_picture_raises_no_alarm(tmp_path, name):
    write_tiff(tmp_path / "a.tif", SOUND_PICTURES[name])
    assert noted(tmp_path)[1].problems == []


@pytest.mark.parametrize("wavelengths_nm", [FIVE_NM, MANY_NM[::2]])
@pytest.mark.parametrize("name", SOUND_REFLECTANCE)
def test_sound_reflectance_raises_no_alarm(tmp_path, name, wavelengths_nm):
    write_tiff(tmp_path / "a.tif", SOUND_REFLECTANCE[name](wavelengths_nm).astype("f4"), nm=wavelengths_nm)
    flight, notes = noted(tmp_path)
    assert notes.problems == []
    assert flight.scene is flight.unrepaired


def painted_index(scale, steps):
    """NDVI that changes from pixel to pixel and from place to place."""
    random = np.random.default_rng(0)
    vigour = cv2.resize(random.normal(size=(12, 12)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    shares = (NDVI[0] + 0.12 * vigour + random.normal(0, 0.04, vigour.shape)).clip(0, 1)
    shares = np.rint(shares * steps) / steps
    return np.array(
        [np.interp(shares, np.linspace(0, 1, len(scale)), channel) for channel in np.transpose(scale)], "u1"
    )


@pytest.mark.parametrize("steps", [4, 255])
@pytest.mark.parametrize(
    "scale",
    [
        [(215, 25, 28), (253, 174, 97), (255, 255, 192), (166, 217, 106), (26, 150, 65)],
        [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)],
    ],
    ids=["red to green", "viridis"],
)
def test_a_coloured_index_is_refused_after_jpeg(tmp_path, scale, steps):
    write_tiff(tmp_path / "a.tif", painted_index(scale, steps), compress="jpeg", photometric="ycbcr")
    assert "in false colours" in refused(tmp_path)


@pytest.mark.parametrize("is_linear", [False, True])
@pytest.mark.parametrize("camera_nm", [(660, 550, 850), (550, 660, 850), (850, 660, 550), (850, 550, 475)])
def test_a_converted_camera_is_refused_with_the_line_for_its_bands(tmp_path, camera_nm, is_linear):
    values = orchard(camera_nm)
    write_tiff(tmp_path / "a.tif", (values * 300).clip(1, 254).astype("u1") if is_linear else as_picture(values, 0.9))
    assert "nothing is green" in refused(tmp_path)
    assert follow_advice(tmp_path) == f"wavelengths_nm = {list(camera_nm)}"
    flight, notes = noted(tmp_path)
    assert (flight.scene.bands.wavelengths_nm, notes.alerts) == (tuple(sorted(camera_nm)), [])


def test_fields_that_lie_far_apart_are_checked_too(tmp_path):
    for number in (0, 1):
        place = PLACE @ Affine.translation(7000 * number, 5000 * number)
        write_tiff(tmp_path / f"{number}.tif", as_picture(orchard((660, 550, 850))), transform=place)
    assert "nothing is green" in refused(tmp_path, 'imagery = ["*.tif"]')


def test_the_user_may_vouch_for_a_blue_crop(tmp_path):
    write_tiff(tmp_path / "a.tif", as_picture(orchard((660, 550, 850))))
    for toml in ("check_pixels = false", "[reflectance]\nwavelengths_nm = [620, 540, 470]"):
        assert opened(tmp_path, toml).scene.bands.wavelengths_nm == (470, 540, 620)


@pytest.mark.parametrize("order", [[0, 1, 2, 4, 3], [0, 1, 4, 3, 2], [4, 3, 2, 1, 0]])
def test_bands_in_another_order_than_stated_are_refused_with_the_right_one(tmp_path, order):
    write_tiff(tmp_path / "a.tif", FIVE[order], nm=FIVE_NM)
    assert "not in the stated order" in refused(tmp_path)
    follow_advice(tmp_path)
    np.testing.assert_array_equal(whole(opened(tmp_path)).stored, FIVE)


def test_no_list_is_suggested_for_wrong_names_which_it_could_not_change(tmp_path):
    write_tiff(tmp_path / "a.tif", FIVE[[0, 1, 2, 4, 3]], FIVE_NAMES)
    assert refused(tmp_path).endswith("export it again.")


@pytest.mark.parametrize(("has_air", "step", "level"), [(True, 1, 1), (True, 3, 0.2), (False, 2, 0.5)])
def test_spectra_shaped_like_sunlight_are_refused(tmp_path, has_air, step, level):
    wavelengths_nm = MANY_NM[::step]
    radiance = orchard(wavelengths_nm) * sunlight(wavelengths_nm, has_air) * level
    write_tiff(tmp_path / "a.tif", radiance, nm=wavelengths_nm)
    assert "shape of sunlight" in refused(tmp_path)


def test_a_camera_that_falls_steeply_only_in_its_last_bands_holds_reflectance(tmp_path):
    fall = np.interp(MANY_NM, (845, 950), (1, 0.55))[:, None, None]
    write_tiff(tmp_path / "a.tif", orchard(MANY_NM) * fall, nm=MANY_NM)
    assert noted(tmp_path)[1].problems == []


@pytest.mark.parametrize("wavelengths_nm", [FIVE_NM, MANY_NM[:49:2]])
def test_radiance_that_few_bands_only_hint_at_gives_no_treatment(tmp_path, wavelengths_nm):
    write_tiff(tmp_path / "a.tif", orchard(wavelengths_nm) * sunlight(wavelengths_nm, False) ** 1.3, nm=wavelengths_nm)
    notes = noted(tmp_path)[1]
    assert "may hold radiance" in notes.alerts[0]
    assert notes.bars_treatment


def test_a_gain_alone_does_not_vouch_for_reflectance(tmp_path):
    radiance = FIVE * sunlight(FIVE_NM, False) ** 1.3
    write_tiff(tmp_path / "a.tif", (radiance * 1e4).astype("u2"), FIVE_NAMES, scale=1e-4)
    assert "may hold radiance" in noted(tmp_path)[1].alerts[0]
    assert noted(tmp_path, "[reflectance]\nscale = 10000")[1].alerts == []


@pytest.mark.parametrize("dark_level", [0.03, 0.08])
def test_an_even_negative_offset_is_named_with_its_share_and_lifted(tmp_path, dark_level):
    values = FIVE - np.array([1, 0, 1, 0, 0], "f4")[:, None, None] * dark_level
    write_tiff(tmp_path / "a.tif", values, FIVE_NAMES)
    flight, notes = noted(tmp_path)
    share = re.search(r"(\d+)% of the pixels at 668 nm", notes.alerts[0])[1]
    assert int(share) == pytest.approx(100 * (values[2] <= 0).mean(), abs=2)
    assert (notes.bars_treatment, notes.bars_judging) == (True, False)
    np.testing.assert_allclose(whole(flight).reflectance(), FIVE, atol=0.016)


@pytest.mark.parametrize(
    ("values", "options", "reason"),
    [
        (FIVE - np.float32(0.05) * LEFT, {}, "differs across the flight"),
        ((FIVE - np.float32(0.05) * (np.arange(SIDE) > 135))[:, :, :250], {}, "differs across the flight"),
        ((FIVE * 1e4 - 350).clip(0).astype("u2"), {"scale": 1e-4}, "was cut off"),
    ],
)
def test_negative_reflectance_beyond_repair_bars_judging(tmp_path, values, options, reason):
    write_tiff(tmp_path / "a.tif", values, FIVE_NAMES, **options)
    flight, notes = noted(tmp_path)
    assert reason in flight.fault
    assert notes.bars_judging


def shifted(values, offsets):
    return np.stack([np.roll(plane, offsets.get(band, (0, 0)), (0, 1)) for band, plane in enumerate(values)])


@pytest.mark.parametrize("offsets", [{4: (6, 8), 3: (-4, 5)}, {4: (0, -2)}, {1: (3, 3)}, {0: (-19, 2)}, {4: (30, -13)}])
def test_bands_out_of_register_are_moved_back_in_any_window(tmp_path, offsets):
    write_tiff(tmp_path / "a.tif", shifted(FIVE, offsets), FIVE_NAMES)
    flight, notes = noted(tmp_path)
    [alert] = notes.problems
    assert all(f"{FIVE_NM[band]:g} nm by {np.hypot(*offset) / 10:.2g} m" in alert for band, offset in offsets.items())
    assert not notes.bars_treatment
    patch = whole(flight)
    assert 0.8 < patch.valid.mean() < 1
    np.testing.assert_array_equal(patch.stored[:, patch.valid], FIVE[:, patch.valid])
    part = pickle.loads(pickle.dumps(flight.scene)).read(Window(200, 7, 56, 90))
    np.testing.assert_array_equal(part.valid, patch.valid[200:, 7:97])
    np.testing.assert_array_equal(part.stored, patch.stored[:, 200:, 7:97])
    assert describe_flight(flight, None) == describe_flight(opened(tmp_path, "check_pixels = false"), None)


def test_each_band_of_a_drifting_cube_is_moved_back(tmp_path):
    values = orchard(MANY_NM[::4])
    drift = {band: (band - 5, 0) for band in range(6, 15)}
    write_envi(tmp_path / "a.dat", shifted(values, drift) * 1e4, wavelength=braces(MANY_NM[::4]))
    patch = whole(opened(tmp_path))
    np.testing.assert_allclose(patch.reflectance()[:, patch.valid], values[:, patch.valid], atol=1e-6)


def test_offsets_that_differ_across_the_flight_bar_judging(tmp_path):
    write_tiff(tmp_path / "a.tif", np.where(LEFT, shifted(FIVE, {4: (7, 0)}), shifted(FIVE, {4: (-7, 0)})), FIVE_NAMES)
    assert "differ across the flight" in opened(tmp_path).fault


@pytest.mark.parametrize(("offsets", "pixels"), [({4: (7, 0)}, 7), ({0: (0, -20)}, 20), ({3: (2, 0), 4: (2, 0)}, 2)])
def test_an_offset_in_one_patch_is_found_when_that_is_looked_at(tmp_path, offsets, pixels):
    values = np.tile(FIVE, (1, 5, 5))
    values[:, 900:1200, 900:1200] = shifted(values, offsets)[:, 900:1200, 900:1200]
    write_tiff(tmp_path / "a.tif", values, FIVE_NAMES)
    flight, notes = noted(tmp_path)
    elsewhere, inside = ([Window(at, at + step, 88, 88) for step in (0, 50, 100)] for at in (100, 950))
    check_patches(flight.sample, [], [elsewhere], 3, notes)
    assert notes.problems == []
    check_patches(flight.sample, [], [elsewhere, inside], 3, notes)
    assert f"nm lies {pixels} pixels" in notes.fault


def test_unbroken_rows_show_no_offset_along_them(tmp_path):
    rows = np.broadcast_to(FIVE[:, 21:22], FIVE.shape) * np.random.default_rng(0).normal(1, 0.05, FIVE.shape)
    write_tiff(tmp_path / "a.tif", rows.astype("f4"), FIVE_NAMES)
    assert noted(tmp_path)[1].problems == []


@pytest.mark.parametrize(
    ("values", "names", "band", "bars_judging"),
    [
        (as_picture(orchard(COLOUR_NM), 0.09), None, "540 nm", True),
        (as_picture(orchard(COLOUR_NM) * np.where(LEFT, 7, 1)), None, "540 nm", True),
        (FIVE.clip(max=0.55), FIVE_NAMES, "842 nm", False),
    ],
)
def test_clipped_leaves_are_named(tmp_path, values, names, band, bars_judging):
    write_tiff(tmp_path / "a.tif", values, names)
    notes = noted(tmp_path)[1]
    assert f"of the leaves at {band}" in notes.alerts[0]
    assert (notes.bars_treatment, notes.bars_judging) == (True, bars_judging)


DISTANCES = cv2.distanceTransform((~crowns()).astype("u1"), cv2.DIST_L2, 0)[None]
NDVI = (FIVE[[4]] - FIVE[[2]]) / (FIVE[[4]] + FIVE[[2]])
NOT_HEIGHTS = {
    "distances in pixels": DISTANCES,
    "distances in metres": DISTANCES / 10,
    "centimetres": (heights_m() * 100).astype("i2"),
    "depths": 100 - heights_m(),
    "NDVI": NDVI,
    "a ratio of colours": SOUND_PICTURES["orchard"][[1]] / SOUND_PICTURES["orchard"][[0]].astype("f4"),
    "shaded relief": (180 + 40 * np.gradient(heights_m(), axis=1)).astype("u1"),
}


@pytest.mark.parametrize("name", NOT_HEIGHTS)
def test_a_surface_that_is_not_heights_is_named_and_left_out(tmp_path, name):
    write_tiff(tmp_path / "ortho.tif", SOUND_PICTURES["orchard"])
    write_tiff(tmp_path / "dsm.tif", NOT_HEIGHTS[name])
    flight, notes = noted(tmp_path)
    assert flight.surface is None
    assert notes.alerts[0].startswith("dsm.tif does not hold heights")


@pytest.mark.parametrize(
    ("picture", "heights"),
    [
        (SOUND_PICTURES["orchard"], heights_m() + np.arange(SIDE, dtype="f4") * 0.07),
        (SOUND_PICTURES["orchard"], (heights_m() - 40) * 12),
        (in_colours(BROWN, GREEN), heights_m()),
        (SOUND_PICTURES["orchard"], (heights_m() - 40) / 4),
    ],
    ids=["a steep hill", "tall trees", "bare trees on grass", "a low crop above the ground"],
)
def test_true_heights_are_used(tmp_path, picture, heights):
    write_tiff(tmp_path / "ortho.tif", picture)
    write_tiff(tmp_path / "dsm.tif", heights)
    assert opened(tmp_path).surface is not None


@pytest.mark.parametrize(("name", "is_used"), [("dsm.tif", False), ("dsm_m.tif", True)])
def test_a_low_crop_at_sea_level_needs_its_unit_stated(tmp_path, name, is_used):
    write_tiff(tmp_path / "ortho.tif", SOUND_PICTURES["orchard"])
    write_tiff(tmp_path / name, NDVI)
    assert (opened(tmp_path).surface is not None) == is_used
