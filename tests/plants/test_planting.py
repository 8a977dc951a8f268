import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.spatial import KDTree

import survey
from survey.plants.detection.centres import Centres
from survey.plants.planting.flat_ground import is_flat_ground
from survey.plants.planting.read import read_planting
from survey.simulate.field import Field, FieldSpec
from survey.simulate.flight import simulate

EVERYWHERE = shapely.box(-1000, -1000, 1000, 1000)
GRID = np.mgrid[0:100:5, 0:100:5].reshape(2, -1).T.astype(float)
PATTERNS = [("palm", "triangular"), ("palm", "curved"), ("tree", "square"), ("tree", "rows"), ("row", "rows")]
LEAF, GRASS, SOIL = (0.2, 0.35, 0.15), (0.5, 0.6, 0.3), (0.7, 0.6, 0.55)
WEEDS = (0.27, 0.38, 0.12)


def read(xy_m, crop="tree", diameter_m=4.0, ground=EVERYWHERE, block="all", colours=None, cleared_m=None, faint_m=None):
    plants = pd.DataFrame({"x_m": xy_m[:, 0], "y_m": xy_m[:, 1], "diameter_m": diameter_m, "block": block})
    return read_planting(plants, crop, ground, colours, cleared_m, faint_m)


def positions(table, north=1):
    return table[["x_m", "y_m"]].to_numpy(float) * (1, north)


def gaps_of(xy_m, **options):
    return sorted(positions(read(xy_m, **options)[1]).round().tolist())


def imagery(crowns_m, radius_m, background, bare=None):
    """Rough round crowns on smooth ground, with soil inside the polygon `bare`."""

    def colours(places, blur_m=0.0):
        x, y = places.real, places.imag
        is_leaf = KDTree(crowns_m).query(np.stack([x, y], -1))[0] < radius_m
        ground = np.where(shapely.contains_xy(bare, x, y)[..., None], SOIL, background)
        leaves = np.multiply.outer(1 + 0.5 * np.sin(7 * x) * np.sin(9 * y), LEAF)
        return np.moveaxis(np.where(is_leaf[..., None], leaves, ground), -1, 0)

    return colours


@pytest.mark.parametrize("angle_deg", [0, 8, 45, 90, 115])
@pytest.mark.parametrize(("crop", "pattern"), PATTERNS)
def test_rows_places_and_gaps_are_those_of_the_planting(crop, pattern, angle_deg):
    field = Field(FieldSpec(crop, pattern=pattern, missing=0.08, row_angle_deg=angle_deg).holding(1000))
    numbers, gaps = read(positions(field.plants, -1), crop, field.spec.diameter_m)
    assert (numbers["row"] == field.plants["row"]).fillna(False).mean() >= 0.98
    # A row's first places can't be known to be missing.
    shift = field.plants["place"] - numbers["place"]
    assert (shift == shift.groupby(field.plants["row"]).transform("median")).fillna(False).mean() >= 0.98
    distances_m, nearest = KDTree(positions(field.gaps, -1)).query(positions(gaps))
    is_true = distances_m < 0.5 * field.spec.step_m
    assert is_true.sum() >= 0.85 * len(field.gaps) and is_true.mean() >= 0.95
    assert len(set(nearest[is_true])) == is_true.sum()
    assert (gaps["row"] == field.gaps["row"].to_numpy()[nearest])[is_true].all()
    assert not pd.concat([numbers, gaps[["row", "place"]]]).dropna().duplicated().any()


def test_a_grid_has_rows_from_south_to_north_unless_plants_stand_closer_the_other_way():
    numbers, _ = read(GRID * (0.97, 1))
    assert numbers.to_numpy(int).tolist() == (GRID / 5 + 1).tolist()
    numbers, _ = read(GRID * (0.8, 1))
    assert numbers.to_numpy(int).tolist() == np.column_stack([20 - GRID[:, 1] / 5, GRID[:, 0] / 5 + 1]).tolist()


@pytest.mark.parametrize("width", [1, 3, 12])
def test_rows_carry_on_across_a_road_that_has_no_gaps(width):
    field = np.mgrid[0:100:5, 0:150:5].reshape(2, -1).T
    field = field[(field[:, 1] < 50) | (field[:, 1] >= 50 + 5 * width)]
    numbers, gaps = read(field)
    assert numbers.to_numpy(int).tolist() == (field / 5 + 1).tolist()
    assert gaps.empty


def test_terraces_are_followed_round_a_hill():
    terraces = [radius * np.exp(1j * np.arange(0.3, 2.8, 8 / radius)) for radius in range(60, 200, 11)]
    places = np.concatenate(terraces) + np.random.default_rng(0).normal(0, 0.4, (sum(map(len, terraces)), 2)) @ (1, 1j)
    numbers, _ = read(np.column_stack([places.real, places.imag]), "palm")
    true = np.repeat(np.arange(len(terraces), 0, -1), list(map(len, terraces)))
    assert (numbers["row"] == true).fillna(False).mean() >= 0.98


def test_no_row_joins_two_terraces_that_go_right_round_a_hill():
    rings = [radius * np.exp(1j * np.arange(0, 6.2, 8 / radius)) for radius in range(60, 200, 11)]
    numbers, _ = read(np.column_stack([np.concatenate(rings).real, np.concatenate(rings).imag]), "palm")
    radii_m = pd.Series(abs(np.concatenate(rings)).round())
    assert numbers["row"].notna().mean() > 0.95 and radii_m.groupby(numbers["row"]).nunique().max() == 1


def test_each_block_has_its_own_rows():
    wide = np.mgrid[0:96:6, 0:96:4].reshape(2, -1).T
    numbers, _ = read(np.vstack([wide, wide[:, ::-1] + (97, 0)]), block=np.repeat(["west", "east"], len(wide)))
    assert numbers["row"].tolist() == [*(wide[:, 0] // 6 + 1), *(16 - wide[:, 0] // 6)]


@pytest.mark.parametrize("shape", [(1, 15), (3, 4), (4, 6)])
def test_a_garden_has_rows_too(shape):
    garden = np.indices(shape).reshape(2, -1).T
    numbers, _ = read(garden * (6, 4) + np.random.default_rng(0).normal(0, 0.25, garden.shape))
    assert numbers.to_numpy(int).tolist() == (garden + 1).tolist()


def test_weeds_between_rows_make_no_rows_of_their_own():
    field = Field(FieldSpec("row", missing=0).holding(1000))
    weeds = np.random.default_rng(0).uniform(0, field.spec.width_m, (100, 2))
    numbers, gaps = read(np.vstack([positions(field.plants), weeds]), "row", 0.08)
    assert numbers["row"].max() == field.plants["row"].max()
    assert len(gaps) < 10


def test_a_cleared_patch_is_gaps_but_a_road_is_not():
    patch = (abs(GRID - (25, 25)) <= 5).all(1)
    assert gaps_of(GRID[~patch & (GRID[:, 0] != 70)]) == GRID[patch].tolist()
    assert gaps_of(GRID[abs(GRID[:, 1] - 0.4 * GRID[:, 0] - 30) > 2.1]) == []


@pytest.mark.parametrize("stretch", [(1, 1), (1, 1.2)])
def test_trial_plots_have_gaps_at_their_edges_and_none_in_their_alleys(stretch):
    plots = GRID[(GRID % 30 < 20).all(1) & (GRID < 80).all(1)]
    missing = [[0, 5], [0, 10], [35, 45], [75, 35]]
    standing = plots[~(plots[:, None] == missing).all(2).any(1)]
    assert gaps_of(standing * stretch, crop="row") == np.multiply(missing, stretch).round().tolist()


def test_ground_that_was_not_flown_has_no_gaps():
    standing = GRID[(GRID != (50, 50)).any(1)]
    assert gaps_of(standing) == [[50, 50]]
    assert gaps_of(standing, ground=EVERYWHERE - shapely.box(48, 48, 52, 52)) == []


@pytest.mark.parametrize("crop", ["palm", "tree", "row"])
@pytest.mark.parametrize("background", [GRASS, SOIL])
def test_a_plant_that_was_not_found_is_no_gap(crop, background):
    living = GRID[(GRID != (50, 50)).any(1)]
    found = living[(living != (20, 70)).any(1)]
    assert gaps_of(found, crop=crop) == [[20, 70], [50, 50]]
    assert gaps_of(found, crop=crop, colours=imagery(living, 2, background)) == [[50, 50]]
    removed = {"colours": imagery(living, 2, background), "cleared_m": np.array([[20.5, 70], [92, 92]])}
    assert gaps_of(found, crop=crop, **removed) == [[20, 70], [50, 50]]


@pytest.mark.parametrize(
    "bare",
    [shapely.Point(60, 60).buffer(8), shapely.Point(50, 20).buffer(33).boundary.buffer(1.5)],
    ids=["pond", "bend"],
)
def test_a_pond_or_a_bending_road_has_no_gaps(bare):
    standing = GRID[~shapely.contains_xy(bare.buffer(1), GRID) & (GRID != (10, 85)).any(1)]
    assert len(gaps_of(standing, crop="palm")) > 5
    gaps = gaps_of(standing, crop="palm", colours=imagery(standing, 2, GRASS, bare))
    assert [10, 85] in gaps and not shapely.contains_xy(bare.buffer(-1), gaps).any()


@pytest.fixture(scope="module")
def palms():
    """Old palms in no order."""
    palms = []
    for place in np.random.default_rng(0).uniform(0, 150, (6000, 2)):
        if not palms or np.hypot(*(palms - place).T).min() > 7:
            palms.append(place)
    return np.array(palms)


def canopy_with(opening, ground, roughness=0.0):
    """Closed fronds, with ground of this colour inside the shape `opening`. Both are plain when blurred."""

    def colours(places, blur_m=0.0):
        x, y = places.real, places.imag
        grain = 0 * x if blur_m else np.sin(7 * x) * np.sin(9 * y)
        leaves, floor = np.multiply.outer(LEAF, 1 + 0.5 * grain), np.multiply.outer(ground, 1 + roughness * grain)
        return np.where(shapely.contains_xy(opening, x, y), floor, leaves)

    return colours


@pytest.mark.parametrize(
    ("ground", "roughness", "fewest", "within_m"), [(SOIL, 0, 8, 2), (WEEDS, 0.45, 7, 4)], ids=["soil", "weeds"]
)
def test_holes_among_palms_in_no_order_are_gaps_where_the_ground_shows(palms, ground, roughness, fewest, within_m):
    felled = KDTree(palms).query(np.mgrid[25:150:50, 25:150:50].reshape(2, -1).T)[1]
    standing, holes = np.delete(palms, felled, 0), palms[felled]
    colours = canopy_with(shapely.multipoints(holes).buffer(4), ground, roughness)
    numbers, gaps = read(standing, "palm", 9, shapely.box(0, 0, 150, 150), colours=colours)
    assert numbers["row"].isna().all()
    assert fewest <= len(gaps) <= 9 and KDTree(holes).query(positions(gaps))[0].max() < within_m


@pytest.mark.parametrize(("length_m", "gaps"), [(0, 1), (11, 0)])
def test_a_smooth_road_that_shows_on_one_side_only_is_no_gap(palms, length_m, gaps):
    felled = KDTree(palms).query((75, 75))[1]
    standing, hole = np.delete(palms, felled, 0), palms[felled]
    ends = hole + length_m * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(0, 6.3, 0.1)])
    road = shapely.linestrings([hole, ends[KDTree(standing).query(ends)[0].argmax()]])
    colours = canopy_with(road.buffer(2.5) | shapely.points(hole).buffer(4), SOIL)
    assert len(read(standing, "palm", 9, shapely.box(0, 0, 150, 150), colours=colours)[1]) == gaps


def test_a_winding_road_that_fronds_half_hide_has_no_gaps(palms):
    east = np.arange(0, 151, 3)
    road = shapely.linestrings(east, 75 + 12 * np.sin(east / 22))
    standing = palms[shapely.distance(road, shapely.points(palms)) > 5]
    seen = road.buffer(3.5) - shapely.multipoints(standing).buffer(5.5)
    flown = shapely.box(0, 0, 150, 150)

    def on_the_road(colours):
        gaps = positions(read(standing, "palm", 9, flown, colours=colours)[1])
        return (shapely.distance(road, shapely.points(gaps)) < 3.5).sum()

    assert on_the_road(None) >= 5 and on_the_road(canopy_with(seen, SOIL)) == 0


def test_a_faint_find_among_young_plants_is_no_gap_and_one_among_grown_plants_is():
    standing, faint_m = GRID[(GRID != (50, 50)).any(1)], np.array([[50.5, 49.5]])
    assert gaps_of(standing, diameter_m=2, faint_m=faint_m) == []
    assert gaps_of(standing, diameter_m=5, faint_m=faint_m) == [[50, 50]]


def test_a_large_find_without_fronds_is_no_palm_unless_it_is_cut_off_or_the_user_added_it():
    crowns = pd.DataFrame({"ribs": np.full(len(GRID), 0.12), "in_view": 1.0})
    centres = Centres(*GRID.T, np.full(len(GRID), 2.5), np.full(len(GRID), 0.85))
    shadow, young, cut, added = odd = [30, 90, 150, 210]
    crowns.loc[odd, "ribs"], centres.scores[odd] = 0.01, 0.6
    centres.radii_m[young], crowns.loc[cut, "in_view"], centres.scores[added] = 1, 0.6, 1
    assert np.flatnonzero(is_flat_ground(crowns, centres)).tolist() == [shadow]
    # Coarse pixels show no palm's fronds.
    assert not is_flat_ground(crowns.assign(ribs=crowns["ribs"] / 4), centres).any()


@pytest.mark.parametrize("crop", ["palm", "tree"])
@pytest.mark.parametrize("plants", [GRID, GRID[:0], GRID[:3], GRID[:11], GRID[:20], np.zeros((30, 2))])
def test_a_full_planting_or_too_few_plants_have_no_gaps(plants, crop):
    numbers, gaps = read(plants, crop, colours=imagery(GRID, 2, SOIL))
    assert len(numbers) == len(plants) and gaps.empty


@pytest.mark.parametrize("count", [40, 2000])
def test_a_forest_has_no_rows_and_no_gaps(count):
    numbers, gaps = read(np.random.default_rng(0).uniform(0, 7 * count**0.5, (count, 2)))
    assert numbers.isna().all(axis=None) and gaps.empty


def test_a_run_writes_rows_and_places_for_plants_gaps_and_stops(tmp_path):
    spec = FieldSpec("palm", missing=0.08).holding(90)
    simulate(tmp_path / "flight", spec, sensor="multispectral", pixel_size_m=0.22, scouted=0)
    standing = gpd.read_file(tmp_path / "flight" / "truth" / "truth.gpkg", layer="plants")
    felled = standing.iloc[[standing.distance(standing.union_all().centroid).argmin()]]
    felled[["geometry"]].assign(action="remove").to_file(tmp_path / "flight" / "corrections.gpkg")
    survey.run(tmp_path / "flight", tmp_path / "out", crop="palm", plant_size_m=9, fronds=False)
    for layer in ("gaps", "plants"):
        true = gpd.read_file(tmp_path / "flight" / "truth" / "truth.gpkg", layer=layer)
        found = gpd.read_file(tmp_path / "out" / "survey.gpkg", layer=layer)
        pairs = found.set_geometry(found.centroid).sjoin_nearest(true, max_distance=3)
        assert len(pairs) >= 0.7 * max(len(true), len(found))
        assert (pairs["row_left"] - pairs["row_right"]).nunique(dropna=False) == 1
    assert gpd.read_file(tmp_path / "out" / "survey.gpkg", layer="gaps").distance(felled.union_all()).min() < 2
    sheet = pd.read_csv(tmp_path / "out" / "to_scout.csv")
    assert sheet[["row", "place"]].equals(
        found.set_index("plant_id").loc[sheet["plant_id"], ["row", "place"]].astype(int).reset_index(drop=True)
    )
    first = gpd.read_file(tmp_path / "out" / "to_scout.gpx", layer="waypoints")["desc"][0]
    assert first.endswith(f", row {sheet['row'][0]}, place {sheet['place'][0]}")
