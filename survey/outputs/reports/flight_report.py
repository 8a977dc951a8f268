"""report.html: one offline page for whoever has to decide."""

import weakref
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio

from survey.core.notes import reworded
from survey.core.version import __version__
from survey.features.indices import INDEX_NAMES
from survey.field.identity.change import WORSE
from survey.field.scores import ANOMALY, PROBABILITY, is_unfamiliar
from survey.field.survey import Survey
from survey.formats.images.gdal import small_cache
from survey.outputs.escaping import render
from survey.outputs.legends import CONFIRMED_COLOUR, SCORE_COLOURS, UNFAMILIAR_COLOUR
from survey.outputs.qgis.styles import readable_name
from survey.outputs.reports.map_figure import draw_map, draw_thumbnail
from survey.outputs.reports.morning_report import THUMBNAIL_NAME
from survey.outputs.reports.show import Show
from survey.outputs.reports.trend import draw_trend
from survey.outputs.reports.trust import describe_trust
from survey.outputs.reports.zoom_map import zoom_layers
from survey.outputs.title import flight_title

# These limits keep the page small for any flight.
MAX_BLOCK_ROWS = 300
_GALLERY_PLANTS = 12
_MAX_CASES = 100
_MAX_NOTES = 100
_FEW_PLANTS = 20
_PLANT_NAMES = {"palm": "palms", "tree": "trees"}


def write_report(path: Path, survey: Survey, picture: Path, flight: Path = Path()) -> None:
    plants, has_model = survey.plants, survey.model is not None
    suspects = _most_suspect(plants, has_model) if survey.grading is None else _most_severe(plants)
    cases, unfamiliar = _confirmed_cases(plants), _least_familiar(plants)
    least_bar_top = 0.05 if survey.grading is None else survey.grading.model.scale.highest
    worse = _most_worsened(survey)
    named = [*suspects, *unfamiliar, *cases, *worse, *(spot.middle for spot in survey.hot_spots)]
    with small_cache, rasterio.open(picture) as raster:

        def with_pictures(rows: list[int]) -> list[dict[str, Any]]:
            return [plants.iloc[row].to_dict() | {"uri": draw_thumbnail(raster, survey.units, row)} for row in rows]

        drawn_map = draw_map(raster, survey)
        zoom = zoom_layers(raster, survey, drawn_map["picture"], drawn_map["ranks"], named)
        pictured = {"gallery": suspects, "confirmed": cases[: _GALLERY_PLANTS // 2], "unfamiliar": unfamiliar}
        galleries = {name: with_pictures(rows) for name, rows in pictured.items()}
    colours = SCORE_COLOURS[survey.scores[0]]
    page = render(
        "flight_report/page.html",
        survey.units.unit,
        # Jinja's macros keep their values until a collection, and with them the flight's files would stay open.
        survey=weakref.proxy(survey),
        title=flight_title(survey.name, None if survey.history is None else survey.history.facts.field, flight),
        version=__version__,
        noun=_PLANT_NAMES.get(survey.units.crop, f"{survey.units.unit}s"),
        are_plants=survey.units.are_plants,
        in_unit=partial(reworded, unit=survey.units.unit),
        has_model=has_model,
        colours=colours,
        confirmed_colour=CONFIRMED_COLOUR,
        unfamiliar_colour=UNFAMILIAR_COLOUR,
        map=drawn_map,
        zoom=zoom | {"colours": [*colours, UNFAMILIAR_COLOUR], "confirmed_colour": CONFIRMED_COLOUR},
        blocks=_block_table(survey.blocks, has_model, survey.grading is not None, least_bar_top),
        spots=[
            plants.iloc[spot.middle].to_dict() | {"letter": letter, "count": len(spot.members), "width_m": spot.width_m}
            for letter, spot in zip(ascii_uppercase, survey.hot_spots, strict=False)
        ],
        cases=pd.DataFrame(plants.iloc[cases]).to_dict("records"),
        trust=None if survey.any_model is None else describe_trust(survey.any_model),
        trend=draw_trend(survey),
        change=_change(survey, worse),
        notes=[remark for remark in survey.remarks if remark not in survey.warnings][:_MAX_NOTES],
        assumptions=survey.notes.assumptions[:_MAX_NOTES],
        show=Show,
        **galleries,
    )
    path.write_bytes(page.encode(errors="replace"))
    path.with_name(THUMBNAIL_NAME).write_bytes(drawn_map["thumbnail"])


def _block_table(blocks: gpd.GeoDataFrame, has_model: bool, has_severity: bool, least_top: float) -> dict[str, Any]:
    """Each block with the share that its bar shows; the worst first, unless anomaly is all there is to go by."""
    share = blocks["incidence"] if has_model else blocks["unusual"] / blocks["plants"].where(blocks["plants"] > 0)
    table = pd.DataFrame(blocks).assign(share=blocks["mean_severity"] if has_severity else share)
    if has_model or has_severity or len(table) > MAX_BLOCK_ROWS:
        table = table.sort_values("share", ascending=False, kind="stable")
    # The plants' mean says little of trial plots that hold only a few, or none that could be told apart.
    kinds = ("ground", "mean") if table["plants"].median() < _FEW_PLANTS else ("mean",)
    index = next((f"{kind}_{name}" for kind in kinds for name in INDEX_NAMES if f"{kind}_{name}" in table), None)
    return {
        "rows": table[:MAX_BLOCK_ROWS].to_dict("records"),
        "census": table[:MAX_BLOCK_ROWS].sort_index().to_dict("records"),
        "count": len(table),
        "index": index,
        "index_title": index and readable_name(index),
        "bar_top": max(least_top, table["incidence_high" if has_model else "share"].fillna(0).max()),
    }


def _most_suspect(plants: pd.DataFrame, has_model: bool) -> list[int]:
    anomaly = plants["anomaly"].to_numpy(float)
    if not has_model:
        rows = np.argsort(-anomaly, kind="stable")[:_GALLERY_PLANTS]
        # The first few are shown in any field, if only to show how little is wrong.
        return rows[: max(_GALLERY_PLANTS // 2, (anomaly[rows] >= ANOMALY.breaks[0]).sum())].tolist()
    # Among plants that the model is equally sure of, those that differ most are the best to look at.
    probability = np.where(is_unfamiliar(plants) | plants["confirmed"], 0, PROBABILITY.values(plants)).round(2)
    rows = np.lexsort((-anomaly, -probability))[:_GALLERY_PLANTS]
    return rows[probability[rows] >= PROBABILITY.breaks[0]].tolist()


def _most_severe(plants: pd.DataFrame) -> list[int]:
    rows = np.lexsort((-plants["model_severity"], -plants["severity"]))
    return rows[~is_unfamiliar(plants)[rows]][:_GALLERY_PLANTS].tolist()


def _least_familiar(plants: pd.DataFrame) -> list[int]:
    rows = np.flatnonzero(is_unfamiliar(plants))
    return rows[np.argsort(-plants["anomaly"].to_numpy(float)[rows], kind="stable")[: _GALLERY_PLANTS // 2]].tolist()


def _confirmed_cases(plants: pd.DataFrame) -> list[int]:
    """In the order in which they are walked."""
    rows = np.flatnonzero(plants["confirmed"])
    cases = plants.iloc[rows].filter(["block", "row", "place"]).set_axis(rows)
    return cases.sort_values(list(cases)).index[:_MAX_CASES].tolist()


def _most_worsened(survey: Survey) -> list[int]:
    if survey.since is None:
        return []
    anomaly = survey.plants["anomaly"].reset_index(drop=True)
    return anomaly[(survey.plants["change"] == WORSE).to_numpy()].nlargest(_GALLERY_PLANTS // 2).index.tolist()


def _change(survey: Survey, worst: list[int]) -> dict[str, Any] | None:
    if survey.since is None:
        return None
    plants = survey.plants
    return {
        **survey.change_counts,
        "worst": plants["plant_id"].iloc[worst].tolist(),
        "blocks": list(plants["block"][plants["change"] == WORSE].value_counts()[:3].items()),
    }
