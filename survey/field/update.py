"""Adds a flight to a field: ids, labels, the model, change, and the next walking list."""

import datetime
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.errors import InputError
from survey.core.grid import LONLAT, Grid, reproject
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.core.severity import SEVERITY
from survey.features.appearance import UnitTraits, ground_of
from survey.field.corrections.apply import Corrector
from survey.field.identity.change import with_probability, with_severity
from survey.field.identity.history import (
    Link,
    Recognised,
    absent_plants,
    histories,
    is_flown_later,
    passed_over,
    recognise,
)
from survey.field.inheritance import FieldSources
from survey.field.judging import earlier_probability, last_healthy
from survey.field.labels.current import current_classes, is_confirmed_by_eye, overruled
from survey.field.labels.field_labels import FieldLabels, gather_labels
from survey.field.model_choice import ModelChoice, choose_model, learns_from_labels, starting_model
from survey.field.review.cards import plan_review
from survey.field.review.earlier import earlier_picture
from survey.field.scouting import choose_stops, walking_list
from survey.field.severity.grading import Grading, grade_flight, scores_today
from survey.field.store import FieldState, FlightFacts, KeptBoundary, KeptModel
from survey.field.survey import SinceLastFlight, Survey
from survey.field.this_flight import ThisFlight
from survey.field.totals.level import plausible_shifts
from survey.field.totals.progress import BlockHistory
from survey.field.treatment import diseases_to_treat
from survey.field.unjudged import without_change, without_suspects
from survey.models.model import Model


@dataclass(frozen=True, eq=False)
class FieldInputs(FieldSources):
    """All that a run takes besides the flight's pixels and its settings. `model` is the one that the user gave."""

    model: KeptModel | None = None
    boundary: KeptBoundary | None = None

    def model_diseases(self, facts: FlightFacts) -> tuple[str, ...]:
        """Names that are known to be diseases here, since the given model or one of the field's maps them."""
        stored = [kept for state, _ in self.inherited(facts) for kept in state.models]
        names: list[str] = []
        for kept in filter(None, (self.model, *stored)):
            # What is wrong with a model is told when it is chosen.
            with suppress(InputError):
                names += Model.of(kept.model).disease_classes
        return tuple(names)


def update_field(
    flight: ThisFlight, inputs: FieldInputs, corrector: Corrector, settings: Settings, run_id: str, notes: Notes
) -> tuple[FieldState, Survey]:
    """The field after this flight, and what the flight shows."""
    recognised = recognise(flight, inputs, notes)
    if notes.bars_judging:
        flight, recognised = without_suspects(flight), without_change(recognised)
    units, facts = flight.units, flight.facts
    link = recognised.link
    labels = gather_labels(flight, recognised, inputs, settings, notes)
    labels = labels.with_diseases_named(inputs.model_diseases(facts))
    if units.crop_doubt and (labels.reviewed["plant_id"] == "").all():
        notes.alert(units.crop_doubt, bars="treatment")

    models = inputs.models(facts)
    last = next(iter(models), None)
    grading = None if notes.bars_judging else grade_flight(labels, settings.recipe, last, inputs.model, notes)
    if notes.bars_judging:
        choice = ModelChoice(kept=inputs.model)
    elif grading is None:
        choice = choose_model(labels, settings, last, inputs.model)
    else:
        choice = ModelChoice(kept=grading.kept, is_new=grading.is_new)
    notes.advise(*choice.reasons, *labels.advice(is_training=learns_from_labels(inputs.model)))
    predictor = None if choice.mapping is None else choice.mapping.predictor
    if predictor is not None:
        notes.assume(*predictor.assumptions)
        # Refuses a mistyped disease before any raster is painted.
        diseases_to_treat(predictor.model.disease_classes, settings.treatment)

    plants = units.table.assign(plant_id=recognised.ids, **_verdicts(flight, choice), **labels.columns())
    if grading is None:
        change = _change(flight, recognised, choice, plants["disease_probability"].to_numpy())
    else:
        change = _change_in_severity(recognised, grading)
    history = histories(flight, link, change)
    follows = link is not None and not is_flown_later(link.earlier, flight)
    if follows:
        plants[list(history.columns)] = history
    # What is stored is the model's own probability, which the next flight's is compared with.
    present = pd.concat([flight.traits, history, plants[["plant_id", "label", "disease_probability"]]], axis=1)
    model = None if predictor is None else predictor.model
    said = current_classes(labels.reviewed, facts, history["history"], labels.settings)
    plants = overruled(plants, said, model, labels.settings)
    severity = None if grading is None else grading.score
    if grading is not None:
        plants = plants.assign(**grading.columns())
        present[SEVERITY] = plants[SEVERITY] if grading.doubt is None else np.nan
    is_typical = None if choice.doubt is None else choice.doubt.is_typical
    # Severity moves on, so a score of an earlier flight is no reason to pass a plant by.
    is_known = ~said.isin(["", SEVERITY]).to_numpy()
    # What looks sick in the picture is the first thing to check on foot.
    is_settled = is_known & ~is_confirmed_by_eye(plants)
    stops = choose_stops(plants, labels.visited(), is_settled, settings.scout, facts.imagery, is_typical, severity)
    plants["scout_reason"] = stops["reason"].astype(object)
    earlier = earlier_picture(flight, link, inputs)
    review = plan_review(plants, labels, is_known, model if grading is None else grading.model, severity, earlier)

    if link is None:
        absent, since = passed_over(flight, inputs.previous), None
    else:
        absent, is_shown = absent_plants(flight, link)
        is_shown = is_shown & ~corrector.is_removed(link.moved_m[link.partner < 0], units.grid)
        since = _since_last_flight(link, absent[is_shown], units.grid) if follows else None
    state = FieldState(
        flight=flight.facts_with_ground(),
        flights=inputs.flight_names(facts),
        plants=pd.concat([present.assign(is_absent=False), absent, *recognised.absent_elsewhere], ignore_index=True),
        spectra=units.spectra,
        traits=UnitTraits(units),
        ground=ground_of(units),
        labels=_labels_to_keep(labels, choice),
        walking_lists=labels.walking_lists_with(stops),
        former_ids=recognised.former_ids,
        corrections=corrector.table,
        models=_models_to_keep(choice.kept, starting_model(last, inputs.model), models),
        boundary=inputs.boundary,
        healthy_before=last_healthy(inputs.previous, facts) if choice.may_be_epidemic else None,
        earlier_picture=earlier,
    )
    survey = Survey(
        name=facts.name,
        run_id=run_id,
        date=_date(facts.date),
        units=replace(units, table=plants),
        walking_list=walking_list(stops, run_id, facts.imagery, labels.are_scores or grading is not None),
        label_log=labels.log(),
        label_counts=labels.counts(),
        model=model,
        is_trained=choice.is_new,
        doubt=choice.doubt,
        odds_shifts=_odds_shifts(choice, labels),
        grading=grading,
        scouts_scores=scores_today(labels),
        since=since,
        corrections={"added": corrector.added, "removed": corrector.removed} if len(corrector.table) else {},
        history=BlockHistory.of(inputs, facts),
        review=review,
        treatment=settings.treatment,
        label_settings=labels.settings,
        notes=notes,
    )
    return replace(state, block_history=survey.block_history), survey


def _verdicts(flight: ThisFlight, choice: ModelChoice) -> dict[str, Any]:
    if choice.mapping is None or not len(flight.units):
        return {"disease_probability": np.nan, "class": None, "unfamiliar": None}
    return {name: column.to_numpy() for name, column in choice.mapping.verdicts.table.items()}


def _odds_shifts(choice: ModelChoice, labels: FieldLabels) -> tuple[float, float]:
    """Suspects say little about the ordinary plants, which make up most of a count."""
    if choice.mapping is None:
        return 0, 0
    plants, is_sick = labels.fair_sample()
    low, _, high = plausible_shifts(choice.mapping.verdicts.probability[plants], is_sick)
    return low, high


def _models_to_keep(
    chosen: KeptModel | None, start: KeptModel | None, inherited: list[KeptModel]
) -> tuple[KeptModel, ...]:
    """The chosen one, and those of the field's other cameras. `start` is the `starting_model`."""
    others = [kept for kept in inherited if chosen is None or kept.sensor != chosen.sensor]
    # A rerun trains again, and must start from the model that was given for this flight.
    if chosen and start and chosen.flight == start.flight and chosen.is_trained and not start.is_trained:
        others.append(start)
    others = [replace(kept, name=f"field_model_{number}.survey") for number, kept in enumerate(others, 2)]
    return tuple(others) if chosen is None else (chosen, *others)


def _labels_to_keep(labels: FieldLabels, choice: ModelChoice) -> pd.DataFrame:
    """In an epidemic a plant's neighbours are sick too, and later training must not take it to look healthy."""
    rows, mapping = labels.collected, choice.mapping
    if mapping is None or not mapping.is_epidemic or mapping.model.baseline is None:
        return rows
    step = np.array(mapping.model.baseline.standing_step, np.float32)
    is_today = (rows["flight"] == labels.flight.facts.key) & (rows["standing"].map(len) == len(step))
    return rows.assign(standing=rows["standing"].mask(is_today, rows["standing"][is_today].map(step.__add__)))


def _change(flight: ThisFlight, recognised: Recognised, choice: ModelChoice, probability: np.ndarray) -> np.ndarray:
    """Probabilities are compared by one model, so that a new model is not taken for a change in the plants."""
    link = recognised.link
    if link is None or choice.mapping is None or choice.doubt is not None:
        return recognised.change
    earlier = link.earlier
    before = np.full(len(earlier.plants), np.nan)
    if (again := earlier_probability(choice.mapping.predictor, flight, earlier)) is not None:
        before[: len(again)] = again
    elif choice.is_last:
        before = earlier.plants["disease_probability"].to_numpy()
    by_looks = recognised.change
    return link.compare(by_looks, lambda then, rows: with_probability(by_looks[rows], then(before), probability[rows]))


def _change_in_severity(recognised: Recognised, grading: Grading) -> np.ndarray:
    link, by_looks, rmse = recognised.link, recognised.change, grading.model.rmse
    if link is None or SEVERITY not in link.earlier.plants or grading.doubt is not None:
        return by_looks
    before, now = link.earlier.plants[SEVERITY].to_numpy(float), grading.table[SEVERITY].to_numpy()
    return link.compare(by_looks, lambda then, rows: with_severity(by_looks[rows], then(before), now[rows], rmse))


def _since_last_flight(link: Link, absent: pd.DataFrame, grid: Grid) -> SinceLastFlight:
    gone = absent[["plant_id", "lon", "lat", "change", "block", "history"]].reset_index(drop=True)
    points = shapely.points(*reproject(LONLAT, grid.crs, gone["lon"], gone["lat"]))
    gone = gpd.GeoDataFrame(gone, geometry=points, crs=grid.crs)
    return SinceLastFlight(_date(link.earlier.flight.date), gone, link.shift_m)


def _date(text: str) -> datetime.date | None:
    return datetime.date.fromisoformat(text) if text else None
