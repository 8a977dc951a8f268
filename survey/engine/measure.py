"""From a flight to its table: choose the unit, then find and measure the plants tile by tile."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.grid import Grid
from survey.core.memory import give_back_freed_memory
from survey.core.notes import Notes
from survey.core.settings import Settings, Unit
from survey.core.shapes import area_m2, block_names
from survey.core.units import WHOLE_FLIGHT, Units, repeated
from survey.engine.crops import TilePixels
from survey.engine.crown_tiles import measure_crowns
from survey.engine.flown_ground import FINDING_SIDE_PIXELS, FlownGround, read_ground, tile_shape
from survey.engine.frond_table import count_fronds
from survey.engine.measure_areas import measure_cells, measure_plots
from survey.engine.plant_table import is_plant, judged, places_and_sizes, rows_and_gaps
from survey.engine.runner import Runner
from survey.engine.tile_store import TileStore
from survey.engine.tile_work import CentreJob, CrownJob, find_tile_centres, stored_candidates
from survey.engine.working_grid import WorkingScene
from survey.field.corrections.apply import Corrector
from survey.field.labels.labelled_ground import LabelledGround
from survey.plants.areas.beside_woods import Field, field_beside
from survey.plants.areas.choose import asks_for_plants, trees_only_surround, why_cells
from survey.plants.areas.first_look import CanopySample
from survey.plants.crowns import plan_crowns
from survey.plants.detection.centres import Candidates, Centres
from survey.plants.detection.confirm import confirm_plants, doubt_about
from survey.plants.detection.plan import PlantPlan, plan_plants
from survey.plants.foliage import plan_target
from survey.plants.fronds import fronds_resolved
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
    labelled: LabelledGround,
) -> tuple[Units, TilePixels]:
    runner.check_workers([*flight.files, scratch])
    unit, sample = _given_unit(flight, settings, notes), CanopySample(flight.scene)
    if unit == "plot":
        return measure_plots(flight, settings, runner, scratch, notes)
    field = None
    if unit == "cell":
        if labelled.may_choose_crop and flight.boundary is None:
            field = _field_found_again(flight, sample, settings, runner, scratch / "trees", labelled.points())
        return measure_cells(flight, sample, settings, runner, scratch, notes, labelled, field)
    [plan] = runner.here("plan", [lambda: plan_plants(flight.scene, flight.surface, settings)])
    [reason] = runner.here("plan", [lambda: None if unit else why_cells(plan, sample)])
    if reason is None:
        plants = _measure_plants(flight, plan, settings, runner, scratch, notes, corrector, labelled)
        if not isinstance(plants, _AmongTrees):
            return plants
        reason, field, scratch = plants.reason, plants.field, scratch / "cells"
    notes.assume(f"Unit: cells, because {reason}. Set --unit plant to outline what can be told apart.")
    return measure_cells(flight, sample, settings, runner, scratch, notes, labelled, field)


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
    labelled: LabelledGround,
) -> tuple[Units, TilePixels] | _AmongTrees:
    ground, centres, faint_m = _find_centres(flight, plan, settings, runner, scratch)
    working, overview = ground.working, ground.overview
    doubt = doubt_about(centres, working.grid, plan)
    centres = corrector.apply(centres, working.grid, plan.plant_size_m)
    centre_blocks = _block_names(centres, working.grid, flight.boundary)
    is_wanted = pd.notna(centre_blocks)
    is_unasked = settings.unit is None and not asks_for_plants(settings)
    if is_unasked and _trees_only_surround(flight, plan, ground, is_wanted):
        return _AmongTrees("the trees stand outside the boundary")
    field = None
    if labelled.may_choose_crop and settings.unit is None and flight.boundary is None:
        # Older labels may lie where sick trees have since been cleared.
        points = labelled.points(only_today=True)
        field = field_beside(centres, plan.crop, working, overview.valid, overview.stride, points)
    if field is not None and field.is_labelled:
        return _AmongTrees("the labels lie in the open field, and not at the trees", field)
    if field is not None and field.is_crop and is_unasked:
        return _AmongTrees("the trees are woods or hedges beside a field", field)
    notes.assume(*plan.assumptions)
    if doubt is not None:
        notes.warn(doubt.value)

    [job] = runner.here("plan", [lambda: _crown_job(flight, working, plan, settings, scratch, notes)])
    shape = tile_shape(working, settings.tile_size, working.is_in_lines)
    tiles = measure_crowns(job, centres, is_wanted, shape, NEIGHBOUR_RADII * plan.max_radius_m, runner)

    with runner.stage("table"), runner.lending_cluster("gaps"):
        is_kept = is_plant(tiles, centres, plan, notes)
        tiles, centres, centre_blocks = tiles.only(is_kept), centres[is_kept], centre_blocks[is_kept]
        plants = places_and_sizes(tiles, centres).assign(block=centre_blocks, detection_score=centres.scores)
        numbers, gaps = rows_and_gaps(plants, plan.crop, ground, corrector.removed_m, faint_m)
        give_back_freed_memory()
        spectra = tiles.spectra()
        units = Units(
            doubt=None if doubt is None else doubt.value,
            crop_doubt=None if field is None else field.doubt(is_mapped=False),
            table=judged(plants, tiles, spectra, plan.crop).join(numbers),
            outlines=job.plan.outlines(centres, tiles.reaches_m(), working.grid.transform),
            spectra=spectra,
            bands=flight.scene.bands,
            grid=flight.scene.grid,
            pixel_size_m=working.grid.mean_pixel_size_m,
            crop=plan.crop,
            plant_size_m=plan.plant_size_m,
            flown=ground.flown,
            blocks=ground.blocks,
            gaps=gaps,
            frond_count=count_fronds(job, tiles.rows_by_tile),
            looks=tiles.looks,
            open_ground=overview.open_ground(centres, working),
        )
    seeds = centres.rows.astype(np.int64) * working.grid.width + centres.cols.astype(np.int64)
    return units, TilePixels(units, seeds, tiles.rows_by_tile, overview, job, runner, scratch)


def _find_centres(
    flight: Flight, plan: PlantPlan, settings: Settings, runner: Runner, scratch: Path
) -> tuple[FlownGround, Centres, np.ndarray]:
    """The last is where the finds that were too faint for plants stand, in ground metres."""
    ground = read_ground(flight, flight.boundary, plan.working_pixel_m, runner, scratch)
    working = ground.working
    tiles = list(working.grid.window.split(*tile_shape(working, settings.tile_size, most_pixels=FINDING_SIDE_PIXELS)))
    centre_job = CentreJob(working, flight.surface, plan, TileStore(scratch / "centres"))
    is_stored = runner.map("centres", find_tile_centres, centre_job, tiles)
    plan.detector.answering_graph.release()
    candidates = Candidates.joined([stored_candidates(centre_job, tile) for tile in compress(tiles, is_stored)])
    [plants] = runner.here("centres", [lambda: confirm_plants(candidates, working.grid, plan)])
    is_faint = ~np.isin(candidates.rows + 1j * candidates.cols, plants.rows + 1j * plants.cols)
    faint_lonlat = working.grid.to_lonlat(candidates.rows[is_faint], candidates.cols[is_faint])
    centres = Centres(plants.rows, plants.cols, plants.radii_m, plants.scores)
    return ground, centres, flight.scene.grid.lonlat_to_ground_m(*faint_lonlat)


def _field_found_again(
    flight: Flight, sample: CanopySample, settings: Settings, runner: Runner, scratch: Path, labelled: np.ndarray
) -> Field | None:
    """Where labels or an earlier flight chose cells, the woods that the first run left out stay out."""
    [plan] = runner.here("plan", [lambda: plan_plants(flight.scene, flight.surface, settings)])
    if plan.crop == "row" or why_cells(plan, sample):
        return None
    ground, centres, _ = _find_centres(flight, plan, settings, runner, scratch)
    field = field_beside(centres, plan.crop, ground.working, ground.overview.valid, ground.overview.stride, labelled)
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


def _block_names(centres: Centres, grid: Grid, boundary: gpd.GeoDataFrame | None) -> np.ndarray:
    if boundary is None:
        return repeated(WHOLE_FLIGHT, len(centres))
    return block_names(shapely.points(*grid.to_world(centres.rows, centres.cols)), boundary)
