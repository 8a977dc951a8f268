"""Collects a field's labels from every place a user can put one, and ties each to a plant and a flight."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.errors import InputError
from survey.core.grid import LONLAT
from survey.core.label_words import NOT_A_PLANT
from survey.core.notes import Notes
from survey.core.settings import LabelSettings
from survey.field.identity.history import Recognised
from survey.field.identity.ids import PLANT_ID
from survey.field.inheritance import FieldSources
from survey.field.labels import words
from survey.field.labels.by_eye import latest_by_eye, without_saved_again
from survey.field.labels.locate import Locator
from survey.field.labels.table import TYPED, Kind, Problem, describe, flight_dates, is_used, label_rows, rows_among
from survey.field.scouting import SHEET_NAME
from survey.field.store import FieldState, FlightFacts
from survey.field.this_flight import ThisFlight
from survey.models.target import normalise_label


@dataclass(frozen=True, eq=False)
class LabelCollector:
    flight: ThisFlight
    plants: Recognised
    sources: FieldSources
    settings: LabelSettings
    notes: Notes

    def collect(self) -> pd.DataFrame:
        """The label table. All but rows `typed_in_output` are read afresh, so a corrected file corrects the map."""
        facts, sources = self.flight.facts, self.sources
        stored = self._stored_labels()
        # The rows of this flight's last scouting file.
        is_from_file = (stored["given_in"] == facts.key) & (stored["kind"] == Kind.FILE)
        rows = stored
        if sources.scouting is not None:
            given = self._from_scouting(sources.scouting, stored[~is_from_file])
            parts = [stored[~is_from_file], self._round_before(stored[is_from_file], given), given]
            rows = pd.concat(parts, ignore_index=True)
        elif is_from_file.any():
            self.notes.advise(
                "The labels of this flight's last scouting file are kept, though it is no longer there. "
                "To withdraw them, give a file of that name with only its headings."
            )
        rows = self._with_review_files(rows)
        order = pd.DataFrame({"is_here": rows["flight"] == facts.key, "date": flight_dates(rows)})
        rows = rows.loc[order.sort_values(["is_here", "date"], kind="stable").index].reset_index(drop=True)

        # This flight's labels take this run's measurements, which other settings may have changed.
        plant = self.plants.rows_of(rows["plant_id"])
        is_here = (rows["flight"] == facts.key).to_numpy() & (plant >= 0)
        _set_measurements(rows, is_here, plant[is_here], self.flight.traits, self.flight.units.spectra)
        rows.loc[is_here, "sensor"] = facts.sensor
        return rows

    @cached_property
    def walking_lists(self) -> pd.DataFrame:
        """The rows of the field's walking lists so far, under today's ids."""
        lists = [pd.DataFrame(columns=["given_id", "plant_id", "reason", "sheet"], dtype=str)]
        lists += [state.walking_lists for state, _ in self.sources.inherited(self.flight.facts)]
        rows = pd.concat(lists).drop_duplicates(["given_id", "sheet"], keep="last", ignore_index=True)
        return rows.assign(plant_id=self.plants.today(rows["plant_id"]))

    def _stored_labels(self) -> pd.DataFrame:
        parts = [label_rows()]
        for state, flights in self.sources.inherited(self.flight.facts):
            rows = self._with_drawn_plants(_with_edits(state))
            rows["typed_in_output"] &= state is self.sources.replaced
            parts.append(rows[rows["given_in"].isin(flights) | rows["typed_in_output"]])
        rows = pd.concat(parts, ignore_index=True)
        return self._with_lost_labels(rows.assign(plant_id=self.plants.today(rows["plant_id"])))

    def _with_lost_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A typed label is withdrawn only by another row. Where there is none, its output was deleted and made anew."""
        facts, visit = self.flight.facts, ["imagery", "plant_id"]
        flights = self.sources.flight_names(facts)
        for state in self.sources.states:
            typed = state.labels[state.labels["kind"].isin(TYPED) & state.labels["given_in"].isin(flights)]
            typed = typed.assign(plant_id=self.plants.today(typed["plant_id"]))
            is_lost = (typed["plant_id"] != "") & ~rows_among(typed[visit], rows.loc[rows["kind"].isin(TYPED), visit])
            if is_lost.any():
                lost = typed[is_lost].assign(typed_in_output=typed["given_in"] == facts.key)
                rows = pd.concat([lost, rows], ignore_index=True)
        return rows

    def _with_drawn_plants(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A label that was typed on a plant as it was drawn has only a position, until the plant has an id."""
        is_drawn = (rows["kind"] == Kind.LAYER) & (rows["given_id"] == "") & (rows["problem"] == Problem.UNKNOWN_ID)
        drawn = rows[is_drawn & (rows["imagery"] == self.flight.facts.imagery)]
        if len(drawn):
            centres = gpd.GeoSeries.from_xy(drawn["lon"], drawn["lat"], crs=LONLAT)
            plant = Locator(self.flight, None, self.notes).at_centres(centres)
            rows.loc[drawn.index[plant >= 0], "plant_id"] = self.plants.ids[plant[plant >= 0]]
            rows.loc[drawn.index[plant >= 0], "problem"] = Problem.NONE
        return rows

    def _with_review_files(self, stored: pd.DataFrame) -> pd.DataFrame:
        """A file that is still there gives its labels afresh. Each describes the flight whose picture was judged."""
        facts, saved = self.flight.facts, self.sources.by_eye
        given = latest_by_eye(self.sources, facts)
        is_own = (stored["kind"] == Kind.EYE) & (stored["given_in"] == facts.key)
        if saved is None or given is None:
            if is_own.any():
                self.notes.advise(
                    "The labels by eye are kept, though their file is no longer there. "
                    "To withdraw them, put it back with their `label` and `severity` empty."
                )
            return without_saved_again(stored)
        if len(others := saved[~saved["sheet"].isin(given["sheet"])]):
            self.notes.warn(
                f"{len(others)} labels by eye are about another flight, and were not used (the first is "
                f"{others['place'].iloc[0]}). Put their file in the folder of that flight."
            )
        located = self._locate(given)
        given = given.loc[located.index]
        rows = _new_rows(given.assign(date=""), "", Kind.EYE, facts)
        rows[["source", "saved_at"]] = given[["place", "saved_at"]].to_numpy()
        rows[["plant_id", "problem"]] = located[["plant_id", "problem"]].to_numpy()
        for state, _ in self.sources.inherited(facts):
            is_its_picture = ((rows["sheet"] == state.flight.imagery) & (rows["sheet"] != facts.imagery)).to_numpy()
            rows.loc[is_its_picture, "date"] = state.flight.date
            _assign_to(state, rows, is_its_picture)
        is_read_again = is_own & stored["saved_at"].isin(saved["saved_at"])
        return without_saved_again(pd.concat([stored[~is_read_again], rows], ignore_index=True))

    def _round_before(self, before: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
        """The labels of the last scouting file, if this one is another round and not that file corrected."""
        before, name = before[is_used(before)], Path(self.sources.scouting_source).name
        is_next_sheet = self._is_walking_list(given) and before["plant_id"].isin(given["plant_id"]).mean() <= 0.1
        if not is_next_sheet:
            is_replaced = before["source"].str.startswith(f"{name} ") | before["plant_id"].isin(given["plant_id"])
            before = before[~is_replaced]
        # The output folder now has their only copy.
        return before.assign(kind=Kind.SHEET, typed_in_output=True, source="earlier " + before["source"])

    def _is_walking_list(self, rows: pd.DataFrame) -> bool:
        return len(rows) > 0 and rows["given_id"].isin(self.walking_lists["given_id"]).mean() > 0.8

    def _from_scouting(self, given: gpd.GeoDataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
        facts, name = self.flight.facts, Path(self.sources.scouting_source).name
        unclear = given[given["unclear_date"] != ""]
        if len(unclear):
            self.notes.warn(
                f"{len(unclear)} dates in {name} are unclear ({unclear['place'].iloc[0]}: "
                f"{unclear['unclear_date'].iloc[0]}), so those labels take the flight's. Write them as 2027-01-14."
            )
        located = self._locate(given)
        given = given.loc[located.index]
        rows = _new_rows(given, name, Kind.FILE, facts)
        rows["plant_id"] = located["plant_id"].to_numpy()
        rows["problem"] = located["problem"].to_numpy()
        _refuse_if_all_miss(rows, self.sources.scouting_source)
        # A returned list that has lost its `reason` column is still that list.
        if self._is_walking_list(rows):
            rows["reason"] = rows["reason"].where(rows["reason"] != "", _reasons(rows["given_id"], self.walking_lists))

        is_dated = (given["date"] != "").to_numpy()
        is_from_other_sheet = ~rows["sheet"].isin(["", facts.imagery]).to_numpy()
        is_repeat = is_dated & _repeats(rows, earlier, "date")
        is_repeat |= is_from_other_sheet & _repeats(rows, earlier, "sheet")
        return self._backdated(rows[~is_repeat].reset_index(drop=True))

    def _locate(self, given: gpd.GeoDataFrame) -> pd.DataFrame:
        """`plant_id` and `problem` under the index of `given`. One of our ids is never overruled by a position."""
        imagery = self.flight.facts.imagery
        locator = Locator(self.flight, self.settings.shift_m, self.notes)
        ids, sheet = given["given_id"], given["sheet"]
        is_ours = ids.str.fullmatch(PLANT_ID.pattern).to_numpy(bool)
        plant = self._plants_named(ids)
        classes = words.class_names(given["label"].map(normalise_label).astype(str), self.settings)
        # Such a plant has been removed by now, and its position would find a neighbour.
        is_no_plant = words.is_one_of(classes, NOT_A_PLANT, self.settings)
        is_exact = (plant < 0) & ((sheet == imagery) & ~is_no_plant).to_numpy()
        plant[is_exact] = locator.at_centres(given.geometry[is_exact])
        is_from_other_sheet = ~sheet.isin(["", imagery])
        problem = np.select(
            [plant >= 0, is_no_plant, is_from_other_sheet],
            [Problem.NONE, Problem.NOT_A_PLANT, Problem.OTHER_SHEET],
            Problem.UNKNOWN_ID,
        )

        by_position = (plant < 0) & ~is_ours & ~is_no_plant & (sheet == "") & ((ids == "") | given.geometry.notna())
        placed = locator.locate(given.assign(is_healthy=words.is_healthy(classes, self.settings))[by_position])
        named = pd.DataFrame({"plant": plant, "problem": problem}, given.index)[~by_position]
        located = pd.concat([named, placed]).sort_index(kind="stable")
        located["plant_id"] = np.append(self.plants.ids, "")[located["plant"].to_numpy(int)]

        if (located["plant"] < 0).any():
            # The plant is the field's, although this flight doesn't show it.
            given_ids = self.plants.today(ids)[located.index].to_numpy(object)
            known = [state.plants["plant_id"] for state, _ in self.sources.inherited(self.flight.facts)]
            is_absent = (located["plant"] < 0) & pd.Index(given_ids).isin(pd.concat(known) if known else [])
            located["plant_id"] = np.where(is_absent, given_ids, located["plant_id"])
            located["problem"] = np.where(is_absent, Problem.NONE, located["problem"])
        return located

    def _plants_named(self, ids: pd.Series) -> np.ndarray:
        """Rows or -1, by any id that the plant has had."""
        printed = self.walking_lists.drop_duplicates("given_id", keep="last").set_index("given_id")["plant_id"]
        plant = self.plants.rows_of(self.plants.today(ids))
        return np.where(plant >= 0, plant, self.plants.rows_of(ids.map(printed)))

    def _backdated(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A visit nearer in time to the previous flight describes that flight's pixels."""
        previous, facts = self.sources.previous, self.flight.facts
        if previous is None or not (facts.date and previous.flight.date) or rows.empty:
            return rows
        dates = pd.to_datetime(rows["date"])
        is_nearer = (dates - pd.Timestamp(previous.flight.date)).abs() < (dates - pd.Timestamp(facts.date)).abs()
        if is_nearer.any():
            _assign_to(previous, rows, is_nearer.to_numpy())
        return rows


def _refuse_if_all_miss(rows: pd.DataFrame, source: str) -> None:
    by_name = [Problem.UNKNOWN_ID, Problem.OTHER_SHEET]
    if rows.empty or not rows["problem"].isin([*by_name, Problem.OFF_THE_FLIGHT, Problem.NO_POSITION]).all():
        return
    problem = rows["problem"].mode()[0]
    first = rows[rows["problem"] == problem].iloc[0]
    remedy = "Check that they are this field's labels, and that `lon` and `lat` are in WGS 84 degrees."
    if problem in by_name:
        remedy = "If they come from another flight of this field, add --previous with that flight's output folder."
    cause = f"none of its {len(rows)} labels belongs to this flight ({describe(first)}: {problem})"
    raise InputError(source, cause, remedy)


def _with_edits(state: FieldState) -> pd.DataFrame:
    """A state's labels, and what has been typed into its folder since."""
    rows = state.labels.copy()
    if not state.edited:
        return rows
    edits = pd.concat([_typed_in(name, state) for name in state.edited], ignore_index=True)
    # Typing over a typed label corrects it, and still stands in place of whatever that one replaced.
    is_corrected = (rows["flight"] == state.flight.key) & rows["kind"].isin(TYPED)
    is_corrected &= rows["plant_id"].isin(edits["plant_id"]) & (rows["plant_id"] != "")
    first_replaced = rows[is_corrected].groupby("plant_id")["replaces"].first()
    edits["replaces"] = edits["plant_id"].map(first_replaced).astype(str).fillna(edits["replaces"])
    return pd.concat([rows[~is_corrected], edits], ignore_index=True)


def _typed_in(name: str, state: FieldState) -> pd.DataFrame:
    """The labels in a file of an output folder that differ from what the run wrote there."""
    shown = state.present_plants.set_index("plant_id")["label"]
    rows = _new_rows(state.edited[name], name, Kind.SHEET, state.flight)
    if name != SHEET_NAME:
        cleared_ids = shown.index[(shown != "") & ~shown.index.isin(rows["given_id"])]
        cleared = label_rows(len(cleared_ids), given_id=cleared_ids, date=state.flight.date, given_in=state.flight.key)
        rows = pd.concat([rows, cleared], ignore_index=True)
        rows["replaces"] = rows["given_id"].map(shown).astype(str).fillna("")
        rows = rows[rows["label"] != rows["replaces"]].assign(kind=Kind.LAYER, source=name).reset_index(drop=True)
    is_known = rows["given_id"].isin(shown.index)
    rows["plant_id"] = rows["given_id"].where(is_known, "")
    rows["problem"] = np.where(is_known, Problem.NONE, Problem.UNKNOWN_ID)
    own_lists = state.walking_lists[state.walking_lists["sheet"] == state.flight.imagery]
    rows["reason"] = _reasons(rows["given_id"], own_lists)
    _assign_to(state, rows, np.ones(len(rows), bool))
    return rows.assign(typed_in_output=True)


def _assign_to(state: FieldState, rows: pd.DataFrame, chosen: np.ndarray) -> None:
    """Make the chosen rows describe a stored flight."""
    facts = state.flight
    rows.loc[chosen, ["flight", "imagery", "sensor"]] = [facts.key, facts.imagery, facts.sensor]
    plant = pd.Index(state.present_plants["plant_id"]).get_indexer(rows["plant_id"])
    is_seen = chosen & (plant >= 0)
    if is_seen.any():
        _set_measurements(rows, is_seen, plant[is_seen], state.plants, state.spectra)


def _set_measurements(
    rows: pd.DataFrame, chosen: np.ndarray, plant: np.ndarray, plants: pd.DataFrame, spectra: np.ndarray
) -> None:
    rows.loc[chosen, ["lon", "lat"]] = plants[["lon", "lat"]].to_numpy()[plant]
    cells = rows["spectrum"].to_numpy(object, copy=True)
    cells[chosen] = pd.Series(list(spectra[plant].astype(np.float32)), dtype=object).to_numpy()
    rows["spectrum"] = cells


def _new_rows(given: gpd.GeoDataFrame, file_name: str, kind: Kind, facts: FlightFacts) -> pd.DataFrame:
    lon, lat = shapely.bounds(shapely.centroid(given.geometry.to_numpy())).T[:2]
    return label_rows(
        len(given),
        given_id=given["given_id"].to_numpy(),
        label=[normalise_label(label) for label in given["label"]],
        date=given["date"].replace("", facts.date).to_numpy(),
        flight=facts.key,
        given_in=facts.key,
        imagery=facts.imagery,
        sensor=facts.sensor,
        kind=kind,
        source=[f"{file_name} {place}" for place in given["place"]],
        reason=given["reason"].to_numpy(),
        sheet=given["sheet"].to_numpy(),
        lon=lon,
        lat=lat,
    )


def _reasons(given_ids: pd.Series, walking_lists: pd.DataFrame) -> pd.Series:
    return given_ids.map(walking_lists.groupby("given_id")["reason"].last()).astype(str).fillna("")


def _repeats(rows: pd.DataFrame, earlier: pd.DataFrame, column: str) -> np.ndarray:
    """Which rows repeat an earlier label of their plant with the same value in `column`."""
    key = ["plant_id", "label", column]
    return rows_among(rows[key], earlier[key])
