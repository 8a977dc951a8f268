"""The folder that a DJI Agras remote control imports: for each block, a boundary and a raster of rates."""

import math
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.features
import shapely
from affine import Affine

from survey.core.errors import InputError
from survey.core.grid import LONLAT, Grid
from survey.core.notes import Notes
from survey.core.shapes import M2_PER_HECTARE, polygons_of, repaired
from survey.outputs.exports.mapped import Mapped, plain_name

# Four bytes each, under the remote control's limit of 10 MB for a file.
MAX_PIXELS = 2_300_000
COARSEST_PIXEL_M, FINEST_PIXEL_M = 0.5, 0.1
_PIXELS_ACROSS_A_PLANT = 10
_NO_UNIT = "The files have no unit. On the remote control, choose Map Source: Other, and the unit of area of your rate."
_SET_A_RATE = "Set `rate` under [treatment] in flight.toml, in litres or kilograms a hectare, and run the flight again."


def write_agras(mapped: Mapped, folder: Path, notes: Notes) -> None:
    lines = []
    for plan, zones in _treatments(mapped):
        # A rate of 1 is the default, which the drone would take for a dose.
        if (zones["rate"] == 1).any() and not mapped.record.get("rate_chosen"):
            raise InputError(mapped.folder, "no rate was set, so the drone would not know the dose", _SET_A_RATE)
        disease = Path(plan["file"]).stem.removeprefix("treatment")
        for number, (block, boundary, grid) in enumerate(_fields(mapped, zones), 1):
            name = "_".join(filter(None, [mapped.stem + disease, str(number), plain_name(block)]))
            rates = _rates(zones, boundary, grid)
            _write_field(folder / "DJI", name, boundary, grid, rates)
            treated_ha = np.count_nonzero(rates) * math.prod(grid.pixel_size_m) / M2_PER_HECTARE
            given = ", ".join(f"{rate:g}" for rate in np.unique(rates[rates > 0]))
            lines.append(f"{name}: treats {treated_ha:.3f} ha for {plan['disease']}, at the rate {given}.")
    if not lines:
        remedy = "To treat less certain cases too, lower the threshold under [treatment] in flight.toml and run again."
        raise InputError(mapped.folder, "its treatment has no zone to treat", remedy)
    if not mapped.has_boundary or mapped.unit == "plot":
        notes.warn("The boundary is only the edge of what was mapped. Check it for obstacles and neighbours' land.")
    notes.advise(_NO_UNIT, *mapped.cautions)
    text = "\n".join([mapped.name, mapped.origin, "", *lines, "", *notes.texts, ""])
    (folder / f"{mapped.stem}_agras.txt").write_text(text, encoding="utf-8")


def _treatments(mapped: Mapped) -> Iterator[tuple[dict, gpd.GeoDataFrame]]:
    if not mapped.record["counts"].get("treatment"):
        cause = "it has no treatment, so there is nothing for a spray drone"
        remedy = "A run writes one only with a disease model that it trusts, or with a `severity_threshold`. "
        raise InputError(mapped.folder, cause, remedy + "The notes in report.html say what is missing.")
    return mapped.treatments()


def _fields(mapped: Mapped, zones: gpd.GeoDataFrame) -> Iterator[tuple[str, shapely.Polygon, Grid]]:
    """Each piece of ground that has something to treat. They never overlap, or that ground would be treated twice."""
    blocks = mapped.blocks.to_crs(LONLAT)
    if np.ptp(blocks.total_bounds[::2]) > 180 or np.abs(blocks.total_bounds).max() > 180:
        raise InputError(mapped.folder, "its field lies across longitude 180", "Map each side as a flight of its own.")
    names, shapes = blocks["block"] if mapped.has_boundary else [""], repaired(blocks.geometry.to_numpy())
    if mapped.unit == "plot":
        names, shapes = [""], np.array([shapely.union_all(shapes).convex_hull])
    pixel_m = min(max(mapped.size_m / _PIXELS_ACROSS_A_PLANT, FINEST_PIXEL_M), COARSEST_PIXEL_M)
    tree = shapely.STRtree(shapes)
    for index, (name, shape) in enumerate(zip(names, shapes, strict=True)):
        touching = tree.query(shape)
        own = shape.difference(shapely.union_all(shapes[touching[touching < index]]))
        for piece, grid in _pieces(own, pixel_m):
            if _rates(zones, piece, grid).any():
                yield name, piece, grid


def _pieces(ground: shapely.Geometry, finest_m: float) -> Iterator[tuple[shapely.Polygon, Grid]]:
    """Each polygon with its finest grid. One that needs pixels coarser than COARSEST_PIXEL_M is halved."""
    for polygon in polygons_of(ground):
        west, south, east, north = polygon.bounds
        whole = Grid(100, 100, Affine((east - west) / 100, 0, west, 0, (south - north) / 100, north), LONLAT)
        height_m, width_m = 100 * np.array(whole.pixel_size_m)
        pixel_m = max(finest_m, math.sqrt(height_m * width_m / MAX_PIXELS))
        if pixel_m <= COARSEST_PIXEL_M:
            rows, cols = math.ceil(height_m / pixel_m), math.ceil(width_m / pixel_m)
            yield polygon, Grid(rows, cols, whole.transform @ Affine.scale(100 / cols, 100 / rows), LONLAT)
        elif width_m > height_m:
            half = shapely.box(west - 1, south - 1, (west + east) / 2, north + 1)
            yield from (*_pieces(polygon & half, finest_m), *_pieces(polygon - half, finest_m))
        else:
            half = shapely.box(west - 1, (south + north) / 2, east + 1, north + 1)
            yield from (*_pieces(polygon & half, finest_m), *_pieces(polygon - half, finest_m))


def _rates(zones: gpd.GeoDataFrame, boundary: shapely.Polygon, grid: Grid) -> np.ndarray:
    """Zero wherever nothing is to be applied, also outside the boundary: a nodata value might be read as a rate."""
    near = zones.iloc[zones.sindex.query(boundary, "intersects")].sort_values("rate")
    options = {"out_shape": grid.window.shape, "transform": grid.transform}
    if near.empty:
        return np.zeros(grid.window.shape, np.float32)
    # A zone that holds no pixel's centre still gets the pixel that it lies in.
    shapes = [*near.representative_point(), *near.geometry]
    rates = rasterio.features.rasterize(zip(shapes, [*near["rate"]] * 2, strict=True), dtype="float32", **options)
    rates[rasterio.features.geometry_mask([boundary], **options)] = 0
    return rates


def _write_field(folder: Path, name: str, boundary: shapely.Polygon, grid: Grid, rates: np.ndarray) -> None:
    for part in ("Shapefile", "Rx"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    gpd.GeoDataFrame({"name": [name]}, geometry=[boundary], crs=LONLAT).to_file(folder / "Shapefile" / f"{name}.shp")
    place = {"height": grid.height, "width": grid.width, "crs": LONLAT, "transform": grid.transform}
    with rasterio.open(
        folder / "Rx" / f"{name}.tif", "w", "GTiff", count=1, dtype="float32", tfw=True, **place
    ) as file:
        file.write(rates, 1)
