"""Which outputs of a batch belong to one field. The outputs themselves are the record; the state only saves time."""

import datetime
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import shapely

from survey.core.errors import InputError
from survey.core.stamps import stamp
from survey.nightly.state import BatchState, FlightState, Place
from survey.outputs.publish import RECORD, read_record


def adopt_outputs(state: BatchState, out: Path) -> None:
    """Add to the state each output that it does not know: it was deleted, or somebody ran the flight by hand."""
    for folder in _output_folders(out):
        flight = state.flights.setdefault(folder.relative_to(out).as_posix(), FlightState())
        if flight.result and flight.place is not None:
            continue
        with suppress(InputError):
            record, place = read_record(folder), _place_of(folder)
            if record is not None and place is not None:
                flight.place, flight.result, flight.summary = place, stamp(record["run_id"]), summary_of(record)


def follow_renaming(name: str, state: BatchState, out: Path, present: Collection[str]) -> None:
    """Where a new flight is one that has gone from the root under another name, its output takes the new name."""
    flight, target = state.flights[name], out / name
    if flight.place is None or target.exists():
        return
    for old_name, old in mapped_flights(state, out).items():
        if old_name in present or target.is_relative_to(out / old_name) or not old.is_same_field(flight.place):
            continue
        with suppress(InputError):
            stored = old if old.key else _place_of(out / old_name)
            if stored is not None and stored.key == flight.place.key:
                target.parent.mkdir(parents=True, exist_ok=True)
                (out / old_name).rename(target)
                flight.result = state.flights.pop(old_name).result
                for other in state.flights.values():
                    other.previous = name if other.previous == old_name else other.previous
                return


def mapped_flights(state: BatchState, out: Path) -> dict[str, Place]:
    """With those that a dry run would have mapped by now."""
    return {
        name: flight.place
        for name, flight in state.flights.items()
        if flight.place and flight.result and (flight.result == "due" or (out / name / RECORD).exists())
    }


def earlier_flight(name: str, place: Place, mapped: Mapping[str, Place]) -> str | None:
    """The latest of the `mapped` flights that shows the same field before this one. One day's go by name.

    Those in its own folder come first, since a neighbour's mosaic may cover much of this field too.
    """
    folder = PurePosixPath(name).parent
    earlier = [
        (PurePosixPath(other_name).parent == folder, other.date, other_name)
        for other_name, other in mapped.items()
        if (other.date, other_name) < (place.date, name) and place.is_same_field(other)
    ]
    return max(earlier)[-1] if earlier else None


def relatives(
    name: str, place: Place, previous: str | None, mapped: Mapping[str, Place], state: BatchState
) -> list[str]:
    """The field's outputs that know what `previous` does not: later ones, and those of other parts of the field.

    Those that follow this flight know nothing more of it, unless its own output has been deleted.
    """
    of_field = [other for other in mapped if other != name and place.is_same_field(mapped[other])]
    followed = {state.flights[other].previous for other in of_field} | {previous}
    latest = [other for other in of_field if other not in followed]
    return [other for other in latest if name not in mapped or name not in chain_of(other, state)]


def chain_of(name: str, state: BatchState) -> list[str]:
    """A flight and those that it follows, the latest first."""
    chain = [name]
    while (previous := state.flights[chain[-1]].previous) in state.flights and previous not in chain:
        chain.append(str(previous))
    return chain


def summary_of(record: Mapping[str, Any]) -> dict[str, Any]:
    """A flight's line of the batch's summary, from its run.json."""
    summary = {key: record.get(key) for key in ("run_id", "recipe", "trust", "counts", "notes")}
    return summary | {"warnings": record.get("warnings", [])}


def _output_folders(out: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(out):
        children[:] = [child for child in children if not child.startswith(".")]
        if RECORD in files and Path(folder) != out:
            yield Path(folder)


def _place_of(folder: Path) -> Place | None:
    # This loads pandas, which a night with nothing to do does not need.
    from survey.field.store import load_facts

    facts = load_facts(folder)
    if facts is None:
        return None
    written = datetime.date.fromtimestamp((folder / RECORD).stat().st_mtime)
    corners = shapely.get_coordinates(shapely.from_wkt(facts.surveyed).convex_hull).tolist()
    date = datetime.date.fromisoformat(facts.date) if facts.date else written
    return Place(date=date, field=facts.field, corners=corners, key=facts.key)
