"""What a batch remembers of each flight, and which earlier flight each one follows."""

import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import shapely
from pydantic import BaseModel, ValidationError

from survey.core.errors import InputError, require_version
from survey.core.files import whole_file

STATE_FILE = "batch-state.json"
FORMAT_VERSION = 1
# Neighbouring fields share a margin; flights of one field share most of the smaller one.
SAME_GROUND_SHARE = 0.5


class Place(BaseModel):
    """When and where a flight was flown. `corners` are longitude and latitude. `key` knows it under any name."""

    date: datetime.date
    field: str | None
    corners: list[tuple[float, float]]
    key: str = ""

    @cached_property
    def ground(self) -> shapely.Polygon:
        return shapely.Polygon(self.corners)

    def is_same_field(self, other: "Place") -> bool:
        is_named = self.field is not None and other.field is not None
        if is_named and str(self.field).casefold() != str(other.field).casefold():
            return False
        own_ground, other_ground = self.ground, other.ground
        if not own_ground.intersects(other_ground):
            return False
        smaller = min(own_ground.area, other_ground.area)
        return is_named or (own_ground & other_ground).area >= SAME_GROUND_SHARE * smaller


class FlightState(BaseModel):
    """One flight's last attempt.

    inputs: a stamp of its files and settings, which `place` was read from.
    attempt: a stamp of `inputs`, the release's verdict on them and the flight that it followed.
    result: changes whenever the flight is mapped anew, so that the flights after it follow.
    boundary: the one that it inherits, from the root of the batch.
    output: a stamp of the output's record and editable files as the attempt left them.
    """

    inputs: str = ""
    place: Place | None = None
    boundary: str | None = None
    attempt: str = ""
    error: str | None = None
    result: str = ""
    output: str = ""
    previous: str | None = None
    summary: dict[str, Any] = {}


class BatchState(BaseModel):
    format: Literal["survey-batch"] = "survey-batch"
    format_version: int = FORMAT_VERSION
    flights: dict[str, FlightState] = {}

    @staticmethod
    def load(out: Path) -> "BatchState":
        path = out / STATE_FILE
        if not path.is_file():
            return BatchState()
        try:
            state = BatchState.model_validate_json(path.read_bytes())
        except ValidationError:
            remedy = "If a newer release wrote it, upgrade. Otherwise delete it, and every flight is mapped again."
            raise InputError(path, "this is not a batch state that this release can read", remedy) from None
        require_version(path, state.format_version, FORMAT_VERSION)
        return state

    def save(self, out: Path) -> None:
        with whole_file(out / STATE_FILE, durable=True) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")
