"""Ordinary acts lose nothing of a field's record."""

import json
import shutil
from dataclasses import replace

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from orchard_visits import delete_from_geopackage, plants_of, truth_of, type_into_geopackage
from record_machine import FOUND_AS, ORCHARD, RecordMachine, fly_all
from runs import contents, record_of, settled

import survey
from survey.simulate.flight import simulate

pytestmark = pytest.mark.usefixtures("batch_in_this_process")


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    """`a` is scouted in `scouted`, and `far` is another orchard 10 km away."""
    folder = fly_all(tmp_path_factory.mktemp("flown"))
    spec = replace(ORCHARD, infected=0.35)
    simulate(folder / "scouted", spec, sensor="multispectral", pixel_size_m=0.2, scouted=55)
    simulate(folder / "far", replace(ORCHARD, seed=4), sensor="rgb", pixel_size_m=0.2, shift_m=(10_000, 0))
    return folder


@pytest.fixture(scope="module")
def mapped(flown, tmp_path_factory):
    return run(flown / "scouted", tmp_path_factory.mktemp("mapped") / "scouted").out


def run(flight, out, **options):
    return survey.run(flight, out, **FOUND_AS | options)


def night(root, out, **options):
    result = survey.batch(settled(root), out, **FOUND_AS | options)
    return {outcome.flight: outcome for outcome in result.flights}


def copy(flown, root, **names):
    for flight, name in names.items():
        shutil.copytree(flown / flight, root / name)
    return root


def ground_of(flight):
    return gpd.read_file(flight / "truth" / "truth.gpkg", layer="scored_area")


def draw_in_geopackage(out, shapes, **values):
    drawn = gpd.GeoDataFrame(values, range(len(shapes)), geometry=shapes, crs=32647)
    drawn.to_file(out / "survey.gpkg", layer="plants", mode="a")


@pytest.mark.parametrize("seed", [1, 2])
def test_any_order_of_ordinary_acts_keeps_ids_labels_and_corrections(flown, tmp_path, seed):
    RecordMachine(flown, tmp_path, seed).run(steps=12)


@pytest.mark.parametrize("is_previous_gone", [False, True])
def test_a_rerun_needs_no_reminder_of_the_flight_before(flown, mapped, tmp_path, is_previous_gone):
    previous = shutil.copytree(mapped, tmp_path / "previous")
    out = run(flown / "d", tmp_path / "out", previous=previous).out
    expected = {name: (out / name).read_bytes() for name in ("plants.geojson", "label_log.csv", "model.survey")}
    if is_previous_gone:
        shutil.rmtree(previous)
    run(flown / "d", out)
    assert {name: (out / name).read_bytes() for name in expected} == expected
    assert (out / "treatment.shp").exists()


def test_a_rerun_keeps_the_labels_and_the_model_that_options_gave(flown, mapped, tmp_path):
    given = run(flown / "a", tmp_path / "given", model=mapped / "model.survey").plants
    assert run(flown / "a", tmp_path / "given").plants["disease_probability"].equals(given["disease_probability"])
    labels = pd.read_csv(flown / "scouted" / "scouting.csv")[:9]
    run(flown / "a", tmp_path / "labelled", labels=labels)
    assert run(flown / "a", tmp_path / "labelled").record["counts"]["labels"] == 9
    assert run(flown / "a", tmp_path / "labelled", labels=labels[:0]).record["counts"]["labels"] == 0


def test_ids_of_a_flight_that_is_joined_to_its_field_later_still_name_their_plants(flown, mapped, tmp_path):
    alone = run(flown / "d", tmp_path / "out").plants
    labels = pd.DataFrame({"plant_id": alone["plant_id"][:3], "label": "infected"})
    joined = run(flown / "d", tmp_path / "out", previous=mapped).plants
    assert joined["plant_id"].isin(plants_of(mapped)["plant_id"]).mean() > 0.95
    later = run(flown / "e", tmp_path / "later", previous=tmp_path / "out", labels=labels).survey
    assert list(later.label_log["plant_id"][-3:]) == list(joined["plant_id"][:3])


def test_a_field_keeps_a_model_for_each_camera(flown, mapped, tmp_path):
    colour = run(flown / "c", tmp_path / "colour", previous=mapped)
    labels = pd.DataFrame(colour.plants[["plant_id"]])
    labels["label"] = (colour.plants["gli"] < colour.plants["gli"].quantile(0.3)).map({True: "infected", False: "ok"})
    assert run(flown / "c", colour.out, labels=labels).record["trained"]
    spectral = run(flown / "d", tmp_path / "spectral", previous=colour.out)
    assert (spectral.out / "model.survey").read_bytes() == (mapped / "model.survey").read_bytes()
    again = run(flown / "e", tmp_path / "again", previous=spectral.out)
    assert (again.out / "model.survey").read_bytes() == (colour.out / "model.survey").read_bytes()


def test_the_next_flight_takes_the_fields_boundary(flown, tmp_path):
    first = shutil.copytree(flown / "a", tmp_path / "first")
    west, south, east, north = ground_of(first).total_bounds
    half = gpd.GeoDataFrame(
        {"block": ["west"]}, geometry=[shapely.box(west, south, (west + east) / 2, north)], crs=32647
    )
    half.to_file(first / "boundary.gpkg")
    before = run(first, tmp_path / "before")
    after = run(flown / "b", tmp_path / "after", previous=before.out).plants
    assert set(after["block"]) == {"west"} and len(after) < 45
    (first / "boundary.gpkg").unlink()
    assert set(run(first, before.out).plants["block"]) == {"whole flight"}


def test_flights_of_one_name_do_not_share_the_default_output(flown, tmp_path, monkeypatch):
    monkeypatch.chdir(copy(flown, tmp_path, a="north/2026-03-01", far="south/2026-03-01"))
    outs = [run(f"{field}/2026-03-01", None).out.name for field in ("north", "south", "south", "north")]
    assert outs == ["2026-03-01", "south_2026-03-01", "south_2026-03-01", "2026-03-01"]


def test_another_fields_labels_are_not_replaced(flown, mapped, tmp_path):
    out = shutil.copytree(mapped, tmp_path / "out")
    with pytest.raises(survey.InputError, match="would be lost"):
        run(flown / "far", out)
    assert contents(out) == contents(mapped)


def test_plants_deleted_and_drawn_in_qgis_stay_so(flown, mapped, tmp_path):
    out = shutil.copytree(mapped, tmp_path / "out")
    before = plants_of(out).to_crs(32647)
    deleted = list(before["plant_id"][[10, 20]])
    place = before.centroid[27:28].translate(3, 3).iloc[0]
    delete_from_geopackage(out, deleted[:1])
    type_into_geopackage(out, {deleted[1]: "Not a tree"})
    draw_in_geopackage(out, [place.buffer(1.2)], label="infected")
    first = run(flown / "scouted", out)
    assert "added 1 plant and removed 2" in first.summary()
    (drawn_id,) = set(first.plants["plant_id"]) - set(before["plant_id"])
    later = run(flown / "d", tmp_path / "later", previous=out)
    for result in (first, run(flown / "scouted", out), later):
        plants = result.plants.set_index("plant_id")
        assert not plants.index.isin(deleted).any()
        assert plants.loc[drawn_id, "confirmed"] and plants.loc[drawn_id, "area_m2"] > 0.5
        assert 0 <= plants.loc[drawn_id, "model_probability"] <= 1
        assert result.record["counts"]["corrections"] == {"added": 1, "removed": 2}
    assert len(first.plants) == len(before) - 1
    assert not later.survey.since.gone["plant_id"].isin(deleted).any()


def test_a_corrections_file_is_read_afresh_and_a_plant_that_comes_back_has_its_id(flown, tmp_path):
    flight = shutil.copytree(flown / "a", tmp_path / "flight")
    before = run(flight, tmp_path / "out").plants
    shapes = [before.centroid[5].buffer(0.1).centroid, before.geometry[30:32].union_all().convex_hull]
    corrections = gpd.GeoDataFrame({"Action": ["Remove ", "remove"]}, geometry=shapes, crs=before.crs)
    corrections.to_file(flight / "corrections.geojson")
    after = run(flight, tmp_path / "out").plants
    assert set(before["plant_id"]) - set(after["plant_id"]) >= set(before["plant_id"][[5, 30, 31]])
    corrections[:1].to_file(flight / "corrections.geojson")
    assert list(run(flight, tmp_path / "out").plants["plant_id"]) == list(before["plant_id"].drop(5))
    corrections.assign(Action="delete").to_file(flight / "corrections.geojson")
    with pytest.raises(survey.InputError, match="feature 1 has the action 'delete'"):
        run(flight, tmp_path / "out")


def test_providers_folders_inherit_settings_and_boundaries_and_are_grouped_in_the_morning(flown, tmp_path):
    names = {"a": "Ana/Block 1/2026-03-01", "d": "Ana/Block 1/2026-03-17", "far": "Ben & Co/Block 1/2026-03-09"}
    root, out = copy(flown, tmp_path / "flights", **names), tmp_path / "maps"
    for client in ("Ana", "Ben & Co"):
        (root / client / "Block 1" / "flight.toml").write_text('field = "Block 1"')
    (root / "Ana" / "flight.toml").write_text("scout = 9")
    (root / "Ana" / "invoices").mkdir()
    ground_of(flown / "a").assign(block="Ana's").to_file(root / "boundary.geojson")
    flights = night(root, out)
    assert [flights[name].previous for name in names.values()] == [None, names["a"], None]
    assert [flights[name].counts["to_scout"] for name in names.values()] == [9, 9, 60]
    assert [set(plants_of(out / name)["block"]) for name in names.values()] == [{"Ana's"}, {"Ana's"}, {"whole flight"}]
    page = (out / "index.html").read_text(encoding="utf-8")
    assert page.count('class="field"') == 2 and "<h2>Ben &amp; Co</h2>" in page and " ha" in page
    assert "Ana/Block%201/2026-03-17/thumbnail.jpg" in page and (out / names["d"] / "thumbnail.jpg").is_file()


@pytest.mark.parametrize(
    ("mosaics", "flights"),
    [
        (["client/north", "client/south"], ["client/north", "client/south"]),
        (["a/b/c/2026-03-01", "a/b/d/2026-03-01", "a/e"], ["a/b/c/2026-03-01", "a/b/d/2026-03-01", "a/e"]),
        (["one/part 1", "one/part 2"], ["one"]),
        (["one/odm_orthophoto", "one/odm_dem"], ["one"]),
        (["2026-03-01/north", "2026-03-01/south"], ["2026-03-01"]),
        (["one/export"], ["one"]),
        (["a/2026-03-01", "a/2026-04-01", "a/2026-04-01 b"], ["a/2026-03-01", "a/2026-04-01", "a/2026-04-01 b"]),
        (["a/2026-03-01", "a/2026-04-01", "a/test"], ["a/2026-03-01", "a/2026-04-01", "a/test"]),
    ],
)
def test_which_folders_are_flights(flown, tmp_path, mosaics, flights):
    for name in mosaics:
        (tmp_path / "flights" / name).mkdir(parents=True)
        shutil.copy(flown / "c" / "ortho.tif", tmp_path / "flights" / name)
    assert list(night(tmp_path / "flights", tmp_path / "maps", dry_run=True)) == flights


def test_a_folder_of_photos_does_not_join_a_fields_flights(flown, tmp_path):
    root = copy(flown, tmp_path / "flights", a="client/north/2026-03-01", d="client/north/2026-03-17")
    (root / "client" / "north" / "photos").mkdir()
    (root / "client" / "north" / "photos" / "IMG_1.jpg").touch()
    assert list(night(root, tmp_path / "maps", dry_run=True)) == ["client/north/2026-03-01", "client/north/2026-03-17"]


def test_a_flight_follows_its_own_folder_rather_than_a_neighbour_that_overlaps(flown, tmp_path):
    root = copy(flown, tmp_path / "flights", a="north/2026-03-01", c="south/2026-03-09", d="north/2026-03-17")
    assert night(root, tmp_path / "maps", dry_run=True)["north/2026-03-17"].previous == "north/2026-03-01"


def test_two_halves_of_a_field_both_reach_the_flight_of_the_whole(flown, tmp_path):
    root, out = copy(flown, tmp_path / "flights", a="west", b="east"), tmp_path / "maps"
    west, south, east, north = ground_of(flown / "a").total_bounds
    middle = (west + east) / 2
    for name, limits in (("west", (west - 9, middle)), ("east", (middle, east + 9))):
        half = shapely.box(limits[0], south - 9, limits[1], north + 9)
        gpd.GeoDataFrame(geometry=[half], crs=32647).to_file(root / name / "boundary.geojson")
    night(root, out)
    halves = pd.concat([plants_of(out / name) for name in ("west", "east")])
    ground_of(flown / "d").buffer(5).to_file(copy(flown, root, d="whole") / "whole" / "boundary.geojson")
    night(root, out)
    whole = plants_of(out / "whole")
    assert whole["plant_id"][truth_of(whole, flown / "d")["key"].notna()].isin(halves["plant_id"]).mean() > 0.9


def test_an_unmounted_folder_and_the_users_own_files_are_left_alone(flown, tmp_path):
    root, out = copy(flown, tmp_path / "flights", c="one"), tmp_path / "maps"
    out.mkdir()
    mine = {"index.html": b"<h1>My farm</h1>", ".notes.part.txt": b"mine"}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    for _ in range(2):
        night(root, out)
    assert contents(out).items() >= mine.items() and "one" in (out / "survey-index.html").read_text()
    shutil.rmtree(root / "one")
    with pytest.raises(survey.SurveyError, match="mounted"):
        night(root, out)
    assert [flight["flight"] for flight in json.loads((out / "summary.json").read_text())["flights"]] == ["one"]
    assert record_of(out / "one")["counts"]["plants"] > 50


@pytest.mark.parametrize("name", ["m.survey", "m.report.html", "m.report.json", "verdicts.csv", "scores.html"])
def test_model_commands_replace_their_own_files_and_nobody_elses(tmp_path, name):
    spectra = pd.DataFrame({550: [0.1, 0.2, 0.11, 0.21] * 8, 670: 0.05, 800: pd.Series(range(32)) / 500 + 0.4})
    spectra["label"] = ["healthy", "rust"] * 16

    def commands():
        model = survey.train(spectra, tmp_path / "m.survey", "lda").model
        survey.predict(spectra, model, tmp_path / "verdicts.csv")
        survey.evaluate(spectra, model, tmp_path / "scores.html")

    commands()
    commands()
    (tmp_path / name).write_text("my thesis")
    with pytest.raises(survey.InputError, match="survey did not write it"):
        commands()
    assert (tmp_path / name).read_text() == "my thesis"


def test_work_on_an_older_flight_passes_an_archived_one(flown, tmp_path):
    machine = RecordMachine(flown, tmp_path, seed=1)
    for flight in "ab":
        machine.waiting = [flight]
        machine.add_flight()
    machine.night()
    shutil.rmtree(machine.root / machine.names["b"])
    machine.archived.add("b")
    machine.waiting = ["e"]
    for act in (machine.scout, machine.delete_plant, machine.add_flight):
        act()
        machine.night()
    assert len(machine.labels["a"]) == len(machine.removed["a"]) == 1
    machine.type_label("b")
    machine.night()
    run(machine.root / machine.names["e"], machine.out / machine.names["e"])
    machine.check("e")


def test_work_on_an_older_output_reaches_the_next_flight_by_hand(flown, tmp_path):
    first = run(flown / "a", tmp_path / "a")
    run(flown / "b", tmp_path / "b", previous=first.out)
    labelled, deleted = first.plants["plant_id"][:2]
    type_into_geopackage(first.out, {labelled: "infected"})
    delete_from_geopackage(first.out, [deleted])
    third = run(flown / "d", tmp_path / "d", previous=tmp_path / "b")
    assert list(pd.read_csv(third.out / "label_log.csv")["plant_id"]) == [labelled]
    assert set(first.plants["plant_id"]) - set(third.plants["plant_id"]) == {deleted}


def test_work_on_a_map_comes_back_when_its_deleted_output_is_made_again(flown, tmp_path):
    machine = RecordMachine(flown, tmp_path, seed=1)
    machine.waiting = ["a"]
    for act in (machine.add_flight, machine.type_label, machine.delete_plant):
        act()
        machine.night()
    machine.waiting = ["b"]
    machine.add_flight()
    machine.night()
    shutil.rmtree(machine.out / machine.names["a"])
    machine.night()
    assert len(machine.labels["a"]) == len(machine.removed["a"]) == 1
