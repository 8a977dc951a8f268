import cv2
import numpy as np
import pytest
import rasterio
import shapely

from survey.core.bands import RGB
from survey.core.grid import Window
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.plants.areas.canopy import find_canopy, find_rows_in_grass
from survey.plants.areas.cell_map import CellMap
from survey.plants.areas.cells import with_dead_patches
from survey.plants.areas.choose import why_cells
from survey.plants.areas.dry_leaves import DryLeaves
from survey.plants.areas.first_look import CanopySample
from survey.plants.areas.leaves import find_leaves
from survey.plants.areas.straw import with_straw
from survey.plants.detection.plan import plan_plants
from survey.scene.base import Patch
from survey.scene.open import open_flight


@pytest.mark.parametrize(
    ("colour", "is_leaf"),
    [
        ((70, 120, 50), True),
        ((210, 175, 40), True),
        ((25, 45, 20), True),
        ((200, 170, 140), False),
        ((215, 120, 110), False),
        ((220, 195, 150), False),
        ((35, 38, 48), False),
        ((3, 6, 2), False),
    ],
    ids=["green", "yellow", "shaded leaf", "soil", "red soil", "straw", "shadow", "black"],
)
def test_leaves_are_green_or_yellow(colour, is_leaf):
    stored = np.array(colour[::-1], np.uint8).reshape(3, 1, 1)
    patch = Patch(stored, np.ones((1, 1), bool), np.full(3, 1 / 255, np.float32), np.zeros(3, np.float32))
    assert find_leaves(patch, RGB).is_leaf[0, 0] == is_leaf


@pytest.mark.parametrize(
    ("soil", "other", "is_dry"),
    [
        ((180, 150, 115), (195, 140, 75), True),
        ((200, 115, 100), (150, 110, 65), True),
        ((195, 140, 75), (195, 140, 75), False),
        ((180, 150, 115), (120, 98, 72), False),
        ((130, 125, 120), (220, 195, 150), False),
        ((180, 150, 115), (160, 140, 98), False),
        ((180, 150, 115), (50, 38, 22), False),
    ],
    ids=["orange", "brown on red soil", "ochre soil", "wet soil", "straw", "soil with seedlings", "shadow"],
)
def test_dry_leaves_are_told_from_the_flights_own_soil(tmp_path, soil, other, is_dry):
    picture = np.repeat([soil, other, (70, 120, 50)], 40, axis=0).T[..., None].repeat(120, axis=2)
    place = rasterio.Affine(0.05, 0, 7e5, 0, -0.05, 3e5)
    with rasterio.open(tmp_path / "field.tif", "w", "GTiff", 120, 120, 3, "EPSG:32647", place, "uint8") as file:
        file.write(picture.astype(np.uint8))
    scene = open_flight(tmp_path / "field.tif", Settings(), Notes()).scene
    canopy, dry = find_canopy(scene, scene.grid.window, DryLeaves.of(scene))
    assert canopy.is_leaf[::40, 0].tolist() == [False, is_dry, True]
    assert dry[::40, 0].tolist() == [False, is_dry, False]


@pytest.mark.parametrize(
    ("soil", "inside", "is_crop"),
    [
        ((110, 95, 85), (190, 183, 170), True),
        ((170, 160, 150), (175, 155, 118), True),
        ((110, 95, 85), (220, 222, 225), False),
        ((190, 183, 170), (190, 183, 170), False),
        ((0, 0, 1), (180, 150, 115), False),
    ],
    ids=["bleached", "tan", "plastic", "residue everywhere", "no soil shows"],
)
def test_straw_in_plots_is_told_from_the_soil_between_them(tmp_path, soil, inside, is_crop):
    picture = np.tile(np.reshape(soil, (3, 1, 1)), (120, 200))
    picture[:, 20:100, 20:60], picture[:, 20:100, 80:120] = np.reshape([inside, (70, 120, 50)], (2, 3, 1, 1))
    place = rasterio.Affine(0.05, 0, 7e5, 0, -0.05, 3e5)
    with rasterio.open(tmp_path / "trial.tif", "w", "GTiff", 200, 120, 3, "EPSG:32647", place, "uint8") as file:
        file.write(picture.astype(np.uint8))
    scene = open_flight(tmp_path / "trial.tif", Settings(), Notes()).scene
    plots = np.array([shapely.box(*place @ (west, 20), *place @ (west + 40, 100)) for west in (20, 80, 140)])
    canopy, _ = find_canopy(scene, scene.grid.window, with_straw(DryLeaves.of(scene), scene, plots))
    assert canopy.is_leaf[60, [40, 100, 160]].tolist() == [is_crop, True, False]


def test_near_infrared_tells_dry_leaves_from_yellow_soil(tmp_path):
    soil, ochre, dry = (0.1, 0.15, 0.2, 0.26), (0.06, 0.15, 0.22, 0.26), (0.07, 0.12, 0.19, 0.34)
    cube = np.repeat([soil, ochre, dry], 40, axis=0).T[..., None].repeat(120, axis=2)
    place = rasterio.Affine(0.05, 0, 7e5, 0, -0.05, 3e5)
    with rasterio.open(tmp_path / "field.tif", "w", "GTiff", 120, 120, 4, "EPSG:32647", place, "float32") as file:
        file.write(cube)
        file.descriptions = ["475 nm", "560 nm", "668 nm", "842 nm"]
    scene = open_flight(tmp_path / "field.tif", Settings(), Notes()).scene
    assert find_canopy(scene, scene.grid.window, DryLeaves.of(scene))[1][::40, 0].tolist() == [False, False, True]


def green_field(folder, is_rough):
    """All of one colour, with coarse leaves where `is_rough` and fine ones elsewhere."""
    noise = np.random.default_rng(0).normal(size=is_rough.shape)
    coarse = cv2.GaussianBlur(noise, (0, 0), 1.5)
    light = 1 + np.where(is_rough, 0.3 * coarse / coarse.std(), 0.15 * noise)
    place = rasterio.Affine(0.025, 0, 7e5, 0, -0.025, 3e5)
    with rasterio.open(folder / "field.tif", "w", "GTiff", 600, 600, 3, "EPSG:32647", place, "uint8") as picture:
        picture.write((np.reshape((90, 130, 50), (3, 1, 1)) * light).clip(1, 254).astype(np.uint8))
    return open_flight(folder / "field.tif", Settings(), Notes()).scene


def test_grass_between_slanted_rows_is_left_out_alike_in_any_window(tmp_path):
    rows, cols = np.mgrid[:600, :600]
    is_row = (0.5 * rows + 0.866 * cols) % 110 < 35
    scene = green_field(tmp_path, is_row)
    alleys = CanopySample(scene).alleys
    assert alleys.spacing_m == pytest.approx(2.75, abs=0.15)
    canopy = find_rows_in_grass(scene, scene.grid.window, alleys).is_leaf
    assert canopy[is_row].mean() > 0.8
    assert canopy[~is_row].mean() < 0.05
    part = Window(211, 97, 60, 300)
    assert (find_rows_in_grass(scene, part, alleys).is_leaf == canopy[part.within(scene.grid.window)]).all()


@pytest.mark.parametrize("is_rough", [True, False])
def test_an_even_crop_has_no_alleys(tmp_path, is_rough):
    assert CanopySample(green_field(tmp_path, np.full((600, 600), is_rough))).alleys is None


@pytest.mark.parametrize(
    ("name", "are_cells"),
    [
        ("cases/maize_mid_season", True),
        ("cases/closed_canopy_plot", True),
        ("mosaics/pynomic_lamberton/20180905_Lamberton_clipped.tif", True),
        ("mosaics/pynomic_lamberton/20180914_Lamberton_clipped.tif", True),
        ("mosaics/neon_trees/2018_SJER_3_252000_4107000_image_477.tif", False),
        ("cases/lettuce", False),
        ("cases/peach_orchard", False),
        ("flights/savanna", False),
        ("flights/forest", False),
        ("flights/seedlings", False),
    ],
)
def test_real_flights_get_cells_only_where_the_crop_is_closed_or_ripe(real_data, name, are_cells):
    scene = open_flight(real_data / name, Settings(), Notes()).scene
    assert (why_cells(plan_plants(scene, None, Settings()), CanopySample(scene)) is not None) == are_cells


def test_dead_patches_stay_on_the_map_and_tracks_do_not():
    east, north = np.mgrid[:60, :60].reshape(2, -1)
    is_patch = (np.hypot(east - 15, north - 20) < 6) | (np.hypot(east - 59, north - 30) < 7)
    is_track = (np.abs(east - 35) < 2) | (north < 4)
    kept = with_dead_patches(CellMap(np.column_stack([east, north]) + 700_000, 1), ~is_patch & ~is_track)
    assert kept[is_patch].mean() > 0.97
    assert not kept[is_track].any()
