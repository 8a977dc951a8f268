import pickle
from dataclasses import replace

import numpy as np
import pytest
from plain_fields import KNOTS_NM, SPECTRA, VISIBLE, plain_field, scene_of

from survey.core.bands import RGB, Bands
from survey.core.errors import InputError
from survey.core.grid import Window
from survey.core.settings import Settings
from survey.plants.detection.centres import Candidates, Trait
from survey.plants.detection.confirm import confirm_plants
from survey.plants.detection.find import find_candidates
from survey.plants.detection.plan import Doubt, plan_plants
from survey.plants.detection.stands import Stand, tree_size_m
from survey.plants.teaching.held_out import pair_nearest
from survey.simulate.field import Field, FieldSpec


def detect(scene, surface=None, **settings):
    plan = plan_plants(scene, surface, Settings(**settings))
    return plan, confirm_plants(find_candidates(scene, surface, scene.grid.window, plan), scene.grid, plan)


def paired(centres, places, tolerance_px):
    """F1, and {true index: found index}."""
    pairs = pair_nearest(np.column_stack([centres.rows, centres.cols]), places[:, :2], tolerance_px)
    return 2 * len(pairs) / (len(centres) + len(places)), pairs


@pytest.mark.parametrize(
    ("field", "crop"),
    [
        ({}, "tree"),
        ({"ground": "grass"}, "tree"),
        ({"size_m": 3, "pixel_m": 0.4}, "tree"),
        ({"size_m": 14, "pixel_m": 0.4}, "tree"),
        ({"spacing": 1.0}, "tree"),
        ({"size_m": 0.3, "pixel_m": 0.015}, "row"),
        ({"pixel_m": (0.15, 0.24)}, "tree"),
        ({"size_m": 8, "pixel_m": 0.2, "spokes": 12}, "palm"),
        ({"bands": Bands((560.0, 660.0, 735.0, 790.0))}, "tree"),
        ({"bands": Bands((1000.0, 1080.0, 1500.0, 1650.0))}, "tree"),
    ],
    ids=str,
)
def test_plain_shapes_are_found_without_settings(field, crop):
    scene, plants, sick = plain_field(**field)
    plan, centres = detect(scene)
    f1, pairs = paired(centres, plants, 2.5)
    assert f1 >= 0.98
    assert np.isin(np.flatnonzero(sick), list(pairs)).mean() >= 0.9
    assert (plan.crop, plan.doubt) == (crop, None)
    assert plan.plant_size_m == pytest.approx(field.get("size_m", 4), rel=0.2)


def test_bare_ground_between_touching_crowns_is_no_plant():
    places = np.mgrid[35:350:50, 35:350:50].reshape(2, -1).T + np.random.default_rng(0).normal(0, 1.5, (49, 2))
    rows, cols = np.mgrid[:370, :370]
    is_crown = np.any([np.hypot(rows - row, cols - col) < 25 for row, col in places], axis=0)
    picture = np.where(is_crown, np.uint8([80, 130, 80])[:, None, None], np.uint8([135, 150, 160])[:, None, None])
    _, centres = detect(scene_of(picture, 0.1, RGB))
    assert paired(centres, places, 8)[0] >= 0.97


def test_finds_carry_the_near_infrared_of_their_own_crowns():
    scene, plants, sick = plain_field(bands=Bands((560.0, 670.0, 735.0, 800.0)))
    _, centres = detect(scene)
    pairs = paired(centres, plants, 2.5)[1]
    ndvi = centres.traits[list(pairs.values()), Trait.NDVI]
    assert ndvi[~sick[list(pairs)]] == pytest.approx(0.85, abs=0.03)
    assert ndvi[sick[list(pairs)]].max() < 0.5


def test_discs_count_as_palms_when_the_user_says_so():
    scene, plants, _ = plain_field(size_m=7, pixel_m=0.3)
    plan, centres = detect(scene, crop="palm", plant_size_m=7)
    assert paired(centres, plants, 1.5)[0] >= 0.98
    assert (plan.crop, plan.plant_size_m) == ("palm", 7)


def test_radii_follow_palms_of_very_different_ages():
    scene, plants, _ = plain_field(size_m=11, pixel_m=0.15, spokes=14, side=5, spacing=1.0, sizes=(0.25, 1))
    _, centres = detect(scene, crop="palm")
    f1, pairs = paired(centres, plants, 4)
    assert f1 >= 0.95
    assert centres.radii_m[list(pairs.values())] == pytest.approx(plants[list(pairs), 2], rel=0.25)


@pytest.mark.parametrize(("crop", "least_f1"), [("palm", 0.98), ("tree", 0.98), ("row", 0.9)])
def test_simulated_fields_under_cloud(crop, least_f1):
    spec = FieldSpec(crop, cloud=0.4, yellow=0.05, dead=0.01 if crop == "row" else 0.05).holding(100)
    field, pixel_m = Field(spec), spec.diameter_m / 28
    plan, centres = detect(scene_of(field.picture(field.grid(pixel_m).window, pixel_m)[::-1], pixel_m, RGB))
    assert plan.crop == crop
    assert paired(centres, field.plants[["y_m", "x_m"]].to_numpy() / pixel_m, 9)[0] >= least_f1


def test_a_surface_model_shows_trees_as_green_as_their_grass():
    scene, plants, _ = plain_field(side=5)
    rows, cols = np.indices(scene.valid.shape) + 0.5
    domes = [3 * np.sqrt(np.clip(1 - ((rows - row) ** 2 + (cols - col) ** 2) / 100, 0, 1)) for row, col, _ in plants]
    surface = scene_of((np.max(domes, axis=0) + 80 + 0.02 * cols)[None].astype(np.float32), 0.2, Bands((1.0,)))
    scene.values[:] = np.array([0.05, 0.13, 0.06])[:, None, None] * np.random.default_rng(0).normal(1, 0.05, rows.shape)
    assert paired(detect(scene, surface)[1], plants, 3)[0] >= 0.95
    assert len(detect(scene)[1]) == 0


def closed_rows(angle):
    rows, cols = np.indices((300, 300)) * 0.025
    random = np.random.default_rng(0)
    is_leaf = abs((rows * np.cos(angle) + cols * np.sin(angle)) % 1.0 - 0.5) < random.normal(0.22, 0.03, rows.shape)
    leaf, soil = (
        np.interp(VISIBLE.wavelengths_nm, KNOTS_NM, SPECTRA[name])[:, None, None] for name in ("healthy", "soil")
    )
    return scene_of(
        (np.where(is_leaf, leaf, soil) * random.normal(1, 0.2, rows.shape)).astype(np.float32), 0.025
    ), is_leaf


@pytest.mark.parametrize("angle", [0, 0.8, 1.4])
def test_closed_rows_are_cut_into_lengths(angle):
    scene, is_leaf = closed_rows(angle)
    plan, centres = detect(scene)
    assert plan.crop == "row"
    assert plan.doubt is Doubt.CLOSED_ROWS
    assert is_leaf[centres.rows.astype(int), centres.cols.astype(int)].mean() > 0.95
    row_length_m = 7.5**2
    assert 0.35 < row_length_m / len(centres) < 0.9


def test_rows_that_have_met_are_still_covered():
    scene, is_leaf = closed_rows(0)
    leaves = scene.values[:, is_leaf]
    scene.values[:, 90:210, 90:210] = leaves[:, : 120 * 120].reshape(3, 120, 120)
    plan, centres = detect(scene)
    covered_m2 = Window(100, 100, 100, 100).contains(centres.rows, centres.cols).sum() * plan.plant_size_m**2
    assert covered_m2 == pytest.approx(2.5**2, rel=0.4)


@pytest.mark.parametrize("ground", ["soil", "grass", "water"])
@pytest.mark.parametrize("crop", [None, "palm", "row"])
def test_nothing_is_found_on_bare_ground_or_at_its_masked_edges(ground, crop):
    scene, _, _ = plain_field(ground=ground, side=5, sizes=(0, 0))
    rows, cols = np.indices(scene.valid.shape)
    scene.valid &= (rows + cols > 90) & (np.hypot(rows - 100, cols - 100) > 10)
    scene.values[:, ~scene.valid] = np.nan
    plan, centres = detect(scene, crop=crop)
    assert len(centres) == 0
    assert plan.doubt is Doubt.FEW_CLEAR_PLANTS


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (200, 200)])
def test_tiny_and_empty_flights_have_no_plants(shape):
    scene = scene_of(np.full((3, *shape), 0.2, np.float32), 0.1)
    scene.valid[:] = shape != (200, 200)
    assert len(detect(scene)[1]) == 0


def test_a_small_planting_is_found_in_a_wide_empty_mosaic():
    planting, plants, _ = plain_field(side=5)
    scene = scene_of(np.zeros((3, 2400, 2400), np.float32), 0.2)
    scene.valid[:] = False
    corner = Window(1790, 480, *planting.valid.shape).within(scene.grid.window)
    scene.values[:, *corner], scene.valid[corner] = planting.values, True
    plan = plan_plants(scene, None, Settings())
    centres = confirm_plants(find_candidates(scene, None, Window(1700, 400, 400, 400), plan), scene.grid, plan)
    assert paired(centres, plants + np.array([1790, 480, 0]), 1.5)[0] == 1


@pytest.mark.parametrize("case", ["masked", "coarse", "closed", "surface", "infrared", "two looks"])
def test_any_tiling_gives_the_same_centres(case):
    scene = (
        closed_rows(0.5)[0] if case == "closed" else plain_field(pixel_m=0.35 if case == "coarse" else (0.12, 0.1))[0]
    )
    if case == "infrared":
        scene = plain_field(bands=Bands((560.0, 660.0, 735.0, 790.0)))[0]
    if case == "closed":
        scene.values[1, 90:210, 90:210], scene.values[::2, 90:210, 90:210] = 0.11, 0.04
    if case == "masked":
        scene.valid[130:150] = False
    surface = replace(scene, values=3 - 20 * scene.values[2:], bands=Bands((1.0,))) if case == "surface" else None
    plan, whole = detect(scene, surface)
    if case == "two looks":
        plan = replace(plan, has_wide_look=True, network_pixel_m=plan.network_pixel_m / 2)
        candidates = find_candidates(scene, None, scene.grid.window, plan)
        whole = confirm_plants(candidates, scene.grid, plan)
        assert candidates.is_wide.sum() > 30
    plan = pickle.loads(pickle.dumps(plan))
    parts = [find_candidates(scene, surface, tile, plan) for tile in scene.grid.window.split(47, 101)]
    tiled = confirm_plants(Candidates.joined(parts), scene.grid, plan)
    assert len(whole) > 30
    for name in ("rows", "cols", "radii_m", "scores", "traits"):
        np.testing.assert_allclose(getattr(tiled, name), getattr(whole, name), rtol=0, atol=1e-9)


def test_a_plant_size_below_the_resolution_is_refused():
    with pytest.raises(InputError, match="cannot be told apart"):
        detect(plain_field(side=2)[0], plant_size_m=0.04)


@pytest.mark.parametrize(
    ("seen_m", "sureness", "size_m"), [(2.0, 0.7, 2.0), (2.0, 0.2, 3.2), (4.0, 0.2, 4.5), (10.0, 0.2, 8.0)]
)
def test_only_an_unsure_size_is_drawn_towards_a_common_tree(seen_m, sureness, size_m):
    assert tree_size_m(Stand(size_m=seen_m, sureness=sureness)) == pytest.approx(size_m)


def test_white_balance_moves_no_palm():
    scene, _, _ = plain_field(size_m=8, pixel_m=0.2, spokes=12)
    image = scene.read(scene.grid.window).reflectance()
    found = []
    for gains in ((1, 1, 1), (0.92, 1, 1.08)):
        plan, centres = detect(scene_of(image * np.float32(gains)[:, None, None], 0.2, scene.bands))
        assert plan.crop == "palm"
        found.append(np.column_stack([centres.rows, centres.cols, centres.radii_m]))
    assert found[1] == pytest.approx(found[0], abs=0.03)
