from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine

from survey.core.grid import Grid
from survey.plants.detection.centres import Candidates, Trait
from survey.plants.detection.confirm import confirm_plants, doubt_about
from survey.plants.detection.plan import Doubt

GRID = Grid(400, 400, Affine(0.25, 0, 500_000, 0, -0.25, 330_000), "EPSG:32647")
GREEN = {Trait.GREEN: 1.0, Trait.YELLOW: 1.0}
BROWN = {Trait.GREEN: -0.6, Trait.BRIGHTNESS: 0.7}
ODD_ONE, BETWEEN_ROWS = 66, np.array([13.0, 10.0])


def planting(pattern):
    random = np.random.default_rng(0)
    if pattern == "wild":
        return random.uniform(0, 300, (144, 2))
    rows, cols = np.mgrid[:12, :12].reshape(2, -1) * np.array([[26.0], [20.0]])
    if pattern == "curved":
        rows += (cols - 110) ** 2 / 900
    return np.column_stack([rows, cols]) + random.normal(0, 1, (144, 2)) + 20


def tree_plan(is_corrected=True):
    looks = {"finds_single_trees": True, "has_wide_look": True, "network_pixel_m": 0.1}
    return SimpleNamespace(crop="tree", is_corrected=is_corrected, doubt=None, **looks)


def finds(places, scores, radius_m=0.2, traits=None, is_wide=False):
    count = len(places)
    traits = np.zeros((count, len(Trait)), np.float32) if traits is None else traits
    sizes_and_scores = np.full(count, radius_m), np.full(count, scores)
    return Candidates(*np.transpose(places), *sizes_and_scores, traits, np.zeros(count, bool), np.full(count, is_wide))


def is_kept(
    score, traits, shift=0.0, pattern="square", usual_score=0.85, usual=GREEN, is_corrected=True, is_hedge=False
):
    """Whether one odd candidate, `shift` from an empty place, is confirmed. Its neighbours always are."""
    places = planting(pattern)
    places[ODD_ONE] += shift
    scores, all_traits = np.full(144, usual_score), np.zeros((144, len(Trait)), np.float32)
    all_traits[:, list(usual)] = list(usual.values())
    scores[ODD_ONE], all_traits[ODD_ONE] = score, 0
    all_traits[ODD_ONE, list(traits)] = list(traits.values())
    candidates = finds(places, scores, traits=all_traits)
    candidates.is_hedge[ODD_ONE] = is_hedge
    count = len(confirm_plants(candidates, GRID, tree_plan(is_corrected)))
    assert count >= 143
    return count == 144


@pytest.mark.parametrize("pattern", ["square", "curved"])
def test_a_dead_plant_survives_in_the_pattern_and_its_like_between_the_rows_does_not(pattern):
    assert is_kept(0.49, BROWN, pattern=pattern)
    assert not is_kept(0.7, BROWN, BETWEEN_ROWS, pattern)


def test_a_faint_find_needs_both_a_place_and_the_look_of_a_plant():
    assert is_kept(0.47, GREEN)
    assert not is_kept(0.47, GREEN, BETWEEN_ROWS)
    assert not is_kept(0.47, BROWN)


def test_a_sure_plant_needs_no_place_in_the_pattern():
    assert is_kept(0.7, GREEN, BETWEEN_ROWS)
    assert is_kept(0.85, BROWN, pattern="wild")


def test_a_blue_thing_needs_a_higher_score_than_a_brown_one():
    assert not is_kept(0.85, {Trait.YELLOW: -1.1}, pattern="wild")


def test_the_threshold_follows_the_flight():
    assert is_kept(0.47, GREEN, pattern="wild", usual_score=0.55)
    assert not is_kept(0.47, GREEN, pattern="wild", usual_score=0.9)


@pytest.mark.parametrize(("trait", "level"), [(Trait.NDVI, 0.7), (Trait.RELIEF, 2.0)])
def test_a_green_thing_without_infrared_or_height_is_no_tree_where_the_flight_has_them(trait, level):
    tree = GREEN | {trait: level}
    assert is_kept(0.65, GREEN, pattern="wild")
    assert is_kept(0.65, tree, pattern="wild", usual=tree)
    assert not is_kept(0.65, GREEN, pattern="wild", usual=tree)
    assert is_kept(0.65, GREEN, usual=tree)


@pytest.mark.parametrize("pattern", ["square", "wild"])
def test_ground_that_is_lit_from_the_wrong_side_is_no_tree_even_in_the_pattern(pattern):
    tree, ground = GREEN | {Trait.RIM_ACROSS: 0.3}, GREEN | {Trait.RIM_ACROSS: -0.3}
    assert is_kept(0.7, tree, pattern=pattern, usual=tree)
    assert not is_kept(0.7, ground, pattern=pattern, usual=tree)
    assert is_kept(0.7, ground, pattern=pattern)


def test_a_leafless_tree_that_casts_no_shadow_survives_in_the_pattern():
    assert is_kept(0.65, BROWN, usual=GREEN | {Trait.RIM_ACROSS: 0.3})


def test_the_halves_of_a_mosaic_may_each_have_their_own_sun():
    places, traits = planting("square"), np.zeros((144, len(Trait)), np.float32)
    traits[:, Trait.RIM_DOWN] = np.where(np.arange(144) < 72, 0.3, -0.3)
    assert len(confirm_plants(finds(places, 0.7, traits=traits), GRID, tree_plan())) == 144


def test_a_taught_detector_is_taken_at_its_word():
    assert is_kept(0.3, BROWN, BETWEEN_ROWS, is_corrected=False)


def test_a_tree_that_looks_like_a_hedge_is_kept_only_in_the_pattern():
    assert is_kept(0.85, GREEN, is_hedge=True)
    assert not is_kept(0.85, GREEN, BETWEEN_ROWS, is_hedge=True)
    assert not is_kept(0.85, GREEN, pattern="wild", is_hedge=True)


@pytest.mark.parametrize(
    ("score", "wide_score", "radius_m", "count"),
    [(0.6, 0.8, 3.0, 1), (0.6, 0.55, 3.0, 3), (0.6, 0.8, 1.3, 3), (0.75, 0.95, 3.0, 3)],
)
def test_unclear_boughs_give_way_to_a_surer_crown_that_is_large_enough_to_be_seen(score, wide_score, radius_m, count):
    boughs = finds([(46.0, 50.0), (53.0, 47.0), (53.0, 53.0)], score)
    crowns = finds([(50.0, 50.0), (200.0, 200.0)], wide_score, radius_m, is_wide=True)
    assert len(confirm_plants(Candidates.joined([boughs, crowns]), GRID, tree_plan())) == count


@pytest.mark.parametrize(("distance_px", "count"), [(3.0, 144), (9.0, 145)])
def test_a_faint_find_on_the_rim_of_a_surer_crown_is_no_tree(distance_px, count):
    trees = finds(planting("wild"), 0.85, 1.0)
    extra = finds([(trees.rows.max() + distance_px, trees.cols[trees.rows.argmax()])], 0.6, 1.0)
    assert len(confirm_plants(Candidates.joined([trees, extra]), GRID, tree_plan())) == count


@pytest.mark.parametrize(
    ("pattern", "score", "doubt"), [("wild", 0.6, Doubt.UNCLEAR_CROWNS), ("wild", 0.85, None), ("square", 0.6, None)]
)
def test_faint_trees_in_no_pattern_are_doubted(pattern, score, doubt):
    assert doubt_about(finds(planting(pattern), score), GRID, tree_plan()) is doubt


@pytest.mark.parametrize(
    ("traits", "score", "count"),
    [(BROWN, 0.76, 144), (BROWN, 0.85, 145), (BROWN | {Trait.YELLOW: 1.5}, 0.76, 145), (GREEN, 0.6, 145)],
)
def test_a_brown_thing_far_from_the_palms_must_be_a_plain_palm(traits, score, count):
    all_traits = np.zeros((145, len(Trait)), np.float32)
    all_traits[:-1, list(GREEN)], all_traits[-1, list(traits)] = list(GREEN.values()), list(traits.values())
    candidates = finds([*planting("wild"), (399, 399)], [*[0.85] * 144, score], traits=all_traits)
    plan = SimpleNamespace(crop="palm", is_corrected=True, finds_single_trees=False, has_wide_look=False)
    assert len(confirm_plants(candidates, GRID, plan)) == count
