"""The settings of a run. docs/reference/settings.md describes each."""

import datetime
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, runtime_checkable

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    NonNegativeFloat,
    PlainSerializer,
    PositiveFloat,
    model_validator,
)

Crop = Literal["palm", "tree", "row"]
Unit = Literal["plant", "plot", "cell"]


@runtime_checkable
class LoadedModel(Protocol):
    """A `Model`, which this layer cannot import."""

    def to_bytes(self) -> bytes: ...

    def save(self, path: str | Path) -> None: ...


if TYPE_CHECKING:
    from pandas import DataFrame
else:

    @runtime_checkable
    class DataFrame(Protocol):
        """Known by its methods, since pandas is slow to import."""

        def to_csv(self) -> str: ...

        def itertuples(self) -> Any: ...


def _path_or_digest(value: Path | LoadedModel | DataFrame | None) -> str | None:
    """What stands for a value in run.json and in cache keys."""
    if value is None:
        return None
    if isinstance(value, Path):
        return str(value)
    content = value.to_bytes() if isinstance(value, LoadedModel) else value.to_csv().encode()
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


ModelSource = Annotated[Path | InstanceOf[LoadedModel] | None, PlainSerializer(_path_or_digest)]
TableSource = Annotated[Path | InstanceOf[DataFrame] | None, PlainSerializer(_path_or_digest)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _unclaimed_placeholders(labels: dict[str, Any]) -> tuple[str, ...]:
    """What scouts write for no label, unless the settings give it a meaning, as `-` for a negative test."""
    claimed = {name.strip().lower() for key in ("healthy", "disease") for name in labels.get(key) or ()}
    return tuple(name for name in ("n/a", "na", "#n/a", "-", "?", "not visited", "not found") if name not in claimed)


class LabelSettings(Section):
    file: TableSource = None
    healthy: tuple[str, ...] = ("healthy",)
    disease: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = Field(default_factory=_unclaimed_placeholders)
    current_days: int = Field(default=180, ge=0)
    shift_m: tuple[float, float] | None = None


class CameraSettings(Section):
    fov_deg: float | None = Field(default=None, gt=0, lt=180)
    first_column: Literal["left", "right"] = "left"
    roll_positive: Literal["right-wing-up", "right-wing-down"] | None = None
    pitch_positive: Literal["nose-up", "nose-down"] | None = None
    angle_unit: Literal["degrees", "radians"] | None = None
    height_datum: Literal["sea-level", "ellipsoid"] | None = None
    boresight_deg: tuple[float, float, float] | None = None
    lever_arm_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    time_offset_s: float = 0.0
    gain_unit: Literal["dB", "factor"] | None = None


class GroundSettings(Section):
    elevation_m: float | None = None
    dem: Path | None = None
    pixel_size_m: float | None = Field(default=None, ge=0.0005, le=100)


class ReflectanceSettings(Section):
    white: float | None = Field(default=None, gt=0, le=1)
    scale: float | None = Field(default=None, gt=0)
    wavelengths_nm: tuple[float, ...] | None = None
    saturation: float | None = Field(default=None, gt=0)
    # The keys that only the folders above a flight give. They serve many flights, so a mosaic's own word wins.
    _shared: frozenset[str] = frozenset()

    def is_shared(self, key: str) -> bool:
        return key in self._shared

    def share(self, keys: Iterable[str]) -> None:
        self._shared = frozenset(keys)


class OverlapSettings(Section):
    align: bool = True
    level: bool = True
    search_m: float = Field(default=4.0, gt=0, le=50)


class TreatmentSettings(Section):
    disease: str | None = None
    threshold: float = Field(default=0.5, gt=0, le=1)
    buffer_m: float | None = Field(default=None, ge=0)
    machine_width_m: float | None = Field(default=None, ge=0, le=100)
    rate: float = Field(default=1.0, gt=0)
    severity_threshold: float | None = Field(default=None, gt=0, le=100)
    severity_rates: tuple[tuple[NonNegativeFloat, PositiveFloat], ...] = Field(default=(), max_length=10)

    @model_validator(mode="after")
    def _has_one_rate_for_each_severity(self) -> "TreatmentSettings":
        if self.severity_rates and self.severity_threshold is not None:
            raise ValueError("give severity_threshold or severity_rates, not both")
        if len(dict(self.severity_rates)) < len(self.severity_rates):
            raise ValueError("severity_rates has two rates for one severity")
        return self

    @property
    def is_rate_chosen(self) -> bool:
        """The default rate only marks the ground to treat. It is no dose."""
        return "rate" in self.model_fields_set or bool(self.severity_rates)

    @property
    def severity_steps(self) -> list[tuple[float, float]]:
        """The severity at which each rate starts, and that rate, from the mildest up."""
        if self.severity_threshold is None:
            return sorted(self.severity_rates)
        return [(self.severity_threshold, self.rate)]


class Settings(Section):
    out: Path | None = None
    model: ModelSource = None
    recipe: str = "auto"
    classifier: str | None = None
    unit: Unit | None = None
    cell_size_m: float | None = Field(default=None, ge=0.05, le=1000)
    crop: Crop | None = None
    detector: Path | None = None
    plant_size_m: float | None = Field(default=None, gt=0, le=50)
    fronds: bool = True
    foliage: Literal["colour", "target"] = "colour"
    previous: Path | None = None
    scout: int = Field(default=60, ge=0)
    workers: int | None = Field(default=None, ge=1, le=1024)
    tile_size: int | None = Field(default=None, ge=16)
    scheduler: str | None = None
    field: str | None = None
    date: datetime.date | None = None
    imagery: tuple[str, ...] | None = None
    crs: str | None = None
    check_pixels: bool = True
    boundary: Path | None = None
    labels: LabelSettings = LabelSettings()
    camera: CameraSettings = CameraSettings()
    ground: GroundSettings = GroundSettings()
    reflectance: ReflectanceSettings = ReflectanceSettings()
    overlaps: OverlapSettings = OverlapSettings()
    treatment: TreatmentSettings = TreatmentSettings()

    @property
    def input_files(self) -> list[Path]:
        """The files that the settings name as inputs."""
        named = (self.model, self.detector, self.labels.file, self.ground.dem, self.boundary)
        return [path for path in named if isinstance(path, Path)]
