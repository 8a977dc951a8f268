"""All that a flight shows of its plants, and the standings that follow from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survey.core.bands import Bands
from survey.core.batches import parts
from survey.core.units import Units, living_cover
from survey.features.haze import haze, is_plain_colour
from survey.features.looks import LOOK_COUNT, colour_and_texture
from survey.features.neighbours import healthy_level, healthy_levels, surroundings
from survey.features.spectra import log_spectra
from survey.features.standing import COLOUR_COUNT, GROUND_BANDS, HUES, PATTERN_COUNT, RINGS, USUAL_ANOMALY

_COLUMNS = ("diameter_m", "foliage_cover", "yellowed", "detection_score", "anomaly", "in_view")
TRAIT_COUNT = LOOK_COUNT + len(_COLUMNS)
# A dead plant's anomaly follows the flight's highest.
_MOST_ANOMALY = 10.0
_MOST_FOR_A_MEDIAN = 20_000
ORDINARY_ANOMALY = 2.0
# Among the measures of a colour picture: the logarithms of how much redness and blueness vary within each ring.
_HUE_GRAINS = 6 + COLOUR_COUNT + RINGS * np.array([[1], [2]]) + np.arange(RINGS)
_FEWEST_FOR_VIVIDNESS, _LEAST_VIVIDNESS_CHANGE = 50, 0.03


@dataclass(frozen=True, eq=False)
class Appearance:
    """Of plants, plots or cells.

    traits: (plants, TRAIT_COUNT) float16, NaN where one was not measured.
    ground: the logarithm of the open ground in GROUND_BANDS, and 0 where that is not known.
    overstatement: how many times as vivid the picture is as `measures` make it.
    """

    spectra: np.ndarray
    bands: Bands
    xy_m: np.ndarray
    traits: np.ndarray
    ground: np.ndarray
    overstatement: float = 1.0

    @classmethod
    def of(cls, units: Units) -> Appearance:
        return cls(units.spectra, units.bands, units.xy_m, UnitTraits(units)[:], ground_of(units))

    def __len__(self) -> int:
        return len(self.spectra)

    @property
    def has_looks(self) -> bool:
        return bool(np.isfinite(self.traits[:, 0]).any())

    @cached_property
    def anomaly(self) -> np.ndarray:
        return np.nan_to_num(self.traits[:, -2].astype(np.float32), nan=USUAL_ANOMALY).clip(max=_MOST_ANOMALY)

    @cached_property
    def measures(self) -> np.ndarray:
        """(plants, bands + 3 + PATTERN_COUNT): what is compared with the neighbours. The unknown is made ordinary."""
        dark = haze(self.traits[:, :LOOK_COUNT], self.surroundings)
        measures = np.empty((len(self), self.spectra.shape[1] + 3 + PATTERN_COUNT), np.float32)
        for part in parts(self):
            measures[part] = self._measures_of(part, dark[part])
        for column in measures.T[self.spectra.shape[1] :]:
            is_known = np.isfinite(column)
            column[~is_known] = _median(column[is_known]) if is_known.any() else 0
        if self.overstatement != 1:
            measures[:, HUES] /= self.overstatement
            measures[:, _HUE_GRAINS] -= np.log(self.overstatement)
        return measures

    def _measures_of(self, part: slice, dark: np.ndarray) -> np.ndarray:
        traits, spectra = self.traits[part], self.spectra[part]
        colours, texture = colour_and_texture(traits[:, :LOOK_COUNT], dark)
        crown_colour = colours[:, 0, :, 1:3].mean(axis=2)
        colours -= crown_colour[:, None, :, None]
        rings = [colours.reshape(len(traits), COLOUR_COUNT), texture.reshape(len(traits), 6 * RINGS)]
        diameter_m, cover, yellowed, score = traits[:, LOOK_COUNT:-2].astype(np.float32).T
        crown = [np.log(np.maximum(diameter_m, 1e-4)), cover, np.sqrt(yellowed + 0.002), score]
        if is_plain_colour(self.bands):
            spectra = np.maximum(spectra - dark[:, ::-1], 0.05 * spectra)
        logs = log_spectra(spectra)
        # With brightness left in, the same two neighbours would be the median of every band.
        brightness = logs.mean(axis=1, keepdims=True)
        return np.column_stack([logs - brightness, crown_colour, *rings, brightness - crown_colour[:, :1], *crown])

    @cached_property
    def vividness(self) -> tuple[float, float] | None:
        """Of a colour picture: the logarithms of how much hue varies within ordinary crowns, and between neighbours."""
        is_ordinary = self.anomaly < ORDINARY_ANOMALY
        if not (is_plain_colour(self.bands) and self.has_looks) or is_ordinary.sum() < _FEWEST_FOR_VIVIDNESS:
            return None
        plants = np.flatnonzero(is_ordinary)[:: len(self) // _MOST_FOR_A_MEDIAN + 1]
        own, next_ones = self.measures[plants], self.measures[self.surroundings[plants, 0]]
        between = np.median(abs(own - next_ones)[:, HUES], axis=0)
        return float(np.median(own[:, _HUE_GRAINS[:, :3]], axis=0).mean()), float(np.log(between + 1e-6).mean())

    def as_vivid_as(self, others: Sequence[tuple[float, float]]) -> Appearance:
        """Like the usual of these `vividness`. A camera's saturation and tone curve stretch every difference of hue.

        They move both signs. Sharper pixels move only the first, and an uneven crop only the second.
        """
        if not others or self.vividness is None:
            return self
        change = np.median([0, *(self.vividness - np.median(others, axis=0))])
        return self if abs(change) < _LEAST_VIVIDNESS_CHANGE else replace(self, overstatement=float(np.exp(change)))

    @cached_property
    def surroundings(self) -> np.ndarray:
        return surroundings(self.xy_m)

    def usual_pattern(self, plants: np.ndarray) -> np.ndarray:
        """(PATTERN_COUNT,) medians of the measures that no light changes, over these plants, or all if none."""
        rows = np.arange(len(self))
        chosen = rows[plants] if len(rows[plants]) else rows
        return np.median(self.measures[_spread_over(chosen), -PATTERN_COUNT:], axis=0)

    def standings(self, is_healthy: np.ndarray, plants: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The rows of these plants, or of all, in runs of bounded size."""
        plants = np.arange(len(self)) if plants is None else plants
        patterns = self.measures[:, -PATTERN_COUNT:]
        usual_pattern = self.usual_pattern(is_healthy)
        for run, levels in healthy_levels(self.measures, self.xy_m, is_healthy, plants):
            in_view = np.nan_to_num(self.traits[run, -1], nan=1.0)
            ground = np.broadcast_to(self.ground, (len(run), len(GROUND_BANDS)))
            compared = [self.measures[run] - levels, patterns[run] - usual_pattern, self.oddness[run]]
            yield np.column_stack([*compared, np.log1p(self.anomaly[run]), in_view, ground]).astype(np.float32)

    @cached_property
    def oddness(self) -> np.ndarray:
        """(plants, 2) how unusual each plant's pattern is in any way, and the same for its neighbours."""
        squares = np.zeros(len(self), np.float32)
        for column in self.measures.T[-PATTERN_COUNT:]:
            squares += np.minimum(((column - _median(column)) / (column.std() + 1e-4)) ** 2, 16)
        own = np.log1p(squares)[:, None]
        own -= _median(own)
        return np.hstack([own, healthy_level(own, self.xy_m, np.ones(len(self), bool))])


@dataclass(frozen=True, eq=False)
class UnitTraits:
    """The `Appearance.traits` of these units, put together for the rows that are asked for."""

    units: Units

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, rows: slice) -> np.ndarray:
        table = self.units.table.iloc[rows]
        traits = unknown_traits(len(table))
        if self.units.looks is not None:
            traits[:, :LOOK_COUNT] = self.units.looks[rows]
        if not self.units.are_plants:
            table = table.assign(foliage_cover=living_cover(table))
        for place, name in enumerate(_COLUMNS, LOOK_COUNT):
            if name in table:
                traits[:, place] = table[name].to_numpy(float, na_value=np.nan)
        return traits


def ground_of(units: Units) -> np.ndarray:
    """Their `Appearance.ground`."""
    seen = units.open_ground or {}
    return np.log([max(seen.get(name, 1.0), 1e-6) for name in GROUND_BANDS])


def unknown_traits(count: int) -> np.ndarray:
    return np.full((count, TRAIT_COUNT), np.nan, np.float16)


def _median(values: np.ndarray) -> np.ndarray:
    return np.median(_spread_over(values), axis=0)


def _spread_over(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _MOST_FOR_A_MEDIAN + 1]
