"""Which plant a scout's point or polygon means."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.notes import Notes
from survey.field.labels.offset import better_shift
from survey.field.labels.table import Problem
from survey.field.this_flight import ThisFlight

DEFAULT_ACCURACY_M, WORST_GPS_M = 1.0, 10.0
MIN_POINTS_TO_JUDGE_GPS = 8


@dataclass(frozen=True, eq=False)
class Locator:
    """`shift_m`, east and north, moves the scouts' positions onto the mosaic. Without it, a large one is looked for."""

    flight: ThisFlight
    shift_m: tuple[float, float] | None
    notes: Notes

    def locate(self, labels: gpd.GeoDataFrame) -> pd.DataFrame:
        """Rows of `plant` (an index, or -1) and `problem` under the index of `labels`.

        A polygon gives a row for each plant whose centre it holds. `labels` have `is_healthy`, and an `accuracy_m`
        that is NaN where the user gave none.
        """
        shapes = labels.geometry
        on_ground = shapes.to_crs(self.flight.units.grid.ground_crs).translate(*self.shift_m or (0, 0)).to_numpy()
        is_finite = np.isfinite(shapely.bounds(on_ground)).all(axis=1)
        problems = np.where(shapes.isna() | shapes.is_empty, Problem.NO_POSITION, Problem.OFF_THE_FLIGHT)
        located = [pd.DataFrame({"plant": -1, "problem": problems}, shapes.index)[~is_finite]]
        is_point = is_finite.copy()
        for row in np.flatnonzero(is_finite & (shapely.get_dimensions(on_ground) == 2)):
            held = self._held_by(on_ground[row])
            is_point[row] = not len(held)
            located.append(pd.DataFrame({"plant": held, "problem": ""}, shapes.index[[row]].repeat(len(held))))
        xy_m = shapely.get_coordinates(shapely.centroid(on_ground[is_point]))
        plant, problem = self._at_points(xy_m, labels[is_point])
        located.append(pd.DataFrame({"plant": plant, "problem": problem}, shapes.index[is_point]))
        return pd.concat(located).sort_index(kind="stable")

    def at_centres(self, centres: gpd.GeoSeries) -> np.ndarray:
        """The plant, or -1, at centres that an earlier run found in this very imagery."""
        xy_m = shapely.bounds(centres.to_crs(self.flight.units.grid.ground_crs).to_numpy())[:, :2]
        plant, is_placed = np.full(len(xy_m), -1), np.isfinite(xy_m).all(axis=1)
        if is_placed.any() and len(self.flight.units):
            distances_m, nearest = self.flight.stand.tree.query(xy_m[is_placed], k=2)
            radius_m = self.flight.units.table["diameter_m"].to_numpy()[nearest[:, 0]] / 2
            is_clear = (distances_m[:, 0] < 0.6 * radius_m) & (distances_m[:, 0] < distances_m[:, 1] / 2)
            plant[is_placed] = np.where(is_clear, nearest[:, 0], -1)
        return plant

    def _held_by(self, polygon: shapely.Geometry) -> np.ndarray:
        west, south, east, north = polygon.bounds
        middle_m, radius_m = [(west + east) / 2, (south + north) / 2], np.hypot(east - west, north - south) / 2
        near = np.array(self.flight.stand.tree.query_ball_point(middle_m, radius_m, return_sorted=True), int)
        return near[shapely.contains_xy(polygon, *self.flight.stand.tree.data[near].T)]

    def _at_points(self, xy_m: np.ndarray, labels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        units, stand = self.flight.units, self.flight.stand
        if not len(xy_m) or not len(units):
            return np.full(len(xy_m), -1), np.full(len(xy_m), Problem.NO_PLANT_IN_REACH, object)
        reach_m = labels["accuracy_m"].astype(float).fillna(DEFAULT_ACCURACY_M).to_numpy()
        centre_distances_m, near = stand.tree.query(xy_m, k=list(range(1, min(9, len(units)) + 1)))
        candidates, slots = np.unique(near, return_inverse=True)
        crowns = units.outlines_m(candidates)
        points = gpd.GeoSeries.from_xy(*xy_m.T, crs=units.grid.ground_crs)
        distances_m = shapely.distance(points.to_numpy()[:, None], crowns[slots.reshape(near.shape)])
        in_reach = (distances_m <= reach_m[:, None]).sum(axis=1)
        is_on_crown = distances_m.min(axis=1) == 0
        if near.shape[1] > 1:
            # Small crowns that touch are all within reach, but no such error could make another centre the nearest.
            is_at_centre = (distances_m[:, 0] == 0) & (np.diff(centre_distances_m[:, :2])[:, 0] > 2 * reach_m)
            in_reach[is_at_centre] = 1
        is_on_imagery = shapely.intersects(units.flown, points.to_crs(units.grid.crs).to_numpy())
        is_flown = is_on_imagery | (in_reach > 0)
        # Plants beyond the boundary are not mapped, so a point there says nothing about the GPS or about a neighbour.
        is_beyond = is_on_imagery & ~stand.covers(xy_m) & ~is_on_crown
        # Nor does one out in a field or a clearing.
        is_judged = is_flown & ~is_beyond & (distances_m.min(axis=1) < WORST_GPS_M)

        is_astray = ~is_on_crown & (centre_distances_m[:, 0] > reach_m)
        if not units.are_plants:
            doubt = Problem.NONE
            # Cells touch, and their neighbours are alike. Plots differ, so a point must be clearly in one.
            is_unclear = (distances_m <= labels["accuracy_m"].to_numpy(float)[:, None] / 2).sum(axis=1) > 1
            in_reach = (
                np.minimum(in_reach, 1) if units.unit == "cell" else np.where(is_on_crown, 1 + is_unclear, in_reach)
            )
        elif self._is_mosaic_off(xy_m[is_judged], labels["is_healthy"].to_numpy()[is_judged]):
            doubt = Problem.MOSAIC_OFF
        elif self._is_gps_poor(xy_m[is_judged], reach_m[is_judged], is_astray[is_judged]):
            doubt = Problem.POOR_GPS
        else:
            doubt = Problem.NONE
        problem = np.select(
            [~is_flown, is_beyond, in_reach == 0, in_reach > 1],
            [Problem.OFF_THE_FLIGHT, Problem.OUTSIDE_BOUNDARY, Problem.NO_PLANT_IN_REACH, Problem.SEVERAL_IN_REACH],
            doubt,
        )
        nearest = near[np.arange(len(near)), distances_m.argmin(axis=1)]
        return np.where(problem == Problem.NONE, nearest, -1), problem

    def _is_mosaic_off(self, xy_m: np.ndarray, is_healthy: np.ndarray) -> bool:
        if self.shift_m is not None:
            return False
        shift_m = better_shift(xy_m, is_healthy, self.flight.stand, self.flight.units.table["anomaly"].to_numpy())
        if shift_m is not None:
            self.notes.warn(
                f"The label points fit the plants much better when they are moved by {np.hypot(*shift_m):.1f} m. The "
                "mosaic seems to lie off the GPS, with each point on a neighbour, so none was used. Check one plant "
                f"that you know. To move the points, add `shift_m = [{shift_m[0]:.1f}, {shift_m[1]:.1f}]` (east, "
                "north) under [labels] in flight.toml; `shift_m = [0, 0]` takes them as they are."
            )
        return shift_m is not None

    def _is_gps_poor(self, xy_m: np.ndarray, reach_m: np.ndarray, is_astray: np.ndarray) -> bool:
        """Whether the points are so far off that those on a crown may be on the wrong one."""
        if len(xy_m) < MIN_POINTS_TO_JUDGE_GPS:
            return False
        offset_m, claimed_m = np.median(self.flight.stand.tree.query(xy_m)[0]), np.median(reach_m)
        # Under a closed canopy every point is on some crown, so compare with points dropped at random.
        scatter_m = np.random.default_rng(0).normal(0, self.flight.units.table["diameter_m"].median(), (8, *xy_m.shape))
        is_like_chance = offset_m > 0.75 * np.median(self.flight.stand.tree.query(xy_m + scatter_m)[0])
        is_poor = offset_m > 1.5 * claimed_m and (is_astray.mean() > 1 / 3 or is_like_chance)
        if is_poor or is_astray.mean() >= 0.2:
            outcome = " A point on a crown may then be on the wrong one, so none was used." if is_poor else ""
            self.notes.warn(
                f"{is_astray.sum()} of {len(xy_m)} label points lie off any crown, and half are over {offset_m:.1f} m "
                f"from a plant's centre: the GPS was worse than {claimed_m:g} m.{outcome} "
                "Label by `plant_id` instead, as on to_scout.csv."
            )
        return is_poor
