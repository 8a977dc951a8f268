"""The checks of the imagery that need the measured plants: their colour, their dark level, and where suspects crowd.

The first checks see only a sample. A fault that lies between its windows does harm only where it makes suspects.
"""

import numpy as np
from scipy.spatial import KDTree

from survey.core.grid import LONLAT, Grid, Window, reproject
from survey.core.notes import Notes
from survey.core.units import Units
from survey.engine.crops import TilePixels
from survey.field.anomaly import NOTABLE, UNUSUAL, score_anomaly
from survey.field.totals.hot_spots import HotSpot, find_hot_spots
from survey.scene.checks.check import check_patches
from survey.scene.checks.dark_level import LEAST_PLACES, NEARBY, uneven_dark_levels
from survey.scene.checks.leaf_colour import (
    colour_doubt,
    has_dry_leaves,
    has_green_leaves,
    has_tinted_specks,
    shows_leaves,
)
from survey.scene.checks.negative import check_dark_patches
from survey.scene.checks.patch_offsets import centred_window, discords
from survey.scene.checks.pixel_sample import window_around
from survey.scene.open import Flight

# Hot spots that are looked at: some in any flight, and more in a large one.
_FEWEST_SPOTS, _PIXELS_A_SPOT = 4, 2_000_000
_SPOTS_FOR_OFFSETS = 2
_PICTURE_PIXELS = 40_000
# The plants whose surroundings are looked at, how far in plants' widths, and with how many pixels across.
_MOST_PLACES, _REACH, _ACROSS = 4000, 0.65, 11
# A dark level matters from this many changed verdicts, if they are this share of the plants where it is off.
_LEAST_CHANGED, _LEAST_CHANGED_SHARE = 3, 0.02
_DRY = "Took the picture's colours as true, though few leaves are green. A near-infrared camera needs `wavelengths_nm`."


def look_again(flight: Flight, pixels: TilePixels, notes: Notes) -> str | None:
    """Why the plants can only be counted, if that shows only now."""
    units = pixels.units
    if flight.sample is None or flight.fault:
        return None
    if not len(units):
        if flight.basis.is_colour and (
            not shows_leaves(flight.sample, may_be_dry=True) or has_tinted_specks(_picture(pixels))
        ):
            notes.alert(colour_doubt(flight.basis.stored_nm))
        return None
    if flight.basis.is_colour:
        _check_colour(flight, pixels, notes)
    if units.bands.is_reflectance:
        check_dark_patches(pixels.job.working.bands, pixels.overview.values, pixels.overview.valid, notes)
    places, around = _surroundings(pixels)
    if not notes.bars_judging and (units.bands.is_reflectance or flight.sample.has("nir")):
        _check_dark_level(pixels, places, around, notes)
    if not notes.bars_judging:
        spots = _hot_spots(units)
        patches = _most_discordant(units, places, around)
        # One lens takes all of a colour picture.
        patches += [] if flight.basis.is_colour else [_middle_of(units, spot) for spot in spots[:_SPOTS_FOR_OFFSETS]]
        crowded = _windows_on(units, np.array([spot.middle for spot in spots], int))
        windows = [
            [centred_window(*at) for at in _pixels_of(units, plants, units.grid).T.tolist()] for plants in patches
        ]
        check_patches(flight.sample, crowded, windows, units.plant_size_m, notes)
    return notes.fault


def _check_colour(flight: Flight, pixels: TilePixels, notes: Notes) -> None:
    units, picture = pixels.units, _picture(pixels)
    if has_green_leaves(units.spectra.T, picture):
        return
    if has_dry_leaves(units.spectra.T, picture):
        notes.assume(_DRY)
    else:
        notes.alert(colour_doubt(flight.basis.stored_nm), bars="judging")


def _check_dark_level(pixels: TilePixels, places: np.ndarray, around: np.ndarray, notes: Notes) -> None:
    units, xy_m = pixels.units, pixels.units.xy_m
    # What was measured inside the crowns cannot be mended, and would keep a false suspect suspect.
    table = units.table.filter(["x_m", "y_m", "diameter_m", "block", "ground_greenness", "in_view"])
    for found in uneven_dark_levels(units.spectra[places], units.bands, around, pixels.job.working.bands, xy_m[places]):
        shift, shares = found.shift, found.shares[KDTree(xy_m[places]).query(xy_m)[1]]
        mended = units.spectra - np.outer(shares.astype(np.float32), shift.astype(np.float32))
        both = units.spectra, mended
        before, after = (score_anomaly(table, spectra, units.bands, not units.are_plants)[0] for spectra in both)
        is_changed = ((before >= UNUSUAL) != (after >= UNUSUAL)) & (abs(before - after) > UNUSUAL - NOTABLE)
        if is_changed.sum() < max(_LEAST_CHANGED, _LEAST_CHANGED_SHARE * (shares > 0.5).sum()):
            continue
        (lon, lat), band = units.table[["lon", "lat"]].iloc[shares.argmax()], np.abs(shift).argmax()
        notes.alert(
            f"The dark level differs across the flight. Near longitude {lon:.5f}, latitude {lat:.5f}, leaves and shade "
            f"alike read up to {abs(shift[band]):.3f} {'higher' if shift[band] > 0 else 'lower'} than elsewhere, so "
            "healthy plants would look sick. Calibrate the flight again, or leave that part out with a boundary.",
            bars="judging",
        )
        return


def _picture(pixels: TilePixels) -> np.ndarray:
    """(bands, n) pixels of some whole rows of the overview."""
    overview = pixels.overview
    rows = np.s_[:: overview.valid.size // _PICTURE_PIXELS + 1]
    return overview.values[:, rows][:, overview.valid[rows]]


def _surroundings(pixels: TilePixels) -> tuple[np.ndarray, np.ndarray]:
    """The rows of some plants, and (plants, pixels, bands) a lattice of the overview's pixels on and around each."""
    units, overview, working = pixels.units, pixels.overview, pixels.job.working
    places = np.random.default_rng(0).permutation(len(units))[:_MOST_PLACES]
    pixel_m, shape = overview.stride * working.grid.mean_pixel_size_m, overview.valid.shape
    reach = max(_REACH * units.plant_size_m / pixel_m, _ACROSS // 2)
    steps = np.rint(np.linspace(-reach, reach, _ACROSS)).astype(int)
    rows, cols = (
        (middles[:, None] // overview.stride + steps).clip(0, side - 1)
        for middles, side in zip(_pixels_of(units, places, working.grid), shape, strict=True)
    )
    lattice = (rows[:, :, None] * shape[1] + cols[:, None]).reshape(len(places), -1)
    # The plant's own pixel stands in for those that were not flown.
    is_valid, own = overview.valid.take(lattice), lattice[:, [_ACROSS**2 // 2]]
    is_seen = overview.valid.take(own[:, 0]) & (is_valid.mean(axis=1) > 0.5)
    around = overview.values.reshape(len(working.bands), -1).take(np.where(is_valid, lattice, own)[is_seen], axis=1)
    return places[is_seen], np.moveaxis(around, 0, -1)


def _hot_spots(units: Units) -> list[HotSpot]:
    grid, is_suspect = units.grid, units.table["anomaly"].to_numpy() >= UNUSUAL
    most = max(_FEWEST_SPOTS, grid.height * grid.width // _PIXELS_A_SPOT)
    return find_hot_spots(units.xy_m, is_suspect, most)


def _middle_of(units: Units, spot: HotSpot) -> np.ndarray:
    """Some of its suspects, from the middle outwards."""
    from_middle_m = np.linalg.norm(units.xy_m[spot.members] - units.xy_m[spot.middle], axis=1)
    return spot.members[np.argsort(from_middle_m, kind="stable")[:NEARBY]]


def _most_discordant(units: Units, places: np.ndarray, around: np.ndarray) -> list[np.ndarray]:
    """By each measure, the suspect around which the bands have the least in common, and its neighbours."""
    suspects = np.flatnonzero(units.table["anomaly"].to_numpy()[places] >= UNUSUAL)
    if len(places) < LEAST_PLACES or len(suspects) < _LEAST_CHANGED:
        return []
    xy_m, patches = units.xy_m[places], []
    nearby = KDTree(xy_m).query(xy_m[suspects], NEARBY)[1]
    for discord in discords(around):
        worst = nearby[np.median(discord[nearby], axis=1).argmax()]
        patches.append(places[worst[np.argsort(-discord[worst])]])
    return patches


def _windows_on(units: Units, plants: np.ndarray) -> list[Window]:
    middles = _pixels_of(units, plants, units.grid).T.tolist()
    return [window_around(row, col, units.grid.window) for row, col in middles]


def _pixels_of(units: Units, plants: np.ndarray, grid: Grid) -> np.ndarray:
    """(2, plants) rows and columns."""
    lon, lat = (units.table[name].to_numpy()[plants] for name in ("lon", "lat"))
    return np.array(grid.from_world(*reproject(LONLAT, grid.crs, lon, lat)), int)
