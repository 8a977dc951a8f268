"""A prescription from severity: one rate from a threshold up, or a rate for each range."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.settings import TreatmentSettings
from survey.core.severity import SEVERITY
from survey.core.shapes import M2_PER_HECTARE, area_m2, polygons_of
from survey.core.units import Units
from survey.field.treatment import Prescription, machine_width_m, prescribe
from survey.field.zone_shapes import is_ground, widened


def prescribe_by_severity(units: Units, settings: TreatmentSettings) -> list[Prescription]:
    """There is none until the settings say where to start: no score calls for spraying on every scale and crop."""
    plans = []
    for lowest, rate in settings.severity_steps:
        table = units.table.assign(**{f"p_{SEVERITY}": (units.table[SEVERITY] >= lowest).astype(float)})
        step = settings.model_copy(update={"disease": None, "threshold": 0.5, "rate": rate})
        plans += [replace(plan, threshold=lowest) for plan in prescribe(replace(units, table=table), [SEVERITY], step)]
    if len(plans) < 2:
        return plans
    zones, width_m = plans[0].zones, machine_width_m(units, settings)
    milder = zones.query("zone == 'treat'")
    for plan in plans[1:]:
        worse = plan.zones.query("zone == 'treat'")
        if width_m and len(worse):
            # A rim of the milder range that the machine can't follow joins the worse one.
            shapes = polygons_of(widened(worse.geometry.to_numpy(), milder.union_all(), 0, width_m, units.grid))
            worse = worse.iloc[[0] * len(shapes)].set_geometry(shapes, crs=zones.crs)
        zones, milder = _overlaid(zones, worse), worse
    zones = zones[is_ground(zones.geometry.to_numpy(), units.grid)].reset_index(drop=True)
    zones["area_ha"] = area_m2(zones.geometry.to_numpy(), units.grid) / M2_PER_HECTARE
    return [replace(plans[0], zones=zones, treated_ha=float(zones["area_ha"][zones["zone"] == "treat"].sum()))]


def _overlaid(zones: gpd.GeoDataFrame, worse: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """The zones, with those of a higher range cut into them."""
    shapes, cutters = zones.geometry.to_numpy(), worse.geometry.to_numpy()
    tree = shapely.STRtree(cutters)
    rests = [polygons_of(shape.difference(shapely.union_all(cutters[tree.query(shape)]))) for shape in shapes]
    rest = zones.iloc[np.repeat(np.arange(len(zones)), [len(parts) for parts in rests])]
    rest = rest.set_geometry(np.concatenate(rests), crs=zones.crs)
    return pd.concat([worse, rest], ignore_index=True)
