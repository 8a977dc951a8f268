"""Which severity model grades a flight, and each plant's severity once the scouts' own scores are taken in."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.severity import SEVERITY, SEVERITY_COLUMNS
from survey.field.labels.field_labels import FieldLabels
from survey.field.labels.table import is_used
from survey.field.scores import MODEL, SCOUT, Score, severity_score
from survey.field.severity.nearby import FEWEST_SCORES, corrections
from survey.field.store import MODEL_NAME, KeptModel
from survey.field.this_flight import ThisFlight
from survey.models.flight_verdicts import undoing_drift
from survey.models.model import Model
from survey.models.predictor import Predictor
from survey.models.severity.fit import fit_severity, reads_pixels, shortfall
from survey.models.severity.model import SeverityModel
from survey.models.severity.scale import BEST_SHARE

_MOST_AT_THE_TOP = 0.25
_GRADE_DECIMALS = 1
_FEWEST_FOR_A_DRIFT = 20
_DOUBT = (
    "Even the best plants come out clearly worse than the best in training. The whole field may be worse, or the "
    f"light or camera may differ, so no treatment map was made. Score {FEWEST_SCORES} or more plants of to_scout.csv, "
    "and run again."
)


@dataclass(frozen=True, eq=False)
class Grading:
    """table: a row a plant, with the SEVERITY_COLUMNS and `unfamiliar`.

    readings: the regression's own output, from which the model's scale makes the table.
    doubt: why no treatment may follow from it, if none may.
    """

    model: SeverityModel
    kept: KeptModel
    table: pd.DataFrame
    readings: np.ndarray
    is_new: bool = False
    doubt: str | None = None

    @property
    def score(self) -> Score:
        return severity_score(self.model.scale)

    def columns(self) -> dict[str, np.ndarray]:
        return {name: column.to_numpy() for name, column in self.table.items()}


def grade_flight(
    labels: FieldLabels, recipe: str, last: KeptModel | None, given: KeptModel | None, notes: Notes
) -> Grading | None:
    """None where no severity model maps this flight. A model that the user gave is never replaced."""
    rows, is_today = _scored(labels)
    today = scores_today(labels)
    if given is not None:
        grading = _given(given, labels.flight, notes)
    elif labels.are_scores or labels.shortfall:
        grading = _last(last, labels.flight, notes)
    else:
        return None
    unseen = None if grading is None else pd.Series(grading.readings)[today.index]

    if given is None and len(rows) and (grading is None or labels.has_new):
        # Pixels are kept of no earlier flight, and another day's light adds error: today's scores come first.
        chosen = rows[is_today] if not shortfall(today.to_numpy()) else rows[is_today | rows["is_stored"]]
        new, held_out = _trained(replace(labels, reviewed=chosen), recipe, notes)
        if new is not None and (grading is None or _replaces(new, grading, today, held_out, notes)):
            grading, unseen = new, held_out.reindex(today.index)
    if grading is None or unseen is None:
        return None
    if given is None and not grading.is_new:
        origin = labels.sources.flight_names(labels.flight.facts).get(grading.kept.flight, "an earlier flight")
        notes.advise(f"Mapped with the field's last model, from the output of {origin}.")
    ceiling = grading.model.scale.ceiling
    if not grading.is_new and (grading.readings >= ceiling).mean() > _MOST_AT_THE_TOP:
        notes.advise(f"Many plants reach {ceiling:g}, the most that the model knows. Score some: they may be worse.")
    return _with_scores(grading, labels.flight, today, _errors(today, unseen, grading.model))


def scores_today(labels: FieldLabels) -> pd.Series:
    """The scouts' scores on this flight, by row of the plant table."""
    rows, is_today = _scored(labels)
    return rows.loc[is_today].set_index("plant")[SEVERITY]


def _scored(labels: FieldLabels) -> tuple[pd.DataFrame, pd.Series]:
    rows = labels.reviewed[is_used(labels.reviewed) & labels.reviewed[SEVERITY].notna()]
    return rows, (rows["flight"] == labels.flight.facts.key) & (rows["plant"] >= 0)


def severities(
    model: SeverityModel, flight: ThisFlight, source: str | Path, notes: Notes, is_trained_here: bool = False
) -> tuple[pd.DataFrame, np.ndarray]:
    """The model's own verdicts and readings. Refuses a model that doesn't suit the flight, in `source`'s name."""
    units = flight.units
    predictor = model.bind(units.bands, units.pixel_size_m, source)
    predictor.refuse_if_mostly_unfamiliar(units.spectra, source)
    notes.assume(*predictor.assumptions)
    values = _readings(predictor, flight)
    if not is_trained_here:
        predictor, values = _in_light_of_training(model, predictor, flight, values)
    verdicts = predictor.verdicts(values, units.spectra)
    if units.may_be_other_crop is not None:
        verdicts["unfamiliar"] |= units.may_be_other_crop
    return verdicts, values[:, 0].astype(float)


def _readings(predictor: Predictor, flight: ThisFlight) -> np.ndarray:
    if predictor.model.needs_pixels:
        return flight.pixels.classify(predictor)
    return predictor.predict_means(flight.units.spectra)


def _in_light_of_training(
    model: SeverityModel, predictor: Predictor, flight: ThisFlight, values: np.ndarray
) -> tuple[Predictor, np.ndarray]:
    """No plant is healthier than healthy, so a drift that way is light. One the other way may be disease, and stays."""
    trained = model.description.healthy_spectrum
    if trained is None or len(values) < _FEWEST_FOR_A_DRIFT:
        return predictor, values
    relit, readings = predictor, values
    # Other light also blurs which plants are the best, so they are chosen again.
    for _ in range(2):
        is_best = readings[:, 0] <= np.quantile(readings, BEST_SHARE) + model.rmse
        best = predictor.in_model_bands(flight.units.spectra[is_best])
        if (gain := undoing_drift(best, [trained])) is None:
            return predictor, values
        relit = predictor.with_gain(gain)
        readings = _readings(relit, flight)
    return (relit, readings) if readings.mean() > values.mean() + model.rmse else (predictor, values)


def _given(given: KeptModel, flight: ThisFlight, notes: Notes) -> Grading | None:
    model = Model.of(given.model)
    if not isinstance(model, SeverityModel):
        return None
    if not model.better_than_chance:
        notes.advise(f"{Path(model.source).name} validated no better than chance, so it maps nothing.")
        return None
    return Grading(model, given, *severities(model, flight, model.source, notes))


def _last(last: KeptModel | None, flight: ThisFlight, notes: Notes) -> Grading | None:
    if last is None:
        return None
    try:
        model = Model.of(last.model)
    except InputError:
        # The choice of a disease model tells what is wrong with the file.
        return None
    if not isinstance(model, SeverityModel) or not model.better_than_chance:
        return None
    try:
        table, readings = severities(model, flight, model.source, notes)
    except InputError as error:
        notes.advise(f"The field's last model can't map this flight: {error.cause}. It takes scores of this flight.")
        return None
    return Grading(model, replace(last, name=MODEL_NAME), table, readings)


def _trained(labels: FieldLabels, recipe: str, notes: Notes) -> tuple[Grading | None, pd.Series]:
    """A new model's grading, and its held-out readings for the plants that were scored on this flight."""
    flight, nothing = labels.flight, pd.Series(dtype=float)
    if cause := shortfall(labels.reviewed[SEVERITY].to_numpy()):
        notes.advise(f"Too few scores to train a model: {cause}. to_scout.csv lists plants to visit.")
        return None, nothing
    rows, own_notes = labels.training_rows(), Notes()
    dataset = labels.dataset(means_only=not reads_pixels(recipe, flight.units.bands))
    model, held_out = fit_severity(dataset, recipe, own_notes)
    if not model.better_than_chance:
        notes.advise(f"The model trained on these scores maps nothing. {model.validation['verdict']}")
        return None, nothing
    try:
        table, readings = severities(model, flight, MODEL_NAME, own_notes, is_trained_here=True)
    except InputError as error:
        notes.advise(f"A model of the field's scores can't map this flight: {error.cause}. Score more of its plants.")
        return None, nothing
    notes.include(own_notes)
    by_plant = pd.Series(held_out, rows["plant"].to_numpy())[~rows["is_stored"].to_numpy()]
    kept = KeptModel(MODEL_NAME, model, flight.facts.sensor, flight.facts.key, is_trained=True)
    return Grading(model, kept, table, readings, is_new=True), by_plant


def _replaces(new: Grading, last: Grading, today: pd.Series, held_out: pd.Series, notes: Notes) -> bool:
    """By today's scores, which neither had seen. Without enough of those, by each one's own validation."""
    held_out = held_out.dropna()
    new_rmse, last_rmse = new.model.rmse, last.model.rmse
    if len(held_out) >= FEWEST_SCORES:
        scores = today[held_out.index]
        new_rmse = np.sqrt(np.mean((new.model.scale.severity(held_out.to_numpy()) - scores) ** 2))
        last_rmse = np.sqrt(np.mean((last.table[SEVERITY][scores.index] - scores) ** 2))
    figures = f"RMSE {new_rmse:.3g} against {last_rmse:.3g}"
    if new_rmse <= last_rmse:
        notes.advise(f"The new model does as well as the field's last one ({figures}), and replaces it.")
        return True
    notes.advise(f"The new model does no better than the field's last one ({figures}), so the last one is kept.")
    return False


def _errors(scores: pd.Series, readings: pd.Series, model: SeverityModel) -> pd.Series:
    """A reading beyond the end of the scale is no error where the score is at that end too."""
    is_below = (scores == model.scale.floor) & (readings < scores)
    is_above = (scores == model.scale.ceiling) & (readings > scores)
    return (scores - readings).mask(is_below | is_above, 0).dropna()


def _with_scores(grading: Grading, flight: ThisFlight, today: pd.Series, errors: pd.Series) -> Grading:
    """A scored plant takes its score, and the plants around it are corrected by the model's `errors` there."""
    model, own = grading.model, grading.table[SEVERITY].to_numpy()
    corrected = grading.readings + corrections(flight.units.xy_m, errors.index.to_numpy(), errors.to_numpy())
    values = model.scale.reaching(today.to_numpy()).with_interval(corrected)
    if model.scale.is_whole:
        # A plant that is surely of one grade gets just that grade, and so reaches a threshold that is set at it.
        values[0] = values[0].round(_GRADE_DECIMALS)
        values[1:] = values[:2].min(axis=0), values[::2].max(axis=0)
    values[:, today.index] = today.to_numpy()
    is_scored = np.isin(np.arange(len(own)), today.index)
    table = pd.DataFrame(values.T, columns=list(SEVERITY_COLUMNS)).assign(
        model_severity=own,
        unfamiliar=grading.table["unfamiliar"] & ~is_scored,
        judged_by=np.where(is_scored, SCOUT, MODEL).astype(object),
    )
    has_moved = len(own) > 0 and np.quantile(own, BEST_SHARE) > model.scale.mild + 2 * model.rmse
    return replace(grading, table=table, doubt=_DOUBT if has_moved and len(today) < FEWEST_SCORES else None)
