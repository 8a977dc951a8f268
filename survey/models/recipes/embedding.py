"""`embedding`: what a frozen, pretrained vision model sees in a colour picture, and a linear head."""

from importlib.util import find_spec

import cv2
import numpy as np

from survey.core.errors import InputError, how_to_install
from survey.core.sample import Sample
from survey.core.threads import map_ahead, thread_count
from survey.models.estimators.classifiers import lda, logistic, standardise
from survey.models.estimators.dinov2 import COLOUR_DEVIATION, COLOUR_MEAN, PICTURE_SIDE, pretrained_network
from survey.models.recipes.base import (
    Candidate,
    Options,
    Recipe,
    Rows,
    colour_reading,
    in_standard_light,
    needs_colour_images,
    not_in_a_run,
    row_candidate,
)
from survey.models.training_set import TrainingSet
from survey.models.validation.folds import CrossValidation
from survey.networks.graph import Graph

CLASSIFIERS = ("logistic", "lda")
# Beyond these, `auto` would spend many minutes, or ignore a spectrum that says more than its colour does.
_AUTO_MAX_SAMPLES, _AUTO_MAX_BANDS = 5000, 10


def _rows(sample: Sample, options: Options) -> np.ndarray:
    """(1, 3, side, side): the object on a neutral ground, so that nothing is learnt from what it lay on."""
    # Importing it loads numba, which the linear recipes are spared.
    from survey.features.cooccurrence import colour_picture

    picture = colour_picture(in_standard_light(sample, options))
    standard = np.where(sample.mask[..., None], (picture / 255 - COLOUR_MEAN) / COLOUR_DEVIATION, 0).astype(np.float32)
    method = cv2.INTER_AREA if min(sample.mask.shape) > PICTURE_SIDE else cv2.INTER_CUBIC
    return cv2.resize(standard, (PICTURE_SIDE, PICTURE_SIDE), interpolation=method).transpose(2, 0, 1)[None]


def _network(data: TrainingSet) -> Graph:
    return data.memo("pretrained network", pretrained_network)


def _embed(data: TrainingSet, reading: Options) -> Rows:
    network = _network(data)

    def embed(sample: Sample) -> np.ndarray:
        return network.run(_rows(sample.with_bands(reading["band_indices"]), reading["options"]))

    return Rows.gather(map_ahead(embed, data.samples(), thread_count()))


def _choose(data: TrainingSet, validation: CrossValidation) -> Candidate:
    reading = colour_reading(data, reflectance_level=0.12, picture_level=0.35)
    rows = data.memo("embedding", lambda: _embed(data, reading))
    heads = {"logistic": logistic(0.03), "lda": lda(0.5)}
    candidates = [
        row_candidate("embedding", name, rows, [standardise], heads[name], encoder=lambda: _network(data), **reading)
        for name in data.effort.allowed(CLASSIFIERS)
    ]
    return validation.simplest(candidates)


def _why_unusable(data: TrainingSet) -> str | None:
    if reason := needs_colour_images(data):
        return reason
    if not (find_spec("huggingface_hub") and find_spec("safetensors")):
        gain = "it needs a pretrained model, which would probably do better on photos from a new site"
        return f"{gain}. {how_to_install('embedding')}"
    return None


def _why_not_in_auto(data: TrainingSet) -> str | None:
    if not data.bands.has_true_colour or len(data.bands) > _AUTO_MAX_BANDS:
        return "it is meant for colour pictures"
    if len(data) > _AUTO_MAX_SAMPLES:
        return f"it is slow on over {_AUTO_MAX_SAMPLES} samples; ask for it with --recipe embedding"
    if reason := not_in_a_run(data):
        return reason
    try:
        _network(data)
    except InputError as error:
        return f"it would probably do better on photos from a new site, but {error.cause}. {error.remedy}"
    return None


RECIPE = Recipe("embedding", CLASSIFIERS, "image", _rows, _choose, _why_unusable, _why_not_in_auto, takes_spectra=False)
