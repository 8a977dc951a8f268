"""A run's results, read back from its output folder a part at a time."""

import datetime
import re
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from survey.core.errors import InputError, require_utf8
from survey.core.grid import LONLAT
from survey.core.notes import reworded
from survey.core.shapes import repaired
from survey.core.stamps import stamp
from survey.core.units import WHOLE_FLIGHT
from survey.field.scores import ANOMALY, PROBABILITY, Score
from survey.formats.vectors import read_vectors
from survey.outputs.exports.marked_plants import Mark, marks_of
from survey.outputs.geopackage.writer import GEOPACKAGE_NAME
from survey.outputs.publish import RECORD, read_record
from survey.outputs.title import flight_title

RUN_AGAIN = "Run the flight again, or use a whole copy of its output folder."
# Besides the id and the score. An older output lacks some, and cells have no rows.
_COLUMNS = ("block", "row", "place", "lon", "lat", "label", "label_seen", "anomaly_reason", "scout_reason")
_LONGEST_NAME = 40


@dataclass(frozen=True, eq=False)
class Mapped:
    """`geopackage` is a copy of the folder's, since SQLite writes beside a file even to read it."""

    folder: Path
    record: dict[str, Any]
    geopackage: Path

    @property
    def name(self) -> str:
        return flight_title(self.record["flight"], self.record["settings"].get("field"), PurePath(self.flight_path))

    @property
    def flight_path(self) -> str:
        return self.record["inputs"]["path"]

    @property
    def unit(self) -> str:
        return self.record.get("unit", "plant")

    @property
    def count(self) -> int:
        return self.record["counts"][self.layer]

    @property
    def layer(self) -> str:
        return f"{self.unit}s"

    @property
    def size_m(self) -> float:
        """The width of a plant or cell. For plots, a metre."""
        return self.record.get("plant_size_m") or self.record.get("cell_size_m") or 1.0

    @property
    def stem(self) -> str:
        """For the names of files: the flight, and its date."""
        name, date = plain_name(self.name) or "flight", self.record["date"]
        if _letters(name) != _letters(self.name):
            # Or another flight's files could get the same names, and replace these on a memory card.
            name += f"_{stamp(self.name)[:6]}"
        return name if date is None or date in name else f"{name}_{date}"

    @cached_property
    def origin(self) -> str:
        """By this a copy is told from the export of a later run."""
        flown = f"Flown on {self.record['date']}. " if self.record["date"] else ""
        return f"{flown}Exported on {datetime.datetime.now():%Y-%m-%d at %H:%M}, from {self.record['run_id']}."

    @property
    def cautions(self) -> list[str]:
        """How far to trust the map."""
        if self.record["recipe"] is None:
            verdict = "There is no disease model. An unusual plant need not be diseased."
        else:
            verdict = f"The model: {self.record.get('trust') or 'see the report for how far to trust it.'}"
        return [*(f"WARNING: {warning}" for warning in self.record.get("warnings", ())), reworded(verdict, self.unit)]

    @cached_property
    def score(self) -> Score:
        if "score" in self.record:
            return Score(**self.record["score"])
        return ANOMALY if self.record["recipe"] is None else PROBABILITY

    @cached_property
    def columns(self) -> list[str]:
        with self._reading():
            return list(pyogrio.read_info(self.geopackage, self.layer)["fields"])

    @cached_property
    def marks(self) -> list[Mark]:
        return marks_of(self.score, self.columns, self.unit)

    @cached_property
    def blocks(self) -> gpd.GeoDataFrame:
        """Those that were flown."""
        blocks = self.read("blocks", where="flown_ha > 0")
        if blocks.empty:
            raise InputError(self.folder, "none of its blocks was flown", "Check the flight's boundary, and run again.")
        return blocks.set_geometry(repaired(blocks.geometry.to_numpy()), crs=blocks.crs)

    @property
    def has_boundary(self) -> bool:
        return self.blocks["block"].tolist() != [WHOLE_FLIGHT]

    @cached_property
    def marked(self) -> pd.DataFrame:
        """The plants that have a `mark`, a place in `marks`, the most urgent first. The index is the layer's own."""
        conditions = " ".join(f"WHEN {mark.condition} THEN {rank}" for rank, mark in enumerate(self.marks))
        columns = ", ".join(f'"{name}"' for name in _COLUMNS if name in self.columns)
        select = f'fid + 0 AS key, {self.unit}_id AS id, "{self.score.column}" AS score, {columns}'
        # A plant that has been drawn in QGIS has no figures until the next run.
        query = f"SELECT {select}, CASE {conditions} END AS mark FROM {self.layer} WHERE mark >= 0 AND lon IS NOT NULL"
        with self._reading():
            table = pyogrio.read_dataframe(self.geopackage, sql=query, read_geometry=False)
        table = table.set_index("key").reindex(columns=["id", "score", "mark", *_COLUMNS])
        return table.sort_values(["mark", "score"], ascending=[True, False], kind="stable")

    @cached_property
    def row_starts(self) -> pd.DataFrame:
        """The `row`, `lon` and `lat` of the first plant of each row."""
        if "row" not in self.columns:
            return pd.DataFrame(columns=["row", "lon", "lat"])
        query = f'SELECT "row", lon, lat, min(place) FROM {self.layer} WHERE "row" > 0 GROUP BY block, "row"'
        with self._reading():
            return pyogrio.read_dataframe(self.geopackage, sql=query, read_geometry=False)

    def outlines(self, plants: pd.DataFrame, crs: str) -> np.ndarray:
        """Of rows of `marked`."""
        if plants.empty:
            return np.empty(0, object)
        return self.read(self.layer, columns=[], fids=plants.index.tolist()).to_crs(crs).geometry.to_numpy()

    def treatments(self) -> Iterator[tuple[dict[str, Any], gpd.GeoDataFrame]]:
        """Each prescription's entry in run.json, and the zones of its shapefile that have a rate."""
        for plan in self.record["counts"].get("treatment", ()):
            path = self.folder / Path(plan["file"]).name
            zones = read_vectors(path)
            if not pd.api.types.is_numeric_dtype(zones.get("rate")):
                raise InputError(path, "it has no column of numbers named `rate`", RUN_AGAIN)
            yield plan, zones[(zones["rate"] > 0) & zones.geometry.notna()].to_crs(LONLAT)

    def read(self, layer: str, **options: Any) -> gpd.GeoDataFrame:
        with self._reading():
            return pyogrio.read_dataframe(self.geopackage, layer=layer, **options)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (DataSourceError, DataLayerError, ValueError) as error:
            cause = f"it is damaged ({str(error).replace(str(self.geopackage), GEOPACKAGE_NAME)[:200]})"
            raise InputError(self.folder / GEOPACKAGE_NAME, cause, RUN_AGAIN) from None


def read_mapped(folder: Path, scratch: Path) -> Mapped:
    require_utf8(folder)
    record = read_record(folder) if folder.is_dir() else None
    if record is None:
        remedy = "Give the folder that `survey run` wrote. In the output of a batch, give one flight's folder."
        raise InputError(folder, f"it is not an output folder: it has no {RECORD} of survey's", remedy)
    source = folder / GEOPACKAGE_NAME
    if not source.is_file():
        raise InputError(source, "it is missing", RUN_AGAIN)
    # Edits that QGIS has saved stay in the second file for as long as it has the first open.
    for path in filter(Path.is_file, (source, folder / f"{GEOPACKAGE_NAME}-wal")):
        shutil.copyfile(path, scratch / path.name)
    return Mapped(folder, record, scratch / GEOPACKAGE_NAME)


def plain_name(text: str) -> str:
    """As much of a name as every memory card and display takes. It may be empty."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9-]+", "_", letters)[:_LONGEST_NAME].strip("_-")


def _letters(text: str) -> list[str]:
    """Its letters and digits, without accents."""
    return [character for character in unicodedata.normalize("NFKD", text) if character.isalnum()]
