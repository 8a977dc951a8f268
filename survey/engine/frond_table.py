"""The fronds of a measured flight, a few palms at a time: a large flight has millions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from survey.core.bands import Bands
from survey.core.grid import Window
from survey.core.rings import Rings
from survey.engine.crops import NO_PLANT, TilePixels
from survey.engine.tile_store import Arrays, TileStore
from survey.engine.tile_work import CrownJob
from survey.features.indices import indices
from survey.field.scores import PROBABILITY
from survey.field.survey import Survey
from survey.models.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Palms:
    """Some rows of the plant table. For each tile that holds any: which of these rows, and their places in it."""

    table: pd.DataFrame
    spectra: np.ndarray
    by_tile: dict[Window, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class FrondSource:
    """`verdicts` holds the fronds' own probabilities, where the model judges pixels."""

    store: TileStore
    bands: Bands
    predictor: Predictor | None
    verdicts: TileStore | None

    @staticmethod
    def of(pixels: TilePixels, survey: Survey) -> FrondSource | None:
        units, model = survey.units, survey.model
        if pixels.job.fronds is None or not units.frond_count:
            return None
        predictor = None if model is None else model.bind(units.bands, units.pixel_size_m, survey.name)
        verdicts = pixels.verdict_store(model) if model is not None and model.reads == "pixels" else None
        return FrondSource(pixels.job.fronds, units.bands, predictor, verdicts)

    def table(self, palms: Palms) -> tuple[pd.DataFrame, Rings]:
        """With the outlines, in the order of the palms, whatever the tile size."""
        parts, outlines = zip(*(self._of_tile(palms, tile) for tile in palms.by_tile), strict=True)
        fronds = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.lexsort((fronds["frond_id"], fronds["palm"]))
        fronds = {name: values[order] for name, values in fronds.items()}
        palm, spectra = fronds.pop("palm"), fronds.pop("spectra")
        own = self._own_probability(fronds.pop("by_pixels", None), spectra, palms.table.iloc[palm], palms.spectra[palm])
        fronds[PROBABILITY.column] = np.where(np.isnan(own), PROBABILITY.values(palms.table)[palm], own)
        columns = {"plant_id": palms.table["plant_id"].array[palm]} | fronds | indices(spectra, self.bands)
        return pd.DataFrame(columns), Rings.joined(outlines)[order]

    def _of_tile(self, palms: Palms, tile: Window) -> tuple[Arrays, Rings]:
        stored, (rows, places) = self.store.load(tile), palms.by_tile[tile]
        chosen = np.flatnonzero(np.isin(stored["plant"], places))
        fronds = {name: stored[name][chosen] for name in ("frond_id", "azimuth_deg", "length_m")}
        fronds["palm"] = rows[np.searchsorted(places, stored["plant"][chosen])]
        fronds["spectra"] = np.nan_to_num(stored["spectra"][chosen])
        if self.verdicts is not None:
            fronds["by_pixels"] = self.verdicts.load(tile)["fronds"][chosen]
        return fronds, Rings(stored["points"], stored["point_starts"])[chosen]

    def _own_probability(
        self, by_pixels: np.ndarray | None, spectra: np.ndarray, palms: pd.DataFrame, palm_spectra: np.ndarray
    ) -> np.ndarray:
        """NaN without a model, and where the recipe judges only whole crowns."""
        predictor = self.predictor
        if predictor is not None and predictor.model.judges_spectra:
            of_palms = palms[[f"p_{name}" for name in predictor.model.classes]].to_numpy(float)
            return predictor.disease_probability(predictor.predict_parts(spectra, palm_spectra, of_palms))
        if predictor is not None and by_pixels is not None:
            return predictor.disease_probability(by_pixels)
        return np.full(len(spectra), np.nan)


def count_fronds(job: CrownJob, rows_by_tile: dict[Window, np.ndarray]) -> int:
    if job.fronds is None:
        return 0
    return sum(int((rows[job.fronds.load(tile)["plant"]] != NO_PLANT).sum()) for tile, rows in rows_by_tile.items())


def palms_in_parts(pixels: TilePixels, survey: Survey, size: int) -> Iterator[Palms]:
    classes = () if survey.model is None else survey.model.classes
    table = survey.plants[["plant_id", PROBABILITY.column, *(f"p_{name}" for name in classes)]]
    tiles = list(pixels.rows_by_tile)
    tile_of_row, place_of_row = np.zeros((2, len(table)), np.int32)
    for number, rows in enumerate(pixels.rows_by_tile.values()):
        places = np.flatnonzero(rows != NO_PLANT)
        tile_of_row[rows[places]], place_of_row[rows[places]] = number, places
    for start in range(0, len(table), size):
        part, by_tile = slice(start, start + size), {}
        for number in np.unique(tile_of_row[part]):
            rows = np.flatnonzero(tile_of_row[part] == number)
            rows = rows[np.argsort(place_of_row[part][rows])]
            by_tile[tiles[number]] = rows, place_of_row[part][rows]
        yield Palms(table.iloc[part], survey.units.spectra[part], by_tile)
