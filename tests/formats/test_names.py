"""What the names of files, bands and columns say."""

import datetime
from pathlib import Path

import pytest

from survey.flight.folder import reference_kind
from survey.formats.dates import date_in_text, dates_in_texts
from survey.formats.names import split_band_name, wavelength_columns, wavelength_in_name
from survey.formats.tables import column_name


def test_references_are_known_by_name():
    kinds = {
        "white": ["white.hdr", "whiteReference", "white_reference_2.raw", "WHITEREF_x.raw", "White.bil.hdr"],
        "dark": ["dark2.dat", "darkReference.hdr", "DARKREF_2027.hdr"],
        "white_dark": ["WHITEDARKREF_1.hdr"],
        None: ["whitefield.tif", "white_oak.tif", "dark_soil.hdr"],
    }
    assert all(reference_kind(Path(name)) == kind for kind, names in kinds.items() for name in names)


def test_dates_are_found_but_not_guessed():
    for text in (
        "20270114_a",
        "100128_a_2027_01_14_13_10_49",
        "14.01.2027",
        "1/14/2027",
        "14 Jan 2027",
        "DJI_20270114101500",
    ):
        assert date_in_text(text) == datetime.date(2027, 1, 14)
    assert [date_in_text(text) for text in ("01-02-2027", "252000_4107000", "20271341")] == [None] * 3


def test_band_names():
    names = {
        "Red edge-705": ("rededge", 705),
        "Infra Red": ("nir", None),
        "Thermal infrared": ("thermal", None),
        "Short wave infra red": ("", None),
        "Far red": ("rededge", None),
        "red_hill_NIR": ("nir", None),
        "0.717 Micrometers": ("", 717),
        "shred": ("", None),
    }
    assert {name: split_band_name(name)[:2] for name in names} == names


def test_other_cells_show_the_order_of_day_and_month_unless_they_disagree():
    assert dates_in_texts(["01/02/2027", "1/14/2027", ""]) == [
        datetime.date(2027, 1, 2),
        datetime.date(2027, 1, 14),
        None,
    ]
    assert dates_in_texts(["01/02/2027", "14/1/2027", "15/1/2027", "1/14/2027"])[0] is None


def test_a_wavelength_in_a_name():
    names = {"450": 450, "R450": 450, "450.5_nm": 450.5, "0.45 µm": 450, "Band 3 (447.17)": 447.17, "Band 3": None}
    assert {name: wavelength_in_name(name) for name in names} == names


@pytest.mark.parametrize(
    ("headers", "wavelengths_nm"),
    [
        (["label", "plot 450", "X450", "550,5 nm", "6.5e+02"], [450, 550.5, 650]),
        (["950", "1,095", "1 200"], [950, 1095, 1200]),
        (["0.95", "1", "1.2 µm"], [950, 1000, 1200]),
        ([f"b{band}" for band in range(1, 301)], []),
    ],
)
def test_the_columns_of_a_spectrum(headers, wavelengths_nm):
    assert list(wavelength_columns(map(column_name, headers)).values()) == wavelengths_nm
