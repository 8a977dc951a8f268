"""Applies corrections to the centres that the detector found, before crowns are outlined."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.grid import LONLAT, Grid, reproject
from survey.field.identity.history import stand_of
from survey.field.identity.ids import new_ids
from survey.field.identity.registration import REACH, Stand, align
from survey.field.identity.warp import Warp
from survey.field.store import FieldState, FlightFacts, correction_rows
from survey.flight.field_files.correction_files import ADD, REMOVE
from survey.plants.detection.centres import Centres

Batch = tuple[pd.DataFrame, FieldState | None]


@dataclass(eq=False)
class Corrector:
    """`batches` are the corrections, each with the state on whose mosaic they lie; None for this flight's own.

    After `apply`, `table` has them all on this flight's mosaic, and `removed_m` the centres that they took away.
    """

    facts: FlightFacts
    batches: Sequence[Batch] = ()
    table: pd.DataFrame = field(default_factory=correction_rows)
    added: int = 0
    removed: int = 0
    removed_m: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    def apply(self, centres: Centres, grid: Grid, plant_size_m: float) -> Centres:
        """The centres on the working `grid`, in reading order, with each correction made in turn."""
        if not self.batches:
            return centres
        lon, lat = grid.to_lonlat(centres.rows, centres.cols)
        found = _found_stand(grid.lonlat_to_ground_m(lon, lat), centres.radii_m)
        table = pd.concat([rows for rows, _ in self.batches], ignore_index=True)
        warps = {state: self._warp_from(state, found, grid) for state in {state for _, state in self.batches}}
        shapes = np.concatenate([_moved(_in_metres(rows, grid), warps[state]) for rows, state in self.batches])
        if (is_named := shapely.is_missing(shapes)).any():
            plant = pd.Index(new_ids(lon, lat, self.facts.imagery)).get_indexer(table["plant_id"][is_named])
            shapes[is_named] = np.array([*shapely.points(found.xy_m), None])[plant]
        table, shapes = table[~shapely.is_missing(shapes)], shapes[~shapely.is_missing(shapes)]

        planting = _Planting(found, centres.radii_m, plant_size_m)
        reach_m = table["reach_m"].to_numpy(float, copy=True)
        for row, action in enumerate(table["action"]):
            if action == ADD:
                planting.add(shapes[row])
            else:
                shapes[row], reach_m[row] = planting.remove(shapes[row], reach_m[row])
        lonlat = gpd.GeoSeries(shapes, crs=grid.ground_crs).to_crs(LONLAT).to_numpy()
        self.table = table.assign(shape=shapely.to_wkt(lonlat, rounding_precision=9), reach_m=reach_m)

        x_m, y_m, radii_m = np.reshape(planting.drawn, (-1, 3)).T
        rows, cols = grid.from_world(*reproject(grid.ground_crs, grid.crs, x_m, y_m))
        drawn = Centres(rows, cols, radii_m, np.ones(len(rows)))[grid.window.contains(rows, cols)]
        self.added = len(drawn) + int((planting.is_marked & planting.stands).sum())
        self.removed = int((~planting.stands).sum())
        self.removed_m = found.xy_m[~planting.stands]
        # A faint find that the user marked is as sure as a drawn plant, so that no later check drops it.
        centres = replace(centres, scores=np.where(planting.is_marked, 1, centres.scores))
        return centres[planting.stands].with_more(drawn)

    def is_removed(self, xy_m: np.ndarray, grid: Grid) -> np.ndarray:
        """Which of these places, in ground metres, the user has cleared."""
        rows = self.table[self.table["action"] == REMOVE]
        shapes, reach_m = _in_metres(rows, grid), rows["reach_m"].fillna(0).to_numpy(float)
        near = shapely.STRtree(shapely.points(xy_m)).query(shapes, "dwithin", reach_m)[1] if len(rows) else []
        return np.isin(np.arange(len(xy_m)), near)

    def _warp_from(self, state: FieldState | None, found: Stand, grid: Grid) -> Warp | None:
        """How the mosaic has moved since."""
        if state is None or state.flight.imagery == self.facts.imagery:
            return None
        earlier, _ = stand_of(state, grid)
        # Before crowns are outlined, only their size is known.
        return align(Stand(earlier.xy_m, earlier.looks[:, :1], earlier.surveyed), found)


class _Planting:
    """The plants that were found, as the corrections change them. `drawn` has the x, y and radius of the added."""

    def __init__(self, found: Stand, radii_m: np.ndarray, plant_size_m: float) -> None:
        self.found, self.radii_m, self.usual_radius_m = found, radii_m, plant_size_m / 2
        self.stands = np.ones(len(radii_m), bool)
        self.is_marked = np.zeros(len(radii_m), bool)
        self.drawn: list[tuple[float, float, float]] = []

    def add(self, shape: shapely.Geometry) -> None:
        radius_m = min(np.sqrt(shape.area / np.pi), 3 * self.usual_radius_m) or self.usual_radius_m
        centre = shape.centroid
        own_ground = centre.buffer(0.6 * min(radius_m, self.usual_radius_m))
        self._undraw(own_ground)
        found_there = self._found_in(own_ground)
        if len(found_there):
            self.stands[found_there[0]] = self.is_marked[found_there[0]] = True
        else:
            self.drawn.append((centre.x, centre.y, radius_m))

    def remove(self, shape: shapely.Geometry, reach_m: float) -> tuple[shapely.Geometry, float]:
        """Returns the shape and the reach by which later flights know the same place."""
        if not shape.area and np.isnan(reach_m):
            shape, reach_m = self._plant_at(shape.centroid)
        ground = shape if shape.area else shape.buffer(reach_m)
        self.stands[self._found_in(ground)] = False
        self._undraw(ground)
        return shape, reach_m

    def _plant_at(self, point: shapely.Point) -> tuple[shapely.Point, float]:
        """The centre of the crown that holds the point, and a reach that stops well short of any other plant."""
        plants = np.vstack([np.column_stack([self.found.xy_m, self.radii_m]), np.reshape(self.drawn, (-1, 3))])
        distances_m = np.hypot(*(plants[:, :2] - (point.x, point.y)).T)
        if len(plants) and distances_m.min() <= plants[distances_m.argmin(), 2]:
            point = shapely.Point(plants[distances_m.argmin(), :2])
            distances_m = np.delete(np.hypot(*(plants[:, :2] - (point.x, point.y)).T), distances_m.argmin())
        return point, min(REACH * distances_m.min(initial=np.inf), self.usual_radius_m)

    def _found_in(self, ground: shapely.Geometry) -> np.ndarray:
        centre, radius_m = ground.envelope.centroid, ground.envelope.length / 4
        near = np.array(self.found.tree.query_ball_point((centre.x, centre.y), radius_m, return_sorted=True), int)
        return near[shapely.contains_xy(ground, *self.found.xy_m[near].T)]

    def _undraw(self, ground: shapely.Geometry) -> None:
        is_inside = shapely.contains_xy(ground, np.reshape(self.drawn, (-1, 3))[:, :2])
        self.drawn = [plant for plant, inside in zip(self.drawn, is_inside, strict=True) if not inside]


def _moved(shapes: np.ndarray, warp: Warp | None) -> np.ndarray:
    return shapes if warp is None else shapely.transform(shapes, warp)


def _in_metres(rows: pd.DataFrame, grid: Grid) -> np.ndarray:
    shapes = shapely.from_wkt(rows["shape"].to_numpy(object), on_invalid="ignore")
    return shapely.transform(shapes, lambda lonlat: grid.lonlat_to_ground_m(*lonlat.T))


def _found_stand(xy_m: np.ndarray, radii_m: np.ndarray) -> Stand:
    planted = shapely.multipoints(xy_m).convex_hull.buffer(radii_m.max(initial=1))
    return Stand(xy_m, 2 * np.log(radii_m)[:, None], planted)
