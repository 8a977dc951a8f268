"""Counts, cover, mean indices and incidence for each block or trial plot."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.severity import SEVERITY
from survey.core.shapes import M2_PER_HECTARE, area_m2, repaired
from survey.core.units import Units
from survey.features.indices import INDEX_NAMES
from survey.field.condition import COUNTED
from survey.field.identity.change import BETTER, GONE, NEW, WORSE
from survey.field.scores import ANOMALY
from survey.field.totals.incidence import HeldOutCalls, incidence

_CROWNS_AT_ONCE = 25_000
_MODEL_COLUMNS = {
    "flagged": "Int32",
    "unfamiliar": "Int32",
    "incidence": "float64",
    "incidence_low": "float64",
    "incidence_high": "float64",
}


def sum_blocks(units: Units, calls: HeldOutCalls | None, changes: pd.DataFrame | None) -> gpd.GeoDataFrame:
    """A row for each block name, in the boundary's order. What can't be known for a block is null, not zero.

    calls: of the model that gave the plants their probabilities, if any.
    changes: `block` and `change` of the plants of this flight and the last; None on a first flight.
    """
    blocks = _one_row_a_name(units.blocks)
    names, shapes, plants = pd.Index(blocks["block"]), blocks.geometry.to_numpy(), units.table
    group = names.get_indexer(plants["block"])

    def count(block_names: pd.Series) -> np.ndarray:
        return np.bincount(names.get_indexer(block_names) + 1, minlength=len(names) + 1)[1:]

    flown_m2 = area_m2(_flown_part(shapes, units.flown) if units.has_boundary else shapes, units.grid)
    seen_m2 = np.where(flown_m2 > 0, flown_m2, np.nan)
    plant_count, gap_count = count(plants["block"]), count(units.gaps["block"])
    cover = (
        np.minimum(_canopy_m2(units, shapes) / seen_m2, 1) if units.are_plants else blocks["canopy_cover"].to_numpy()
    )
    columns = {
        "block": pd.array(names, "string"),
        "area_ha": area_m2(shapes, units.grid) / M2_PER_HECTARE,
        "flown_ha": flown_m2 / M2_PER_HECTARE,
        "plants": plant_count,
        "gaps": gap_count,
        "gap_share": gap_count / np.where(plant_count + gap_count > 0, plant_count + gap_count, np.nan),
        "plants_per_ha": plant_count / seen_m2 * M2_PER_HECTARE,
        "canopy_cover": cover,
        **({"dry_cover": blocks["dry_cover"].to_numpy()} if "dry_cover" in blocks else {}),
        "unusual": count(plants["block"][ANOMALY.is_suspect(plants)]),
        "confirmed": count(plants["block"][plants["confirmed"]]),
    }
    for condition in COUNTED if units.are_plants else ():
        columns[condition] = count(plants["block"][plants["condition"] == condition])
    if calls is None:
        judged = pd.DataFrame(np.nan, range(len(names)), list(_MODEL_COLUMNS))
    else:
        judged = incidence(plants, group, len(names), calls)
    for name, dtype in _MODEL_COLUMNS.items():
        columns[name] = judged[name].astype(dtype)
    if changes is not None:
        for change in (NEW, WORSE, BETTER, GONE):
            columns[change] = count(changes["block"][changes["change"] == change])
    for name in ("diameter_m", "anomaly", *(name for name in (SEVERITY, *INDEX_NAMES) if name in plants)):
        means = plants[name].astype(float).groupby(group).mean()
        columns[f"mean_{name}"] = means.reindex(range(len(names))).to_numpy()
    for name in blocks.columns:
        if name.startswith("ground_"):
            columns[name] = blocks[name].to_numpy(float)
    return gpd.GeoDataFrame(pd.DataFrame(columns).round(10), geometry=shapes, crs=units.grid.crs)


def _one_row_a_name(blocks: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    blocks = blocks.set_geometry(repaired(blocks.geometry.to_numpy()), crs=blocks.crs)
    return blocks if blocks["block"].is_unique else blocks.dissolve("block", as_index=False, sort=False)


def _flown_part(shapes: np.ndarray, flown: shapely.Geometry) -> np.ndarray:
    shapely.prepare(flown)
    parts, crosses_edge = shapes.copy(), ~shapely.covers(flown, shapes)
    parts[crosses_edge] = shapely.intersection(shapes[crosses_edge], flown)
    return parts


def _canopy_m2(units: Units, shapes: np.ndarray) -> np.ndarray:
    """The crown area inside each block. A crown that reaches over a plot's edge counts on either side."""
    if not units.has_boundary:
        return units.table["area_m2"].to_numpy().sum(keepdims=True)
    shapely.prepare(shapes)
    canopy_m2 = np.zeros(len(shapes))
    for start in range(0, len(units), _CROWNS_AT_ONCE):
        crowns = units.outlines[start : start + _CROWNS_AT_ONCE].shapes()
        block, crown = shapely.STRtree(crowns).query(shapes, "intersects")
        inside = crowns[crown]
        cut = ~shapely.contains_properly(shapes[block], inside)
        inside[cut] = shapely.intersection(inside[cut], shapes[block[cut]])
        canopy_m2 += np.bincount(block, area_m2(inside, units.grid), len(shapes))
    return canopy_m2
