"""Reads `flight.toml`, and lays a command's options over it."""

import datetime
import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from survey.core.errors import InputError
from survey.core.settings import Section, Settings
from survey.core.shipped import SHIPPED_MODELS, model_file
from survey.formats.dates import date_in_text
from survey.formats.names import words
from survey.formats.text import read_text

SETTINGS_FILE = "flight.toml"
SETTINGS_LIMIT_MB = 1
SEE_THE_MANUAL = "docs/reference/settings.md lists every setting."
# Options that are short for a key of a section.
SHORTHANDS = {"healthy": "labels", "disease": "labels", "ignore": "labels", "scale": "reflectance"}
_SECTIONS = {name: type(default) for name, default in Settings() if isinstance(default, Section)}


def load_settings(flight: Path | None, options: Mapping[str, Any] | None = None, root: Path | None = None) -> Settings:
    """Options, over the flight's flight.toml, over those in the folders above it, up to a batch's `root`.

    The options are those of `commands.options`. Paths come back absolute. The flight.toml of a
    flight that is one file lies beside it.
    """
    layers, shared_count = [], 0
    for folder in folders_down_to(flight, root):
        if path := settings_file(folder):
            layers.append(_checked(_read_toml(path), path))
            shared_count += root is not None and folder != flight
            if folder != root:
                _refuse_network(layers[-1], path)
    options = options or {}
    layers.append(_checked({key: value for key, value in options.items() if key not in SHORTHANDS}, None))
    layers += [_checked({SHORTHANDS[key]: {key: options[key]}}, None) for key in SHORTHANDS if key in options]
    merged: dict[str, Any] = {}
    for layer in layers:
        sections = {key: merged.get(key, {}) | dict(layer[key]) for key in _SECTIONS if key in layer}
        merged |= layer | sections
    settings = Settings.model_validate(merged)
    keys = [set(layer.get("reflectance", ())) for layer in layers]
    if shared_keys := set().union(*keys[:shared_count]).difference(*keys[shared_count:]):
        settings.reflectance.share(shared_keys)
    return settings


def folders_down_to(flight: Path | None, root: Path | None) -> list[Path]:
    """From `root` to the flight's own folder; without a root, only that one."""
    if flight is None:
        return []
    own = flight if flight.is_dir() else flight.parent
    above = [folder for folder in own.parents if root is not None and folder.is_relative_to(root)]
    return [*reversed(above), own]


def settings_file(folder: Path) -> Path | None:
    """A folder's flight.toml, in any letter case, also with the `.txt` that Notepad adds unseen."""
    names = (SETTINGS_FILE, f"{SETTINGS_FILE}.txt")
    found = sorted(path for path in folder.glob("[fF][lL]*") if path.name.lower() in names and path.is_file())
    if len(found) > 1:
        raise InputError(folder, f"it holds both {found[0].name} and {found[1].name}", "Keep one of them.")
    return found[0] if found else None


def _read_toml(path: Path) -> dict[str, Any]:
    # Lines copied from a web page bring no-break spaces.
    text = read_text(path, SETTINGS_LIMIT_MB).replace("\N{NO-BREAK SPACE}", " ")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.strip().rpartition("\n")[2]
        raise InputError(
            path,
            f"`{line.strip()[:100]}` is not valid TOML: {error}",
            'Write one `key = value` a line: text in straight quotes (crop = "palm"), numbers with a decimal point '
            "(4.5), dates as 2027-01-14, and Windows paths in single quotes.",
        ) from None


def _refuse_network(values: dict[str, Any], path: Path) -> None:
    rule = "a file in a flight folder may not make survey reach the network"
    if "scheduler" in values:
        remedy = "Remove the line and give --scheduler on the command line."
        raise InputError(path, f"it names a scheduler, and {rule}", remedy)
    if "embedding" in words(str(values.get("recipe"))):
        remedy = "Remove the line and give --recipe embedding on the command line."
        raise InputError(path, f"that recipe downloads weights, and {rule}", remedy)


def _checked(values: Mapping[str, Any], file: Path | None) -> dict[str, Any]:
    """A file's values, or else the options, under their proper keys. Each is checked alone, for errors to name it."""
    tidy = _tidy(values, Settings, file)
    try:
        Settings.model_validate(tidy)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"] if str(part).isidentifier())
        cause = f"{key} cannot be {str(fault['input'])[:80]!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}"
        raise InputError(file or "options", cause, f"Correct the value; {SEE_THE_MANUAL}") from None
    return tidy


def _tidy(values: Mapping[str, Any], section: type[Section], file: Path | None) -> dict[str, Any]:
    source = file or "options"
    tidy: dict[str, Any] = {}
    for written, value in values.items():
        key = re.sub(r"[\s-]+", "_", str(written).strip().lower())
        key = f"{key}_m" if key in ("plant_size", "cell_size") else key
        if value is None:
            continue
        if key not in section.model_fields:
            raise InputError(source, f"`{written}` is not a setting{_place(section)}", _suggestion(key, section, file))
        if key in tidy:
            raise InputError(source, f"`{key}` is given twice", "Keep one of the two.")
        if key == "model" and isinstance(value, str | Path) and model_file(value) in SHIPPED_MODELS.values():
            value = model_file(value)
        if key == "labels" and not isinstance(value, Mapping):
            value = {"file": value}
        if key in _SECTIONS and isinstance(value, Mapping):
            tidy[key] = _tidy(value, _SECTIONS[key], file)
            continue
        try:
            tidy[key] = _tidy_value(value, section.model_fields[key].annotation, file)
        except (ValueError, RuntimeError) as error:
            raise InputError(source, f"{key} cannot be {str(value)[:80]!r}", str(error)) from None
    return tidy


def _tidy_value(value: Any, annotation: Any, file: Path | None) -> Any:
    """What people write more freely than pydantic reads it."""
    kinds = (annotation, *get_args(annotation))
    if isinstance(value, bool) and bool not in kinds:
        raise ValueError("This setting is not true or false.")
    if Path in kinds and isinstance(value, str | Path):
        path = file.parent / _local_path(str(value)) if file else Path(value).expanduser()
        return path.resolve()
    if datetime.date in kinds:
        date = date_in_text(str(value))
        if date is None:
            raise ValueError("Write it as year-month-day: date = 2027-01-14")
        return date
    if tuple[str, ...] in kinds:
        items = value if isinstance(value, list | tuple | set) else [value]
        return [str(item) if isinstance(item, int) else item for item in items]
    if str in kinds and isinstance(value, int):
        return str(value)
    if isinstance(value, str):
        choices = {choice.lower(): choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)}
        return choices.get(value.strip().lower(), value)
    return value


def _local_path(typed: str) -> Path:
    text = typed.strip().replace("\\", "/")
    if not text or re.search(r"[\x00-\x1f]", text):
        raise ValueError("Give a path, with forward slashes or in single quotes.")
    if text.startswith(("//", "/vsi")) or "://" in text:
        raise ValueError("A flight.toml may only name local files. Copy the file here, or give it as an option.")
    return Path(text).expanduser()


def _place(section: type[Section]) -> str:
    return next((f" under [{name}]" for name in _SECTIONS if _SECTIONS[name] is section), "")


def _suggestion(key: str, written_in: type[Section], file: Path | None) -> str:
    sections: list[type[Section]] = [*_SECTIONS.values(), Settings, written_in]
    homes = {name: section for section in sections for name in section.model_fields}
    for name in difflib.get_close_matches(key, homes, n=1):
        if homes[name] is written_in or (file is None and name in SHORTHANDS):
            return f"Did you mean `{name}`?"
        return f"Did you mean `{name}`{_place(homes[name]) or ', above the first [section]'}?"
    return f"Remove it; {SEE_THE_MANUAL}"
