"""A model's verdicts on all the plants of a flight, with the flight's own light taken out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.features.appearance import Appearance
from survey.features.spectra import log_spectra
from survey.models.baseline import Baseline, HealthyLook, sparse_sample
from survey.models.healthy import healthy_among, healthy_by_guide
from survey.models.outbreaks import in_outbreaks
from survey.models.predictor import UNFAMILIAR_REMEDY, Predictor

# Logarithms of ratios, between this flight's healthy plants and those of training.
_MOST_BRIGHTNESS, _MOST_SHAPE = np.log(4), 0.3
_LEAST_DRIFT = 0.06
# With more bands than this, light changes them along a smooth curve of this degree.
_MOST_SEPARATE_BANDS, _SMOOTH_DEGREE = 12, 5
_FEWEST_PLANTS = 20
# In steps from a healthy plant's spectrum, or pattern, to a sick one's.
_SLIGHT_MOVE, _NOTABLE_MOVE = 0.2, 0.45
# Shares of the plants.
_FEW, _REGION_SHARE, _OWN_SICK_SHARE = 0.4, 0.1, 0.14


class Extent(StrEnum):
    FIELD = "The whole field"
    REGION = "A large part of the field"


@dataclass(frozen=True, eq=False)
class Change:
    """These `plants` have all gone the way of the disease, or else the light has.

    is_in_pattern: they look sick in size and texture, as plants of another age or kind also might.
    """

    extent: Extent
    plants: np.ndarray
    is_in_pattern: bool = False


@dataclass(frozen=True, eq=False)
class FlightVerdicts:
    """table: as `Predictor.verdicts`.

    is_typical: the plants that were taken to be healthy, and that the others were compared with.
    """

    table: pd.DataFrame
    is_typical: np.ndarray
    change: Change | None = None

    @property
    def probability(self) -> np.ndarray:
        return self.table["disease_probability"].to_numpy()


def judge_flight(
    predictor: Predictor,
    appearance: Appearance,
    classify_pixels: Callable[[Predictor], np.ndarray] | None = None,
    last_flight: HealthyLook | None = None,
    is_disease: bool | None = None,
    is_trained_here: bool = False,
) -> FlightVerdicts:
    """Refuses a flight that is mostly unfamiliar to the model.

    classify_pixels: gives the probabilities, for a model that needs pixels.
    last_flight: the field's healthy plants then, in the bands of `appearance`.
    is_disease: what labels have shown the flight's `Change` to be.
    is_trained_here: the model learnt this flight's light, so there is no drift to undo.
    """
    model = predictor.model
    if not len(appearance):
        no_plants = predictor.verdicts(np.empty((0, len(model.classes))), appearance.spectra)
        return FlightVerdicts(no_plants, np.ones(0, bool))
    seen = _in_model_bands(predictor, appearance)
    baseline = model.baseline
    is_typical, change, gain = np.ones(len(seen), bool), None, None
    if baseline is not None:
        seen = seen.as_vivid_as(baseline.vividness)
        last = [] if last_flight is None else [_look_in_model_bands(predictor, last_flight)]
        is_typical, change = _typical_plants(seen, baseline, last, is_disease)
        now = HealthyLook.of(seen.spectra[is_typical], seen.ground)
        if model.reads == "neighbours":
            _refuse_if_unlike(now, baseline, model.source)
        elif baseline.flights and len(seen) >= _FEWEST_PLANTS and not is_trained_here:
            gain = undoing_drift(seen.spectra[is_typical], [flight.spectrum for flight in baseline.flights])
        # Undoing a drift must never undo an epidemic in silence.
        if gain is not None and baseline.unexplained_move(now, baseline.flights, seen.bands) > _SLIGHT_MOVE:
            change = change or Change(Extent.FIELD, is_typical)
    is_epidemic = bool(is_disease) and change is not None and change.extent is Extent.FIELD
    if model.reads == "neighbours":
        return FlightVerdicts(_by_standing(predictor, seen, is_typical, is_epidemic), is_typical, change)

    predictor = predictor.with_gain(None if is_epidemic else gain)
    predictor.refuse_if_mostly_unfamiliar(appearance.spectra, model.source)
    if model.needs_pixels and classify_pixels is not None:
        probabilities = classify_pixels(predictor)
    else:
        probabilities = predictor.predict_means(appearance.spectra)
    return FlightVerdicts(predictor.verdicts(probabilities, appearance.spectra), is_typical, change)


def _typical_plants(
    seen: Appearance, baseline: Baseline, last: list[HealthyLook], is_disease: bool | None
) -> tuple[np.ndarray, Change | None]:
    """The plants to compare with, and any change in them that light does not explain."""

    def has_moved(plants: np.ndarray) -> bool:
        look = HealthyLook.of(seen.spectra[plants], seen.ground)
        moves = [baseline.unexplained_move(look, earlier, seen.bands) for earlier in (baseline.flights, last)]
        return max(moves) >= _NOTABLE_MOVE

    guide = np.array(baseline.guide)
    is_best, is_disputed = healthy_by_guide(seen, guide)
    if seen.has_looks and baseline.pattern_move(seen.usual_pattern(is_best)) >= _NOTABLE_MOVE:
        return is_best, Change(Extent.FIELD, is_best, is_in_pattern=True)
    # In a colour picture the guide follows size and texture, which no light changes.
    if len(seen.bands) > 3 and is_disputed.mean() > _REGION_SHARE:
        if is_disease is None:
            # A region in other light still has sick plants of its own, a step further on.
            sickness = seen.measures @ guide
            is_disease = (sickness > np.median(sickness[is_disputed]) + 0.6).sum() < _OWN_SICK_SHARE * is_disputed.sum()
        is_typical = is_best if is_disease else is_best | is_disputed
        return is_typical, Change(Extent.REGION, is_disputed)
    if is_best.mean() >= _FEW or has_moved(~is_best):
        change = Change(Extent.FIELD, is_best) if has_moved(is_best) else None
        return is_best, change
    # Most plants look as healthy ones did, so the few that look better are of another kind, such as weeds.
    is_typical = healthy_among(seen, guide, ~is_best)
    if baseline.flights or last:
        return is_typical, None
    # Nothing says how healthy ones looked.
    return is_typical, Change(Extent.FIELD, is_typical)


def _in_model_bands(predictor: Predictor, appearance: Appearance) -> Appearance:
    if predictor.match.weights is None and len(predictor.band_indices) == len(appearance.bands):
        return appearance
    return replace(appearance, spectra=predictor.in_model_bands(appearance.spectra), bands=predictor.model.bands)


def _by_standing(predictor: Predictor, seen: Appearance, is_typical: np.ndarray, is_epidemic: bool) -> pd.DataFrame:
    baseline = predictor.model.baseline
    # In an epidemic the neighbours are themselves sick.
    shift = np.array(baseline.standing_step if is_epidemic and baseline else 0, np.float32)
    runs = [predictor.predict_standings(standings + shift) for standings in seen.standings(is_typical)]
    probabilities, is_unfamiliar = map(np.concatenate, zip(*runs, strict=True))
    if baseline is not None and baseline.sick_share is not None:
        is_disease = predictor.model.description.classes.disease_mask
        probabilities = in_outbreaks(probabilities, is_disease, baseline.sick_share, is_typical, seen.surroundings)
    return predictor.table(probabilities, is_unfamiliar)


def _look_in_model_bands(predictor: Predictor, look: HealthyLook) -> HealthyLook:
    [spectrum] = log_spectra(predictor.in_model_bands(np.exp([look.spectrum])))
    return look.model_copy(update={"spectrum": spectrum.tolist()})


def undoing_drift(healthy: np.ndarray, trained: list[list[float]]) -> np.ndarray | None:
    """Factors that give these spectra a log spectrum of training, unless they have it or are far from it."""
    logs = log_spectra(sparse_sample(healthy))
    now = np.median(logs, axis=0)
    drift = min((now - spectrum for spectrum in np.array(trained)), key=np.ptp)
    drift -= drift.mean()
    if len(drift) > _MOST_SEPARATE_BANDS:
        curves = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(drift)), _SMOOTH_DEGREE)
        ripples = np.eye(len(drift)) - curves @ np.linalg.pinv(curves)
        # Ripples smaller than one plant's own are noise, which a model of faint signs would magnify.
        if (drift @ ripples).std() < ((logs - now) @ ripples).std():
            drift -= drift @ ripples
    if np.ptp(drift) < _LEAST_DRIFT or drift.std() > _MOST_SHAPE / 2:
        return None
    return np.exp(-drift).astype(np.float32)


def _refuse_if_unlike(now: HealthyLook, baseline: Baseline, source: str) -> None:
    if not baseline.flights:
        return
    changes = [np.subtract(now.spectrum, flight.spectrum) for flight in baseline.flights]
    brightness = min((change.mean() for change in changes), key=abs)
    if abs(brightness) > _MOST_BRIGHTNESS:
        cause = (
            f"the plants are unfamiliar to the model, being {np.exp(brightness):.2g} times as bright as those it was "
            "trained on, which points to another calibration or value scale"
        )
    elif min(change.std() for change in changes) > _MOST_SHAPE:
        cause = (
            "the plants are unfamiliar to the model: their spectra are unlike those it was trained on, which points "
            "to another calibration, camera or crop"
        )
    else:
        return
    raise InputError(source, cause, UNFAMILIAR_REMEDY)
