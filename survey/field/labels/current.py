"""A scout's word beats the model's, for as long as it is current."""

import numpy as np
import pandas as pd

from survey.core.label_words import ANY_DISEASE, DISEASE_NAMES, DISEASES, NO_PLANT
from survey.core.settings import LabelSettings
from survey.field.identity.change import WORSE
from survey.field.labels import words
from survey.field.labels.table import Problem, flight_dates
from survey.field.scores import MODEL, SCOUT
from survey.field.store import FlightFacts
from survey.flight.field_files.review_files import BY_EYE
from survey.models.model import Model

# A healthy plant may sicken any day, whereas a sick one seldom recovers.
HEALTHY_DAYS = 45
_SAYS_SOMETHING = (Problem.NONE, Problem.RARE, Problem.NO_PIXELS, Problem.NOT_A_PLANT, Problem.NO_SCORE)


def current_classes(
    reviewed: pd.DataFrame, facts: FlightFacts, history: pd.Series, settings: LabelSettings
) -> pd.Series:
    """For each plant, the class of its latest label if that still holds, else empty text."""
    rows = reviewed[reviewed["problem"].isin(_SAYS_SOMETHING) & (reviewed["plant"] >= 0)]
    rows = rows.drop_duplicates("plant", keep="last")
    is_healthy = words.is_healthy(rows["class"], settings)
    age_days = (pd.Timestamp(facts.date or "NaT") - pd.to_datetime(rows["date"])).dt.days
    limit_days = np.where(is_healthy, min(HEALTHY_DAYS, settings.current_days), settings.current_days)
    # Without dates, only this flight's labels are known to be recent. But a case must not be lost for want of a date.
    holds_undated = (rows["flight"] == facts.key) | rows["class"].isin(words.named(settings.disease))
    is_recent = (age_days <= limit_days) | (age_days.isna() & holds_undated)

    last_worse = history.iloc[rows["plant"]].astype(str).str.extract(rf".*(\d{{4}}-\d\d-\d\d) {WORSE}")[0]
    has_worsened = pd.to_datetime(last_worse).to_numpy() > flight_dates(rows).to_numpy()
    rows = rows[is_recent & ~(is_healthy & has_worsened)]
    classes = np.full(len(history), "", object)
    classes[rows["plant"]] = rows["class"]
    return pd.Series(classes, history.index)


def overruled(plants: pd.DataFrame, said: pd.Series, model: Model | None, settings: LabelSettings) -> pd.DataFrame:
    """The plants with `confirmed`, and with the scouts' verdict in place of the model's. `said` is their classes."""
    diseases = words.named(settings.disease)
    is_confirmed = said.isin(diseases)
    plants = plants.assign(confirmed=is_confirmed, judged_by=None, model_probability=plants["disease_probability"])
    if model is None or plants.empty:
        return plants
    classes = said.map({name: _model_class(name, model, settings) for name in said.unique()})
    is_clear = words.is_healthy(said, settings) | words.is_one_of(said, NO_PLANT, settings)
    is_scouted = is_confirmed | is_clear | classes.isin(set(model.classes) - set(model.disease_classes))
    plants["judged_by"] = is_scouted.map({True: SCOUT, False: MODEL})
    plants.loc[is_scouted, "disease_probability"] = is_confirmed[is_scouted].astype(float)
    plants.loc[is_scouted, "class"] = classes[is_scouted]
    plants.loc[is_scouted, "unfamiliar"] = False
    for name in model.classes:
        plants.loc[is_scouted, f"p_{name}"] = (classes[is_scouted] == name).astype(float)
    return plants


def is_confirmed_by_eye(plants: pd.DataFrame) -> np.ndarray:
    """The confirmed plants whose latest label is from the picture."""
    return (plants["confirmed"] & (plants.get("label_seen", "") == BY_EYE)).to_numpy(bool)


def _model_class(name: str, model: Model, settings: LabelSettings) -> str:
    """The model's name for a scout's class, or the scout's own where it has none."""
    if name in model.classes:
        return name
    if name in words.named(settings.healthy):
        return next(iter(model.healthy_classes), name)
    diseases = words.named(settings.disease)
    for disease in model.disease_classes:
        if any(name in group and disease in group for group in DISEASES):
            return disease
    if name in diseases and len(model.disease_classes) == 1:
        [disease] = model.disease_classes
        # Two diseases must not share a treatment, but one may have a local name.
        is_local_name = len(diseases) == 1 and not {name, disease} <= DISEASE_NAMES
        if is_local_name or name in ANY_DISEASE or disease in ANY_DISEASE:
            return disease
    return name
