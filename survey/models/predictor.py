"""Applying a model: on a sensor, to samples or mean spectra, giving verdicts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import groupby
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survey.core.bands import RGB, Bands
from survey.core.batches import batches_of
from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.sample import Sample
from survey.core.severity import SEVERITY, SEVERITY_COLUMNS
from survey.core.threads import thread_count, thread_pool
from survey.features.resampling import at_scale, is_same_pixel_size, match_bands
from survey.models.recipes.base import pool
from survey.models.validation.probability import softmax

if TYPE_CHECKING:
    import pandas as pd

    from survey.models.model import Model

UNFAMILIAR_REMEDY = "Check the white reference and the value scale, or scout this flight and train a model on it."
# How many times coarser than in training a pixel may be. Texture and variance are soon averaged away.
_MAX_COARSENING = {"neighbours": 3.0, "pixels": 4.0, "image": 1.6}
# Fewer samples than this may all be odd without the light or the calibration being to blame.
_FEWEST_TO_REFUSE = 20
_BATCH_ROW_VALUES = 2**20
_BATCH_IMAGE_VALUES = 8_000_000
_OWN_COLUMNS = ("sample", "class", "disease_probability", "unfamiliar")


class Prediction(NamedTuple):
    """(classes,) for a sample, and (pixels of its mask, classes) where the recipe resolves those."""

    probabilities: np.ndarray
    pixel_probabilities: np.ndarray | None


class Predictor:
    """A model on one sensor. Mean spectra are always (n, all of that sensor's bands).

    A sensor that cannot serve the model is refused, in the name of `source`.
    """

    def __init__(self, model: Model, bands: Bands, pixel_size_m: float | None, source: str | PathLike[str]) -> None:
        self.model = model
        self.match = match_bands(model.bands, bands, str(source))
        self.band_indices = self.match.indices
        self.per_pixel = model.reads == "pixels"
        self.gain: np.ndarray | None = None
        self.assumptions = []
        if self.match.weights is not None:
            self.assumptions.append(f"{len(self.band_indices)} bands were resampled to the model's {len(model.bands)}.")
        if pixel_size_m and not model.pixel_size_m and model.reads == "image":
            cause = "a model of close-up pictures cannot judge plants from the air"
            raise InputError(source, cause, "Leave out the model, and label plants on this flight to train one.")
        if pixel_size_m and model.pixel_size_m:
            given, trained = f"{pixel_size_m * 100:.3g} cm", f"{model.pixel_size_m * 100:.3g} cm"
            if not model.judges_spectra and pixel_size_m > _MAX_COARSENING[model.reads] * model.pixel_size_m:
                cause = f"its pixels of {given} are too coarse for a {model.recipe} model trained at {trained}"
                raise InputError(source, cause, "Fly lower, or train a model on imagery of this pixel size.")
            if model.reads == "image" and not is_same_pixel_size(pixel_size_m, model.pixel_size_m):
                self.assumptions.append(f"Pixels of {given} were resampled to the model's {trained}.")

    def with_gain(self, gain: np.ndarray | None) -> Predictor:
        """The same, but it first multiplies by a factor for each of the model's bands."""
        predictor = copy(self)
        predictor.gain = gain
        return predictor

    def predict(self, samples: Iterable[Sample]) -> list[Prediction]:
        """For samples that hold just the bands at `band_indices`, so that no others need be read."""
        batches = batches_of(map(self._rows, samples), np.size, _BATCH_ROW_VALUES)
        return [prediction for batch in batches for prediction in self._predictions(batch)]

    def predict_means(self, mean_spectra: np.ndarray) -> np.ndarray:
        """(n, classes) probabilities, from a model that does not need pixels."""
        if not len(mean_spectra):
            return np.empty((0, len(self.model.classes)))
        return self.model.description.calibration.probabilities(self._scores_of_means(mean_spectra))

    def predict_parts(self, spectra: np.ndarray, whole_spectra: np.ndarray, of_wholes: np.ndarray) -> np.ndarray:
        """Probabilities for parts, such as fronds, by how each differs from its whole, which shares its light."""
        if not len(spectra):
            return of_wholes
        differences = self._scores_of_means(spectra) - self._scores_of_means(whole_spectra)
        return softmax(np.log(np.maximum(of_wholes, 1e-300)) + self.model.description.calibration.slope * differences)

    def _scores_of_means(self, mean_spectra: np.ndarray) -> np.ndarray:
        spectra = self.in_model_bands(mean_spectra)
        stack = Sample(spectra[:, None], np.ones((len(spectra), 1), bool), spectra, self.model.bands)
        return self.model.score_rows(self.model.rows(stack)).astype(float)

    def verdicts(self, probabilities: np.ndarray, mean_spectra: np.ndarray) -> pd.DataFrame:
        """A row for each plant or sample: `disease_probability`, `class`, `unfamiliar`, and `p_` with each class."""
        return self.table(probabilities, self.unfamiliar(mean_spectra))

    def predict_standings(self, standings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, classes) probabilities and `unfamiliar`, for rows of `features.standing` in the model's bands."""
        description = self.model.description
        probabilities = description.calibration.probabilities(self.model.score_rows(standings).astype(float))
        in_one_light = np.exp(standings[:, : len(description.bands)] + description.options["healthy_spectrum"])
        return probabilities, description.familiarity.unfamiliar(in_one_light)

    def table(self, probabilities: np.ndarray, is_unfamiliar: np.ndarray) -> pd.DataFrame:
        import pandas as pd

        classes, probabilities = self.model.classes, probabilities.astype(float)
        columns = {
            "disease_probability": self.disease_probability(probabilities),
            "class": np.array(classes)[probabilities.argmax(axis=1)],
            "unfamiliar": is_unfamiliar,
        }
        by_class = {f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)}
        return pd.DataFrame(columns | by_class)

    def disease_probability(self, probabilities: np.ndarray) -> np.ndarray:
        return self.model.description.classes.disease_probability(probabilities)

    def unfamiliar(self, mean_spectra: np.ndarray) -> np.ndarray:
        return self.model.description.familiarity.unfamiliar(self.in_model_bands(mean_spectra))

    def refuse_if_mostly_unfamiliar(
        self,
        mean_spectra: np.ndarray,
        source: str | PathLike[str],
        remedy: str = UNFAMILIAR_REMEDY,
    ) -> None:
        if cause := self.why_mostly_unfamiliar(mean_spectra):
            raise InputError(source, cause, remedy)

    def why_mostly_unfamiliar(self, mean_spectra: np.ndarray) -> str | None:
        return self.model.description.familiarity.why_unusable(self.in_model_bands(mean_spectra))

    def in_model_bands(self, mean_spectra: np.ndarray) -> np.ndarray:
        spectra = self.match.convert(np.asarray(mean_spectra, np.float32).take(self.band_indices, axis=1))
        return spectra if self.gain is None else spectra * self.gain

    def _rows(self, sample: Sample) -> np.ndarray:
        sample = self.match.apply(sample)
        if self.gain is not None:
            sample = replace(sample, image=sample.image * self.gain, mean_spectrum=sample.mean_spectrum * self.gain)
        if self.model.reads == "image":
            sample = at_scale(sample, self.model.pixel_size_m, self.model.description.thinning)
        return self.model.rows(sample)

    def _predictions(self, batch: list[np.ndarray]) -> list[Prediction]:
        calibration, counts = self.model.description.calibration, [len(rows) for rows in batch]
        scores = self.model.score_rows(np.concatenate(batch))
        by_sample = calibration.probabilities(pool(scores, counts))
        if not self.per_pixel:
            return [Prediction(probabilities, None) for probabilities in by_sample]
        by_pixel = np.split(calibration.probabilities(scores), np.cumsum(counts)[:-1])
        return list(map(Prediction, by_sample, by_pixel))


def predict_samples(
    model: Model, samples: Iterable[Sample], notes: Notes, whole_of: str | PathLike[str] | None = None
) -> pd.DataFrame:
    """The verdicts, by sample name, on samples from any sensors. They are taken a few at a time, and not kept.

    whole_of: the table or folder that they make up. If it is mostly unfamiliar to the model, spectra are refused, since
        their calibration is then likely wrong. Photos have no calibration: they are all marked `unfamiliar`.
    """
    import pandas as pd

    tables = []
    spectra_by_sensor: dict[Bands, list[np.ndarray]] = defaultdict(list)
    for (bands, pixel_size_m), alike in groupby(samples, lambda sample: (sample.bands, sample.pixel_size_m)):
        for batch in batches_of(alike, lambda sample: sample.image.size, _BATCH_IMAGE_VALUES):
            predictor = model.bind(bands, pixel_size_m, batch[0].name)
            notes.assume(*predictor.assumptions)
            spectra = np.array([sample.mean_spectrum for sample in batch])
            spectra_by_sensor[bands].append(spectra)
            tables.append(_verdicts(predictor, batch, spectra).set_axis([sample.name for sample in batch]))
    verdicts = pd.concat(tables)
    for bands, parts in spectra_by_sensor.items():
        if whole_of is None or sum(map(len, parts)) < _FEWEST_TO_REFUSE:
            continue
        predictor, spectra = Predictor(model, bands, None, whole_of), np.concatenate(parts)
        if bands != RGB:
            remedy = "Check the calibration and --scale. If they are right, label some of these and train on them too."
            predictor.refuse_if_mostly_unfamiliar(spectra, whole_of, remedy)
        elif predictor.why_mostly_unfamiliar(spectra):
            verdicts["unfamiliar"] = True
            notes.warn(
                f"{whole_of}: these photos differ from those in training, as from another site, camera or light. "
                "Expect more mistakes than the model's report shows. Label some, and check with `survey evaluate`."
            )
    return verdicts


def _verdicts(predictor: Predictor, samples: list[Sample], spectra: np.ndarray) -> pd.DataFrame:
    model, match = predictor.model, predictor.match
    if model.needs_pixels:
        return predictor.verdicts(_by_pixels(predictor, samples), spectra)
    if model.reads == "neighbours" and all(sample.standing is not None for sample in samples):
        standings = np.array([match.apply(match.select(one)).standing for one in samples])
        return predictor.table(*predictor.predict_standings(standings))
    if not model.judges_spectra:
        cause = "it is not a flight, and this model compares each plant's looks with those of the plants around it"
        raise InputError(samples[0].name, cause, "Give a flight, or train a model with --recipe lda.")
    return predictor.verdicts(predictor.predict_means(spectra), spectra)


def _by_pixels(predictor: Predictor, samples: list[Sample]) -> np.ndarray:
    """(samples, classes) probabilities, with a share of the samples on each thread."""
    model = predictor.model
    takes_spectra = model.features.takes_spectra and not (model.reads == "image" and model.pixel_size_m)
    if not takes_spectra and all(sample.mask.size == 1 and not sample.outdoors for sample in samples):
        cause = f"it is a lone spectrum, and this {model.recipe} model was trained on pictures"
        raise InputError(samples[0].name, cause, "Give photos, cubes or a flight, or train a model with --recipe lda.")
    size = -(-len(samples) // thread_count())
    shares = [map(predictor.match.select, samples[start : start + size]) for start in range(0, len(samples), size)]
    with thread_pool() as executor:
        return np.array([one.probabilities for share in executor.map(predictor.predict, shares) for one in share])


def sample_columns(classes: Sequence[str]) -> dict[str, str]:
    """The verdict columns as a table of samples orders and heads them. There, a class heads its own column."""
    if tuple(classes) == (SEVERITY,):
        return {name: name for name in (*SEVERITY_COLUMNS, "unfamiliar")}
    by_class = {f"p_{name}": f"p_{name}" if name in _OWN_COLUMNS else name for name in classes}
    return {"class": "class", "disease_probability": "disease_probability", **by_class, "unfamiliar": "unfamiliar"}


def sample_table(verdicts: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    columns = sample_columns(classes)
    return verdicts[list(columns)].rename(columns=columns)
