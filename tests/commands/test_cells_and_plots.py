"""Whole runs over crops that have no separate plants."""

import json
import shutil
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.features
import shapely

import survey
from survey.commands.field_unit import as_before
from survey.core.errors import InputError
from survey.core.settings import Settings


@pytest.fixture(scope="module")
def closed(sample_flights, tmp_path_factory):
    return survey.run(sample_flights / "closed_crop", tmp_path_factory.mktemp("cells") / "out")


@pytest.fixture(scope="module")
def sick_ground(sample_flights):
    return gpd.read_file(sample_flights / "closed_crop/truth/truth.gpkg").union_all()


@pytest.fixture(scope="module")
def trial_flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial") / "flight"
    survey.simulate(folder, crop="trial", plants=40, sensor="multispectral", pixel_size_m=0.1, infected=0.5, scouted=28)
    return folder


@pytest.fixture
def trial(trial_flight, tmp_path):
    return shutil.copytree(trial_flight, tmp_path / "flight")


def test_a_closed_crop_is_mapped_in_cells(closed):
    assert "Left out" not in closed.summary()
    cells = gpd.read_file(closed.out / "cells.geojson")
    assert closed.record["unit"] == "cell"
    assert closed.record["counts"]["cells"] == len(cells) > 1300
    assert closed.record["counts"]["labels_used"] >= 57
    assert cells["cell_id"].is_unique
    assert 0.75 < cells["canopy_cover"].median() <= 1
    assert json.loads((closed.out / "plants.geojson").read_text())["features"] == []


def test_the_user_reads_of_cells(closed):
    project = zipfile.ZipFile(closed.out / "project.qgz")
    texts = [closed.summary().replace("--unit plant", ""), project.read(project.namelist()[0]).decode()]
    texts += [
        (closed.out / name).read_text() for name in ("to_scout.csv", "to_scout.gpx", "label_log.csv", "blocks.csv")
    ]
    texts.append((closed.out / "report.html").read_text().replace("--unit plant", "").split("</style>")[1])
    for text in texts:
        assert "cell" in text.lower()
        assert not {"plant", "plants", "plant_id"} & set(text.lower().replace(",", " ").replace('"', " ").split())


def test_cells_are_exported_as_cells(closed, pdf_text, tmp_path):
    [sheet] = survey.export(closed.out, "pdf", tmp_path).files
    printed = pdf_text(sheet)
    assert (
        printed.count("Probability ") + printed.count("Confirmed on foot") == closed.record["counts"]["likely_diseased"]
    )
    assert "plant" not in printed.lower()
    assert len(pd.read_csv(closed.out / "cells.csv")["cell_id"]) == closed.record["counts"]["cells"]


def test_treatment_covers_the_sick_ground_and_little_else(closed, sick_ground):
    zones = gpd.read_file(closed.out / "treatment.shp").to_crs(closed.plants.crs)
    treated, rest = zones[zones["zone"] == "treat"].union_all(), zones.union_all() - sick_ground
    assert (treated & sick_ground).area > 0.95 * sick_ground.area
    assert (treated & rest).area < 0.12 * rest.area


def test_the_raster_follows_a_patch_more_finely_than_the_cells(closed, sick_ground):
    with rasterio.open(closed.out / "disease_probability.tif") as raster:
        levels = raster.read(1)
        flagged = closed.plants.geometry[closed.plants["disease_probability"] >= 0.5]
        truth, by_cell = (
            rasterio.features.rasterize(shapes, raster.shape, transform=raster.transform) > 0
            for shapes in ([sick_ground], flagged)
        )
    is_mapped = levels != 255
    assert is_mapped[20:-20, 20:-20].mean() > 0.9
    assert not is_mapped[:10].any()
    assert ((levels >= 125) != truth)[is_mapped].sum() < 0.75 * (by_cell != truth)[is_mapped].sum()


def test_cells_do_not_depend_on_tile_size(closed, sample_flights, tmp_path):
    tiled = survey.run(sample_flights / "closed_crop", tmp_path / "out", tile_size=77)
    for name in ("cells.geojson", "disease_probability.tif", "treatment.shp"):
        assert (tiled.out / name).read_bytes() == (closed.out / name).read_bytes()


def test_a_later_flight_on_another_grid_keeps_its_cells(closed, tmp_path):
    options = {"crop": "closed", "sensor": "multispectral", "plants": 100, "seed": 5, "scouted": 0}
    survey.simulate(tmp_path / "later", **options, day=40, pixel_size_m=0.12)
    later = survey.run(tmp_path / "later", tmp_path / "out", previous=closed.out)
    assert later.plants["cell_id"].isin(closed.plants["cell_id"]).mean() > 0.98
    assert later.record["counts"]["change"]["worse"] > 30
    assert later.record["counts"]["likely_diseased"] > closed.record["counts"]["likely_diseased"]


@pytest.mark.parametrize("shift_m", [(0.5, 0.4), (-3.3, 2)])
def test_a_mosaic_that_has_moved_changes_no_cell(closed, tmp_path, shift_m):
    options = {"crop": "closed", "sensor": "multispectral", "plants": 100, "seed": 5, "scouted": 0}
    survey.simulate(tmp_path / "later", **options, day=1, pixel_size_m=0.1, shift_m=shift_m)
    counts = survey.run(tmp_path / "later", tmp_path / "out", previous=closed.out).record["counts"]
    assert counts["mosaic_shift_m"] == pytest.approx(np.hypot(*shift_m), abs=0.2)
    assert sum(counts["change"][change] for change in ("worse", "better", "new", "gone")) <= 5


def test_polygons_label_cells_of_a_given_size(sample_flights, sick_ground, tmp_path):
    field = shapely.box(*sick_ground.bounds)
    shapes = [sick_ground.buffer(-1), field - sick_ground.buffer(1)]
    labels = gpd.GeoDataFrame({"label": ["infected", "healthy"]}, geometry=shapes, crs=32647)
    result = survey.run(sample_flights / "closed_crop", tmp_path / "out", labels=labels, cell_size_m=2)
    assert result.plants["area_m2"].median() == pytest.approx(4, rel=0.01)
    assert result.record["counts"]["labels_used"] > 60
    assert result.record["trained"]


def test_one_small_sick_polygon_asks_for_labels_elsewhere(sample_flights, sick_ground, tmp_path):
    spot = shapely.get_point(shapely.maximum_inscribed_circle(sick_ground), 0).buffer(1.9)
    shapes = [spot, shapely.box(*sick_ground.bounds) - sick_ground.buffer(1)]
    labels = gpd.GeoDataFrame({"label": ["infected", "healthy"]}, geometry=shapes, crs=32647)
    result = survey.run(sample_flights / "closed_crop", tmp_path / "out", labels=labels)
    assert any("cells labelled 'infected' stand in one place" in note for note in result.record["notes"])


def test_a_trial_is_mapped_in_plots_that_keep_their_names_and_columns(trial, tmp_path):
    boundary = gpd.read_file(trial / "boundary.geojson").assign(**{"Sown (kg)": 2.5, "class": "early"})
    boundary["plot_id"] = boundary["plot_id"].replace("P040", "Parcelle témoin nº 40")
    boundary.to_file(trial / "boundary.geojson")
    scouting = pd.read_csv(trial / "scouting.csv").query("plot_id != 'P040'")
    scouting.assign(plot_id=scouting["plot_id"].str.lower()).to_csv(trial / "scouting.csv", index=False)
    result = survey.run(trial, tmp_path / "out")
    plots, truth = gpd.read_file(result.out / "plots.geojson"), gpd.read_file(trial / "truth/truth.gpkg")
    assert result.record["unit"] == "plot"
    assert result.record["counts"]["labels_used"] == len(scouting)
    for name in ("plot_id", "block", "variety", "Sown (kg)"):
        assert plots[name].tolist() == boundary[name].tolist()
    assert set(plots["boundary_class"]) == {"early"}
    assert pd.read_csv(result.out / "blocks.csv")["plot_id"].tolist() == boundary["plot_id"].tolist()
    assert (plots["class"] == truth["label"]).mean() >= 0.9
    assert np.corrcoef(plots["canopy_cover"], truth["density"])[0, 1] > 0.9
    assert result.survey.prescriptions[0].treated_ha == pytest.approx((plots["class"] == "infected").sum() / 1000, 0.01)


@pytest.mark.parametrize("where", ["to_scout.csv", "plots.geojson", "points"])
def test_plots_take_labels_from_the_output_and_from_points(trial, tmp_path, where):
    (trial / "scouting.csv").unlink()
    out, truth = survey.run(trial, tmp_path / "out").out, gpd.read_file(trial / "truth/truth.gpkg").set_index("plot_id")
    if where == "points":
        points = truth.centroid.translate(0.7, 2).to_crs(4326)
        pd.DataFrame({"lon": points.x, "lat": points.y, "label": truth["label"]}).to_csv(
            trial / "scouting.csv", index=False
        )
    elif where == "to_scout.csv":
        sheet = pd.read_csv(out / where)
        sheet.assign(label=sheet["plot_id"].map(truth["label"])).to_csv(out / where, index=False)
    else:
        layer = gpd.read_file(out / where)
        layer.assign(label=layer["plot_id"].map(truth["label"])).to_file(out / where)
    assert survey.run(trial, out).plants["label"].tolist() == truth["label"].tolist()


def test_a_plots_edge_is_not_measured(trial, tmp_path):
    exact = survey.run(trial, tmp_path / "exact").plants
    boundary = gpd.read_file(trial / "boundary.geojson").to_crs(exact.crs)
    boundary.set_geometry(boundary.translate(0.15, 0)).to_file(trial / "boundary.geojson")
    assert (survey.run(trial, tmp_path / "off").plants["canopy_cover"] - exact["canopy_cover"]).mean() > -0.02


def test_labels_that_name_plots_choose_plots_whatever_the_boundary_calls_them(trial, tmp_path):
    boundary = gpd.read_file(trial / "boundary.geojson")
    boundary.assign(block=boundary.pop("plot_id")).to_file(trial / "boundary.geojson")
    assert survey.run(trial, tmp_path / "out").record["counts"]["labels_used"] == 28


def test_plots_need_a_boundary_and_cells_need_pixels(sample_flights, tmp_path):
    with pytest.raises(InputError, match="no boundary file"):
        survey.run(sample_flights / "closed_crop", tmp_path / "out", unit="plot")
    with pytest.raises(InputError, match="too small"):
        survey.run(sample_flights / "closed_crop", tmp_path / "out", cell_size_m=0.1)


def test_bare_ground_has_no_cells(tmp_path):
    soil = np.random.default_rng(0).integers(-9, 9, (1, 200, 200)) + np.reshape((170, 140, 110), (3, 1, 1))
    place = rasterio.Affine(0.05, 0, 7e5, 0, -0.05, 3e5)
    with rasterio.open(tmp_path / "soil.tif", "w", "GTiff", 200, 200, 3, "EPSG:32647", place, "uint8") as picture:
        picture.write(soil.astype(np.uint8))
    result = survey.run(tmp_path / "soil.tif", tmp_path / "out", unit="cell")
    assert result.record["counts"]["cells"] == 0


def test_a_ripe_crop_is_mapped_whole_but_does_not_make_cells_of_the_next_crop(tmp_path):
    survey.simulate(tmp_path / "ripe", crop="closed", sensor="rgb", plants=60, cloud=0, scouted=40)
    with rasterio.open(tmp_path / "ripe/ortho.tif") as mosaic:
        (red, green, _), place = mosaic.read((1, 2, 3)).astype(float), mosaic.transform
    straw = np.array([0.55 * green + 0.8 * red, 1.05 * green, 0.75 * green]).clip(1, 254).astype(np.uint8)
    with rasterio.open(
        tmp_path / "ripe/ortho.tif", "w", "GTiff", *red.shape, 3, "EPSG:32647", place, "uint8"
    ) as mosaic:
        mosaic.write(straw)
    ripe = survey.run(tmp_path / "ripe", tmp_path / "out")
    assert ripe.record["unit"] == "cell" and len(ripe.plants) > 900
    assert ripe.record["counts"]["labels_used"] >= 37 and ripe.record["trained"]
    assert as_before(Settings(), ripe.record).unit is None
    assert as_before(Settings(), ripe.record | {"settings": {"unit": "cell"}}).unit == "cell"


def test_leaves_that_turn_brown_are_found_though_the_green_ones_look_well(tmp_path):
    survey.simulate(tmp_path / "crop", crop="closed", sensor="rgb", plants=60, infected=0, scouted=0)
    with rasterio.open(tmp_path / "crop/ortho.tif") as mosaic:
        picture, place = mosaic.read((1, 2, 3)), mosaic.transform
    third = picture.shape[1] // 3
    is_brown = np.random.default_rng(0).random((third, picture.shape[2])) < 0.6
    picture[:, :third][:, is_brown] = [[135], [105], [65]]
    with rasterio.open(
        tmp_path / "brown.tif", "w", "GTiff", *picture.shape[1:], 3, "EPSG:32647", place, "uint8"
    ) as out:
        out.write(picture)
    cells = survey.run(tmp_path / "brown.tif", tmp_path / "first", unit="cell").plants
    is_sick = cells.centroid.y > (place @ (0, third))[1]
    labels = cells[["cell_id"]].assign(label=np.where(is_sick, "blight", "healthy")).sample(60, random_state=0)
    cells = survey.run(tmp_path / "brown.tif", tmp_path / "second", labels=labels).plants
    assert ((cells["disease_probability"] > 0.5) == is_sick).mean() > 0.85


def test_a_field_is_mapped_in_cells_though_trees_stand_outside_its_boundary(tmp_path):
    pictures = []
    for crop, plants in (("closed", 100), ("tree", 60)):
        survey.simulate(tmp_path / crop, crop=crop, sensor="rgb", plants=plants, pixel_size_m=0.1, scouted=0)
        with rasterio.open(tmp_path / crop / "ortho.tif") as mosaic:
            pictures.append(mosaic.read((1, 2, 3), window=((0, 300), (0, 300))))
    (tmp_path / "both").mkdir()
    place = rasterio.Affine(0.1, 0, 7e5, 0, -0.1, 3e5)
    with rasterio.open(tmp_path / "both/ortho.tif", "w", "GTiff", 300, 600, 3, "EPSG:32647", place, "uint8") as mosaic:
        mosaic.write(np.concatenate(pictures, axis=1))
    field = gpd.GeoSeries([shapely.box(7e5, 3e5 - 29, 7e5 + 30, 3e5)], crs=32647)
    field.to_file(tmp_path / "both/boundary.gpkg")
    result = survey.run(tmp_path / "both", tmp_path / "out")
    assert "the trees stand outside the boundary" in result.summary() and len(result.plants) > 700


def test_real_vines_are_mapped_without_their_alleys(real_data, tmp_path):
    result = survey.run(real_data / "cases/vineyard_grass_alleys", tmp_path / "out")
    pieces = shapely.get_parts(result.plants.buffer(0.05).union_all())
    east_m = np.sort(shapely.get_coordinates(shapely.centroid(pieces[shapely.area(pieces) > 2]))[:, 0])
    assert 1 + (np.diff(east_m) > 1.5).sum() == 10
    assert 0.15 < result.survey.totals["canopy_cover"] < 0.3


def test_cover_follows_a_real_trial_as_it_ripens(real_data, tmp_path):
    folder, out = real_data / "mosaics/pynomic_lamberton", None
    for mosaic in sorted(folder.glob("*.tif")):
        out = survey.run(
            mosaic, tmp_path / mosaic.stem, boundary=folder / "Labmert_test_grid.geojson", previous=out
        ).out
    cover, dry = pd.read_csv(out / "history.csv").groupby("date")[["canopy_cover", "dry_cover"]].mean().to_numpy().T
    assert 0.9 > cover[0] > cover[1] > cover[2] > 0.3
    assert dry[0] < 0.05 and dry[2] > 0.6 * cover[2]


def test_a_trial_keeps_its_plots_and_is_scored_over_time(trial, tmp_path):
    truth = gpd.read_file(trial / "truth/truth.gpkg")
    scores = pd.DataFrame({"plot_id": truth["plot_id"], "severity": 100 * truth["severity"]})
    first = survey.run(trial, tmp_path / "first", labels=scores[:30])
    assert np.corrcoef(first.plants["severity"][30:], truth["severity"][30:])[0, 1] > 0.9
    later = tmp_path / "later"
    survey.simulate(later, crop="trial", plants=40, sensor="multispectral", infected=0.5, scouted=0, day=20)
    (later / "boundary.geojson").unlink()
    second = survey.run(later, tmp_path / "second", previous=first.out)
    assert second.plants["variety"].tolist() == truth["variety"].tolist()
    assert pd.read_csv(second.out / "history.csv")["plot_id"].tolist() == truth["plot_id"].repeat(2).tolist()
    rise = 100 * (gpd.read_file(later / "truth/truth.gpkg")["severity"] - truth["severity"])
    assert set(second.plants["change"][rise > 30]) == {"worse"}
    assert set(second.plants["change"][rise < 5]) == {"same"}
    assert not second.plants["anomaly_reason"].str.contains("block").any()


def rewrite(folder, change):
    with rasterio.open(folder / "mosaic.tif", "r+") as mosaic:
        mosaic.write(change(mosaic.read(), mosaic).astype(mosaic.dtypes[0]))


def test_a_trial_whose_only_sign_is_dimness_is_mapped_in_that_light_alone(tmp_path):
    options = {"crop": "trial", "plants": 60, "sensor": "multispectral", "pixel_size_m": 0.2, "layout": "tiled"}
    flight = tmp_path / "flight"
    survey.simulate(flight, **options, infected=0, cloud=0, scouted=0)
    plots = gpd.read_file(flight / "truth/truth.gpkg")
    is_sick = np.arange(60) % 2 == 1

    def dimmed(values, mosaic):
        return values * (
            1 - 0.15 * rasterio.features.rasterize(plots.geometry[is_sick], mosaic.shape, transform=mosaic.transform)
        )

    rewrite(flight, dimmed)
    labels = plots[["plot_id"]].assign(label=np.where(is_sick, "rust", "healthy"))[:40]
    first = survey.run(flight, tmp_path / "first", labels=labels)
    assert ((first.plants["disease_probability"] > 0.5) == is_sick)[40:].mean() > 0.85
    rewrite(flight, lambda values, _: 0.85 * values)
    with pytest.raises(InputError, match="times as bright"):
        survey.run(flight, tmp_path / "second", model=first.out / "model.survey")


def test_a_seasons_score_sheet_gives_each_flight_its_round_and_each_plot_its_curve(trial, tmp_path):
    boundary = gpd.read_file(trial / "boundary.geojson")[["variety", "geometry"]]
    boundary = boundary.assign(Rep=np.arange(40) // 10 + 1, Plot=np.arange(40) % 10 + 1)
    boundary.to_file(trial / "boundary.geojson")
    late = (100 * gpd.read_file(trial / "truth/truth.gpkg")["severity"]).round()
    rounds = [
        boundary[["Rep", "Plot"]].assign(date=date, severity=scores)
        for date, scores in (("2027-05-02", 0), ("2027-05-20", late))
    ]
    pd.concat(rounds).rename(columns={"severity": "Severity (%)"}).to_csv(trial / "scouting.csv", index=False)
    first = survey.run(trial, tmp_path / "first", date="2027-05-01")
    survey.simulate(
        later := tmp_path / "later", crop="trial", plants=40, sensor="multispectral", infected=0.5, scouted=0, day=20
    )
    for name in ("boundary.geojson", "scouting.csv"):
        shutil.copy(trial / name, later)
    second = survey.run(later, tmp_path / "second", previous=first.out, date="2027-05-21")
    history = pd.read_csv(second.out / "history.csv")
    assert history["audpc"][1::2].tolist() == pytest.approx((20 * late / 2).tolist())
    assert history["variety"][::2].tolist() == boundary["variety"].tolist()


def test_a_refusal_speaks_of_plots(trial, tmp_path):
    with pytest.raises(InputError, match="no plot of this flight has that plot_id"):
        survey.run(trial, tmp_path / "out", labels=pd.DataFrame({"plot_id": ["X1"], "label": "rust"}))


@pytest.mark.parametrize(("gains", "is_doubted"), [((0.92, 1, 1.08), False), ((1.08, 1, 0.92), True)])
def test_white_balance_neither_cures_a_scored_trial_nor_gets_it_sprayed(gains, is_doubted, tmp_path):
    flight = tmp_path / "flight"
    survey.simulate(flight, crop="trial", plants=80, sensor="rgb", infected=0.5, scouted=0, pixel_size_m=0.1)
    truth = gpd.read_file(flight / "truth/truth.gpkg")
    scores = truth[["plot_id"]].assign(severity=(9 * truth["severity"]).round())
    first = survey.run(flight, tmp_path / "first", labels=scores[:50])
    with rasterio.open(flight / "ortho.tif", "r+") as mosaic:
        relit = mosaic.read((1, 2, 3)) * np.reshape(gains, (3, 1, 1))
        mosaic.write(relit.round().clip(0, 255).astype(np.uint8), (1, 2, 3))
    second = survey.run(flight, tmp_path / "second", model=first.out / "model.survey")
    assert (second.survey.grading.doubt is not None) == is_doubted
    if not is_doubted:
        assert second.plants["severity"].mean() == pytest.approx(scores["severity"].mean(), rel=0.2)
