"""The checks of the imagery that need the measured plants: their colour, their dark level, and where suspects crowd.

The first checks see only a sample. A fault that lies between its windows does harm only where it makes suspects.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from survey.core.grid import LONLAT, Window, reproject
from survey.core.notes import Notes
from survey.core.units import Units
from survey.engine.crops import TilePixels
from survey.field.anomaly import NOTABLE, UNUSUAL, score_anomaly
from survey.field.totals.hot_spots import find_hot_spots
from survey.scene.base import Scene
from survey.scene.checks.check import check_patches
from survey.scene.checks.dark_level import uneven_dark_levels
from survey.scene.checks.leaf_colour import colour_doubt, has_dry_leaves, has_green_leaves
from survey.scene.checks.negative import LiftedScene, check_dark_patches
from survey.scene.checks.pixel_sample import window_around
from survey.scene.open import Flight

# Hot spots that are looked at: some in any flight, and more in a large one.
_FEWEST_SPOTS, _PIXELS_A_SPOT = 4, 2_000_000
_PICTURE_PIXELS = 40_000
# Shade is this share of the pixels within this many plants' widths.
_SHADE_SHARE, _SHADE_REACH = 0.05, 0.6
# A dark level matters from this many changed verdicts, if they are this share of the plants where it is furthest off.
_LEAST_CHANGED, _LEAST_CHANGED_SHARE = 3, 0.02
_DRY = "Took the picture's colours as true, though few leaves are green. A near-infrared camera needs `wavelengths_nm`."


def look_again(flight: Flight, pixels: TilePixels, notes: Notes) -> str | None:
    """Why the plants can only be counted, if that shows only now."""
    units = pixels.units
    if flight.sample is None or flight.fault or not len(units):
        return None
    if flight.basis.is_colour:
        _check_colour(flight, pixels, notes)
    if units.bands.is_reflectance:
        check_dark_patches(pixels.job.working.bands, pixels.overview.values, pixels.overview.valid, notes)
    if not notes.bars_judging and (units.bands.is_reflectance or flight.sample.has("nir")):
        _check_dark_level(flight.scene, pixels, notes)
    if not notes.bars_judging:
        check_patches(flight.sample, _hot_spot_windows(units), notes)
    return notes.fault


def _check_colour(flight: Flight, pixels: TilePixels, notes: Notes) -> None:
    units, picture = pixels.units, _picture(pixels)
    if has_green_leaves(units.spectra.T, picture):
        return
    if has_dry_leaves(units.spectra.T, picture):
        notes.assume(_DRY)
    else:
        notes.alert(colour_doubt(flight.basis.stored_nm), bars="judging")


def _check_dark_level(scene: Scene, pixels: TilePixels, notes: Notes) -> None:
    units = pixels.units
    # Raising the whole flight must not hide that only a part was too low.
    lifts = scene.offset[list(units.bands.colour)] if isinstance(scene, LiftedScene) else np.zeros(3)
    has_negatives = bool((lifts > _picture(pixels)[list(pixels.job.working.bands.colour)].T).any())
    shades = cache(lambda: _shades(pixels) - lifts)
    for found in uneven_dark_levels(units.spectra, units.bands, units.xy_m, shades, has_negatives):
        before, after = (
            score_anomaly(units.table, spectra, units.bands)[0]
            for spectra in (units.spectra, found.removed_from(units.spectra))
        )
        is_changed = ((before >= UNUSUAL) != (after >= UNUSUAL)) & (abs(before - after) > UNUSUAL - NOTABLE)
        if is_changed.sum() < max(_LEAST_CHANGED, _LEAST_CHANGED_SHARE * found.odd_count):
            continue
        worst = np.abs(found.levels).argmax()
        (lon, lat), level = units.table[["lon", "lat"]].iloc[worst], found.levels[worst]
        notes.alert(
            f"The dark level differs across the flight. Near longitude {lon:.5f}, latitude {lat:.5f}, leaves and shade "
            f"alike read {abs(level):.3f} {'higher' if level > 0 else 'lower'} than elsewhere, so healthy plants "
            "would look sick. Calibrate the flight again, or leave that part out with a boundary.",
            bars="judging",
        )
        return


def _picture(pixels: TilePixels) -> np.ndarray:
    """(bands, n) pixels of some whole rows of the overview."""
    overview = pixels.overview
    rows = np.s_[:: overview.valid.size // _PICTURE_PIXELS + 1]
    return overview.values[:, rows][:, overview.valid[rows]]


def _shades(pixels: TilePixels) -> np.ndarray:
    """(plants, 3) the darkest red, green and blue on and around each, or NaN where the overview has no pixel."""
    units, overview, working = pixels.units, pixels.overview, pixels.job.working
    stride = int(np.sqrt(overview.valid.size / np.clip(50 * len(units), _PICTURE_PIXELS, 10 * _PICTURE_PIXELS))) + 1
    places = np.argwhere(overview.valid[::stride, ::stride]) * stride
    xy_m = units.grid.lonlat_to_ground_m(*working.grid.to_lonlat(*(places.T * overview.stride + 0.5)))
    distances_m, nearest = KDTree(units.xy_m).query(xy_m, distance_upper_bound=_SHADE_REACH * units.plant_size_m)
    is_near = np.isfinite(distances_m)
    colours = pd.DataFrame(overview.values[:, *places[is_near].T][list(working.bands.colour)].T)
    return colours.groupby(nearest[is_near]).quantile(_SHADE_SHARE).reindex(range(len(units))).to_numpy()


def _hot_spot_windows(units: Units) -> list[list[Window]]:
    """For each of the largest, windows on its middle and on two more of its plants."""
    grid, is_suspect = units.grid, units.table["anomaly"].to_numpy() >= UNUSUAL
    most = max(_FEWEST_SPOTS, grid.height * grid.width // _PIXELS_A_SPOT)
    windows = []
    for spot in find_hot_spots(units.xy_m, is_suspect, most):
        plants = units.table.iloc[[spot.middle, *spot.members[[len(spot.members) // 4, -len(spot.members) // 4]]]]
        rows, cols = grid.from_world(*reproject(LONLAT, grid.crs, plants["lon"], plants["lat"]))
        windows.append([window_around(int(row), int(col), grid.window) for row, col in zip(rows, cols, strict=True)])
    return windows
