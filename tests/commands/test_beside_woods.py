"""Whole runs over a field with trees beside it, and no boundary."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio

import survey

SIDE, PLACE = 900, rasterio.Affine(0.1, 0, 7e5, 0, -0.1, 3e5)
GREEN, RIPE = (80, 125, 55), (205, 175, 125)


@pytest.fixture(scope="module")
def stands(tmp_path_factory):
    """An orchard, and its crowns pasted in no order."""
    folder, random = tmp_path_factory.mktemp("stands") / "orchard", np.random.default_rng(0)
    survey.simulate(folder, crop="tree", sensor="rgb", plants=520, pixel_size_m=0.1, scouted=0)
    with rasterio.open(folder / "ortho.tif") as mosaic:
        whole = mosaic.read((1, 2, 3))
        trees = gpd.read_file(folder / "truth/truth.gpkg", layer=0).to_crs(mosaic.crs).centroid
        places = np.array([mosaic.index(tree.x, tree.y) for tree in trees])
    places, is_near = places[((places > 25) & (places < 800)).all(axis=1)], np.hypot(*np.ogrid[-22:23, -22:23]) < 22
    wood = np.tile(whole[:, *np.median(places, axis=0).astype(int), None, None] // 3, (SIDE, SIDE))
    planted = np.empty((0, 2))
    for place in random.integers(23, SIDE - 23, (6000, 2)):
        if np.hypot(*(planted - place).T).min(initial=99) > 36:
            planted = np.vstack([planted, place])
            to, source = (
                np.s_[:, row - 22 : row + 23, col - 22 : col + 23] for row, col in (place, random.choice(places))
            )
            np.copyto(wood[to], whole[source], where=is_near)
    return {"orchard": whole[:, 20 : 20 + SIDE, 20 : 20 + SIDE], "wood": wood}


def flight(folder, stand, share, colour, is_sown):
    """The field takes the west."""
    rows, cols = np.mgrid[:SIDE, :SIDE]
    light = np.random.default_rng(0).normal(1, 0.05, rows.shape) + 0.06 * is_sown * np.sin(0.7 * cols + 0.3 * rows)
    picture = np.where(cols < share * SIDE, np.reshape(colour, (3, 1, 1)) * light, stand).clip(1, 254)
    with rasterio.open(folder / "both.tif", "w", "GTiff", SIDE, SIDE, 3, "EPSG:32647", PLACE, "uint8") as mosaic:
        mosaic.write(picture.astype(np.uint8))
    return folder / "both.tif"


def labels_at(points):
    lonlat = gpd.GeoSeries(points, crs=32647).to_crs(4326)
    return pd.DataFrame({"lon": lonlat.x, "lat": lonlat.y, "label": "healthy"})


def in_the_field(count):
    return gpd.points_from_xy(*PLACE @ (np.linspace(20, 150, count), np.linspace(50, 850, count)))


@pytest.mark.parametrize(
    ("stand", "share", "colour", "is_sown", "unit", "warning"),
    [
        ("wood", 0.7, GREEN, True, "cell", None),
        ("wood", 0.7, RIPE, True, "cell", "No canopy shows"),
        ("wood", 0.42, GREEN, True, "cell", "The open field is mapped"),
        ("wood", 0.42, GREEN, False, "plant", "The trees are mapped"),
        ("wood", 0.7, RIPE, False, "plant", "The trees are mapped"),
        ("orchard", 0.65, GREEN, True, "plant", "The trees are mapped"),
        ("orchard", 0.42, RIPE, False, "plant", None),
    ],
)
def test_the_likelier_crop_is_mapped_and_a_guess_says_so(
    stands, stand, share, colour, is_sown, unit, warning, tmp_path
):
    path = flight(tmp_path, stands[stand], share, colour, is_sown)
    first = survey.run(path, tmp_path / "first")
    assert first.record["unit"] == unit
    assert first.summary().startswith(f"Warning: {warning}" if warning else "both")
    assert first.survey.notes.bars_treatment == bool(warning)
    if unit == "cell":
        assert first.plants.area.sum() == pytest.approx(share * 8100, rel=0.1)
        labels = first.plants[["cell_id"]][:3].assign(label="healthy")
        second = survey.run(path, tmp_path / "second", labels=labels)
        assert second.plants["cell_id"].tolist() == first.plants["cell_id"].tolist()
        assert not second.survey.notes.alerts


def test_labels_say_which_is_the_crop_whatever_an_earlier_run_guessed(stands, tmp_path):
    path = flight(tmp_path, stands["wood"], 0.42, GREEN, is_sown=False)
    guess = survey.run(path, tmp_path / "guess")
    later = flight(tmp_path, stands["wood"], 0.43, GREEN, is_sown=False)
    assert survey.run(later, tmp_path / "again", previous=guess.out).survey.notes.bars_treatment

    field = survey.run(later, tmp_path / "field", labels=labels_at(in_the_field(12)), previous=guess.out)
    assert field.record["unit"] == "cell" and field.record["counts"]["labels_used"] == 12
    assert not field.survey.notes.alerts


def test_labels_in_the_field_are_no_bad_gps_and_cost_the_trees_none(stands, tmp_path):
    path = flight(tmp_path, stands["wood"], 0.42, GREEN, is_sown=True)
    trees = survey.run(path, tmp_path / "trees", crop="tree")
    assert not trees.survey.notes.alerts
    at_trees = list(trees.plants.centroid[::10])
    assert survey.run(path, tmp_path / "chosen", labels=labels_at(at_trees)).record["unit"] == "plant"
    mixed = survey.run(path, tmp_path / "mixed", crop="tree", labels=labels_at([*at_trees, *in_the_field(40)]))
    assert "GPS" not in mixed.summary() and mixed.record["counts"]["labels_used"] > len(at_trees) / 2


def test_a_filled_walking_list_keeps_the_cells_that_it_names(stands, tmp_path):
    path = flight(tmp_path, stands["wood"], 0.42, GREEN, is_sown=False)
    first = survey.run(path, tmp_path / "out", unit="cell")
    pd.read_csv(first.out / "to_scout.csv").assign(label="healthy").to_csv(first.out / "to_scout.csv", index=False)
    second = survey.run(path, tmp_path / "out")
    assert second.record["unit"] == "cell" and second.record["counts"]["labels_used"] == 60
