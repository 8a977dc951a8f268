"""The work on one tile: finding, outlining and measuring its plants.

A plant belongs to the tile that holds its centre, and is stored whole with that tile.
"""

import math
from dataclasses import dataclass, fields

import numpy as np

from survey.core.grid import Window
from survey.core.outlines import crown_areas_m2
from survey.core.sample import INNER, MIDDLE, OUTER
from survey.core.shapes import moved
from survey.engine.tile_store import Arrays, TileStore
from survey.engine.working_grid import WorkingScene
from survey.features.indices import indices, main_index
from survey.features.looks import REACH, measure_looks
from survey.features.sums import means, sum_spectra
from survey.plants.crowns import CrownPlan, outline_crowns
from survey.plants.crowns.outline import Crowns, places_in
from survey.plants.detection.centres import Candidates, Centres
from survey.plants.detection.find import find_candidates
from survey.plants.detection.plan import PlantPlan
from survey.plants.foliage import TargetFilter
from survey.plants.fronds import find_fronds
from survey.scene.base import Scene

ZONES = {"inner": INNER, "middle": MIDDLE, "outer": OUTER}
COLUMN_PREFIX = "column:"


@dataclass(frozen=True, eq=False)
class CentreJob:
    working: WorkingScene
    surface: Scene | None
    plan: PlantPlan
    store: TileStore


@dataclass(frozen=True, eq=False)
class CrownJob:
    """`crowns` gets each tile's plant table, `masks` its label images, and `fronds` its frond table, if wanted."""

    working: WorkingScene
    surface: Scene | None
    plan: CrownPlan
    crowns: TileStore
    masks: TileStore
    fronds: TileStore | None
    plant_size_m: float
    target: TargetFilter | None = None


@dataclass(frozen=True, eq=False)
class TilePlants:
    """The centres in and around a tile, and which of them are the tile's own."""

    tile: Window
    centres: Centres
    own: np.ndarray


def find_tile_centres(job: CentreJob, tile: Window) -> bool:
    """Returns whether the tile has anything stored."""
    # A plant's centre may lie just off the flown ground.
    if job.working.is_empty(tile.padded(math.ceil(job.plan.max_radius_m / min(job.working.grid.pixel_size_m)))):
        return False
    if not job.store.has(tile):
        candidates = find_candidates(job.working, job.surface, tile, job.plan)
        job.store.save(tile, {field.name: getattr(candidates, field.name) for field in fields(Candidates)})
    return True


def stored_candidates(job: CentreJob, tile: Window) -> Candidates:
    return Candidates(**{name: values.copy() for name, values in job.store.load(tile).items()})


def measure_tile(job: CrownJob, plants: TilePlants) -> None:
    tile, count = plants.tile, len(plants.own)
    if all(store is None or store.has(tile) for store in (job.crowns, job.masks, job.fronds)):
        return
    crowns = outline_crowns(job.working, job.surface, plants.centres, plants.own, job.plan, REACH * job.plant_size_m)
    fronds = find_fronds(plants.centres[plants.own], crowns, job.plan) if job.fronds else None
    lit = crowns.lit
    if job.target is not None:
        lit = job.target.foliage(job.working.source, crowns.window, job.working.step, crowns.labels, lit)
    lit_zones = crowns.zones * lit
    zone_labels = crowns.labels * len(ZONES)
    zone_labels += lit_zones
    zone_labels -= len(ZONES)
    zone_labels *= lit_zones > 0
    frond_labels = np.zeros_like(zone_labels) if fronds is None else fronds.labels
    counts = count * len(ZONES), 0 if fronds is None else len(fronds.plant)
    zone_sums, frond_sums = sum_spectra(*job.working.spectra_source(), crowns.window, zone_labels, frond_labels, counts)
    zone_sums = zone_sums.reshape(count, len(ZONES), -1)
    spectra = means(zone_sums.sum(axis=1))

    masks: Arrays = {
        "corner": np.array([crowns.window.row, crowns.window.col]),
        "labels": crowns.labels.astype(np.min_scalar_type(count)),
        "lit_zones": lit_zones.astype(np.uint8, copy=False),
    }
    if fronds is not None and job.fronds is not None:
        masks["fronds"] = fronds.labels.astype(np.min_scalar_type(len(fronds.plant)))
        frond_table = {"plant": fronds.plant, "spectra": means(frond_sums, spectra[fronds.plant])}
        frond_table |= {name: getattr(fronds, name) for name in ("frond_id", "azimuth_deg", "length_m")}
        points = moved(fronds.outlines.points, job.working.grid.transform)
        job.fronds.save(tile, frond_table | {"points": points, "point_starts": fronds.outlines.starts})
    job.masks.save(tile, masks)

    bands, columns = job.working.source.bands, dict(crowns.traits)
    index = main_index(bands)
    for zone, value in ZONES.items():
        columns[f"{index}_{zone}"] = indices(means(zone_sums[:, value - 1], spectra), bands)[index]
    table = {COLUMN_PREFIX + name: values for name, values in columns.items()}
    table |= {"spectra": spectra, "looks": _looks(job, plants.centres[plants.own], crowns)}
    reaches_m = crowns.outlines_m.astype(np.float16)
    job.crowns.save(tile, table | {"reaches_m": reaches_m, "areas_m2": crown_areas_m2(reaches_m)})


def _looks(job: CrownJob, centres: Centres, crowns: Crowns) -> np.ndarray:
    width_pixels = job.plant_size_m * np.linalg.norm(np.linalg.inv(job.plan.to_ground_m), axis=1)
    return measure_looks(crowns.reflectance(), crowns.valid, places_in(crowns.window, centres), width_pixels)


def mask_window(masks: Arrays) -> Window:
    """Where a tile's stored label images lie on the working grid."""
    return Window(*masks["corner"].tolist(), *masks["labels"].shape)
