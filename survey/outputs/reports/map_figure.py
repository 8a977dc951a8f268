"""The report's map and gallery."""

from typing import Any

import numpy as np
import rasterio
import shapely

from survey.core.grid import LONLAT, reproject
from survey.core.units import Units
from survey.field.scores import is_unfamiliar
from survey.field.survey import Survey
from survey.outputs.legends import CONFIRMED_COLOUR, GAP_COLOUR, INK_COLOUR, SCORE_COLOURS, UNFAMILIAR_COLOUR
from survey.outputs.paper import scale_bar_m
from survey.outputs.reports.pictures import Picture, cut_picture, metres_per_unit

_MAP_PIXELS = (1400, 1150)
_THUMBNAIL_PIXELS = 220
_MIN_OUTLINED_PIXELS = 9
_MAX_NAMED_BLOCKS = 40


def draw_map(raster: rasterio.DatasetReader, survey: Survey) -> dict[str, Any]:
    """The picture, and what the page draws over it in the picture's own coordinates."""
    units, blocks, score = survey.units, survey.blocks, survey.scores[0]
    picture = _backdrop(raster, units)
    outlines, centres = units.outlines, units.outlines.centres
    colours = [*SCORE_COLOURS[score], UNFAMILIAR_COLOUR]
    ranks = np.digitize(score.values(units.table), score.breaks)
    ranks[is_unfamiliar(units.table)] = len(colours) - 1
    crown_pixels = units.plant_size_m / picture.pixel_m
    is_outlined = crown_pixels >= _MIN_OUTLINED_PIXELS
    picture.mute(0.4 if is_outlined else 0.6)
    if is_outlined:
        picture.outline(outlines[ranks == 0].shapes(), colours[0], opacity=0.55)
    for rank, colour in enumerate(colours[1:], 1):
        chosen = centres[ranks == rank]
        if not len(chosen):
            continue
        # The mildest class is also the palest, and at full strength would outshine the rest on dark foliage.
        is_mild = rank == 1
        if is_outlined:
            crowns = outlines[ranks == rank].shapes()
            picture.fill(crowns, colour, opacity=0.3 if is_mild else 0.8)
            picture.outline(crowns, colour if is_mild else "#ffffff")
            continue
        width = max(round(crown_pixels), _dot_pixels(len(chosen))) | 1
        if is_mild:
            width = min(width, 5)
        elif width >= 5:
            picture.dots(chosen, "#ffffff", width + 2)
        picture.dots(chosen, colour, width)
    dot_pixels = int(np.clip(crown_pixels / 4, 5, 11)) | 1
    if len(confirmed := centres[units.table["confirmed"].to_numpy(bool)]):
        for colour, rim in ((INK_COLOUR, 8), ("#ffffff", 4), (CONFIRMED_COLOUR, 0)):
            picture.dots(confirmed, colour, dot_pixels + rim)
    if is_outlined and len(units.gaps):
        for colour, rim in ((INK_COLOUR, 4), (GAP_COLOUR, 0)):
            picture.dots(shapely.get_coordinates(units.gaps.geometry), colour, dot_pixels + rim)
    if units.has_boundary:
        shapes = blocks.geometry.to_numpy()
        picture.outline(shapes, INK_COLOUR, 3, opacity=0.6)
        picture.outline(shapes, "#ffffff")
    named = blocks[~blocks.is_empty] if 1 < len(blocks) <= _MAX_NAMED_BLOCKS else blocks[:0]
    name_places = picture.place(shapely.get_coordinates(shapely.point_on_surface(named.geometry.to_numpy())))
    height, width = picture.pixels.shape[:2]
    return {
        "picture": picture,
        "ranks": ranks,
        "uri": picture.data_uri(),
        "thumbnail": picture.jpeg(_THUMBNAIL_PIXELS * 1.5 / max(height, width)),
        "width": width,
        "height": height,
        "counts": np.bincount(ranks, minlength=len(colours)).tolist(),
        "is_outlined": is_outlined,
        "names": [(name, *place) for name, place in zip(named["block"], name_places.round().tolist(), strict=True)],
        "rings": [_ring(picture, centres[spot.members], crown_pixels) for spot in survey.hot_spots],
        "scale": _scale_bar(picture),
        "north_deg": _north_deg(picture, units),
    }


def draw_thumbnail(raster: rasterio.DatasetReader, units: Units, row: int) -> str:
    """A plant among its neighbours, its own colours left as they are."""
    crown = units.outlines[[row]]
    width_m = 2.2 * max(units.plant_size_m, float(units.table["diameter_m"].iloc[row]))
    size = (_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS)
    picture = cut_picture(raster, units.grid, crown.centres[0], width_m / _THUMBNAIL_PIXELS, size)
    picture.outline(crown.shapes(), "#ffffff", opacity=0.9)
    return picture.data_uri()


def _backdrop(raster: rasterio.DatasetReader, units: Units) -> Picture:
    bounds = np.reshape(raster.bounds if units.flown.is_empty else units.flown.bounds, (2, 2))
    extent_m = np.abs(bounds[1] - bounds[0]) * metres_per_unit(units.grid)
    pixel_m = float((extent_m / _MAP_PIXELS).max())
    # A thin strip still needs room for its scale bar.
    width, height = np.maximum(np.rint(extent_m / pixel_m), (500, 200)).astype(int).tolist()
    return cut_picture(raster, units.grid, bounds.mean(axis=0), pixel_m, (width, height))


def _dot_pixels(count: int) -> int:
    """Large enough to see a lone plant, small enough that many don't paint the field over."""
    return int(np.clip(np.sqrt(0.03 * np.prod(_MAP_PIXELS) / count), 1, 11))


def _ring(picture: Picture, centres: np.ndarray, crown_pixels: float) -> dict[str, Any]:
    hull = shapely.multipoints(picture.place(centres)).convex_hull
    points = shapely.get_coordinates(hull.buffer(0.7 * crown_pixels + 4, quad_segs=4))
    height, width = picture.pixels.shape[:2]
    x, y = points[points.sum(axis=1).argmin()].clip(22, (width - 22, height - 22)).round()
    return {"points": " ".join(f"{x:.0f},{y:.0f}" for x, y in points), "x": x, "y": y}


def _scale_bar(picture: Picture) -> dict[str, float]:
    length_m = scale_bar_m(260 * picture.pixel_m)
    return {"length_m": length_m, "pixels": round(length_m / picture.pixel_m)}


def _north_deg(picture: Picture, units: Units) -> int:
    """True north, clockwise from up."""
    grid = units.grid
    lon, lat = grid.centre_lonlat
    start, end = picture.place(np.column_stack(reproject(LONLAT, grid.crs, [lon, lon], [lat - 1e-5, lat])))
    return round(np.degrees(np.arctan2(end[0] - start[0], start[1] - end[1])))
