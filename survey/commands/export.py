"""An output folder's maps, as files for Google Earth, paper, a phone or a spray drone."""

import tempfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args

from survey.core.errors import InputError, SurveyError
from survey.core.notes import Notes
from survey.outputs.destination import make_folder, refuse_inside
from survey.outputs.exports.export_folder import EXPORT_FOLDER, place_exports
from survey.outputs.exports.mapped import Mapped, read_mapped
from survey.outputs.publish import edited_files, read_record

ExportFormat = Literal["kmz", "pdf", "agras"]
_LISTED_FILES = 8


@dataclass(frozen=True, slots=True)
class ExportResult:
    """`files` are all that were written, under `folder`."""

    folder: Path
    files: list[Path]
    notes: list[str]

    def summary(self) -> str:
        """What the command prints."""
        paths = self.files
        if len(paths) > _LISTED_FILES:
            paths = sorted({self.folder / path.relative_to(self.folder).parts[0] for path in paths})
        return "\n".join([*(f"Note: {note}" for note in self.notes), *(f"Wrote {path}" for path in paths)])


def export(maps: str | Path, format: ExportFormat, out: str | Path | None = None) -> ExportResult:
    """Export the output folder `maps` into the folder `out`. By default that is its own `export`."""
    maps, notes = Path(maps), Notes()
    if format not in get_args(ExportFormat):
        raise InputError("--format", f"there is no format {format!r}", "Give kmz, pdf or agras.")
    folder = maps / EXPORT_FOLDER if out is None else Path(out)
    with tempfile.TemporaryDirectory(prefix="survey-", ignore_cleanup_errors=True) as scratch:
        mapped, drafts = read_mapped(maps, Path(scratch)), Path(scratch, "drafts")
        _check_destination(mapped, folder, notes)
        if edited := edited_files(maps):
            notes.warn(f"{edited[0].name} has been edited. New labels count only after you run the flight again.")
        drafts.mkdir()
        # Each format loads libraries of its own.
        getattr(import_module(f"survey.outputs.exports.{format}"), f"write_{format}")(mapped, drafts, notes)
        if read_record(maps) != mapped.record:
            raise SurveyError(f"{maps}: a run replaced it meanwhile, so nothing was exported. Export it again.")
        make_folder(folder, folder)
        return ExportResult(folder, place_exports(drafts, folder, format, mapped.flight_path), notes.texts)


def _check_destination(mapped: Mapped, folder: Path, notes: Notes) -> None:
    if folder.resolve() != (mapped.folder / EXPORT_FOLDER).resolve():
        refuse_inside(folder, Path(mapped.flight_path))
        notes.advise(f"A later run does not remove or renew the files in {folder}. Export again after each run.")
