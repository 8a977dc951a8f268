"""Joins the tiles' plants in one table, with their rows, condition and anomaly."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.grid import LONLAT, reproject
from survey.core.memory import give_back_freed_memory
from survey.core.notes import Notes
from survey.core.shapes import block_names
from survey.engine.crown_tiles import CrownTiles
from survey.engine.flown_ground import FlownGround
from survey.features.haze import evenly_hazy
from survey.features.indices import indices
from survey.field.anomaly import judge_plants
from survey.plants.crowns import LEAF_TRAITS
from survey.plants.detection.centres import Centres
from survey.plants.detection.plan import PlantPlan
from survey.plants.planting.flat_ground import is_flat_ground
from survey.plants.planting.read import read_planting


def is_plant(tiles: CrownTiles, centres: Centres, plan: PlantPlan, notes: Notes) -> np.ndarray:
    """Which centres have a spectrum, and a crown that bears the detector out."""
    is_kept = np.isfinite(tiles.spectra()).all(axis=1)
    if unmeasured := int(sum(map(len, tiles.rows_by_tile.values())) - is_kept.sum()):
        notes.warn(f"{unmeasured} plants are left out: none of their pixels is valid in every band.")
    if plan.crop == "palm" and plan.is_corrected:
        is_kept &= ~is_flat_ground(tiles.columns(["ribs", "in_view"]), centres)
    return is_kept


def places_and_sizes(tiles: CrownTiles, centres: Centres) -> pd.DataFrame:
    working, areas_m2 = tiles.job.working, tiles.areas_m2()
    lon, lat = working.grid.to_lonlat(centres.rows, centres.cols)
    x_m, y_m = working.source.grid.lonlat_to_ground_m(lon, lat).T
    sizes = {"area_m2": areas_m2, "diameter_m": 2 * np.sqrt(areas_m2 / np.pi)}
    return pd.DataFrame({"lon": lon, "lat": lat, "x_m": x_m, "y_m": y_m} | sizes, copy=False)


def judged(plants: pd.DataFrame, tiles: CrownTiles, spectra: np.ndarray, crop: str) -> pd.DataFrame:
    """With the indices, the crowns' traits, and the condition and anomaly that follow from them."""
    bands = tiles.job.working.source.bands
    clear_spectra = evenly_hazy(spectra, bands, tiles.looks, plants[["x_m", "y_m"]].to_numpy())
    give_back_freed_memory()
    traits = tiles.columns()
    measured = pd.concat([plants.drop(columns=["lon", "lat"]), traits], axis=1)
    verdicts = judge_plants(measured, clear_spectra, bands, crop)
    traits = traits.drop(columns=traits.columns.intersection(LEAF_TRAITS))
    parts = [plants.drop(columns="detection_score"), pd.DataFrame(indices(spectra, bands), copy=False), traits]
    return pd.concat(parts, axis=1).assign(detection_score=plants["detection_score"], **verdicts)


def rows_and_gaps(
    plants: pd.DataFrame, crop: str, ground: FlownGround, removed_m: np.ndarray, faint_m: np.ndarray
) -> tuple[pd.DataFrame, gpd.GeoDataFrame]:
    """Each plant's `row` and `place`, and the gaps."""
    working, blocks = ground.working, ground.blocks
    grid = working.source.grid
    surveyed = gpd.GeoSeries([ground.flown & blocks.union_all()], crs=grid.crs).to_crs(grid.ground_crs).iloc[0]
    numbers, gaps = read_planting(plants, crop, surveyed, working.colours_at, removed_m, faint_m)
    x, y = reproject(grid.ground_crs, grid.crs, gaps["x_m"], gaps["y_m"])
    lon, lat = reproject(grid.crs, LONLAT, x, y)
    points = shapely.points(x, y)
    block = block_names(points, blocks)
    # A gap just over the edge of its row's block has no number in the next.
    gap_numbers = {name: gaps[name].where(gaps["block"] == block) for name in numbers}
    columns = {"gap_id": np.arange(1, len(points) + 1), "block": block, **gap_numbers, "lon": lon, "lat": lat}
    return numbers, gpd.GeoDataFrame(columns, geometry=points, crs=grid.crs)
