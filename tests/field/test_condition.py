"""Conditions from pixels: simulated fields with known centres, painted and lit in the ways that could mislead."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from known_field import KnownField
from plain_fields import MemoryScene

from survey.field.anomaly import IN_FLOWER, UNUSUAL, judge_plants
from survey.simulate.field import FieldSpec

HEALTHY = {"yellow": 0, "dead": 0, "missing": 0}
# Blue, green and red, as a picture's bands are.
YELLOWING, SKY_LIGHT = np.array([1.0, 1.2, 1.5]), np.array([0.75, 0.66, 0.58])


def judged(known, **columns):
    """The field's truth, with what is made of each plant."""
    crowns, bands = known.crowns(), known.scene.bands
    pixels = known.scene.read(crowns.window).reflectance()[:, crowns.lit]
    spectra = pd.DataFrame(pixels.T).groupby(crowns.labels[crowns.lit]).mean().to_numpy()
    table = known.truth.assign(diameter_m=2 * crowns.outlines_m.mean(1), block="a", **crowns.traits).assign(**columns)
    return table.assign(**judge_plants(table, spectra, bands, known.plan.crop))


def picture_of(known):
    """(rows, cols, blue green red), from 0 to 1."""
    return np.ascontiguousarray(known.scene.read(known.scene.grid.window).reflectance().transpose(1, 2, 0))


def show(known, picture, valid=None):
    stored = (255 * picture).clip(0, 255).round().astype(np.uint8).transpose(2, 0, 1)
    valid = np.ones(picture.shape[:2], bool) if valid is None else valid
    known.scene = MemoryScene(stored, valid, known.scene.grid, known.scene.bands)


def pixel_of(known, plant):
    return round(known.centres.cols[plant]), round(known.centres.rows[plant])


def radii_from(known, plant):
    """Each pixel's distance from a plant, in its radii."""
    (rows, cols), (col, row) = np.indices(known.scene.grid.window.shape), pixel_of(known, plant)
    return np.hypot(rows - row, cols - col) * known.pixel_m / known.truth["radius_m"][plant]


def called(plants, condition):
    return plants.index[plants["condition"] == condition].tolist()


@pytest.mark.parametrize(
    ("crop", "pixel_m", "wavelengths_nm"),
    [
        ("palm", 0.2, None),
        ("tree", 0.15, None),
        ("tree", 0.15, (475.0, 560.0, 668.0, 842.0)),
        ("tree", 0.15, (550.0, 660.0, 790.0)),
        ("tree", 0.15, (660.0, 850.0)),
    ],
)
def test_yellow_and_dead_plants_are_told_apart_with_any_camera_and_the_dead_rank_first(crop, pixel_m, wavelengths_nm):
    spec = FieldSpec(crop, yellow=0.08, dead=0.08, cloud=0.4).holding(100)
    plants = judged(KnownField(spec, pixel_m, wavelengths_nm))
    expected = plants["state"].replace({"healthy": "normal", "infected": "normal"})
    right = (plants["condition"].replace("small", "normal") == expected).groupby(expected).mean()
    assert right["normal"] > 0.98 and right["yellow"] > 0.8 and right["dead"] > 0.8, right
    is_dead = plants["condition"] == "dead"
    assert plants["anomaly"][is_dead].min() > plants["anomaly"][~is_dead].max()
    assert plants["anomaly_reason"][is_dead].str.startswith("looks dead").all()


def test_a_brown_seedling_is_dead_only_if_it_is_too_large_for_straw():
    known = KnownField(FieldSpec("row", yellow=0.08, dead=0.08).holding(100), 0.004)
    is_dead, is_yellow = (known.truth["state"] == state for state in ("dead", "yellow"))
    full_size, wisps = (judged(known, diameter_m=np.where(is_dead, size_m, 0.06)) for size_m in (0.06, 0.03))
    assert (full_size["condition"][is_dead] == "dead").mean() > 0.8
    assert (full_size["condition"][is_yellow] == "yellow").mean() > 0.8
    assert called(wisps, "dead") == []


@pytest.mark.parametrize("balance", [(1, 1, 1), (0.9, 1, 1.08), (1.1, 1, 0.92)])
def test_the_middle_of_a_yellow_patch_is_yellow_at_any_white_balance(balance):
    known = KnownField(FieldSpec("tree", **HEALTHY).holding(200), 0.2)
    picture, reach_m = picture_of(known), 0.55 * known.truth[["x_m", "y_m"]].max()
    patch = np.flatnonzero((known.truth[["x_m", "y_m"]] < reach_m).all(axis=1))
    crowns = known.crowns(patch)
    rows, cols = np.nonzero(crowns.labels)
    picture[rows + crowns.window.row, cols + crowns.window.col] *= YELLOWING
    show(known, picture * balance)
    assert len(patch) > 45
    assert called(judged(known), "yellow") == patch.tolist()


@pytest.mark.parametrize("light", ["a little cloud", "a little sun", "haze"])
def test_light_makes_no_plant_yellow_or_dead(light):
    known = KnownField(FieldSpec("tree", **HEALTHY).holding(200), 0.2)
    picture = picture_of(known)
    across = np.linspace(0, 1, picture.shape[1])[:, None]
    veiled = np.clip((across - (0.25 if light == "a little sun" else 0.7)) / 0.15, 0, 1)
    under = 0.5 * picture + 0.3 if light == "haze" else picture * SKY_LIGHT
    show(known, picture + veiled * (under - picture))
    assert set(judged(known)["condition"]) <= {"normal", "small"}


def test_reflectance_below_zero_in_a_part_of_the_flight_makes_no_suspects_in_the_rest():
    known = KnownField(FieldSpec("tree", infected=0, **HEALTHY).holding(100), 0.2, (475.0, 560.0, 668.0, 842.0))
    reflectance = known.scene.read(known.scene.grid.window).reflectance()
    reflectance[[0, 2], :, : int(0.6 * reflectance.shape[2])] -= 0.07
    known.scene = MemoryScene(reflectance, np.ones(reflectance.shape[1:], bool), known.scene.grid, known.scene.bands)
    plants = judged(known)
    assert plants["anomaly_reason"].str.startswith("not judged").mean() > 0.5
    assert (plants["anomaly"] > UNUSUAL).mean() < 0.05


def test_a_green_palm_with_yellow_frond_tips_is_yellow_and_one_beside_dry_grass_is_not():
    known = KnownField(FieldSpec("palm", **HEALTHY).holding(40), 0.11)
    picture, tipped, beside_grass = picture_of(known), 14, 25
    is_leaf = known.foliage(known.scene.grid.window)
    yellow = np.median(picture[is_leaf], axis=0) * (1.1, 1.5, 2.0)
    picture[is_leaf & (abs(radii_from(known, tipped) - 0.9) < 0.1)] = yellow
    col, row = pixel_of(known, beside_grass)
    picture[row - 20 : row + 20, col + 30 : col + 50] = yellow
    show(known, picture)
    plants = judged(known)
    assert called(plants, "yellow") == [tipped]
    assert plants["anomaly"][tipped] >= UNUSUAL
    without_leaves = judged(known, yellow_leaves=0.0)
    assert called(without_leaves, "yellow") == []


def test_a_palm_with_a_grey_skirt_is_dead_though_its_heart_is_green():
    known = KnownField(FieldSpec("palm", **HEALTHY).holding(40), 0.2)
    picture, dying = picture_of(known), 14
    is_leaf = known.foliage(known.scene.grid.window)
    skirt = is_leaf & (abs(radii_from(known, dying) - 0.75) < 0.3)
    picture[skirt] = 1.5 * picture[skirt][:, 1:2]
    show(known, picture)
    plants = judged(known)
    assert called(plants, "dead") == [dying]
    assert plants["grey_skirt"][dying] > 0.15 > plants["grey_skirt"].drop(dying).max()


def test_bare_grey_trees_are_dead_even_where_most_trees_are():
    known = KnownField(FieldSpec("tree", **HEALTHY).holding(60), 0.2)
    picture, bare = picture_of(known), np.flatnonzero(np.arange(len(known.truth)) % 3)
    crowns = known.crowns(bare)
    rows, cols = np.nonzero(crowns.labels)
    pixels = rows + crowns.window.row, cols + crowns.window.col
    picture[pixels] = 1.2 * picture[pixels][:, 1:2]
    show(known, picture)
    plants = judged(known)
    assert called(plants, "dead") == bare.tolist()
    assert called(plants, "yellow") == []


@pytest.mark.parametrize("petals", [(0.88, 0.9, 0.91), (0.84, 0.8, 0.92), (0.68, 0.55, 0.85)])
@pytest.mark.parametrize("count", [1, 20, 45])
def test_trees_in_flower_are_not_dead_and_a_bare_tree_among_them_is(petals, count):
    known = KnownField(FieldSpec("tree", infected=0, **HEALTHY).holding(60), 0.2)
    picture = picture_of(known)
    bare, *flowering = np.random.default_rng(0).permutation(len(known.truth))[: count + 1].tolist()
    for trees, colour in ((sorted(flowering), petals), ([bare], (0.5, 0.53, 0.55))):
        crowns = known.crowns(np.array(trees))
        rows, cols = np.nonzero(crowns.labels)
        pixels = rows + crowns.window.row, cols + crowns.window.col
        picture[pixels] = np.outer(np.sqrt(picture[pixels][:, 1] / np.quantile(picture[pixels][:, 1], 0.75)), colour)
    show(known, picture)
    plants = judged(known)
    assert called(plants, "dead") == [bare] and called(plants, "yellow") == []
    assert plants.index[plants["anomaly_reason"] == IN_FLOWER].tolist() == sorted(flowering)
    assert (plants["anomaly"][flowering] >= UNUSUAL).sum() == (count == 1)


def test_soil_that_was_taken_for_a_palm_is_not_dead_and_does_not_head_the_list():
    known = KnownField(FieldSpec("palm", yellow=0.1, dead=0.1, missing=0).holding(60), 0.2)
    bare, weak = known.truth.index[known.truth["state"] == "healthy"][20], known.truth["state"].eq("dead").idxmax()
    picture = picture_of(known)
    cv2.circle(picture, pixel_of(known, bare), 24, (0.36, 0.44, 0.52), -1)
    show(known, picture + np.random.default_rng(0).normal(0, 0.02, (*picture.shape[:2], 1)))
    scores = np.where(known.truth.index == weak, 0.5, 0.9)
    plants = judged(known, detection_score=scores)
    assert not {"yellow", "dead"} & set(plants["condition"][[bare, weak]])
    assert plants["anomaly_reason"][[bare, weak]].str.endswith("may be no plant").all()
    assert plants["anomaly"][[bare, weak]].max() < plants["anomaly"][called(plants, "yellow")].median()
    assert judged(known, detection_score=scores, height_m=8.0)["condition"][weak] == "dead"
    fronded = judged(known, detection_score=scores, ribs=plants["ribs"].mask(plants.index == weak, 0.2))
    assert fronded["condition"][weak] == "dead"


def test_small_is_judged_against_the_planting_around_a_plant():
    known = KnownField(FieldSpec("tree", **HEALTHY).holding(200), 0.2)
    is_young = known.truth["x_m"] > known.truth["x_m"].median() + 1
    places = known.truth[["x_m", "y_m"]]
    replant, runt = (
        (places - places.max() * np.array([share, 0.5])).abs().sum(axis=1).idxmin() for share in (0.2, 0.8)
    )
    diameters_m = np.where(is_young, 2.0, 5.0)
    diameters_m[[replant, runt]] = 2.0, 1.0
    for blocks in ("a", np.where(is_young, "young", "mature")):
        assert called(judged(known, diameter_m=diameters_m, block=blocks), "small") == sorted([replant, runt])


def test_a_crown_that_the_edge_of_the_flight_cuts_is_not_small():
    known = KnownField(FieldSpec("tree", size_spread=0.03, **HEALTHY).holding(100), 0.2)
    picture, cut = picture_of(known), 45
    col, row = pixel_of(known, cut)
    valid = np.ones(picture.shape[:2], bool)
    valid[row - 14 : row + 14, col + 2 : col + 14] = valid[row + 2 : row + 14, col - 14 : col + 14] = False
    show(known, picture, valid)
    plants = judged(known)
    assert plants["diameter_m"][cut] < 0.7 * plants["diameter_m"].median()
    assert called(plants, "small") == []


@pytest.mark.parametrize("count", [1, 3, 5])
def test_a_few_plants_with_nothing_measured_are_normal(count):
    known = KnownField(replace(FieldSpec("tree", **HEALTHY).holding(12), size_spread=0), 0.2)
    known.truth, known.centres = known.truth[:count], known.centres[np.arange(count)]
    unknown = dict.fromkeys(("leaf_red", "leaf_green", "leaf_blue", "ribs", "ground_yellowness"), np.nan)
    assert judged(known, **unknown)["condition"].tolist() == ["normal"] * count
