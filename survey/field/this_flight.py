"""The flight that is being added to a field."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.grid import LONLAT
from survey.core.sample import Sample
from survey.core.units import Units
from survey.features.appearance import TRAIT_COUNT, Appearance, unknown_traits
from survey.features.indices import main_index
from survey.field.identity.ids import imagery_id, sensor_id
from survey.field.identity.registration import Stand
from survey.field.store import FieldState, FlightFacts
from survey.models.predictor import Predictor
from survey.scene.open import Flight


class UnitPixels(Protocol):
    """The way back to each plant's pixels, for recipes that need more than its mean spectrum."""

    def samples(self, rows: np.ndarray) -> list[Sample]:
        """These rows of the plant table."""

    def classify(self, predictor: Predictor) -> np.ndarray:
        """(plants, classes) probabilities."""


@dataclass(frozen=True, eq=False)
class ThisFlight:
    facts: FlightFacts
    units: Units
    pixels: UnitPixels

    @cached_property
    def traits(self) -> pd.DataFrame:
        """What is kept of each plant, to recognise it and compare it later."""
        units = self.units
        traits = pd.DataFrame(units.table[["lon", "lat", "area_m2", "block"]])
        traits["greenness"] = units.table[main_index(units.bands)].astype(float)
        traits["brightness"] = np.log(np.maximum(units.spectra.mean(axis=1), 1e-6))
        if units.may_be_other_crop is not None:
            traits["is_crop"] = (~units.may_be_other_crop).astype(np.float32)
        return traits

    @cached_property
    def surveyed_m(self) -> shapely.Geometry:
        """What was flown of the blocks."""
        units = self.units
        ground = gpd.GeoSeries([units.flown, *units.blocks.geometry], crs=units.grid.crs)
        flown, *blocks = ground.to_crs(units.grid.ground_crs).make_valid()
        return flown.intersection(shapely.union_all(blocks))

    @cached_property
    def stand(self) -> Stand:
        return Stand(self.units.xy_m, looks(self.traits), self.surveyed_m)

    @cached_property
    def inland(self) -> Stand:
        """Without the strip along the edge, where crowns are cut."""
        return replace(self.stand, surveyed=self.surveyed_m.buffer(-self.units.plant_size_m / 2, quad_segs=2))

    @cached_property
    def appearance(self) -> Appearance:
        return Appearance.of(self.units)

    def appearance_in(self, state: FieldState) -> Appearance | None:
        """That of a stored flight's plants, if it was flown with these bands."""
        if state.flight.sensor != self.facts.sensor:
            return None
        plants = state.present_plants
        xy_m = self.units.grid.lonlat_to_ground_m(plants["lon"], plants["lat"])
        # Traits that were measured in another way can't be compared with today's.
        traits = state.traits[:] if state.traits[:0].shape[1] == TRAIT_COUNT else unknown_traits(len(plants))
        return Appearance(state.spectra, self.units.bands, xy_m, traits, state.ground)

    def facts_with_ground(self) -> FlightFacts:
        """As they are stored."""
        surveyed = gpd.GeoSeries([self.surveyed_m], crs=self.units.grid.ground_crs).simplify(0.5).to_crs(LONLAT)
        return replace(self.facts, surveyed=shapely.to_wkt(surveyed[0], rounding_precision=7))


def describe_flight(flight: Flight, field_name: str | None) -> FlightFacts:
    date = flight.date.isoformat() if flight.date else ""
    imagery = imagery_id(flight.unrepaired or flight.scene)
    facts = FlightFacts(flight.name, date, field_name, imagery, sensor_id(flight.scene.bands))
    return as_faulty(facts) if flight.fault else facts


def as_faulty(facts: FlightFacts) -> FlightFacts:
    """Nothing may be learnt from faulty spectra, so they count as another camera's."""
    return replace(facts, sensor=f"{facts.sensor}-faulty")


def looks(traits: pd.DataFrame) -> np.ndarray:
    return np.column_stack([np.log(traits["area_m2"]), traits["greenness"], traits["brightness"]])
