"""Zones that a machine can follow: none is narrower than it is."""

import numpy as np
import shapely

from survey.core.grid import Grid
from survey.core.shapes import moved_shapes, overlap, polygons_of, repaired, world_to_metres

# A strip of just the machine's width must survive rounding.
_SLACK_M = 0.005
_SPECK_M2, _THREAD_M = 0.01, 0.002
# In machine widths, round by round. Small steps come first, so that a zone ends little wider than it must be.
_GROWTHS = (1 / 8, 1 / 8, 1 / 8, 1 / 8, 1 / 4, 1 / 4, 1 / 2, 1, 0)


def widened(
    shapes: np.ndarray, within: shapely.Geometry, buffer_m: float, width_m: float, grid: Grid
) -> shapely.Geometry:
    """The shapes with their margin, grown until neither they nor the rest of `within` has a part under `width_m`.

    Only where `within` is itself narrower can the result be.
    """
    to_metres = world_to_metres(grid)
    # Corners that touch may cross when they are moved.
    shapes, within = moved_shapes(shapes, to_metres), repaired(moved_shapes(within, to_metres))
    # Growing each by a hair first joins those that rounding has parted.
    zone = overlap(_grown(shapely.union_all(_grown(shapes, _SLACK_M / 5)), buffer_m), within)
    for growth in _GROWTHS if width_m else ():
        slivers = polygons_of(_narrow_parts(within - zone, width_m))
        # A corner of the field is narrow too, and no reason to spray.
        shapely.prepare(zone)
        slivers = slivers[shapely.dwithin(zone, slivers, _SLACK_M)]
        zone = overlap(zone | shapely.union_all(_grown(slivers, _SLACK_M / 5)), within)
        narrow = _narrow_parts(zone, width_m)
        if narrow.is_empty and not len(slivers):
            break
        zone = overlap(zone | _grown(narrow, growth * width_m), within)
    return repaired(moved_shapes(zone, ~to_metres))


def is_ground(zones: np.ndarray, grid: Grid) -> np.ndarray:
    """False for the threads of rounding error that outlines leave between them where they coincide."""
    unit_m = np.sqrt(abs(world_to_metres(grid).determinant))
    return shapely.area(zones) * unit_m > _THREAD_M / 2 * shapely.length(zones)


def _narrow_parts(zone: shapely.Geometry, width_m: float) -> shapely.Geometry:
    reach_m = width_m / 2 - _SLACK_M
    core = _grown(zone, -reach_m)
    parts = polygons_of(zone - _grown(core, reach_m + _SLACK_M / 10))
    shapely.prepare(core)
    is_whole_piece = ~shapely.dwithin(core, parts, width_m)
    return shapely.union_all(parts[(shapely.area(parts) > _SPECK_M2) | is_whole_piece])


def _grown(shapes: np.ndarray | shapely.Geometry, by_m: float) -> shapely.Geometry:
    # Mitred corners can cross each other.
    return repaired(shapely.buffer(shapes, by_m, join_style="mitre", mitre_limit=2))
