"""What healthy and sick plants looked like in training, by which a change over a whole field is noticed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from survey.core.bands import NAMED_BANDS_NM, Bands
from survey.features.spectra import changes_of_light, log_spectra
from survey.features.standing import ACROSS, AFTER_SPECTRUM, GROUND, GROUND_BANDS, PATTERN_COUNT
from survey.models.estimators.classifiers import discriminants
from survey.models.target import Classes

_FEWEST_HEALTHY = 5
# Logarithms of ratios. A disease that moves no band by more than this does not show in the spectrum.
_LEAST_STEP = 0.02


class HealthyLook(BaseModel):
    """The log spectrum of one flight's healthy plants, and its `Appearance.ground`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    spectrum: list[float]
    ground: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)

    @classmethod
    def of(cls, spectra: np.ndarray, ground: np.ndarray) -> HealthyLook:
        return cls(spectrum=np.median(log_spectra(sparse_sample(spectra)), axis=0).tolist(), ground=ground.tolist())


def sparse_sample(spectra: np.ndarray) -> np.ndarray:
    return spectra[:: len(spectra) // 5000 + 1]


class Baseline(BaseModel):
    """flights: those that it was trained on. A model for anyone's camera has none.

    step: from the healthy plants' log spectrum to the sick ones'. standing_step: the same for a whole standing.
    guide: see `learn_guide`.
    sick_share: of the plants of training, on which the model's probabilities rest.
    healthy_pattern: where the pattern of its healthy plants lay along the guide.
    vividness: that of each colour picture that it learnt from.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    flights: list[HealthyLook]
    step: list[float]
    standing_step: list[float]
    guide: list[float]
    sick_share: float | None = Field(default=None, gt=0, lt=1)
    healthy_pattern: float | None = None
    vividness: list[tuple[float, float]] = []

    @classmethod
    def learn(
        cls,
        spectra: np.ndarray,
        standings: np.ndarray,
        is_sick: np.ndarray,
        weights: np.ndarray,
        bands: Bands,
        healthy_patterns: Sequence[np.ndarray],
    ) -> Baseline:
        """`weights` undo the scouts' preference for the plainest cases."""

        def step(values: np.ndarray) -> list[float]:
            sick, healthy = (np.average(values[side], 0, weights[side]) for side in (is_sick, ~is_sick))
            return (sick - healthy).tolist()

        around = spectra * np.exp(-standings[:, : len(bands)])
        grounds, flight = np.unique(standings[:, GROUND], axis=0, return_inverse=True)
        healthy = [(flight == number) & ~is_sick for number in range(len(grounds))]
        fewest = min(_FEWEST_HEALTHY, max(map(np.sum, healthy)))
        pairs = zip(healthy, grounds, strict=True)
        levels = np.array([np.median(log_spectra(around[flight == number]), axis=0) for number in range(len(grounds))])
        guide = learn_guide(standings[:, : ACROSS.start], is_sick, bands)
        pattern_levels = [guide[-PATTERN_COUNT:] @ pattern for pattern in healthy_patterns]
        return cls(
            flights=[HealthyLook.of(around[rows], ground) for rows, ground in pairs if rows.sum() >= fewest],
            step=step(log_spectra(spectra) - levels[flight]),
            standing_step=step(standings),
            guide=guide.tolist(),
            sick_share=float(np.average(is_sick, weights=weights)),
            healthy_pattern=float(np.mean(pattern_levels)) if pattern_levels else None,
        )

    @classmethod
    def from_report(cls, validation: Mapping[str, Any], classes: Classes, bands: Bands) -> Baseline | None:
        """For the recipes that read spectra as they are, from the class means that their reports show."""
        try:
            shown = validation["spectra"]
            columns = [shown["wavelengths_nm"].index(wavelength) for wavelength in bands.wavelengths_nm]
            commonest = max(classes.disease, key=validation["class_counts"].__getitem__)
            means = [shown["means"][name] for name in (classes.healthy[0], commonest)]
            healthy, sick = log_spectra(np.array(means, float)[:, columns])
            shape = sick - healthy - (sick - healthy).mean()
            guide = np.pad(shape / max(shape @ shape, 1e-12), (0, AFTER_SPECTRUM + ACROSS.start))
            flights = [HealthyLook(spectrum=healthy.tolist())]
            return cls(flights=flights, step=shape.tolist(), standing_step=[], guide=guide.tolist())
        except (LookupError, TypeError, ValueError, AttributeError):
            return None

    def fits(self, band_count: int) -> bool:
        return (
            {len(self.step), *(len(flight.spectrum) for flight in self.flights)} == {band_count}
            and len(self.standing_step) == band_count + AFTER_SPECTRUM
            and len(self.guide) == band_count + AFTER_SPECTRUM + ACROSS.start
        )

    def pattern_move(self, pattern: np.ndarray) -> float:
        """How far plants of this `usual_pattern` lie from the healthy ones of training, where the sick lay at 1."""
        if self.healthy_pattern is None:
            return 0.0
        return float(pattern @ self.guide[-PATTERN_COUNT:]) - self.healthy_pattern

    def unexplained_move(self, now: HealthyLook, earlier: Sequence[HealthyLook], bands: Bands) -> float:
        """By how many of `step` the healthiest plants have moved since the nearest of `earlier`.

        A move that the open ground made too is the light's, and does not count.
        """
        step = np.array(self.step) - np.mean(self.step)
        if np.ptp(step) < _LEAST_STEP or not earlier:
            return 0.0
        moves = []
        for then in earlier:
            change = np.subtract(now.spectrum, then.spectrum)
            is_light = any(np.std(change - light) < change.std() / 2 for light in _seen_on_ground(now, then, bands))
            moves.append(0.0 if is_light else float(step @ change / (step @ step)))
        return min(moves)


def learn_guide(measures: np.ndarray, is_sick: np.ndarray, bands: Bands) -> np.ndarray:
    """A weight for each of `Appearance.measures`, scaled so that these sick plants lie 1 above the healthy ones.

    A camera with more than the colour bands is guided by its spectrum alone.
    """
    count = len(bands)
    spectrum = measures[:, :count] - measures[:, :count].mean(axis=1, keepdims=True)
    # The crown's own colour comes next, and repeats the spectrum.
    pattern = measures[:, count + 3 :] if count <= 3 else measures[:, :0]
    values = np.hstack([spectrum, pattern]).astype(float)
    light = np.pad(changes_of_light(bands.wavelengths_nm), ((0, 0), (0, pattern.shape[1])))
    _, by_class, _ = discriminants(values, is_sick.astype(int), 0.3 if count <= 3 else 0.01, light)
    weights = by_class[:, 1] - by_class[:, 0]
    weights /= max(weights @ (values[is_sick].mean(0) - values[~is_sick].mean(0)), 1e-12)
    guide = np.zeros(measures.shape[1])
    guide[:count] = weights[:count] - weights[:count].mean()
    guide[count + 3 : count + 3 + pattern.shape[1]] = weights[count:]
    return guide


def _seen_on_ground(now: HealthyLook, then: HealthyLook, bands: Bands) -> list[np.ndarray]:
    """What the ground's change would do to the plants' log spectrum, as a gain and as haze."""
    grounds = np.array([now.ground, then.ground])
    is_known = grounds.all(axis=0)
    if is_known.sum() < 2:
        return []
    centres_nm = [NAMED_BANDS_NM[name][0] for name in GROUND_BANDS]
    nearest = np.abs(np.subtract.outer(bands.wavelengths_nm, centres_nm))[:, is_known].argmin(axis=1)
    ground_now, ground_then = grounds[:, is_known][:, nearest]
    added = (np.exp(ground_now) - np.exp(ground_then)) / np.exp(then.spectrum)
    return [ground_now - ground_then, np.log1p(np.maximum(added, -0.9))]
