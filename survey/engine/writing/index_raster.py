"""The main vegetation index as a raster, over plants and open ground alike."""

from functools import partial

import numpy as np

from survey.core.grid import Window
from survey.engine.working_grid import Overview, WorkingScene
from survey.engine.writing.pyramids import Raster
from survey.features.indices import main_index, main_index_image
from survey.outputs.cog import Pixels
from survey.outputs.geotiff import NODATA, Levels, to_levels
from survey.scene.base import read_reduced

# About this many across a plant. An index of finer pixels is mostly noise, which is slow to compress.
PIXELS_ACROSS = 20
# A larger working grid is at least halved, whatever the size of its plants.
_SMALL_GRID_PIXELS = 1_000_000
_USUAL_PERCENTILES = (2, 98)
_SAMPLE_STRIDE = 5
_LEAST_RANGE = 0.05
# The floats of a whole block would take 100 MB.
_PAINTED_PIXELS = 512


def index_raster(working: WorkingScene, plant_size_m: float) -> Raster:
    least_step = 1 if working.grid.height * working.grid.width <= _SMALL_GRID_PIXELS else 2
    step = max(int(plant_size_m / working.grid.mean_pixel_size_m / PIXELS_ACROSS), least_step)
    name = main_index(working.bands)
    return Raster(f"{name}.tif", working.grid.reduced(step), Levels((name,), 1.0, -1.0), partial(_paint, working, step))


def usual_range(working: WorkingScene, overview: Overview) -> tuple[float, float]:
    sample = np.flatnonzero(overview.valid)[::_SAMPLE_STRIDE]
    values = main_index_image(overview.values.reshape(len(working.bands), -1)[:, sample], working.bands)
    low, high = np.percentile(values, _USUAL_PERCENTILES).tolist()
    return low, max(high, low + _LEAST_RANGE)


def _paint(working: WorkingScene, step: int, window: Window) -> Pixels | None:
    if working.is_empty(window.scaled(step)):
        return None
    levels = np.full(window.shape, NODATA, np.uint8)
    for part in window.split(_PAINTED_PIXELS, _PAINTED_PIXELS):
        patch = read_reduced(working, part, None, step)
        if patch.valid.any():
            values = to_levels(main_index_image(patch.reflectance(), working.bands) + 1, top=2)
            np.copyto(levels[part.within(window)], values, where=patch.valid)
    return [levels[..., None]]
