"""The rasters, painted from the stored crown masks and the working scene."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from survey.core.grid import Window
from survey.engine.crops import TilePixels
from survey.engine.screen_colours import ScreenColours
from survey.engine.tile_store import TileStore
from survey.engine.tile_work import mask_window
from survey.engine.working_grid import WorkingScene
from survey.engine.writing.cell_parts import within_cells
from survey.engine.writing.pyramids import Raster
from survey.field.scores import ANOMALY, MODEL, Score
from survey.field.store import PICTURE_NAME
from survey.field.survey import Survey
from survey.outputs.cog import Pixels
from survey.outputs.geotiff import LEVELS, NODATA, Levels, Picture, to_levels


@dataclass(frozen=True, eq=False)
class _TileLevels:
    """`levels` are (bands, labels), or (bands, labels, parts) for cells. `by_pixel` is by label too."""

    tile: Window
    reach: Window
    levels: np.ndarray
    by_pixel: np.ndarray


@dataclass(frozen=True, eq=False)
class _Crowns:
    """Paints each plant's levels on its crown, or the pixels' own where the model judges those."""

    tiles: list[_TileLevels]
    masks: TileStore
    step: int
    verdicts: TileStore
    is_disease: np.ndarray

    def __call__(self, window: Window) -> Pixels | None:
        coarse = window.covered(self.step, self.step)
        canvas = self._on_working_grid(coarse)
        if canvas is None:
            return None
        if self.step > 1:
            canvas = canvas.repeat(self.step, 2).repeat(self.step, 1)[:, *window.within(coarse.scaled(self.step))]
        return [canvas.transpose(1, 2, 0)]

    @cached_property
    def _reaches(self) -> np.ndarray:
        return np.reshape([tile.reach.ranges for tile in self.tiles], (-1, 2, 2))

    def _on_working_grid(self, window: Window) -> np.ndarray | None:
        starts, stops = np.transpose(window.ranges)
        near = np.flatnonzero(((self._reaches[..., 0] < stops) & (self._reaches[..., 1] > starts)).all(axis=1))
        if not len(near):
            return None
        canvas = np.full((len(self.tiles[0].levels), *window.shape), NODATA, np.uint8)
        for tile in (self.tiles[number] for number in near):
            part = tile.reach.intersection(window)
            # Crowns never overlap, and NODATA is the highest level.
            target = canvas[:, *part.within(window)]
            np.minimum(target, self._values(tile, part.within(tile.reach)), out=target)
        return canvas

    def _values(self, tile: _TileLevels, inside: tuple[slice, slice]) -> np.ndarray:
        masks = self.masks.load(tile.tile)
        labels = masks["labels"][inside]
        if tile.levels.ndim == 3:
            return tile.levels[:, labels, masks["parts"][inside]]
        values = tile.levels.take(labels, axis=1)
        if tile.by_pixel.any():
            by_class, on_plant = self.verdicts.load(tile.tile)["pixels"][:, *inside], tile.by_pixel.take(labels)
            disease = np.minimum(by_class[self.is_disease].sum(axis=0, dtype=np.uint16), LEVELS).astype(np.uint8)
            for plane, pixel_levels in zip(values, [disease, *by_class], strict=False):
                np.copyto(plane, pixel_levels, where=on_plant)
        return values


def score_raster(pixels: TilePixels, survey: Survey, score: Score) -> Raster:
    """A model of more than two classes adds a band for each."""
    model = survey.model if score.is_from_model else None
    classes = model.classes if model is not None and len(model.classes) > 2 else ()
    values = np.array([score.values(survey.plants), *(survey.plants.get(f"p_{name}", ()) for name in classes)], float)
    top = score.top or float(np.ceil(values.max(initial=1.0)))
    by_model = (survey.plants["judged_by"] == MODEL).to_numpy(bool)
    pixel_model = model if model is not None and model.reads == "pixels" else None
    finer = within_cells(pixels, values, by_model, top) if score is not ANOMALY and pixel_model is None else None

    # The added column is what NO_PLANT, which is -1, picks.
    levels = np.column_stack([to_levels(values, top), np.full(len(values), NODATA, np.uint8)])
    by_pixel = np.append(by_model & (pixel_model is not None), False)
    masks, tiles = pixels.job.masks, []
    for tile, rows in pixels.rows_by_tile.items():
        by_label = np.append(-1, rows)
        own_levels = levels[:, by_label] if finer is None else finer(tile)
        tiles.append(_TileLevels(tile, mask_window(masks.load(tile)), own_levels, by_pixel[by_label]))
    verdicts = masks if pixel_model is None else pixels.verdict_store(pixel_model)
    is_disease = np.isin(model.classes, model.disease_classes) if model is not None else np.zeros(0, bool)
    paint = _Crowns(tiles, masks, pixels.job.working.step, verdicts, is_disease)
    return Raster(f"{score.column}.tif", survey.units.grid, Levels((score.title.lower(), *classes), top), paint)


def true_colour(pixels: TilePixels) -> Raster:
    working = pixels.job.working
    return Raster(PICTURE_NAME, working.grid, Picture(), partial(_colours, working, pixels.screen_colours))


def _colours(working: WorkingScene, colours: ScreenColours, window: Window) -> Pixels | None:
    if working.is_empty(window):
        return None
    patch = working.read(window, working.bands.colour[::-1])
    return [colours.of(patch), patch.valid] if patch.valid.any() else None
