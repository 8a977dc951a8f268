"""Which model maps a flight: the one given, a new one, or the field's last. The newest labels judge them all."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.core.label_words import HEALTHY, NO_PLANT, UNSURE
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.field.judging import FEWEST_TO_SETTLE, FieldShift, Judge, Mapping
from survey.field.labels import words
from survey.field.labels.field_labels import FieldLabels
from survey.field.store import CARRIED_MODEL_NAME, MODEL_NAME, KeptModel
from survey.field.totals.level import plausible_shifts, shift_for_count, shifted
from survey.models.fit import fit_set, needs_only_means
from survey.models.model import Model
from survey.models.recipes.neighbours import NAME as NEIGHBOURS
from survey.models.severity.model import SeverityModel
from survey.models.target import MIN_CLASS_SIZE
from survey.models.training_set import Effort, TrainingSet
from survey.models.validation.metrics import auc
from survey.networks.graph import Graph

_SCOUT = "Label plants on this flight."
_EPIDEMIC = "The labels show that even the plants that look typical are sick, so the field is mapped as an epidemic."
_SHIPPED = (
    "{} learned from another estate how sick plants look from the air. It diagnoses nothing, and misses infection that "
    "does not show yet. Its count can be far too low or too high. Check flagged plants on foot; your labels then "
    "refine it."
)
_LEAST_AUC = 0.65


@dataclass(frozen=True, eq=False)
class ModelChoice:
    """`mapping` maps this flight, the field keeps `kept`, and `reasons` tell the user why."""

    mapping: Mapping | None = None
    kept: KeptModel | None = None
    reasons: tuple[str, ...] = ()
    is_new: bool = False
    is_last: bool = False

    @property
    def doubt(self) -> FieldShift | None:
        return None if self.mapping is None else self.mapping.doubt

    @property
    def may_be_epidemic(self) -> bool:
        return self.mapping is not None and (self.mapping.doubt is not None or self.mapping.is_epidemic)

    def because(self, reason: str) -> "ModelChoice":
        return replace(self, reasons=(reason, *self.reasons))


def choose_model(
    labels: FieldLabels, settings: Settings, last: KeptModel | None, given: KeptModel | None
) -> ModelChoice:
    """Labels refine a shipped model that is given, and leave any other given model as it is."""
    judge = Judge(labels.flight, labels.sources.previous, labels)
    choice = _last_model(last, judge, labels) if starting_model(last, given) is last else ModelChoice()
    if given is not None and choice.mapping is None:
        choice = _given_model(given, judge)
    is_settled = choice.is_last and not labels.has_new
    is_epidemic = choice.mapping is not None and choice.mapping.is_epidemic
    if learns_from_labels(given) and not (labels.shortfall or is_settled or is_epidemic):
        choice = _after_training(choice, judge, labels, settings)
    mapping = choice.mapping
    if mapping is None:
        return choice
    if name := mapping.model.description.name:
        choice = replace(choice, reasons=(*choice.reasons, _SHIPPED.format(name)))
    return choice.because(_EPIDEMIC) if mapping.is_epidemic else choice


def starting_model(last: KeptModel | None, given: KeptModel | None) -> KeptModel | None:
    """A shipped model yields to a last one that was refined from it. To refine it afresh would shift the count."""
    if last is None or given is None:
        return given or last
    # What is wrong with a model is told when it is chosen.
    with suppress(InputError):
        prior = Model.of(last.model).graphs.get("prior")
        if prior is not None and prior.onnx_bytes == Model.of(given.model).graphs["classifier"].onnx_bytes:
            return last
    return given


def learns_from_labels(given: KeptModel | None) -> bool:
    return given is None or Model.of(given.model).description.name is not None


def _given_model(given: KeptModel, judge: Judge) -> ModelChoice:
    model = Model.of(given.model)
    if isinstance(model, SeverityModel):
        return ModelChoice(None, given)
    mapping, name = judge.apply(model, model.source), Path(model.source).name
    if not model.better_than_chance:
        return ModelChoice(None, given, (f"{name} validated no better than chance, so it maps nothing.",))
    if mapping.objection:
        return ModelChoice(None, given, (f"{name} maps nothing: on this flight {mapping.objection}.",))
    return ModelChoice(mapping, given)


def _last_model(last: KeptModel | None, judge: Judge, labels: FieldLabels) -> ModelChoice:
    if last is None:
        return ModelChoice()
    try:
        model = Model.of(last.model)
        if isinstance(model, SeverityModel):
            return ModelChoice(None, replace(last, name=CARRIED_MODEL_NAME))
        mapping = judge.apply(model, model.source, last.is_trained and last.flight == judge.flight.facts.key)
        cause = mapping.objection or _harmless_disease(model, labels)
    except InputError as error:
        cause = error.cause.rstrip(".")
    if cause:
        reason = f"The field's last model can't map this flight: {cause}. {_SCOUT}"
        return ModelChoice(None, replace(last, name=CARRIED_MODEL_NAME), (reason,))
    if not model.better_than_chance:
        return ModelChoice()
    origin = labels.sources.flight_names(judge.flight.facts).get(last.flight, "an earlier flight")
    reason = f"Mapped with the field's last model, from the output of {origin}."
    return ModelChoice(mapping, replace(last, name=MODEL_NAME), (reason,), is_last=True)


def _harmless_disease(model: Model, labels: FieldLabels) -> str | None:
    """The first release took every word but `healthy` for a disease."""
    harmless = {*HEALTHY, *UNSURE, *NO_PLANT} - set(words.named(labels.settings.disease))
    mistaken = sorted(harmless & set(model.disease_classes))
    return f"it takes {mistaken[0]!r} for a disease" if mistaken else None


def _after_training(last: ModelChoice, judge: Judge, labels: FieldLabels, settings: Settings) -> ModelChoice:
    means_only = needs_only_means(settings.recipe)
    rows, dataset = labels.training_rows(means_only=means_only), labels.dataset(means_only=means_only)
    if words.is_healthy(rows["class"], labels.settings).sum() < MIN_CLASS_SIZE:
        return last.because(f"Too few plants are healthy to train a model: a class needs {MIN_CLASS_SIZE}.")
    effort = Effort(quick=True, competing=settings.recipe == "auto", classifier=settings.classifier)
    data = TrainingSet(dataset, labels.settings, effort, Notes(), _prior(last, judge, settings))
    model, held_out = fit_set(data, settings.recipe)
    if not model.better_than_chance and data.lone_classes:
        return last.because(
            f"All plants labelled {data.lone_classes[0]!r} stand in one place, so a model can't be tested on other "
            "ground, and it maps nothing. Label some in other parts of the field too."
        )
    if not model.better_than_chance:
        return last.because(
            "The model trained on these labels validates no better than chance "
            f"(AUC {model.validation['scores']['auc']['value']:.2f} on ground that it had not seen), so it maps "
            "nothing. Check the labels, or label more plants; this camera may not see the disease."
        )
    rows = rows.iloc[data.rows]
    by_last = _last_probability(rows, last.mapping, judge)
    is_newest = rows.index.isin(np.flatnonzero(labels.is_new)) & np.isfinite(by_last)
    by_last, is_sick = by_last[is_newest], data.classes.disease_mask[data.targets[is_newest]]
    try:
        mapping = judge.apply(model, MODEL_NAME, is_trained_here=True)
        if last.mapping is not None and data.prior is not None and is_newest.any():
            _, shift, _ = plausible_shifts(by_last, is_sick)
            mapping = _with_pooled_count(mapping, last.mapping, shift, rows["plant"][is_newest].to_numpy(), judge)
        cause = mapping.objection
    except InputError as error:
        cause = error.cause.rstrip(".")
    if cause:
        reason = f"A model of the field's labels can't map this flight: {cause}. {_SCOUT}"
        return last.because(reason) if last.mapping else replace(last, reasons=(reason,))

    facts = judge.flight.facts
    kept = KeptModel(MODEL_NAME, mapping.model, facts.sensor, facts.key, is_trained=True)
    new = ModelChoice(mapping, kept, is_new=True)
    if last.mapping is None:
        return new
    if name := last.mapping.model.description.name:
        return new.because(f"The field's own labels {'replace' if data.prior is None else 'refine'} {name}.")
    return _better(new, last, is_sick, data.classes.disease_probability(held_out)[is_newest], by_last)


def _with_pooled_count(refined: Mapping, last: Mapping, shift: float, labelled: np.ndarray, judge: Judge) -> Mapping:
    """The refined model, expecting the geometric mean of two counts that err in different ways.

    Its own rests on a few random stops, so luck moves it. The last model's, with the `shift` that fits all the newest
    labels, is steady, but misses the kinds of case that it never saw.
    """
    is_left = ~refined.verdicts.table["unfamiliar"].to_numpy(bool)
    is_left[labelled[labelled >= 0]] = False
    if not is_left.any() or refined.doubt or refined.is_epidemic or last.doubt:
        return refined
    own, steady = refined.verdicts.probability[is_left], last.verdicts.probability[is_left]
    count = np.sqrt(own.sum() * shifted(steady, shift).sum())
    return judge.apply(refined.model.with_odds_shifted(shift_for_count(own, count)), MODEL_NAME)


def _prior(last: ModelChoice, judge: Judge, settings: Settings) -> Graph | None:
    """The network of the shipped model that is in use, or that the field's model was refined from."""
    if last.mapping is None or settings.recipe not in ("auto", NEIGHBOURS):
        return None
    model = last.mapping.model
    if len(model.bands) != len(judge.flight.units.bands):
        return None
    return model.graphs.get("prior" if model.description.name is None else "classifier")


def _last_probability(rows: pd.DataFrame, last: Mapping | None, judge: Judge) -> np.ndarray:
    """What the last model gave each labelled plant on the label's own flight, or NaN."""
    if last is None:
        return np.full(len(rows), np.nan)
    probability = np.append(last.verdicts.probability, np.nan)[rows["plant"]]
    then = pd.Series(np.nan, rows.index)
    if (previous := judge.previous) is not None:
        mapped = previous.present_plants.set_index("plant_id")["disease_probability"]
        then = rows["plant_id"].map(mapped).where(rows["flight"] == previous.flight.key)
    return np.where(rows["is_stored"], then.to_numpy(float), probability)


def _better(
    new: ModelChoice, last: ModelChoice, is_sick: np.ndarray, by_new: np.ndarray, by_last: np.ndarray
) -> ModelChoice:
    """On the newest labels, by probabilities from models that had not seen them. The new one has learned from more."""
    if min(is_sick.sum(), (~is_sick).sum()) < FEWEST_TO_SETTLE:
        return new.because("The new model has learned from more labels than the field's last one, and replaces it.")
    new_auc, last_auc = auc(is_sick, by_new), auc(is_sick, by_last)
    scores = f"AUC {new_auc:.3f} against {last_auc:.3f} on the {len(is_sick)} newest labels"
    is_further_off = np.mean((by_new - is_sick) ** 2) > np.mean((by_last - is_sick) ** 2)
    if new_auc >= _LEAST_AUC and not (new_auc < last_auc and is_further_off):
        return new.because(f"The new model does as well as the field's last one ({scores}), and replaces it.")
    reason = f"The new model does no better than the field's last one ({scores}), so the last one is kept."
    if last_auc < _LEAST_AUC:
        reason += " Neither agrees with those labels: check that they are on the right plants."
    if new.mapping and last.mapping:
        unknown = sorted(set(new.mapping.model.classes) - set(last.mapping.model.classes))
        if unknown:
            reason += f" It does not know {', '.join(unknown)}: `survey train` makes a model to give with --model."
    return replace(last, reasons=(reason,))
