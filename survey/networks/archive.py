"""Models and detectors on disk: a zip of JSON and ONNX. It is data, and reading it runs none of its author's code."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from survey.core.errors import InputError, require_version
from survey.core.files import whole_file
from survey.networks.graph import DAMAGED_REMEDY, Graph

# A file has the lowest version that can hold it, so that older releases open all that they can use.
NEWEST_VERSIONS = {"model": 2, "detector": 1}
DESCRIPTION_NAME = "description.json"
MAX_MEMBERS = 32
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_DESCRIPTION_BYTES = 16 * 2**20
_ZIP_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError)
_JSON_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


@dataclass(frozen=True)
class Container:
    description: dict[str, Any]
    graphs: dict[str, Graph]


def write_container(path: Path, kind: str, description: Mapping[str, Any], graphs: Mapping[str, Graph]) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(container_bytes(kind, description, graphs))


def container_bytes(kind: str, description: Mapping[str, Any], graphs: Mapping[str, Graph]) -> bytes:
    """A `kind` of file, such as "model" or "detector". The same content gives the same bytes."""
    text = json.dumps({"kind": kind, "format_version": 1, **description}, allow_nan=False)
    members = {DESCRIPTION_NAME: text.encode(), **{f"{name}.onnx": graphs[name].onnx_bytes for name in sorted(graphs)}}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            # Weights hardly shrink, and inflating them would slow every load.
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED if name == DESCRIPTION_NAME else zipfile.ZIP_STORED)
    return file.getvalue()


def read_container(path: Path, kind: str, shipped: bool = False) -> Container:
    """Read a file of this `kind`, or refuse it. One `shipped` inside this package is spared the vetting of graphs."""
    if not path.is_file():
        raise InputError(path, f"there is no such {kind} file", "Check the path.")
    try:
        members = _unpack(path)
        description = json.loads(members.pop(DESCRIPTION_NAME), parse_constant=_refuse_constant)
        found_kind, version = description.pop("kind"), int(description.pop("format_version"))
    except _ZIP_ERRORS + _JSON_ERRORS as error:
        raise InputError(path, f"this is not a survey {kind} file, or it is damaged", DAMAGED_REMEDY) from error
    if found_kind != kind:
        raise InputError(path, f"this is a {str(found_kind)[:40]} file, not a {kind}", f"Give a {kind} file here.")
    require_version(path, version, NEWEST_VERSIONS.get(kind, 1))
    source = None if shipped else str(path)
    return Container(description, {name.removesuffix(".onnx"): Graph(data, source) for name, data in members.items()})


def _unpack(path: Path) -> dict[str, bytes]:
    too_large = InputError(path, f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB", DAMAGED_REMEDY)
    if path.stat().st_size > MAX_UNPACKED_BYTES + 2**20:
        raise too_large
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if len(entries) > MAX_MEMBERS or sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
            raise too_large
        if archive.getinfo(DESCRIPTION_NAME).file_size > MAX_DESCRIPTION_BYTES:
            raise too_large
        members = {}
        for entry in entries:
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("other compressions cannot be read a bounded amount at a time")
            if entry.filename == DESCRIPTION_NAME or entry.filename.endswith(".onnx"):
                with archive.open(entry) as member:
                    members[entry.filename] = member.read(entry.file_size)
        return members


def _refuse_constant(name: str) -> float:
    raise ValueError(f"{name} is not a number")
