"""Reruns, interruptions and failures lose nothing."""

import errno
import itertools
from pathlib import Path

import pytest
from pyogrio.errors import DataSourceError
from runs import assert_same_maps, contents, small_orchard

import survey
from survey.engine import tile_work
from survey.outputs import publish
from survey.outputs.publish import open_output


def publish_files(out, **files):
    with open_output(out) as output:
        for name, text in files.items():
            (output.staging / name).write_text(text)
        return output.publish({})


def texts(out):
    return {Path(name).as_posix(): data.decode() for name, data in contents(out).items() if name != "run.json"}


@pytest.mark.parametrize("user_files", [{}, {"notes.txt": "mine"}])
def test_a_rerun_leaves_no_stale_file_and_keeps_the_user_s(tmp_path, user_files):
    out = tmp_path / "out"
    publish_files(out, map="old", stale="old")
    for name, text in user_files.items():
        (out / name).write_text(text)
    assert publish_files(out, map="new") == []
    assert texts(out) == {"map": "new", **user_files}
    assert list(tmp_path.iterdir()) == [out]


def test_edited_files_and_open_databases_are_moved_aside(tmp_path):
    publish_files(tmp_path, map="old", database="old", sheet="old")
    (tmp_path / "sheet").write_text("OLD")
    (tmp_path / "database-wal").write_text("pending")
    moved = publish_files(tmp_path, map="new", database="new")
    assert sorted(path.name for path in moved) == ["database", "sheet"]
    aside = {"edited/1/sheet": "OLD", "edited/1/database": "old", "edited/1/database-wal": "pending"}
    assert texts(tmp_path) == {"map": "new", "database": "new", **aside}


def test_somebody_else_s_maps_are_not_replaced(tmp_path):
    (tmp_path / "plants.geojson").write_text("mine")
    with pytest.raises(survey.InputError, match=r"plants\.geojson"):
        publish_files(tmp_path, map="new")
    assert texts(tmp_path) == {"plants.geojson": "mine"}


def test_two_runs_cannot_share_an_output(tmp_path):
    with open_output(tmp_path / "out"), pytest.raises(survey.SurveyError, match="another run"):
        publish_files(tmp_path / "out", map="new")


@pytest.mark.parametrize("name", ["sheet", "export/map.pdf"])
def test_a_file_that_windows_holds_open_leaves_the_earlier_run_whole(tmp_path, monkeypatch, name):
    out, rename = tmp_path / "out", Path.rename
    publish_files(out, map="old", sheet="old")
    (out / "export").mkdir()
    (out / "export" / "map.pdf").write_text("old")
    before = contents(out)

    def as_on_windows(source, target):
        if source == out / name:
            raise PermissionError(errno.EACCES, "Sharing violation")
        return rename(source, target)

    with pytest.raises(survey.SurveyError, match="open in another program"), open_output(out) as output:
        monkeypatch.setattr(Path, "rename", as_on_windows)
        output.publish({})
    with pytest.raises(survey.SurveyError, match=Path(name).name), open_output(out):
        pytest.fail("The run began.")
    assert contents(out) == before
    monkeypatch.undo()
    publish_files(out, map="new")
    assert texts(out) == {"map": "new", "export/map.pdf": "old"}


@pytest.mark.parametrize("moves_before_the_stop", range(7))
def test_publishing_is_finished_by_the_next_run(tmp_path, monkeypatch, moves_before_the_stop):
    out, moves, replace = tmp_path / "out", itertools.count(), Path.replace
    publish_files(out, a="old", b="old", stale="old")
    (out / "notes").write_text("mine")

    def stopping_replace(source, target):
        if next(moves) == moves_before_the_stop:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping_replace)
        publish_files(out, a="new", b="new")
    assert not {"old", "new"} <= set(texts(out).values())
    assert (out / "run.json").exists() == (moves_before_the_stop == 0)
    with open_output(out):
        assert texts(out) == {"a": "new", "b": "new", "notes": "mine"}


def test_a_full_disk_is_named_and_the_run_resumes_from_its_tiles(tmp_path, monkeypatch):
    flight, out = small_orchard(tmp_path / "flight"), tmp_path / "out"
    survey.run(flight, tmp_path / "reference", tile_size=100)
    survey.run(flight, out, scout=5)
    before = contents(out)

    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(survey.SurveyError, match="no space left"):
        patch.setattr(publish, "flush_to_disk", full)
        survey.run(flight, out, tile_size=100)
    assert contents(out) == before

    damaged = next(tmp_path.glob(".out.survey-work/tiles-*/masks/*"))
    damaged.write_bytes(bytes(damaged.stat().st_size))
    outlined, outline = [], tile_work.outline_crowns
    monkeypatch.setattr(tile_work, "outline_crowns", lambda *arguments: outlined.append(1) or outline(*arguments))
    survey.run(flight, out, tile_size=100)
    assert len(outlined) == 1
    assert_same_maps(out, tmp_path / "reference")


def test_a_write_that_gdal_fails_on_a_disk_with_room_is_explained(tmp_path):
    with pytest.raises(survey.SurveyError, match="quota"), open_output(tmp_path / "out"):
        raise DataSourceError("Failed to commit transaction")


def test_maps_written_beside_their_mosaic_are_not_taken_for_imagery(tmp_path):
    flight = small_orchard(tmp_path / "flight")
    first = survey.run(flight / "ortho.tif", flight)
    again = survey.run(flight, tmp_path / "out")
    assert again.record["inputs"]["files"] == first.record["inputs"]["files"]
