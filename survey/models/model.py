"""A trained disease model and its file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from survey.core.bands import Bands
from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.sample import Sample
from survey.core.settings import LoadedModel
from survey.core.shipped import model_file
from survey.models.baseline import Baseline
from survey.models.familiarity import Familiarity
from survey.models.predictor import Predictor, predict_samples, sample_table
from survey.models.recipes import RECIPE_MODULES, load_recipe
from survey.models.recipes.base import Recipe, run_in_blocks
from survey.models.recipes.neighbours import SPECTRUM, with_prior
from survey.models.target import MAX_CLASSES, Classes
from survey.models.validation.probability import Calibration
from survey.networks.archive import container_bytes, read_container, write_container
from survey.networks.graph import Graph

if TYPE_CHECKING:
    import pandas as pd

_MAX_BANDS = 10_000
_DAMAGED = "Copy the file again, or train the model again with this version of survey."


class Interval(BaseModel):
    value: float
    low: float
    high: float


class _Scores(BaseModel):
    auc: Interval
    sensitivity: Interval
    specificity: Interval
    confusion: list[list[int]]


class _Validation(BaseModel):
    """The part of a validation that maps and reports rely on."""

    better_than_chance: bool
    verdict: str
    scores: _Scores
    notes: list[str]


class Description(BaseModel):
    """The JSON in a model file. `bands` are those that the model reads. A shipped model has a `name` and a `crop`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    recipe: str
    classifier: str
    classes: Classes
    bands: Bands
    pixel_size_m: float | None = Field(gt=1e-6, lt=1e3)
    thinning: int = Field(ge=1, le=1000)
    options: dict[str, Any]
    calibration: Calibration
    familiarity: Familiarity
    baseline: Baseline | None = None
    name: str | None = None
    crop: str | None = None
    fingerprints: list[str]
    validation: dict[str, Any]

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Description:
        wavelengths_nm, widths_nm = self.bands.wavelengths_nm, self.bands.fwhm_nm or ()
        if not (
            self.target_agrees()
            and 0 < len(wavelengths_nm) == len(widths_nm) <= _MAX_BANDS
            and min(*wavelengths_nm, *widths_nm) > 0
            and self.familiarity.fits(len(wavelengths_nm))
            and (self.baseline is None or self.baseline.fits(len(wavelengths_nm)))
        ):
            raise ValueError("its parts do not agree")
        return self

    def target_agrees(self) -> bool:
        names = self.classes.names
        confusion = _Validation.model_validate(self.validation, strict=True).scores.confusion
        return (
            2 <= len(set(names)) == len(names) == len(self.calibration.offsets) <= MAX_CLASSES
            and {*self.classes.healthy, *self.classes.disease} <= set(names)
            and {len(confusion), *map(len, confusion)} == {len(names)}
        )


class Model:
    """A trained disease model. `survey.train` makes one, and `Model.load` opens one.

    classes: the labels that it tells apart. `healthy_classes` and `disease_classes` are among them.
    bands: those that it reads, with their `wavelengths_nm`.
    validation: the figures of its report.

    A model of severity scores is a `SeverityModel`, whose only class is `severity`.
    """

    description_type: ClassVar[type[Description]] = Description
    format_version: ClassVar[int] = 1

    def __init__(self, description: Description, graphs: dict[str, Graph], source: str = "the model") -> None:
        self.description, self.graphs, self.source = description, graphs, source
        self.recipe, self.classifier = description.recipe, description.classifier
        self.classes = description.classes.names
        self.healthy_classes, self.disease_classes = description.classes.healthy, description.classes.disease
        self.bands, self.pixel_size_m = description.bands, description.pixel_size_m
        self.validation, self.fingerprints = description.validation, frozenset(description.fingerprints)
        self.better_than_chance: bool = description.validation["better_than_chance"]
        self.reads = self.features.reads
        self.needs_pixels = self.reads in ("pixels", "image")
        self.judges_spectra = self.reads == "mean" or (self.reads, self.classifier) == ("neighbours", SPECTRUM)

    def __repr__(self) -> str:
        return f"<Model {self.recipe}: {', '.join(self.classes)}; {len(self.bands)} bands>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Sets pickle in another order in each process, and a resumed run knows a model by its pickle.
        return _from_json, (type(self), self.description.model_dump_json(), self.graphs, self.source)

    @classmethod
    def load(cls, path: str | Path) -> Model:
        """Open a model file, or a shipped model by name. A file is data: opening it runs none of its author's code."""
        container = read_container(model_file(path), "model")
        kind: type[Model] = Model
        if "target" in container.description:
            # It builds on this module.
            from survey.models.severity.model import SeverityModel

            kind = SeverityModel
        try:
            description = kind.description_type.model_validate(container.description)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"])) or "its parts do not agree"
            raise InputError(path, f"the model's description is damaged ({where[:80]})", _DAMAGED) from error
        if kind is Model and description.recipe not in RECIPE_MODULES:
            raise InputError(path, f"this survey has no recipe {description.recipe[:40]!r}", "Upgrade survey.")
        if "classifier" not in container.graphs:
            raise InputError(path, "the model's classifier is missing", _DAMAGED)
        model = kind(description, container.graphs, description.name or str(path))
        model._check_runs()
        return model

    @classmethod
    def of(cls, model: LoadedModel | str | Path) -> Model:
        """The model itself, or the one in a file."""
        return model if isinstance(model, Model) else cls.load(str(model))

    @cached_property
    def baseline(self) -> Baseline | None:
        description = self.description
        if description.baseline is not None or not (description.classes.is_mappable and self.healthy_classes):
            return description.baseline
        return Baseline.from_report(self.validation, description.classes, self.bands)

    @property
    def features(self) -> Recipe:
        return load_recipe(self.recipe)

    @property
    def cautions(self) -> list[str]:
        if self.better_than_chance:
            return []
        return ["This model validated no better than chance: do not act on its verdicts."]

    def to_bytes(self) -> bytes:
        """The content of its file."""
        return container_bytes("model", self._file_description(), self.graphs)

    def save(self, path: str | Path) -> None:
        write_container(Path(path), "model", self._file_description(), self.graphs)

    def predict(
        self,
        spectra: pd.DataFrame | ArrayLike,
        wavelengths_nm: Sequence[float] | None = None,
        *,
        scale: float | None = None,
    ) -> pd.DataFrame:
        """A verdict for each reflectance spectrum: `class`, `disease_probability`, each class, and `unfamiliar`.

        A severity model gives `severity`, `severity_low`, `severity_high` and `unfamiliar`.

        spectra: a DataFrame whose bands are the columns named by wavelength, such as `450` or `450 nm`, and whose index
            the result keeps. Or an array of one row a spectrum, with its `wavelengths_nm`.
        scale: what 100 % reflectance is stored as. Without it, the values show it.

        The result's `attrs["notes"]` says what was assumed. For photos, cubes and flights, use `survey.predict`.
        """
        # Importing it loads pandas, which opening a model is spared.
        from survey.samples.spectra_table import read_spectra, spectra_frame

        if scale is not None and not 0 < scale < np.inf:
            raise InputError("scale", f"it cannot be {scale}", "Give what 100 % is stored as, such as 1 or 100.")
        notes = Notes()
        notes.warn(*self.cautions)
        table = read_spectra(spectra_frame(spectra, wavelengths_nm), notes, scale)
        verdicts = predict_samples(self, table.samples(), notes, whole_of=table.path)
        result = sample_table(verdicts, self.classes).set_axis(table.details.index)
        result.attrs["notes"] = notes.texts
        return result

    def with_odds_shifted(self, shift: float) -> Model:
        """The same model, with the log odds of disease raised for every plant."""
        calibration = self.description.calibration
        offsets = np.add(calibration.offsets, shift * self.description.classes.disease_mask)
        changes = {"calibration": Calibration(calibration.slope, tuple(offsets.tolist()))}
        return Model(self.description.model_copy(update=changes), self.graphs, self.source)

    def bind(self, bands: Bands, pixel_size_m: float | None, source: str | PathLike[str]) -> Predictor:
        """The model as it applies to a sensor, or a refusal that names `source`."""
        return Predictor(self, bands, pixel_size_m, source)

    def refuse_other_crop(self, crop: str | None, source: str | PathLike[str]) -> None:
        if crop and self.description.crop not in (None, crop):
            cause = f"the model is for the crop {self.description.crop!r}, and this flight's crop is {crop!r}"
            remedy = f"Train a model on this crop. If these are {self.description.crop}s, give --crop as well."
            raise InputError(source, cause, remedy)

    def rows(self, sample: Sample) -> np.ndarray:
        """What the network takes for a sample that is in the model's own bands."""
        return self.features.rows(sample, self.description.options)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        rows = with_prior(rows, self.graphs.get("prior"))
        if "encoder" in self.graphs:
            rows = run_in_blocks(self.graphs["encoder"], rows)
        scores = run_in_blocks(self.graphs["classifier"], rows)
        if scores.shape != (len(rows), len(self.classes)) or scores.dtype != np.float32:
            raise InputError(self.source, "the model's network does not give a score for each class", _DAMAGED)
        return scores

    def _file_description(self) -> dict[str, Any]:
        return self.description.model_dump(mode="json") | {"format_version": self.format_version}

    def _check_runs(self) -> None:
        """Classify a grey square, so that a file whose parts do not fit is refused now and not in mid-flight."""
        grey = np.full((4, 4, len(self.bands)), 0.2, np.float32)
        sample = Sample(grey, np.ones((4, 4), bool), grey[0, 0], self.bands)
        try:
            rows = self.rows(sample)
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise InputError(self.source, "the model's options are damaged", _DAMAGED) from error
        if not np.isfinite(self.score_rows(rows)).all():
            raise InputError(self.source, "the model's weights are damaged", _DAMAGED)


def _from_json(kind: type[Model], description: str, graphs: dict[str, Graph], source: str) -> Model:
    return kind(kind.description_type.model_validate_json(description), graphs, source)
