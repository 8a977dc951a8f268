"""Reads the labels that came with a flight, and parts those given on foot from those given by eye."""

from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.settings import LabelSettings
from survey.core.severity import severity_scores
from survey.field.labels.words import known_words
from survey.field.update import FieldInputs
from survey.flight.field_files.label_files import read_labels, refuse_if_all_elsewhere
from survey.formats.tables import source_name
from survey.scene.open import Flight

_ONE_ROUND = pd.Timedelta(days=3)


def with_flight_labels(inputs: FieldInputs, flight: Flight, settings: LabelSettings, notes: Notes) -> FieldInputs:
    """A row's `seen` says how it was given, whatever its file is called."""
    sources = [] if flight.labels is None else [flight.labels]
    named = source_name(flight.labels).resolve() if flight.labels is not None else None
    sources += [path for path in flight.review_files if path.resolve() != named]
    on_foot, by_eye = {}, []
    for source in sources:
        rows, path = _read(source, flight, settings, notes), source_name(source)
        is_by_eye = rows["is_by_eye"]
        if is_by_eye.any():
            by_eye.append(rows[is_by_eye].assign(place=f"{path.name} " + rows["place"][is_by_eye]))
        # A scouting file with only its headings withdraws the labels that it had.
        if not is_by_eye.all() or (rows.empty and source is flight.labels):
            on_foot[path] = rows[~is_by_eye].reset_index(drop=True)
    if len(on_foot) > 1:
        cause = f"more than one of its files has labels that are not by eye: {listed([path.name for path in on_foot])}"
        raise InputError(flight.path, cause, "Move those rows into one scouting file, or write `by eye` under `seen`.")
    if by_eye:
        inputs = replace(inputs, by_eye=pd.concat(by_eye, ignore_index=True), scouting_source="the labels by eye")
    for path, rows in on_foot.items():
        inputs = replace(inputs, scouting=rows, scouting_source=str(path))
    return inputs


def _read(source: Path | pd.DataFrame, flight: Flight, settings: LabelSettings, notes: Notes) -> gpd.GeoDataFrame:
    rows = read_labels(source, flight.scene.grid, known_words(settings), notes)
    refuse_if_all_elsewhere(rows, source_name(source), flight.scene.grid)
    if flight.plots is not None and (rows["unit"] == "plot").any():
        rows["given_id"] = _as_in_boundary(rows["given_id"], rows["replicate"], flight.plots.outlines["block"])
    return _scores_of_this_date(rows, flight, source_name(source), notes)


def _scores_of_this_date(rows: gpd.GeoDataFrame, flight: Flight, path: Path, notes: Notes) -> gpd.GeoDataFrame:
    """One sheet may hold a whole season's rounds, and a score describes only its own day."""
    is_score = np.isfinite(severity_scores(rows["label"])) & (rows["given_id"] != "") & (rows["date"] != "")
    dates, ids = pd.to_datetime(rows["date"][is_score]), rows["given_id"][is_score]
    if not (dates - dates.groupby(ids).transform("min") > _ONE_ROUND).any():
        return rows
    if flight.date is None:
        cause = "it has rounds of scores from several dates, and the flight's date is not known"
        raise InputError(path, cause, "Add a line such as `date = 2027-01-14` to flight.toml.")
    nearest = dates[(dates - pd.Timestamp(flight.date)).abs().idxmin()]
    is_other_round = (dates - nearest).abs() > _ONE_ROUND
    notes.assume(f"{path.name} has several rounds of scores. That of {nearest.date()} is taken for this flight's.")
    return rows.drop(dates.index[is_other_round]).reset_index(drop=True)


def _as_in_boundary(names: pd.Series, replicates: pd.Series, known: pd.Series) -> pd.Series:
    """Plots' names as the boundary spells them. A spreadsheet drops leading zeros, and a scout may write `p12`.

    Where plot numbers start again in each replicate, the boundary's names begin with that.
    """
    plain, in_full, known_plain = (
        texts.str.casefold().str.replace(r"(^|-)0+(?=\d)", r"\1", regex=True)
        for texts in (names, replicates + "-" + names, known)
    )
    spelling = known.set_axis(known_plain)[~known_plain.duplicated(keep=False).to_numpy()]
    return plain.map(spelling).astype(str).fillna(in_full.map(spelling).astype(str)).fillna(names)
