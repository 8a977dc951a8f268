"""Labelled samples, checked and brought to one sensor, as recipes see them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from survey.core.bands import RGB, Bands
from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.sample import Sample
from survey.core.settings import LabelSettings
from survey.core.severity import plain_numbers
from survey.features.resampling import BandMatch, at_scale, match_bands, with_widths
from survey.models.dataset import Dataset
from survey.models.duplicates import find_copies, fingerprint, join, thumbnail
from survey.models.target import HEAD_IT_SEVERITY, Classes, choose_classes, normalise_label
from survey.networks.graph import Graph

Value = TypeVar("Value")

_MAX_FIELDS = 12
_STEADY_COUNT = 200


@dataclass(frozen=True)
class Effort:
    """How much a recipe is to try.

    quick: spend seconds, and download nothing, as in a run.
    competing: `auto` is comparing recipes, so each tries only its quicker classifiers.
    compare_bands: `pca-cnn` also trains on random bands and on fewer bands.
    classifier: the one that the user asked for, or part of its name.
    """

    quick: bool = False
    competing: bool = False
    compare_bands: bool = False
    classifier: str | None = None

    @property
    def is_thorough(self) -> bool:
        """Whether there is time for more rows, and for comparisons that only inform."""
        return not (self.quick or self.competing)

    def allowed(self, classifiers: Sequence[str]) -> list[str]:
        """Those that a whole name, or a part such as "svm" or "linear", stands for; all, if none was asked for."""
        if self.classifier is None:
            return list(classifiers)
        if self.classifier in classifiers:
            return [self.classifier]
        return [name for name in classifiers if f"-{self.classifier}-" in f"-{name}-"]


class TrainingSet:
    """The usable part of a dataset. Arrays have one row for each of `samples()`.

    rows: each sample's place in the dataset.
    outdoors: some samples were taken under daylight, so cloud and shade must not move the result.
    has_images: the samples are more than lone spectra.
    usual_aspect: the median of the objects' rows over their columns.
    has_standings: all are plants of flights, compared with their neighbours.
    prior: the network of a shipped model that the labels are to refine.
    """

    def __init__(
        self, dataset: Dataset, settings: LabelSettings, effort: Effort, notes: Notes, prior: Graph | None = None
    ) -> None:
        self._dataset, self.source = dataset, dataset.source
        self.effort, self.notes, self.prior = effort, notes, prior
        self.has_areas, self.are_plots = dataset.has_areas, dataset.are_plots
        self.healthy_patterns, self.vividness = dataset.healthy_patterns, dataset.vividness
        self._memos: dict[Hashable, Any] = {}

        labels = np.array([normalise_label(label) for label in dataset.labels], object)
        names = choose_classes(labels, settings, self.source)[0].names
        rows = np.flatnonzero([label in names for label in labels])
        facts = [_Facts.of(dataset.samples[row]) for row in rows.tolist()]
        self._choose_sensor(facts)
        signatures = self._signatures(facts)

        copies = find_copies([one.fingerprint for one in facts], None if self.outdoors else signatures)
        contradicted = self._list_copies(copies, labels[rows], [one.name for one in facts])
        labels[rows[contradicted]] = ""
        self.classes, self.left_out = self._choose_classes(labels, settings)
        if np.isfinite(plain_numbers(self.classes.names)).sum() > 2:
            notes.advise(f"The labels are numbers, and each was taken for a class. {HEAD_IT_SEVERITY}")
        kept = np.array([label in self.classes.names for label in labels[rows]])

        self.rows = rows[kept]
        self.targets = np.array([self.classes.names.index(label) for label in labels[self.rows]])
        self.spectra = signatures[kept, : len(self.bands)].astype(np.float32)
        self.fingerprints = sorted({one.fingerprint for one in compress(facts, kept)})
        self.copies = np.unique(copies[kept], return_inverse=True)[1]
        self.groups = self._join_groups()
        for name in self.lone_classes:
            notes.advise(f"All of class {name} is in one group, so validation never finds it: label it elsewhere too.")
        self.columns = dataset.columns_of(self.rows)
        self.fields = np.array([str(value) for value in self.columns.get("field", [""] * len(self))])
        self.counts_by_seen = dataset.counts_by_seen(self.rows)
        self.is_labelled = dataset.are_labelled(self.rows)
        self.weights = dataset.weights_of(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def lone_classes(self) -> list[str]:
        """Those whose samples are all in one group."""
        names = enumerate(self.classes.names)
        return [name for target, name in names if len(set(self.groups[self.targets == target])) == 1]

    @property
    def fields_to_leave_out(self) -> list[str]:
        """Each is held out in turn, where there are several and not too many."""
        names = np.unique(self.fields).tolist()
        return names if 2 <= len(names) <= _MAX_FIELDS else []

    @property
    def are_photos(self) -> bool:
        return self.bands == RGB and self.has_images and not self.outdoors

    @cached_property
    def steady_weights(self) -> np.ndarray:
        """Where a few random visits carry nearly all the weight, luck would decide. They then count for less."""
        effective_count = self.weights.sum() ** 2 / (self.weights @ self.weights)
        return self.weights ** (2 / 3) if effective_count < _STEADY_COUNT else self.weights

    @cached_property
    def standings(self) -> np.ndarray:
        return np.array([sample.standing for sample in self.samples()], np.float32)

    def samples(self) -> Iterator[Sample]:
        for row in self.rows.tolist():
            sample = self._dataset.samples[row]
            match = self._matches[sample.bands]
            yield at_scale(match.apply(match.select(sample)), self.pixel_size_m, self.thinning)

    def memo(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Work that many folds and candidates share, done once."""
        if key not in self._memos:
            self._memos[key] = compute()
        return self._memos[key]

    def _choose_sensor(self, facts: list[_Facts]) -> None:
        """The poorest of the sensors, since the others can be reduced to it."""
        sensors = {one.bands: one.name for one in facts}
        self.bands = with_widths(min(sensors, key=len))
        self._matches: dict[Bands, BandMatch] = {}
        for bands, name in sensors.items():
            try:
                self._matches[bands] = match_bands(self.bands, bands, name or self.source)
            except InputError as error:
                cause = f"it comes from another sensor than the other samples: {error.cause}"
                raise InputError(error.source, cause, "Train a model for each sensor.") from error
        if any(match.weights is not None for match in self._matches.values()):
            self.notes.advise(
                f"The samples come from several sensors, and were resampled to one of {len(self.bands)} bands."
            )
        self.pixel_size_m = max((one.pixel_size_m for one in facts if one.pixel_size_m), default=None)
        self.thinning = max(one.thinning for one in facts)
        self.outdoors = any(one.outdoors for one in facts)
        self.has_standings = all(one.has_standing for one in facts)
        self.usual_pixel_count = float(np.median([one.pixel_count for one in facts]))
        self.usual_aspect = float(np.median([one.aspect for one in facts]))
        self.has_images = self.usual_pixel_count >= 4

    def _signatures(self, facts: list[_Facts]) -> np.ndarray:
        """(samples, values): the mean spectrum in the chosen bands, and then the thumbnail."""
        signatures = []
        for one in facts:
            match = self._matches[one.bands]
            spectrum = match.convert(one.mean_spectrum[list(match.indices)])
            signatures.append(np.concatenate([spectrum, one.thumbnail]))
            if not np.isfinite(signatures[-1]).all():
                cause = f"sample {one.name} has values that are not numbers"
                raise InputError(self.source, cause, "Correct or remove it.")
        return np.array(signatures)

    def _list_copies(self, copies: np.ndarray, labels: np.ndarray, names: list[str]) -> np.ndarray:
        """Record the duplicates, and return which of them contradict each other."""
        self.duplicates: list[list[str]] = []
        self.contradictions: list[list[str]] = []
        contradicted = np.zeros(len(copies), bool)
        for copy in np.flatnonzero(np.bincount(copies) > 1):
            members = np.flatnonzero(copies == copy)
            if len(set(labels[members])) > 1:
                contradicted[members] = True
                self.contradictions.append([names[member] for member in members])
            else:
                self.duplicates.append([names[member] for member in members])
        if self.duplicates:
            self.notes.advise(f"{len(self.duplicates)} samples have duplicates, which stay on one side of every split.")
        if self.contradictions:
            self.notes.advise(
                f"{contradicted.sum()} samples are duplicates with contradictory labels, and were left out."
            )
        return contradicted

    def _choose_classes(self, labels: np.ndarray, settings: LabelSettings) -> tuple[Classes, dict[str, int]]:
        try:
            return choose_classes(labels, settings, self.source)
        except InputError as error:
            cause = f"too little is left without the duplicate samples whose labels contradict: {error.cause}"
            remedy = f"Check the labels of {listed(self.contradictions[0])}."
            raise InputError(self.source, cause, remedy) from error

    def _join_groups(self) -> np.ndarray:
        if self._dataset.groups is None:
            return self.copies
        groups = join(self._dataset.groups_of(self.rows), self.copies)
        if groups.max() == 0:
            self.notes.advise(
                "All samples are in one group, so validation split it. Expect lower figures on other ground."
            )
            return self.copies
        return groups


@dataclass(frozen=True)
class _Facts:
    """What is kept of a sample after one look at it."""

    name: str
    bands: Bands
    pixel_size_m: float | None
    thinning: int
    pixel_count: int
    aspect: float
    outdoors: bool
    has_standing: bool
    fingerprint: str
    mean_spectrum: np.ndarray
    thumbnail: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> _Facts:
        return cls(
            name=sample.name,
            bands=sample.bands,
            pixel_size_m=sample.pixel_size_m,
            thinning=sample.thinning,
            pixel_count=int(np.count_nonzero(sample.mask)),
            aspect=sample.mask.any(1).sum() / max(sample.mask.any(0).sum(), 1),
            outdoors=sample.outdoors,
            has_standing=sample.standing is not None,
            fingerprint=fingerprint(sample),
            mean_spectrum=sample.mean_spectrum,
            thumbnail=thumbnail(sample),
        )
