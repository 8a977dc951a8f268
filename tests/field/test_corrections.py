import numpy as np
import shapely
from field_tables import GRID

from survey.field.corrections.apply import Corrector
from survey.field.store import FlightFacts, correction_rows
from survey.plants.detection.centres import Centres


def test_a_faint_find_that_the_user_adds_is_as_sure_as_a_drawn_plant():
    found = Centres(np.array([100.0, 100, 200]), np.array([100.0, 200, 100]), np.full(3, 2.0), np.full(3, 0.25))
    added = correction_rows(1, action="add", shape=shapely.Point(*GRID.to_lonlat(100, 200)).wkt)
    corrector = Corrector(FlightFacts("north", "", None, "", ""), [(added, None)])
    assert corrector.apply(found, GRID, 4.0).scores.tolist() == [0.25, 1, 0.25]


def test_a_plant_that_is_added_on_a_find_counts_once_and_not_after_its_removal():
    found = Centres(np.array([100.0, 100, 200]), np.array([100.0, 200, 100]), np.full(3, 2.0), np.full(3, 0.25))
    on_find, on_soil = (shapely.Point(*GRID.to_lonlat(row, 200)).wkt for row in (100, 200))

    def counts(*acts):
        batches = [(correction_rows(1, action=action, shape=shape), None) for action, shape in acts]
        corrector = Corrector(FlightFacts("north", "", None, "", ""), batches)
        corrector.apply(found, GRID, 4.0)
        return corrector.added, corrector.removed

    assert counts(("add", on_find), ("add", on_find), ("add", on_soil)) == (2, 0)
    assert counts(("add", on_find), ("remove", on_find)) == (0, 1)
