"""Whole runs over a closed crop with grass, trees or bare soil about it, and no boundary."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import survey

SIDE, PIXEL_M = 450, 0.2
PLACE = rasterio.Affine(PIXEL_M, 0, 7e5, 0, -PIXEL_M, 3e5)
GREEN, YELLOW, GRASS, SOIL = (70, 120, 60), (130, 135, 55), (125, 145, 50), (150, 120, 100)
FIELD = shapely.affinity.rotate(shapely.box(7e5 + 14, 3e5 - 76, 7e5 + 76, 3e5 - 14), 15)
TREE = shapely.Point(7e5 + 55, 3e5 - 55).buffer(4)
MIDDLE_PATCH = shapely.Point(7e5 + 35, 3e5 - 40).buffer(8)
CORNER_PATCH = shapely.Point(FIELD.exterior.coords[0]).buffer(17) & FIELD
SICK = MIDDLE_PATCH | CORNER_PATCH
EVERYWHERE = shapely.box(7e5, 3e5 - 90, 7e5 + 90, 3e5)


def flight(path, *layers):
    """Each layer is a shape, its colour, and how much its pixels vary."""
    x, y = PLACE @ np.mgrid[:SIDE, :SIDE][::-1]
    noise, picture = np.random.default_rng(0).normal(size=x.shape), np.zeros((3, SIDE, SIDE))
    for shape, colour, grain in layers:
        picture = np.where(
            shapely.contains_xy(shape, x, y), np.reshape(colour, (3, 1, 1)) * (1 + grain * noise), picture
        )
    with rasterio.open(path, "w", "GTiff", SIDE, SIDE, 3, "EPSG:32647", PLACE, "uint8") as mosaic:
        mosaic.write(picture.clip(1, 254).astype(np.uint8))
    return path


def field_in_grass(path, grass_grain):
    shade = TREE - shapely.affinity.translate(TREE, 3, 0)
    crop = (FIELD, GREEN, 0.15), (SICK, YELLOW, 0.15), (TREE, (75, 110, 40), 0.35), (shade, (15, 35, 15), 0.35)
    return flight(path, (EVERYWHERE, GRASS, grass_grain), *crop)


def labels(*places):
    """Each place is a shape, how many points it has, and their label."""
    tables = []
    for shape, count, label in places:
        points = gpd.GeoSeries([shape.buffer(-1.5)], crs=32647).sample_points(count, rng=0).explode().to_crs(4326)
        tables.append(pd.DataFrame({"lon": points.x, "lat": points.y, "label": label}))
    return pd.concat(tables, ignore_index=True)


SCOUTED = (FIELD - SICK - TREE.buffer(3), 45, "healthy"), (SICK, 15, "rust")
AROUND = EVERYWHERE - FIELD.buffer(3)


def share(found, true):
    return (found & true).area / true.area


def zone(result, name):
    return result.survey.prescriptions[0].zones.query("zone == @name").union_all()


def test_smooth_grass_and_a_tree_are_left_out_and_a_sick_corner_is_not(tmp_path):
    path = field_in_grass(tmp_path / "field.tif", grass_grain=0.04)
    result = survey.run(path, tmp_path / "out", unit="cell")
    mapped = result.plants.union_all()
    assert share(mapped, AROUND) < 0.02 and share(mapped, TREE) < 0.3
    assert share(mapped, FIELD - TREE.buffer(3)) > 0.93 and share(mapped, CORNER_PATCH) > 0.8
    assert share(result.plants.query("anomaly >= 3").union_all(), SICK) > 0.8
    assert "Left out 5" in result.summary()
    assert result.survey.totals["canopy_cover"] > 0.9
    tiled = survey.run(path, tmp_path / "tiled", unit="cell", tile_size=100)
    pd.testing.assert_frame_equal(tiled.plants, result.plants)


def test_grass_that_differs_only_in_colour_is_visited_and_never_sprayed(tmp_path):
    path = field_in_grass(tmp_path / "field.tif", grass_grain=0.15)
    first = survey.run(path, tmp_path / "first", unit="cell")
    assert "grass or another crop" in first.summary()
    assert first.plants.nlargest(40, "anomaly").intersects(FIELD).all()

    second = survey.run(path, tmp_path / "second", unit="cell", labels=labels(*SCOUTED))
    assert share(zone(second, "treat"), SICK) > 0.85
    assert share(zone(second, "treat"), AROUND) < 0.03 < 0.1 < share(zone(second, "visit"), AROUND)


def test_a_label_keeps_its_ground_on_later_flights_until_it_is_withdrawn(tmp_path):
    path = field_in_grass(tmp_path / "field.tif", grass_grain=0.04)
    strip = shapely.Point(7e5 + 5, 3e5 - 60).buffer(2)
    first = survey.run(path, tmp_path / "first", unit="cell", labels=labels(*SCOUTED, (strip, 1, "rust")))
    assert first.plants.union_all().covers(strip)

    later = field_in_grass(tmp_path / "later.tif", grass_grain=0.045)
    assert survey.run(later, tmp_path / "second", previous=first.out).plants.union_all().covers(strip)
    again = survey.run(path, tmp_path / "first", unit="cell", labels=labels(*SCOUTED))
    assert not again.plants.intersects(strip).any()


def test_disease_that_comes_in_along_one_side_is_never_left_out(tmp_path):
    front = shapely.box(7e5 + 70, 0, 8e5, 3e5) & EVERYWHERE
    layers = (EVERYWHERE, GREEN, 0.1), (MIDDLE_PATCH, YELLOW, 0.25)
    given = labels((FIELD - SICK - front, 45, "healthy"), (MIDDLE_PATCH, 15, "rust"))
    first = survey.run(flight(tmp_path / "first.tif", *layers), tmp_path / "first", unit="cell", labels=given)
    later = flight(tmp_path / "later.tif", *layers, (front, YELLOW, 0.25))
    assert share(zone(survey.run(later, tmp_path / "later", previous=first.out), "treat"), front) > 0.95

    alone = survey.run(later, tmp_path / "alone", unit="cell")
    assert share(alone.plants.query("anomaly >= 3").union_all(), front) > 0.9
    assert "may be sick crop" in alone.summary()


def test_an_epidemic_is_worse_and_leaves_the_healthy_crop_on_the_map(tmp_path):
    layers = (EVERYWHERE, GRASS, 0.04), (FIELD, GREEN, 0.15), (SICK, YELLOW, 0.15)
    first = survey.run(
        flight(tmp_path / "first.tif", *layers), tmp_path / "first", unit="cell", labels=labels(*SCOUTED)
    )
    spread = FIELD & shapely.box(7e5, 0, 7e5 + 56, 3e5)
    later = flight(tmp_path / "later.tif", *layers, (spread, YELLOW, 0.15))
    cells = survey.run(later, tmp_path / "later", previous=first.out).plants
    assert share(cells.query("change == 'worse'").union_all(), spread - SICK) > 0.8
    assert (cells["change"] == "better").sum() == 0 and share(cells.union_all(), FIELD - spread) > 0.8


def test_a_narrow_verge_is_not_sprayed_and_a_large_patch_is_unusual(tmp_path):
    verge, patch = shapely.box(7e5, 3e5 - 90, 7e5 + 4, 3e5), EVERYWHERE.centroid.buffer(26)
    path = flight(tmp_path / "field.tif", (EVERYWHERE, GREEN, 0.15), (patch, (90, 135, 62), 0.15), (verge, GRASS, 0.05))
    given = labels((FIELD - patch, 40, "healthy"), (patch, 20, "rust"))
    result = survey.run(path, tmp_path / "out", unit="cell", labels=given)
    assert share(zone(result, "treat"), verge) < 0.1 and share(zone(result, "treat"), patch) > 0.95
    assert share(result.plants.query("anomaly >= 3").union_all(), patch) > 0.9


@pytest.mark.parametrize("kind", ["beds", "orchard"])
def test_a_dark_crop_on_pale_soil_is_not_taken_for_trees(tmp_path, kind):
    if kind == "beds":
        crop = shapely.union_all([shapely.box(7e5 + east, 0, 7e5 + east + 1.4, 3e5) for east in range(0, 90, 3)])
    else:
        crop = shapely.multipoints(np.mgrid[7e5 : 7e5 + 90 : 7, 3e5 - 90 : 3e5 : 7].reshape(2, -1).T).buffer(2)
    crop &= FIELD.buffer(-8)
    path = flight(tmp_path / "field.tif", (EVERYWHERE, (220, 200, 180), 0.03), (crop, (40, 75, 35), 0.2))
    assert share(survey.run(path, tmp_path / "out", unit="cell").plants.union_all(), crop) > 0.95


def test_bare_soil_has_no_suspects_and_gets_no_treatment_from_the_last_crop(tmp_path):
    crop = flight(tmp_path / "crop.tif", (EVERYWHERE, GREEN, 0.15), (SICK, YELLOW, 0.15))
    first = survey.run(crop, tmp_path / "first", unit="cell", labels=labels(*SCOUTED))
    assert first.survey.prescriptions and "Left out" not in first.summary()
    soil = flight(tmp_path / "soil.tif", (EVERYWHERE, SOIL, 0.1), (SICK, (120, 90, 70), 0.1))
    second = survey.run(soil, tmp_path / "second", previous=first.out)
    assert second.summary().startswith("Warning: No canopy shows")
    assert not second.survey.prescriptions and second.plants["anomaly"].max() == 0


@pytest.mark.parametrize("is_scouted", [False, True])
def test_the_grass_around_a_leafless_field_is_not_taken_for_the_crop_unsaid(tmp_path, is_scouted):
    path = flight(tmp_path / "field.tif", (EVERYWHERE, GRASS, 0.04), (FIELD, SOIL, 0.15))
    given = {"labels": labels((FIELD, 20, "healthy"))} if is_scouted else {}
    result = survey.run(path, tmp_path / "out", unit="cell", **given)
    if is_scouted:
        assert share(result.plants.union_all(), FIELD) > 0.9 and share(result.plants.union_all(), AROUND) < 0.02
    else:
        assert result.summary().startswith("Warning: The middle of the flight") and result.survey.notes.bars_treatment


def test_the_last_green_plots_of_a_real_ripe_trial_are_no_suspects(real_data, tmp_path):
    cells = survey.run(real_data / "mosaics/pynomic_lamberton/20180905_Lamberton_clipped.tif", tmp_path / "out").plants
    living_cover = cells["canopy_cover"] - cells["dry_cover"]
    assert (cells["anomaly"][living_cover < 0.1] == 0).all()
    assert cells[living_cover > 0.8].nlargest(15, "ngrdi")["anomaly"].max() < 3


def test_labels_choose_a_real_field_though_palms_stand_about_it(real_data, tmp_path):
    with rasterio.open(real_data / "flights/coconut/ortho.tif") as mosaic:
        window = rasterio.windows.Window(1980, 6900, 860, 450)
        picture, place, crs = mosaic.read((1, 2, 3), window=window), mosaic.transform, mosaic.crs
    place @= rasterio.Affine.translation(window.col_off, window.row_off)
    with rasterio.open(tmp_path / "field.tif", "w", "GTiff", 860, 450, 3, crs, place, "uint8") as cut:
        cut.write(picture)
    points = gpd.GeoSeries.from_xy(*place @ np.mgrid[100:700:100, 150:450:70].reshape(2, -1), crs=crs).to_crs(4326)
    given = pd.DataFrame({"lon": points.x, "lat": points.y, "label": "healthy"})
    result = survey.run(tmp_path / "field.tif", tmp_path / "out", labels=given)
    assert result.record["unit"] == "cell" and result.record["counts"]["labels_used"] >= 28
    next_field, tree = shapely.Point(place @ (300, 20)), shapely.Point(place @ (375, 395))
    assert not result.plants.intersects(next_field | tree).any()
