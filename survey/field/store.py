"""What an output folder remembers of its field, for the next run.

`field.npz` holds JSON and plain arrays, never a pickle. docs/architecture.md describes it.
"""

from __future__ import annotations

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import geopandas as gpd
import numpy as np
import pandas as pd

from survey.core.batches import parts
from survey.core.errors import InputError, require_version
from survey.core.grid import LONLAT
from survey.core.units import WHOLE_FLIGHT, ByPlant
from survey.features.appearance import unknown_traits
from survey.features.standing import GROUND_BANDS
from survey.field.identity.ids import PLANT_ID
from survey.field.labels.table import label_rows
from survey.formats.vectors import read_vectors
from survey.models.baseline import HealthyLook
from survey.models.model import Model

STATE_NAME = "field.npz"
FORMAT_VERSION = 2
MODEL_NAME = "model.survey"
# The field's model where a run only hands it on: it was given with --model, or it doesn't suit the flight.
CARRIED_MODEL_NAME = "field_model.survey"
PICTURE_NAME = "true_colour.tif"
EARLIER_PICTURE_NAME = "true_colour_before.tif"


@dataclass(frozen=True)
class FlightFacts:
    """One flight of a field. `sensor` is a code for its bands, and `surveyed` WKT in longitude and latitude."""

    name: str
    date: str
    field: str | None
    imagery: str
    sensor: str
    surveyed: str = "POLYGON EMPTY"

    @property
    def key(self) -> str:
        """The same for every run of one flight, under any name."""
        return f"{self.imagery} {self.date}"

    @property
    def when(self) -> str:
        """What a plant's history calls this flight."""
        return self.date or self.name.replace(";", ",")


@dataclass(frozen=True, eq=False)
class KeptModel:
    """One of the field's models, or the file that holds it, and its name in an output folder.

    sensor, flight: the camera that it is kept for, and the key of the flight with which it came.
    is_trained: that flight's run made it, and was not given it.
    """

    name: str
    model: Model | Path
    sensor: str = ""
    flight: str = ""
    is_trained: bool = False


@dataclass(frozen=True, eq=False)
class KeptBoundary:
    """The blocks as GeoJSON in longitude and latitude, the key of the flight that brought them, and its plots."""

    geojson: str
    flight: str
    plots: str | None = None


@dataclass(frozen=True, eq=False)
class EarlierPicture:
    """The name, date and true-colour file of the flight before. Each output keeps a copy, for its own reruns.

    ties: (n, 4) the longitude and latitude of places in this flight's mosaic, then of the same places in that one.
    """

    name: str
    date: str
    path: Path
    ties: np.ndarray


@dataclass(frozen=True, eq=False)
class LayerEdits:
    """The ids that the user has deleted from a plants layer, and the plants drawn in it."""

    deleted: pd.Series
    drawn: gpd.GeoDataFrame


def correction_rows(count: int = 0, **values: object) -> pd.DataFrame:
    """New rows of the table that `survey.field.corrections` describes."""
    texts = dict.fromkeys(("action", "shape", "plant_id", "source", "given_in"), "")
    return pd.DataFrame(texts | {"reach_m": np.nan} | values, pd.RangeIndex(count)).astype(dict.fromkeys(texts, str))


@dataclass(frozen=True, eq=False)
class FieldState:
    """A field as one run left it.

    flights: the name of each flight whose labels and corrections it holds, by key.
    plants: every plant known in the field: that flight's first, then those that are `is_absent`.
    spectra: (plants, bands) crown means of that flight's plants.
    traits, ground: the rest of their `Appearance`. Version 1 has none, and they are then unknown.
    labels: every label ever given; see labels/table.py.
    walking_lists: every stop ever issued: `given_id` as printed, today's `plant_id`, `reason` and `sheet`.
    former_ids: today's id for each other one that a plant has had, where two outputs were joined.
    models: one for each camera, that flight's first.
    block_history: each block's figures on each flight; see totals/progress.py. Version 1 has none.
    healthy_before: how healthy plants last looked, if that flight's typical plants may have been sick.
    folder: where it was read from.
    edited: the labels in each file of that folder that the user has changed since, by the file's name.
    layer_edits: the plants deleted and drawn in each of those that is a layer.
    """

    flight: FlightFacts
    flights: dict[str, str]
    plants: pd.DataFrame
    spectra: np.ndarray
    traits: ByPlant
    ground: np.ndarray
    labels: pd.DataFrame
    walking_lists: pd.DataFrame
    former_ids: dict[str, str] = field(default_factory=dict)
    corrections: pd.DataFrame = field(default_factory=correction_rows)
    models: tuple[KeptModel, ...] = ()
    boundary: KeptBoundary | None = None
    block_history: pd.DataFrame = field(default_factory=pd.DataFrame)
    healthy_before: HealthyLook | None = None
    earlier_picture: EarlierPicture | None = None
    folder: Path = Path()
    edited: dict[str, gpd.GeoDataFrame] = field(default_factory=dict)
    layer_edits: dict[str, LayerEdits] = field(default_factory=dict)

    @property
    def holds_work(self) -> bool:
        """Whether it has anything that a first run of its flight would not make again."""
        return any((len(self.labels), len(self.corrections), self.models, self.edited, len(self.flights) > 1))

    @property
    def holds_plants(self) -> bool:
        """And not plots or cells."""
        return all(PLANT_ID.fullmatch(name) for name in self.plants["plant_id"][:20])

    @property
    def present_plants(self) -> pd.DataFrame:
        """Those of its flight, in the order of `spectra`."""
        return self.plants[~self.plants["is_absent"]]

    def redated(self, facts: FlightFacts) -> FieldState:
        """As if its flight had always had the date in `facts`. The old key stays known: copies under it are stale."""
        keys = {self.flight.key: facts.key}
        return replace(
            self,
            flight=replace(self.flight, date=facts.date),
            flights=self.flights | {facts.key: facts.name},
            labels=self.labels.replace({"flight": keys, "given_in": keys}),
            corrections=self.corrections.replace({"given_in": keys}),
            models=tuple(replace(model, flight=keys.get(model.flight, model.flight)) for model in self.models),
        )


def load_facts(folder: Path) -> FlightFacts | None:
    """Which flight a folder holds, without reading its plants."""
    if not (folder / STATE_NAME).is_file():
        return None
    with _opened(folder) as (header, _):
        return FlightFacts(**header["flight"])


def load_field(folder: Path) -> FieldState | None:
    """None where no run has finished in the folder."""
    if not (folder / STATE_NAME).is_file():
        return None
    with _opened(folder) as (header, archive):
        labels = _read_table(archive, "labels").rename(columns={"is_local": "typed_in_output"})
        labels["saved_at"] = labels.get("saved_at", "")
        labels["spectrum"] = _read_arrays(archive, "label_spectra")
        facts, spectra = FlightFacts(**header["flight"]), archive["spectra"]
        plants, walking_lists = _read_table(archive, "plants"), _read_table(archive, "issued")
        if header["format_version"] == 1:
            traits, ground = unknown_traits(len(spectra)), np.zeros(len(GROUND_BANDS))
            return _upgraded(
                FieldState(facts, {}, plants, spectra, traits, ground, labels, walking_lists, folder=folder)
            )
        models = [KeptModel(model=folder / Path(kept["name"]).name, **kept) for kept in header["models"]]
        return FieldState(
            flight=facts,
            flights=header["flights"],
            plants=plants,
            spectra=spectra,
            traits=archive["traits"],
            ground=archive["ground"],
            labels=labels.assign(standing=_read_arrays(archive, "label_standings")),
            walking_lists=walking_lists,
            former_ids=json.loads(archive["former_ids"].tobytes()),
            corrections=_read_table(archive, "corrections"),
            # Deleting its file is how a user withdraws a model.
            models=tuple(kept for kept in models if Path(str(kept.model)).is_file()),
            block_history=_read_table(archive, "blocks") if "blocks.block" in archive else pd.DataFrame(),
            boundary=KeptBoundary(**json.loads(archive["boundary"].tobytes())) if "boundary" in archive else None,
            healthy_before=HealthyLook(**header["healthy_before"]) if "healthy_before" in header else None,
            earlier_picture=_read_earlier_picture(folder, header, archive),
            folder=folder,
        )


def save_field(state: FieldState, folder: Path) -> None:
    models = []
    for kept in state.models:
        content = kept.model.read_bytes() if isinstance(kept.model, Path) else kept.model.to_bytes()
        (folder / kept.name).write_bytes(content)
        models.append({"name": kept.name, "sensor": kept.sensor, "flight": kept.flight, "is_trained": kept.is_trained})
    header: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "flight": asdict(state.flight),
        "flights": state.flights,
    }
    if state.healthy_before is not None:
        header["healthy_before"] = state.healthy_before.model_dump()
    if state.earlier_picture is not None:
        header["earlier_picture"] = {"name": state.earlier_picture.name, "date": state.earlier_picture.date}
        shutil.copyfile(state.earlier_picture.path, folder / EARLIER_PICTURE_NAME)
    # As `np.savez` would, but with no more than one array in memory at a time.
    with zipfile.ZipFile(folder / STATE_NAME, "w") as archive:
        for name, values in _arrays(state, header | {"models": models}):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                _write_array(values, file)


def _arrays(state: FieldState, header: dict[str, Any]) -> Iterator[tuple[str, ByPlant]]:
    yield "header", _json_bytes(header)
    yield "spectra", np.asarray(state.spectra, np.float32)
    yield "traits", state.traits
    yield "ground", state.ground
    yield "former_ids", _json_bytes(state.former_ids)
    if state.earlier_picture is not None:
        yield "earlier_ties", state.earlier_picture.ties
    if state.boundary is not None:
        yield "boundary", _json_bytes(asdict(state.boundary))
    for name, column in (("label_spectra", "spectrum"), ("label_standings", "standing")):
        cells = state.labels[column].tolist()
        yield f"{name}.values", np.concatenate([[], *cells]).astype(np.float32)
        yield f"{name}.stops", np.cumsum([len(cell) for cell in cells], dtype=np.int64)
    labels = state.labels.drop(columns=["spectrum", "standing"]).rename(columns={"typed_in_output": "is_local"})
    tables = {"plants": state.plants, "labels": labels, "issued": state.walking_lists, "corrections": state.corrections}
    tables["blocks"] = state.block_history
    for name, table in tables.items():
        for column, values in table.items():
            is_number = values.dtype.kind in "fib"
            yield f"{name}.{column}", values.to_numpy() if is_number else _json_bytes(values.tolist())


def _write_array(values: ByPlant, file: IO[bytes]) -> None:
    no_rows = values[:0]
    assert not no_rows.dtype.hasobject
    layout = {"descr": no_rows.dtype.str, "fortran_order": False, "shape": (len(values), *no_rows.shape[1:])}
    np.lib.format.write_array_header_1_0(file, layout)
    for part in parts(values):
        file.write(values[part].tobytes())


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[dict[str, Any], np.lib.npyio.NpzFile]]:
    path = folder / STATE_NAME
    try:
        with np.load(path, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            require_version(path, header["format_version"], FORMAT_VERSION)
            yield header, archive
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        remedy = "Restore it from a backup. Or move it away and run that flight again; label_log.csv lists its labels."
        raise InputError(path, "the field's history is damaged", remedy) from error


def _upgraded(state: FieldState) -> FieldState:
    """From version 1, where a flight's key ended in its name and the field had one model."""
    facts, folder, labels = state.flight, state.folder, state.labels
    pieces = [key.split(" ", 2) for key in labels["flight"]]
    keys = pd.Series([f"{imagery} {date}" for imagery, date, _ in pieces], labels.index, str)
    names = dict(zip(keys, (name for *_, name in pieces), strict=True)) | {facts.key: facts.name}
    labels = labels.assign(flight=keys, given_in=keys, standing=label_rows(len(labels))["standing"])
    models = []
    if (folder / MODEL_NAME).is_file():
        is_trained_here = (folder / MODEL_NAME).with_suffix(".html").is_file()
        flight = facts.key if is_trained_here else ""
        models.append(KeptModel(MODEL_NAME, folder / MODEL_NAME, facts.sensor, flight, is_trained_here))
    elif (folder / CARRIED_MODEL_NAME).is_file():
        has_mapped = state.present_plants["disease_probability"].notna().any()
        models.append(KeptModel(CARRIED_MODEL_NAME, folder / CARRIED_MODEL_NAME, facts.sensor if has_mapped else ""))
    boundary = _boundary_of_version_1(folder)
    return replace(state, flights=names, labels=labels, models=tuple(models), boundary=boundary)


def _boundary_of_version_1(folder: Path) -> KeptBoundary | None:
    """It kept the blocks only as a map."""
    try:
        blocks = read_vectors(folder / "survey.gpkg", "blocks")[["block", "geometry"]]
    except (InputError, KeyError):
        return None
    return None if list(blocks["block"]) == [WHOLE_FLIGHT] else KeptBoundary(blocks.to_crs(LONLAT).to_json(), "")


def _read_earlier_picture(folder: Path, header: dict[str, Any], archive: np.lib.npyio.NpzFile) -> EarlierPicture | None:
    path = folder / EARLIER_PICTURE_NAME
    if "earlier_picture" not in header or not path.is_file():
        return None
    return EarlierPicture(**header["earlier_picture"], path=path, ties=archive["earlier_ties"])


def _read_table(archive: np.lib.npyio.NpzFile, name: str) -> pd.DataFrame:
    prefix = f"{name}."
    keys = [key for key in archive.files if key.startswith(prefix)]
    if not keys:
        raise KeyError(name)
    return pd.DataFrame({key.removeprefix(prefix): _read_column(archive[key]) for key in keys}, copy=False)


def _read_arrays(archive: np.lib.npyio.NpzFile, name: str) -> pd.Series:
    return pd.Series(np.split(archive[f"{name}.values"], archive[f"{name}.stops"])[:-1], dtype=object)


def _read_column(stored: np.ndarray) -> Any:
    if stored.dtype != np.uint8:
        return stored
    # Most texts repeat, and half a million copies of each would fill the memory.
    codes, texts = pd.factorize(np.array(json.loads(stored.tobytes()), object))
    return pd.array(texts[codes], str)


def _json_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), np.uint8)
