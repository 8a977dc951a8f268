"""Where plants stand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np

from survey.core.grid import Grid


@dataclass(frozen=True, eq=False)
class Centres:
    """One entry a plant: continuous pixel coordinates, a first guess at the crown's radius, and a score of 0 to 1."""

    rows: np.ndarray
    cols: np.ndarray
    radii_m: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def places_m(self, grid: Grid) -> np.ndarray:
        """(plants, 2) distances down and across from the corner of their grid."""
        return np.column_stack([self.rows, self.cols]) * grid.pixel_size_m

    def with_more(self, more: Centres) -> Centres:
        """In reading order."""
        both = Centres(*(np.append(getattr(self, field.name), getattr(more, field.name)) for field in fields(Centres)))
        return both[np.lexsort((both.cols, np.floor(both.rows)))]

    def __getitem__(self, selection: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[selection] for field in fields(self)))


class Trait(IntEnum):
    """What the middle of a candidate looks like. All but NDVI are as the network saw them. Unknown ones are 0."""

    BRIGHTNESS = 0
    GREEN = 1
    YELLOW = 2
    RELIEF = 3
    NDVI = 4
    LEAVES = 5  # A seedling's green pixels.
    RIM_DOWN = 6  # How a tree's rim brightens, away from its shadow.
    RIM_ACROSS = 7


@dataclass(frozen=True, eq=False)
class Candidates(Centres):
    """What the network takes for plants, however faintly.

    traits: (candidates, len(Trait)) float32.
    is_hedge: it looks like part of a hedge or closed row.
    is_wide: it was found in the wide look that trees get; see `merged_looks`.
    """

    traits: np.ndarray
    is_hedge: np.ndarray
    is_wide: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All the parts in reading order, which doesn't depend on how they were divided."""
        empty, no_flags = np.empty(0), np.empty(0, bool)
        nothing = cls(empty, empty, empty, empty, np.empty((0, len(Trait)), np.float32), no_flags, no_flags)

        def whole(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in (nothing, *parts)])

        order = np.lexsort((whole("cols"), np.floor(whole("rows"))))
        return cls(*(whole(field.name)[order] for field in fields(cls)))
