"""What each plant looks like beside the plants around it: normal, small, yellow or dead. Never why.

Colours are logarithms of ratios, less those of the nearest green plants, so light and white balance cancel.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survey.core.bands import Bands
from survey.core.units import repeated
from survey.features.neighbours import NEIGHBOURS, healthy_level, nearest_healthy

NORMAL, SMALL, YELLOW, DEAD = "normal", "small", "yellow", "dead"
COUNTED = (SMALL, YELLOW, DEAD)
# A block with fewer plants is judged together with the other such blocks.
LEAST_BLOCK = 30
LEAST_PLANTS = 4
# Band ratios that differ by about a percent are within what light and mosaicking do.
_LEAST_SPREAD = 0.011
_BLOCKS_APART_M = 1e7
# Ratios of diameters: a small plant's to its neighbours', and the most that a neighbour of like size has to its own.
_SMALL_DIAMETER, _LIKE_DIAMETER = 0.7, 1.15
# The rises over the neighbours that are plain to the eye: in the crown's yellowness, and the root of `yellow_leaves`.
_YELLOW_CROWN, _YELLOW_LEAVES = 0.2, 0.075
# Where healthy plants differ much, as in a wood, a plant must also be this many of their spreads from them.
_SMALL_SPREADS, _YELLOW_SPREADS = 2.0, 3.5
# A dead crown keeps less than this share of its neighbours' greenness, and gains this much red against green.
_DEAD_GREENNESS, _DEAD_REDNESS = 0.58, 0.14
# With two bands for a colour, yellowing too takes away greenness.
_DEAD_GREENNESS_WITHOUT_BLUE = 0.35
# The same share in what was taken for its foliage. A palm counts as dead while its heart is still green.
_DEAD_FOLIAGE, _DEAD_PALM_FOLIAGE = 0.35, 0.7
# Below the first a colour is grey. Haze and glare take less than the second from a crown's greenness.
_LEAST_GREENNESS, _BARE_LOSS = 0.1, 0.24
# A rise in the root of `grey_skirt`.
_DEAD_SKIRT = 0.35
# A crown that is darker than its neighbours by more than this lies in shade, or is itself a shadow.
_YELLOW_SHADE, _DEAD_SHADE = -0.2, -0.35
# Dead fronds show as ribs. Bare branches show less, and soil hardly at all.
_PALM_RIBS, _LEAST_RIBS = 0.035, 0.015
# As shares of the flight's usual detection score, and of its usual ribs.
_DOUBTFUL_FIND, _PLAIN_FRONDS = 0.75, 0.75
# The most yellowness that full sun adds to a plant under cloud.
_MOST_SUN = 0.3


@dataclass(frozen=True, eq=False)
class Conditions:
    """names: one of the four for each plant.

    yellow_crown, yellow_leaves: how yellow the whole crown is, and its single leaves. Either is enough from 1.
    is_like_soil: a find that is sure enough, but is not green and has no plant's shape.
    """

    names: np.ndarray
    yellow_crown: np.ndarray
    yellow_leaves: np.ndarray
    is_like_soil: np.ndarray


def judge_conditions(table: pd.DataFrame, spectra: np.ndarray, bands: Bands, crop: str) -> Conditions:
    """table: x_m, y_m, block, diameter_m, detection_score and the crowns' traits. spectra: (plants, bands)."""
    names = repeated(NORMAL, len(table))
    if len(table) < LEAST_PLANTS:
        return Conditions(names, np.zeros(len(table)), np.zeros(len(table)), np.zeros(len(table), bool))
    blocks = _judged_blocks(table)
    own = _measures(table, spectra, bands, crop)
    # Moved apart, blocks have no neighbours in common.
    xy_m = table[["x_m", "y_m"]].to_numpy(float) + _BLOCKS_APART_M * blocks[:, None]
    in_view = table["in_view"].to_numpy(float)
    is_small = _is_small(own["size"].to_numpy(), xy_m) & (in_view > 0.75)
    is_green = _is_green(own, xy_m, blocks)
    around = pd.DataFrame(healthy_level(own.to_numpy(), xy_m, is_green), columns=own.columns, copy=False)
    rise = own - around

    yellow_crown, yellow_leaves = _yellowing(rise, _less_block(own["size"], blocks))
    is_yellow = (np.hypot(yellow_crown, yellow_leaves) >= 1) & (rise["brightness"] > _YELLOW_SHADE)
    is_dull = _is_dull(own, around, bands, crop)
    most_foliage = _DEAD_PALM_FOLIAGE if crop == "palm" else _DEAD_FOLIAGE
    has_no_foliage = own["foliage_greenness"] < most_foliage * around["foliage_greenness"]
    is_dead = (is_dull & has_no_foliage) | (rise["grey_skirt"] > _DEAD_SKIRT)

    # A shrivelled seedling can't be told from a wisp of straw, of which a field has far more.
    is_like_straw = is_small & is_dull & (crop == "row")
    is_plant_shaped = _has_ribs(table, crop) & ~is_like_straw
    # The detector is less sure of a dead palm, but its fronds show as plainly as any.
    has_fronds = (table["ribs"] > max(_PLAIN_FRONDS * table["ribs"].median(), 2 * _PALM_RIBS)) & (crop == "palm")
    is_sure = ~is_doubtful_find(table) | has_fronds.to_numpy()
    is_seen = is_sure & is_plant_shaped & (in_view > 0.5)
    names[is_small] = SMALL
    names[is_seen & is_yellow] = YELLOW
    names[is_seen & is_dead & (rise["brightness"] > _DEAD_SHADE)] = DEAD
    return Conditions(names, yellow_crown, yellow_leaves, is_sure & is_dull & ~is_plant_shaped)


def healthy_spread(differences: np.ndarray | pd.Series) -> float:
    """A standard deviation taken from the lower half alone, which sick plants don't widen."""
    low, high = np.quantile(differences, (0.05, 0.45))
    return max((high - low) / 1.52, _LEAST_SPREAD)


def is_doubtful_find(table: pd.DataFrame) -> np.ndarray:
    """Whether it may be bare ground: the detector was unsure of it, and no surface model shows that it stands tall."""
    if "detection_score" not in table:
        return np.zeros(len(table), bool)
    is_doubtful = table["detection_score"] < _DOUBTFUL_FIND * table["detection_score"].median()
    if "height_m" in table:
        is_doubtful &= ~(table["height_m"] > 0.5 * table["height_m"].median())
    return is_doubtful.to_numpy()


def _judged_blocks(table: pd.DataFrame) -> np.ndarray:
    """A number for each block that is large enough to be judged by itself, and 0 for all the rest."""
    blocks = pd.factorize(table["block"], use_na_sentinel=False)[0]
    return np.where(np.bincount(blocks)[blocks] >= LEAST_BLOCK, blocks + 1, 0)


def _has_ribs(table: pd.DataFrame, crop: str) -> np.ndarray:
    ribs = table["ribs"].fillna(0).to_numpy(float)
    least_ribs = min(_PALM_RIBS if crop == "palm" else _LEAST_RIBS, 0.5 * np.median(ribs))
    return ribs >= least_ribs


def _measures(table: pd.DataFrame, spectra: np.ndarray, bands: Bands, crop: str) -> pd.DataFrame:
    """An unknown value is taken to be ordinary."""
    red, green, blue = np.log(table[["leaf_red", "leaf_green", "leaf_blue"]].to_numpy(np.float32).T)
    foliage = np.log(spectra[:, list(bands.colour)].clip(min=1e-3))
    # A crown that the edge of the flight cuts is larger than what shows.
    diameter_m = table["diameter_m"].to_numpy(float) / table["in_view"].to_numpy(float).clip(min=0.25)
    measures = {
        "size": np.log(diameter_m.clip(min=1e-6)),
        "brightness": green,
        "redness": red - green,
        "greenness": 2 * green - red - blue,
        "foliage_greenness": 2 * foliage[:, 1] - foliage[:, 0] - foliage[:, 2],
        "yellowness": 1.3 * (red - green) + green - blue if bands.has_true_colour else 2 * (red - green),
        "yellow_leaves": np.sqrt(table["yellow_leaves"].to_numpy(float)) if crop == "palm" else 0.0,
        "grey_skirt": np.sqrt(table["grey_skirt"].to_numpy(float)) if crop == "palm" else 0.0,
        "ground_yellowness": 3 * table["ground_yellowness"].to_numpy(float),
    }
    known = pd.DataFrame(measures, dtype=np.float32, copy=False)
    return known.fillna({name: values.median() for name, values in known.items()}).fillna(0)


def _is_green(own: pd.DataFrame, xy_m: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The plants that others are held against. A yellow or dead patch is left out, so that it can't excuse itself."""
    # Bare plants may be the most of a block, so they are kept out of its usual colour.
    is_bare = _is_bare(own["greenness"], own["greenness"].groupby(blocks).transform("quantile", 0.85))
    leafy = own[["yellowness", "redness"]].mask(is_bare)
    # Sun after cloud makes a patch yellower too, but then the ground between the plants changes with them.
    ground = healthy_level(own[["ground_yellowness"]].to_numpy(), xy_m, np.ones(len(own), bool))[:, 0]
    sun = _less_block(pd.Series(ground), blocks).clip(0, _MOST_SUN)
    is_yellow = _less_block(leafy["yellowness"], blocks) - sun > 0.8 * _YELLOW_CROWN
    has_yellow_leaves = _less_block(own["yellow_leaves"], blocks) > 0.8 * _YELLOW_LEAVES
    is_grey = own["greenness"] < 0.5 * own["greenness"].groupby(blocks).transform("median")
    is_brown = _less_block(leafy["redness"], blocks) > _DEAD_REDNESS
    return ~(is_yellow | has_yellow_leaves | (is_grey & is_brown) | is_bare).to_numpy()


def _yellowing(rise: pd.DataFrame, sizes: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Of the crown and of single leaves, as `Conditions` holds them. sizes: logarithms, less the block's."""
    # Ground shows through a plant that is far smaller than its block's, and young leaves are paler.
    youth = (-sizes - 0.3).clip(0, 1)
    crown_limit = max(_YELLOW_CROWN, _YELLOW_SPREADS * healthy_spread(rise["yellowness"])) + 0.4 * youth
    leaves_limit = max(_YELLOW_LEAVES, _YELLOW_SPREADS * healthy_spread(rise["yellow_leaves"]))
    crown, leaves = rise["yellowness"] / crown_limit, rise["yellow_leaves"] / leaves_limit
    return crown.clip(lower=0).to_numpy(), leaves.clip(lower=0).to_numpy()


def _is_small(sizes: np.ndarray, xy_m: np.ndarray) -> np.ndarray:
    """sizes: the logarithm of each diameter."""
    shortfalls, like_shares = np.empty((2, len(sizes)))
    for rows, neighbours in nearest_healthy(xy_m, np.ones(len(sizes), bool), NEIGHBOURS):
        larger_by = sizes[neighbours] - sizes[rows, None]
        shortfalls[rows] = np.median(larger_by, axis=1)
        like_shares[rows] = (larger_by < np.log(_LIKE_DIAMETER)).mean(axis=1)
    least_shortfall = max(-np.log(_SMALL_DIAMETER), _SMALL_SPREADS * healthy_spread(shortfalls))
    # On the border of a young planting, many neighbours are as young.
    return (shortfalls > least_shortfall) & (like_shares < 0.3)


def _is_dull(own: pd.DataFrame, around: pd.DataFrame, bands: Bands, crop: str) -> np.ndarray:
    """Grey or brown among green neighbours. Haze and glare also dull a crown, but they add little red."""
    most_greenness = _DEAD_GREENNESS if bands.has_true_colour else _DEAD_GREENNESS_WITHOUT_BLUE
    is_dull = (own["greenness"] < most_greenness * around["greenness"]) & (around["greenness"] > _LEAST_GREENNESS)
    is_brown = own["redness"] - around["redness"] > _DEAD_REDNESS
    # Among palms and row crops, what is plain grey and has gained no red is mostly a roof or a stone.
    is_bare_tree = _is_bare(own["greenness"], around["greenness"]) & (crop == "tree")
    return ((is_dull & is_brown) | is_bare_tree).to_numpy()


def _is_bare(greenness: pd.Series, others: pd.Series) -> pd.Series:
    """Plain grey, as bare branches are, where others are clearly green."""
    return (greenness < _LEAST_GREENNESS) & (others - greenness > _BARE_LOSS)


def _less_block(values: pd.Series, blocks: np.ndarray) -> pd.Series:
    return values - values.groupby(blocks).transform("median")
