"""A sheet's map page."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import shapely
from reportlab.lib.colors import HexColor, white
from reportlab.lib.units import mm
from reportlab.lib.utils import simpleSplit
from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName, PDFString
from reportlab.pdfgen.canvas import FILL_EVEN_ODD, Canvas

from survey.core.grid import LONLAT, reproject
from survey.core.notes import reworded
from survey.core.shapes import moved, moved_shapes, polygons_of
from survey.outputs.exports.lettering import INK, Pen
from survey.outputs.exports.mapped import Mapped
from survey.outputs.exports.marked_plants import Mark
from survey.outputs.exports.sheets import MARGIN, Sheet
from survey.outputs.paper import scale_bar_m

# More numbers than this would hide the map.
MAX_NUMBERED = 200
_LEAST_OUTLINED = 2.5 * mm
_ROW_NUMBERS_APART = 9 * mm
_CAUTION_LINES = 4


@dataclass(frozen=True, eq=False)
class MapContent:
    """What is drawn over the picture. Shapes and `x`, `y` are in the sheet's CRS.

    listed: the plants of the sheet's list, with their `number`.
    outlines: one for each of the sheet's plants; None where they are too small to see.
    row_starts: the first plant of each row.
    """

    listed: pd.DataFrame
    outlines: np.ndarray | None
    row_starts: pd.DataFrame

    @classmethod
    def read(cls, mapped: Mapped, sheet: Sheet, listed: pd.DataFrame) -> "MapContent":
        is_outlined = mapped.unit == "plot" or mapped.size_m * sheet.to_page.a >= _LEAST_OUTLINED
        outlines = mapped.outlines(sheet.plants, sheet.crs) if is_outlined else None
        starts = mapped.row_starts
        x, y = reproject(LONLAT, sheet.crs, starts["lon"], starts["lat"])
        return cls(listed, outlines, starts.assign(x=x, y=y)[shapely.contains_xy(sheet.ground, x, y)])


def draw_map_page(pen: Pen, mapped: Mapped, sheet: Sheet, content: MapContent, picture: Path) -> None:
    canvas, (left, bottom, right, top) = pen.canvas, sheet.box
    canvas.setPageSize(sheet.page_size)
    canvas.setLineJoin(1)
    draw_heading(pen, mapped, sheet.title, sheet.page_size)
    pen.write(left, top + 2 * mm, _figures(mapped, sheet), 9, right - left)
    canvas.saveState()
    frame = shapely.box(*sheet.box)
    canvas.clipPath(_path(canvas, frame), stroke=0)
    canvas.drawImage(str(picture), left, bottom, right - left, top - bottom)
    ground = _on_page(sheet.ground, sheet)
    canvas.setFillColor(white, 0.6)
    canvas.drawPath(_path(canvas, np.array([frame, ground])), stroke=0, fill=1, fillMode=FILL_EVEN_ODD)
    canvas.setFillAlpha(1)
    _outline(canvas, ground, "#ffffff", 0.3 * mm)
    _draw_plants(pen, mapped, sheet, content)
    canvas.restoreState()
    canvas.setStrokeColor(INK)
    canvas.setLineWidth(0.5)
    canvas.rect(left, bottom, right - left, top - bottom)
    _draw_legend(pen, mapped, sheet)
    _draw_scale_and_north(pen, sheet)
    lines = simpleSplit(" ".join(mapped.cautions), "Helvetica", 7.5, right - left)
    if len(lines) > _CAUTION_LINES:
        lines[_CAUTION_LINES - 1 :] = ["\N{HORIZONTAL ELLIPSIS} Read the rest in report.html before you act."]
    for number, line in enumerate(lines):
        pen.write(left, MARGIN + (6.5 - 3 * number) * mm, line, 7.5)
    canvas.showPage()
    _georeference_last_page(canvas, sheet)


def draw_heading(pen: Pen, mapped: Mapped, title: str, page_size: tuple[float, float]) -> None:
    width, top = page_size[0] - 2 * MARGIN, page_size[1] - MARGIN
    pen.write(MARGIN, top - 3.5 * mm, title, 14, width, bold=True)
    pen.write(MARGIN, top - 8 * mm, f"{mapped.name[:60]}. {mapped.origin}", 9, width)


def _figures(mapped: Mapped, sheet: Sheet) -> str:
    suspects = sum(mapped.marks[rank].is_suspect for rank in sheet.plants["mark"])
    found = f"Suspects on this sheet: {suspects:,}."
    if sheet.block is None:
        return found
    return f"{found} In the block: {sheet.block[mapped.layer]:,} {mapped.layer} on {sheet.block['flown_ha']:.3g} ha."


def _draw_plants(pen: Pen, mapped: Mapped, sheet: Sheet, content: MapContent) -> None:
    canvas, plants = pen.canvas, sheet.plants
    _draw_row_numbers(pen, sheet, content.row_starts)
    places = moved(plants[["x", "y"]].to_numpy(float), sheet.to_page)
    # The most urgent are drawn last, on top.
    for index, rank in reversed(list(enumerate(plants["mark"]))):
        mark, (x, y) = mapped.marks[rank], places[index]
        if content.outlines is not None and mark.is_suspect:
            _outline(canvas, _on_page(content.outlines[index], sheet), mark.colour, 0.5 * mm)
        if content.outlines is None or mark.is_confirmed or not mark.is_suspect:
            _symbol(canvas, x, y, mark)
    if mapped.unit == "plot":
        _draw_plot_names(pen, mapped, sheet)
    else:
        _draw_numbers(pen, mapped, sheet, content.listed)


def _draw_plot_names(pen: Pen, mapped: Mapped, sheet: Sheet) -> None:
    plots = mapped.blocks.to_crs(sheet.crs)
    for plot in plots[plots.intersects(sheet.ground)].itertuples():
        shape = _on_page(plot.geometry, sheet)
        (left, _, right, _), centre = shape.bounds, shape.representative_point()
        half_width = min(1.5 * len(plot.block), (right - left) / 2)
        pen.write(centre.x - half_width, centre.y - 3.5 * mm, plot.block, 5, right - left, halo=True)


def _draw_numbers(pen: Pen, mapped: Mapped, sheet: Sheet, listed: pd.DataFrame) -> None:
    """Each beside its plant, and inside the map. Where suspects are many, only the walking list's stops get one."""
    if len(listed) > MAX_NUMBERED or mapped.unit == "cell":
        listed = listed[listed["scout_reason"].notna()][:MAX_NUMBERED]
    reach = np.clip(0.4 * mapped.size_m * sheet.to_page.a, 1.2 * mm, 5 * mm)
    places = moved(listed[["x", "y"]].to_numpy(float), sheet.to_page)
    places += np.where(listed["is_suspect"], reach, 1 * mm)[:, None]
    for number, (x, y) in zip(listed["number"], np.minimum(places, np.subtract(sheet.box[2:], 4 * mm)), strict=True):
        pen.write(x, y, str(number), 7, bold=True, halo=True)


def _draw_row_numbers(pen: Pen, sheet: Sheet, starts: pd.DataFrame) -> None:
    written = np.empty((0, 2))
    for start in starts.itertuples():
        x, y = sheet.to_page @ (start.x, start.y)
        if (np.hypot(*(written - (x, y)).T) >= _ROW_NUMBERS_APART).all():
            pen.write(x - 2 * mm, y - 0.6 * mm, f"R{start.row:.0f}", 5.5, halo=True)
            written = np.vstack([written, (x, y)])


def _draw_legend(pen: Pen, mapped: Mapped, sheet: Sheet) -> None:
    counts = sheet.plants["mark"].value_counts().sort_index()
    for index, (rank, count) in enumerate(counts.items()):
        x, y = MARGIN + index // 3 * 62 * mm, sheet.box[1] - (5 + index % 3 * 4.5) * mm
        _symbol(pen.canvas, x + 2 * mm, y + 1 * mm, mapped.marks[rank])
        pen.write(x + 5.5 * mm, y, f"{mapped.marks[rank].title} ({count:,})", 8, 55 * mm)
    if counts.empty:
        pen.write(MARGIN, sheet.box[1] - 5 * mm, reworded("No plant is marked here.", mapped.unit), 8)


def _draw_scale_and_north(pen: Pen, sheet: Sheet) -> None:
    canvas, (_, bottom, right, _) = pen.canvas, sheet.box
    length_m = scale_bar_m(45 * mm / sheet.to_page.a)
    left, length = right - 60 * mm, length_m * sheet.to_page.a
    canvas.setStrokeColor(INK)
    canvas.setFillColor(INK)
    canvas.setLineWidth(0.5)
    canvas.rect(left, bottom - 9 * mm, length, 1.5 * mm)
    canvas.rect(left, bottom - 9 * mm, length / 2, 1.5 * mm, fill=1)
    pen.write(left, bottom - 6 * mm, "0", 8)
    pen.write(left + length - 4 * mm, bottom - 6 * mm, f"{length_m:g} m", 8)
    pen.write(left, bottom - 13 * mm, f"1 : {float(f'{sheet.scale:.3g}'):,.0f} on A4", 8)

    lon, lat = reproject(sheet.crs, LONLAT, *sheet.ground.centroid.coords[0])
    east, north = np.diff(reproject(LONLAT, sheet.crs, [lon, lon], [lat, lat + 1e-4])).ravel()
    canvas.saveState()
    canvas.translate(right - 3 * mm, bottom - 10 * mm)
    canvas.rotate(-math.degrees(math.atan2(east, north)))
    arrow = shapely.Polygon(np.array([(0, 4), (2, -4), (0, -2), (-2, -4)]) * mm)
    canvas.drawPath(_path(canvas, arrow), fill=1)
    pen.write(-1 * mm, 5 * mm, "N", 8, bold=True)
    canvas.restoreState()


def _symbol(canvas: Canvas, x: float, y: float, mark: Mark) -> None:
    canvas.setFillColor(HexColor(mark.colour))
    canvas.setStrokeColor(white if mark.is_confirmed else INK)
    canvas.setLineWidth(0.2 * mm)
    if mark.is_confirmed:
        tips = np.resize([2.2 * mm, 0.9 * mm], 10) * 1j * np.exp(2j * np.pi * np.arange(10) / 10)
        canvas.drawPath(_path(canvas, shapely.Polygon(np.column_stack([x + tips.real, y + tips.imag]))), fill=1)
    else:
        canvas.circle(x, y, (1.0 if mark.is_suspect else 0.7) * mm, fill=1)


def _outline(canvas: Canvas, shape: shapely.Geometry, colour: str, width: float) -> None:
    """With a casing, which sets it off from foliage in colour and in grey."""
    path, line = _path(canvas, shape), HexColor(colour)
    casing = white if sum(line.rgb()) < 1.5 else INK
    for pen_colour, pen_width in ((casing, width + 0.4 * mm), (line, width)):
        canvas.setStrokeColor(pen_colour)
        canvas.setLineWidth(pen_width)
        canvas.drawPath(path)


def _on_page(shape: shapely.Geometry, sheet: Sheet) -> shapely.Geometry:
    return moved_shapes(shape, sheet.to_page).simplify(0.05 * mm)


def _path(canvas: Canvas, shapes: shapely.Geometry | np.ndarray) -> object:
    path = canvas.beginPath()
    for ring in shapely.get_rings(polygons_of(shapes)):
        first, *others = shapely.get_coordinates(ring)[:-1].tolist()
        path.moveTo(*first)
        for point in others:
            path.lineTo(*point)
        path.close()
    return path


def _georeference_last_page(canvas: Canvas, sheet: Sheet) -> None:
    """The viewport of ISO 32000, which map apps read: the latitude and longitude of the map's corners."""
    (west, south, east, north), crs = sheet.frame, pyproj.CRS(sheet.crs)
    lon, lat = reproject(sheet.crs, LONLAT, [west, west, east, east], [north, south, south, north])
    corners = PDFArray([0, 1, 0, 0, 1, 0, 1, 1])
    system = {"Type": PDFName("PROJCS"), "EPSG": crs.to_epsg(), "WKT": PDFString(crs.to_wkt("WKT1_ESRI"))}
    measure = {
        "Type": PDFName("Measure"),
        "Subtype": PDFName("GEO"),
        "Bounds": corners,
        "LPTS": corners,
        # As text, since reportlab would round a number to seven digits, which is some metres.
        "GPTS": PDFArray([f"{degrees:.9f}" for degrees in np.column_stack([lat, lon]).ravel()]),
        "GCS": PDFDictionary(system),
    }
    viewport = {"Type": PDFName("Viewport"), "BBox": PDFArray(list(sheet.box)), "Measure": PDFDictionary(measure)}
    # reportlab has no call for a viewport. A page writes the attributes that this list names.
    page = canvas._doc.Pages.pages[-1]
    page.__NoDefault__ = [*page.__NoDefault__, "VP"]
    page.VP = PDFArray([PDFDictionary(viewport)])
