"""Which files beside the imagery are its boundary, scouting and corrections, and which only look so."""

import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.flight.folder import is_output
from survey.formats.names import (
    GPS_SUFFIXES,
    LAYER_SUFFIXES,
    TABLE_SUFFIXES,
    UNREAD_WORKBOOK_SUFFIXES,
    VECTOR_SUFFIXES,
    words,
)
from survey.formats.text import MEGABYTE

KINDS = ("scouting", "boundary", "corrections")

# Of several files of one name, a lower rank is used. The others are often what it was made from.
_RANKS = dict.fromkeys(VECTOR_SUFFIXES, 0) | dict.fromkeys((*GPS_SUFFIXES, ".zip", ".xlsx"), 2)
_SUFFIX_RANKS = {
    "scouting": _RANKS | {".csv": 0, ".tsv": 0, ".txt": 1},
    "boundary": _RANKS | {".csv": 2, ".tsv": 2, ".wkt": 2},
    "corrections": _RANKS | {".csv": 2, ".tsv": 2},
}
_NOT_READ = (*UNREAD_WORKBOOK_SUFFIXES, ".dbf", ".shx")
_OTHER_MAP_SUFFIXES = (".wkt", ".dxf", ".dwg", ".gml", ".tab", ".mif", ".fgb", ".gdb", ".fit", ".tcx", ".rar", ".7z")
DATA_SUFFIXES = {*LAYER_SUFFIXES, *TABLE_SUFFIXES, *UNREAD_WORKBOOK_SUFFIXES, *_OTHER_MAP_SUFFIXES}
_MAP_SUFFIXES = {*LAYER_SUFFIXES, *_OTHER_MAP_SUFFIXES} - {".json", ".rar", ".7z"}
_SPELLINGS = {"scouting": {"scouting"}, "boundary": {"boundary", "boundaries"}, "corrections": {"corrections"}}
# `field_boundary` is the boundary. `old_boundary`, `north_boundary` and `scouting 2024` may not be this flight's.
_PLAIN_WORDS = {"field", "fields", "farm", "estate", "orchard", "site", "block", "blocks", "plot", "plots", "trial"}
_LABEL_COLUMNS = {"label", "labels", "severity"}
_BEGINNINGS = {"scouting": ("scout", "label"), "boundary": ("bound", "outline"), "corrections": ("correction",)}


def companion_kind(path: Path) -> str | None:
    """The kind that a file's name says it is, whatever its format."""
    # Windows hides extensions, so `scouting.csv.csv` is common.
    said = set(words(path.name.partition(".")[0])) - _PLAIN_WORDS
    return next((kind for kind in KINDS if len(said) == 1 and said <= _SPELLINGS[kind]), None)


def find_companion(files: Sequence[Path], kind: str) -> Path | None:
    """The one file of a kind among a folder's own files. One that is named just so comes first."""
    suffix_ranks = _SUFFIX_RANKS[kind]
    named = [path for path in files if companion_kind(path) == kind]
    exact = [path for path in named if path.name.lower().partition(".")[0].strip() == kind]
    ranks = {
        path: (path not in exact, suffix_ranks[path.suffix.lower()])
        for path in named
        if path.suffix.lower() in suffix_ranks and _has_only_extensions(path, path in exact)
    }
    best = [path for path in ranks if ranks[path] == min(ranks.values())]
    if len(best) > 1 and best[0] in exact:
        cause = f"it has more than one {kind} file: {listed([path.name for path in best])}"
        raise InputError(best[0].parent, cause, "Keep one of them, or join them into one.")
    if not best and (unusable := [path for path in exact if path.suffix.lower() in _NOT_READ]):
        remedy = f"Save it as {kind} with one of these extensions: {', '.join(suffix_ranks)}."
        raise InputError(unusable[0], f"a {kind} file is not read in this format", remedy)
    return best[0] if len(best) == 1 else None


def looks_like(path: Path) -> str | None:
    """The kind that a table or a map file seems to be, by its name or its folder's."""
    if path.suffix.lower() not in DATA_SUFFIXES:
        return None
    # OpenDroneMap outlines its own products as `.bounds.gpkg`.
    said = [word for word in words(path.stem) if word != "bounds"]
    by_name = (kind for kind in KINDS if any(word.startswith(_BEGINNINGS[kind]) for word in said))
    return next(by_name, companion_kind(path.parent))


def note_unused(files: Sequence[Path], folder: Path, used: Collection[Path], notes: Notes) -> None:
    """Name each file that looks meant for survey and is not `used`, and any other map file in `folder` itself."""
    real = {path.resolve() for path in used if path.suffix.lower() in DATA_SUFFIXES}
    unused = [path for path in files if path.suffix.lower() in DATA_SUFFIXES and path.resolve() not in real]
    if is_output(folder):
        # A mosaic may have been mapped into its own folder, among outputs that are named like inputs.
        unused = list(filter(companion_kind, unused))
    kinds = {path: looks_like(path.relative_to(folder)) for path in unused}
    kinds |= {path: "scouting" for path in unused if not kinds[path] and path.parent == folder and _has_labels(path)}
    for kind in KINDS:
        if own := [path for path in unused if kinds[path] == kind]:
            rule = f"A run reads one {kind} file: the one it is given, or else `{kind}` in the flight's own folder."
            if any(path.suffix.lower() not in _SUFFIX_RANKS[kind] for path in own):
                rule += f" It may be {', '.join(_SUFFIX_RANKS[kind])}."
            notes.warn(f"{listed([path.relative_to(folder).as_posix() for path in own], 8)}: not used. {rule}")
    others = [path for path in unused if not kinds[path] and path.parent == folder]
    if names := [path.name for path in others if _is_map(path)]:
        notes.warn(f"{listed(names, 8)}: not used. To use one, name it `boundary`, `scouting` or `corrections`.")


def _has_labels(path: Path) -> bool:
    """Whether a small table has a column of labels or scores, whatever its name."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    from survey.formats.tables import read_table

    try:
        return path.stat().st_size <= MEGABYTE and not _LABEL_COLUMNS.isdisjoint(read_table(path, _LABEL_COLUMNS))
    except (InputError, OSError):
        return False


def _is_map(path: Path) -> bool:
    if path.suffix.lower() != ".zip":
        return path.suffix.lower() in _MAP_SUFFIXES
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith((".shp", ".kml")) for name in archive.namelist())
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile):
        return False


def _has_only_extensions(path: Path, is_exact: bool) -> bool:
    if is_exact:
        return path.name.count(".") <= 2
    return path.suffix.lower() != ".txt" and all(suffix.lower() in DATA_SUFFIXES for suffix in path.suffixes)
