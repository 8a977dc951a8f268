import base64
import csv
import json
import re
import zipfile
from dataclasses import replace
from html import unescape
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine
from browser import DESKTOP, PHONE, is_cut_off, open_page
from made_survey import UTM, crowns_of, made_model, make_survey, paint_rasters, with_units, write_all

from survey.field.store import FlightFacts
from survey.field.survey import SinceLastFlight
from survey.field.totals.incidence import HeldOutCalls
from survey.field.totals.progress import BlockHistory, field_trend
from survey.outputs.reports import zoom_map
from survey.outputs.reports.pictures import cut_picture
from survey.outputs.reports.trust import describe_trust
from survey.outputs.summary import summary_lines

HOSTILE = "=cmd|'/c' <script>alert(\"é\")</script> & {{ 7*7 }} \x01"


def report_of(survey, folder):
    write_all(survey, folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<script.*?</script>|<[^>]+>", " ", page, flags=re.S)).split())


def test_the_page_is_offline_and_tells_what_the_model_found(tmp_path):
    survey = make_survey()
    survey.notes.warn("A strip is darker.")
    survey.notes.assume("Crowns are 4.7 m wide.")
    page = report_of(survey, tmp_path)
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    for phrase in ("51 of 390 palms", "caught 19 of the 20", "flagged 1 of the 40", "A strip is darker.", "4.7 m wide"):
        assert phrase in words(page)
    pictures = [base64.b64decode(data) for data in re.findall(r"src=\"data:image/jpeg;base64,([^\"]+)", page)]
    assert len(pictures) == 1 + 12 + 4
    _, green, red = cv2.imdecode(np.frombuffer(pictures[0], np.uint8), cv2.IMREAD_COLOR).astype(int).transpose(2, 0, 1)
    rows, cols = np.nonzero(red - green > 70)
    assert np.median(rows) < len(red) / 3 and np.median(cols) < len(red) / 3


def test_an_anomaly_is_never_called_a_probability(tmp_path):
    text = words(report_of(make_survey(model=False), tmp_path))
    assert "not a diagnosis" in text and "Looks yellow. Yellower than its block" in text
    assert "Normal Small Yellow Dead Gaps" in text
    assert "probab" not in text.lower() and "treatment" not in text


def test_faulty_imagery_is_not_reported_as_a_healthy_field(tmp_path):
    survey = with_cases_and_history(make_survey(8, model=False))
    survey.notes.alert("Half of the red band is below zero.", bars="judging")
    text = words(report_of(survey, tmp_path))
    assert "too faulty to say" in text and not re.search("unlike their|Hot spots|most unusual|yellow or dead", text)
    assert survey.block_history["yellow"].isna().tolist() == [False, False, True, True]


def test_change_since_the_last_flight(tmp_path):
    survey = make_survey(8)
    plants = survey.plants.assign(change=np.repeat(["worse", "new", "same"], [3, 2, 58]))
    gone = survey.units.gaps.assign(plant_id="OLD", change="gone", block="east", lon=1.0, lat=1.0)
    page = report_of(replace(with_units(survey, table=plants), since=SinceLastFlight(survey.date, gone, 0)), tmp_path)
    assert "What changed since 2027-01-14 3 worse 0 better 58 same 2 new 1 gone 0 not flown" in words(page)
    blocks = gpd.read_file(tmp_path / "survey.gpkg", layer="blocks")
    assert blocks["worse"].tolist() == [3, 0] and blocks["gone"].tolist() == [0, 1]


def test_users_text_stays_text(tmp_path):
    survey = make_survey(8)
    names = {"west": HOSTILE, "ganoderma": HOSTILE}
    plants = survey.plants.replace({"block": names, "class": names}).rename(columns={"p_ganoderma": f"p_{HOSTILE}"})
    survey = with_units(survey, table=plants, blocks=survey.units.blocks.replace({"block": names}))
    survey = replace(survey, name=HOSTILE, model=made_model(HOSTILE))
    survey.notes.warn(HOSTILE)
    page, shown = report_of(survey, tmp_path), HOSTILE.replace("\x01", "\ufffd")
    assert "<script>alert" not in page and shown in words(page)
    with zipfile.ZipFile(tmp_path / "project.qgz") as archive:
        assert ElementTree.fromstring(archive.read("project.qgs")).findtext("title") == shown
    assert f"Probability of {shown}" in [
        alias.get("name") for alias in ElementTree.parse(tmp_path / "plants.qml").iter("alias")
    ]
    with (tmp_path / "blocks.csv").open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["block"] == f"'{HOSTILE}"
    assert HOSTILE in set(gpd.read_file(tmp_path / "plants.geojson")["block"])


def with_cases_and_history(survey):
    """Three confirmed plants, and an earlier flight on which a tenth of `west` and none of `east` was sick."""
    is_case = survey.plants.index < 3
    plants = survey.plants.assign(confirmed=is_case, label=np.where(is_case, "ganoderma", ""))
    survey = with_units(survey, table=plants)
    before = survey.blocks.assign(incidence=[0.1, 0.0], plants=[100, 300], yellow=[7, 2], confirmed=0)
    earlier = BlockHistory(FlightFacts("autumn", "2026-10-01", None, "one", ""), []).with_blocks(before)
    return replace(survey, history=BlockHistory(FlightFacts("winter", "2027-01-14", "Hill", "two", ""), [earlier]))


def test_the_manager_reads_census_cases_and_trend_and_file_names_come_last(tmp_path):
    survey = with_cases_and_history(make_survey())
    survey.notes.alert("The bands do not line up.")
    for_manager, for_operator = words(report_of(survey, tmp_path)).split("For the person who runs survey")
    yellow = (survey.plants["condition"] == "yellow").sum()
    assert re.search(rf"All blocks \S+ ha 390 \S+ {390 - yellow} 0 {yellow} 0 10 ", for_manager)
    assert "P000002 west Row 3, place 1 ganoderma" in for_manager
    assert re.search(r"2026-10-01 \S+ ha 400 9 0 10 0 2.5 %", for_manager)
    assert for_manager.index("The bands do not line up.") < for_manager.index("51 of 390")
    assert not re.search(r"\w\.(csv|gpx|shp|qgz|toml|json|html)|--\w", for_manager)
    assert "treatment.shp" in for_operator and "The bands" not in for_operator


def test_the_trend_weighs_blocks_by_their_plants_and_leaves_unknown_figures_unknown():
    rows = {"block": list("abab"), "date": ["2027-02-01"] * 2 + ["2027-01-01"] * 2, "flight": "", "flown_ha": 1.0}
    trend = field_trend(pd.DataFrame(rows | {"plants": [10, 30, 10, 30], "incidence": [0.5, 0.1, None, None]}))
    assert list(trend["when"]) == ["2027-01-01", "2027-02-01"] and list(trend["plants"]) == [40, 40]
    assert trend["incidence"].tolist() == pytest.approx([np.nan, 0.2], nan_ok=True) and trend["dead"].isna().all()


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_map_zooms_to_a_plant_and_nothing_is_cut_off(browser, screen, tmp_path):
    survey, names = with_cases_and_history(make_survey()), {"west": HOSTILE + "w" * 60}
    plants = survey.plants.replace({"block": names})
    write_all(with_units(survey, table=plants, blocks=survey.units.blocks.replace({"block": names})), tmp_path)
    with open_page(browser, tmp_path / "report.html", screen) as page:
        assert not is_cut_off(page)
        # The plant in the sixth row and the fourth place, of twenty each way.
        box = page.locator(".sheet").bounding_box()
        page.locator(".sheet").click(position={"x": box["width"] * 5.5 / 20, "y": box["height"] * 3.5 / 20})
        details = " ".join(page.locator("#details").inner_text().split())
        assert "Row 6 Place in the row 4 Condition yellow" in details and "<script>alert" in details
        assert page.locator(".zoomed image").first.is_visible() and not is_cut_off(page)

        page.locator(".tools input").fill("p000100")
        page.keyboard.press("Enter")
        assert page.locator("#details h3").inner_text() == "P000100"
        page.get_by_role("button", name="Show all").click()
        assert not page.locator(".zoomed").is_visible()


def test_a_large_flight_keeps_only_its_most_urgent_plants_in_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(zoom_map, "MAX_PLANTS", 80)
    survey = with_cases_and_history(make_survey())
    page = report_of(survey, tmp_path)
    held = json.loads(re.search(r'id="zoom-layers">(.*?)</script>', page)[1])["ids"]
    flagged = survey.plants["plant_id"][survey.plants["disease_probability"] > 0.5]
    assert len(held) == 80 and {*flagged, *re.findall(r'data-find="(\w+)"', page)} <= set(held)
    assert "holds the 80 palms that most need attention" in words(page)


def test_trust_follows_the_low_end_of_the_evidence():
    assert HeldOutCalls.of(made_model(confusion=[[19, 1], [2, 38]])) == HeldOutCalls(19, 1, 2, 38)
    few = made_model(sensitivity={"value": 1.0, "low": 0.6, "high": 1.0})
    untested = made_model(confusion=[[0, 0], [0, 0]])
    weak = [describe_trust(model).is_weak for model in (made_model(), few, untested)]
    assert weak == [False, True, True]


@pytest.mark.parametrize("lowest_catch_rate", [0.5, 0.9])
def test_the_terminal_and_the_report_both_call_a_weak_models_treatment_a_draft(lowest_catch_rate, tmp_path):
    model = made_model(sensitivity={"value": 1.0, "low": lowest_catch_rate, "high": 1.0})
    model.description = SimpleNamespace(name=None)
    survey = replace(make_survey(8), model=model)
    [line] = [line for line in summary_lines(survey, tmp_path, []) if line.startswith("treatment.shp")]
    is_draft = ["It is a draft" in text for text in (line, words(report_of(survey, tmp_path)))]
    assert is_draft == [lowest_catch_rate < 0.65] * 2


@pytest.mark.parametrize("transform", [UTM[1], UTM[1] @ Affine.rotation(30), UTM[1] @ Affine.scale(0.6, -1)])
def test_pictures_line_up_with_the_crowns_on_any_grid(transform, tmp_path):
    survey = make_survey(8, (UTM[0], transform))
    paint_rasters(survey, tmp_path)
    centres = crowns_of(survey).centroid.get_coordinates().to_numpy()[:48]
    with rasterio.open(tmp_path / "true_colour.tif") as raster:
        picture = cut_picture(raster, survey.units.grid, centres.mean(axis=0), 0.2, (400, 400))
    cols, rows = picture.place(centres).astype(int).T
    red, green, _ = picture.pixels[rows, cols].astype(int).T
    assert (green > red + 40).all()
    assert rows[centres[:, 1].argmax()] == rows.min() and cols[centres[:, 0].argmin()] == cols.min()
