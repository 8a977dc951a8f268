from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from field_tables import march

from survey.features.looks import LOOK_COUNT
from survey.field.strays import with_strays_unfamiliar
from survey.models.flight_verdicts import FlightVerdicts


@pytest.mark.parametrize(
    ("has_rows", "looks_odd", "are_strays"), [(False, True, True), (True, True, False), (False, False, False)]
)
def test_suspects_in_a_village_are_unfamiliar_but_not_in_a_sick_patch_or_a_rowless_corner(
    has_rows, looks_odd, are_strays
):
    flight = march()
    units, random = flight.units, np.random.default_rng(0)
    along_m = units.xy_m.sum(axis=1)
    in_corner = along_m < np.quantile(along_m, 0.15)
    looks = random.normal(0.5, np.where(in_corner & looks_odd, 0.1, 0.02)[:, None], (len(units), LOOK_COUNT))
    looks[:, -3:] = 0.05
    table = units.table.assign(row=np.where(in_corner & (not has_rows), np.nan, 1))
    flight = replace(flight, units=replace(units, table=table, looks=looks))
    is_suspect = np.arange(len(units)) % 2 == 0
    table = pd.DataFrame({"disease_probability": 0.9 * is_suspect, "unfamiliar": False})

    is_marked = with_strays_unfamiliar(FlightVerdicts(table, ~is_suspect), flight).table["unfamiliar"]
    assert not is_marked[~(in_corner & is_suspect)].any()
    assert is_marked[in_corner & is_suspect].mean() == pytest.approx(float(are_strays), abs=0.2 * are_strays)
