"""The nightly job: map what is new or changed under a folder, and leave a summary for the morning."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from survey.commands.options import MappingOptions
from survey.core.errors import InputError, SurveyError, printable
from survey.core.files import remove_drafts
from survey.core.settings import Settings
from survey.core.stamps import file_stamps, stamp
from survey.core.threads import thread_count
from survey.core.version import __version__
from survey.flight.config import load_settings
from survey.nightly import chains
from survey.nightly.child import ChildProcess, Failure, child_processes
from survey.nightly.flights import (
    find_flights,
    flight_files,
    inherited_boundaries,
    layer_files,
    minutes_since_change,
    unused_above,
)
from survey.nightly.morning import (
    INDEX_FILE,
    SUMMARY_FILE,
    BatchResult,
    FlightOutcome,
    Status,
    client_and_field,
    run_user_command,
    write_summary,
)
from survey.nightly.side_by_side import Due, Turn, take_turns
from survey.nightly.state import STATE_FILE, BatchState, FlightState, Place
from survey.nightly.worker import locate, map_flight
from survey.outputs.destination import is_foreign, locked, make_folder
from survey.outputs.publish import output_stamp

LOG_FOLDER = "logs"
SETTLE_MINUTES = 5.0
MAX_SIDE_BY_SIDE = 8
# These change how a flight is mapped, not what comes out.
HOW_NOT_WHAT = {"out", "workers", "tile_size", "scheduler"}
# Unset, these leave a flight's stamp as the first release made it, so that an upgrade does not map everything again.
LATER_SETTINGS = {
    "": ("boundary", "unit", "cell_size_m", "check_pixels"),
    "labels": ("current_days", "shift_m"),
    "treatment": ("severity_threshold", "severity_rates", "machine_width_m"),
}


def batch(
    root: str | Path,
    out: str | Path,
    dry_run: bool = False,
    retry: bool = False,
    settle_minutes: float = SETTLE_MINUTES,
    on_done: str | None = None,
    *,
    report: Callable[[FlightOutcome], None] | None = None,
    progress: Callable[[str, int, int], None] | None = None,
    **options: Unpack[MappingOptions],
) -> BatchResult:
    """Map each new or changed flight under `root` into `out/<flight>`. `options` are those of `run`.

    `report` and `progress` hear of each flight as it ends. `on_done` is a shell command, run at the very end.
    """
    root, out = Path(root).resolve(), Path(out).resolve()
    paths = find_flights(root, out)
    # A fault in the options or the root's own flight.toml is the batch's, not each flight's.
    common = load_settings(root, options, root)
    # On its own, this machine is kept busy by one flight. Beside a cluster it mostly waits.
    side_by_side = (common.workers or thread_count()) if common.scheduler else 1
    claim = nullcontext() if dry_run else _claimed(out)
    with claim, child_processes(min(side_by_side, MAX_SIDE_BY_SIDE)) as children:
        state = BatchState.load(out)
        chains.adopt_outputs(state, out)
        if not paths and chains.mapped_flights(state, out):
            raise SurveyError(f"{root}: it holds no flight, though {out} has maps. Is its disk mounted?")
        batch_run = BatchRun(root, out, options, state, children, dry_run, retry, settle_minutes)
        outcomes = []
        for outcome in batch_run.outcomes(paths):
            outcomes.append(outcome)
            if report is not None:
                report(outcome)
            if progress is not None:
                progress("flights", len(outcomes), len(paths))
        outcomes += batch_run.archived(paths)
        result = BatchResult(out, sorted(outcomes, key=lambda outcome: outcome.flight))
        if dry_run:
            return result
        write_summary(root, result)
    if on_done:
        run_user_command(on_done, result)
    return result


@dataclass(frozen=True)
class BatchRun:
    """One pass over the flights. Each is known by `name`, which is also its output folder's."""

    root: Path
    out: Path
    options: Mapping[str, Any]
    state: BatchState
    children: list[ChildProcess]
    dry_run: bool
    retry: bool
    settle_minutes: float

    def outcomes(self, paths: dict[str, Path]) -> Iterator[FlightOutcome]:
        """First place every flight in time, then map them oldest first, so that each can follow the last."""
        placed = []
        for name, path in paths.items():
            flight = self.state.flights.setdefault(name, FlightState())
            try:
                found = self._place(name, path)
            except Exception as error:
                # Whatever is wrong with one flight, the others go on.
                with suppress(OSError):
                    self._new_log(name)
                found = self._failed(name, Failure(printable(str(error)), lasting=False), "")
            if isinstance(found, FlightOutcome):
                yield found
            elif flight.place is not None:
                placed.append((flight.place.date, name, flight.place, found))
        for _, name, *_ in placed if not self.dry_run else ():
            chains.follow_renaming(name, self.state, self.out, paths)
        turns = [
            Turn(place, partial(self._check, name, paths[name], settings, place))
            for _, name, place, settings in sorted(placed)
        ]
        yield from take_turns(turns, self.children)

    def archived(self, paths: dict[str, Path]) -> list[FlightOutcome]:
        names = [name for name in chains.mapped_flights(self.state, self.out) if name not in paths]
        return [self._outcome(name, "archived", "The flight is no longer there. Its maps are kept.") for name in names]

    def _place(self, name: str, path: Path) -> Settings | FlightOutcome:
        """The settings of a flight whose date and ground are now known, or why it goes no further."""
        flight = self.state.flights[name]
        if name.casefold() in (SUMMARY_FILE, INDEX_FILE, STATE_FILE):
            raise InputError(path, "its maps would take the name of one of the batch's own files", "Rename it.")
        if minutes_since_change(path, time.time()) < self.settle_minutes:
            reason = f"A file changed in the last {self.settle_minutes:g} minutes, so it may still be arriving."
            return self._outcome(name, "waiting", f"{reason} To map it now, give --settle 0.")
        settings = load_settings(path, {**self.options, "out": self.out / name}, self.root)
        boundaries = [] if settings.boundary else inherited_boundaries(path, self.root)
        files = file_stamps([*flight_files(path), *settings.input_files, *layer_files(boundaries)])
        inputs = stamp(files, settings_that_matter(settings))
        if inputs != flight.inputs or flight.place is None:
            if self._has_failed(name, inputs):
                return self._still_failed(name)
            answer = self.children[0].call(partial(locate, path, settings, boundaries), self._new_log(name))
            if isinstance(answer, Failure):
                return self._failed(name, answer, inputs)
            flight.inputs, (flight.place, boundary) = inputs, answer
            flight.boundary = None if boundary is None else boundary.relative_to(self.root).as_posix()
        return settings.model_copy(update={"boundary": self.root / flight.boundary}) if flight.boundary else settings

    def _check(self, name: str, path: Path, settings: Settings, place: Place) -> FlightOutcome | Due:
        flights, mapped = self.state.flights, chains.mapped_flights(self.state, self.out)
        flight, previous = flights[name], chains.earlier_flight(name, place, mapped)
        relatives = chains.relatives(name, place, previous, mapped, self.state)
        behind = self._behind_archived(previous, mapped)
        news = [flights[other].result for other in relatives if mapped[other].date < place.date]
        news += filter(None, (self._news_of(other) for other in behind))
        attempt = stamp(flight.inputs, flights[previous].result if previous else None, *news)
        output = output_stamp(self.out / name)
        if output == flight.output:
            if flight.error is None and attempt == flight.attempt:
                return self._outcome(name, "unchanged", "Nothing has changed.")
            if self._has_failed(name, attempt):
                return self._still_failed(name)
        reason = "Its files, its settings or the flight before it changed." if flight.result else "It is new."
        if self.dry_run:
            flight.result, flight.previous = "due", previous
            return self._outcome(name, "due", reason)
        previous_out = self.out / previous if previous else None
        task = partial(map_flight, path, settings, previous_out, [self.out / other for other in relatives + behind])

        def finish(answer: tuple[bool, dict[str, Any]] | Failure) -> FlightOutcome:
            flight.output = output_stamp(self.out / name)
            if isinstance(answer, Failure):
                return self._failed(name, answer, attempt)
            followed, flight.summary = answer
            flight.previous = previous if followed else None
            flight.attempt = attempt
            flight.error = None
            flight.result = stamp(attempt, output)
            self.state.save(self.out)
            return self._outcome(name, "mapped", reason)

        return Due(task, self._new_log(name), finish)

    def _behind_archived(self, previous: str | None, mapped: Mapping[str, Place]) -> list[str]:
        """An archived flight is not mapped again, so its news and that of the flights before it go past it."""
        if previous is None or (self.root / previous).exists():
            return []
        return [name for name in chains.chain_of(previous, self.state) if name in mapped]

    def _news_of(self, name: str) -> str | None:
        """Nothing for an archived output that is as the batch left it, so that archiving maps nothing again."""
        output = output_stamp(self.out / name)
        is_untouched = output == self.state.flights[name].output and not (self.root / name).exists()
        return None if is_untouched else output

    def _failed(self, name: str, failure: Failure, attempt: str) -> FlightOutcome:
        flight = self.state.flights[name]
        # A new release may do better with a flight that failed.
        flight.attempt = stamp(attempt, __version__) if failure.lasting else ""
        flight.error = failure.message
        if not self.dry_run:
            # The disk may be what failed.
            with suppress(OSError), (self.out / _log_name(name)).open("a", encoding="utf-8") as log:
                log.write(f"Error: {failure.message}\n")
                self.state.save(self.out)
        return self._outcome(name, "failed", failure.message)

    def _has_failed(self, name: str, attempt: str) -> bool:
        return self.state.flights[name].attempt == stamp(attempt, __version__) and not self.retry

    def _still_failed(self, name: str) -> FlightOutcome:
        reason = f"{self.state.flights[name].error}\nNot tried again, as nothing has changed."
        return self._outcome(name, "failed", reason)

    def _outcome(self, name: str, status: Status, reason: str) -> FlightOutcome:
        flight = self.state.flights[name]
        date = None if flight.place is None else flight.place.date.isoformat()
        log = _log_name(name) if (self.out / _log_name(name)).exists() else None
        summary = flight.summary if status in ("mapped", "unchanged", "archived") else {}
        if summary and (unused := unused_above(self.root / name, self.root)):
            summary = summary | {"notes": [*unused, *summary["notes"]]}
        first_name = chains.chain_of(name, self.state)[-1]
        field = None if flight.place is None else flight.place.field
        client, field = client_and_field(name, field, first_name)
        return FlightOutcome(name, status, reason, date, flight.previous, log, client=client, field=field, **summary)

    def _new_log(self, name: str) -> Path:
        if self.dry_run:
            return Path(os.devnull)
        path = self.out / _log_name(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        return path


def settings_that_matter(settings: Settings) -> dict[str, Any]:
    values, changed = settings.model_dump(exclude=HOW_NOT_WHAT), settings.model_dump(exclude_defaults=True)
    for section, keys in LATER_SETTINGS.items():
        own, own_changed = (values[section], changed.get(section, {})) if section else (values, changed)
        for key in set(keys) - set(own_changed):
            own.pop(key, None)
    if settings.treatment.is_rate_chosen and settings.treatment.rate == 1:
        # It equals the default, but only a chosen rate is exported to a drone.
        values["rate_chosen"] = True
    return values


def _log_name(flight_name: str) -> str:
    return f"{LOG_FOLDER}/{flight_name}.log"


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    make_folder(out, out)
    with locked(out / ".batch.lock", f"{out}: another batch is already running here. This one did nothing."):
        if is_foreign(out / SUMMARY_FILE):
            raise InputError(out / SUMMARY_FILE, "survey did not write this file", "Move it, or give another --out.")
        remove_drafts(out)
        yield
