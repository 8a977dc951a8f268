"""One model on one flight: its verdicts, and what the labels of that flight say about them."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from survey.core.errors import InputError
from survey.field.labels.field_labels import FieldLabels
from survey.field.scouting import RANDOM, TYPICAL
from survey.field.store import FieldState, FlightFacts
from survey.field.strays import with_strays_unfamiliar
from survey.field.this_flight import ThisFlight
from survey.models.baseline import HealthyLook
from survey.models.flight_verdicts import Change, Extent, FlightVerdicts, judge_flight
from survey.models.model import Model
from survey.models.predictor import Predictor
from survey.models.target import MIN_CLASS_SIZE

FEWEST_TO_SETTLE = 5
_LEAST_SHARE_RIGHT = 0.2
_MOST_DEVIATIONS = 3.5
_LEAST_MEAN_PROBABILITY = 0.1


@dataclass(frozen=True, eq=False)
class FieldShift:
    """A change that can't be told from an epidemic. Labels of the `is_typical` plants settle it."""

    extent: Extent
    is_typical: np.ndarray
    is_in_pattern: bool = False

    @property
    def cause(self) -> str:
        cause = (
            f"{self.extent} has changed in just the way that this disease changes a plant. That can be a change of "
            "light or calibration, or an epidemic, and the imagery can't tell which."
        )
        if self.is_in_pattern:
            cause = (
                "Even the best plants of this field look like the sick ones that the model learned from. That can be "
                "another age, variety or camera, or an epidemic, and the imagery can't tell which."
            )
        if self.extent is Extent.FIELD:
            cause += " Only plants that are worse than the rest are flagged."
        return cause

    @property
    def message(self) -> str:
        remedy = "To settle it, label the `typical` stops of to_scout.csv and run again."
        return f"{self.cause} No treatment is written. {remedy}"


@dataclass(frozen=True, eq=False)
class Mapping:
    """`objection` is how the labels show the model to be wrong, if they do."""

    predictor: Predictor
    verdicts: FlightVerdicts
    doubt: FieldShift | None = None
    is_epidemic: bool = False
    objection: str | None = None

    @property
    def model(self) -> Model:
        return self.predictor.model


@dataclass(frozen=True, eq=False)
class Judge:
    flight: ThisFlight
    previous: FieldState | None = None
    labels: FieldLabels | None = None

    def apply(self, model: Model, source: str | PathLike[str], is_trained_here: bool = False) -> Mapping:
        """Refuses a model that doesn't suit the flight, in the name of `source`."""
        units = self.flight.units
        model.refuse_other_crop(units.crop, source)
        predictor = model.bind(units.bands, units.pixel_size_m, source)
        is_sick = np.zeros(0, bool) if self.labels is None else self.labels.of_today()[1]
        # Labels of earlier flights alone teach nothing about today's light.
        knows_light = is_trained_here and bool((~is_sick).sum() >= MIN_CLASS_SIZE)
        verdicts = self._verdicts(predictor, knows_light)
        doubt, is_epidemic = None, False
        if (change := verdicts.change) is not None:
            is_disease = None if self.labels is None else _is_disease(change, self.labels)
            if is_disease is None:
                doubt = FieldShift(change.extent, change.plants, change.is_in_pattern)
            elif is_disease or change.extent is Extent.REGION:
                verdicts = self._verdicts(predictor, knows_light, is_disease)
                is_epidemic = change.extent is Extent.FIELD
        objection = None if doubt or self.labels is None else _objection(verdicts.probability, self.labels)
        return Mapping(predictor, verdicts, doubt, is_epidemic, objection)

    def _verdicts(self, predictor: Predictor, knows_light: bool, is_disease: bool | None = None) -> FlightVerdicts:
        flight = self.flight
        classify = flight.pixels.classify if predictor.model.needs_pixels else None
        last_flight = last_healthy(self.previous, flight.facts)
        verdicts = judge_flight(predictor, flight.appearance, classify, last_flight, is_disease, knows_light)
        return with_strays_unfamiliar(verdicts, flight)


def last_healthy(previous: FieldState | None, facts: FlightFacts) -> HealthyLook | None:
    """How the field's healthy plants last looked to this camera, before this flight."""
    if previous is None or previous.flight.sensor != facts.sensor:
        return None
    if previous.healthy_before is not None or previous.flight.key == facts.key:
        return previous.healthy_before
    was_healthy = ~(previous.present_plants["disease_probability"].to_numpy(float) >= 0.5)
    return HealthyLook.of(previous.spectra[was_healthy], previous.ground) if was_healthy.any() else None


def earlier_probability(predictor: Predictor, flight: ThisFlight, earlier: FieldState) -> np.ndarray | None:
    """For the plants of an earlier flight, where what is kept of them will do for this model."""
    appearance = flight.appearance_in(earlier)
    if appearance is None or predictor.model.needs_pixels:
        return None
    if not (predictor.model.judges_spectra or appearance.has_looks):
        return None
    try:
        return judge_flight(predictor, appearance).probability
    except InputError:
        return None


def _is_disease(change: Change, labels: FieldLabels) -> bool | None:
    """None where the flight's labels don't tell. Other light would deceive the eye too, so only visits count."""
    plants, is_sick = labels.of_today(on_foot=True)
    changed_are_sick = is_sick[change.plants[plants]]
    is_enough = len(changed_are_sick) >= FEWEST_TO_SETTLE
    if is_enough and changed_are_sick.mean() < 0.5:
        return False
    if change.extent is Extent.REGION:
        return True if is_enough else None
    _, drawn_are_sick = labels.of_today(reasons=(TYPICAL, RANDOM), on_foot=True)
    if len(drawn_are_sick) >= FEWEST_TO_SETTLE and drawn_are_sick.mean() > 0.5:
        return True
    # Where a scout chose the plants, a few sick ones that look typical are only missed cases.
    return True if changed_are_sick.sum() >= max(FEWEST_TO_SETTLE, len(plants) / 2) else None


def _objection(of_all: np.ndarray, labels: FieldLabels) -> str | None:
    # The suspects that it gets right must not excuse a model that takes a sick field for a healthy one.
    drawn, are_sick = labels.of_today(reasons=(RANDOM,))
    missed = (of_all[drawn[are_sick]] < _LEAST_MEAN_PROBABILITY).sum()
    if missed >= MIN_CLASS_SIZE and missed > len(drawn) / 2:
        return f"it takes {missed} of the {len(drawn)} random stops for healthy that are labelled sick"
    plants, is_sick = labels.of_today()
    probability = of_all[plants]
    flagged_are_sick = is_sick[probability >= 0.5]
    # The last suspects of a sound model are false alarms too, but it is then unsure of them.
    shortfall = probability[probability >= 0.5].sum() - flagged_are_sick.sum()
    is_beyond_luck = shortfall > _MOST_DEVIATIONS * np.sqrt(len(flagged_are_sick) / 4)
    is_wholesale = (probability[~is_sick] >= 0.5).sum() > (~is_sick).sum() / 2
    is_mostly_wrong = len(flagged_are_sick) >= MIN_CLASS_SIZE and flagged_are_sick.mean() < _LEAST_SHARE_RIGHT
    if is_mostly_wrong and (is_wholesale or is_beyond_luck):
        return f"it flags {(~flagged_are_sick).sum()} of the {(~is_sick).sum()} plants labelled healthy"
    if is_sick.sum() < MIN_CLASS_SIZE or probability[is_sick].mean() >= _LEAST_MEAN_PROBABILITY:
        return None
    # A model that is too modest, but still ranks the sick near the top, shows where to walk.
    if np.median(probability[is_sick]) <= np.quantile(of_all, 0.85):
        return f"it misses {(probability[is_sick] < 0.5).sum()} of the {is_sick.sum()} plants labelled sick"
    return None
