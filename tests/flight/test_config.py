"""flight.toml, and the options over it."""

import contextlib
import datetime
import re
from pathlib import Path

import pandas as pd
import pytest

from survey.commands.options import MappingOptions
from survey.core.errors import InputError
from survey.core.settings import Section, Settings
from survey.flight.config import SHORTHANDS, load_settings
from survey.models.model import Model


def test_options_override_the_flight_which_overrides_the_root(tmp_path):
    (flight := tmp_path / "flight").mkdir()
    (tmp_path / "flight.toml").write_text('crop = "row"\nmodel = "m.survey"\n[labels]\nhealthy = "ok"\nignore = [0]')
    own = 'Crop = "Palm"\r\nplant-size = 4\r\ndate = "14/01/2027"\r\nfield = "Côte"\r\nlabels = "a.csv"\r\n'
    (flight / "Flight.TOML").write_text(own, "utf-8-sig")
    found = load_settings(flight, {"plant_size_m": 5, "crop": None}, root=tmp_path)
    assert (found.crop, found.plant_size_m, found.field, found.date) == ("palm", 5, "Côte", datetime.date(2027, 1, 14))
    assert (found.model, found.labels.file) == (tmp_path / "m.survey", flight / "a.csv")
    assert (found.labels.healthy, found.labels.ignore) == (("ok",), ("0",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plant_sise_m = 4", "Did you mean `plant_size_m`"),
        ("scale = 10000", r"`scale` under \[reflectance\]"),
        ('[labels]\ncrop = "palm"', "above the first"),
        ("plant_size_m = 4,5", "`plant_size_m = 4,5` is not valid TOML"),
        ("plant_size_m = nan", "plant_size_m cannot be"),
        ('date = "01/02/2027"', "year-month-day"),
        ('scheduler = "tcp://127.0.0.1:1"', "--scheduler"),
        ('[ground]\ndem = "/vsicurl/dem.tif"', "only name local files"),
        ('recipe = "embedding"', "--recipe"),
        ("camera = 3", "camera cannot be"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "flight.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path)


PATHS = {"out", "model", "detector", "previous", "labels", "boundary"}
TEXTS = {"recipe", "classifier", "field", "crs", "imagery"}
SECTIONS = {"labels", "camera", "ground", "reflectance", "overlaps", "treatment"}


@pytest.mark.parametrize(
    ("value", "keys_that_take_it"),
    [
        ("1", TEXTS | {"plant_size_m", "cell_size_m", "fronds", "check_pixels", "scout", "workers"}),
        ("-1", TEXTS),
        ("true", {"fronds", "check_pixels"}),
        ('""', TEXTS),
        ('"x"', TEXTS | PATHS),
        ('"\\u0000"', TEXTS),
        ("[]", {"imagery"}),
        ("[[1]]", set()),
        ("{}", SECTIONS),
        ("{file = 1}", set()),
        ("12:00:00", set()),
        ("2027-01-14", {"date"}),
        ("inf", set()),
    ],
)
def test_a_value_is_taken_by_the_keys_that_it_suits_and_by_no_other(tmp_path, value, keys_that_take_it):
    taken = set()
    for key in Settings.model_fields:
        (tmp_path / "flight.toml").write_text(f"{key} = {value}")
        with contextlib.suppress(InputError):
            taken |= load_settings(tmp_path).model_fields_set
    assert taken == keys_that_take_it


@pytest.mark.parametrize("written", ["dB", "db", " DB"])
def test_a_choice_is_read_in_any_case(tmp_path, written):
    assert load_settings(tmp_path, {"camera": {"gain_unit": written}}).camera.gain_unit == "dB"


def test_short_options_join_their_sections(tmp_path):
    (tmp_path / "flight.toml").write_text('[labels]\nhealthy = "fine"\nignore = "unsure"\n[reflectance]\nwhite = 0.5')
    found = load_settings(tmp_path, {"labels": tmp_path / "a.csv", "healthy": "ok", "disease": None, "scale": 100})
    assert (found.labels.healthy, found.labels.ignore, found.input_files) == (
        ("ok",),
        ("unsure",),
        [tmp_path / "a.csv"],
    )
    assert (found.reflectance.scale, found.reflectance.white) == (100, 0.5)
    with pytest.raises(InputError, match=r"Did you mean `healthy`\?"):
        load_settings(tmp_path, {"helthy": "ok"})


def test_every_setting_is_an_option():
    assert set(MappingOptions.__annotations__) == {*Settings.model_fields, *SHORTHANDS} - {"out"}


def test_a_table_or_a_model_in_memory_is_recorded_by_its_content(tmp_path):
    model = Model.load(Path(__file__).parents[1] / "stored" / "version_1" / "models" / "lda.survey")

    def recorded(label):
        table = pd.DataFrame({"plant_id": ["A1"], "label": [label]})
        found = load_settings(tmp_path, {"labels": table, "model": model})
        assert found.labels.file is table
        assert found.model is model
        return found.model_dump_json()

    assert recorded("ok") == recorded("ok") != recorded("sick")


def test_every_setting_is_in_the_manual():
    page = Path(__file__).parents[2] / "docs" / "reference" / "settings.md"
    documented = set(re.findall(r"`(\w+)`", page.read_text("utf-8")))
    keys = set()
    for name, field in Settings.model_fields.items():
        keys |= set(type(field.default).model_fields) if isinstance(field.default, Section) else {name}
    assert keys <= documented
