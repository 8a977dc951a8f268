"""Ordinary plants that stand in for healthy labels, where the random stops were skipped or were mostly sick.

A model that has seen only suspects does not know what an ordinary plant is like, and gives each a few per cent. Over
a whole field, that is several times the number of sick plants.
"""

import numpy as np
import pandas as pd

from survey.core.settings import LabelSettings
from survey.core.severity import SEVERITY
from survey.field.identity.ids import lottery_numbers
from survey.field.labels.review import fewest_healthy
from survey.field.labels.table import is_used
from survey.field.labels.words import is_healthy
from survey.field.scores import ANOMALY
from survey.field.scouting import RANDOM, are_all_picked
from survey.field.this_flight import ThisFlight
from survey.models.healthy import healthy_by_labels
from survey.models.target import MIN_CLASS_SIZE

_STAND_INS = 40


def with_stand_ins(
    reviewed: pd.DataFrame, flight: ThisFlight, plant_ids: np.ndarray, settings: LabelSettings
) -> pd.DataFrame:
    """Adds rows for ordinary plants that are `is_presumed` to be healthy."""
    used = reviewed[is_used(reviewed)]
    healthy = used.loc[is_healthy(used["class"], settings), "class"]
    has_classes = len(healthy) > 0 and used[SEVERITY].isna().all()
    are_skipped = are_all_picked(used["reason"].to_numpy(object))
    are_scarce = fewest_healthy(used, settings) <= len(healthy) < MIN_CLASS_SIZE
    if not (has_classes and len(flight.units) and (are_skipped or are_scarce)):
        return reviewed
    today = used[(used["flight"] == flight.facts.key) & (used["plant"] >= 0)]
    is_sick = ~is_healthy(today["class"], settings).to_numpy()
    is_typical = healthy_by_labels(flight.appearance, today["plant"].to_numpy(), is_sick)
    table = flight.units.table
    anomaly = ANOMALY.values(table)
    # Only the better half, which is still healthy where the other half is sick.
    is_ordinary = anomaly <= min(np.median(anomaly), ANOMALY.breaks[0])
    is_ordinary &= is_typical | are_skipped
    is_ordinary[reviewed.loc[reviewed["plant"] >= 0, "plant"]] = False
    shuffled = np.argsort(lottery_numbers(plant_ids, flight.facts.imagery))
    plants = shuffled[is_ordinary[shuffled]][: _STAND_INS if are_skipped else MIN_CLASS_SIZE - len(healthy)]
    if not len(plants):
        return reviewed
    columns = {
        "plant": plants,
        "plant_id": plant_ids[plants],
        "lon": table["lon"].to_numpy()[plants],
        "lat": table["lat"].to_numpy()[plants],
        "standing": list(np.vstack(list(flight.appearance.standings(is_typical, plants)))),
        "class": healthy.mode()[0],
        "flight": flight.facts.key,
        "reason": RANDOM if are_skipped else "",
        "is_stored": False,
        "is_presumed": True,
    }
    return pd.concat([reviewed, used.iloc[[-1] * len(plants)].assign(**columns)], ignore_index=True)
