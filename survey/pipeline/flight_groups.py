"""Validation groups for the plants of several flights."""

import numpy as np
from scipy.spatial import KDTree

from survey.core.grid import METRES_PER_DEGREE
from survey.models.duplicates import linked
from survey.pipeline.label_dataset import ground_blocks

# How far apart two flights may put one plant.
SAME_PLANT_M = 3.0


def shared_ground(lonlat: np.ndarray) -> np.ndarray:
    """A number for each plant's patch of ground. A plant that was flown twice is in one patch."""
    xy_m = lonlat * METRES_PER_DEGREE * (np.cos(np.radians(lonlat[:, 1].mean())), 1)
    own = np.arange(len(xy_m))
    distances_m, nearest = KDTree(xy_m).query(xy_m, k=2)
    # Of two plants in the very same place, either may come first.
    other = np.where(nearest[:, 0] == own, nearest[:, 1], nearest[:, 0])
    return ground_blocks(xy_m, linked(np.where(distances_m[:, 1] <= SAME_PLANT_M, other, own)))
