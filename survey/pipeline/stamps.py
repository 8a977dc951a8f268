"""Telling whether inputs have changed, without reading them."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def file_stamps(paths: Iterable[Path | None]) -> list[tuple[str, int, int]]:
    """Name, size and modification time of each file that exists."""
    stats = ((path, path.stat()) for path in paths if path is not None and path.is_file())
    return [(path.name, stat.st_size, stat.st_mtime_ns) for path, stat in stats]


def stamp(*parts: object) -> str:
    """A short code that changes when any part does."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
