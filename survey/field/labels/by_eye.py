"""Labels given by eye, from a picture: which of those saved count, and how they stand against labels on foot."""

import geopandas as gpd
import numpy as np
import pandas as pd

from survey.core.label_words import ANY_DISEASE, DISEASE_NAMES, NO_PLANT
from survey.core.settings import LabelSettings
from survey.core.severity import SEVERITY
from survey.field.inheritance import FieldSources
from survey.field.labels import words
from survey.field.labels.table import Kind, flight_dates, is_used, rows_among
from survey.field.store import FlightFacts
from survey.models.target import MIN_CLASS_SIZE


def latest_by_eye(sources: FieldSources, facts: FlightFacts) -> gpd.GeoDataFrame | None:
    """The rows of the flight's review files that are about this field: for each plant and picture, the last saved."""
    if sources.by_eye is None:
        return None
    pictured = ["", facts.imagery, *(state.flight.imagery for state, _ in sources.inherited(facts))]
    rows = sources.by_eye[sources.by_eye["sheet"].isin(pictured)].sort_values("saved_at", kind="stable")
    is_saved_again = rows.duplicated(["given_id", "sheet"], keep="last") & (rows["given_id"] != "")
    return rows[~is_saved_again].reset_index(drop=True)


def without_saved_again(rows: pd.DataFrame) -> pd.DataFrame:
    """The label table with one label by eye for a plant and flight. An empty one takes the earlier ones back."""
    by_eye = rows[rows["kind"] == Kind.EYE].sort_values("saved_at", kind="stable")
    names = by_eye["plant_id"].where(by_eye["plant_id"] != "", by_eye["given_id"])
    is_saved_again = by_eye.assign(name=names).duplicated(["flight", "name"], keep="last") & (names != "")
    return rows.drop(by_eye.index[is_saved_again | (by_eye["label"] == "")])


def is_visited_too(rows: pd.DataFrame) -> np.ndarray:
    """Which labels by eye have a label on foot for the same plant and flight."""
    is_by_eye, visit = rows["kind"] == Kind.EYE, ["flight", "plant_id"]
    return is_by_eye.to_numpy() & rows_among(rows[visit], rows.loc[~is_by_eye & is_used(rows), visit])


def denies_a_visit(rows: pd.DataFrame, settings: LabelSettings) -> pd.Series:
    """Which labels by eye call a plant healthy while a scout's word that it is not still holds."""
    is_by_eye, is_healthy = rows["kind"] == Kind.EYE, words.is_healthy(rows["class"], settings)
    is_visit = ~is_by_eye & is_used(rows) & rows[SEVERITY].isna()
    is_sick = ~is_healthy & ~words.is_one_of(rows["class"], NO_PLANT, settings)
    visits = pd.DataFrame({"is_sick": is_sick.astype(float), "day": pd.to_datetime(rows["date"])})
    last_visit = visits.where(is_visit, axis=0).groupby(rows["plant_id"]).ffill()
    age_days = (flight_dates(rows) - last_visit["day"]).dt.days
    return is_by_eye & is_healthy & (last_visit["is_sick"] == 1) & (age_days <= settings.current_days)


def reasons_as_first_drawn(rows: pd.DataFrame) -> pd.Series:
    """A visit to a plant of the review page takes the page's reason.

    Scouts are sent to the plants that look sick. If those left the random share, it would seem too healthy.
    """
    drawn = rows["reason"].where((rows["kind"] == Kind.EYE) & (rows["reason"] != "") & (rows["plant_id"] != ""))
    return drawn.groupby([rows["flight"], rows["plant_id"]]).transform("last").fillna(rows["reason"])


def with_disease_named(rows: pd.DataFrame, settings: LabelSettings) -> pd.Series:
    """The classes. A picture seldom shows which disease it is, so `diseased` by eye is the field's, if it has one."""
    is_vague = (rows["kind"] == Kind.EYE) & words.is_one_of(rows["label"], ANY_DISEASE, settings)
    if not is_vague.any():
        return rows["class"]
    visits = rows[(rows["kind"] != Kind.EYE) & is_used(rows) & rows[SEVERITY].isna()]
    visits = visits[~words.is_one_of(visits["class"], NO_PLANT, settings)]
    counts = visits.groupby("class")["plant_id"].nunique()
    is_no_stray_word = (counts >= MIN_CLASS_SIZE) | counts.index.isin(DISEASE_NAMES)
    diseases = words.disease_names(counts[is_no_stray_word], settings)
    return rows["class"].mask(is_vague, diseases[0]) if len(diseases) == 1 else rows["class"]
