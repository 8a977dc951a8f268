"""The keyword options that the public functions share: the keys of flight.toml, as in docs/reference/settings.md."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from survey.core.settings import Crop, Unit

if TYPE_CHECKING:
    import pandas as pd

    from survey.models.model import Model


class Options(TypedDict, total=False):
    """An option that is None is not set. A section of flight.toml is a mapping of its keys.

    `labels` is a file, a table or that section. `healthy`, `disease` and `ignore` are short for the same keys of
    `labels`, and `scale` for that of `reflectance`.
    """

    unit: Unit | None
    cell_size_m: float | None
    crop: Crop | None
    detector: str | Path | None
    plant_size_m: float | None
    fronds: bool | None
    foliage: Literal["colour", "target"] | None
    previous: str | Path | None
    scout: int | None
    workers: int | None
    tile_size: int | None
    scheduler: str | None
    field: str | None
    date: str | datetime.date | None
    imagery: str | Sequence[str] | None
    crs: str | None
    check_pixels: bool | None
    boundary: str | Path | None
    labels: str | Path | pd.DataFrame | Mapping[str, Any] | None
    healthy: str | Sequence[str] | None
    disease: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    scale: float | None
    camera: Mapping[str, Any] | None
    ground: Mapping[str, Any] | None
    reflectance: Mapping[str, Any] | None
    overlaps: Mapping[str, Any] | None
    treatment: Mapping[str, Any] | None


class MappingOptions(Options, total=False):
    """Those of the functions that make maps. The others take a model or a recipe as an argument of its own."""

    model: str | Path | Model | None
    recipe: str | None
    classifier: str | None


class SampleOptions(Options, total=False):
    """Those of the functions that read samples: see docs/reference/samples.md. A column that is not named is found."""

    label_column: str | None
    group_column: str | None
    by: str | Sequence[str] | None
    split_objects: bool | None
