"""From labelled samples to a validated model."""

from itertools import compress
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import LabelSettings
from survey.features.indices import indices
from survey.models.baseline import Baseline
from survey.models.dataset import Dataset
from survey.models.estimators.classifiers import balanced_draw, lda
from survey.models.familiarity import Familiarity
from survey.models.model import Description, Model
from survey.models.recipes import RECIPE_NAMES, auto, load_recipe
from survey.models.recipes.base import Candidate, Fitted, Rows, row_candidate, table
from survey.models.training_set import Effort, TrainingSet
from survey.models.validation.folds import Chooser, CrossValidation
from survey.models.validation.metrics import absolute_errors, assess, chance_z, plain_rates, rounded


def fit(
    dataset: Dataset,
    label_settings: LabelSettings | None = None,
    recipe: str = "auto",
    classifier: str | None = None,
    quick: bool = False,
    compare_bands: bool = False,
    notes: Notes | None = None,
) -> Model:
    """Validate a recipe on held-out groups, then train it on everything.

    `classifier`, `quick` and `compare_bands` are those of `Effort`. The model's report keeps all of `notes`.
    """
    check_recipe(recipe, classifier)
    effort = Effort(quick=quick, competing=recipe == "auto", compare_bands=compare_bands, classifier=classifier)
    return fit_set(TrainingSet(dataset, label_settings or LabelSettings(), effort, notes or Notes()), recipe)[0]


def fit_set(data: TrainingSet, recipe: str) -> tuple[Model, np.ndarray]:
    """The model, and each sample's (classes,) probabilities from a training that had not seen its group."""
    if recipe != "auto" and (reason := load_recipe(recipe).why_unusable(data)):
        raise InputError(data.source, f"the recipe {recipe} cannot be used: {reason}", "Try --recipe auto.")
    choose = auto.choose if recipe == "auto" else load_recipe(recipe).choose
    # These matrices are small, and one thread gives the same sums on every machine.
    with threadpool_limits(1, "blas"):
        validation = CrossValidation(data)
        probabilities = validation.nested(choose)
        chosen = choose(data, validation)
        fitted, calibration = validation.fit(chosen), validation.calibration(chosen)
        figures = _report(validation, choose, chosen, fitted, probabilities)
    if not data.classes.is_mappable:
        lacking, option = ("a disease", "--disease") if data.classes.healthy else ("healthy", "--healthy")
        data.notes.advise(f"No class is known to be {lacking}, so there is no disease_probability. Give {option}.")
    band_indices = list(fitted.band_indices or range(len(data.bands)))
    bands = data.bands.subset(band_indices)
    spectra, is_sick = _familiar_spectra(data, fitted, chosen, band_indices)
    description = Description(
        recipe=chosen.recipe,
        classifier=chosen.classifier,
        classes=data.classes,
        bands=bands,
        pixel_size_m=data.pixel_size_m,
        thinning=data.thinning,
        options=dict(fitted.options),
        calibration=calibration,
        familiarity=Familiarity.learn(spectra, bands.wavelengths_nm, fitted.shade_proof, data.outdoors, is_sick),
        baseline=_baseline(data, band_indices),
        fingerprints=data.fingerprints,
        validation=figures | {"notes": data.notes.texts},
    )
    graphs = {"classifier": fitted.graph}
    if fitted.encoder:
        graphs["encoder"] = fitted.encoder()
    if data.prior is not None:
        graphs["prior"] = data.prior
    return Model(description, graphs), probabilities


def _familiar_spectra(
    data: TrainingSet, fitted: Fitted, chosen: Candidate, band_indices: list[int]
) -> tuple[np.ndarray, np.ndarray | None]:
    """With which of them are sick, where they are plants in one light."""
    if load_recipe(chosen.recipe).reads != "neighbours":
        return data.spectra[:, band_indices], None
    # Among thousands of healthy plants, the sickest would seem too strange to judge.
    drawn = balanced_draw(data.targets, 4 * np.bincount(data.targets).min())
    spectra = np.exp(data.standings[drawn, : len(data.bands)] + fitted.options["healthy_spectrum"])
    return spectra, data.classes.disease_mask[data.targets[drawn]]


def _baseline(data: TrainingSet, band_indices: list[int]) -> Baseline | None:
    if not (data.has_standings and data.classes.is_mappable):
        return None
    # A mean of several diseases would look like none, so it follows the commonest.
    is_disease = data.classes.disease_mask
    is_sick = data.targets == np.argmax(np.bincount(data.targets, data.weights) * is_disease)
    rows = is_sick | ~is_disease[data.targets]
    standings = np.hstack([data.standings[:, band_indices], data.standings[:, len(data.bands) :]])[rows]
    spectra, bands = data.spectra[:, band_indices][rows], data.bands.subset(band_indices)
    learnt = Baseline.learn(spectra, standings, is_sick[rows], data.steady_weights[rows], bands, data.healthy_patterns)
    return learnt.model_copy(update={"vividness": list(data.vividness)})


def needs_only_means(recipe: str) -> bool:
    """Whether the plants of flights can train it without their pixels."""
    return recipe == "auto" or load_recipe(recipe).reads in ("mean", "neighbours")


def check_recipe(recipe: str, classifier: str | None = None) -> None:
    """Refuse names that do not exist, before any work is done."""
    if recipe not in RECIPE_NAMES:
        raise InputError("--recipe", f"there is no recipe {recipe!r}", f"Choose from {', '.join(RECIPE_NAMES)}.")
    if classifier is None:
        return
    if recipe == "auto":
        raise InputError("--classifier", "auto chooses its own classifier", "Name a recipe too, with --recipe.")
    names = load_recipe(recipe).classifiers
    if not Effort(classifier=classifier).allowed(names):
        raise InputError(
            "--classifier", f"{recipe} has no classifier {classifier!r}", f"Choose from {', '.join(names)}."
        )


def _report(
    validation: CrossValidation, choose: Chooser, chosen: Candidate, fitted: Fitted, probabilities: np.ndarray
) -> dict[str, Any]:
    data = validation.data
    extras = load_recipe(chosen.recipe).describe(data, validation, chosen, fitted)
    names = data.classes.names
    return {
        **_names(chosen),
        **data.classes.as_figures(),
        "folds": len(set(validation.folds)),
        **_assess_on_labels(data, probabilities),
        "comparison": [{**_names(one), **validation.rates(one), "chosen": one == chosen} for one in validation.tried],
        "baseline": _one_index_baseline(validation),
        "tables": extras.get("tables", []) + _unseen_fields(validation, choose),
        "curves": extras.get("curves", []),
        "spectra": {
            "wavelengths_nm": list(data.bands.wavelengths_nm),
            "means": {name: rounded(data.spectra[data.targets == index].mean(0)) for index, name in enumerate(names)},
            "chosen_nm": extras.get("chosen_nm", []),
        },
        "duplicates": data.duplicates,
        "contradictions": data.contradictions,
        "labels_seen": data.counts_by_seen,
        "left_out": data.left_out,
    }


def _assess_on_labels(data: TrainingSet, probabilities: np.ndarray) -> dict[str, Any]:
    # To tell sick suspects from ordinary plants is skill, even if they can't be told from the healthy suspects.
    z, kept = chance_z(data.classes, data.targets, probabilities, data.groups), data.is_labelled
    columns = {name: list(compress(column, kept)) for name, column in data.columns.items()}
    targets, groups, weights = data.targets[kept], data.groups[kept], data.weights[kept]
    return assess(data.classes, targets, probabilities[kept], groups, columns, weights, z)


def _names(candidate: Candidate) -> dict[str, str]:
    return {"recipe": candidate.recipe, "classifier": candidate.classifier, "variant": candidate.variant}


def _unseen_fields(validation: CrossValidation, choose: Chooser) -> list[dict[str, Any]]:
    """The whole procedure, choices included, on each field after training on the others."""
    data = validation.data
    fields = data.fields
    if data.effort.quick or not data.fields_to_leave_out:
        return []
    probabilities = validation.regrouped(fields).nested(choose)
    rows = []
    for field in data.fields_to_leave_out:
        targets, given = data.targets[fields == field], probabilities[fields == field]
        rates = plain_rates(data.classes, targets, given.argmax(1))
        rows.append({"field": field, "samples": len(targets), **rates, **absolute_errors(targets, given)})
    return [table("Leaving one field out", rows)]


def _one_index_baseline(validation: CrossValidation) -> dict[str, Any]:
    """The scores of the best index that the bands allow, chosen and thresholded inside the same folds."""
    data = validation.data
    candidates = []
    for name, values in indices(data.spectra, data.bands).items():
        rows = Rows.one_each(np.nan_to_num(values, posinf=0, neginf=0)[:, None])
        candidates.append(row_candidate("index", "lda", rows, [], lda(0.01), name))
    own = validation.regrouped(validation.folds)
    probabilities = own.nested(lambda _, inner: inner.simplest(candidates, standard_errors=0))
    return {
        "index": own.simplest(candidates, standard_errors=0).variant,
        "scores": _assess_on_labels(data, probabilities)["scores"],
    }
