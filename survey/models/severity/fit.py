"""From scored samples to a validated severity model."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from survey.core.bands import Bands
from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import LabelSettings
from survey.core.severity import severity_scores
from survey.features.indices import indices, main_index
from survey.features.spectra import log_spectra
from survey.models.dataset import Dataset
from survey.models.familiarity import Familiarity
from survey.models.recipes import load_recipe
from survey.models.severity.agreement import agreement, agreement_with_limits, assess
from survey.models.severity.features import COLOURS, FOLIAGE, SPECTRUM, SPOTS, load_features
from survey.models.severity.model import SeverityDescription, SeverityModel
from survey.models.severity.ridge import Contest, Design
from survey.models.severity.scale import BEST_SHARE, Scale, limits
from survey.models.target import MIN_CLASS_SIZE
from survey.models.training_set import Effort, TrainingSet
from survey.models.validation.folds import assign_folds
from survey.models.validation.metrics import rounded

_RISES_WITH_GREENNESS = 0.5
# Of the highest score. Some scales start at 1.
_MOST_WHEN_WELL = 0.2
# With more bands than this, going back to the pixels costs much and adds little to the spectrum.
_MOST_BANDS_FOR_PIXELS = 10


def reads_pixels(recipe: str, bands: Bands) -> bool:
    """Whether more than mean spectra is tried. A `recipe` that reads only those keeps a severity model to them."""
    return len(bands) <= _MOST_BANDS_FOR_PIXELS and (recipe == "auto" or load_recipe(recipe).reads != "mean")


def shortfall(scores: np.ndarray) -> str | None:
    """Why these scores are too few, or too much alike, to learn from."""
    is_high = _is_high(scores)
    fewer = min(is_high.sum(), (~is_high).sum())
    if fewer >= MIN_CLASS_SIZE:
        return None
    return (
        f"a severity model needs at least {MIN_CLASS_SIZE} low scores and {MIN_CLASS_SIZE} higher ones, and there are "
        f"{(~is_high).sum()} and {is_high.sum()}"
    )


def fit_severity(dataset: Dataset, recipe: str, notes: Notes) -> tuple[SeverityModel, np.ndarray]:
    """The model, and for each sample of the dataset the reading of a training that had not seen it, or NaN."""
    data, scores = _training_set(dataset, notes)
    options = {"level": data.outdoors}
    # These matrices are small, and one thread gives the same sums on every machine.
    with threadpool_limits(1, "blas"):
        designs = _designs(data, recipe, options)
        contest = Contest(designs, scores, assign_folds(data.targets, data.groups), limits(scores))
        held_out = contest.held_out()
        design, graph = contest.fit()
        figures = assess(scores, _with_intervals(contest, held_out), data.groups, data.columns)
        figures |= _report(data, contest, design)
    greenness = indices(data.spectra, data.bands)[main_index(data.bands)]
    if agreement(scores, greenness)["spearman"] > _RISES_WITH_GREENNESS:
        notes.advise("The greener the foliage, the higher it was scored. Check that a higher `severity` means worse.")
    left_out = np.array(dataset.labels, object)[np.isnan(severity_scores(dataset.labels))]
    description = SeverityDescription.model_validate(
        {
            "recipe": design.name,
            "classifier": design.estimator,
            "scale": Scale.learn(scores, held_out),
            "healthy_spectrum": _healthy_spectrum(data, scores),
            "bands": data.bands,
            "pixel_size_m": data.pixel_size_m,
            "thinning": data.thinning,
            "options": options,
            "familiarity": Familiarity.learn(data.spectra, data.bands.wavelengths_nm, data.outdoors),
            "fingerprints": data.fingerprints,
            "validation": figures | {"left_out": dict(Counter(filter(None, left_out))), "notes": notes.texts},
        }
    )
    by_sample = np.full(len(dataset.labels), np.nan)
    by_sample[data.rows] = held_out
    return SeverityModel(description, {"classifier": graph}), by_sample


def _healthy_spectrum(data: TrainingSet, scores: np.ndarray) -> list[float] | None:
    low = np.quantile(scores, BEST_SHARE)
    if not data.outdoors or low > _MOST_WHEN_WELL * scores.max():
        return None
    return np.median(log_spectra(data.spectra[scores <= low]), axis=0).tolist()


def _training_set(dataset: Dataset, notes: Notes) -> tuple[TrainingSet, np.ndarray]:
    """Low and high scores stand in for classes, so that every fold gets some of each."""
    scores = severity_scores(dataset.labels)
    is_scored = np.isfinite(scores)
    if cause := shortfall(scores[is_scored]):
        raise InputError(dataset.source, cause, "Give more scores, from the best to the worst.")
    halves = np.full(len(scores), "", object)
    halves[is_scored] = np.where(_is_high(scores[is_scored]), "high", "low")
    data = TrainingSet(replace(dataset, labels=halves.tolist()), LabelSettings(), Effort(), notes)
    return data, scores[data.rows]


def _is_high(scores: np.ndarray) -> np.ndarray:
    """The most even split that keeps equal scores together."""
    if not len(scores):
        return np.zeros(0, bool)
    levels, counts = np.unique(scores, return_counts=True)
    return scores > levels[np.abs(counts.cumsum() - len(scores) / 2).argmin()]


def _designs(data: TrainingSet, recipe: str, options: dict[str, Any]) -> list[Design]:
    names = [SPECTRUM]
    if data.has_images and reads_pixels(recipe, data.bands):
        names.append(FOLIAGE if data.outdoors else COLOURS)
        if data.are_photos:
            names.append(SPOTS)
    if len(data.bands) <= 3:
        # The mean of three bands says little, so it must earn its place.
        names = [*names[1:], SPECTRUM]
    recipes = [load_features(name) for name in names]
    by_sample = [[one.rows(sample, options) for one in recipes] for sample in data.samples()]
    rows = [np.vstack(parts) for parts in zip(*by_sample, strict=True)]
    designs = []
    for name, own in zip(names, rows, strict=True):
        # Colour changes fastest in mid-scale, so there a straight line must earn its place.
        order = (True, False) if name == FOLIAGE else (False, True)
        designs += [Design(name, own, is_curved) for is_curved in order]
    return designs


def _with_intervals(contest: Contest, held_out: np.ndarray) -> np.ndarray:
    """(3, samples). A fold's intervals come from the errors of the other folds, so that they too are tested."""
    predicted = np.empty((3, len(held_out)))
    for fold in np.unique(contest.folds):
        is_held = contest.folds == fold
        is_used = ~is_held if np.ptp(contest.scores[~is_held]) else np.ones(len(held_out), bool)
        scale = Scale.learn(contest.scores[is_used], held_out[is_used]).reaching(np.array(contest.limits))
        predicted[:, is_held] = scale.with_interval(held_out[is_held])
    return predicted


def _report(data: TrainingSet, contest: Contest, chosen: Design) -> dict[str, Any]:
    by_index = indices(data.spectra, data.bands)
    designs = [Design(name, values[:, None]) for name, values in by_index.items()]
    baseline = replace(contest, designs=designs, standard_errors=0)
    by_baseline = _with_intervals(baseline, baseline.held_out())[0]
    comparison = [
        {"recipe": one.name, "classifier": one.estimator, "rmse": rounded(np.sqrt(error)), "chosen": one is chosen}
        for one, error in zip(contest.designs, contest.errors().mean(axis=1).min(axis=1), strict=True)
    ]
    return {
        "recipe": chosen.name,
        "classifier": chosen.estimator,
        "folds": len(set(contest.folds)),
        "comparison": comparison,
        "baseline": {
            "index": baseline.designs[baseline.winner()[0]].name,
            "scores": agreement_with_limits(contest.scores, by_baseline, data.groups),
        },
        "duplicates": data.duplicates,
        "contradictions": data.contradictions,
        "labels_seen": data.counts_by_seen,
    }
