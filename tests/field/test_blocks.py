import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from made_survey import make_survey, with_units

from survey.core.shapes import moved_shapes
from survey.field.totals.hot_spots import find_hot_spots
from survey.field.totals.incidence import HeldOutCalls, incidence

BY_MODEL = {"unfamiliar": False, "judged_by": "model"}


def sums(survey):
    return survey.blocks.set_index("block")


def test_blocks_add_up_to_the_field():
    survey = make_survey()
    plants, blocks = survey.plants, sums(survey)
    assert list(blocks.index) == ["west", "east"]
    assert (blocks["plants"] + blocks["gaps"]).tolist() == [200, 200]
    west = plants[plants["block"] == "west"]
    assert blocks.loc["west", "plants_per_ha"] == pytest.approx(len(west) / 0.72, rel=1e-3)
    assert blocks.loc["west", "canopy_cover"] == pytest.approx(west["area_m2"].sum() / 7200, rel=1e-3)
    assert blocks.loc["west", "mean_ndvi"] == pytest.approx(west["ndvi"].mean())
    assert blocks.loc["west", "incidence"] == pytest.approx(west["disease_probability"][~west["unfamiliar"]].mean())
    assert blocks.loc["west", "incidence_low"] > blocks.loc["east", "incidence_high"]


def test_plots_that_are_empty_unflown_split_or_smaller_than_a_crown():
    survey = make_survey(8)
    boxes = {
        "inside a crown": (5, 5, 7, 7),
        "bare": (11.5, 0, 12.5, 9),
        "unflown": (200, 0, 210, 9),
        "half": (90, 0, 102, 1),
    }
    shapes = shapely.box(*np.array([*boxes.values(), (23.5, 0, 24.5, 9)]).T)
    plots = gpd.GeoDataFrame(
        {"block": [*boxes, "bare"]},
        geometry=moved_shapes(shapes, survey.units.grid.transform),
        crs=survey.units.grid.crs,
    )
    blocks = sums(
        with_units(
            survey,
            blocks=plots,
            table=survey.plants[:1].assign(block="inside a crown"),
            outlines=survey.units.outlines[:1],
        )
    )
    assert blocks["plants"].tolist() == [1, 0, 0, 0]
    assert blocks["canopy_cover"].tolist() == pytest.approx([1, 0, np.nan, 0], nan_ok=True)
    assert (blocks["flown_ha"] / blocks["area_ha"]).tolist() == pytest.approx([1, 1, 0, 0.5], abs=1e-3)
    assert blocks.loc["bare", "area_ha"] == pytest.approx(18 * 0.25 / 1e4, rel=1e-2)
    assert blocks.loc["bare":, ["incidence", "incidence_low", "incidence_high", "mean_ndvi"]].isna().all().all()


@pytest.mark.parametrize("sensitivity, specificity", [(0.99, 0.995), (0.9, 0.95), (0.7, 0.85)])
def test_intervals_cover_the_truth_even_when_the_model_is_overconfident(sensitivity, specificity):
    random = np.random.default_rng(1)
    sizes, shares = np.repeat([20, 200, 2000], 3), np.tile([0.01, 0.1, 0.4], 3)
    group = np.repeat(np.arange(9), sizes)
    covered = []
    for _ in range(80):
        caught, cleared = random.binomial(20, sensitivity), random.binomial(40, specificity)
        is_sick = random.random(len(group)) < shares[group]
        flagged = random.random(len(group)) < np.where(is_sick, sensitivity, 1 - specificity)
        plants = pd.DataFrame({"disease_probability": np.where(flagged, 0.999, 0.001), **BY_MODEL})
        table = incidence(plants, group, 9, HeldOutCalls(caught, 20 - caught, 40 - cleared, cleared))
        truth = np.bincount(group, is_sick) / sizes
        covered.append((table["incidence_low"] <= truth + 1e-9) & (truth - 1e-9 <= table["incidence_high"]))
        assert table["incidence"].between(table["incidence_low"], table["incidence_high"]).all()
    assert np.mean(covered) >= 0.94


def test_intervals_narrow_with_more_labels_and_widen_for_unfamiliar_plants():
    plants = pd.DataFrame({"disease_probability": np.repeat([0.99, 0.001], [100, 900]), **BY_MODEL})

    def width(plants, labels):
        row = incidence(plants, np.zeros(1000, int), 1, HeldOutCalls(labels, 0, 0, labels)).iloc[0]
        return row["incidence_high"] - row["incidence_low"]

    assert width(plants, 500) < 0.02 < width(plants, 20)
    assert width(plants.assign(unfamiliar=plants.index >= 900), 500) > 0.1


def test_a_patch_is_a_hot_spot_and_scatter_is_not():
    xy_m = np.mgrid[:50, :50].reshape(2, -1).T * 6.0
    scatter = np.random.default_rng(0).random(len(xy_m)) < 0.05
    patch = np.hypot(*(xy_m - (120, 180)).T) < 19
    assert find_hot_spots(xy_m, scatter, 8) == []
    (spot,) = find_hot_spots(xy_m, scatter | patch, 8)
    assert set(np.flatnonzero(patch)) <= set(spot.members) and patch[spot.middle]


def test_conditions_are_counted_by_block():
    survey = make_survey(8)
    conditions = np.full(len(survey.plants), "normal", object)
    west, east = (np.flatnonzero(survey.plants["block"] == name) for name in ("west", "east"))
    conditions[west[:3]], conditions[west[3]], conditions[east[:2]] = "small", "yellow", "dead"
    survey = with_units(survey, table=survey.plants.assign(condition=conditions))
    assert sums(survey)[["small", "yellow", "dead"]].to_numpy().tolist() == [[3, 1, 0], [0, 0, 2]]
    assert [survey.counts[name] for name in ("small", "yellow", "dead")] == [3, 1, 2]
