"""Finds that their outlined crowns show to be no palm: the round patch of grass where one stood, or a shadow."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from survey.core.batches import parts
from survey.plants.detection.centres import Centres

_NEIGHBOURS = 12
# The contrast of fronds, from which a planting shows them plainly, and the share of it that every large palm has.
_PLAIN_RIBS, _LEAST_RIBS = 0.05, 0.36
# As a share of the neighbours' radius. A young palm's fronds are too fine to show.
_LARGE = 0.55


def is_flat_ground(crowns: pd.DataFrame, centres: Centres) -> np.ndarray:
    """crowns: the traits of each centre's crown, with `in_view` 0 where it was not outlined."""
    is_flat = np.zeros(len(centres), bool)
    if "ribs" not in crowns:
        return is_flat
    # A crown that the edge of the flight cuts shows ribs on one side only.
    whole = np.flatnonzero((crowns["in_view"] > 0.97) & crowns["ribs"].notna())
    if len(whole) <= _NEIGHBOURS:
        return is_flat
    centres, ribs = centres[whole], crowns["ribs"].to_numpy(float)[whole]
    places = np.column_stack([centres.rows, centres.cols])
    tree, own = KDTree(places), np.array([ribs, centres.radii_m, centres.scores])
    usual = np.empty_like(own)
    for part in parts(places):
        around = tree.query(places[part], _NEIGHBOURS + 1)[1][:, 1:]
        usual[:, part] = np.median(own[:, around], axis=2)
    usual_ribs, usual_radii_m, usual_scores = usual
    lacks_fronds = (usual_ribs > _PLAIN_RIBS) & (ribs < _LEAST_RIBS * usual_ribs)
    # A plant that the user added has a score of 1.
    is_unsure = (centres.scores < usual_scores) | ((ribs < 0.1 * usual_ribs) & (centres.scores < 1))
    is_flat[whole] = lacks_fronds & is_unsure & (centres.radii_m > _LARGE * usual_radii_m)
    return is_flat
