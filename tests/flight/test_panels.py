import pytest

from survey.flight.panels import spectral_columns


@pytest.mark.parametrize(
    ("names", "used"),
    [
        (["cert_2019", "reflectance"], ["reflectance"]),
        (["cal2020", "cert_2025", "reflectance"], ["reflectance"]),
        (["blue_475", "nir_842", "cert_2019", "r_2020"], ["blue_475", "nir_842", "r_2020"]),
        (["r_560nm", "reflectance"], ["r_560nm"]),
        (["band_842", "band_560", "reflectance"], ["band_560", "band_842"]),
    ],
)
def test_a_year_in_a_heading_is_no_wavelength(names, used):
    assert list(spectral_columns(names, ["reflectance"]).values()) == used
