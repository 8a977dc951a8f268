"""`neighbours`: a plant's spectrum, colour, texture, size and foliage, each against the healthy plants around it."""

from collections.abc import Callable

import numpy as np

from survey.core.sample import Sample
from survey.features.spectra import changes_of_light, log_spectra
from survey.features.standing import (
    ACROSS,
    AFTER_SPECTRUM,
    ANOMALY,
    AROUND,
    COLOUR_COUNT,
    COVER_ACROSS,
    IN_VIEW,
    ODDNESS,
    QUANTILES,
    RINGS,
    ordinary_standings,
)
from survey.models.estimators.classifiers import Classifier, lda
from survey.models.estimators.kernel import kernel_logistic
from survey.models.recipes.base import Candidate, Fitted, Options, Recipe, Rows, learn_graph, run_in_blocks
from survey.models.recipes.lda import SHRINKAGES
from survey.models.training_set import TrainingSet
from survey.models.validation.folds import CrossValidation
from survey.networks.builder import Net
from survey.networks.graph import Graph

NAME = "neighbours"
KERNEL, SPECTRUM, BY_ANOMALY = CLASSIFIERS = ("kernel", "lda", "anomaly")
WITH_COVER = "lda-cover"
_SPECTRUM_BINS = 8
# In standard deviations.
_COVER_GAP = 0.7


def standing_rows(sample: Sample, options: Options) -> np.ndarray:
    """A spectrum without neighbours is compared with the healthy plants of training, and is ordinary in the rest."""
    if sample.standing is not None:
        return np.atleast_2d(sample.standing)
    return ordinary_standings(log_spectra(np.atleast_2d(sample.mean_spectrum)) - options["healthy_spectrum"])


def with_prior(standings: np.ndarray, prior: Graph | None) -> np.ndarray:
    """Adds a column for the log odds that a shipped model gives."""
    if prior is None:
        return standings
    scores = run_in_blocks(prior, standings)
    return np.column_stack([standings, scores[:, -1] - scores[:, 0]])


def with_cover(data: TrainingSet) -> Candidate:
    """For plots and cells. Leaves that turn brown leave the canopy's spectrum as it was, and lower its cover."""
    return data.memo("neighbours", lambda: _candidates(data))[WITH_COVER][0]


def differ_in_cover(data: TrainingSet, samples: np.ndarray) -> bool:
    """Whether the classes of these samples do."""
    cover, targets = data.standings[samples, len(data.bands) + COVER_ACROSS], data.targets[samples]
    return bool(np.ptp([cover[targets == target].mean() for target in set(targets)]) > _COVER_GAP * cover.std())


def _choose(data: TrainingSet, validation: CrossValidation) -> Candidate:
    candidates = data.memo("neighbours", lambda: _candidates(data))
    allowed = data.effort.allowed(CLASSIFIERS)
    if len(data.bands) <= 3 and len(allowed) > 1:
        allowed.remove(SPECTRUM)
    best = {name: validation.simplest(candidates[name], standard_errors=0) for name in allowed}
    if len(best) == 1:
        return best[allowed[0]]
    learnt = validation.simplest([best[name] for name in (SPECTRUM, KERNEL) if name in best], standard_errors=0)
    # A shipped model has picked the plants that it is unsure of, and so looks worse on them than it is.
    return validation.simplest([learnt, best[BY_ANOMALY]], standard_errors=1 if data.prior is None else 2)


def _candidates(data: TrainingSet) -> dict[str, list[Candidate]]:
    count = len(data.bands)
    rows = Rows.one_each(with_prior(data.standings, data.prior))
    columns = np.eye(rows.values.shape[1], dtype=np.float32)
    spectrum, rest = columns[:, :count], columns[:, count : count + AFTER_SPECTRUM]
    around = np.median(log_spectra(data.spectra) - data.standings[:, :count], axis=0)
    options = {"healthy_spectrum": around.tolist()}

    def candidate(name: str, variant: str, mixing: np.ndarray, make: Callable[[np.ndarray], Classifier]) -> Candidate:
        mixed = rows.values @ mixing

        def fit(samples: np.ndarray, targets: np.ndarray) -> Fitted:
            net = Net(len(mixing))
            net.then("MatMul", mixing)
            return Fitted(learn_graph(mixed[samples], targets, [], make(samples), net), options, shade_proof=True)

        return Candidate(NAME, name, variant, fit, lambda fitted, samples: rows.scores(fitted.graph, samples))

    def kernel(samples: np.ndarray) -> Classifier:
        return kernel_logistic(data.weights[samples], sign_column=0, has_prior=data.prior is not None)

    def discriminants(shrinkage: float, light: np.ndarray | None) -> Callable[[np.ndarray], Classifier]:
        return lambda _: lda(shrinkage, light)

    everything = np.hstack([_kernel_columns(spectrum, rest), columns[:, count + AFTER_SPECTRUM :]])
    shape, light = spectrum - spectrum.mean(axis=1, keepdims=True), changes_of_light(data.bands.wavelengths_nm)
    shape_and_cover = np.hstack([shape, rest[:, [COVER_ACROSS]]])
    return {
        WITH_COVER: [candidate(WITH_COVER, "", shape_and_cover, discriminants(0.1, np.pad(light, ((0, 0), (0, 1)))))],
        KERNEL: [candidate(KERNEL, "" if data.prior is None else "refining a shipped model", everything, kernel)],
        SPECTRUM: [candidate(SPECTRUM, f"shrinkage {one:g}", shape, discriminants(one, light)) for one in SHRINKAGES],
        BY_ANOMALY: [candidate(BY_ANOMALY, "", rest[:, [ANOMALY]], discriminants(0.01, None))],
    }


def _kernel_columns(spectrum: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The sums of a standing's columns that the kernel sees, `anomaly` first. Each argument picks some out."""
    parts = np.array_split(spectrum, min(spectrum.shape[1], _SPECTRUM_BINS), axis=1)
    bins = np.column_stack([part.mean(axis=1) for part in parts])
    crown_colour, pattern = rest[:, AROUND][:, :3], rest[:, AROUND][:, 3:]
    ring_colours = pattern[:, :COLOUR_COUNT] + np.tile(np.repeat(crown_colour, RINGS, axis=1), 1 + len(QUANTILES))
    # A column that sums up many is repeated, or the many would drown it.
    summaries = [np.repeat(rest[:, ODDNESS], 4, axis=1), rest[:, [IN_VIEW]]]
    others = [pattern[:, COLOUR_COUNT:], rest[:, ACROSS], *summaries]
    return np.hstack([rest[:, [ANOMALY]], bins, np.diff(bins, axis=1), ring_colours, *others])


def _why_unusable(data: TrainingSet) -> str | None:
    return None if data.has_standings else "it compares plants with their neighbours, so all must come from flights"


RECIPE = Recipe(NAME, CLASSIFIERS, "neighbours", standing_rows, _choose, _why_unusable)
