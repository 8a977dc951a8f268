"""A dark level that is wrong in part of a flight. It changes every ratio there.

It adds the same to leaves, shade and bare ground. Disease changes only the leaves, another soil only the ground, and
cloud each by its own brightness.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial import KDTree

from survey.core.bands import Bands
from survey.scene.checks.negative import NO_LIGHT

LEAST_PLACES = 20
# The places that share one level.
NEARBY = 7
# Of the pixels around a plant, the darkest are shade, and the brightest in red are ground.
_SHADE_SHARE, _GROUND_SHARE = 0.1, 0.15
# In reflectance: a likely error of the dark level, the least that a sound flight does not show, and a camera's noise.
_LIKELY_SHIFT, _LEAST_SHIFT, _NOISE = 0.04, 0.004, 3e-4
# By how much the light differs across a flight, and between the leaves, shade and ground of one place.
_LIGHT, _OWN_LIGHT = 0.25, 0.05
# A shift of all bands must be this many times what neighbours differ by, and show by this share in the shade.
_LEAST_SPREADS, _IN_SHADE = 4.0, 0.5
# Any other must leave at most this share of the difference, and beat every natural cause by this many variances.
_MOST_UNEXPLAINED, _LEAST_LEAD = 0.05, 1.5
# Shade with no light at all is itself a sign.
_MOST_UNEXPLAINED_IF_BLACK = 0.25
# Shares of the furthest level: from the first a place is odd, and up to the second it is usual.
_ODD, _USUAL = 0.6, 0.3
_MOST_BETWEEN_PER_ODD = 4
# From this size, a shift must show by this share in the zero point. A smaller one's bands are too roughly known.
_LARGE_SHIFT, _IN_ZERO = 0.02, 0.2
# A faint shift shows only among this many places.
_WIDER = 21
# A zero point must move by this many spreads of the usual places, with at most this many between for each odd one.
_LEAST_ZERO_SPREADS, _MOST_BETWEEN_ZEROS = 2.0, 3
# The leaves and the shade must each have moved by between these shares of that.
_BORNE_OUT = 0.65, 1.6


@dataclass(frozen=True, eq=False)
class DarkLevels:
    """`shift`: by how much each band reads higher in the odd part. `shares`: how much of that each place has."""

    shift: np.ndarray
    shares: np.ndarray

    def stands_apart(self, most_between: float = _MOST_BETWEEN_PER_ODD) -> bool:
        """Among thousands of places a few look odd by chance, but then many more come close to them."""
        odd = (self.shares > _ODD).sum()
        between = (self.shares > _USUAL).sum() - odd
        return bool(between <= most_between * odd)


def uneven_dark_levels(
    leaves: np.ndarray, bands: Bands, around: np.ndarray, around_bands: Bands, xy_m: np.ndarray
) -> Iterator[DarkLevels]:
    """`leaves` are (places, bands) spectra, and `around` (places, pixels, some bands) all that shows near each."""
    if len(leaves) < LEAST_PLACES:
        return
    (red, _, blue), wider = around_bands.colour, KDTree(xy_m).query(xy_m, min(_WIDER, len(xy_m)))[1]
    nearby = wider[:, :NEARBY]
    shade = _mean_of_lowest(around, around.sum(axis=2), _SHADE_SHARE)
    named = sorted({*bands.colour, *filter(None, map(bands.named, ("rededge", "nir")))})
    found = _in_all_bands(leaves[:, named].astype(float), shade, blue, nearby)
    if found and found.stands_apart() and _moves_zero(found, around):
        yield DarkLevels(np.full(len(bands), found.shift), found.shares)
    all_nm, some_nm = bands.wavelengths_nm, around_bands.wavelengths_nm
    kinds = (
        leaves[:, np.searchsorted(all_nm, some_nm)],
        shade,
        _mean_of_lowest(around, -around[..., red], _GROUND_SHARE),
    )
    found = _in_any_bands(np.stack(kinds, axis=1).astype(float), nearby, around_bands)
    if found and found.stands_apart() and _moves_zero(found, around):
        yield DarkLevels(np.interp(all_nm, some_nm, found.shift), found.shares)
    for found in _by_zero_points(kinds[0].astype(float), around, wider, around_bands):
        yield DarkLevels(np.interp(all_nm, some_nm, found.shift), found.shares)


def _in_all_bands(leaves: np.ndarray, shade: np.ndarray, blue: int, nearby: np.ndarray) -> DarkLevels | None:
    """No disease shifts all bands alike, so this does without the ground."""
    usual = np.median(leaves, axis=0)
    weights = np.linalg.solve(_covariance(leaves, nearby) + np.outer(usual, usual), np.ones(len(usual)))
    levels = leaves @ weights / weights.sum()
    shares = _shares(levels, nearby)
    if shares is None:
        return None
    step, spread = _step(levels, shares), np.median(np.abs(levels - levels[nearby[:, NEARBY // 2]]))
    if abs(step) <= max(_LEAST_SPREADS * spread, _LEAST_SHIFT):
        return None
    # Soil and disease change blue least, and a sick patch moves the near infrared the other way.
    in_shade = _step(shade, shares) / step
    return DarkLevels(step, shares) if in_shade[blue] >= _IN_SHADE and in_shade.min() > -1 else None


def _moves_zero(found: DarkLevels, around: np.ndarray) -> bool:
    """A thin and yellow crop, or a green patch in a ripe one, can differ in leaves, shade and ground alike."""
    if np.abs(found.shift).max() < _LARGE_SHIFT:
        return True
    zeros = _zero_points(around, found.shift * np.ones((1, around.shape[2])))[:, 0]
    return bool(_step(zeros, found.shares, np.median) >= _IN_ZERO)


def _in_any_bands(seen: np.ndarray, nearby: np.ndarray, bands: Bands) -> DarkLevels | None:
    """`seen` is (places, 3, bands): leaves, shade and ground."""
    usual, spectra = np.median(seen, axis=0), seen.reshape(len(seen), -1)
    own = [_covariance(seen[:, kind], nearby) + _OWN_LIGHT**2 * np.outer(usual[kind], usual[kind]) for kind in range(3)]
    weights, causes = np.linalg.inv(block_diag(*own) + _LIGHT**2 * np.outer(usual, usual)), _causes(usual, bands)
    # The likeliest place shows which bands are off, and these show how far the part reaches.
    shifts, lead, left, _ = _explain(spectra[nearby].mean(axis=1) - spectra.mean(axis=0), weights, causes)
    shift = shifts[(lead / (1 + left)).argmax()]
    for _ in range(2):
        shares = _shares(spectra @ weights @ shift, nearby)
        if shares is None:
            return None
        [shift], [lead], [left], [whole] = _explain(_step(spectra, shares)[None], weights, causes)
        has_light = np.median(seen[shares > _ODD, 1], axis=0).min() >= NO_LIGHT
        found = DarkLevels(shift[: len(bands)], shares)
    is_explained = left <= whole * (_MOST_UNEXPLAINED if has_light else _MOST_UNEXPLAINED_IF_BLACK)
    return found if is_explained and lead >= _LEAST_LEAD and np.abs(shift).max() > _LEAST_SHIFT else None


def _by_zero_points(leaves: np.ndarray, around: np.ndarray, wider: np.ndarray, bands: Bands) -> Iterator[DarkLevels]:
    """A shift of some colours, or of the red edge, that is too faint to stand out from disease in the means alone."""
    colours = sorted(set(bands.colour))
    sets = [chosen for count in (1, 2, 3) for chosen in combinations(colours, count)]
    sets += [(edge,) for edge in [bands.named("rededge")] if edge is not None]
    patterns = np.array([np.isin(range(len(bands)), chosen) for chosen in sets], float)
    shade, nearby = _mean_of_lowest(around, around[..., colours].sum(axis=2), _SHADE_SHARE), wider[:, :NEARBY]
    witnesses = np.stack([_levels(seen, nearby, patterns) for seen in (leaves, shade.astype(float))], axis=-1)
    by_pattern = zip(patterns, _zero_points(around, patterns).T, witnesses.swapaxes(0, 1), strict=True)
    for (pattern, zeros, seen), places in product(by_pattern, (nearby, wider)):
        shares = _shares(zeros, places)
        if shares is None or (shares > _ODD).sum() < NEARBY:
            continue
        step, usual = _step(zeros, shares, np.median), zeros[shares < _USUAL]
        spread = 1.48 * np.median(np.abs(usual - np.median(usual)))
        if abs(step) < max(_LEAST_SHIFT, _LEAST_ZERO_SPREADS * spread):
            continue
        found, borne_out = DarkLevels(step * pattern, shares), _step(seen, shares, np.median) / step
        if (
            found.stands_apart(_MOST_BETWEEN_ZEROS)
            and _BORNE_OUT[0] < borne_out.min() <= borne_out.max() < _BORNE_OUT[1]
        ):
            yield found


def _zero_points(around: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """(places, patterns) what each pattern of bands would read at each place if there were no light.

    A place's pixels are mixtures of a few things in more or less light. So they lie in a plane that runs through zero,
    whatever the leaves' health or the soil. A dark level moves that plane off zero.
    """
    means = around.mean(axis=1, dtype=float)
    centred = around - means[:, None]
    spreads = centred.transpose(0, 2, 1) @ centred / around.shape[1]
    weights = np.linalg.inv(spreads + _NOISE**2 * np.eye(around.shape[2]))
    # Weighted twice, next to nothing is left of the directions within the plane.
    across = weights @ weights @ patterns.T
    return (means[:, :, None] * across).sum(axis=1) / (patterns.T * across).sum(axis=1)


def _levels(spectra: np.ndarray, nearby: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """(places, patterns) how high each pattern of bands reads, beyond what light and nature explain."""
    light = _LIGHT * np.median(spectra, axis=0)
    weights = np.linalg.solve(_covariance(spectra, nearby) + np.outer(light, light), patterns.T)
    return spectra @ weights / (patterns.T * weights).sum(axis=0)


def _mean_of_lowest(around: np.ndarray, keys: np.ndarray, share: float) -> np.ndarray:
    count = round(share * keys.shape[1])
    return around[np.arange(len(keys))[:, None], np.argpartition(keys, count)[:, :count]].mean(axis=1)


def _shares(levels: np.ndarray, nearby: np.ndarray) -> np.ndarray | None:
    """0 at the usual level, and 1 at the furthest from it."""
    levels = np.sort(levels[nearby])[:, nearby.shape[1] // 2]
    levels -= np.median(levels)
    return levels / levels[np.abs(levels).argmax()] if levels.any() else None


def _step(values: np.ndarray, shares: np.ndarray, middle: Callable[..., np.ndarray] = np.mean) -> np.ndarray:
    """From the usual places to the odd ones."""
    return middle(values[shares > _ODD], axis=0) - middle(values[shares < _USUAL], axis=0)


def _covariance(spectra: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    """What is natural between neighbours. Those on two sides of a seam are left out."""
    kept = differences = spectra - spectra[nearby[:, -1]]
    light = _LIGHT * np.median(spectra, axis=0)
    for _ in range(3):
        natural = kept.T @ kept / (2 * len(kept)) + _NOISE**2 * np.eye(len(light))
        squares = (differences @ np.linalg.inv(natural + np.outer(light, light)) * differences).sum(axis=1)
        kept = differences[squares <= 9 * np.median(squares)]
    return natural


def _causes(usual: np.ndarray, bands: Bands) -> np.ndarray:
    """(causes, 3) how much a natural one shows in leaves, shade and ground: as leaves do, as soil does, or in one."""
    red, green, _ = bands.colour
    leafy, bare = usual[:, bands.named("nir") or green] - usual[:, red], usual[:, red]
    return np.vstack([leafy / max(leafy[0], _NOISE), bare / max(bare[2], _NOISE), np.eye(3)]).clip(0, 1)


def _explain(steps: np.ndarray, weights: np.ndarray, causes: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each difference in leaves, shade and ground: the one shift that fits all three, and three sums of squares.

    They are what it explains beyond the best natural cause, what it leaves, and the whole.
    """
    weighted, identity = steps @ weights, np.eye(len(weights) // 3)

    def fit(shows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        design = np.kron(shows, identity)
        fitted = (
            weighted @ design.T @ np.linalg.solve(design @ weights @ design.T + identity / _LIKELY_SHIFT**2, design)
        )
        return fitted, (fitted * weighted).sum(axis=1)

    shifts, explained = fit(np.ones(3))
    left = ((steps - shifts) @ weights * (steps - shifts)).sum(axis=1)
    lead = explained - np.max([fit(shows)[1] for shows in causes], axis=0)
    return shifts, lead, left, (steps * weighted).sum(axis=1)
