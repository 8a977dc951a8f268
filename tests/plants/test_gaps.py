import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

from survey.plants.gaps import find_gaps
from survey.simulate.field import Field, FieldSpec

EVERYWHERE = shapely.box(-1000, -1000, 1000, 1000)
GRID = np.mgrid[0:100:5, 0:100:5].reshape(2, -1).T.astype(float)


@pytest.mark.parametrize(
    ("crop", "pattern"),
    [("palm", "triangular"), ("palm", "curved"), ("tree", "square"), ("tree", "rows"), ("row", "rows")],
)
def test_missing_plants_are_found_once_each(crop, pattern):
    field = Field(FieldSpec(crop, pattern=pattern, missing=0.1, row_angle_deg=33).holding(1200))
    found = find_gaps(field.plants[["x_m", "y_m"]].to_numpy(), crop, field.spec.diameter_m, EVERYWHERE)
    hits = (KDTree(found).query(field.gaps[["x_m", "y_m"]])[0] < 0.5 * field.spec.step_m).sum()
    assert hits >= 0.85 * len(field.gaps)
    assert hits >= 0.97 * len(found)


def test_weeds_between_rows_make_no_rows_of_their_own():
    field = Field(FieldSpec("row", missing=0).holding(1000))
    weeds = np.random.default_rng(0).uniform(0, field.spec.width_m, (100, 2))
    assert len(find_gaps(np.vstack([field.plants[["x_m", "y_m"]], weeds]), "row", 0.08, EVERYWHERE)) < 10


def test_a_cleared_patch_is_gaps_but_a_road_is_not():
    patch = (abs(GRID - (25, 25)) <= 5).all(1)
    found = find_gaps(GRID[~patch & (GRID[:, 0] != 70)], "tree", 4, EVERYWHERE)
    assert sorted(found.round(6).tolist()) == sorted(GRID[patch].tolist())


def test_ground_that_was_not_flown_has_no_gaps():
    standing = GRID[(GRID != (50, 50)).any(1)]
    assert len(find_gaps(standing, "tree", 4, EVERYWHERE)) == 1
    assert len(find_gaps(standing, "tree", 4, EVERYWHERE - shapely.box(48, 48, 52, 52))) == 0


@pytest.mark.parametrize("plants", [GRID, GRID[:0], GRID[:3], GRID[:20], np.zeros((30, 2))])
def test_a_full_planting_or_too_few_plants_have_none(plants):
    assert find_gaps(plants, "tree", 4, EVERYWHERE).shape == (0, 2)


def test_plants_in_no_order_have_next_to_none():
    assert len(find_gaps(np.random.default_rng(0).uniform(0, 300, (2000, 2)), "tree", 4, EVERYWHERE)) < 20
