"""How unlike its neighbours or its block each plant is, in the ways that sick plants differ.

Every sign is a ratio of bands, so dimmer light cancels, and counts in one direction only, so a plant that is greener
than the rest is not flagged. What remains of size, cloud and ground is then regressed out.
"""

import numpy as np
import pandas as pd

from survey.core.bands import Bands
from survey.core.memory import give_back_freed_memory
from survey.core.units import repeated
from survey.features.indices import main_index
from survey.features.neighbours import healthy_level
from survey.field.blossom import IN_BLOOM_SHARE, is_in_flower
from survey.field.condition import (
    DEAD,
    LEAST_BLOCK,
    LEAST_PLANTS,
    NORMAL,
    YELLOW,
    Conditions,
    healthy_spread,
    is_doubtful_find,
    judge_conditions,
)

# Below this score a plant is within the ordinary spread, and no reason is named.
NOTABLE = 2.0
# From this score a plant deserves a look.
UNUSUAL = 3.0
VERY_UNUSUAL = 6.0
ORDINARY = "like its neighbours"
UNJUDGED = "not judged: its reflectance is zero or less"
IN_FLOWER = "white or pink: it may be in flower"
# No harmless cause may excuse more than this, or a patch that is stunted and yellow would pass as merely small.
_MOST_EXPLAINED = 0.15
# Its place among the harmless causes, and how far it moves a sign for each step that it dims the light.
_CLOUD, _MOST_TINT_OF_CLOUD = 2, 0.3
_FIT_PLANTS = 20_000
_FULL_BLOOM_SHARE = 0.9
# No leaf reflects less red or green than this. Ratios to less would make every other plant look sick.
_LEAST_REFLECTANCE = 0.004
_REGIONS_NM = {
    "blue": (430, 515),
    "green": (516, 585),
    "red": (600, 692),
    "rededge": (695, 735),
    "nir": (760, 930),
    "plateau": (1030, 1120),
    "water": (1480, 1750),
}
_LOW_INFRARED = "less near infrared"
_PALE_HEART = "paler at the centre"
_YELLOWED = "more yellowed leaves"
_YELLOWER = "yellower"
_LOOKS_DEAD = "looks dead: few or no green leaves"
_THIN = "thinner foliage"
# Signs that also have many harmless causes count for less.
_WEIGHTS = {_PALE_HEART: 0.6, _THIN: 0.5}


def judge_plants(table: pd.DataFrame, spectra: np.ndarray, bands: Bands, crop: str) -> dict[str, np.ndarray]:
    """The columns `condition`, `anomaly` and `anomaly_reason`."""
    count = len(table)
    names, scores, reasons = repeated(NORMAL, count), np.zeros(count), repeated(UNJUDGED, count)
    least = _LEAST_REFLECTANCE if bands.is_reflectance else 0.0
    has_flowers = is_in_flower(table, bands, crop)
    is_judged = (spectra[:, list(bands.colour[:2])] > least).all(axis=1)
    # Blossom would make the green trees beside it look yellow. In full bloom, it is a tree without any that is odd.
    if has_flowers.sum() < _FULL_BLOOM_SHARE * count:
        is_judged &= ~has_flowers
    if not is_judged.all():
        table, spectra = table[is_judged], spectra[is_judged]
    conditions = judge_conditions(table, spectra, bands, crop)
    names[is_judged] = conditions.names
    give_back_freed_memory()
    scores[is_judged], reasons[is_judged] = _rank_by_condition(*score_anomaly(table, spectra, bands), conditions)
    # A lone white crown may yet be bleached wood, and so deserves a look.
    scores[has_flowers] = UNUSUAL if has_flowers.sum() < IN_BLOOM_SHARE * count else NOTABLE
    names[has_flowers], reasons[has_flowers] = NORMAL, IN_FLOWER
    return {"condition": names, "anomaly": scores, "anomaly_reason": reasons}


def score_anomaly(
    table: pd.DataFrame, spectra: np.ndarray, bands: Bands, are_areas: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each plant's strongest sign, in robust standard deviations from 0 up, and that sign in words.

    table: x_m, y_m, diameter_m, block, the crown's traits and the main index by zone. spectra: (plants, bands).
    """
    count = len(table)
    scores, reasons = np.zeros(count), repeated(ORDINARY, count)
    if count < LEAST_PLANTS:
        return scores, reasons
    regions = _log_regions(spectra, bands)
    xy_m, everyone = table[["x_m", "y_m"]].to_numpy(float), np.ones(count, bool)
    blocks = pd.factorize(table["block"], use_na_sentinel=False)[0] if "block" in table else np.zeros(count, int)
    size = _filled(np.log(table["diameter_m"].to_numpy(float).clip(min=1e-6)))
    size -= np.median(size)
    daylight = healthy_level(regions["green"][:, None], xy_m, everyone)[:, 0]
    # Size, marked smallness and cloud. Among plants only dimming counts as cloud, since a yellow patch is bright.
    light = (daylight - np.median(daylight)).clip(max=np.inf if are_areas else 0.1)
    nuisances = [size.clip(-0.3, 0.3), (size + 0.2).clip(-1, 0), light]
    # Some of the ground always shows through a crown.
    nuisances.append(_filled(_column(table, "ground_greenness", 0.0)))
    # Few pixels, a neighbour's shadow, or part of a crown give a less certain colour.
    shade = (regions["green"] - daylight + 0.2).clip(-1, 0)
    trust = np.exp(0.5 * (size.clip(-1.5, 0) + shade)) * _filled(_column(table, "in_view", 1.0))
    signs = _signs(table, regions, bands)
    unexplained = np.empty((count, len(signs)), np.float32)
    for column, (sign, values) in enumerate(signs.items()):
        # Chlorophyll moves every ratio to the visible bands, so it is taken out of the near infrared's.
        hues = [regions["red"] - regions["green"], regions["blue"] - regions["green"]] if sign == _LOW_INFRARED else []
        if are_areas:
            # Cloud tints the hues too, so it is taken out of them first.
            values, *hues = (_residuals(_filled(each), nuisances, _MOST_TINT_OF_CLOUD) for each in (values, *hues))
            unexplained[:, column] = _residuals(values, hues) if hues else values
        else:
            unexplained[:, column] = _residuals(_filled(values), [*nuisances, *hues])
    levels = healthy_level(unexplained, xy_m, everyone)
    # Each plot is a block of its own.
    wider = "the trial" if blocks.max() + 1 == count else "its block"
    for sign, residuals, level in zip(signs, unexplained.T, levels.T, strict=True):
        comparisons = {
            wider: residuals - _block_levels(residuals, blocks),
            "its neighbours": residuals - level,
        }
        for others, differences in comparisons.items():
            spread = healthy_spread(differences)
            if sign in (_YELLOWED, _THIN):
                # These shares have a floor and a long tail, so their healthy side is too narrow to judge by.
                spread = max(spread, (np.quantile(differences, 0.96) - np.median(differences)) / 1.75)
            score = _WEIGHTS.get(sign, 1.0) * trust * differences / spread
            reasons[(score > scores) & (score >= NOTABLE)] = f"{sign} than {others}"
            scores = np.maximum(scores, score)
    hold_down(scores, reasons, is_doubtful_find(table))
    return scores, reasons


def _rank_by_condition(
    scores: np.ndarray, reasons: np.ndarray, conditions: Conditions
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and reasons with every yellow plant unusual, and every dead one above all the living."""
    scores, reasons = scores.copy(), reasons.copy()
    hold_down(scores, reasons, conditions.is_like_soil)
    least = UNUSUAL * np.hypot(conditions.yellow_crown, conditions.yellow_leaves)
    is_raised = (conditions.names == YELLOW) & (scores < least)
    signs = np.where((conditions.yellow_leaves > conditions.yellow_crown)[is_raised], _YELLOWED, _YELLOWER)
    scores[is_raised], reasons[is_raised] = least[is_raised], np.char.add(signs, " than its neighbours")
    is_dead = conditions.names == DEAD
    if is_dead.any():
        floor = max(scores[~is_dead].max(initial=0) + 0.1, VERY_UNUSUAL)
        scores[is_dead] += max(floor - scores[is_dead].min(), 0)
        reasons[is_dead] = _LOOKS_DEAD
    return scores, reasons


def hold_down(scores: np.ndarray, reasons: np.ndarray, may_be_ground: np.ndarray, what: str = "no plant") -> None:
    """Bare ground that was taken for a plant is as unlike the plants as can be, and must not head the list."""
    is_held = may_be_ground & (scores > UNUSUAL)
    scores[is_held] = UNUSUAL + np.log10(scores[is_held] / UNUSUAL)
    reasons[is_held] += f", but it may be {what}"


def _signs(table: pd.DataFrame, regions: dict[str, np.ndarray], bands: Bands) -> dict[str, np.ndarray]:
    """Measures that rise as a plant sickens."""
    signs = {"less green": regions["red"] - regions["green"]}
    if bands.has_true_colour:
        signs[_YELLOWER] = (regions["red"] + regions["green"]) / 2 - regions["blue"]
        signs["greyer"] = (regions["red"] + regions["blue"]) / 2 - regions["green"]
    if "nir" in regions:
        signs[_LOW_INFRARED] = (regions["red"] + regions["green"]) / 2 - regions["nir"]
        if "rededge" in regions:
            signs["weaker red edge"] = regions["rededge"] - regions["nir"]
    if "plateau" in regions and "water" in regions:
        signs["drier"] = regions["water"] - regions["plateau"]
    index = main_index(bands)
    signs[_PALE_HEART] = _column(table, f"{index}_middle", 0.0) - _column(table, f"{index}_inner", 0.0)
    signs[_YELLOWED] = 0.4 * np.sqrt(_column(table, "yellow_leaves", 0.0) + 0.002)
    signs[_THIN] = -0.2 * _column(table, "foliage_cover", 1.0)
    return signs


def _log_regions(spectra: np.ndarray, bands: Bands) -> dict[str, np.ndarray]:
    """The logarithm of the mean over each region that has bands. Red, green and blue fall back on their stand-ins."""
    regions = {name: slice(band, band + 1) for name, band in zip(("red", "green", "blue"), bands.colour, strict=True)}
    for name, (low_nm, high_nm) in _REGIONS_NM.items():
        first, stop = np.searchsorted(bands.wavelengths_nm, (low_nm, high_nm + 0.5))
        if stop > first and (name not in regions or first <= regions[name].start < stop):
            regions[name] = slice(first, stop)
    return {name: _filled(np.log(spectra[:, part].mean(1, float).clip(min=1e-3))) for name, part in regions.items()}


def _residuals(values: np.ndarray, causes: list[np.ndarray], most_tint_of_cloud: float | None = None) -> np.ndarray:
    """What the causes don't explain, by a fit that gives no weight to the plants far on the sick side."""
    if len(values) < LEAST_BLOCK:
        return values
    stride = -(-len(values) // _FIT_PLANTS)
    centred = [cause - np.median(cause[::stride]) for cause in causes]
    design = np.column_stack([np.ones(len(values[::stride])), *(cause[::stride] for cause in centred)])
    target = values[::stride] - np.median(values[::stride])
    # A few odd plants must not be able to explain themselves away.
    typical = (np.abs(design) <= 3 * np.quantile(np.abs(design), 0.9, axis=0) + 0.02).all(1)
    ridge = 1e-5 * len(target) * np.eye(design.shape[1])
    slopes = np.zeros(design.shape[1])
    for turn in range(16):
        errors = target - design @ slopes
        scaled = errors / healthy_spread(errors)
        # Least absolute errors first, which needs no good start; then Tukey's weights, which drop the outliers.
        weights = typical * (1 / np.hypot(1, scaled) if turn < 8 else (1 - (scaled / 3.5) ** 2).clip(min=0) ** 2)
        slopes = np.linalg.solve(design.T * weights @ design + ridge, design.T @ (weights * target))
    if most_tint_of_cloud is not None:
        # A patch holds so many cells that its colour would pass for that of more light, however little more.
        slopes[1 + _CLOUD] = np.clip(slopes[1 + _CLOUD], -most_tint_of_cloud, most_tint_of_cloud)
    return values - sum(
        (slope * cause).clip(-_MOST_EXPLAINED, _MOST_EXPLAINED)
        for slope, cause in zip(slopes[1:], centred, strict=True)
    )


def _block_levels(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The level of each plant's block, on its healthy side. A small block takes the field's."""
    groups = pd.Series(values).groupby(blocks)
    levels = groups.quantile(0.4).where(groups.size() >= LEAST_BLOCK, np.quantile(values, 0.4))
    return levels.to_numpy()[blocks]


def _column(table: pd.DataFrame, name: str, default: float) -> np.ndarray:
    return table[name].to_numpy(float) if name in table else np.full(len(table), default)


def _filled(values: np.ndarray) -> np.ndarray:
    """An unknown value is taken to be ordinary."""
    known = np.isfinite(values)
    return values if known.all() else np.where(known, values, np.median(values[known]) if known.any() else 0.0)
