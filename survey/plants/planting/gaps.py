"""Places with room for a plant, judged by where the other plants stand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import shapely

from survey.core.batches import parts
from survey.plants.planting.pattern import NEIGHBOURS, Pattern, tree_of, unit, xy
from survey.plants.planting.rows import NO_ROW, Rows

LONGEST_RUN = {"palm": 6, "tree": 6, "row": 12}
CLEARED = -1
_COMPASS = np.exp(2j * np.pi * np.arange(12) / 12).astype(np.complex64)
# In steps: the room that a missing plant leaves in a row, and among plants in no order.
_ROOM, _HOLE_ROOM = 0.62, 0.68
# Where plants stand in no order, a step is this share of the pattern's spacing.
_HOLE_STEP = 0.87
_CLOSED_COVER = 0.38
# In steps.
_YOUNG_CROWN = 0.69


@dataclass(frozen=True, eq=False)
class Vacancies:
    """One entry an empty place.

    mate: a plant that stands in its row, or beside it.
    step_m: the distance between plants there.
    doubt: of two findings of one gap, that with less is kept. It is CLEARED where the user says that no plant stands.
    is_hole: whether no straight row vouches for it.
    """

    places: np.ndarray
    mate: np.ndarray
    row: np.ndarray
    step_m: np.ndarray
    doubt: np.ndarray
    is_hole: np.ndarray

    def __getitem__(self, selection: np.ndarray | slice) -> Vacancies:
        return Vacancies(*(getattr(self, field.name)[selection] for field in fields(self)))

    @staticmethod
    def joined(found: Sequence[Vacancies]) -> Vacancies:
        return Vacancies(*(np.concatenate([getattr(part, each.name) for part in found]) for each in fields(Vacancies)))


def empty_places(
    pattern: Pattern, rows: Rows, crop: str, diameters_m: np.ndarray, ground: shapely.Geometry
) -> Vacancies:
    """On `ground`. Several may be findings of one gap: see `first_of_each`."""
    inner, outer = _in_rows(pattern, rows, LONGEST_RUN[crop], ground)
    # Flights are cut out of estates anywhere, while a field or an orchard is flown with its headlands.
    is_enclosed = _is_enclosed(pattern, outer, rows.pitch_m[outer.mate], ground, 0.62 if crop == "palm" else None)
    found = Vacancies.joined([inner, outer[is_enclosed]])
    found = found[pattern.tree.query(xy(found.places))[0] > _ROOM * found.step_m]
    # A few weeds on a line are no row.
    close_pairs = np.bincount(rows.row, pattern.follower != np.arange(len(rows.row)))
    found = found[close_pairs[found.row] >= np.maximum(0.25 * np.bincount(rows.row)[found.row], 2)]
    if crop == "palm":
        found = replace(found, is_hole=~rows.is_straight[found.mate])
        plants = np.flatnonzero(~rows.is_straight)
        holes = [_holes(pattern, plants[part], diameters_m, ground) for part in parts(plants, 4000)]
        found = Vacancies.joined([found, *holes])
    # A plant that the flight's edge cuts may simply not have been found, and a row may curve out of the flight.
    margin = np.where(found.is_hole | (found.doubt <= 1), 0.3, 0.62)
    return found[_is_within(ground, found.places, margin * np.minimum(1.1 * np.median(diameters_m), found.step_m))]


def with_cleared(found: Vacancies, cleared_m: np.ndarray) -> Vacancies:
    """Those at places of `cleared_m` are marked, and a hole is moved to its place."""
    if not len(cleared_m):
        return found
    distances_m, nearest = tree_of(cleared_m).query(xy(found.places))
    is_cleared = distances_m < 0.6 * found.step_m
    places = np.where(is_cleared & found.is_hole, cleared_m[nearest] @ (1, 1j), found.places)
    return replace(
        found, places=places, doubt=np.where(is_cleared, CLEARED, found.doubt), is_hole=found.is_hole & ~is_cleared
    )


def may_hold_plants(found: Vacancies, pattern: Pattern, diameters_m: np.ndarray, faint_m: np.ndarray) -> np.ndarray:
    """Whether a faint find stands at each place, among plants so small that the weakest of them are easily missed."""
    is_young = np.median(diameters_m[pattern.around[found.mate, :4]], axis=1) < _YOUNG_CROWN * found.step_m
    is_found = tree_of(faint_m).query(xy(found.places))[0] < 0.35 * found.step_m
    return is_young & is_found & (found.doubt != CLEARED)


def whole_steps(steps: np.ndarray) -> np.ndarray:
    """How many places on the next plant stands. Plants are set unevenly more often than one is missing."""
    return np.where(steps < 1.62, 1, np.rint(steps)).astype(int)


def first_of_each(found: Vacancies, within: float) -> np.ndarray:
    """Which to keep, so that none is within this many steps of a surer one that is kept."""
    order = np.argsort(found.doubt, kind="stable")
    places, reach_m = found.places[order], within * found.step_m[order]
    pairs = tree_of(xy(places)).query_pairs(reach_m.max(initial=0), output_type="ndarray")
    pairs = pairs[abs(places[pairs[:, 0]] - places[pairs[:, 1]]) < reach_m[pairs[:, 0]]]
    is_kept = np.ones(len(order), bool)
    for surer, other in order[pairs[np.argsort(pairs[:, 0], kind="stable")]].tolist():
        if is_kept[surer]:
            is_kept[other] = False
    return is_kept


def _in_rows(pattern: Pattern, rows: Rows, longest: int, ground: shapely.Geometry) -> tuple[Vacancies, Vacancies]:
    """The places between two plants of a row, and those just beyond where a row stops."""

    def vacancies(places: np.ndarray, mate: np.ndarray, doubt: np.ndarray) -> Vacancies:
        return Vacancies(places, mate, rows.row[mate], pattern.step_m[mate], doubt, np.zeros(len(mate), bool))

    is_open = pattern.follower[rows.order[:-1]] != rows.order[1:]
    first, last = rows.order[:-1][is_open], rows.order[1:][is_open]
    span = pattern.places[last] - pattern.places[first]
    ahead = span * unit(pattern.heading[first] + pattern.heading[last]).conj()
    missing = whole_steps(2 * ahead.real / (pattern.step_m[first] + pattern.step_m[last])) - 1
    goes_on = (rows.row[first] == rows.row[last]) & (missing <= longest) & (abs(ahead.imag) < 0.4 * rows.pitch_m[first])
    # A line across ground that was not flown may join unrelated plantings.
    ends = xy(pattern.places[np.column_stack([first, last])[goes_on]])
    goes_on[goes_on] = shapely.covers(ground, shapely.linestrings(ends))
    run = np.repeat(np.arange(len(first)), missing * goes_on)
    along = (np.arange(len(run)) - np.searchsorted(run, run) + 1) / (missing[run] + 1)
    bow = 0.5j * along * (1 - along) * np.angle(pattern.heading[first[run]] / pattern.heading[last[run]])
    inner = vacancies(pattern.places[first[run]] + span[run] * (along + bow), first[run], missing[run])

    stops = ~goes_on & ((rows.row[first] != rows.row[last]) | (missing > 1))
    tails, heads = np.r_[first[stops], rows.order[-1:]], np.r_[last[stops], rows.order[:1]]
    mate, way = np.r_[tails, heads], np.repeat([1, -1], len(tails))
    # A weed that stands by itself is not where a row stops.
    is_linked = (pattern.follower[mate] != mate) | (np.bincount(pattern.follower, minlength=len(rows.row))[mate] > 1)
    mate, way = mate[is_linked], way[is_linked]
    places = pattern.places[mate] + way * pattern.step_m[mate] * pattern.heading[mate]
    return inner, vacancies(places, mate, np.full(len(mate), longest))


def _holes(pattern: Pattern, plants: np.ndarray, diameters_m: np.ndarray, ground: shapely.Geometry) -> Vacancies:
    """Where crowns touch in no order, as old and terraced palms do: places a step away from several plants."""
    crown_m = np.median(diameters_m[pattern.around[plants]], axis=1)
    cover = pattern.plants_per_m2(plants) * np.pi / 4 * crown_m**2
    plants = plants[(cover > _CLOSED_COVER) & (crown_m > 0.87 * pattern.spacing_m[plants])]
    step_m = _HOLE_STEP * pattern.spacing_m[plants, None]
    probes = pattern.places[plants, None] + 0.9 * step_m * _COMPASS
    room_m = abs(probes[:, :, None] - pattern.places[pattern.around[plants, None, :]]).min(2)
    plant, probe = np.nonzero(room_m > 0.7 * step_m)
    places, mate, step_m = probes[plant, probe], plants[plant], step_m[plant]
    near = pattern.places[pattern.tree.query(xy(places), 8)[1]]
    for _ in range(5):
        away = ((places[:, None] - near) / step_m).astype(np.complex64)
        slack = 0.97 - abs(away)
        # Plants that are too close push, and those a little too far pull weakly.
        force = np.where(slack > 0, slack, 0.5 * slack * np.exp(-((slack / 0.3) ** 2)))
        places = places + 0.5 * step_m[:, 0] * (force * unit(away)).sum(1)
    distances = abs(places[:, None] - near) / step_m
    fit = np.exp(-(((distances - 1) / 0.35) ** 2)).sum(1) + 4 * distances.min(1).clip(max=0.9)
    holes = Vacancies(places, mate, np.full(len(mate), NO_ROW), step_m[:, 0], 20 - fit, np.ones(len(mate), bool))
    holes = holes[(distances.min(1) > _HOLE_ROOM) & ((distances < 1.45).sum(1) >= 2)]
    holes = holes[first_of_each(holes, 0.4)]
    return holes[_is_enclosed(pattern, holes, holes.step_m, ground, 0.3)]


def _is_on(ground: shapely.Geometry, places: np.ndarray) -> np.ndarray:
    return shapely.contains_xy(ground, places.real, places.imag)


def _is_within(ground: shapely.Geometry, places: np.ndarray, margin_m: np.ndarray) -> np.ndarray:
    return np.all(_is_on(ground, places[:, None] + margin_m[:, None] * np.r_[0, _COMPASS[::3]]), axis=1)


def _is_enclosed(
    pattern: Pattern, found: Vacancies, pitch_m: np.ndarray, ground: shapely.Geometry, margin: float | None
) -> np.ndarray:
    """Whether each place has plants on all sides, and so is in the planting and not beside it.

    The planting may go on beyond the flown ground, which counts for a place `margin` steps or more inside, if given.
    """
    places, reach_m = found.places[:, None], np.maximum(pitch_m, found.step_m)[:, None]
    offsets = pattern.places[pattern.tree.query(xy(found.places), NEIGHBOURS + 1)[1]] - places
    edges = (np.where(found.is_hole, 1.3, 1.0) * found.step_m)[:, None] * _COMPASS
    is_unseen = ~_is_on(ground, places + edges)
    is_unseen &= False if margin is None else _is_within(ground, found.places, margin * found.step_m)[:, None]
    nearest = offsets[:, :1]
    # A plant beyond ground that was not flown may be of another planting.
    is_near = (abs(offsets) < 2.3 * reach_m) & np.all(
        [_is_on(ground, places + way * offsets) for way in (0.3, 0.5, 0.7)], 0
    )
    sides = np.c_[np.where(is_near, offsets, nearest), np.where(is_unseen, edges, nearest)]
    sides = np.take_along_axis(sides, np.argsort(np.angle(sides), axis=1), 1)
    angles = np.angle(sides)
    openings, nexts = np.diff(angles, append=angles[:, :1] + 2 * np.pi), np.roll(sides, -1, axis=1)
    # At the edge of a planting, a place is on the line between two plants, more or less.
    outside_m = (sides * nexts.conj()).imag / abs(sides - nexts).clip(1e-9)
    is_open = (openings > np.radians(200)) | ((openings > np.pi) & (outside_m > 0.15 * found.step_m[:, None]))
    return ~is_open.any(1)
