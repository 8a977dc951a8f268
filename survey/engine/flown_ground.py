"""The first steps of measuring any unit: read the flight into its working scene, and cut that into tiles."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from survey.core.errors import InputError
from survey.core.units import WHOLE_FLIGHT
from survey.engine.runner import Runner
from survey.engine.tile_store import TileStore
from survey.engine.working_grid import Overview, WorkingScene, fill
from survey.features.indices import indices
from survey.scene.open import Flight

# In working pixels. Smaller tiles are mostly halo; larger ones cost memory.
LEAST_SIDE_PIXELS, USUAL_SIDE_PIXELS = 1024, 1536
# The network has a wide halo, and bounds its own memory.
FINDING_SIDE_PIXELS = 2048
LINE_TILE_SHAPE = (512, 6144)
MIN_TILE_PIXELS = 16


@dataclass(frozen=True, eq=False)
class FlownGround:
    """`flown` and `blocks` are as in `Units`. The blocks have the indices of all their ground, crop or not."""

    working: WorkingScene
    overview: Overview
    flown: shapely.Geometry
    blocks: gpd.GeoDataFrame

    def cut_to(self, field: shapely.Geometry) -> "FlownGround":
        """For a flight with no boundary, whose one block becomes the field that was found in it."""
        return replace(self, blocks=_with_indices(self.blocks.set_geometry([field]), self.working, self.overview))


def read_ground(
    flight: Flight, boundary: gpd.GeoDataFrame | None, working_pixel_m: float, runner: Runner, scratch: Path
) -> FlownGround:
    step = max(int(working_pixel_m / flight.scene.grid.mean_pixel_size_m + 0.05), 1)
    working = WorkingScene(flight.scene, step, TileStore(scratch / "working"))
    overview = fill(working, runner)
    if not overview.valid.any():
        raise InputError(flight.path, "the imagery has no valid pixel", "Check its nodata value, mask and alpha band.")
    flown, blocks = overview.flown(working.grid), boundary
    if blocks is None:
        blocks = gpd.GeoDataFrame({"block": [WHOLE_FLIGHT]}, geometry=[flown], crs=working.grid.crs)
    return FlownGround(working, overview, flown, _with_indices(blocks, working, overview))


def _with_indices(blocks: gpd.GeoDataFrame, working: WorkingScene, overview: Overview) -> gpd.GeoDataFrame:
    ground = indices(overview.mean_spectra(blocks.geometry.to_numpy(), working.grid), working.bands)
    return blocks.assign(**{f"ground_{name}": values for name, values in ground.items()})


def tile_shape(
    working: WorkingScene, tile_size: int | None, in_lines: bool = False, most_pixels: int = USUAL_SIDE_PIXELS
) -> tuple[int, int]:
    """`in_lines` asks for wide tiles, which pass fewer times over a file that is stored in whole lines."""
    if tile_size is not None:
        side = max(tile_size // working.step, MIN_TILE_PIXELS)
        return side, side
    height, width = working.grid.window.shape
    side = int(np.clip(np.sqrt(height * width) / 3.9, LEAST_SIDE_PIXELS, most_pixels))
    rows, cols = LINE_TILE_SHAPE if in_lines else (side, side)
    # Even shares, so that no tile is a sliver.
    return math.ceil(height / math.ceil(height / rows)), math.ceil(width / math.ceil(width / cols))
