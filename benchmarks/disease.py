"""Disease maps on five real oil palm blocks, each left out in turn. Figures are average precision or counts.

python benchmarks/disease.py [--data FOLDER] [left-out] [sheet] [light] [half-sick] [published] [train]
"""

import shutil
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import harness
import numpy as np
import rasterio
from affine import Affine
from harness import REPOSITORY, print_header, print_row, run_parts
from scipy.spatial import KDTree
from sklearn.metrics import average_precision_score

from survey.core.grid import reproject
from survey.core.notes import Notes
from survey.core.settings import LabelSettings, Settings
from survey.field.corrections.apply import Corrector
from survey.field.scores import is_unfamiliar
from survey.field.store import CARRIED_MODEL_NAME, KeptModel
from survey.field.this_flight import ThisFlight
from survey.field.totals.level import shift_for_count
from survey.field.update import FieldInputs, update_field
from survey.models.fit import fit
from survey.models.recipes import load_recipe
from survey.models.training_set import Effort, TrainingSet
from survey.models.validation.folds import CrossValidation

sys.path.insert(0, str(REPOSITORY))
from training.ganoderma.blocks import BLOCKS, MARK_REACH_M, dataset_of, joined, labels_of, marked, measured, scouted
from training.ganoderma.train import as_shipped

PUBLISHED = ("band-svm", "mean-variance", "texture", "pca-cnn")
HEALTHY_PICTURES = 250
WARM = np.array([0.08, 0, -0.08], np.float32)
CHANGES = {
    "Red 8 % up, blue 8 % down": lambda image: image * (1 + WARM),
    "Red 8 % down, blue 8 % up": lambda image: image * (1 - WARM),
    "From the one to the other across the block": lambda image: (
        image * (1 + WARM * np.linspace(-1, 1, image.shape[1], dtype=np.float32)[:, None])
    ),
    "The one or the other in 30 parts, with sharp seams": lambda image: image * patchwork(image.shape[:2]),
    "Haze: 0.8 times, plus 40": lambda image: 0.8 * image.astype(np.float32) + 40,
    "That haze over the west half": lambda image: np.where(
        np.arange(image.shape[1])[:, None] < image.shape[1] / 2, 0.8 * image.astype(np.float32) + 40, image
    ),
    "Saturation 1.5 times": lambda image: 1.5 * image - 0.5 * image.mean(axis=2, keepdims=True),
    "Saturation 0.65 times": lambda image: 0.65 * image + 0.35 * image.mean(axis=2, keepdims=True),
    "A harder tone curve": lambda image: 1.4 * 255 * (image / np.float32(255)) ** 1.5,
    "Pixels of 27 cm": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
}
OUTBREAKS = (
    ("ganoderma_16R", "the west half"),
    ("ganoderma_16U", "the west half"),
    ("ganoderma_16S", "half, scattered"),
    ("ganoderma_16U", "half, scattered"),
    ("ganoderma_16S", "a patch of a tenth"),
    ("ganoderma_16U", "all"),
)


@dataclass(frozen=True, eq=False)
class Block:
    """`unfound` counts the marked palms that the detector missed, which no ranking can recall."""

    this: ThisFlight
    is_sick: np.ndarray
    unfound: int

    @property
    def labels(self):
        return labels_of(self.this, self.is_sick)

    def precision(self, scores, among=slice(None)):
        found = self.is_sick[among].sum()
        return average_precision_score(self.is_sick[among], np.asarray(scores)[among]) * found / (found + self.unfound)

    def mapped(self, inputs, model=None):
        """As `survey run` decides it."""
        given = None if model is None else KeptModel(CARRIED_MODEL_NAME, model)
        inputs = replace(inputs, model=given)
        return update_field(self.this, inputs, Corrector(self.this.facts), Settings(), "run", Notes())[1]


def read_block(flight, truth):
    with measured(flight) as this:
        # The looks must be read while the tiles last.
        assert this.appearance.has_looks
        return Block(this, *marked(this, truth))


@cache
def block(data, name):
    return read_block(data / "flights" / name, data / "truth" / f"{name}.gpkg")


@cache
def model_without(data, name):
    others = [block(data, other) for other in BLOCKS if other != name]
    return fit(joined([dataset_of(other.this, other.labels) for other in others]))


def shipped_without(data, name):
    return as_shipped(model_without(data, name))


def expected_sick(survey):
    """As the report counts them, without the unfamiliar."""
    return survey.plants["disease_probability"][~is_unfamiliar(survey.plants)].sum()


def print_scores(title, scores):
    print_row(title, *(f"{score:.2f}" for score in scores), f"{np.nanmean(scores):.2f}")


def print_counts(title, counts):
    print_row(title, *(f"{count:.0f}" for count in counts), f"{sum(counts):.0f}")


def print_limits(surveys):
    limits = [[one.totals[f"incidence_{end}"] * len(one.plants) for end in ("low", "high")] for one in surveys]
    print_row("  95 % interval", *(f"{low:.0f} to {high:.0f}" for low, high in limits), "")


def left_out(data):
    blocks = [block(data, name) for name in BLOCKS]
    print_header("Trained on the other four", *BLOCKS, "All")
    print_scores("anomaly", [one.precision(one.this.units.table["anomaly"]) for one in blocks])
    for title, model in (("auto", model_without), ("shipped", shipped_without)):
        maps = [block(data, name).mapped(FieldInputs(), model(data, name)) for name in BLOCKS]
        probabilities = [survey.plants["disease_probability"] for survey in maps]
        print_scores(title, list(map(Block.precision, blocks, probabilities)))
        print_counts("  expected sick", list(map(expected_sick, maps)))
        print_limits(maps)
        shifts = [
            shift_for_count(given.to_numpy(), one.is_sick.sum())
            for one, given in zip(blocks, probabilities, strict=True)
        ]
        print_scores("  shift of log odds to the marked count", shifts)
        print_counts("  whole field doubted", [survey.doubt is not None for survey in maps])
    print_counts("marked sick", [one.is_sick.sum() + one.unfound for one in blocks])


def sheet(data):
    """One walking list is labelled, and the palms that were not visited are scored."""
    print_header("After one sheet of 60", *BLOCKS, "All")
    for title, is_refined in (("auto", False), ("shipped, refined", True)):
        before, after, maps, without_random, sick = [], [], [], [], []
        for name in BLOCKS:
            one = block(data, name)
            model = shipped_without(data, name) if is_refined else None
            first = one.mapped(FieldInputs(), model)
            visits = first.walking_list[["plant_id", "reason"]].merge(one.labels)
            second = one.mapped(scouted(one.this, visits), model)
            is_left = ~first.plants["plant_id"].isin(visits["plant_id"]).to_numpy()
            before.append(one.precision(first.scores[0].values(first.plants), is_left))
            after.append(one.precision(second.scores[0].values(second.plants), is_left))
            maps.append(second)
            without_random.append(one.mapped(scouted(one.this, visits[visits["reason"] != "random"]), model))
            sick.append((visits["label"] != "healthy").sum())
        print_scores(title, after)
        print_scores("  before the sheet", before)
        print_counts("  sick on the sheet", sick)
        for row, surveys in (("  expected sick", maps), ("  without the random stops", without_random)):
            print_counts(row, list(map(expected_sick, surveys)))
            print_limits(surveys)


def patchwork(shape):
    """Gains of white balance and exposure, as if each part of the mosaic came from a photo of its own."""
    random, parts = np.random.default_rng(0), 30
    middles = random.uniform(0, shape, (parts, 2))
    gains = (1 + random.choice([-1, 1], (parts, 1)) * WARM) * random.uniform(0.9, 1.1, (parts, 1))
    part = KDTree(middles).query(np.dstack(np.mgrid[: shape[0] : 4, : shape[1] : 4]))[1]
    return cv2.resize(gains.astype(np.float32)[part], shape[::-1], interpolation=cv2.INTER_NEAREST)


def changed_block(data, name, change, folder):
    with rasterio.open(data / "flights" / name / "ortho.tif") as source:
        image, mask = change(np.dstack(source.read([1, 2, 3]))), source.dataset_mask()
        step = source.width // image.shape[1]
        place = {"crs": source.crs, "transform": source.transform @ Affine.scale(step)}
    shape = {"height": image.shape[0], "width": image.shape[1], "count": 3, "dtype": "uint8"}
    with rasterio.open(folder / "ortho.tif", "w", tiled=True, **shape, **place) as changed:
        changed.write(np.rint(image).clip(0, 255).astype(np.uint8).transpose(2, 0, 1))
        changed.write_mask(mask[::step, ::step])
    return read_block(folder, data / "truth" / f"{name}.gpkg")


def light(data):
    print_header("Flagged palms", *BLOCKS, "All", "Average precision", "Doubted")
    for title, change in {"As flown": None, **CHANGES}.items():
        counts, scores, doubts = [], [], 0
        for name in BLOCKS:
            with tempfile.TemporaryDirectory() as folder:
                one = block(data, name) if change is None else changed_block(data, name, change, Path(folder))
            survey = one.mapped(FieldInputs(), model_without(data, name))
            counts.append(survey.counts["likely_diseased"])
            scores.append(one.precision(survey.plants["disease_probability"]))
            doubts += survey.doubt is not None
        print_row(title, *counts, sum(counts), f"{np.mean(scores):.2f}", doubts)


def half_sick(data):
    """A block's own sick palms are pasted over others. No model has seen the block, and no flight came before."""
    print_header("Made sick", "Model", "Sick", "Of those flagged", "Others flagged", "Expected", "Doubted")
    for name, layout in OUTBREAKS:
        one = with_outbreak(data, name, layout)
        first = one.mapped(FieldInputs())
        visits = first.walking_list[["plant_id", "reason"]].merge(one.labels)
        maps = {
            "shipped": one.mapped(FieldInputs(), shipped_without(data, name)),
            "auto": one.mapped(FieldInputs(), model_without(data, name)),
            "one sheet of 60": one.mapped(scouted(one.this, visits)),
        }
        for title, survey in maps.items():
            probability = survey.plants["disease_probability"]
            is_flagged = probability >= 0.5
            counts = (
                f"{is_flagged[one.is_sick].mean():.0%}",
                is_flagged[~one.is_sick].sum(),
                round(expected_sick(survey)),
            )
            print_row(f"{name}, {layout}", title, one.is_sick.sum(), *counts, survey.doubt is not None)


def with_outbreak(data, name, layout):
    one = block(data, name)
    units = one.this.units
    from_middle_m = np.hypot(*(units.xy_m - np.median(units.xy_m, axis=0)).T)
    is_made_sick = {
        "the west half": units.xy_m[:, 0] < np.median(units.xy_m[:, 0]),
        "half, scattered": np.random.default_rng(0).random(len(units)) < 0.5,
        "a patch of a tenth": from_middle_m < np.quantile(from_middle_m, 0.1),
        "all": np.ones(len(units), bool),
    }[layout]
    places = np.column_stack(units.grid.from_world(*reproject(units.grid.ground_crs, units.grid.crs, *units.xy_m.T)))
    paste = partial(pasted, sources=places[one.is_sick], targets=places[is_made_sick])
    with tempfile.TemporaryDirectory() as folder:
        changed = changed_block(data, name, paste, Path(folder))
    distances_m, _ = KDTree(units.xy_m[is_made_sick]).query(changed.this.units.xy_m)
    return replace(changed, is_sick=changed.is_sick | (distances_m < MARK_REACH_M), unfound=0)


def pasted(image, sources, targets, radius=40):
    padded = np.pad(image, ((radius, radius), (radius, radius), (0, 0)), "reflect")
    cuts = [padded[row : row + 2 * radius, col : col + 2 * radius].copy() for row, col in sources.astype(int)]
    offsets = np.arange(2 * radius) - radius + 0.5
    share = ((radius - np.hypot(offsets[:, None], offsets)) / 6).clip(0, 1)[..., None]
    for number, (row, col) in enumerate(targets.astype(int)):
        place = padded[row : row + 2 * radius, col : col + 2 * radius]
        place[:] = share * cuts[number % len(cuts)] + (1 - share) * place
    return padded[radius:-radius, radius:-radius]


def published(data):
    """On every sick palm and a draw of the healthy, which are weighted up to their true number."""
    datasets, healthy_weights = [], []
    for name in BLOCKS:
        with measured(data / "flights" / name) as this:
            is_sick, _ = marked(this, data / "truth" / f"{name}.gpkg")
            labels = labels_of(this, is_sick)
            is_drawn = labels.index.isin(labels[~is_sick].sample(HEALTHY_PICTURES, random_state=0).index)
            datasets.append(dataset_of(this, labels[is_sick | is_drawn], means_only=False))
            healthy_weights.append((~is_sick).sum() / HEALTHY_PICTURES)
    print_header(f"With {HEALTHY_PICTURES} healthy palms a block", *BLOCKS, "All")
    for recipe in ("neighbours", "lda", *PUBLISHED):
        training = TrainingSet(joined(datasets), LabelSettings(), Effort(quick=True), Notes())
        folds = np.array([BLOCKS.index(source) for source in training.columns["source"]])
        training.groups = training.groups + folds * len(training)
        probabilities = CrossValidation(training, folds=folds).nested(load_recipe(recipe).choose)[:, 1]
        weights = np.where(training.targets == 1, 1, np.array(healthy_weights)[folds])
        scores = []
        for fold in range(len(BLOCKS)):
            is_sick, given, weight = (values[folds == fold] for values in (training.targets, probabilities, weights))
            scores.append(average_precision_score(is_sick, given, sample_weight=weight))
        print_scores(recipe, scores)


def train(data):
    """The command itself, from the mosaics, with every palm labelled."""
    with tempfile.TemporaryDirectory() as folder:
        flights = [Path(folder) / name for name in BLOCKS]
        for flight in flights:
            one = block(data, flight.name)
            shutil.copytree(data / "flights" / flight.name, flight)
            places = one.this.units.table[["lon", "lat"]]
            places.assign(label=one.labels["label"]).to_csv(flight / "scouting.csv", index=False)
        timing = harness.survey("train", *flights, "--out", Path(folder) / "model.survey")
    print(f"{timing.output}survey train: {timing.seconds:.0f} s, {timing.cpu_seconds:.0f} CPU s")


PARTS = {
    "left-out": left_out,
    "sheet": sheet,
    "light": light,
    "half-sick": half_sick,
    "published": published,
    "train": train,
}


if __name__ == "__main__":
    run_parts(PARTS, __doc__)
