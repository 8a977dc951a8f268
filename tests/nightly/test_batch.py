import html
import json
import os
import random
import shutil
import subprocess
import sys
import time

import pytest
import rasterio
from filelock import FileLock
from runs import SURVEY, assert_same_maps, contents, features_of, record_of, settled, small_orchard

import survey
from survey.core.stamps import file_stamps

LABELLED = {"plants": 120, "sensor": "hyperspectral", "bands": 20, "pixel_size_m": 0.2}


def statuses(result):
    return {outcome.flight: outcome.status for outcome in result.flights}


def test_a_doubtful_map_is_the_first_that_the_morning_shows(survey_command, tmp_path):
    root, out = tmp_path / "flights", tmp_path / "maps"
    small_orchard(root / "a sound one")
    faulty = small_orchard(root / "overexposed", shift_m=(500.0, 0.0))
    with rasterio.open(faulty / "ortho.tif") as source:
        pixels, place = source.read(), {"crs": source.crs, "transform": source.transform}
    with rasterio.open(faulty / "ortho.tif", "w", "GTiff", *pixels.shape[::-1], dtype="uint8", **place) as mosaic:
        mosaic.write((pixels * 2.4).clip(0, 255))

    printed = survey_command("batch", root, "--out", out, "--settle", 0).output
    warning = record_of(out / "overexposed")["warnings"][0]
    assert warning in printed
    assert json.loads((out / "summary.json").read_text())["flights"][1]["warnings"][0] == warning
    page = html.unescape((out / "index.html").read_text(encoding="utf-8"))
    assert page.index(warning) < page.index("<details>") < page.index("a sound one")


def test_a_night_maps_what_is_new_and_explains_what_is_not(survey_command, tmp_path):
    root, out = tmp_path / "flights", tmp_path / "maps"
    small_orchard(root / "good")
    (small_orchard(root / "broken & lost") / "ortho.tif").write_bytes(b"II*\0 cut short")
    settled(root)
    (small_orchard(root / "arriving") / "ortho.tif").touch()

    assert statuses(survey.batch(root, out, dry_run=True))["good"] == "due"
    assert not out.exists()

    tell = (
        f"\"{sys.executable}\" -c \"import os; open(r'{tmp_path / 'told'}', 'w').write(os.environ['SURVEY_FAILED'])\""
    )
    survey_command("batch", root, "--out", out, "--on-done", tell, status=1)
    summary = json.loads((out / "summary.json").read_text())
    assert summary["counts"] == {"mapped": 1, "unchanged": 0, "waiting": 1, "failed": 1}
    assert (tmp_path / "told").read_text() == "1"
    assert "broken &amp; lost" in (out / "index.html").read_text()
    assert "ortho.tif" in (out / "logs" / "broken & lost.log").read_text()

    before = contents(out / "good")
    second = survey.batch(root, out)
    assert statuses(second) == {"arriving": "waiting", "broken & lost": "failed", "good": "unchanged"}
    assert "Not tried again" in second.flights[1].reason
    assert contents(out / "good") == before

    shutil.copy(root / "good" / "ortho.tif", root / "broken & lost")
    (root / "flight.toml").write_text("scout = 7")
    assert set(statuses(survey.batch(settled(root), out)).values()) == {"mapped"}
    assert record_of(out / "good")["settings"]["scout"] == 7


def test_the_root_may_set_what_a_flight_may_not(tmp_path):
    root = tmp_path / "flights"
    for folder in (small_orchard(root / "plain").parent, small_orchard(root / "asking")):
        (folder / "flight.toml").write_text('recipe = "embedding"')
    assert statuses(survey.batch(settled(root), tmp_path / "maps", dry_run=True)) == {
        "asking": "failed",
        "plain": "due",
    }


def test_odd_names_in_the_root_neither_hide_a_flight_nor_stop_the_batch(tmp_path):
    root = tmp_path / "flights"
    first = small_orchard(root / "Green Thumb Farm")
    (shutil.copytree(first, root / "logged") / "run.json").write_text('{"pilot": "A"}')
    for name in ("@eaDir", "System Volume Information", "index.html"):
        (root / name).mkdir()
    shutil.copy(first / "ortho.tif", root / "north_dsm.tif")
    expected = {"Green Thumb Farm": "mapped", "logged": "mapped", "index.html": "failed"}
    if sys.platform == "linux":
        shutil.copytree(first, root / os.fsdecode(b"caf\xe9"))
        expected["caf\\udce9"] = "failed"
    result = survey.batch(root, tmp_path / "maps", settle_minutes=0)
    assert statuses(result) == expected
    assert all("Rename" in outcome.reason for outcome in result.flights if outcome.status == "failed")


def test_a_file_that_becomes_readable_has_changed(tmp_path, monkeypatch):
    (mosaic := tmp_path / "ortho.tif").touch()
    readable = file_stamps([mosaic])
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert file_stamps([mosaic]) != readable


def test_flights_of_a_field_are_chained_by_date_and_share_its_model(tmp_path):
    root, out = tmp_path / "flights", tmp_path / "maps"
    small_orchard(root / "a later", day=20, scouted=0, shift_m=(1.0, 0.5), **LABELLED)
    small_orchard(root / "b first", scouted=100, **LABELLED)
    small_orchard(root / "c elsewhere", day=30, shift_m=(900.0, 0.0))
    assert [outcome.previous for outcome in survey.batch(root, out).flights] == ["b first", None, None]
    later, first = (features_of(out / name / "plants.geojson")[0] for name in ("a later", "b first"))
    assert later["plant_id"].isin(first["plant_id"]).mean() > 0.95
    assert later["disease_probability"].notna().all()

    labels = root / "b first" / "scouting.csv"
    labels.write_text("\n".join(labels.read_text().splitlines()[:-1]))
    result = survey.batch(settled(root), out, dry_run=True)
    assert statuses(result) == {"a later": "due", "b first": "due", "c elsewhere": "unchanged"}


def test_a_second_batch_leaves_the_first_alone(survey_command, tmp_path):
    small_orchard(tmp_path / "flights" / "one")
    (tmp_path / "maps").mkdir()
    with FileLock(tmp_path / "maps" / ".batch.lock"):
        refusal = survey_command("batch", tmp_path / "flights", "--out", tmp_path / "maps", status=1)
    assert "already running" in refusal.output
    assert not (tmp_path / "maps" / "one").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_batches_leave_whole_outputs_and_end_as_an_undisturbed_one(tmp_path):
    root, out, moments = tmp_path / "flights", tmp_path / "maps", random.Random(0)
    for number in range(4):
        small_orchard(root / f"day {number}", plants=60, day=10 * number)
    survey.batch(root, tmp_path / "reference")

    for number in range(3):
        process = subprocess.Popen([*SURVEY, "batch", root, "--out", out], stdout=subprocess.DEVNULL)
        while process.poll() is None and not (out / f".day {number}.survey-work").exists():
            time.sleep(0.01)
        time.sleep(moments.uniform(0, 0.8))
        process.kill()
        process.wait()
        time.sleep(0.5)
        for record in out.glob("day */run.json"):
            assert_same_maps(record.parent, tmp_path / "reference" / record.parent.name)

    assert not survey.batch(root, out).counts["failed"]
    for number in range(4):
        assert_same_maps(out / f"day {number}", tmp_path / "reference" / f"day {number}")
    assert not list(out.glob(".*"))


def test_a_model_in_memory_reaches_the_child_and_counts_as_an_input(tmp_path):
    root, out = tmp_path / "flights", tmp_path / "maps"
    labelled = small_orchard(tmp_path / "labelled", scouted=100, **LABELLED)
    small_orchard(root / "new", seed=1, scouted=0, **LABELLED)
    model = survey.train(labelled, tmp_path / "lda.survey", recipe="lda").model
    assert survey.batch(root, out, model=model).flights[0].recipe == "lda"
    assert statuses(survey.batch(root, out, True, False, 0, None, model=model)) == {"new": "unchanged"}
    other = survey.train(labelled, tmp_path / "pls.survey", recipe="pls-da").model
    assert statuses(survey.batch(root, out, True, model=other)) == {"new": "due"}
