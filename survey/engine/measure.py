"""From a flight to its table: choose the unit, then find and measure the plants tile by tile."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from survey.core.bands import Bands
from survey.core.grid import LONLAT, Grid, Window, reproject
from survey.core.notes import Notes
from survey.core.settings import Settings, Unit
from survey.core.shapes import area_m2, block_names
from survey.core.units import WHOLE_FLIGHT, Units
from survey.engine.crops import NO_PLANT, TilePixels
from survey.engine.flown_ground import FINDING_SIDE_PIXELS, FlownGround, read_ground, tile_shape
from survey.engine.frond_table import count_fronds
from survey.engine.measure_areas import measure_cells, measure_plots
from survey.engine.runner import Runner
from survey.engine.tile_store import TileStore
from survey.engine.tile_work import COLUMN_PREFIX, CentreJob, CrownJob, TilePlants, find_tile_centres, measure_tile
from survey.engine.working_grid import WorkingScene
from survey.features.haze import evenly_hazy
from survey.features.indices import indices
from survey.features.looks import LOOK_COUNT
from survey.field.anomaly import judge_plants
from survey.field.corrections.apply import Corrector
from survey.plants.areas.beside_woods import Field, field_beside
from survey.plants.areas.choose import asks_for_plants, trees_only_surround, why_cells
from survey.plants.areas.first_look import CanopySample
from survey.plants.crowns import LEAF_TRAITS, plan_crowns
from survey.plants.detection.centres import Candidates, Centres
from survey.plants.detection.confirm import confirm_plants, doubt_about
from survey.plants.detection.plan import PlantPlan, plan_plants
from survey.plants.foliage import plan_target
from survey.plants.fronds import fronds_resolved
from survey.plants.planting.flat_ground import is_flat_ground
from survey.plants.planting.read import read_planting
from survey.scene.open import Flight

NEIGHBOUR_RADII = 3


@dataclass(frozen=True)
class _AmongTrees:
    """Plants were not asked for, and those that show are not the crop. `field` is the ground clear of them."""

    reason: str
    field: Field | None = None


def measure(
    flight: Flight,
    settings: Settings,
    runner: Runner,
    scratch: Path,
    notes: Notes,
    corrector: Corrector,
    labelled: np.ndarray | None,
) -> tuple[Units, TilePixels]:
    """labelled: the scouts' points, which show what the crop is. None where the user's own settings say so."""
    runner.check_workers([*flight.files, scratch])
    unit, sample = _given_unit(flight, settings, notes), CanopySample(flight.scene)
    if unit == "plot":
        return measure_plots(flight, settings, runner, scratch, notes)
    field = None
    if unit == "cell":
        if labelled is not None and flight.boundary is None:
            field = _field_found_again(flight, sample, settings, runner, scratch / "trees", labelled)
        return measure_cells(flight, sample, settings, runner, scratch, notes, field)
    [plan] = runner.here("plan", [lambda: plan_plants(flight.scene, flight.surface, settings)])
    [reason] = runner.here("plan", [lambda: None if unit else why_cells(plan, sample)])
    if reason is None:
        plants = _measure_plants(flight, plan, settings, runner, scratch, notes, corrector, labelled)
        if not isinstance(plants, _AmongTrees):
            return plants
        reason, field, scratch = plants.reason, plants.field, scratch / "cells"
    notes.assume(f"Unit: cells, because {reason}. Set --unit plant to outline what can be told apart.")
    return measure_cells(flight, sample, settings, runner, scratch, notes, field)


def _given_unit(flight: Flight, settings: Settings, notes: Notes) -> Unit | None:
    """None where only the imagery can tell."""
    if settings.unit is not None:
        return settings.unit
    if settings.cell_size_m is not None:
        return "cell"
    if asks_for_plants(settings):
        return "plant"
    if flight.plots is not None and flight.plots.is_trial:
        notes.assume("Unit: plots, because the boundary holds a trial. Set --unit plant to outline what grows in them.")
        return "plot"
    return None


def _measure_plants(
    flight: Flight,
    plan: PlantPlan,
    settings: Settings,
    runner: Runner,
    scratch: Path,
    notes: Notes,
    corrector: Corrector,
    labelled: np.ndarray | None,
) -> tuple[Units, TilePixels] | _AmongTrees:
    ground, candidates, centres = _find_centres(flight, plan, settings, runner, scratch)
    grid, working, overview, flown, blocks = (
        flight.scene.grid,
        ground.working,
        ground.overview,
        ground.flown,
        ground.blocks,
    )
    doubt = doubt_about(centres, working.grid, plan)
    faint_m = _faint_m(candidates, centres, working)
    centres = corrector.apply(centres, working.grid, plan.plant_size_m)
    centre_blocks = _block_names(centres, working.grid, flight.boundary)
    is_wanted = pd.notna(centre_blocks)
    is_unasked = settings.unit is None and not asks_for_plants(settings)
    if is_unasked and _trees_only_surround(flight, plan, ground, is_wanted):
        return _AmongTrees("the trees stand outside the boundary")
    field = None
    if labelled is not None and settings.unit is None and flight.boundary is None and plan.crop == "tree":
        field = field_beside(centres, working, overview.valid, overview.stride, labelled)
    if field is not None and field.is_labelled:
        return _AmongTrees("the labels lie in the open field, and not at the trees", field)
    if field is not None and field.is_crop and is_unasked:
        return _AmongTrees("the trees are woods or hedges beside a field", field)
    notes.assume(*plan.assumptions)
    if doubt is not None:
        notes.warn(doubt.value)

    [job] = runner.here("plan", [lambda: _crown_job(flight, working, plan, settings, scratch, notes)])
    shape = tile_shape(working, settings.tile_size, working.is_in_lines)
    reach_pixels = NEIGHBOUR_RADII * plan.max_radius_m / min(working.grid.pixel_size_m)
    owned, work = _share_out(centres, is_wanted, shape, working.grid, reach_pixels)
    runner.map("crowns", measure_tile, job, work)

    with runner.stage("table"), runner.lending_cluster("gaps"):
        table, spectra, looks, reaches_m = _gather(job, owned, len(centres))
        table["block"], table["detection_score"] = centre_blocks, centres.scores
        kept = np.isfinite(spectra).all(axis=1)
        if unmeasured := int(is_wanted.sum() - kept.sum()):
            notes.warn(f"{unmeasured} plants are left out: none of their pixels is valid in every band.")
        if plan.crop == "palm" and plan.is_corrected:
            kept &= ~is_flat_ground(table, centres)
        centres, spectra, looks = centres[kept], spectra[kept], looks[kept]
        plants = _plant_table(table[kept].reset_index(drop=True), centres, spectra, grid, working)
        plants = _judged(plants, spectra, looks, flight.scene.bands, plan.crop)
        plants, gaps = _with_rows_and_gaps(plants, plan, flown, blocks, working, corrector.removed_m, faint_m)
        row_of_centre = np.where(kept, np.cumsum(kept) - 1, NO_PLANT)
        rows_by_tile = {tile: row_of_centre[own] for tile, own in owned.items()}
        units = Units(
            doubt=None if doubt is None else doubt.value,
            crop_doubt=None if field is None else field.doubt(is_mapped=False),
            table=plants,
            outlines=job.plan.outlines(centres, reaches_m[kept], working.grid.transform),
            spectra=spectra,
            bands=flight.scene.bands,
            grid=grid,
            pixel_size_m=working.grid.mean_pixel_size_m,
            crop=plan.crop,
            plant_size_m=plan.plant_size_m,
            flown=flown,
            blocks=blocks,
            gaps=gaps,
            frond_count=count_fronds(job, rows_by_tile),
            looks=looks,
            open_ground=overview.open_ground(centres, working),
        )
    seeds = centres.rows.astype(np.int64) * working.grid.width + centres.cols.astype(np.int64)
    return units, TilePixels(units, seeds, rows_by_tile, overview, job, runner, scratch)


def _find_centres(
    flight: Flight, plan: PlantPlan, settings: Settings, runner: Runner, scratch: Path
) -> tuple[FlownGround, Candidates, Centres]:
    ground = read_ground(flight, flight.boundary, plan.working_pixel_m, runner, scratch)
    working = ground.working
    tiles = list(working.grid.window.split(*tile_shape(working, settings.tile_size, most_pixels=FINDING_SIDE_PIXELS)))
    centre_job = CentreJob(working, flight.surface, plan, TileStore(scratch / "centres"))
    candidates = Candidates.joined(runner.map("centres", find_tile_centres, centre_job, tiles))
    plan.detector.answering_graph.release()
    [centres] = runner.here("centres", [lambda: confirm_plants(candidates, working.grid, plan)])
    return ground, candidates, centres


def _field_found_again(
    flight: Flight, sample: CanopySample, settings: Settings, runner: Runner, scratch: Path, labelled: np.ndarray
) -> Field | None:
    """Where labels or an earlier flight chose cells, the woods that the first run left out stay out."""
    [plan] = runner.here("plan", [lambda: plan_plants(flight.scene, flight.surface, settings)])
    if plan.crop != "tree" or why_cells(plan, sample):
        return None
    ground, _, centres = _find_centres(flight, plan, settings, runner, scratch)
    field = field_beside(centres, ground.working, ground.overview.valid, ground.overview.stride, labelled)
    return field if field is not None and (field.is_crop or field.share > 0.5) else None


def _trees_only_surround(flight: Flight, plan: PlantPlan, ground: FlownGround, is_inside: np.ndarray) -> bool:
    if flight.boundary is None or is_inside.all():
        return False
    inside_m2 = float(area_m2(ground.flown & ground.blocks.union_all(), flight.scene.grid))
    return trees_only_surround(plan, is_inside, inside_m2)


def _crown_job(
    flight: Flight, working: WorkingScene, plan: PlantPlan, settings: Settings, scratch: Path, notes: Notes
) -> CrownJob:
    pixel_size_m = working.grid.mean_pixel_size_m
    with_fronds = plan.crop == "palm" and settings.fronds
    if with_fronds and not fronds_resolved(plan, pixel_size_m):
        with_fronds = False
        notes.warn(f"Pixels of {100 * pixel_size_m:.0f} cm are too coarse for fronds, so none are written.")
    return CrownJob(
        working=working,
        surface=flight.surface,
        plan=plan_crowns(working, plan),
        crowns=TileStore(scratch / "crowns"),
        masks=TileStore(scratch / "masks"),
        fronds=TileStore(scratch / "fronds") if with_fronds else None,
        plant_size_m=plan.plant_size_m,
        target=plan_target(flight.scene, str(flight.path)) if settings.foliage == "target" else None,
    )


def _faint_m(candidates: Candidates, plants: Centres, working: WorkingScene) -> np.ndarray:
    """Where the candidates that were not taken for plants stand, in ground metres."""
    faint = candidates[~np.isin(candidates.rows + 1j * candidates.cols, plants.rows + 1j * plants.cols)]
    return working.source.grid.lonlat_to_ground_m(*working.grid.to_lonlat(faint.rows, faint.cols))


def _block_names(centres: Centres, grid: Grid, boundary: gpd.GeoDataFrame | None) -> np.ndarray:
    if boundary is None:
        return np.full(len(centres), WHOLE_FLIGHT, object)
    return block_names(shapely.points(*grid.to_world(centres.rows, centres.cols)), boundary)


def _share_out(
    centres: Centres, wanted: np.ndarray, tile_shape: tuple[int, int], grid: Grid, reach_pixels: float
) -> tuple[dict[Window, np.ndarray], list[TilePlants]]:
    """The wanted centres of each tile that has any, and what a worker needs to outline them."""
    places = np.column_stack([centres.rows, centres.cols])
    by_corner = defaultdict(list)
    corners = np.minimum(places, np.subtract(grid.window.shape, 1)).astype(int) // tile_shape * tile_shape
    for index, corner in zip(np.flatnonzero(wanted).tolist(), corners[wanted].tolist(), strict=True):
        by_corner[tuple(corner)].append(index)
    tree, owned, work = KDTree(places), {}, []
    for (row, col), own in sorted(by_corner.items()):
        tile = Window(row, col, *tile_shape).intersection(grid.window)
        middle = (row + tile.height / 2, col + tile.width / 2)
        near = np.array(tree.query_ball_point(middle, max(tile.shape) / 2 + reach_pixels, np.inf, return_sorted=True))
        owned[tile] = np.array(own)
        work.append(TilePlants(tile, centres[near], np.searchsorted(near, own)))
    return owned, work


def _gather(
    job: CrownJob, owned: dict[Window, np.ndarray], count: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """The tiles' tables, spectra, looks and outlines, a row a centre. Spectra are NaN where none was measured."""
    looks = np.zeros((count, LOOK_COUNT), np.float16)
    spectra = np.full((count, len(job.working.source.bands)), np.nan, np.float32)
    reaches_m = np.zeros((count, job.plan.ray_count), np.float16)
    columns = {"area_m2": np.zeros(count)}
    for tile, own in owned.items():
        stored = job.crowns.load(tile)
        spectra[own], looks[own], reaches_m[own] = stored["spectra"], stored["looks"], stored["reaches_m"]
        columns["area_m2"][own] = stored["areas_m2"]
        for name, values in stored.items():
            if name.startswith(COLUMN_PREFIX):
                if (column := name.removeprefix(COLUMN_PREFIX)) not in columns:
                    columns[column] = np.zeros(count, values.dtype)
                columns[column][own] = values
    return pd.DataFrame(columns, copy=False), spectra, looks, reaches_m


def _plant_table(
    table: pd.DataFrame, centres: Centres, spectra: np.ndarray, grid: Grid, working: WorkingScene
) -> pd.DataFrame:
    lon, lat = working.grid.to_lonlat(centres.rows, centres.cols)
    x_m, y_m = grid.lonlat_to_ground_m(lon, lat).T
    areas_m2 = table.pop("area_m2").to_numpy()
    sizes = {"area_m2": areas_m2, "diameter_m": 2 * np.sqrt(areas_m2 / np.pi)}
    leading = {"lon": lon, "lat": lat, "x_m": x_m, "y_m": y_m} | sizes | indices(spectra, working.source.bands)
    return pd.concat([pd.DataFrame(leading, copy=False), table], axis=1)


def _judged(plants: pd.DataFrame, spectra: np.ndarray, looks: np.ndarray, bands: Bands, crop: str) -> pd.DataFrame:
    spectra = evenly_hazy(spectra, bands, looks, plants[["x_m", "y_m"]].to_numpy())
    verdicts = judge_plants(plants, spectra, bands, crop)
    return plants.drop(columns=plants.columns.intersection(LEAF_TRAITS)).assign(**verdicts)


def _with_rows_and_gaps(
    plants: pd.DataFrame,
    plan: PlantPlan,
    flown: shapely.Geometry,
    blocks: gpd.GeoDataFrame,
    working: WorkingScene,
    removed_m: np.ndarray,
    faint_m: np.ndarray,
) -> tuple[pd.DataFrame, gpd.GeoDataFrame]:
    grid = working.source.grid
    surveyed = gpd.GeoSeries([flown & blocks.union_all()], crs=grid.crs).to_crs(grid.ground_crs).iloc[0]
    numbers, gaps = read_planting(plants, plan.crop, surveyed, working.colours_at, removed_m, faint_m)
    x, y = reproject(grid.ground_crs, grid.crs, gaps["x_m"], gaps["y_m"])
    lon, lat = reproject(grid.crs, LONLAT, x, y)
    points = shapely.points(x, y)
    block = block_names(points, blocks)
    # A gap just over the edge of its row's block has no number in the next.
    gap_numbers = {name: gaps[name].where(gaps["block"] == block) for name in numbers}
    columns = {"gap_id": np.arange(1, len(points) + 1), "block": block, **gap_numbers, "lon": lon, "lat": lat}
    return plants.join(numbers), gpd.GeoDataFrame(columns, geometry=points, crs=grid.crs)
