"""From map to field and back, through the command line."""

import io
import json
import shutil
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from orchard_visits import (
    FOUND_AS,
    fly,
    notes_of,
    plants_of,
    sheet_of,
    truth_of,
    type_into_geojson,
    type_into_geopackage,
    visited,
)
from runs import record_of


@pytest.fixture(scope="module")
def run(survey_command):
    def invoke(flight, out, *options, status=0):
        result = survey_command("run", flight, "--out", out, "--workers", 1, *FOUND_AS, *options, status=status)
        return " ".join(result.output.split()) if status else out

    return invoke


@pytest.fixture(scope="module")
def field(tmp_path_factory, run):
    """March without labels (`blank`) and with its sheet (`trained`), and April, flown 4 m off."""
    root = tmp_path_factory.mktemp("loop")
    march, april = fly(root / "march"), fly(root / "april", day=30, shift_m=(4, 0))
    blank = run(march, root / "blank")
    sheet = visited(sheet_of(blank), march)
    sheet.to_csv(root / "sheet.csv", index=False)
    trained = run(march, shutil.copytree(blank, root / "trained"), "--labels", root / "sheet.csv")
    everything = visited(pd.DataFrame(plants_of(blank)[["plant_id", "lon", "lat"]]), march)
    green = everything[everything["label"].isin(["healthy", "infected"])].reset_index(drop=True)
    return SimpleNamespace(march=march, april=april, blank=blank, trained=trained, sheet=sheet, green=green)


@pytest.fixture
def saved(tmp_path):
    def save(table, **options):
        table.to_csv(tmp_path / "scouting.csv", index=False, **options)
        return "--labels", tmp_path / "scouting.csv"

    return save


def auc(out, flight):
    plants = plants_of(out)
    truth = truth_of(plants, flight)["label"][plants["label"] == ""]
    sick, well = (
        plants["disease_probability"][truth.index[truth == name]].to_numpy() for name in ("infected", "healthy")
    )
    return (sick[:, None] > well).mean()


def log_of(out):
    return pd.read_csv(out / "label_log.csv", keep_default_na=False)


def assert_labels_are_on_their_plants(out, flight, at_least):
    plants = plants_of(out).query("label != ''")
    assert len(plants) >= at_least
    assert (plants["label"] == truth_of(plants, flight)["label"]).all()


def test_the_whole_loop(field, run, tmp_path):
    first = plants_of(field.blank)
    assert first["disease_probability"].isna().all()
    assert sheet_of(field.blank)["reason"].value_counts()["random"] == 20
    assert list(gpd.read_file(field.blank / "to_scout.gpx", layer="waypoints")["name"]) == list(field.sheet["plant_id"])

    assert list(plants_of(field.trained)["plant_id"]) == list(first["plant_id"])
    assert auc(field.trained, field.march) > 0.95
    next_sheet = sheet_of(field.trained)
    reasons = next_sheet["reason"].value_counts()
    assert len(next_sheet) == 60 and reasons["suspect"] > 10 and reasons["random"] >= 20
    assert not next_sheet["plant_id"].isin(field.sheet["plant_id"][field.sheet["label"] != ""]).any()
    incidence = record_of(field.trained)["counts"]["scouted_incidence"]
    assert 0.1 < incidence["estimate"] < (field.sheet["label"] == "infected").mean()

    out = run(field.april, tmp_path / "april", "--previous", field.trained)
    second = plants_of(out)
    before, now = (
        plants.join(truth_of(plants, flight).add_prefix("true_")).dropna(subset="true_key").set_index("true_key")
        for plants, flight in ((first, field.march), (second, field.april))
    )
    both = now.join(before.add_suffix("_before"), how="inner")
    assert (both["plant_id"] == both["plant_id_before"]).mean() >= 0.99
    assert len(both) > 0.95 * len(second)
    assert (out / "model.survey").read_bytes() == (field.trained / "model.survey").read_bytes()
    assert auc(out, field.april) > 0.95
    assert (both.query("true_label == true_label_before == 'healthy'")["change"] == "same").mean() > 0.97
    assert (both.query("true_label != true_label_before == 'healthy'")["change"] == "worse").mean() > 0.6
    assert both["history"].str.fullmatch(r"2026-03-01 new; 2026-03-31 \w+").all()
    assert set(second["label_date"]) == {"", "2026-03-01"}
    assert record_of(out)["counts"]["mosaic_shift_m"] == pytest.approx(4, abs=0.2)


def test_a_sheet_back_from_excel_gives_the_same_model(field, run, saved, tmp_path):
    sheet = field.sheet.assign(label=" " + field.sheet["label"].str.upper()).sort_values("label")
    options = saved(sheet.rename(columns=str.title), sep=";", decimal=",", encoding="utf-8-sig")
    out = run(field.march, tmp_path / "out", *options)
    assert plants_of(out)["disease_probability"].equals(plants_of(field.trained)["disease_probability"])


def test_the_next_sheet_saved_over_the_first_adds_to_it(field, run, saved, tmp_path):
    out = shutil.copytree(field.trained, tmp_path / "out")
    options = saved(visited(sheet_of(out), field.march))
    for _ in range(2):
        assert_labels_are_on_their_plants(run(field.march, out, *options), field.march, at_least=110)


def test_too_few_labels_say_how_many_more(field, run, saved, tmp_path):
    few = pd.concat([field.green.query("label == 'healthy'")[:20], field.green.query("label == 'infected'")[:5]])
    out = run(field.march, tmp_path / "out", *saved(few))
    assert "3 more infected" in notes_of(out)
    assert not (out / "model.survey").exists()


def test_leftovers_are_listed_and_never_learnt(field, run, saved, tmp_path):
    labels = field.green[:100].copy()
    labels.loc[0, "label"] = "helthy"
    twice = labels[1:2].assign(label="dead")
    stale = labels[2:3].assign(plant_id="P00000000")
    out = run(field.march, tmp_path / "out", *saved(pd.concat([labels, twice, stale, labels[3:4]])))
    left_out = log_of(out).query("not used")["left_out_because"].value_counts().to_dict()
    assert left_out == {
        "that plant has labels that disagree": 2,
        "fewer than 8 plants have that label": 1,
        "no plant of this flight has that plant_id": 1,
        "it repeats another label of that plant": 1,
    }
    assert "'helthy' (1)" in notes_of(out)
    assert set(plants_of(out)["class"]) == {"healthy", "infected"}


def test_labels_that_mean_nothing_map_nothing(field, run, saved, tmp_path):
    shuffled = field.green.assign(label=np.random.default_rng(0).permutation(field.green["label"]))
    out = run(field.march, tmp_path / "out", *saved(shuffled))
    assert "no better than chance" in notes_of(out)
    assert plants_of(out)["disease_probability"].isna().all()
    assert not (out / "disease_probability.tif").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda labels: labels.rename(columns={"lon": "lat", "lat": "lon"}), "swapped"),
        (lambda labels: labels.assign(lat=labels["lat"] + 0.5), "outside the flight"),
        (lambda labels: labels.replace("healthy", "bien"), "[labels] healthy = "),
        (lambda labels: labels.rename(columns={"label": "remark"}), "no `label` column"),
    ],
)
def test_bad_labels_are_refused(field, run, saved, tmp_path, spoil, message):
    assert message in run(field.march, tmp_path / "out", *saved(spoil(field.green.drop(columns="plant_id"))), status=2)


def test_a_sheet_finds_its_plants_after_other_settings(field, run, saved, tmp_path):
    out = run(field.march, tmp_path / "fresh", "--plant-size", 4.6, *saved(field.sheet))
    assert_labels_are_on_their_plants(out, field.march, at_least=55)
    ids_only = saved(field.sheet[["plant_id", "label"]])
    out = shutil.copytree(field.blank, tmp_path / "again")
    for _ in range(2):
        assert_labels_are_on_their_plants(run(field.march, out, "--plant-size", 4.6, *ids_only), field.march, 55)


def test_a_sheet_reaches_another_flight_only_through_previous(field, run, saved, tmp_path):
    assert "--previous" in run(field.april, tmp_path / "out", *saved(field.sheet), status=2)
    out = run(field.april, tmp_path / "out", "--previous", field.blank, *saved(field.sheet))
    plants = plants_of(out).query("label != ''")
    given = dict(zip(truth_of(field.sheet, field.march)["key"], field.sheet["label"], strict=True))
    expected = truth_of(plants, field.april)["key"].dropna().map(given)
    assert len(expected) >= 55
    assert list(expected) == list(plants["label"][expected.index])


def type_into_sheet(out, labels):
    sheet = sheet_of(out)
    sheet.assign(label=sheet["plant_id"].map(labels)).to_csv(out / "to_scout.csv", index=False)


@pytest.mark.parametrize("type_in", [type_into_geopackage, type_into_geojson, type_into_sheet])
def test_typed_labels_train_and_outlast_reruns(field, run, tmp_path, type_in):
    out = shutil.copytree(field.blank, tmp_path / "out")
    type_in(out, dict(zip(field.sheet["plant_id"], field.sheet["label"].str.title(), strict=True)))
    assert auc(run(field.april, tmp_path / "april", "--previous", out), field.april) > 0.95
    for options in ((), ("--plant-size", 4.6), ()):
        assert_labels_are_on_their_plants(run(field.march, out, *options), field.march, at_least=55)
    assert plants_of(out)["disease_probability"].equals(plants_of(field.trained)["disease_probability"])


def test_typing_corrects_and_clears_the_sheet(field, run, saved, tmp_path):
    out, options = shutil.copytree(field.trained, tmp_path / "out"), saved(field.sheet)
    one, other = field.sheet.query("label == 'healthy'")["plant_id"][:2]
    for edits in ({one: "dead", other: None}, {one: "infected"}, {}):
        type_into_geopackage(out, edits)
        shown = plants_of(run(field.march, out, *options)).set_index("plant_id")["label"]
        assert list(shown[[one, other]]) == [edits.get(one, "infected"), ""]


def test_labels_accumulate_and_a_worse_model_is_not_taken(field, run, saved, tmp_path):
    points = visited(field.green[["lon", "lat"]].assign(lon=field.green["lon"] + 4 / 111_170), field.april)[:100]
    wrong = points.assign(label=np.random.default_rng(0).permutation(points["label"]))
    out = run(field.april, tmp_path / "out", "--previous", field.trained, *saved(wrong))
    assert (out / "model.survey").read_bytes() == (field.trained / "model.survey").read_bytes()

    run(field.april, out, "--previous", field.trained, *saved(points))
    by_date = log_of(out).query("used")["date"].value_counts()
    assert by_date["2026-03-01"] >= 50
    assert 90 <= by_date["2026-03-31"] <= 100


def test_a_flight_without_a_date_keeps_the_confirmed_cases_but_not_the_healthy_labels(field, run, tmp_path):
    april = shutil.copytree(field.april, tmp_path / "april")
    (april / "flight.toml").unlink()
    undated = record_of(run(april, tmp_path / "undated", "--previous", field.trained))
    dated = record_of(run(field.april, tmp_path / "dated", "--previous", field.trained))
    assert undated["counts"]["confirmed"] == dated["counts"]["confirmed"] > 0
    plants = plants_of(tmp_path / "undated")
    assert plants["confirmed"].equals(plants["judged_by"] == "scout")
    assert "has no date" in " ".join(undated["notes"])
    assert "has no date" not in " ".join(dated["notes"])


def test_the_summary_says_what_changed(field, survey_command, tmp_path):
    said = survey_command("run", field.april, "--out", tmp_path, "--previous", field.trained, *FOUND_AS).output
    change = record_of(tmp_path)["counts"]["change"]
    assert change["worse"]
    assert f"Since 2026-03-01: {change['worse']} worse, {change['better']} better" in said


def test_a_rerun_changes_nothing_even_onto_its_own_previous(field, run, tmp_path):
    apart = run(field.april, tmp_path / "apart", "--previous", field.trained)
    in_place = shutil.copytree(field.trained, tmp_path / "in_place")
    expected = {name: (apart / name).read_bytes() for name in ("plants.geojson", "to_scout.csv", "label_log.csv")}
    for out, previous in ((apart, field.trained), (in_place, in_place), (in_place, in_place)):
        run(field.april, out, "--previous", previous)
        assert {name: (out / name).read_bytes() for name in expected} == expected


def test_plants_that_are_gone_or_not_flown_get_their_ids_back(field, run, tmp_path):
    part = fly(tmp_path / "part", day=5, missing=0.15, shift_m=(-3, 2))
    whole = gpd.read_file(part / "truth" / "truth.gpkg", layer="scored_area")
    west, south, east, north = whole.total_bounds
    whole.clip_by_rect(west, south, (west + east) / 2 + 10, north).to_file(part / "boundary.gpkg")
    middle = run(part, tmp_path / "middle", "--previous", field.blank)
    counts = record_of(middle)["counts"]["change"]
    assert 5 < counts["gone"] < 25 < counts["not flown"]
    april = shutil.copytree(field.april, tmp_path / "april")
    whole.buffer(10).to_file(april / "boundary.gpkg")
    last = plants_of(run(april, tmp_path / "last", "--previous", middle))
    assert last["plant_id"].isin(plants_of(field.blank)["plant_id"]).mean() > 0.98
    assert last["history"].str.contains("not flown").sum() > 25


def test_a_flight_without_plants_does_not_end_their_ids(field, run, tmp_path):
    bare = fly(tmp_path / "bare", day=3, missing=1, yellow=0, dead=0, infected=0, grass=0)
    last = run(field.april, tmp_path / "last", "--previous", run(bare, tmp_path / "out", "--previous", field.blank))
    assert plants_of(last)["plant_id"].isin(plants_of(field.blank)["plant_id"]).mean() > 0.98


@pytest.mark.parametrize("other", [{"seed": 5}, {"shift_m": (5000, 0)}])
def test_a_previous_of_another_field_is_refused(field, run, tmp_path, other):
    flight = fly(tmp_path / "other", **other)
    assert "another field" in run(flight, tmp_path / "out", "--previous", field.trained, status=2)


def test_a_given_model_maps_another_flight_and_stays_in_its_own_folder(field, run, tmp_path):
    out = run(field.april, tmp_path / "april", "--model", field.trained / "model.survey")
    assert auc(out, field.april) > 0.95
    assert not record_of(out)["trained"]
    own = shutil.copytree(field.trained, tmp_path / "own")
    assert (run(field.march, own, "--model", own / "model.survey") / "model.survey").is_file()


def test_a_newer_or_damaged_history_is_refused(field, run, tmp_path):
    previous, newer = shutil.copytree(field.blank, tmp_path / "previous"), io.BytesIO()
    np.savez(newer, header=np.frombuffer(json.dumps({"format_version": 99}).encode(), np.uint8))
    for content, message in ((newer.getvalue(), "Upgrade"), (newer.getvalue()[:90], "damaged")):
        (previous / "field.npz").write_bytes(content)
        assert message in run(field.april, tmp_path / "out", "--previous", previous, status=2)
