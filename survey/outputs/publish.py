"""The output folder: a run builds its files aside, then puts them in place without losing anything of the user's."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from survey.core.errors import InputError, SurveyError, require_version
from survey.core.files import flush_to_disk
from survey.core.stamps import content_stamp, file_stamps, stamp
from survey.outputs.destination import locked, make_folder
from survey.outputs.exports.export_folder import EXPORT_FOLDER, withdraw_exports

RECORD = "run.json"
FORMAT = "survey-run"
FORMAT_VERSION = 1
EDITED = "edited"
# Labels typed into these train the next run.
EDITABLE_FILES = ("survey.gpkg", "survey.gpkg-wal", "plants.geojson", "plots.geojson", "cells.geojson", "to_scout.csv")
# A folder that has one of these but no record of a run belongs to somebody else.
MAIN_FILES = ("plants.geojson", "anomaly.tif", "disease_probability.tif", "survey.gpkg", "project.qgz", "report.html")
# What QGIS and SQLite keep beside a file. Each would be wrong beside its successor.
COMPANION_ENDINGS = ("-wal", "-shm", ".aux.xml", ".ovr")
FULL_DISK_BYTES = 4 << 20


@dataclass(frozen=True, slots=True)
class OutputFolder:
    """`work` is hidden, lies on the same disk as `path`, and outlasts a run that is stopped."""

    path: Path
    work: Path

    @property
    def staging(self) -> Path:
        """Where the new files are written."""
        return self.work / "staging"

    @property
    def drafts(self) -> Path:
        return self.work / "drafts"

    def tiles(self, key: str) -> Path:
        """The folder of finished tiles for these inputs. Tiles of other inputs are dropped."""
        for folder in self.work.glob("tiles-*"):
            if folder.name != f"tiles-{key}":
                shutil.rmtree(folder)
        folder = self.work / f"tiles-{key}"
        folder.mkdir(exist_ok=True)
        return folder

    def publish(self, record: dict[str, Any]) -> list[Path]:
        """Replace the earlier run with the staged files. Returns the user's files that had to be moved aside."""
        files = {path.name: content_stamp(path) for path in sorted(self.staging.iterdir())}
        record = {"format": FORMAT, "format_version": FORMAT_VERSION, **record, "files": files}
        text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False, default=str)
        (self.staging / RECORD).write_text(text + "\n", encoding="utf-8")
        for path in self.staging.iterdir():
            flush_to_disk(path)
        if not self.path.exists():
            self.staging.rename(self.path)
            return []
        _refuse_open_files(self.path)
        self.staging.rename(self.work / "ready")
        return self.finish()

    def finish(self) -> list[Path]:
        """Move a complete run in file by file. Can be taken up again from any point."""
        ready, placing, moved = self.work / "ready", self.work / "placing", []
        if ready.exists():
            moved = self._retire({path.name for path in ready.iterdir()})
            ready.rename(placing)
        if placing.exists():
            # The record leaves first and arrives last: a folder that has one is whole.
            for path in sorted(placing.iterdir(), key=lambda path: path.name == RECORD):
                path.replace(self.path / path.name)
            placing.rmdir()
        shutil.rmtree(self.work / "retired", ignore_errors=True)
        return moved

    def discard_drafts(self) -> None:
        for folder in (self.staging, self.drafts):
            shutil.rmtree(folder, ignore_errors=True)

    def _retire(self, arriving: set[str]) -> list[Path]:
        """Clear the way: what the earlier run wrote goes to `retired`, and what the user changed to `edited`."""
        retired = self.work / "retired"
        retired.mkdir(exist_ok=True)
        own = _own_files(read_record(self.path) or read_record(retired))
        in_the_way = {*own, *arriving} - {RECORD}
        # In this order a database is judged, and moved, while its unmerged edits still lie beside it.
        leaving = sorted(path for path in self.path.iterdir() if _main_name(path) in in_the_way)
        kept = [path for path in leaving if _is_changed(path, own)]
        aside = _unused_folder(self.path / EDITED)
        exported = withdraw_exports(self.path, aside)
        with suppress(FileNotFoundError):
            (self.path / RECORD).replace(retired / RECORD)
        for path in leaving:
            folder = aside if path in kept else retired
            folder.mkdir(parents=True, exist_ok=True)
            path.replace(folder / path.name)
        return [aside / path.name for path in kept if path.name == _main_name(path)] + exported


@contextmanager
def open_output(path: Path) -> Iterator[OutputFolder]:
    """Claim an output folder for one run."""
    path = path.resolve()
    output = OutputFolder(path, _make_work_folder(path))
    refusal = f"{path}: another run is writing here. Wait for it, or give another --out."
    try:
        with locked(output.work / "lock", refusal), _working_in(output):
            yield output
    finally:
        with suppress(OSError):
            output.work.rmdir()


@contextmanager
def _working_in(output: OutputFolder) -> Iterator[None]:
    """Finish any earlier run, and start afresh. Tiles are kept only where a second try could use them."""
    path, resumable = output.path, False
    try:
        output.finish()
        _refuse_foreign(path)
        _refuse_open_files(path)
        output.discard_drafts()
        output.staging.mkdir()
        output.drafts.mkdir()
        yield
    except InputError:
        raise
    except BaseException as error:
        resumable = True
        if isinstance(error, Exception) and _is_out_of_space(error, output.work):
            output.discard_drafts()
            raise SurveyError(
                f"{path}: there is no space left on this disk. Any earlier output is unchanged.\n"
                "Free some space and run again: finished tiles are kept."
            ) from error
        # A flight's own files fail as InputError, so this was a write. GDAL does not pass on the system's reason.
        if type(error).__module__.startswith(("rasterio", "pyogrio")):
            raise SurveyError(
                f"{path}: the maps could not be written ({error}). Any earlier output is unchanged.\n"
                "Check the disk's free space, quota and limit on file sizes, and run again."
            ) from error
        raise
    finally:
        if not resumable:
            for folder in filter(Path.is_dir, output.work.iterdir()):
                shutil.rmtree(folder, ignore_errors=True)


def read_record(folder: Path) -> dict[str, Any] | None:
    """The `run.json` of an output folder, or None where it has none of ours."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        return None
    require_version(folder / RECORD, record.get("format_version"), FORMAT_VERSION)
    return record


def output_stamp(folder: Path) -> str:
    """Changes when the folder is mapped again or edited."""
    return stamp(file_stamps(folder / name for name in (RECORD, *EDITABLE_FILES)))


def edited_files(folder: Path) -> list[Path]:
    """The files of an output folder that take labels, and are no longer as the run wrote them."""
    own = _own_files(read_record(folder))
    paths = (folder / name for name in EDITABLE_FILES if not name.endswith("-wal"))
    return [path for path in paths if path.is_file() and _is_changed(path, own)]


def _make_work_folder(path: Path) -> Path:
    beside = not path.exists() or (os.access(path.parent, os.W_OK) and not os.path.ismount(path))
    work = path.with_name(f".{path.name}.survey-work") if beside else path / ".survey-work"
    make_folder(work, path)
    return work


def _refuse_foreign(path: Path) -> None:
    if read_record(path) is None:
        for name in (RECORD, *MAIN_FILES):
            if (path / name).exists():
                cause = "the run would replace this file, and the folder has no sound run.json to show that it wrote it"
                raise InputError(path / name, cause, "Move the file, or give another --out.")


def _refuse_open_files(folder: Path) -> None:
    """Windows moves no file that is open, which would leave half of the earlier run. Renaming it to itself tells."""
    own = (folder / name for name in _own_files(read_record(folder)))
    for path in filter(Path.is_file, [*own, *(folder / EXPORT_FOLDER).rglob("*")]):
        try:
            path.rename(path)
        except PermissionError:
            raise SurveyError(
                f"{path}: it is open in another program, such as QGIS or Excel. The earlier output is unchanged.\n"
                "Close it and run again, or give another --out."
            ) from None


def _is_out_of_space(error: Exception, folder: Path) -> bool:
    # GDAL and SQLite report a full disk in many ways, so ask the disk itself too.
    told = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return told or "No space left" in str(error) or shutil.disk_usage(folder).free < FULL_DISK_BYTES


def _own_files(record: dict[str, Any] | None) -> dict[str, str]:
    return record.get("files", {}) if record else {}


def _is_changed(path: Path, own: dict[str, str]) -> bool:
    if path.name not in own or not path.is_file():
        return True
    has_unmerged_edits = path.with_name(f"{path.name}-wal").exists()
    return has_unmerged_edits or content_stamp(path) != own[path.name]


def _main_name(path: Path) -> str:
    return min((path.name.removesuffix(ending) for ending in COMPANION_ENDINGS), key=len)


def _unused_folder(parent: Path) -> Path:
    number = 1
    while (parent / str(number)).exists():
        number += 1
    return parent / str(number)
