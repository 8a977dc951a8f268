"""Shares the plants out over the tiles, and reads back what the tiles measured.

A large flight's measures would not fit in memory together, so each is read when it is needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from survey.core.grid import Grid, Window
from survey.core.units import ByPlant
from survey.engine.crops import NO_PLANT
from survey.engine.runner import Runner
from survey.engine.tile_work import COLUMN_PREFIX, CrownJob, TilePlants, measure_tile
from survey.features.looks import LOOK_COUNT
from survey.plants.detection.centres import Centres


@dataclass(frozen=True, eq=False)
class _Stored:
    """One measure of the plants. `blank` is the row of a plant that no tile has."""

    tiles: CrownTiles
    name: str
    blank: np.ndarray

    def __len__(self) -> int:
        return self.tiles.count

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        values = np.full((stop - start, *self.blank.shape), self.blank)
        for tile, own in self.tiles.rows_by_tile.items():
            is_wanted = (start <= own) & (own < stop)
            if is_wanted.any():
                values[own[is_wanted] - start] = self.tiles.job.crowns.load(tile)[self.name][is_wanted]
        return values


@dataclass(frozen=True, eq=False)
class CrownTiles:
    """rows_by_tile: for each tile with plants, the row of each among the `count`; NO_PLANT where it is left out."""

    job: CrownJob
    rows_by_tile: dict[Window, np.ndarray]
    count: int

    def only(self, is_kept: np.ndarray) -> CrownTiles:
        # The added entry is what NO_PLANT picks.
        new_rows = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, NO_PLANT), NO_PLANT).astype(np.int32)
        return CrownTiles(
            self.job, {tile: new_rows[rows] for tile, rows in self.rows_by_tile.items()}, int(is_kept.sum())
        )

    def spectra(self) -> np.ndarray:
        """NaN where none was measured."""
        return _Stored(self, "spectra", np.full(len(self.job.working.source.bands), np.nan, np.float32))[:]

    def areas_m2(self) -> np.ndarray:
        return _Stored(self, "areas_m2", np.zeros(()))[:]

    def reaches_m(self) -> np.ndarray:
        return _Stored(self, "reaches_m", np.zeros(self.job.plan.ray_count, np.float16))[:]

    @property
    def looks(self) -> ByPlant:
        return _Stored(self, "looks", np.full(LOOK_COUNT, np.nan, np.float16))

    def columns(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """These traits of the crowns, or all. They are 0 where a crown was not outlined."""
        stored = next((self.job.crowns.load(tile) for tile in self.rows_by_tile), {})
        known = [name.removeprefix(COLUMN_PREFIX) for name in stored if name.startswith(COLUMN_PREFIX)]
        wanted = [name for name in known if names is None or name in names]
        columns = {name: _Stored(self, COLUMN_PREFIX + name, np.zeros((), np.float32))[:] for name in wanted}
        return pd.DataFrame(columns, pd.RangeIndex(self.count), copy=False)


def measure_crowns(
    job: CrownJob, centres: Centres, is_wanted: np.ndarray, tile_shape: tuple[int, int], reach_m: float, runner: Runner
) -> CrownTiles:
    """A row for each centre. Those within `reach_m` of a tile have a say in its outlines."""
    grid, places = job.working.grid, np.column_stack([centres.rows, centres.cols])
    rows_by_tile = _share_out(places, np.flatnonzero(is_wanted), tile_shape, grid)
    tree, work = KDTree(places), []
    for tile, own in rows_by_tile.items():
        middle = (tile.row + tile.height / 2, tile.col + tile.width / 2)
        reach_pixels = max(tile.shape) / 2 + reach_m / min(grid.pixel_size_m)
        near = np.array(tree.query_ball_point(middle, reach_pixels, np.inf, return_sorted=True))
        work.append(TilePlants(tile, centres[near], np.searchsorted(near, own)))
    del tree, places
    runner.map("crowns", measure_tile, job, work)
    return CrownTiles(job, rows_by_tile, len(centres))


def _share_out(
    places: np.ndarray, wanted: np.ndarray, tile_shape: tuple[int, int], grid: Grid
) -> dict[Window, np.ndarray]:
    """The wanted rows of each tile that has any."""
    corners = np.minimum(places[wanted], np.subtract(grid.window.shape, 1)).astype(np.int32) // tile_shape * tile_shape
    members = pd.Series(wanted).groupby([corners[:, 0], corners[:, 1]]).indices
    return {
        Window(int(row), int(col), *tile_shape).intersection(grid.window): wanted[own].astype(np.int32)
        for (row, col), own in sorted(members.items())
    }
