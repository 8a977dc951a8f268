"""Patches where suspect plants stand closer together than chance would put them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import bdtrc

_NEIGHBOURS = 18
_CHANCE = 0.001
_MIN_PLANTS = 4


@dataclass(frozen=True, eq=False)
class HotSpot:
    """members: rows of the suspect plants in it. middle: the row of the one nearest its centre."""

    members: np.ndarray
    middle: int
    width_m: float


def find_hot_spots(xy_m: np.ndarray, is_suspect: np.ndarray, most: int) -> list[HotSpot]:
    """The largest patches first."""
    suspects = np.flatnonzero(is_suspect)
    if len(suspects) < _MIN_PLANTS or len(xy_m) <= 2 * _NEIGHBOURS:
        return []
    tree = KDTree(xy_m, balanced_tree=False, compact_nodes=False)
    neighbours = tree.query(xy_m[suspects], _NEIGHBOURS + 1)[1][:, 1:]
    is_crowded = bdtrc(is_suspect[neighbours].sum(axis=1) - 1, _NEIGHBOURS, is_suspect.mean()) < _CHANCE
    nearest = neighbours[:, : _NEIGHBOURS // 2]
    core, rank = np.nonzero(is_crowded[:, None] & is_suspect[nearest])
    links = (np.ones(len(core), bool), (core, np.searchsorted(suspects, nearest[core, rank])))
    patch = connected_components(coo_array(links, shape=(len(suspects),) * 2), directed=False)[1]
    sizes = np.bincount(patch)
    largest = np.argsort(-sizes, kind="stable")[:most]
    return [_hot_spot(xy_m, suspects[patch == number]) for number in largest if sizes[number] >= _MIN_PLANTS]


def _hot_spot(xy_m: np.ndarray, members: np.ndarray) -> HotSpot:
    from_centre_m = np.linalg.norm(xy_m[members] - xy_m[members].mean(axis=0), axis=1)
    return HotSpot(members, int(members[from_centre_m.argmin()]), float(2 * from_centre_m.max()))
