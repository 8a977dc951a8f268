"""The project's print layout: an A4 page whose map and legend follow the layers that are switched on."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from survey.core.grid import Grid, reproject, utm_crs
from survey.field.survey import Survey
from survey.outputs.paper import frame_around
from survey.outputs.qgis.elements import element, limits, spatial_reference
from survey.outputs.qgis.map_layer import MapLayer

# QGIS's numbers for the kinds of item.
_PAGE, _MAP, _PICTURE, _LABEL, _LEGEND, _SCALE_BAR = 65638, 65639, 65640, 65641, 65642, 65646
# Left, top, width and height in millimetres.
Box = tuple[float, float, float, float]
_MAP_BOX = (10, 22, 205, 178)
_SIDE_MM = 220
_MAP_ID = "{00000000-0000-0000-0000-000000000001}"


def print_layout(survey: Survey, layers: Sequence[MapLayer]) -> Element:
    page = _item(_PAGE, "", (0, 0, 297, 210))
    flown = "" if survey.date is None else f"Flown on {survey.date}. "
    meaning = "Check on foot before you fell or spray." if survey.any_model else "Unusual does not mean diseased."
    if survey.warnings:
        meaning = "WARNING: this map may be wrong. Read the top of report.html."
    items = [
        _map(survey.units.grid),
        # QGIS would run an expression in a flight's name. It does not run one that an expression gives.
        _label("Title", "[% @project_title %]", (10, 6, 277, 9), 18),
        _label("Subtitle", flown + meaning, (10, 15, 277, 6), 10),
        _legend(layers),
        _scale_bar(),
        _north_arrow(),
    ]
    for level, item in enumerate(items, 1):
        item.set("zValue", str(level))
    return element("Layout", element("PageCollection", page), *items, name="Map", units="mm", printResolution=300)


def _map(grid: Grid) -> Element:
    crs = utm_crs(*grid.centre_lonlat)
    corners = np.column_stack(reproject(grid.crs, crs, *grid.world_corners.T))
    bounds = frame_around((*corners.min(axis=0), *corners.max(axis=0)), _MAP_BOX[2] / _MAP_BOX[3])
    parts = element("Extent", **limits(bounds)), element("crs", spatial_reference(crs))
    return _item(_MAP, "Map", _MAP_BOX, *parts, uuid=_MAP_ID, frame="true", keepLayerSet="false")


def _label(name: str, text: str, box: Box, size_pt: int) -> Element:
    return _item(_LABEL, name, box, _font("LabelFont", size_pt), labelText=text, halign=1, valign=32)


def _legend(layers: Sequence[MapLayer]) -> Element:
    nodes = []
    for layer in layers:
        if not layer.is_picture:
            # A legend runs what stands between these marks as an expression.
            title = layer.title.replace("[%", "[ %")
            style = element("property", key="legend/title-style", value="subgroup")
            nodes.append(element("layer-tree-layer", element("customproperties", style), id=layer.key, name=title))
    fonts = [
        element("style", _font("styleFont", 9, weight=75), name="subgroup", marginTop=3),
        element("style", _font("styleFont", 8), name="symbolLabel", marginTop=1.5, marginLeft=2),
        element("style", name="symbol", marginTop=2),
    ]
    # White outlines would not show on white.
    ground = element("BackgroundColor", red=190, green=204, blue=192, alpha=255)
    parts = element("styles", *fonts), element("layer-tree-group", *nodes), ground
    options = {"legendFilterByMap": 1, "resizeToContents": 1, "symbolWidth": 6, "symbolHeight": 3.5, "title": ""}
    return _item(_LEGEND, "Legend", (_SIDE_MM, 22, 67, 140), *parts, map_uuid=_MAP_ID, background="true", **options)


def _scale_bar() -> Element:
    fitted = {"segmentSizeMode": 1, "minBarWidth": 20, "maxBarWidth": 48, "numSegments": 2, "numSegmentsLeft": 0}
    units = {"unitType": "meters", "unitLabel": "m", "numMapUnitsPerScaleBarUnit": 1}
    looks = {"style": "Single Box", "height": 2, "labelBarSpace": 1.5, "boxContentSpace": 1}
    font = element("text-style", fontSize=8, textColor="0,0,0,255")
    return _item(_SCALE_BAR, "Scale bar", (_SIDE_MM, 190, 60, 10), font, mapUuid=_MAP_ID, **fitted, **units, **looks)


def _north_arrow() -> Element:
    picture = {"file": ":/images/north_arrows/layout_default_north_arrow.svg", "mode": 0, "resizeMode": 0}
    to_true_north = {"mapUuid": _MAP_ID, "northMode": 1}
    colours = {"svgFillColor": "255,255,255,255", "svgBorderColor": "0,0,0,255", "svgBorderWidth": 0.2}
    return _item(_PICTURE, "North arrow", (_SIDE_MM + 2, 171, 12, 16), **picture, **to_true_north, **colours)


def _item(kind: int, name: str, box: Box, *parts: Element, **attributes: object) -> Element:
    left, top, width, height = box
    place = {"position": f"{left},{top},mm", "size": f"{width},{height},mm", "referencePoint": 0}
    return element("LayoutItem", *parts, type=kind, id=name, visibility=1, **place, **attributes)


def _font(tag: str, size_pt: int, weight: int = 50) -> Element:
    return element(tag, description=f"Sans Serif,{size_pt},-1,5,{weight},0,0,0,0,0", style="")
