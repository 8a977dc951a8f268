"""review.html in a real browser, and what the next run makes of the file that it saves."""

import base64
import json
import re
import shutil

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from browser import PHONE, is_cut_off, open_page
from orchard_visits import fly, truth_of
from runs import record_of

import survey
from survey.core.grid import Window
from survey.engine.writing.stored_picture import StoredPicture
from survey.field.review.cards import CARD_COUNT
from survey.nightly.flights import flight_files

FOUND_AS = {"crop": "tree", "plant_size_m": 4, "workers": 1}
AWKWARD_NAME = '=1+1, </script><b>"é"; x'


@pytest.fixture(scope="module")
def march(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    survey.run(fly(folder / "march", bands=8), folder / "maps", **FOUND_AS)
    return folder


def cards_of(out):
    text = (out / "review.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'<script id="page"[^>]*>(.*?)</script>', text)[1])["cards"]


def pixels_of(picture):
    return cv2.imdecode(np.frombuffer(base64.b64decode(picture["jpeg"]), np.uint8), cv2.IMREAD_COLOR)


def likeness(card):
    """The correlation of a card's two pictures, as the page lays them out."""
    across_m = np.linspace(-0.4, 0.4, 40) * card["side"]
    points_m = np.dstack(np.meshgrid(across_m, across_m))
    greens = []
    for picture in (card["now"], card["then"]):
        *axes, corner_m = np.reshape(picture["matrix"], (3, 2))
        cols, rows = ((points_m - corner_m) @ np.linalg.inv(axes)).astype(int).T
        greens.append(pixels_of(picture)[rows, cols, 1].ravel())
    return np.corrcoef(greens)[0, 1]


def save_into(page, folder, name=None):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename in page.inner_text("#saved")
    path = folder / (name or download.value.suggested_filename)
    download.value.save_as(path)
    page.click("#saved button")
    return path


def test_plants_are_labelled_in_the_page_and_the_next_run_trains_on_them(browser, march, tmp_path):
    flight, out = (
        shutil.copytree(march / "march", tmp_path / "march"),
        shutil.copytree(march / "maps", tmp_path / "maps"),
    )
    cards = pd.DataFrame(cards_of(out))
    keys = truth_of(cards, flight)["label"].map({"healthy": "1", "infected": "2"}).fillna("u")
    (flight / "scouting.csv").write_text(f"plant_id,label\n{cards['id'][0]},healthy\n{cards['id'][61]},healthy\n")

    with open_page(browser, out / "review.html") as page:
        page.keyboard.type("".join(keys[:40]) + "x")
        page.reload()
        assert page.inner_text("#count").startswith("41 of")
        page.keyboard.press("z")
        assert cards["id"][40] in page.inner_text("#name")
        page.keyboard.type("".join(keys[40:60]) + "xxx")
        first = save_into(page, flight)
        assert str(march / "march") in page.text_content("#saved")
        page.keyboard.press("z")
        second = save_into(page, flight, "scouting (1).csv")
    assert pd.read_csv(first)["plant_id"].tolist() == cards["id"][:63].tolist()
    reasons = cards["laterReason"].where(cards["laterCard"] < 63, cards["reason"])[:63]
    assert pd.read_csv(first)["reason"].tolist() == reasons.tolist() != cards["reason"][:63].tolist()
    assert {first, second} <= set(flight_files(next(flight.glob("*.hdr"))))

    result = survey.run(flight, out, **FOUND_AS)
    by_eye = (keys[1:60] != "u").sum()
    assert record_of(out)["trained"]
    assert f"2 given on foot and {by_eye} given by eye" in (out / "report.html").read_text(encoding="utf-8")
    assert not [note for note in result.survey.remarks if "not used" in note]
    plants = result.plants
    assert set(cards["id"]) - set(plants["plant_id"]) == {cards["id"][60]}
    assert ((plants["disease_probability"] > 0.5) == (truth_of(plants, flight)["label"] == "infected")).mean() > 0.9
    assert {card["id"] for card in cards_of(out)} == set(cards["id"][62:])

    # A mistake is put right in the file, also after a run has taken it.
    first.unlink()
    second.write_text(second.read_text().replace("not a plant", "healthy"))
    assert set(survey.run(flight, out, **FOUND_AS).plants["plant_id"]) == set(cards["id"])


def test_the_earlier_picture_outlasts_its_flight_and_its_output(browser, march, tmp_path):
    april, out = fly(tmp_path / "april", bands=8, shift_m=(3, -2), day=30), tmp_path / "maps"
    earlier = shutil.copytree(march / "maps", tmp_path / "earlier")
    survey.run(april, out, previous=earlier, **FOUND_AS)
    first = cards_of(out)
    assert np.median([likeness(card) for card in first]) > 0.6

    shutil.rmtree(earlier)
    survey.run(april, out, **FOUND_AS)
    assert [card["then"] for card in cards_of(out)] == [card["then"] for card in first]

    with open_page(browser, out / "review.html", PHONE) as page:
        page.get_by_role("button", name="diseased").tap()
        assert not is_cut_off(page)
        for part in page.locator("#now, #then, #choices, #undo").all():
            box = part.bounding_box()
            assert box["height"] >= 44
            assert box["y"] + box["height"] <= PHONE["viewport"]["height"]
        page.goto((march / "maps" / "review.html").as_uri())
        assert page.inner_text("#count").startswith("0 of")
        page.goto((out / "review.html").as_uri())
        assert page.inner_text("#count").startswith("1 of")


@pytest.mark.parametrize("kept_bytes", [0, 100, 3000])
def test_a_damaged_earlier_picture_is_refused(march, tmp_path, kept_bytes):
    path = tmp_path / "true_colour.tif"
    path.write_bytes((march / "maps" / path.name).read_bytes()[:kept_bytes])
    with pytest.raises(survey.InputError):
        StoredPicture.open(path).read(Window(0, 0, 8, 8))


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(browser, march, tmp_path):
    with open_page(browser, march / "maps" / "review.html") as page:
        page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw Error('denied') }})")
        page.reload()
        page.keyboard.type("12")
        assert page.is_visible("#not-kept")
        assert pd.read_csv(save_into(page, tmp_path))["label"].tolist() == ["healthy", "diseased"]


@pytest.fixture
def trial(sample_flights, tmp_path):
    """Twenty plots on a closed crop."""
    flight = tmp_path / "trial"
    flight.mkdir()
    with rasterio.open(shutil.copy(sample_flights / "closed_crop" / "mosaic.tif", flight)) as mosaic:
        west, south, crs = mosaic.bounds.left + 2, mosaic.bounds.bottom + 2, mosaic.crs
    corners = [(west + 3 * column, south + 8 * row) for column in range(10) for row in range(2)]
    boxes = [shapely.box(x, y, x + 2, y + 6) for x, y in corners]
    names = [AWKWARD_NAME, *(f"{number:03}" for number in range(19))]
    gpd.GeoDataFrame({"plot_id": names}, geometry=boxes, crs=crs).to_file(flight / "boundary.gpkg")
    return flight


def test_plots_take_scores_and_typed_names_and_text_stays_text(browser, trial, tmp_path):
    out = survey.run(trial, tmp_path / "maps", workers=1).out
    ids = [card["id"] for card in cards_of(out)]
    with open_page(browser, out / "review.html") as page:
        page.click("#add")
        page.keyboard.type("@busuk <i>\n")
        page.keyboard.press("3")
        page.select_option("#scale", "Severity in %")
        page.keyboard.type("t0" + "3" * 17)
        assert page.is_visible("#mixed")
        page.get_by_role("button", name="Look again").click()
        page.click("summary")
        page.locator("#sheet button").nth(ids.index(AWKWARD_NAME)).click()
        assert page.inner_text("#name").endswith(AWKWARD_NAME)
        saved = pd.read_csv(save_into(page, trial, "scouting.csv"), dtype=str)
    assert f"'{AWKWARD_NAME}" in saved["plot_id"].tolist()
    assert saved["label"][0] == "'@busuk <i>"

    plots = survey.run(trial, out, workers=1).plants.set_index("plot_id")
    assert plots["label"][ids].tolist() == ["@busuk <i>", "severity = 100", "severity = 0", *["severity = 30"] * 17]


def test_a_field_whose_scores_are_still_low_may_be_given_percentages(browser, trial, tmp_path):
    pd.DataFrame({"plot_id": ["003"], "severity": [5]}).to_csv(trial / "scouting.csv", index=False)
    with open_page(browser, survey.run(trial, tmp_path / "maps", workers=1).out / "review.html") as page:
        assert page.input_value("#scale").startswith("Grades")
        assert "Severity in %" in page.inner_text("#scale")


def test_a_large_flight_gets_no_more_cards_and_they_show_its_own_pixels(tmp_path):
    noise = np.random.default_rng(0).integers(0, 90, (1700, 1700), np.uint8)
    grid = {"crs": "EPSG:32647", "transform": rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 300_000)}
    with rasterio.open(tmp_path / "ortho.tif", "w", "GTiff", 1700, 1700, 3, dtype="uint8", **grid) as mosaic:
        mosaic.write(np.stack([noise + 30, noise + 110, noise + 20]))
    result = survey.run(tmp_path / "ortho.tif", tmp_path / "maps", cell_size_m=1, workers=1)
    cards = cards_of(result.out)
    assert len(result.plants) > len(cards) == CARD_COUNT
    assert result.record["working_pixel_m"] > 0.015
    picture = min(cards, key=lambda card: abs(card["lon"] - 99.00007) + abs(card["lat"] - 2.71411))["now"]
    assert cv2.matchTemplate(noise, pixels_of(picture)[..., 1], cv2.TM_CCOEFF_NORMED).max() > 0.9
