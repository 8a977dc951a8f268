"""Labelled samples, from one source or several."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from survey.core.notes import listed
from survey.core.sample import Sample


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples with their labels as people wrote them.

    samples: may load lazily; they are read one at a time.
    groups: samples of one plant, leaf or patch of ground share a value, and validation never parts them.
    columns: more facts about each sample, to report results by. One named "field" is also held out in turn.
    weights: how many plants each sample stands for, where suspects were likelier to be labelled.
    source: the file to name in messages.
    lonlat: (n, 2) where the plants stand, by which those of several flights are grouped together.
    has_areas: some samples are plots or cells.
    seen: for the plants of flights, whether each was labelled on foot or by eye.
    are_plots: all are plots of one flight, in its usual light.
    healthy_patterns: for each flight, the `usual_pattern` of the plants labelled healthy.
    vividness: that of each flight's `Appearance`.
    is_presumed: the samples that nobody looked at. They are learnt from, and count in no score.
    """

    samples: Sequence[Sample]
    labels: Sequence[str]
    groups: Sequence[Any] | np.ndarray | None = None
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    weights: Sequence[float] | np.ndarray | None = None
    source: str = "labels"
    lonlat: np.ndarray | None = None
    has_areas: bool = False
    seen: Sequence[str] = ()
    are_plots: bool = False
    healthy_patterns: tuple[np.ndarray, ...] = ()
    vividness: tuple[tuple[float, float], ...] = ()
    is_presumed: np.ndarray | None = None

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        """The names of these samples' groups. A sample without a group stands alone."""
        groups = [""] * len(self.labels) if self.groups is None else self.groups
        return np.array([str(groups[row]).strip() or f" {row}" for row in rows])

    def columns_of(self, rows: np.ndarray) -> dict[str, list[Any]]:
        return {name: [column[row] for row in rows] for name, column in self.columns.items()}

    def counts_by_seen(self, rows: np.ndarray) -> dict[str, int]:
        return dict(Counter(self.seen[row] for row in rows[self.are_labelled(rows)] if self.seen and self.seen[row]))

    def are_labelled(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows), bool) if self.is_presumed is None else ~self.is_presumed[rows]

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weights is None else np.asarray(self.weights, float)[rows]


def join_datasets(parts: Sequence[Dataset], sources: Sequence[str], samples: Sequence[Sample]) -> Dataset:
    """Several sources' labels end to end, for `samples` that already are. Groups of one name become one group."""
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns: dict[str, list[Any]] = {name: [] for name in names}
    labels: list[str] = []
    groups: list[Any] = []
    weights, lonlat = [], []
    for part in parts:
        blanks = [""] * len(part.labels)
        labels.extend(part.labels)
        groups.extend(blanks if part.groups is None else part.groups)
        weights.append(part.weights_of(np.arange(len(blanks))))
        lonlat.append(np.full((len(blanks), 2), np.nan) if part.lonlat is None else part.lonlat)
        for name, column in columns.items():
            column.extend(part.columns.get(name, blanks))
    if len(parts) > 1:
        columns["source"] = [source for source, part in zip(sources, parts, strict=True) for _ in part.labels]
    if sum(part.lonlat is not None for part in parts) > 1:
        _group_by_ground(groups, np.concatenate(lonlat))
    source = listed([part.source for part in parts])
    has_areas = any(part.has_areas for part in parts)
    seen = [how for part in parts for how in part.seen or [""] * len(part.labels)]
    patterns = tuple(pattern for part in parts for pattern in part.healthy_patterns)
    joined = Dataset(samples, labels, groups, columns, np.concatenate(weights), source, healthy_patterns=patterns)
    is_presumed = ~np.concatenate([part.are_labelled(np.arange(len(part.labels))) for part in parts])
    are_plots = len(parts) == 1 and parts[0].are_plots
    vivid = tuple(each for part in parts for each in part.vividness)
    return replace(
        joined, has_areas=has_areas, seen=seen, are_plots=are_plots, is_presumed=is_presumed, vividness=vivid
    )


def _group_by_ground(groups: list[str], lonlat: np.ndarray) -> None:
    """Group the plants of several flights afresh, so that a plant flown twice is on one side of a split."""
    # Importing it loads scipy, which tables and photos are spared.
    from survey.models.validation.ground_groups import shared_ground

    rows = np.flatnonzero(np.isfinite(lonlat[:, 0]))
    for row, number in zip(rows, shared_ground(lonlat[rows]), strict=True):
        groups[row] = f"ground {number}"
