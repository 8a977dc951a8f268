"""From where plants stand to each one's row and place, and to the gaps between them."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import shapely

from survey.core.batches import parts
from survey.core.threads import map_anywhere, thread_count
from survey.plants.planting.gaps import (
    Vacancies,
    empty_places,
    first_of_each,
    may_hold_plants,
    whole_steps,
    with_cleared,
)
from survey.plants.planting.ground import open_ground
from survey.plants.planting.looks import Colours
from survey.plants.planting.open_lanes import on_strips
from survey.plants.planting.pattern import NEIGHBOURS, Pattern, read_pattern
from survey.plants.planting.roads import on_roads_or_water
from survey.plants.planting.rows import NO_ROW, Rows, find_rows, in_row_order

_LOOKED_AT_TOGETHER = 400


def read_planting(
    plants: pd.DataFrame,
    crop: str,
    ground: shapely.Geometry,
    colours: Colours | None,
    cleared_m: np.ndarray | None = None,
    faint_m: np.ndarray | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `row` and `place` of each plant; and the gaps, with `x_m`, `y_m`, `block`, `row` and `place`.

    plants: with `x_m` east and `y_m` north, `diameter_m` and `block`.
    ground: what was flown and is to be mapped, in the same metres.
    colours: the imagery. Without it, every place with room for a plant is taken for a gap.
    cleared_m: (n, 2) where the user removed plants. What the imagery shows there is not taken for a plant.
    faint_m: (n, 2) finds that were too faint to be taken for plants.
    """
    if len(plants) <= NEIGHBOURS:
        nothing = pd.DataFrame({"row": pd.NA, "place": pd.NA}, plants.index, dtype="Int32")
        return nothing, plants[["x_m", "y_m", "block"]].join(nothing)[:0]
    block, names = pd.factorize(plants["block"])
    diameters_m = plants["diameter_m"].to_numpy(float)
    pattern = read_pattern(plants[["x_m", "y_m"]].to_numpy(float), block)
    rows = find_rows(pattern, block)

    shapely.prepare(ground)
    gaps = empty_places(pattern, rows, crop, diameters_m, ground)
    gaps = gaps[~on_strips(pattern, rows, gaps, crop, ground)]
    if cleared_m is not None:
        gaps = with_cleared(gaps, cleared_m)
    if faint_m is not None:
        gaps = gaps[~may_hold_plants(gaps, pattern, diameters_m, faint_m)]
    if colours is not None:
        # From north to south, so that each part reads one stretch of the imagery.
        gaps = gaps[np.argsort(-gaps.places.imag, kind="stable")]
        gaps = _looked_at(
            gaps, partial(open_ground, pattern=pattern, crop=crop, diameters_m=diameters_m, colours=colours)
        )
    gaps = gaps[first_of_each(gaps, 0.7)]
    # A row crop stands in bare soil, which tells nothing of roads.
    if colours is not None and crop != "row":
        gaps = _looked_at(gaps, partial(_off_roads_and_water, pattern=pattern, crop=crop, colours=colours))

    numbers = _rows_and_places(pattern, rows, gaps, block)
    table = pd.DataFrame({"x_m": gaps.places.real, "y_m": gaps.places.imag, "block": names[block[gaps.mate]]})
    table = table.join(numbers[len(plants) :].reset_index(drop=True))
    table = table.sort_values(["block", "row", "place", "y_m"], ignore_index=True)
    return numbers[: len(plants)].set_axis(plants.index), table


def _looked_at(gaps: Vacancies, look: Callable[[Vacancies], Vacancies]) -> Vacancies:
    """Those that `look` keeps. It reads the imagery, so parts of them go side by side."""
    in_parts = [gaps[part] for part in parts(gaps.places, _LOOKED_AT_TOGETHER)]
    return Vacancies.joined(map_anywhere(operator.call, look, in_parts, thread_count()))


def _off_roads_and_water(gaps: Vacancies, pattern: Pattern, crop: str, colours: Colours) -> Vacancies:
    return gaps[~on_roads_or_water(gaps, pattern, crop, colours)]


def _rows_and_places(pattern: Pattern, rows: Rows, gaps: Vacancies, block: np.ndarray) -> pd.DataFrame:
    """Of the plants and then the gaps. Empty ground counts for the places that it has room for, gaps or not."""
    places, row = np.r_[pattern.places, gaps.places], np.r_[rows.row, gaps.row]
    plant = np.r_[np.arange(len(block)), gaps.mate]
    order = in_row_order(places, pattern.course[plant], row)
    starts_row, starts_block = (np.diff(values, prepend=-1) != 0 for values in (row[order], block[plant[order]]))
    strides_m = (np.diff(places[order], prepend=0) / pattern.heading[plant[order]]).real
    strides = whole_steps(strides_m / pattern.step_m[plant[order]])
    numbers = {}
    for name, counted, starts in (("row", starts_row, starts_block), ("place", strides, starts_row)):
        total, number = np.cumsum(counted), np.zeros(len(places), np.int32)
        number[order] = total - np.maximum.accumulate(total * starts) + 1
        numbers[name] = pd.arrays.IntegerArray(number, row == NO_ROW)
    return pd.DataFrame(numbers)
