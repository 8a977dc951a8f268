"""Which flights lie under a batch's root, and when they last changed."""

import math
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from survey.core.errors import InputError, printable
from survey.core.files import find_beside
from survey.core.notes import listed
from survey.flight.config import folders_down_to, settings_file
from survey.flight.field_files.companions import DATA_SUFFIXES, KINDS, companion_kind, find_companion, looks_like
from survey.flight.field_files.review_files import find_review_files
from survey.flight.folder import MAX_DEPTH, is_output, is_skipped_folder, is_stray, list_files, reference_kind
from survey.formats.dates import date_in_text
from survey.formats.names import words
from survey.nightly.state import STATE_FILE

MOSAIC_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".hdr")
# What cameras, mosaicking programs and people call the folders inside one flight.
_PART_OF_A_FLIGHT = re.compile(
    r"odm .*|\d (initial|densification|dsm ortho|index)|(part|tile|strip|line|chunk) ?\w{,3}|.* pika .*|\d+ \d+ .*"
    r"|(tiles|parts|bands|submodels|map|models|capture|raw|images|photos|exports?|ortho\w*|mosaics?|reflectance)"
    r"|(dsm|dem|dtm|surface|red|green|blue|nir|red ?edge|thermal|rgb|ms|multispectral|vnir|swir)"
)


def find_flights(root: Path, out: Path) -> dict[str, Path]:
    """Each flight under `root`, by the name of its output folder: a folder at any depth, or a mosaic file in `root`."""
    if not root.is_dir():
        raise InputError(root, "there is no such folder", "Give the folder that holds a subfolder for each flight.")
    if root.is_relative_to(out):
        raise InputError(out, "the output folder holds the flights, which are only ever read", "Give another --out.")
    entries = [path for path in _entries(root) if not out.is_relative_to(path)]
    flights: dict[str, Path] = {}
    for folder in filter(Path.is_dir, entries):
        flights |= {path.relative_to(root).as_posix(): path for path in _flights_in(folder) or [folder]}
    files = [path for path in entries if path.is_file() and _is_mosaic(path)]
    stems = Counter([*flights, *(path.stem for path in files)])
    flights |= {path.stem if stems[path.stem] == 1 else path.name: path for path in files}
    return {printable(name): path for name, path in flights.items()}


def inherited_boundaries(flight: Path, root: Path) -> list[Path]:
    """The boundary files in the folders above a flight that has none of its own, the nearest first."""
    folders = reversed(folders_down_to(flight, root))
    own, *above = (find_companion(_data_files(folder), "boundary") for folder in folders)
    return [] if own else [path for path in above if path]


def layer_files(layers: list[Path]) -> list[Path | None]:
    """With the parts in which a change may lie: renaming a shapefile's block touches only its .dbf."""
    endings = (".dbf", ".prj", ".gpkg-wal")
    return [*layers, *(find_beside(path.parent, [path.stem + ending]) for path in layers for ending in endings)]


def unused_above(flight: Path, root: Path) -> list[str]:
    """A sentence on the files in the folders above a flight that look meant for it, and that no flight inherits."""
    unused: list[Path] = []
    with suppress(OSError, InputError):
        for folder in folders_down_to(flight, root)[:-1]:
            files = _data_files(folder)
            boundary = find_companion(files, "boundary")
            unused += [path for path in files if path != boundary and looks_like(Path(path.name))]
    rule = "Flights inherit only a file named `boundary`. Scouting and corrections go in a flight's own folder."
    names = [printable(path.relative_to(root).as_posix()) for path in unused]
    return [f"{listed(names)}: not used. {rule}"] if names else []


def _data_files(folder: Path) -> list[Path]:
    suffixes = (*DATA_SUFFIXES, ".dbf", ".shx")
    names = [name for name in os.listdir(folder) if name.lower().endswith(suffixes)]  # noqa: PTH208 (quicker)
    return [folder / name for name in sorted(names) if not is_stray(name)]


def flight_files(flight: Path) -> list[Path]:
    if flight.is_dir():
        return list_files(flight)
    siblings = list(filter(Path.is_file, _entries(flight.parent)))
    own = [path for path in siblings if path.name.startswith(flight.stem) or companion_kind(path)]
    return own + [path for path in find_review_files(siblings) if path not in own]


def minutes_since_change(flight: Path, now_s: float) -> float:
    """Hidden files count, as copying programs fill one and rename it. A date far ahead is a wrong clock."""
    files = [*flight_files(flight), *(path for path in flight.rglob(".*") if path.is_file())]
    return min((abs(now_s - path.stat().st_mtime) / 60 for path in files), default=math.inf)


def _entries(folder: Path) -> list[Path]:
    entries = []
    for path in sorted(folder.iterdir()):
        is_skipped = is_skipped_folder(path.name) or _is_output(path) if path.is_dir() else is_stray(path.name)
        if not is_skipped:
            entries.append(path)
    return entries


def _is_mosaic(path: Path) -> bool:
    if path.suffix.lower() not in MOSAIC_SUFFIXES:
        return False
    # This loads GDAL, which a night with nothing to do seldom needs.
    from survey.flight.imagery import surface_rank

    return surface_rank(path) is None and reference_kind(path) is None


def _is_output(path: Path) -> bool:
    return is_output(path) or os.path.lexists(path / STATE_FILE)


def _flights_in(folder: Path, depth: int = MAX_DEPTH) -> list[Path]:
    """The flights in a client's or a field's folder. Empty where the folder is itself one flight."""
    try:
        entries = _entries(folder)
        files, children = [path for path in entries if path.is_file()], [path for path in entries if path.is_dir()]
        if not children or not depth or any(map(_is_mosaic, files)):
            return []
        children = list(filter(_may_hold_flights, children))
        dates = {date_in_text(child.name) for child in children} - {None}
        is_group = len(dates) == len(children) or all(map(settings_file, children))
        # The folders inside a dated or scouted flight are its parts, whatever they look like.
        is_flight = date_in_text(folder.name) or _has_sidecar(folder, ("scouting",))
        if not is_group and not is_flight and _span_several_days(children):
            is_group, children = True, [child for child in children if not _is_beside_flights(child)]
        if not is_group and (is_flight or any(map(_is_part_of_a_flight, children))):
            return []
        below = [_flights_in(child, depth - 1) for child in children]
        are_fields = len(children) > 1 and all(map(_has_own_mosaic, children))
        if not (is_group or any(below) or are_fields or any(map(_has_sidecar, children))):
            return []
        return [flight for child, flights in zip(children, below, strict=True) for flight in flights or [child]]
    except (OSError, InputError):
        # It will fail as a flight, with its reason, and not stop the others.
        return []


def _span_several_days(folders: list[Path]) -> bool:
    """The lines of one raw flight may cross midnight, and its references may be months old."""
    dates = [date for folder in folders if not reference_kind(folder) and (date := date_in_text(folder.name))]
    return bool(dates) and (max(dates) - min(dates)).days > 1


def _is_beside_flights(folder: Path) -> bool:
    """Such as the scouts' `photos`, among a field's dated flights."""
    return not date_in_text(folder.name) and _is_part_of_a_flight(folder) and not _has_own_mosaic(folder)


def _may_hold_flights(folder: Path) -> bool:
    """As against a folder of letters or invoices. One that may is tried, so that a fault in it is reported."""
    suffixes = (*MOSAIC_SUFFIXES, ".jpg", ".jpeg", ".png", ".ecw", ".zip")
    for path, _, names in os.walk(folder):
        if date_in_text(Path(path).name) or any(name.lower().endswith(suffixes) for name in names):
            return True
    return False


def _has_sidecar(folder: Path, kinds: tuple[str, ...] = KINDS) -> bool:
    return any(companion_kind(path) in kinds and path.is_file() for path in folder.iterdir())


def _is_part_of_a_flight(folder: Path) -> bool:
    return bool(_PART_OF_A_FLIGHT.fullmatch(" ".join(words(folder.name)))) or reference_kind(folder) is not None


def _has_own_mosaic(folder: Path) -> bool:
    """As against one of a raw flight's lines, which have their navigation beside them."""
    files = list_files(folder)
    return any(map(_is_mosaic, files)) and not any(map(_is_raw_sidecar, files))


def _is_raw_sidecar(path: Path) -> bool:
    name = path.name.lower()
    starts, ends = ("imu_gps", "frameindex", "poses", "navigation"), (".lcf", ".times", ".nav")
    return name.startswith(starts) or name.endswith(ends)
