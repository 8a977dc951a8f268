import numpy as np
import pytest

from survey.core.bands import RGB, Bands
from survey.features.indices import INDEX_NAMES, indices, main_index


def test_values_follow_the_definitions():
    values = indices(np.array([[0.04, 0.1, 0.05, 0.25, 0.45]]), Bands((475, 560, 668, 717, 842)))
    expected = {"ndvi": 0.8, "gndvi": 0.35 / 0.55, "ndre": 0.2 / 0.7, "ngrdi": 1 / 3, "gli": 0.11 / 0.29}
    assert {name: value[0] for name, value in values.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("bands", "main"),
    [
        (RGB, "ngrdi"),
        (Bands((560, 842)), "gndvi"),
        (Bands(tuple(range(400, 2500, 10))), "ndvi"),
        (Bands(tuple(range(1110, 1700, 10))), "band_contrast"),
        (Bands((700,)), "band_contrast"),
    ],
)
def test_any_sensor_has_a_main_index_that_stays_finite(bands, main):
    values = indices(np.array([[0.0] * len(bands), [-0.01] * len(bands)]), bands)
    assert main_index(bands) == main
    assert main in values
    assert set(values) <= set(INDEX_NAMES)
    assert np.isfinite(list(values.values())).all()
