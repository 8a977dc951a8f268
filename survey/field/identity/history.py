"""Carries plants' ids and histories from an earlier flight to this one."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from survey.core.errors import OtherFieldError
from survey.core.grid import LONLAT, Grid, reproject
from survey.core.notes import Notes
from survey.core.units import repeated
from survey.field.identity.cell_shift import Overlaps, measure_shift
from survey.field.identity.change import GONE, NEW, NOT_FLOWN, SAME, across_cameras, is_replanted, judge_looks
from survey.field.identity.ids import new_ids
from survey.field.identity.registration import REACH, Stand, align, in_step, pair
from survey.field.inheritance import FieldSources
from survey.field.store import FieldState, FlightFacts
from survey.field.this_flight import ThisFlight, looks

# Turns a column of the earlier plants into the values that today's plants had then.
Before = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Link:
    """For each plant of an earlier state, its row in this flight (or -1) and its place in this mosaic.

    overlaps: for cells, which are paired by their coordinates, the earlier ones that held their ground.
    """

    earlier: FieldState
    partner: np.ndarray
    moved_m: np.ndarray
    shift_m: float = 0.0
    overlaps: Overlaps | None = None

    @cached_property
    def old(self) -> np.ndarray:
        """The earlier rows of the plants that are in both."""
        return np.flatnonzero(self.partner >= 0)

    @cached_property
    def new(self) -> np.ndarray:
        """Their rows in this flight."""
        return self.partner[self.old]

    def compare(self, change: np.ndarray, judge: Callable[[Before, np.ndarray], np.ndarray]) -> np.ndarray:
        """`change`, with what `judge` says of today's rows that were seen before."""
        change = change.copy()
        if self.overlaps is None:
            change[self.new] = judge(lambda values: values[self.old], self.new)
            return change
        verdicts = np.stack([judge(before, np.arange(len(change))) for before in self.overlaps.extremes()])
        agreed = np.where((verdicts == verdicts[0]).all(axis=0), verdicts[0], SAME)
        return np.where((self.overlaps.rows >= 0).any(axis=0), agreed, change)


@dataclass(frozen=True, eq=False)
class Recognised:
    """This flight's plant ids, and each plant's change as far as its looks show it.

    link: to the previous flight.
    former_ids: today's id for each other one that a plant has had.
    absent_elsewhere: the plants that only the field's other outputs know.
    """

    ids: np.ndarray
    change: np.ndarray
    link: Link | None
    former_ids: dict[str, str] = field(default_factory=dict)
    absent_elsewhere: tuple[pd.DataFrame, ...] = ()

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids, dtype=object)

    def today(self, plant_ids: pd.Series) -> pd.Series:
        return plant_ids.map(self.former_ids).astype(str).fillna(plant_ids) if self.former_ids else plant_ids

    def rows_of(self, plant_ids: pd.Series) -> np.ndarray:
        """Rows of this flight's plant table, or -1."""
        return self._index.get_indexer(plant_ids.to_numpy(object))


def recognise(flight: ThisFlight, sources: FieldSources, notes: Notes) -> Recognised:
    """A plant takes its id from the previous flight, else from another output of the field, else a new one."""
    link = None if sources.previous is None else _link_to_previous(sources.previous, flight, notes)
    other_links = [other for state in sources.others if (other := link_to(state, flight, Notes())) is not None]
    ids = np.full(len(flight.units), "", object)
    taken: set[str] = set()
    former_ids: dict[str, str] = {}
    absent = []
    for one in filter(None, (link, *other_links)):
        their_ids = one.earlier.plants["plant_id"].to_numpy(object)
        is_fresh = np.array([name not in taken and name not in former_ids for name in their_ids], bool)
        old, new = one.old[is_fresh[one.old]], one.new[is_fresh[one.old]]
        is_named = ids[new] != ""
        ids[new[~is_named]] = their_ids[old[~is_named]]
        former_ids |= dict(zip(their_ids[old[is_named]], ids[new[is_named]], strict=True))
        former_ids |= {name: now for name, now in one.earlier.former_ids.items() if name not in taken}
        taken.update(their_ids[is_fresh])
        if one is not link:
            absent.append(_moved(one, is_fresh & (one.partner < 0), flight.units.grid).assign(change=GONE))
    is_new = ids == ""
    lon, lat = flight.units.table[["lon", "lat"]].to_numpy()[is_new].T
    if flight.units.are_plants:
        ids[is_new] = new_ids(lon, lat, flight.facts.imagery, [*taken, *former_ids])
    else:
        ids[is_new] = flight.units.table["plant_id"][is_new]
    former_ids = {name: former_ids.get(now, now) for name, now in former_ids.items()}
    return Recognised(ids, _change_of_looks(flight, link), link, former_ids, tuple(absent))


def _link_to_previous(previous: FieldState, flight: ThisFlight, notes: Notes) -> Link | None:
    link = link_to(previous, flight, notes)
    if link is None:
        _refuse_other_planting(previous, flight)
        notes.warn(
            f"The plants of {previous.flight.name} can't be recognised one by one in this flight, so every plant "
            "has a new id and no change is given. Compare the two flights by blocks.csv."
        )
    elif is_flown_later(link.earlier, flight):
        notes.warn(
            f"--previous was flown later ({previous.flight.date}), so it lends its ids and no change is given. "
            "To see the change, run that flight again with this output as --previous."
        )
    elif flight.units.unit == "cell" and previous.flight.imagery != flight.facts.imagery:
        return _with_cell_shift(link, flight)
    return link


def _with_cell_shift(link: Link, flight: ThisFlight) -> Link:
    names, size_m = flight.units.table["plant_id"], flight.units.plant_size_m
    shift = measure_shift(link.earlier.present_plants, flight.traits.assign(plant_id=names), size_m)
    overlaps = Overlaps.of(link.earlier.plants["plant_id"], names, shift)
    return replace(link, shift_m=size_m * float(np.hypot(*shift)), overlaps=overlaps)


def is_flown_later(previous: FieldState, flight: ThisFlight) -> bool:
    return bool(flight.facts.date) and previous.flight.date > flight.facts.date


def why_other_field(earlier: FlightFacts, field_name: str | None, grid: Grid) -> str | None:
    if field_name and earlier.field and field_name.casefold() != earlier.field.casefold():
        return f"it is an output of the field '{earlier.field}', and this flight is of '{field_name}'"
    return (
        None if _overlaps(earlier, grid) else "it is an output of another field: it shares no ground with this flight"
    )


def link_to(earlier: FieldState, flight: ThisFlight, notes: Notes) -> Link | None:
    """None where the earlier plants can't be recognised in this flight."""
    if earlier.flight.imagery != flight.facts.imagery and not _overlaps(earlier.flight, flight.units.grid):
        return None
    if not (flight.units.are_plants and earlier.holds_plants):
        return _link_by_name(earlier, flight)
    old, everything_m = stand_of(earlier, flight.units.grid)
    new = flight.stand
    reach_m = REACH * min(old.spacing_m, new.spacing_m)
    if earlier.flight.imagery == flight.facts.imagery:
        return Link(earlier, pair(everything_m, new, min(reach_m, flight.units.plant_size_m / 3)), everything_m)
    warp = align(old, new)
    if warp is None:
        return None
    moved_m = warp(everything_m)
    partner = pair(moved_m, new, reach_m)

    has_slipped = (partner >= 0) & ~in_step(moved_m, partner, new)
    if has_slipped.any():
        partner[has_slipped] = -1
        notes.warn(
            f"{has_slipped.sum()} plants lie where the two mosaics don't line up, as at a seam. "
            "They are marked new, and their old ids gone, rather than risk a neighbour's id."
        )
    paired = np.flatnonzero(partner >= 0)
    now = flight.traits.iloc[partner[paired]]
    area_m2 = np.stack([earlier.plants["area_m2"].to_numpy()[paired], now["area_m2"].to_numpy()])
    partner[paired[is_replanted(now["greenness"].to_numpy(), area_m2)]] = -1
    return Link(earlier, partner, moved_m, shift_m=float(np.median(np.hypot(*(moved_m - everything_m).T))))


def _link_by_name(earlier: FieldState, flight: ThisFlight) -> Link | None:
    """Plots and cells have the same names in every flight. Nothing links one kind of unit to another."""
    if flight.units.are_plants:
        return None
    partner = pd.Index(flight.units.table["plant_id"]).get_indexer(earlier.plants["plant_id"])
    return Link(earlier, partner, stand_of(earlier, flight.units.grid)[1]) if (partner >= 0).any() else None


def histories(flight: ThisFlight, link: Link | None, change: np.ndarray) -> pd.DataFrame:
    """`change`, `first_seen` and `history`. Of a run of flights with no change, the history keeps the last."""
    when = flight.facts.when
    table = pd.DataFrame({"change": change, "first_seen": when, "history": f"{when} {NEW}"}, dtype=object)
    if link is None:
        return table.assign(change="")
    before = link.earlier.plants.iloc[link.old]
    if is_flown_later(link.earlier, flight):
        is_older = (before["first_seen"] < when).to_numpy()
        rows, older = link.new[is_older], before[is_older]
        table.loc[rows, "first_seen"] = older["first_seen"].to_numpy(object)
        table.loc[rows, "history"] = older["history"].map(lambda past: _until(past, when)).to_numpy(object)
        return table.assign(change="")
    if link.earlier.flight.key == flight.facts.key:
        # A second run of one flight is not a second look at its plants.
        table.iloc[link.new] = before[list(table.columns)].replace({"change": {"": SAME}}).to_numpy(object)
    else:
        table.loc[link.new, "first_seen"] = before["first_seen"].to_numpy(object)
        table.loc[link.new, "history"] = _extended(before["history"], when, change[link.new])
    return table


def absent_plants(flight: ThisFlight, link: Link) -> tuple[pd.DataFrame, np.ndarray]:
    """The earlier plants that this flight lacks, moved onto this mosaic, and which of them to show.

    They regain their ids if they reappear. A plant is shown as gone only by the flight that first misses it.
    """
    is_absent = link.partner < 0
    absent, when = _moved(link, is_absent, flight.units.grid), flight.facts.when
    if is_flown_later(link.earlier, flight):
        return absent, np.zeros(len(absent), bool)
    was_gone = (absent["change"] == GONE).to_numpy()
    change = np.where(was_gone | flight.inland.covers(link.moved_m[is_absent]), GONE, NOT_FLOWN)
    is_news = (absent["change"] != change).to_numpy()
    absent.loc[is_news, "history"] = _extended(absent["history"][is_news], when, change[is_news])
    is_shown = ~was_gone
    if link.overlaps is not None:
        is_shown &= ~np.isin(np.flatnonzero(is_absent), link.overlaps.rows)
    if link.earlier.flight.key == flight.facts.key:
        is_shown = (is_shown | absent["history"].str.endswith(f"{when} {GONE}")) & (absent["first_seen"] != when)
    return absent.assign(change=change), np.asarray(is_shown)


def passed_over(flight: ThisFlight, previous: FieldState | None) -> pd.DataFrame | None:
    """The earlier plants, unchanged, after a flight that shows few of them: one bad flight must not end their ids."""
    if previous is None or len(flight.units) >= len(previous.present_plants) / 2 > 0:
        return None
    return previous.plants.assign(is_absent=True) if flight.units.are_plants == previous.holds_plants else None


def _refuse_other_planting(previous: FieldState, flight: ThisFlight) -> None:
    """Only where two plantings plainly differ. Trial plots and closed stands have no plants to follow."""
    if not (flight.units.are_plants and previous.holds_plants):
        return
    old, _ = stand_of(previous, flight.units.grid)
    is_declared_same = bool(previous.flight.field and flight.facts.field)
    if old.is_planted_out and flight.stand.is_planted_out and not is_declared_same:
        raise OtherFieldError(
            previous.folder,
            "its plants can't be recognised in this flight: it is another field, or no gap, edge or difference "
            "between plants tells how far the mosaic has moved",
            "Leave out --previous, and give a new --out. If it is this field, give both flights the same `field` name "
            "in flight.toml to keep its labels and model, with new ids.",
        )


def _moved(link: Link, chosen: np.ndarray, grid: Grid) -> pd.DataFrame:
    """These earlier plants as absent ones, on this flight's mosaic."""
    lon, lat = reproject(grid.ground_crs, LONLAT, *link.moved_m[chosen].T)
    return link.earlier.plants[chosen].assign(lon=lon, lat=lat, is_absent=True)


def _change_of_looks(flight: ThisFlight, link: Link | None) -> np.ndarray:
    change = repeated(NEW, len(flight.units))
    if link is None:
        return change

    def judge(before: Before, rows: np.ndarray) -> np.ndarray:
        greenness, area_m2 = (
            np.stack([before(link.earlier.plants[trait].to_numpy()), flight.traits[trait].to_numpy()[rows]])
            for trait in ("greenness", "area_m2")
        )
        if link.earlier.flight.sensor != flight.facts.sensor:
            greenness = across_cameras(greenness)
        # The size of a plot or cell says nothing about its crop.
        is_cut = ~flight.inland.covers(flight.stand.xy_m[rows]) | (not flight.units.are_plants)
        return judge_looks(greenness, area_m2, is_cut)

    return link.compare(change, judge)


def _extended(history: pd.Series, when: str, change: np.ndarray) -> np.ndarray:
    entries = np.empty(len(history), object)
    for row, (past, now) in enumerate(zip(history.tolist(), change.tolist(), strict=True)):
        if now == SAME and past.endswith(SAME):
            past = past.rpartition("; ")[0]
        # Most plants share one history, and so one string.
        entries[row] = sys.intern(f"{past}; {when} {now}")
    return entries


def _until(history: str, when: str) -> str:
    return sys.intern("; ".join(entry for entry in history.split("; ") if entry < when))


def stand_of(earlier: FieldState, grid: Grid) -> tuple[Stand, np.ndarray]:
    """The earlier standing plants, and the positions of all earlier plants, in this grid's ground metres."""
    plants = earlier.plants
    xy_m = grid.lonlat_to_ground_m(plants["lon"], plants["lat"])
    is_standing = (plants["change"] != GONE).to_numpy()
    return Stand(xy_m[is_standing], looks(plants)[is_standing], _surveyed_m(earlier.flight, grid)), xy_m


def _surveyed_m(earlier: FlightFacts, grid: Grid) -> shapely.Geometry:
    return shapely.transform(shapely.from_wkt(earlier.surveyed), lambda lonlat: grid.lonlat_to_ground_m(*lonlat.T))


def _overlaps(earlier: FlightFacts, grid: Grid) -> bool:
    surveyed = _surveyed_m(earlier, grid)
    outline = shapely.Polygon(grid.lonlat_to_ground_m(*grid.to_lonlat(*grid.window.corners)))
    return np.isfinite(surveyed.bounds).all() and surveyed.intersects(outline)
