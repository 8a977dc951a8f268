"""Text, tables and numbers, as people and spreadsheets save them."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from survey.core.errors import InputError
from survey.formats.numbers import number, numbers
from survey.formats.tables import read_table
from survey.formats.text import read_text

QUICK = settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
CLEAN = "plant_id,lon,lat,label\nA1,101.125,-3.5,sain\nB2,101.25,-3.75,flétri\n"
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows": CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "separator line": f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    "title and empty rows": f"Scouting, block 4, May, by Ana\n,,,\n\n{CLEAN},,,\n\n".encode(),
    "headers": CLEAN.replace("plant_id,lon,lat,label", " Plant ID , Longitude (°),LAT,Label,,").encode(),
    "quoted commas": CLEAN.replace("101.125", '"101,125"').replace("-3.5", '"\N{MINUS SIGN}3,5"').encode(),
    "degrees and minutes": CLEAN.replace("101.125", "101°07'30\" E").replace("-3.75", "3°45'S").encode(),
    "units and total rows": (CLEAN.replace("A1", ",deg,deg,\nA1") + "Total,202.375,-7.25,").encode(),
    "two sheets joined": CLEAN.replace("B2", "plant_id,lon,lat,label\nB2").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_one_table(tmp_path, way):
    (path := tmp_path / "a.csv").write_bytes(SAVED[way])
    table = read_table(path, {"label", "lon"})
    assert table[["plant_id", "label"]].to_numpy().tolist() == [["A1", "sain"], ["B2", "flétri"]]
    assert [list(numbers(table, name, path)) for name in ("lon", "lat")] == [[101.125, 101.25], [-3.5, -3.75]]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("a;b\n1,234;x\n", [1.234]),
        ("a;b\n1.234;0,5\n", [1234]),
        ('a,b\n"1,234",0.5\nNA,1\n', [1234, np.nan]),
        ("a;b\n1.234,5;x\n1 000;y\n", [1234.5, 1000]),
        ('a,b\n"1,234",x\n', "line 2 could have a decimal comma"),
        ("a,b\n\n1,5,x\n", "line 3 has 3 cells"),
        ("a,b\ninf,x\n", "not a number"),
        ("a,b\n1 5,x\n", "not a number"),
        ("a,b\n1e999,x\n", "not a number"),
        ('a,b\n1,"x\n2,y\n', "line 2 is never closed"),
        ("a,A\n1,2\n", "both `a`"),
        ("PK\3\4\0\0\0", "not a text file"),
        ("", "no table"),
    ],
)
def test_numbers_are_read_or_the_ambiguity_is_named(tmp_path, text, outcome):
    (path := tmp_path / "a.csv").write_text(text)
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            numbers(read_table(path, {"a"}), "a", path)
    else:
        np.testing.assert_array_equal(numbers(read_table(path, {"a"}), "a", path), outcome)


WESTERN = [
    "flétri",
    "brûlé",
    "très malade",
    "à",
    "Peña",
    "pudrición",
    "saudável",
    "Fäule",
    "død",
    "3°45'S",
    "5 m²",
    "3.75°S",
]
LABELS = {
    "cp1252": WESTERN,
    "cp1250": ["żółta", "mączniak", "Paweł", "žlutý", "Jiří Dvořák", "fertőzött"],
    "cp1254": ["sağlıklı", "hastalıklı", "kurumuş"],  # noqa: RUF001
    "cp1251": ["здоров", "больной", "гниль корней"],
    "cp874": ["เป็นโรค", "โรคลำต้นเน่า"],
    "gbk": ["叶片发黄", "北区地块"],
    "cp1253": ["υγιές"],
}


@pytest.mark.parametrize(("code_page", "label"), [(page, label) for page in LABELS for label in LABELS[page]])
def test_one_word_is_enough_to_read_a_file_as_windows_saves_it(tmp_path, code_page, label):
    for text in (f"plant_id;label\nA1;ok\nB2;{label}\n", f'field = "{label}"\n'):
        for encoding in (code_page, "utf-8", "utf-8-sig", "utf-16"):
            (path := tmp_path / "a.txt").write_text(text, encoding, newline="\r\n")
            assert read_text(path, 1) == text


def test_a_coordinate_with_a_space_between_thousands_is_no_angle(tmp_path):
    (path := tmp_path / "a.csv").write_text("lon;lat\n700 010,5;9 030 020\n100 30,6;3 45 00 S\n")
    table = read_table(path, {"lon", "lat"})
    np.testing.assert_allclose(numbers(table, "lon", path), [700_010.5, 100.51])
    np.testing.assert_allclose(numbers(table, "lat", path), [9_030_020, -3.75])


def test_one_text_as_a_number():
    values = {"1.5": 1.5, " -2e3 ": -2000, "0,5": 0.5, "1.234": 1.234, "1 234,5": 1234.5, "1,234.5": 1234.5}
    assert {text: number(text) for text in values} == values
    assert [number(text) for text in (None, "", "nan", "inf", "1,234", "1.2.3", ".", "5 m")] == [None] * 8


@QUICK
@given(
    st.lists(st.tuples(st.floats(-1e7, 1e7), st.text('ab,;|\t"é\n ', max_size=6)), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["", "Block 4, May\n", "\n;;\n"]),
)
def test_any_table_that_a_spreadsheet_writes_is_read_back(tmp_path, rows, delimiter, mark, title):
    with (path := tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        file.write(title)
        cells = [(f"{value:.2f}".replace(".", mark), note) for value, note in rows]
        csv.writer(file, delimiter=delimiter).writerows([("Height (m)", "Note"), *cells])
    table = read_table(path, {"height_m"})
    assert numbers(table, "height_m", path).tolist() == [round(value, 2) for value, _ in rows]
    assert table["note"].tolist() == [note.strip() for _, note in rows]


@QUICK
@given(st.lists(st.sampled_from([*",;\t\n\"'= #.-°e", "lat", "1", "234", "N", "é", "²", "sep=", "\n"]), max_size=30))
def test_rubbish_below_a_table_is_refused_by_its_line_and_never_changes_the_rows_above(tmp_path, pieces):
    (path := tmp_path / "a.csv").write_text("plant_id,lat\nA1,3.5\n" + "".join(pieces), "utf-8")
    try:
        values = numbers(read_table(path, {"plant_id", "lat"}), "lat", path)
    except InputError as error:
        assert int(re.search(r"line (\d+)", error.cause)[1]) > 2
    else:
        assert values[0] == 3.5
        assert not np.isinf(values).any()


def test_a_dataframe_is_read_as_its_file_is(tmp_path):
    frame = pd.DataFrame({"Plant ID": ["A1", "B2"], "Label": [1, None], 450.5: [0.125, 1.234]}).set_index("Plant ID")
    (path := tmp_path / "a.csv").write_text("Plant ID,Label,450.5\nA1,1,0.125\nB2,,1.234\n")
    pd.testing.assert_frame_equal(read_table(frame), read_table(path))
