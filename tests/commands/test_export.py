"""`survey export`, with each file read back by another program."""

import json
import os
import re
import shutil
import subprocess
import sys
import unicodedata
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from made_survey import UTM, make_survey, with_units, write_all
from runs import small_orchard

from survey import InputError, export, run
from survey.core.settings import TreatmentSettings
from survey.outputs.exports import agras, kmz, pdf, sheets
from survey.outputs.publish import open_output

TESTS = Path(__file__).parents[1]
ODD_NAME = "<b>Cơ]]> (&) \\ ../é"
FOLIAGE, SOIL = (40, 130, 40), (120, 90, 60)
PLACES = {
    "utm": UTM,
    "turned, in feet": ("EPSG:2263", Affine.translation(1e6, 2e5) @ Affine.rotation(33) @ Affine.scale(1.5, -1.5)),
    "degrees": ("EPSG:4326", Affine(7e-6, 0, -70.6, 0, -4.5e-6, -50.1)),
}


def publish(survey, out):
    with open_output(out) as output:
        write_all(survey, output.staging)
        record = {"flight": survey.name, "date": "2027-01-14", "run_id": "r1", "counts": survey.counts}
        record |= {"recipe": survey.model and "lda", "plant_size_m": survey.units.plant_size_m}
        record["warnings"] = ["Half is in cloud."]
        output.publish(record | {"inputs": {"path": str(out.with_name(f"{out.name} flight"))}, "settings": {}})
    return out


def estate(place=UTM):
    survey = replace(make_survey(12, place), treatment=TreatmentSettings(rate=20))
    survey.plants.loc[100, "confirmed"] = True
    plants, blocks = (table.replace({"block": {"west": ODD_NAME}}) for table in (survey.plants, survey.units.blocks))
    return with_units(survey, table=plants, blocks=blocks)


def suspects_of(plants):
    return plants[(plants["disease_probability"] >= 0.5) | plants["unfamiliar"] | plants["confirmed"]]


def plain_places(survey, block):
    """The centres of three unmarked plants far apart, and the soil at a corner of each: (lon, lat) and colours."""
    plants, grid = survey.plants, survey.units.grid
    own = plants[(plants["block"] == block) & plants["place"].between(6, 10) & plants["scout_reason"].isna()]
    own = own.drop(suspects_of(own).index).iloc[[1, 12, -2]]
    rows, cols = (own[["place", "row"]].to_numpy().T - 0.5) * 12
    places = np.column_stack(grid.to_lonlat([*rows, *rows + 5], [*cols, *cols + 5]))
    return places, np.repeat([FOLIAGE, SOIL], 3, axis=0)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return publish(estate(), tmp_path_factory.mktemp("export") / "maps")


@pytest.fixture
def maps(published, tmp_path):
    return Path(shutil.copytree(published, tmp_path / "maps é!"))


@pytest.mark.parametrize("place", PLACES)
def test_a_map_app_finds_each_plant_of_the_pdf_where_it_stands(qgis_python, tmp_path, place):
    survey = estate(PLACES[place])
    result = export(publish(survey, tmp_path / "maps"), "pdf")
    places, colours = plain_places(survey, "east")
    for path, page in ((result.files[1], 1), (result.files[2], 3))[: 2 if place == "utm" else 1]:
        arguments = [path, str(page), *(f"{lon},{lat}" for lon, lat in places)]
        shown = subprocess.check_output([qgis_python, TESTS / "support" / "pdf_place_probe.py", *arguments])
        assert np.abs(json.loads(shown) - colours).max() < 35


def test_the_pdf_lists_each_blocks_suspects_by_row_and_place(maps, pdf_text, survey_command):
    survey_command("export", maps, "--format", "pdf")
    pages = pdf_text(maps / "export" / "north_estate_2027-01-14.pdf").split("\f")[:-1]
    assert len(pages) == 4 and "WARNING: Half is in cloud." in pages[0]
    for block, page in ((ODD_NAME, pages[1]), ("east", pages[3])):
        assert f"Block {block}: suspects" in " ".join(page.split())
        expected = suspects_of(estate().plants.query("block == @block")).sort_values(["row", "place"])
        listed = re.findall(r"(P[0-9A-F]{6}) +(\d+) +(\d+) +(?:Probability|Confirmed|Unfamiliar)", page)
        assert listed == list(expected[["plant_id", "row", "place"]].astype(str).itertuples(index=False))


def test_a_large_block_is_cut_into_sheets_that_list_each_suspect_once(maps, pdf_text, monkeypatch):
    monkeypatch.setattr(sheets, "SMALLEST_SCALE", 250)
    monkeypatch.setattr(pdf, "SHEETS_IN_A_FILE", 3)
    books = [path for path in export(maps, "pdf").files if path.parent.name == "export"]
    text = "".join(map(pdf_text, books))
    assert len(books) == 2 and "Block east, part 2 of 2" in text
    listed = re.findall(r"(P[0-9A-F]{6}) +\d+ +\d+ +(?:Probability|Confirmed|Unfamiliar)", text)
    assert sorted(listed) == sorted(suspects_of(estate().plants)["plant_id"])


def read_kmz(path):
    """The document, and the colour of its picture at a longitude and latitude."""
    archive = zipfile.ZipFile(path)
    document = ElementTree.fromstring(archive.read(archive.namelist()[0]))
    assert {node.text for node in document.iterfind(".//{*}href")} <= set(archive.namelist())

    def colour_at(lon, lat):
        for overlay in document.iterfind(".//{*}GroundOverlay"):
            west, south, east, north = (float(overlay.findtext(f".//{{*}}{side}")) for side in SIDES)
            if west < lon < east and south < lat < north:
                pixels = cv2.imdecode(np.frombuffer(archive.read(overlay.findtext(".//{*}href")), np.uint8), 1)
                shares = (north - lat) / (north - south), (lon - west) / (east - west)
                return pixels[*np.multiply(shares, pixels.shape[:2]).astype(int), ::-1].astype(int)
        return None

    return document, colour_at


SIDES = ("west", "south", "east", "north")


@pytest.mark.parametrize("place", PLACES)
def test_the_kmz_has_the_picture_and_every_plant_in_place_and_names_as_text(tmp_path, place):
    survey = estate(PLACES[place])
    [path] = export(publish(survey, tmp_path / "maps"), "kmz").files
    document, colour_at = read_kmz(path)
    places, colours = plain_places(survey, "east")
    assert np.abs([colour_at(*place) for place in places] - colours).max() < 35

    layers = gpd.list_layers(path)["name"]
    found = {name: gpd.read_file(path, layer=name).set_index("Name").geometry for name in layers if name != "Picture"}
    assert list(found["Blocks"].index) == [ODD_NAME, "east"] and list(found["Confirmed case (1)"].index) == ["P000064"]
    shapes = {name: shape for layer in found.values() for name, shape in layer.items()}
    for plant in survey.plants.itertuples():
        assert shapes[plant.plant_id].centroid.distance(shapely.Point(plant.lon, plant.lat)) < 5e-6
    descriptions = [node.text for node in document.iterfind(".//{*}description")]
    assert "P000000<br>Probability" in "".join(descriptions) and not any("<b>" in text for text in descriptions)


def test_the_kmz_of_a_large_estate_keeps_the_most_urgent_and_says_so(maps, monkeypatch):
    monkeypatch.setattr(kmz, "MAX_MARKED", 3)
    monkeypatch.setattr(kmz, "MAX_OUTLINES", 100)
    result, plants = export(maps, "kmz"), estate().plants
    names = {node.text for node in read_kmz(result.files[0])[0].iterfind(".//{*}Placemark/{*}name")}
    urgent = plants.query("not unfamiliar").nlargest(2, "disease_probability").index.union([100])
    assert names & set(plants["plant_id"]) == set(
        plants["plant_id"][plants.index.isin(urgent) | plants["scout_reason"].notna()]
    )
    assert "plants.csv has them all" in result.summary()


@pytest.mark.parametrize(("place", "most_pixels"), [("utm", 6_000), ("turned, in feet", agras.MAX_PIXELS)])
def test_the_drone_treats_each_sick_plant_once_and_no_healthy_one(tmp_path, monkeypatch, place, most_pixels):
    monkeypatch.setattr(agras, "MAX_PIXELS", most_pixels)
    survey = estate(PLACES[place])
    folder = export(publish(survey, tmp_path / "maps"), "agras").folder / "DJI"
    plants, doses, treated_m2 = survey.plants, 0, 0
    for path in (folder / "Rx").glob("*.tif"):
        [boundary] = gpd.read_file(folder / "Shapefile" / f"{path.stem}.shp").geometry
        with rasterio.open(path) as raster:
            assert (raster.crs, raster.dtypes, raster.nodata) == ("EPSG:4326", ("float32",), None)
            assert raster.bounds == pytest.approx(boundary.bounds, abs=1e-9) and not boundary.exterior.is_ccw
            assert raster.width * raster.height < 1.05 * most_pixels and path.name.isascii()
            assert np.loadtxt(path.with_suffix(".tfw"))[4:] == pytest.approx(raster.xy(0, 0), abs=1e-9)
            doses += np.ravel(list(raster.sample(plants[["lon", "lat"]].to_numpy())))
            box = gpd.GeoSeries([shapely.box(*raster.bounds)], crs=4326).to_crs(survey.units.grid.ground_crs)
            treated_m2 += (raster.read(1) > 0).mean() * box.area[0]
    assert (doses == 20 * ((plants["disease_probability"] >= 0.5) & ~plants["unfamiliar"])).all()
    assert treated_m2 == pytest.approx(survey.prescriptions[0].treated_ha * 1e4, rel=0.03)


def test_there_is_no_drone_folder_without_something_to_treat(tmp_path, survey_command):
    healthy = make_survey(4)
    healthy.plants["p_ganoderma"] = 0.0
    for survey, cause in ((make_survey(4, model=False), "it has no treatment"), (healthy, "no zone to treat")):
        out = publish(survey, tmp_path / cause)
        assert cause in survey_command("export", out, "--format", "agras", status=2).output
        assert not (out / "export").exists()


def test_the_drone_gets_only_a_rate_that_somebody_chose(tmp_path, survey_command):
    flight, out = tmp_path / "flights" / "one", tmp_path / "maps" / "one"
    small_orchard(flight, 100, sensor="multispectral", pixel_size_m=0.2, scouted=90)
    batch = ("batch", flight.parent, "--out", out.parent, "--settle", 0, "--recipe", "lda", "--crop", "tree")
    survey_command(*batch)
    assert "not a dose" in (out / "report.html").read_text(encoding="utf-8")
    assert "no rate was set" in survey_command("export", out, "--format", "agras", status=2).output
    assert not (out / "export").exists()

    (flight.parent / "flight.toml").write_text("[treatment]\nrate = 1")
    survey_command(*batch)
    assert "not a dose" not in (out / "report.html").read_text(encoding="utf-8")
    assert export(out, "agras").files


@pytest.mark.parametrize("lost", ["run.json", "survey.gpkg", "true_colour.tif", "treatment.dbf"])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_folder_that_is_not_whole_is_refused(maps, lost, is_damaged):
    (maps / lost).unlink()
    if is_damaged:
        (maps / lost).write_text("scrap")
    with pytest.raises(InputError, match=Path(lost).stem):
        export(maps, "kmz")
    assert not (maps / "export").exists()


def test_an_export_replaces_only_its_own_unchanged_files(maps, tmp_path):
    card = tmp_path / "card"
    [path] = export(maps, "kmz", card).files
    assert export(maps, "kmz", card).files == [path]
    path.write_text("mine")
    for cause in ("has been changed", "did not write it"):
        with pytest.raises(InputError, match=cause):
            export(maps, "kmz", card)
        (card / ".survey-export-kmz.json").unlink(missing_ok=True)
    assert path.read_text() == "mine"
    with pytest.raises(InputError, match="only ever read"):
        export(maps, "agras", Path(json.loads((maps / "run.json").read_text())["inputs"]["path"]))


@pytest.mark.parametrize("names", [("Север", "Юг"), ("东 1", "西 1"), ("a" * 40 + " north", "a" * 40 + " south")])
def test_flights_whose_names_a_file_name_cannot_hold_share_one_card(tmp_path, names):
    outs = [publish(replace(estate(), name=name), tmp_path / f"{name}! #") for name in names]
    first, second = (export(out, "agras", tmp_path / "карта! #1").files for out in outs)
    assert not set(first) & set(second)
    assert all(path.is_file() and path.name.isascii() for path in first + second)


def test_fields_flown_on_one_day_share_one_card_and_none_replaces_another(tmp_path):
    outs = {}
    for field in ("ann/north", "ann/south", "bob/north"):
        out = outs[field] = publish(replace(estate(), name="2027-01-14"), tmp_path / field.replace("/", " "))
        record = json.loads((out / "run.json").read_text())
        record["inputs"]["path"] = str(tmp_path / "flights" / field / "2027-01-14")
        (out / "run.json").write_text(json.dumps(record))
    files = [export(outs[field], "kmz", tmp_path / "card").files[0] for field in ("ann/north", "ann/south")]
    with pytest.raises(InputError, match="export of another flight"):
        export(outs["bob/north"], "kmz", tmp_path / "card")
    assert [path.name for path in files if path.exists()] == ["north_2027-01-14.kmz", "south_2027-01-14.kmz"]


def test_an_output_of_the_first_release_is_exported_and_the_next_run_clears_the_exports(tmp_path, pdf_text):
    zipfile.ZipFile(TESTS / "stored" / "version_1" / "field.zip").extractall(tmp_path)
    out = tmp_path / "maps" / "march"
    [sheet], [earth] = (export(out, kind).files for kind in ("pdf", "kmz"))
    assert "New labels count only after" in export(out, "kmz").summary()
    assert pdf_text(sheet).count("Probability ") == 28
    with pytest.raises(InputError, match="no rate was set"):
        export(out, "agras")
    sheet.write_bytes(sheet.read_bytes() + b"a note")
    (earth.parent / "mine.txt").write_text("mine")

    result = run(tmp_path / "flights" / "march", out)
    assert [path.name for path in (out / "export").iterdir()] == ["mine.txt"]
    assert (out / "edited" / "1" / "export" / sheet.name) in result.moved_aside
    assert "Run `survey export` again" in result.summary()


def test_a_pdf_is_made_by_an_account_without_a_home(tmp_path):
    out = publish(estate(), tmp_path / "out")
    command = [sys.executable, "-m", "survey_cli", "export", out, "--format", "pdf"]
    subprocess.run(command, env=os.environ | {"HOME": os.devnull}, check=True, capture_output=True)
    assert next(out.rglob("*.pdf")).read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", ["מטע צפוני", "مزرعة"])
def test_the_pdf_writes_hebrew_and_arabic_names_from_right_to_left(tmp_path, pdf_text, name):
    result = export(publish(replace(estate(), name=name), tmp_path / "maps"), "pdf")
    # Poppler reads such letters from the right, and gives Arabic in its joined forms.
    assert name in unicodedata.normalize("NFKC", pdf_text(result.files[0]))
