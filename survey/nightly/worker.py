"""What a batch's child process does with one flight.

The parent only names these functions. They import the pipeline themselves, so a night with nothing to do is quick.
"""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from survey.core.errors import OtherFieldError
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.nightly.chains import summary_of
from survey.nightly.state import Place


def locate(path: Path, settings: Settings, boundaries: Sequence[Path]) -> tuple[Place, Path | None]:
    """The flight's place, and the first of the `boundaries` above it that is of its ground."""
    from survey.field.this_flight import describe_flight
    from survey.flight.field_files.boundary import BoundaryElsewhereError, read_boundary
    from survey.scene.open import open_flight

    flight = open_flight(path, settings, Notes(), align=False)
    grid = flight.scene.grid
    lon, lat = grid.to_lonlat(*grid.window.corners)
    written = datetime.date.fromtimestamp(max(file.stat().st_mtime for file in flight.files))
    corners, key = list(zip(lon, lat, strict=True)), describe_flight(flight, settings.field).key
    place = Place(date=flight.date or written, field=settings.field, corners=corners, key=key)
    for boundary in boundaries:
        with suppress(BoundaryElsewhereError):
            read_boundary(boundary, grid)
            return place, boundary
    return place, None


def map_flight(
    path: Path, settings: Settings, previous: Path | None, relatives: Sequence[Path]
) -> tuple[bool, dict[str, Any]]:
    """Whether the flight followed `previous`, and its line of the batch's summary."""
    from survey.commands.run import run_flight

    remarks, following = [], settings.model_copy(update={"previous": settings.previous or previous})
    try:
        result = run_flight(path, following, None, relatives)
    except OtherFieldError as error:
        # Only a match that the batch guessed from the ground may be dropped.
        if settings.previous or settings.field or error.source != str(previous):
            raise
        remarks.append(f"Mapped as a first flight. {error.source}: {error.cause}.")
        result = run_flight(path, settings, None, relatives)
    print("\n".join([*remarks, result.summary()]), flush=True)
    return not remarks, summary_of(result.record) | {"notes": [*remarks, *result.record["notes"]]}
