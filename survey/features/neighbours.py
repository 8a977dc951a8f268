"""Each plant against the healthy plants around it, which share its light, its soil and its age."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from survey.core.batches import parts
from survey.core.compiled import compiled
from survey.core.threads import thread_count

NEIGHBOURS = 12
# A patch of ground of about this many plants is taken to hold some healthy ones.
_PATCH_PLANTS = 150
_SURROUNDING_PLANTS = 36


def healthy_level(values: np.ndarray, xy_m: np.ndarray, is_healthy: np.ndarray, count: int = NEIGHBOURS) -> np.ndarray:
    """For each plant, the median of (plants, measures) over the nearest healthy plants, itself left out.

    They may stand far off, beyond the edge of a sick patch. `values` must be finite.
    """
    levels = np.empty(values.shape, np.float32)
    for run, level in healthy_levels(values, xy_m, is_healthy, np.arange(len(values)), count):
        levels[run] = level
    return levels


def healthy_levels(
    values: np.ndarray, xy_m: np.ndarray, is_healthy: np.ndarray, plants: np.ndarray, count: int = NEIGHBOURS
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of these plants, of bounded size, each with its `healthy_level`."""
    values = np.ascontiguousarray(values, np.float32)
    for run, neighbours in nearest_healthy(xy_m, is_healthy, count, plants):
        yield run, _medians(values, neighbours)


def nearest_healthy(
    xy_m: np.ndarray, is_healthy: np.ndarray, count: int, plants: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of these plants, or of all, with the (plants, at most count) rows of their nearest healthy ones."""
    plants = np.arange(len(xy_m)) if plants is None else plants
    healthy = np.flatnonzero(is_healthy) if is_healthy.sum() > 1 else np.arange(len(xy_m))
    if len(healthy) < 2:
        yield plants, plants[:, None]
        return
    tree, count = KDTree(xy_m[healthy]), min(count, len(healthy) - 1)
    for part in parts(plants):
        run = plants[part]
        nearest = healthy[tree.query(xy_m[run], count + 1, workers=thread_count())[1]]
        yield run, np.where(nearest[:, :1] == run[:, None], nearest[:, 1:], nearest[:, :-1])


def surroundings(xy_m: np.ndarray) -> np.ndarray:
    """(plants, at most `_SURROUNDING_PLANTS`) rows of the nearest others, sick or not."""
    return np.concatenate(list(surroundings_in_runs(xy_m)))


def surroundings_in_runs(xy_m: np.ndarray) -> Iterator[np.ndarray]:
    for _, neighbours in nearest_healthy(xy_m, np.ones(len(xy_m), bool), _SURROUNDING_PLANTS):
        yield neighbours.astype(np.int32)


def healthiest(sickness: np.ndarray, xy_m: np.ndarray, share: float) -> np.ndarray:
    """Whether each plant is among that share of its patch of ground which has the least `sickness`."""
    is_chosen = np.zeros(len(sickness), bool)
    patches = [np.arange(len(sickness))] if len(sickness) else []
    while patches:
        patch = patches.pop()
        if len(patch) > 1.5 * _PATCH_PLANTS:
            along = xy_m[patch, np.ptp(xy_m[patch], axis=0).argmax()]
            patches += np.array_split(patch[np.argsort(along, kind="stable")], 2)
        else:
            is_chosen[patch] = sickness[patch] <= np.quantile(sickness[patch], share)
    return is_chosen


@compiled()
def _medians(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Sorts all measures at once, with no branch that depends on a value."""
    count, width = neighbours.shape[1], values.shape[1]
    medians, ordered = np.empty((len(neighbours), width), np.float32), np.empty((count, width), np.float32)
    carried = np.empty(width, np.float32)
    for plant in range(len(neighbours)):
        for filled in range(count):
            for measure in range(width):
                carried[measure] = values[neighbours[plant, filled], measure]
            for place in range(filled):
                for measure in range(width):
                    held, new = ordered[place, measure], carried[measure]
                    ordered[place, measure], carried[measure] = min(held, new), max(held, new)
            for measure in range(width):
                ordered[filled, measure] = carried[measure]
        for measure in range(width):
            medians[plant, measure] = (ordered[count // 2, measure] + ordered[(count - 1) // 2, measure]) / 2
    return medians
