"""Prescription maps: where to treat a disease, where to look first, and where to apply nothing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import shapely

from survey.core.errors import InputError
from survey.core.grid import Grid
from survey.core.settings import TreatmentSettings
from survey.core.shapes import M2_PER_HECTARE, area_m2, moved, overlap, polygons_of, repaired, world_to_metres
from survey.core.units import Units
from survey.field.scores import SCOUT, is_unfamiliar
from survey.field.zone_shapes import is_ground, widened
from survey.models.target import normalise_label

# Of a unit's width. A cell is judged as a whole, so a patch may reach some way into the next.
_BUFFER_SHARES = {"plant": 0.1, "plot": 0.0, "cell": 0.4}
_MACHINE_WIDTHS_M = {"plant": 0.0, "plot": 0.0, "cell": 2.0}
_SIDES = 16
_SHAPES_IN_ONE_UNION = 2_000
_CROWNS_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False)
class Prescription:
    """zones: polygons in the grid's CRS that tile the blocks; `zone` is treat, visit or none."""

    name: str
    disease: str
    zones: gpd.GeoDataFrame
    threshold: float
    buffer_m: float
    treated_plants: int
    visit_plants: int
    treated_ha: float
    field_ha: float
    machine_width_m: float = 0.0

    @property
    def saved_share(self) -> float:
        return max(0.0, 1 - self.treated_ha / self.field_ha) if self.field_ha else 0.0

    def summary(self) -> dict[str, str | float]:
        return {
            "file": f"{self.name}.shp",
            "disease": self.disease,
            "plants": self.treated_plants,
            "plants_to_visit": self.visit_plants,
            "treated_ha": round(self.treated_ha, 6),
            "saved_ha": round(self.field_ha * self.saved_share, 6),
            "saved_share": round(self.saved_share, 4),
        }


def diseases_to_treat(disease_classes: Sequence[str], settings: TreatmentSettings) -> tuple[str, ...]:
    """The named disease, or else each of the model's: one product seldom treats two."""
    if settings.disease is None or not disease_classes:
        return tuple(disease_classes)
    disease = normalise_label(settings.disease)
    if disease not in disease_classes:
        cause = f"[treatment] names the disease {settings.disease!r}, which the model doesn't know"
        raise InputError("flight.toml", cause, f"Set `disease` to one of: {', '.join(disease_classes)}.")
    return (disease,)


def prescribe(units: Units, disease_classes: Sequence[str], settings: TreatmentSettings) -> list[Prescription]:
    """One prescription a disease. There is none without a model: being unusual is no reason to spray a plant."""
    diseases = diseases_to_treat(disease_classes, settings)
    if not diseases or not len(units):
        return []
    field = shapely.union_all(repaired(units.blocks.geometry.to_numpy()))
    names = _file_stems(diseases)
    return [_prescription(units, settings, field, disease, name) for disease, name in zip(diseases, names, strict=True)]


def machine_width_m(units: Units, settings: TreatmentSettings) -> float:
    return _MACHINE_WIDTHS_M[units.unit] if settings.machine_width_m is None else settings.machine_width_m


def _file_stems(diseases: Sequence[str]) -> list[str]:
    if len(diseases) == 1:
        return ["treatment"]
    slugs = [re.sub(r"[^a-z0-9]+", "_", disease).strip("_")[:40] for disease in diseases]
    distinct = all(slugs) and len(set(slugs)) == len(slugs)
    return [f"treatment_{slug if distinct else number}" for number, slug in enumerate(slugs, 1)]


def _prescription(
    units: Units, settings: TreatmentSettings, field: shapely.Geometry, disease: str, name: str
) -> Prescription:
    plants, grid = units.table, units.grid
    visit = is_unfamiliar(plants)
    treat = (plants[f"p_{disease}"].to_numpy(float) >= settings.threshold) & ~visit
    spare = (plants["judged_by"] == SCOUT).to_numpy(bool) & ~treat
    buffer_m = settings.buffer_m
    if buffer_m is None:
        buffer_m = round(_BUFFER_SHARES[units.unit] * units.plant_size_m, 3)
    crowns = np.full(len(plants), None, object)
    crowns[treat | visit | spare] = units.outlines[treat | visit | spare].shapes()

    # Ground that was not flown is not saved: nobody knows whether it needs treating.
    field_ha = float(area_m2(field & units.flown if units.has_boundary else field, grid)) / M2_PER_HECTARE
    if not units.has_boundary:
        # The flown ground is traced coarsely, and must not cut off a plant at its edge.
        shapely.prepare(field)
        chosen = crowns[treat | visit]
        field = shapely.union_all([field, *chosen[~shapely.covers(field, chosen)]])
    # Holes in the field get a zero rate too: where a map says nothing, a controller applies its default rate.
    outline = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(polygons_of(field))))
    width_m = machine_width_m(units, settings)
    # A sick neighbour's margin must not take in a plant that a scout has cleared. A wide machine can't spare one.
    is_sparing = spare.any() and not width_m
    sprayable = field.difference(shapely.disjoint_subset_union_all(crowns[spare])) if is_sparing else field
    if units.are_plants and not width_m:
        pieces = list(_cut_into_zones(outline, sprayable, _buffered(crowns[treat], buffer_m, grid), crowns[visit]))
    elif not (width_m or buffer_m):
        pieces = list(_cut_into_zones(outline, sprayable, crowns[treat], crowns[visit]))
    else:
        shapes = shapely.envelope(crowns) if units.are_plants else crowns
        sprayed = widened(shapes[treat], sprayable, buffer_m, width_m, grid)
        visited = widened(shapes[visit], outline - sprayed, 0, width_m, grid)
        rest = outline - sprayed - visited
        pieces = [("treat", polygons_of(sprayed)), ("visit", polygons_of(visited)), ("none", polygons_of(rest))]
    pieces = [(kind, shapes[is_ground(shapes, grid)]) for kind, shapes in pieces]
    kinds = np.repeat([kind for kind, _ in pieces], [len(shapes) for _, shapes in pieces])
    shapes = np.concatenate([shapes for _, shapes in pieces])
    area_ha = area_m2(shapes, grid) / M2_PER_HECTARE
    zones = gpd.GeoDataFrame(
        {"rate": np.where(kinds == "treat", settings.rate, 0.0), "zone": kinds, "disease": disease, "area_ha": area_ha},
        geometry=shapes,
        crs=grid.crs,
    )
    treated_ha, counts = float(area_ha[kinds == "treat"].sum()), (int(treat.sum()), int(visit.sum()))
    return Prescription(name, disease, zones, settings.threshold, buffer_m, *counts, treated_ha, field_ha, width_m)


def _buffered(crowns: np.ndarray, buffer_m: float, grid: Grid) -> np.ndarray:
    """A convex polygon that clears each crown by `buffer_m`: fewer vertices than a true buffer, and far quicker."""
    angles = np.arange(_SIDES) * 2 * np.pi / _SIDES
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    # The corner between two neighbouring sides, from how far out each lies.
    corner_of = np.linalg.inv(np.stack([normals, np.roll(normals, -1, axis=0)], axis=1))
    to_metres = world_to_metres(grid)
    result = np.empty(len(crowns), object)
    for start in range(0, len(crowns), _CROWNS_AT_ONCE):
        xy, owner = shapely.get_coordinates(crowns[start : start + _CROWNS_AT_ONCE], return_index=True)
        firsts = np.flatnonzero(np.diff(owner, prepend=-1))
        # A millimetre at least keeps every side from vanishing.
        reach_m = np.maximum.reduceat(moved(xy, to_metres) @ normals.T, firsts) + max(buffer_m, 0.001)
        corners_m = np.einsum("sij,nsj->nsi", corner_of, np.stack([reach_m, np.roll(reach_m, -1, axis=1)], axis=2))
        result[start : start + _CROWNS_AT_ONCE] = shapely.polygons(moved(corners_m, ~to_metres))
    return result


def _cut_into_zones(
    outline: shapely.Geometry, field: shapely.Geometry, treat: np.ndarray, visit: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """The polygons of each zone. A large field is halved until its unions are small."""
    if outline.is_empty:
        return
    if len(treat) + len(visit) > _SHAPES_IN_ONE_UNION and (halves := _halves(outline, np.append(treat, visit))):
        for half in halves:
            near_treat, near_visit = (shapes[shapely.STRtree(shapes).query(half)] for shapes in (treat, visit))
            yield from _cut_into_zones(overlap(outline, half), overlap(field, half), near_treat, near_visit)
        return
    visited = overlap(shapely.disjoint_subset_union_all(visit), outline)
    sprayed = overlap(shapely.disjoint_subset_union_all(treat), field)
    yield "treat", polygons_of(sprayed.difference(visited))
    yield "visit", polygons_of(visited)
    yield "none", polygons_of(outline.difference(sprayed).difference(visited))


def _halves(outline: shapely.Geometry, shapes: np.ndarray) -> list[shapely.Polygon]:
    """Two boxes that share the shapes between them; none where a cut would leave most shapes on both sides."""
    bounds = shapely.bounds(shapes)
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    axis = int(np.argmax(np.ptp(centres, axis=0)))
    cut = np.median(centres[:, axis])
    if max((bounds[:, axis] <= cut).mean(), (bounds[:, axis + 2] >= cut).mean()) > 0.75:
        return []
    first, second = list(outline.bounds), list(outline.bounds)
    first[axis + 2], second[axis] = cut, cut
    return [shapely.box(*first), shapely.box(*second)]
