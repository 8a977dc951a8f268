"""`pca-cnn`: the band that loads each leading principal component most, and a VGG-16 on pictures in those bands."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from survey.core.errors import how_to_install
from survey.core.sample import Sample
from survey.features.resampling import resize_masked
from survey.features.selection import anova_f, anova_p, by_loadings, principal_components
from survey.features.spectra import reference_bands
from survey.models.recipes.base import (
    Candidate,
    Fitted,
    Options,
    Recipe,
    Rows,
    curve,
    draw_pixels,
    light_gain,
    needs_images,
    not_in_a_run,
    run_in_blocks,
    table,
)
from survey.models.training_set import TrainingSet
from survey.models.validation.folds import CrossValidation, assign_folds
from survey.models.validation.metrics import rounded

BAND_COUNT = 5
# The published pictures: one fruit, and a line of five.
FULL_SHAPE, LONG_SHAPE = (174, 200), (870, 200)
_RANDOM_DRAWS, _REPEATS = 10, 3
_MIN_SAMPLES_FOR_AUTO = 2000


def _rows(sample: Sample, options: Options) -> np.ndarray:
    """(1, bands + 1, rows, cols): the chosen bands of the object's bounding box, and last its mask."""
    rows, cols = (np.flatnonzero(sample.mask.any(axis)) for axis in (1, 0))
    box = slice(rows[0], rows[-1] + 1), slice(cols[0], cols[-1] + 1)
    shape = int(options["rows"]), int(options["cols"])
    if not 1 <= min(shape) <= max(shape) <= max(LONG_SHAPE):
        raise ValueError("no network takes pictures of this size")
    image, mask = resize_masked(sample.image[box][..., options["bands"]], sample.mask[box], shape)
    return np.dstack([image * light_gain(sample, options), mask]).transpose(2, 0, 1)[None].astype(np.float32)


def _options(shape: tuple[int, int], bands: list[int], level_bands: list[int]) -> Options:
    return {"rows": shape[0], "cols": shape[1], "bands": bands, "level_bands": level_bands}


def _picture_shape(data: TrainingSet, size: str) -> tuple[int, int]:
    if size == "narrow":
        return (64, 64) if data.usual_pixel_count > 64**2 and not data.effort.quick else (32, 32)
    if 0.4 < data.usual_aspect < 2.5:
        return FULL_SHAPE
    return LONG_SHAPE if data.usual_aspect > 1 else (LONG_SHAPE[1], LONG_SHAPE[0])


def _spectra(data: TrainingSet, samples: np.ndarray) -> np.ndarray:
    """Pixels of these samples to find principal components in."""
    options = {"level_bands": reference_bands(len(data.bands)) if data.outdoors else []}
    rows = data.memo(
        "pca pixels", lambda: Rows.gather(draw_pixels(one, 30) * light_gain(one, options) for one in data.samples())
    )
    return rows.values[np.isin(rows.owners, samples)]


def _candidate(
    data: TrainingSet, size: str, variant: str, pick: Callable[[np.ndarray], np.ndarray], seed: int = 0
) -> Candidate:
    """`pick` gives the bands for some training samples."""
    shape = _picture_shape(data, size)
    references = reference_bands(len(data.bands)) if data.outdoors else []
    latest = data.memo("pca-cnn pictures", dict[Any, np.ndarray])

    def pictures(chosen: list[int]) -> np.ndarray:
        # Folds often agree on the bands, but keeping every set would fill the memory.
        if (key := (shape, *chosen)) not in latest:
            latest.clear()
            options = _options(shape, chosen, references)
            latest[key] = np.concatenate([_rows(sample, options) for sample in data.samples()])
        return latest[key]

    def fit(samples: np.ndarray, targets: np.ndarray) -> Fitted:
        from survey.models.estimators.vgg import train_vgg

        chosen = sorted(pick(samples).tolist())
        read = sorted({*chosen, *references})
        aside = assign_folds(targets, data.groups[samples]) == 0
        if len(set(targets[~aside])) <= targets.max():
            aside = assign_folds(targets, data.copies[samples]) == 0
        images = pictures(chosen)[samples]
        epochs = 25 if data.effort.quick else 50
        graph, history = train_vgg(images, targets, aside, full=size == "full", epochs=epochs, seed=seed)
        options = _options(shape, [read.index(band) for band in chosen], [read.index(band) for band in references])
        held_out = samples[aside], run_in_blocks(graph, images[aside])
        details = {"chosen": chosen, **history}
        return Fitted(graph, options, read, shade_proof=data.outdoors, held_out=held_out, details=details)

    def score(fitted: Fitted, samples: np.ndarray) -> np.ndarray:
        return run_in_blocks(fitted.graph, pictures(fitted.details["chosen"])[samples])

    return Candidate("pca-cnn", size, variant, fit, score)


def _by_pca(data: TrainingSet, size: str, count: int, seed: int = 0) -> Candidate:
    return _candidate(
        data, size, f"{count} bands", lambda samples: by_loadings(_spectra(data, samples), count).bands, seed
    )


def _choose(data: TrainingSet, validation: CrossValidation) -> Candidate:
    return _by_pca(data, data.effort.classifier or "narrow", min(BAND_COUNT, len(data.bands)))


def _compare_bands(data: TrainingSet, validation: CrossValidation, size: str) -> list[dict[str, Any]]:
    """Accuracy on one held-out fifth: PCA's bands against random ones, and against fewer."""
    training, held = validation.samples[validation.folds != 0], validation.samples[validation.folds == 0]
    present, targets = np.unique(data.targets[training], return_inverse=True)

    def accuracy(candidate: Candidate) -> float:
        predicted = present[candidate.score(candidate.fit(training, targets), held).argmax(1)]
        return float((predicted == data.targets[held]).mean())

    def at_random(seed: int) -> Candidate:
        bands = np.random.default_rng(seed).choice(len(data.bands), most, replace=False)
        return _candidate(data, size, "random", lambda _: bands, seed)

    most = min(BAND_COUNT, len(data.bands))
    results = {
        f"{count} by PCA": [accuracy(_by_pca(data, size, count, seed)) for seed in range(_REPEATS)]
        for count in range(most, 0, -1)
    }
    by_count = list(results.values())
    results[f"{most} at random"] = random = [accuracy(at_random(seed)) for seed in range(_RANDOM_DRAWS)]
    rows = []
    for name, runs in results.items():
        mean, deviation = rounded([np.mean(runs), np.std(runs, ddof=1)])
        rows.append({"bands": name, "repeats": len(runs), "accuracy": mean, "deviation": deviation})
    tests = []
    for name, sets in {"PCA against random bands": [by_count[0], random], "number of bands": by_count}.items():
        if len(sets) > 1:
            kinds = np.repeat(np.arange(len(sets)), [len(runs) for runs in sets])
            f_value = anova_f(np.concatenate(sets)[:, None], kinds)[0]
            tests.append({"comparison": name, "F": rounded(f_value), "p": rounded(anova_p(f_value, kinds))})
    return [table("Choice of bands", rows), table("One-way ANOVA over the repeats", tests)]


def _describe(data: TrainingSet, validation: CrossValidation, chosen: Candidate, fitted: Fitted) -> dict[str, Any]:
    shares = principal_components(_spectra(data, validation.samples))[0][:10]
    scree = {"each": rounded(shares), "cumulative": rounded(shares.cumsum())}
    curves = [curve("Scree plot", "principal component", "share of variance", scree)]
    for name in ("loss", "accuracy"):
        series = {part: rounded(values) for part, values in fitted.details[name].items()}
        curves.append(curve(f"Learning curve: {name}", "epoch", name, series))
    return {
        "curves": curves,
        "tables": _compare_bands(data, validation, chosen.classifier) if data.effort.compare_bands else [],
        "chosen_nm": [data.bands.wavelengths_nm[band] for band in fitted.details["chosen"]],
    }


def _why_unusable(data: TrainingSet) -> str | None:
    if data.has_images and not find_spec("torch"):
        return f"it trains a convolutional network, which needs torch. {how_to_install('torch')}"
    return needs_images(data)


def _why_not_in_auto(data: TrainingSet) -> str | None:
    if len(data) < _MIN_SAMPLES_FOR_AUTO:
        return f"a network trained from nothing is worth its time from about {_MIN_SAMPLES_FOR_AUTO} samples"
    return not_in_a_run(data)


RECIPE = Recipe(
    "pca-cnn",
    ("narrow", "full"),
    "image",
    _rows,
    _choose,
    _why_unusable,
    _why_not_in_auto,
    _describe,
    takes_spectra=False,
)
