"""From a flight to its table of cells or plots."""

from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine

from survey.core.errors import InputError
from survey.core.grid import LONLAT, Grid, Window, reproject
from survey.core.notes import Notes, listed
from survey.core.outlines import AnyOutlines
from survey.core.settings import Settings
from survey.core.shapes import area_m2, block_names, moved_shapes, overlap, world_to_metres
from survey.core.units import Units
from survey.engine.area_tiles import PARTS_ACROSS, AreaJob, MeasuredAreas, TileAreas, measure_area_tile
from survey.engine.crop_cells import find_crop_cells
from survey.engine.crops import NO_PLANT, TilePixels
from survey.engine.flown_ground import FlownGround, read_ground, tile_shape
from survey.engine.runner import Runner
from survey.engine.tile_store import TileStore
from survey.features.indices import indices
from survey.field.area_anomaly import with_area_anomaly
from survey.field.labels.labelled_ground import LabelledGround
from survey.plants.areas.beside_woods import Field
from survey.plants.areas.canopy import Alleys
from survey.plants.areas.cell_map import CellMap
from survey.plants.areas.cells import Lattice, cell_size_for
from survey.plants.areas.dry_leaves import DryLeaves
from survey.plants.areas.first_look import CanopySample
from survey.plants.areas.other_ground import KnownCells
from survey.plants.areas.straw import with_straw
from survey.scene.open import Flight

_PIXELS_ACROSS = 50
# Of a plot's width. Its border rows and the error of its outline lie there.
PLOT_MARGIN, MAX_PLOT_MARGIN_M = 0.1, 0.5
_LEFT_OUT = "Left out {:.0%} of the flight as trees, grass or other crops. To change that, draw a boundary."


def measure_cells(
    flight: Flight,
    sample: CanopySample,
    settings: Settings,
    runner: Runner,
    scratch: Path,
    notes: Notes,
    labelled: LabelledGround,
    field: Field | None = None,
) -> tuple[Units, TilePixels]:
    """`field` is the part of the flight to map, where no boundary says so."""
    grid = flight.scene.grid
    extent = shapely.Polygon(grid.world_corners)
    if flight.boundary is not None:
        extent &= flight.boundary.union_all()
    size_m = cell_size_for(float(area_m2(extent, grid)), grid.mean_pixel_size_m, settings.cell_size_m)
    if settings.cell_size_m is None:
        notes.assume(f"Cell size: {size_m:g} m. Set --cell-size to change it.")
    [alleys] = runner.here("plan", [lambda: sample.alleys])
    if alleys is not None:
        notes.assume(f"The crop stands in rows {alleys.spacing_m:.1f} m apart. The grass between them is left out.")
    pixel_m = size_m / _PIXELS_ACROSS if alleys is None else sample.pixel_m
    ground = read_ground(flight, flight.boundary, pixel_m, runner, scratch)

    lattice = Lattice.over(grid, size_m)
    places, shapes = lattice.cells(ground.flown & ground.blocks.union_all())
    to_lattice = lattice.from_world @ ground.working.grid.transform
    job = _job(flight, ground, alleys, to_lattice, scratch)
    measured = _measure(job, shapes, places, settings, runner)
    with runner.stage("table"):
        table = pd.DataFrame({"plant_id": lattice.names(places), "geometry": shapes} | measured.columns)
        cells = CellMap(places, size_m)
        known = None
        if flight.boundary is None:
            is_wood = np.zeros(len(shapes), bool) if field is None else ~field.holds(shapes)
            was_crop = table["plant_id"].isin(labelled.earlier_cells).to_numpy()
            known = KnownCells(labelled.of_cells(table["plant_id"], shapes), was_crop, is_wood, field is None)
        crop = find_crop_cells(cells, measured, sample, known, labelled.has_today, notes)
        kept = crop.is_crop
        table["in_view"] = np.minimum(area_m2(shapes, grid) / size_m**2, 1)
        table["block"] = block_names(shapely.point_on_surface(shapes), ground.blocks)
        cover_by_block = _cover_by_block(table["block"].mask(crop.is_other), measured, kept)
        if crop.is_other.any():
            ground = ground.cut_to(overlap(ground.blocks.union_all(), lattice.to_world(cells.outline(~crop.is_other))))
            notes.assume(_LEFT_OUT.format(max(1 - ground.blocks.union_all().area / ground.flown.area, 0.01)))
        if alleys is not None:
            rows = _round_the_rows(lattice, places[kept], measured.leaf_pixels[kept] / measured.pixels[kept].clip(1))
            table.loc[kept, "geometry"] = _cut_to(shapes[kept], rows)
        blocks = ground.blocks.join(cover_by_block, on="block")
        spectra, is_doubtful = measured.spectra[kept], crop.is_doubtful[kept]
        units = _units(table[kept], spectra, ground, blocks, size_m, None)
        doubt = crop.doubt if field is None else field.doubt(is_mapped=True)
        units = replace(units, crop_doubt=doubt, may_be_other_crop=is_doubtful)
        units = with_area_anomaly(units)
    return units, _pixels(units, measured, kept, ground, runner, scratch)


def measure_plots(
    flight: Flight, settings: Settings, runner: Runner, scratch: Path, notes: Notes
) -> tuple[Units, TilePixels]:
    plots = flight.plots
    if plots is None:
        remedy = "Save the plots' polygons in the flight folder as boundary.geojson, .gpkg or .shp, or use --unit cell."
        raise InputError(flight.path, "plots are to be mapped, but it has no boundary file", remedy)
    grid, shapes, names = flight.scene.grid, plots.outlines.geometry.to_numpy(), plots.outlines["block"]
    size_m = float(np.sqrt(np.median(area_m2(shapes, grid))))
    ground = read_ground(flight, plots.outlines, size_m / _PIXELS_ACROSS, runner, scratch)
    inner = _inside_margin(shapes, grid)
    job = _job(flight, ground, None, None, scratch)
    if job.dry_leaves is not None:
        job = replace(job, dry_leaves=with_straw(job.dry_leaves, job.working, shapes))
    measured = _measure(job, inner, None, settings, runner)
    with runner.stage("table"):
        kept = measured.has_spectrum
        if not kept.any():
            raise InputError(flight.path, "no plot of its boundary lies on the imagery", "Check the boundary's CRS.")
        if not kept.all():
            notes.warn(f"These plots have no valid pixel of their own, and are left out: {listed(list(names[~kept]))}.")
        seen = measured.pixels.sum(axis=1) / np.maximum(area_m2(inner, grid) / job.working.grid.mean_pixel_size_m**2, 1)
        table = pd.DataFrame({"plant_id": names, "geometry": shapes, "in_view": np.minimum(seen, 1), "block": names})
        table = table.assign(**measured.columns)
        blocks = ground.blocks.assign(canopy_cover=table["canopy_cover"], dry_cover=table["dry_cover"])
        units = _units(table[kept], measured.spectra[kept], ground, blocks, size_m, plots.columns[kept])
        units = with_area_anomaly(units)
    return units, _pixels(units, measured, kept, ground, runner, scratch)


def _job(
    flight: Flight, ground: FlownGround, alleys: Alleys | None, to_lattice: Affine | None, scratch: Path
) -> AreaJob:
    stores = TileStore(scratch / "areas"), TileStore(scratch / "masks")
    return AreaJob(ground.working, flight.surface, alleys, DryLeaves.of(ground.working), to_lattice, *stores)


def _measure(
    job: AreaJob, shapes: np.ndarray, places: np.ndarray | None, settings: Settings, runner: Runner
) -> MeasuredAreas:
    grid = job.working.grid
    in_pixels = moved_shapes(shapes, ~grid.transform)
    on_grid = np.flatnonzero(shapely.intersects(shapely.box(0.5, 0.5, grid.width - 0.5, grid.height - 0.5), in_pixels))
    middles = shapely.bounds(in_pixels[on_grid]).reshape(-1, 2, 2).mean(axis=1)[:, ::-1]
    shape = tile_shape(job.working, settings.tile_size, job.working.is_in_lines)
    corners = pd.DataFrame(middles.clip(0, np.subtract(grid.window.shape, 1)).astype(int) // shape * shape)
    owned = {
        Window(int(row), int(col), *shape).intersection(grid.window): on_grid[own]
        for (row, col), own in corners.groupby([0, 1]).indices.items()
    }
    work = [TileAreas(tile, in_pixels[own], None if places is None else places[own]) for tile, own in owned.items()]
    runner.map("canopy", measure_area_tile, job, work)
    spectra = np.full((len(shapes), len(job.working.source.bands)), np.nan, np.float32)
    pixels, leaf_pixels = np.zeros((2, len(shapes), job.part_count), np.int32)
    dry_pixels, heights_m = np.zeros(len(shapes), np.int32), np.full(len(shapes), np.nan)
    brightness, grain = np.zeros(pixels.shape, np.uint8), np.zeros(len(shapes), np.float32)
    for tile, own in owned.items():
        stored = job.crowns.load(tile)
        brightness[own], grain[own] = stored["brightness"], stored["grain"]
        dry_pixels[own], heights_m[own] = stored["dry_pixels"], stored.get("height_m", np.nan)
        spectra[own], pixels[own], leaf_pixels[own] = stored["spectra"], stored["pixels"], stored["leaf_pixels"]
    return MeasuredAreas(job, owned, spectra, pixels, leaf_pixels, dry_pixels, heights_m, brightness, grain)


def _units(
    table: pd.DataFrame,
    spectra: np.ndarray,
    ground: FlownGround,
    blocks: gpd.GeoDataFrame,
    size_m: float,
    plot_columns: pd.DataFrame | None,
) -> Units:
    grid, bands, shapes = ground.working.source.grid, ground.working.source.bands, table["geometry"].to_numpy()
    lon, lat = reproject(grid.crs, LONLAT, *shapely.get_coordinates(shapely.centroid(shapes)).T)
    x_m, y_m = grid.lonlat_to_ground_m(lon, lat).T
    areas_m2 = area_m2(shapes, grid)
    columns = {"lon": lon, "lat": lat, "x_m": x_m, "y_m": y_m, "area_m2": areas_m2, "diameter_m": np.sqrt(areas_m2)}
    table = pd.concat([pd.DataFrame(columns | indices(spectra, bands)), table.reset_index(drop=True)], axis=1)
    no_gaps = gpd.GeoDataFrame(columns=["gap_id", "block", "row", "place", "lon", "lat"], geometry=[], crs=grid.crs)
    return Units(
        table=table.drop(columns="geometry"),
        outlines=AnyOutlines(shapes),
        spectra=spectra,
        bands=bands,
        grid=grid,
        pixel_size_m=ground.working.grid.mean_pixel_size_m,
        crop="row",
        plant_size_m=size_m,
        flown=ground.flown,
        blocks=blocks,
        gaps=no_gaps,
        unit="cell" if plot_columns is None else "plot",
        plot_columns=None if plot_columns is None else plot_columns.reset_index(drop=True),
    )


def _pixels(
    units: Units, measured: MeasuredAreas, kept: np.ndarray, ground: FlownGround, runner: Runner, scratch: Path
) -> TilePixels:
    row_of_area = np.where(kept, np.cumsum(kept) - 1, NO_PLANT)
    rows_by_tile = {tile: row_of_area[own] for tile, own in measured.owned.items()}
    seeds = np.flatnonzero(kept).astype(np.int64)
    return TilePixels(units, seeds, rows_by_tile, ground.overview, measured.job, runner, scratch)


def _cover_by_block(block: pd.Series, measured: MeasuredAreas, kept: np.ndarray) -> pd.DataFrame:
    counts = {"canopy_cover": measured.leaf_pixels.sum(axis=1) * kept, "dry_cover": measured.dry_pixels * kept}
    sums = pd.DataFrame(counts | {"all": measured.pixels.sum(axis=1)}).groupby(block).sum()
    return sums[list(counts)].div(sums["all"], axis=0)


def _round_the_rows(lattice: Lattice, places: np.ndarray, part_cover: np.ndarray) -> np.ndarray:
    """For each cell, the convex outline of the parts that hold most of its canopy."""
    cell, part = np.nonzero(part_cover >= part_cover.max(axis=1, keepdims=True) / 3)
    steps = np.column_stack([part % PARTS_ACROSS, part // PARTS_ACROSS])[:, None] + [(0, 0), (0, 1), (1, 1), (1, 0)]
    corners = places[cell, None] + steps / PARTS_ACROSS
    return lattice.to_world(shapely.convex_hull(shapely.multipoints(corners.reshape(-1, 2), indices=cell.repeat(4))))


def _cut_to(shapes: np.ndarray, others: np.ndarray) -> np.ndarray:
    cut = shapely.intersection(shapes, others)
    return np.where((shapely.get_type_id(cut) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(cut), cut, shapes)


def _inside_margin(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    """Each plot less its margin, and less any ground that it shares with a smaller plot."""
    to_metres = world_to_metres(grid)
    in_metres = moved_shapes(shapes, to_metres)
    widths_m = 2 * shapely.length(shapely.maximum_inscribed_circle(in_metres))
    inner = shapely.buffer(in_metres, -np.minimum(PLOT_MARGIN * widths_m, MAX_PLOT_MARGIN_M), join_style="mitre")
    rank, whole = np.argsort(np.argsort(shapely.area(inner), kind="stable")), inner.copy()
    for plot, other in shapely.STRtree(whole).query(whole, "intersects").T:
        if rank[other] < rank[plot]:
            inner[plot] -= whole[other]
    return moved_shapes(inner, ~to_metres)
