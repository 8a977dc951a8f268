"""The walking list: which plants to visit and in what order, and what the visits say about the field."""

import numpy as np
import pandas as pd
from scipy.spatial import distance

from survey.core.severity import SEVERITY
from survey.field.identity.ids import lottery_numbers
from survey.field.scores import ANOMALY, PROBABILITY, Score, is_unfamiliar

SUSPECT, UNSURE, TYPICAL, RANDOM = "suspect", "unsure", "typical", "random"
FOR_LOOKING_SICK = (SUSPECT, UNSURE)
SHEET_NAME = "to_scout.csv"
MIN_RANDOM_VISITS = 5
# A probability from 5 to 95 %.
LEAST_DOUBT = 0.1
MAX_ROUTED_STOPS = 1500


def choose_stops(
    plants: pd.DataFrame,
    is_visited: np.ndarray,
    is_known: np.ndarray,
    count: int,
    imagery_id: str,
    is_typical: np.ndarray | None = None,
    severity: Score | None = None,
) -> pd.DataFrame:
    """The plants to visit, in walking order, with the `reason` for each and the plants it stands for (`weight`).

    At least a third are drawn at random from all that were not picked on purpose, so that every plant has a known
    chance. Only that draw can pick an ordinary plant, or one that `is_known` from an earlier flight.
    `is_typical` is given when the whole field has changed: some of those plants then come first.
    """
    is_left = ~is_visited
    count = min(count, int(is_left.sum()))
    lottery = lottery_numbers(plants["plant_id"].to_numpy(), imagery_id)
    typical = None if is_typical is None else (lottery.astype(float), is_typical)
    picked = pick_on_purpose(plants, is_left & ~is_known, count - count // 3, severity, typical)
    is_left[picked.index] = False
    shuffled = np.argsort(lottery)
    drawn = shuffled[is_left[shuffled]][: count - len(picked)]
    stops = pd.concat(
        [
            plants.iloc[picked.index].assign(reason=picked.to_numpy(), weight=1.0),
            plants.iloc[drawn].assign(reason=RANDOM, weight=is_left.sum() / max(len(drawn), 1)),
        ]
    )
    return stops.iloc[walking_order(stops[["x_m", "y_m"]].to_numpy())]


def pick_on_purpose(
    plants: pd.DataFrame,
    is_open: np.ndarray,
    count: int,
    severity: Score | None = None,
    typical: tuple[np.ndarray, np.ndarray] | None = None,
) -> pd.Series:
    """The reasons of up to `count` plants that are worth a look, the best first, by their positions in the table.

    typical: a random order of all plants, and which of them are to be picked by it before any other.
    """
    anomaly, probability = ANOMALY.values(plants), PROBABILITY.values(plants)
    if severity is not None:
        # The worst are worth a visit, but a model learns the scale only from plants along all of it.
        merits = [
            (SUSPECT, severity.values(plants), severity.is_suspect(plants), count // 2),
            (UNSURE, anomaly, is_unfamiliar(plants), count * 3 // 4),
        ]
    elif np.isfinite(probability).any():
        doubt = np.maximum(1 - np.abs(2 * probability - 1), 0.5 * is_unfamiliar(plants))
        merits = [
            (SUSPECT, probability, PROBABILITY.is_suspect(plants), count // 2),
            (UNSURE, doubt, doubt >= LEAST_DOUBT, count),
            # A model that has seen few sick plants may be sure of itself, and wrong.
            (UNSURE, anomaly, ANOMALY.is_suspect(plants), count),
        ]
    else:
        merits = [
            (SUSPECT, anomaly, ANOMALY.is_suspect(plants), count),
            (UNSURE, anomaly, anomaly >= ANOMALY.breaks[0], count),
        ]
    if typical is not None:
        merits = [(TYPICAL, *typical, count // 2), *((*merit[:3], count) for merit in merits)]
    reasons: dict[int, str] = {}
    for reason, merit, is_worth_it, most_so_far in merits:
        is_candidate = is_open & is_worth_it
        is_candidate[list(reasons)] = False
        candidates = np.flatnonzero(is_candidate)
        ranked = candidates[np.lexsort((-anomaly[candidates], -merit[candidates]))]
        reasons |= dict.fromkeys(ranked[: most_so_far - len(reasons)].tolist(), reason)
    return pd.Series(list(reasons.values()), np.array(list(reasons), int), object)


def walking_list(stops: pd.DataFrame, run_id: str, imagery_id: str, asks_severity: bool = False) -> pd.DataFrame:
    """The scout's sheet. It does not show the probability, which would sway the label."""
    return pd.DataFrame(
        {
            "plant_id": stops["plant_id"],
            "lon": stops["lon"].round(8),
            "lat": stops["lat"].round(8),
            "reason": stops["reason"],
            "run_id": run_id,
            "label": "",
            **({SEVERITY: ""} if asks_severity else {}),
            "stop": np.arange(1, len(stops) + 1),
            "block": stops["block"],
            "weight": stops["weight"].round(2),
            "imagery_id": imagery_id,
            "row": stops.get("row"),
            "place": stops.get("place"),
            # A random stop must be judged with an open mind.
            "anomaly_reason": np.where(stops["reason"] == RANDOM, "", stops.get("anomaly_reason", "")),
        }
    )


def walking_order(xy_m: np.ndarray) -> np.ndarray:
    """A short path through the points, from the north-west."""
    if len(xy_m) < 3:
        return np.arange(len(xy_m))
    if len(xy_m) > MAX_ROUTED_STOPS:
        strip = ((xy_m[:, 1].max() - xy_m[:, 1]) / (np.ptp(xy_m[:, 1]) + 1e-9) * np.sqrt(len(xy_m) / 3)).astype(int)
        return np.lexsort((np.where(strip % 2, -xy_m[:, 0], xy_m[:, 0]), strip))
    legs_m = distance.cdist(xy_m, xy_m)
    path, is_left = [int(np.argmin(xy_m[:, 0] - xy_m[:, 1]))], np.ones(len(xy_m), bool)
    while len(path) < len(xy_m):
        is_left[path[-1]] = False
        path.append(int(np.argmin(np.where(is_left, legs_m[path[-1]], np.inf))))
    return _uncrossed(np.array(path), legs_m)


def _uncrossed(path: np.ndarray, legs_m: np.ndarray) -> np.ndarray:
    """2-opt: reverse any stretch that shortens the walk. A last stop at no distance lets the end move too."""
    path, legs_m = np.append(path, len(path)), np.pad(legs_m, (0, 1))
    has_improved = True
    while has_improved:
        has_improved = False
        for first in range(1, len(path) - 2):
            before, start, ends, afters = path[first - 1], path[first], path[first:-1], path[first + 1 :]
            saved_m = legs_m[before, start] + legs_m[ends, afters] - legs_m[before, ends] - legs_m[start, afters]
            if saved_m.max() > 1e-6:
                stop = first + saved_m.argmax() + 1
                path[first:stop] = path[first:stop][::-1].copy()
                has_improved = True
    return path[:-1]


def are_all_picked(reasons: np.ndarray) -> bool:
    """Whether the visited plants were picked for looking sick, but for too few to stand for the rest."""
    is_picked = np.isin(reasons, FOR_LOOKING_SICK)
    return bool((~is_picked).sum() < min(MIN_RANDOM_VISITS, is_picked.sum()))


def visit_weights(reasons: np.ndarray, plant_count: int) -> np.ndarray | None:
    """How many of the field's plants each visited one stands for; None without a random share to go by.

    A plant picked on purpose stands for itself, and the random ones share the rest of the field between them.
    """
    is_random = reasons == RANDOM
    if is_random.sum() < MIN_RANDOM_VISITS:
        return None
    return np.where(is_random, max((plant_count - (~is_random).sum()) / is_random.sum(), 1.0), 1.0)


def scouted_incidence(is_diseased: np.ndarray, reasons: np.ndarray, plant_count: int) -> dict[str, float] | None:
    """The diseased share of the field from visits alone, with a 95 % Wilson interval for the unvisited part."""
    is_random = reasons == RANDOM
    visits, found = int(is_random.sum()), int(is_diseased[is_random].sum())
    if visits < MIN_RANDOM_VISITS:
        return None
    z = 1.96
    centre = (found + z**2 / 2) / (visits + z**2)
    half_width = z * np.sqrt(found * (visits - found) / visits + z**2 / 4) / (visits + z**2)
    unvisited = max(plant_count - len(reasons), 0)
    shares = {"estimate": found / visits, "low": centre - half_width, "high": centre + half_width}
    incidence = {name: float((is_diseased.sum() + share * unvisited) / plant_count) for name, share in shares.items()}
    return incidence | {"random_visits": visits}
