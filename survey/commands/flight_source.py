"""A flight as a source of samples for `train`, `predict`, `evaluate` and `bands`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from survey.commands.field_inputs import read_label_inputs, with_field_boundary
from survey.commands.field_unit import as_labelled, labelled_ground
from survey.core.errors import InputError
from survey.core.notes import Notes, refusals_reworded, reworded
from survey.core.settings import Settings
from survey.engine.measure import measure
from survey.engine.runner import Runner, open_runner
from survey.engine.second_look import look_again
from survey.field.corrections.gather import gather_corrections
from survey.field.identity.history import recognise
from survey.field.judging import Judge
from survey.field.labels.field_labels import FieldLabels, gather_labels
from survey.field.severity.grading import severities
from survey.field.this_flight import ThisFlight, describe_flight
from survey.field.update import FieldInputs
from survey.models.fit import Dataset
from survey.models.model import Model
from survey.models.severity.fit import reads_pixels
from survey.models.severity.model import SeverityModel
from survey.scene.open import Flight, open_flight


def flight_dataset(path: Path, settings: Settings, warnings: Notes, means_only: bool, model: Model | None) -> Dataset:
    """The flight's labelled plants, grouped by ground. To test a `model`, they are measured as its map would be."""
    with _opened(path, settings, warnings) as (flight, runner, notes):
        if settings.labels.file is not None:
            # A model is trained or tested on just the labels that were named.
            flight = replace(flight, review_files=())
        if flight.labels is None and not flight.review_files and settings.previous is None:
            remedy = "Save them there as scouting.csv, or give --labels."
            raise InputError(flight.path, "the flight has no labels", remedy)
        inputs = read_label_inputs(flight, settings, notes)
        with measured_flight(flight, as_labelled(settings, flight, inputs), inputs, runner, notes) as this:
            labels = gather_labels(this, recognise(this, inputs, notes), inputs, settings, notes)
            if labels.are_scores and model is None:
                means_only = not reads_pixels(settings.recipe, this.units.bands)
            if model is not None and model.reads == "neighbours":
                return _among_typical_neighbours(labels, means_only, model, path)
            return labels.dataset(keep_rare=True, means_only=means_only, is_for_testing=model is not None)


def _among_typical_neighbours(labels: FieldLabels, means_only: bool, model: Model, path: Path) -> Dataset:
    """In a test, the labels must not help to choose the healthy neighbours."""
    dataset = labels.dataset(keep_rare=True, means_only=means_only, is_for_testing=True)
    rows = labels.training_rows(keep_rare=True, means_only=means_only, is_for_testing=True)
    is_typical = Judge(labels.flight).apply(model, path).verdicts.is_typical
    samples, today = list(dataset.samples), np.flatnonzero(~rows["is_stored"])
    standings = labels.flight.appearance.standings(is_typical, rows["plant"].to_numpy()[today])
    for row, standing in zip(today, chain.from_iterable(standings), strict=True):
        samples[row] = replace(samples[row], standing=standing)
    return replace(dataset, samples=samples)


def predict_flight(path: Path, settings: Settings, model: Model, warnings: Notes) -> pd.DataFrame:
    """The verdicts, by plant id."""
    with _opened(path, settings, warnings) as (flight, runner, notes):
        inputs = read_label_inputs(replace(flight, labels=None, review_files=()), settings, notes)
        with measured_flight(flight, settings, inputs, runner, notes) as this:
            if isinstance(model, SeverityModel):
                return severities(model, this, path, warnings)[0].set_axis(recognise(this, inputs, notes).ids)
            mapping = Judge(this, inputs.previous).apply(model, path)
            if mapping.doubt is not None:
                advice = f"{mapping.doubt.cause} `survey run` lists the plants that would settle it."
                warnings.warn(f"{path}: {reworded(advice, this.units.unit)}")
            return mapping.verdicts.table.set_axis(recognise(this, inputs, notes).ids)


@contextmanager
def _opened(path: Path, settings: Settings, warnings: Notes) -> Iterator[tuple[Flight, Runner, Notes]]:
    """With notes of its own. Only the faults of its imagery are passed on to `warnings`."""
    notes = Notes()
    with open_runner(settings.workers, settings.scheduler, None) as runner:
        yield runner.open(path, partial(open_flight, path, settings, notes)), runner, notes
    warnings.warn(*(f"{path}: {alert}" for alert in notes.alerts))


@contextmanager
def measured_flight(
    flight: Flight, settings: Settings, inputs: FieldInputs, runner: Runner, notes: Notes
) -> Iterator[ThisFlight]:
    _refuse_faulty(flight, flight.fault)
    facts = describe_flight(flight, settings.field)
    flight, _ = with_field_boundary(flight, facts, inputs, notes)
    corrector = gather_corrections(inputs, facts, settings.labels, flight.scene.grid)
    settings = settings.model_copy(update={"fronds": False})
    # Other machines cannot see this one's temporary files.
    shared = Path.cwd() if settings.scheduler else None
    if shared is not None and shared.resolve().is_relative_to(flight.path.resolve()):
        raise InputError(shared, "the cluster would write its tiles in the flight", "Start from another folder.")
    with tempfile.TemporaryDirectory(prefix=".survey-", dir=shared, ignore_cleanup_errors=True) as scratch:
        labelled = labelled_ground(settings, flight, inputs)
        units, pixels = measure(flight, settings, runner, Path(scratch), notes, corrector, labelled)
        with refusals_reworded(units.unit):
            _refuse_faulty(flight, look_again(flight, pixels, notes))
            yield ThisFlight(facts, units, pixels)


def _refuse_faulty(flight: Flight, fault: str | None) -> None:
    if fault:
        raise InputError(flight.path, "its imagery is too faulty for a model", fault)
