"""`band-svm`: the bands that part the classes most, six SVMs, and halving the bands while all six hold up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from survey.core.sample import INNER, Sample
from survey.features.selection import SIGNIFICANCE, Ranking, anova_f, anova_p, by_separation, within_fences
from survey.features.spectra import brightness, reference_bands
from survey.models.classifiers import standardise
from survey.models.metrics import rounded
from survey.models.net import Net
from survey.models.recipe import (
    Candidate,
    Fitted,
    Options,
    Recipe,
    Rows,
    draw_pixels,
    learn_graph,
    light_gain,
    not_in_a_run,
    table,
)
from survey.models.study import Study
from survey.models.svm import KERNELS, svm
from survey.models.validation import Trial

MOST_BANDS, FEWEST_BANDS = 35, 5
GOOD_ACCURACY = 0.85
_SPECTRA_A_SAMPLE = 40
# Kernels from the quickest to predict with, which is how ties are broken.
_BY_COST = ("svm-linear", *reversed(KERNELS[3:]), *KERNELS[1:3])
_USUAL_KERNEL = "svm-medium-gaussian"


def halving_steps(band_count: int, all_are_good: Callable[[int], bool]) -> list[int]:
    """The band counts to try: halved while `all_are_good(count)`, and then raised once by half."""
    counts = [min(band_count, MOST_BANDS)]
    while all_are_good(counts[-1]):
        if counts[-1] <= FEWEST_BANDS:
            return counts
        counts.append(max(-(-counts[-1] // 2), FEWEST_BANDS))
    raised = -(-3 * counts[-1] // 2)
    return [*counts, raised] if len(counts) > 1 and raised < counts[-2] else counts


@dataclass(frozen=True, eq=False)
class _Spectra:
    """A study's pixels, as they are or with each crown brought to one brightness."""

    study: Study
    levelled: bool

    def candidate(self, kernel: str, band_count: int) -> Candidate:
        def fit(samples: np.ndarray, targets: np.ndarray) -> Fitted:
            values, row_targets, ranking = self._training(samples, targets)
            passed = (anova_p(anova_f(values, row_targets), row_targets) <= SIGNIFICANCE).sum()
            chosen = np.sort(ranking.bands[: min(band_count, max(passed, FEWEST_BANDS))])
            references = reference_bands(len(self.study.bands)) if self.levelled else []
            read = sorted({*chosen.tolist(), *references})
            net = Net(len(read))
            if len(read) > len(chosen):
                net.then("MatMul", np.equal.outer(read, chosen).astype(float))
            # Polynomial kernels run in double precision, at a third of the speed.
            max_vectors = (130 if kernel in KERNELS[1:3] else 400) if self.study.has_images else None
            graph = learn_graph(values[:, chosen], row_targets, [standardise], svm(kernel, max_vectors), net)
            options = {"level_bands": [read.index(band) for band in references]}
            details = {"chosen": chosen, "ranking": ranking, "values": values, "targets": row_targets}
            return Fitted(graph, options, read, shade_proof=self.levelled, details=details)

        def score(fitted: Fitted, samples: np.ndarray) -> np.ndarray:
            return self._rows(inner=False).scores(fitted.graph, samples, fitted.band_indices)

        variant = f"{band_count} bands" + (", brightness removed" if self.levelled else "")
        return Candidate("band-svm", kernel, variant, fit, score)

    def _rows(self, inner: bool) -> Rows:
        study = self.study
        inner = inner and study.outdoors
        rows = study.memo(("pixels", inner), lambda: Rows.gather(_draw(sample, inner) for sample in study.samples()))
        if not self.levelled:
            return rows
        light = brightness(study.spectra[:, reference_bands(len(study.bands))])
        return study.memo(("levelled", inner), lambda: Rows(rows.values / light[rows.owners, None], rows.owners))

    def _training(self, samples: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, Ranking]:
        def prepare() -> tuple[np.ndarray, np.ndarray, Ranking]:
            hurried = self.study.quick or self.study.competing
            limit = (300 if hurried else 800) if self.study.has_images else (1000 if hurried else 3000)
            values, row_targets = self._rows(inner=True).training(samples, targets, max(limit, 20 * targets.max()))
            kept = within_fences(values, row_targets)
            return values[kept], row_targets[kept], by_separation(values[kept], row_targets[kept])

        return self.study.memo(("band-svm", self.levelled, samples.tobytes()), prepare)


def _draw(sample: Sample, inner: bool) -> np.ndarray:
    """Spectra of the whole mask, or with half of them from the inner crown, which stands in for the youngest fronds.

    The other half lets the machine know the pixels that it will be asked to map.
    """
    if not inner or sample.zones is None or not (youngest := sample.mask & (sample.zones == INNER)).any():
        return draw_pixels(sample, _SPECTRA_A_SAMPLE)
    return np.vstack([draw_pixels(sample, _SPECTRA_A_SAMPLE // 2, region) for region in (youngest, sample.mask)])


def _search(study: Study, trial: Trial) -> dict[int, list[Candidate]]:
    """The candidates for each band count, in the order of halving."""
    kernels = ["svm-linear", _USUAL_KERNEL] if study.competing else study.allowed(_BY_COST)
    spectra = _Spectra(study, levelled=study.outdoors)
    if study.outdoors and not study.competing:
        # Under steady light brightness may tell something, but it has to prove that.
        kernel, count = _USUAL_KERNEL if _USUAL_KERNEL in kernels else kernels[0], min(len(study.bands), MOST_BANDS)
        levelled, plain = (_Spectra(study, level).candidate(kernel, count) for level in (True, False))
        spectra = _Spectra(study, trial.simplest([levelled, plain], standard_errors=3) is levelled)

    def all_are_good(count: int) -> bool:
        return all(trial.rates(spectra.candidate(kernel, count))["accuracy"] > GOOD_ACCURACY for kernel in kernels)

    counts = halving_steps(len(study.bands), all_are_good)
    return {count: [spectra.candidate(kernel, count) for kernel in kernels] for count in counts}


def _choose(study: Study, trial: Trial) -> Candidate:
    found = _search(study, trial)
    by_cost = [found[count][place] for place in range(len(found[max(found)])) for count in sorted(found)]
    return trial.simplest(by_cost, standard_errors=0)


def _describe(study: Study, trial: Trial, chosen: Candidate, fitted: Fitted) -> dict[str, Any]:
    halving = [
        {"bands": count, "kernel": one.classifier, **{key: trial.rates(one)[key] for key in ("accuracy", "kappa")}}
        for count, candidates in _search(study, trial).items()
        for one in sorted(candidates, key=lambda one: KERNELS.index(one.classifier))
    ]
    values, targets, ranking = (fitted.details[key] for key in ("values", "targets", "ranking"))
    p_values = anova_p(anova_f(values, targets), targets)
    bands = [
        {
            "wavelength_nm": study.bands.wavelengths_nm[band],
            "separation": rounded(score),
            "p": float(f"{p_values[band]:.2g}"),
            **{
                f"coefficient of variation, {name}": rounded(members.std() / (members.mean() or np.nan))
                for target, name in enumerate(study.classes.names)
                for members in [values[targets == target, band]]
            },
        }
        for band, score in zip(ranking.bands[:MOST_BANDS], ranking.scores, strict=False)
    ]
    return {
        "tables": [table("Band halving", halving), table("Bands by separation of the classes", bands)],
        "chosen_nm": [study.bands.wavelengths_nm[band] for band in fitted.details["chosen"]],
    }


def _rows(sample: Sample, options: Options) -> np.ndarray:
    pixels = sample.pixels
    pixels *= light_gain(sample, options)
    return pixels


RECIPE = Recipe("band-svm", KERNELS, "pixels", _rows, _choose, auto_objection=not_in_a_run, describe=_describe)
