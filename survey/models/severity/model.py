"""A model that gives each sample a severity and an interval. It is a `Model` with one output, which is no class."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import BaseModel, Field

from survey.core.bands import Bands
from survey.core.severity import SEVERITY, SEVERITY_COLUMNS
from survey.models.model import Description, Interval, Model
from survey.models.predictor import Predictor
from survey.models.recipes.base import Recipe
from survey.models.severity.features import load_features
from survey.models.severity.scale import Scale
from survey.models.target import Classes
from survey.models.validation.probability import Calibration

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class _Unchanged(Calibration):
    """The network's output is a reading, which the model's `Scale` turns into a severity."""

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return scores


class _Scores(BaseModel):
    rmse: Interval
    spearman: Interval | None
    concordance: Interval


class _Validation(BaseModel):
    """The part of a validation that maps and reports rely on."""

    samples: int
    better_than_chance: bool
    verdict: str
    scores: _Scores
    notes: list[str]


class SeverityDescription(Description):
    """healthy_spectrum: the median log spectrum of the lowest scores, if those plants were outdoors and well."""

    target: Literal["severity"] = "severity"
    recipe: Literal["spectrum", "colours", "foliage", "spots"]
    scale: Scale
    healthy_spectrum: list[float] | None = None
    classes: Classes = Field(default=Classes((SEVERITY,), (), ()), exclude=True)
    calibration: _Unchanged = Field(default=_Unchanged(1.0, (0.0,)), exclude=True)

    def target_agrees(self) -> bool:
        _Validation.model_validate(self.validation, strict=True)
        if self.healthy_spectrum is not None and len(self.healthy_spectrum) != len(self.bands):
            return False
        return self.classes == Classes((SEVERITY,), (), ())


class SeverityModel(Model):
    """Its verdicts are `severity`, the 90 % interval `severity_low` to `severity_high`, and `unfamiliar`."""

    description: SeverityDescription
    description_type = SeverityDescription
    format_version = 2

    @property
    def scale(self) -> Scale:
        return self.description.scale

    @property
    def rmse(self) -> float:
        return self.validation["scores"]["rmse"]["value"]

    @property
    def features(self) -> Recipe:
        return load_features(self.recipe)

    def bind(self, bands: Bands, pixel_size_m: float | None, source: str | PathLike[str]) -> Predictor:
        return _SeverityPredictor(self, bands, pixel_size_m, source)


class _SeverityPredictor(Predictor):
    model: SeverityModel

    def verdicts(self, probabilities: np.ndarray, mean_spectra: np.ndarray) -> pd.DataFrame:
        import pandas as pd

        table = pd.DataFrame(self.model.scale.with_interval(probabilities[:, 0]).T, columns=list(SEVERITY_COLUMNS))
        return table.assign(unfamiliar=self.unfamiliar(mean_spectra))
