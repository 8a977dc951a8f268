"""Plants outside the planting, such as a village's bananas, or a meadow's cells. To a model they look sick."""

from dataclasses import replace

import numpy as np

from survey.features.neighbours import NEIGHBOURS
from survey.field.scores import PROBABILITY
from survey.field.this_flight import ThisFlight
from survey.models.flight_verdicts import FlightVerdicts

_LEAST_IN_ROWS = 0.75
# The logarithm of how unusual the plants around look, against the flight's usual plant.
_LEAST_ODDNESS = np.log(2)


def with_strays_unfamiliar(verdicts: FlightVerdicts, flight: ThisFlight) -> FlightVerdicts:
    """Those that the model suspects are then visited, and neither counted nor treated."""
    is_stray = _are_strays(flight) & (verdicts.probability >= PROBABILITY.breaks[0])
    return replace(verdicts, table=verdicts.table.assign(unfamiliar=verdicts.table["unfamiliar"] | is_stray))


def _are_strays(flight: ThisFlight) -> np.ndarray:
    """Both signs are needed: a sick patch looks odd too, and a corner of the crop may have no clear rows."""
    if flight.units.may_be_other_crop is not None:
        return flight.units.may_be_other_crop
    plants, appearance = flight.units.table, flight.appearance
    is_stray = np.zeros(len(plants), bool)
    if "row" not in plants or not appearance.has_looks:
        return is_stray
    is_in_row = plants["row"].notna().to_numpy()
    if is_in_row.all() or is_in_row.mean() < _LEAST_IN_ROWS:
        return is_stray
    is_off_rows = is_in_row[appearance.surroundings[:, :NEIGHBOURS]].mean(axis=1) < 0.5
    return ~is_in_row & is_off_rows & (appearance.oddness[:, 1] > _LEAST_ODDNESS)
