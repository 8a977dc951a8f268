"""Bleached or grey crop in a trial. It has no colour of its own, so it is told from the soil between the plots."""

from dataclasses import replace

import numpy as np
import shapely

from survey.core.grid import Window
from survey.core.shapes import moved_shapes
from survey.plants.areas.dry_leaves import ABOVE_SOIL, DryLeaves, dry_measures
from survey.plants.areas.leaves import BLACK, find_leaves
from survey.scene.base import Scene

_PLOTS, _AROUND_PIXELS, _FEWEST_SOIL_PIXELS = 40, 12, 500
# The crop shades the alleys and clouds the field, so the soil is taken at its palest.
_SOIL_SHARE, _PALER = 0.9, 1.1
# Of a plot's ground.
_MUCH_STRAW = 0.25


def with_straw(dry: DryLeaves, scene: Scene, plots: np.ndarray) -> DryLeaves:
    """`dry`, with limits that let straw in if a fixed sample of the `plots` shows some."""
    plots, bands = moved_shapes(plots, ~scene.grid.transform), scene.bands
    is_flown = shapely.contains(shapely.box(0, 0, scene.grid.width, scene.grid.height), shapely.centroid(plots))
    usual = plots[is_flown & (shapely.area(plots) <= 2 * np.median(shapely.area(plots)))]
    sown, views, soil = shapely.union_all(plots), [], [np.empty((4, 0), np.float32)]
    for plot in np.random.default_rng(0).permutation(usual)[:_PLOTS]:
        window = Window.around(plot.bounds).padded(_AROUND_PIXELS)
        rows, cols = np.mgrid[window.row : window.row_stop, window.col : window.col_stop] + 0.5
        patch = scene.read(window)
        living = find_leaves(patch, bands)
        is_soil = patch.valid & ~living.is_leaf & ~shapely.contains_xy(sown, cols, rows)
        soil.append(np.array(dry_measures(patch, bands))[:, is_soil])
        if (is_inside := patch.valid & shapely.contains_xy(plot, cols, rows)).any():
            views.append((patch, living, is_inside))
    leafiness, _, green, blue = np.hstack(soil)
    is_lit = green > max(dry.green, BLACK)
    if is_lit.sum() < _FEWEST_SOIL_PIXELS or not views:
        return dry
    wider = replace(
        dry,
        leafiness=min(dry.leafiness, ABOVE_SOIL * float(np.median(leafiness[is_lit]))),
        blue=_PALER * float(np.quantile(blue, _SOIL_SHARE)),
    )
    gains = (
        (wider.find(patch, bands, living) > dry.find(patch, bands, living))[own].mean() for patch, living, own in views
    )
    return wider if max(gains) > _MUCH_STRAW else dry
