"""`lda`: the logarithm of the mean spectrum, and linear discriminants with shrinkage."""

from itertools import product

import numpy as np

from survey.core.sample import Sample
from survey.features.spectra import USUAL_TILT, daylight_tilt, log_shapes, log_spectra
from survey.models.estimators.classifiers import Classifier, lda
from survey.models.recipes.base import Candidate, Options, Recipe, Rows, row_candidate
from survey.models.training_set import TrainingSet
from survey.models.validation.folds import CrossValidation

SHRINKAGES = (0.1, 0.01, 0.001, 0.0001)
_FROM_THE_DATA = "Ledoit-Wolf shrinkage"
# The Brier score of a model that is right about six times in seven.
_CLEAR_SIGNS = 0.1


def log_rows(sample: Sample, options: Options) -> np.ndarray:
    return _logs(np.atleast_2d(sample.mean_spectrum), options["level"])


def linear_candidates(data: TrainingSet, recipe: str, classifiers: dict[str, Classifier]) -> list[Candidate]:
    """Each classifier on log spectra without their brightness; indoors, where light is steady, also with it."""
    levels = (True,) if data.outdoors else (True, False)
    rows = data.memo("log spectra", lambda: {level: Rows.one_each(_logs(data.spectra, level)) for level in levels})
    candidates = []
    for (variant, classifier), level in product(classifiers.items(), levels):
        name = f"{variant}, brightness removed" if level else variant
        fitted: Options = {"options": {"level": level}, "shade_proof": level}
        candidates.append(row_candidate(recipe, recipe, rows[level], [], classifier, name, **fitted))
    return candidates


def _logs(spectra: np.ndarray, level: bool) -> np.ndarray:
    return (log_shapes if level else log_spectra)(spectra.astype(float)).astype(np.float32)


def _choose(data: TrainingSet, validation: CrossValidation) -> Candidate:
    nuisance = USUAL_TILT * daylight_tilt(data.bands.wavelengths_nm) if data.outdoors else None
    classifiers = {_FROM_THE_DATA: lda(None, nuisance)}
    classifiers |= {f"shrinkage {shrinkage:g}": lda(shrinkage, nuisance) for shrinkage in SHRINKAGES}
    chosen = validation.simplest(linear_candidates(data, "lda", classifiers), standard_errors=0.5)
    if not (data.are_plots and data.bands.is_reflectance) or validation.is_flawless(chosen, _CLEAR_SIGNS):
        return chosen
    # A trial is flown in one light. Where the signs are faint, a canopy's brightness and tint are among them.
    rows = Rows.one_each(_logs(data.spectra, level=False))
    plain = row_candidate("lda", "lda", rows, [], lda(None), _FROM_THE_DATA, options={"level": False})
    return validation.simplest([plain, chosen])


RECIPE = Recipe("lda", ("lda",), "mean", log_rows, _choose)
