"""What a flight is mapped in, as plain data."""

from dataclasses import dataclass
from typing import Protocol

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.bands import Bands
from survey.core.grid import Grid
from survey.core.outlines import Outlines, Rows
from survey.core.settings import Unit

# The name of the one block of a flight without a boundary.
WHOLE_FLIGHT = "whole flight"


class ByPlant(Protocol):
    """A (plants, measures) array, or something that reads its rows only when they are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def repeated(text: str, count: int) -> np.ndarray:
    """A column of one text. `np.full` would keep a copy of it for each plant."""
    return np.array([text], object).repeat(count)


@dataclass(frozen=True, eq=False)
class Units:
    """The plants, plots or cells of one flight, and their ground. All geometry is in `grid.crs`.

    The code calls them all plants, and their id `plant_id`. The writers put in the `unit`.

    table: a row a plant, with the columns of the plant layer and its centre `x_m`, `y_m` in `grid.ground_crs`.
    spectra: (plants, bands) mean reflectance of each plant's lit foliage.
    pixel_size_m: of the working grid, on which plants were found and their pictures are cut.
    plot_columns: for plots, the other columns of their polygons, under the user's headings.
    flown: the ground with valid pixels.
    blocks: the user's boundary with a `block` name for each polygon, or the flown ground as one block.
    gaps: a point for each missing plant, with its `gap_id`, `block`, `row`, `place`, `lon` and `lat`.
    looks: measures of colour and contrast, from `features.looks`. They lie with the tiles, and go when the run ends.
    open_ground: the usual value between the plants in each named band, where enough ground shows.
    doubt: a sentence for the user, if the plants could not be found reliably.
    crop_doubt: another, if the flight shows both trees and a field, and either may be the crop.
    may_be_other_crop: for each cell, whether it may be grass or another crop beside the field.
    """

    table: pd.DataFrame
    outlines: Outlines
    spectra: np.ndarray
    bands: Bands
    grid: Grid
    pixel_size_m: float
    crop: str
    plant_size_m: float
    flown: shapely.Geometry
    blocks: gpd.GeoDataFrame
    gaps: gpd.GeoDataFrame
    frond_count: int = 0
    looks: ByPlant | None = None
    open_ground: dict[str, float] | None = None
    unit: Unit = "plant"
    plot_columns: pd.DataFrame | None = None
    doubt: str | None = None
    crop_doubt: str | None = None
    may_be_other_crop: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def are_plants(self) -> bool:
        return self.unit == "plant"

    @property
    def xy_m(self) -> np.ndarray:
        return self.table[["x_m", "y_m"]].to_numpy(float)

    def outlines_m(self, rows: Rows) -> np.ndarray:
        """The polygons of these rows in `grid.ground_crs`."""
        return gpd.GeoSeries(self.outlines[rows].shapes(), crs=self.grid.crs).to_crs(self.grid.ground_crs).to_numpy()

    @property
    def has_boundary(self) -> bool:
        """Whether the blocks are the user's, and not just the flown ground."""
        return len(self.blocks) != 1 or not self.blocks.geometry.iloc[0].equals_exact(self.flown, 0)


def living_cover(areas: pd.DataFrame) -> pd.Series:
    """The share of each plot or cell that is under green or yellow leaves."""
    return areas["canopy_cover"] - areas["dry_cover"]
