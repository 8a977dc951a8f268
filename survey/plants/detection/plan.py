"""Choose the crop, the plant size and the network's magnification, from a fixed sample of the flight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from survey.core.errors import InputError
from survey.core.settings import Crop, Settings
from survey.plants.detection.detector import Detector, load_detector, shipped_detector
from survey.plants.detection.network_input import colour_nm
from survey.plants.detection.network_layout import CELL_PX, Output
from survey.plants.detection.peaks import PeakRule
from survey.plants.detection.scales import FlightSample
from survey.plants.detection.stands import (
    CLEAR_EVIDENCE,
    FAINT_EVIDENCE,
    HIGH_SURENESS,
    PLAIN_EVIDENCE,
    Stand,
    clearest,
    clearest_trees,
    stand_of,
    tree_size_m,
)
from survey.scene.base import Scene

PALM_PIXEL_M = 0.22
TREE_PX = 24
LARGEST_ROW_PLANT_M = 1.2
MAX_ENLARGEMENT = 2.9
_USUAL_SIZE_M: dict[Crop, float] = {"palm": 9.0, "tree": 4.0, "row": 0.2}
_PIXEL_RANGE_M: dict[Crop, tuple[float, float]] = {"palm": (0.05, 0.5), "tree": (0.02, 0.5), "row": (0.0, 0.12)}
FINEST_CROWNS_PIXEL_M = 0.045  # Where the crop is open, finer pixels are left to the network for rows.
_CANDIDATE_FROM, _PIECE_OF_ROW_FROM = 0.26, 0.42
_CLOSED_FROM: dict[Crop, float] = {"palm": 1.0, "tree": 0.4, "row": 0.4}
_GREEN_GROUND = 0.15


class Doubt(Enum):
    """Why the plants of a flight cannot be found reliably. The value says so to the user."""

    CLOSED_ROWS = "Single plants cannot be found reliably, because the rows are closed. The count is of pieces of row."
    CLOSED_CANOPY = "Single plants cannot be found reliably, because the canopy is closed or the ground is all green."
    FEW_CLEAR_PLANTS = (
        "Single plants cannot be found reliably: few clear ones were seen, as in closed canopy or trial plots. "
        "Check the map; --crop, --plant-size or `survey teach` may help."
    )
    UNCLEAR_CROWNS = (
        "Single trees cannot be found reliably: most crowns are unclear and stand in no pattern, so the count may be "
        "far out. Check the map. If one tree has several outlines, give a larger --plant-size or use `survey teach`."
    )


@dataclass(frozen=True)
class PlantPlan:
    """All that `find_candidates` needs to know of the flight as a whole.

    plant_size_m: a usual crown's diameter.
    doubt: set where the plants cannot be found reliably.
    evidence: how clearly the sample showed plants, as in `Stand`.
    is_corrected: `rule` lets faint candidates through, for `confirm_plants` to judge.
    finds_single_trees: with the network for trees, whatever the crop is called.
    has_wide_look: the flight is also looked at from further away (see `merged_looks`), and each look also turned.
    """

    crop: Crop
    plant_size_m: float
    network_pixel_m: float
    detector: Detector
    rule: PeakRule
    levels: tuple[float, ...]
    assumptions: list[str]
    doubt: Doubt | None = None
    evidence: float = 1.0
    is_corrected: bool = False
    finds_single_trees: bool = False
    has_wide_look: bool = False

    @property
    def working_pixel_m(self) -> float:
        return self.network_pixel_m / 2

    @property
    def min_radius_m(self) -> float:
        return self.plant_size_m / 12

    @property
    def max_radius_m(self) -> float:
        return 36 * self.network_pixel_m if self.crop == "palm" else 1.25 * self.plant_size_m


def plan_plants(scene: Scene, surface: Scene | None, settings: Settings) -> PlantPlan:
    """Work out whatever `settings` leaves open. The sample is fixed, so a flight always gets the same plan."""
    if settings.detector is not None:
        return _taught_plan(scene, surface, settings)
    pixel_m = scene.grid.mean_pixel_size_m
    if settings.plant_size_m is not None:
        check_resolution(settings.plant_size_m, pixel_m)
    sample = FlightSample(scene, surface)
    seen_as, stand = _clearest_stand(sample, settings)
    if stand.evidence < CLEAR_EVIDENCE and not sample.is_whole:
        sample = FlightSample(scene, surface, effort=3)
        seen_as, stand = _clearest_stand(sample, settings)

    crop = settings.crop or seen_as
    output = Output.PALM if seen_as == "palm" else Output.PLANT
    size_m = settings.plant_size_m
    if size_m is None and stand.evidence >= FAINT_EVIDENCE:
        # Sizes are judged best at the magnification that will be used.
        closer = stand_of(sample.look(seen_as, network_pixel_for(seen_as, stand.size_m, pixel_m)), output)
        stand = closer if closer.evidence > 0.5 * stand.evidence else stand
        size_m = tree_size_m(stand) if seen_as == "tree" else stand.size_m
        size_m = float(f"{size_m:.2g}")
    size_m = size_m or float(f"{max(_USUAL_SIZE_M[crop], 8 * pixel_m):.2g}")

    network_pixel_m = network_pixel_for(seen_as, size_m, pixel_m)
    has_closed_rows = stand.closed > _CLOSED_FROM[seen_as]
    if has_closed_rows:
        strip_cells = max(round(size_m / network_pixel_m / CELL_PX), 2)
        rule = PeakRule(output, _PIECE_OF_ROW_FROM, strip_cells, stand.canopy_greenness if crop == "row" else None)
    else:
        rule = PeakRule(output, _CANDIDATE_FROM)
    assumptions = _assumptions(settings, seen_as, size_m)
    levels = sample.palm_levels if seen_as == "palm" else sample.levels
    plan = PlantPlan(crop, size_m, network_pixel_m, shipped_detector(seen_as), rule, levels, assumptions)
    if seen_as == "tree" and not has_closed_rows:
        # Plain trees gain nothing from the time that a second look takes.
        plan = replace(plan, finds_single_trees=True, has_wide_look=stand.sureness < HIGH_SURENESS)
    return replace(plan, doubt=_doubt(stand, seen_as), evidence=stand.evidence, is_corrected=not has_closed_rows)


def network_pixel_for(crop: Crop, size_m: float, pixel_m: float) -> float:
    """The networks know crowns of 8 to 64 pixels. At PALM_PIXEL_M that is palms of every age."""
    if crop == "palm":
        wanted_m = float(np.clip(PALM_PIXEL_M, size_m / 52, size_m / 15))
    elif crop == "tree":
        wanted_m = size_m / TREE_PX
    else:
        # Enlarged more than it must be, a seedling falls apart into its leaves.
        wanted_m = float(np.clip(pixel_m, size_m / 19, size_m / 14))
    return max(wanted_m, pixel_m / MAX_ENLARGEMENT)


def _clearest_stand(sample: FlightSample, settings: Settings) -> tuple[Crop, Stand]:
    """The crop whose network is to be used, and what that network makes of the sample."""

    def seen_as(crop: Crop) -> Stand:
        looks = (sample.look(crop, pixel_m) for pixel_m in _pixels_m(crop, sample, settings))
        if crop == "tree":
            return clearest_trees(looks, TREE_PX)
        return clearest(stand_of(look, Output.PLANT) for look in looks)

    if settings.crop in ("tree", "row"):
        return settings.crop, seen_as(settings.crop)
    looks = [sample.look("palm", pixel_m) for pixel_m in _pixels_m("palm", sample, settings)]
    palms, crowns = (clearest(stand_of(look, output) for look in looks) for output in (Output.PALM, Output.PLANT))
    if settings.crop == "palm":
        # A clear stand of crowns that look like no palm is still the crop.
        are_trees = crowns.evidence > max(3 * palms.evidence, PLAIN_EVIDENCE)
        return ("tree", seen_as("tree")) if are_trees else ("palm", palms)

    are_palms = palms.fronded > 0.75 and palms.size_m > LARGEST_ROW_PLANT_M and palms.evidence > CLEAR_EVIDENCE
    if are_palms and palms.evidence > max(0.8 * crowns.evidence, PLAIN_EVIDENCE):
        return "palm", palms
    trees, rows = seen_as("tree"), seen_as("row")
    plants = clearest([trees, rows])
    if are_palms and palms.evidence > 0.5 * plants.evidence:
        return "palm", palms
    are_rows = plants.size_m < LARGEST_ROW_PLANT_M or (plants.closed > 0.5 and plants.is_clear)
    return ("row" if are_rows and plants.evidence >= FAINT_EVIDENCE else "tree"), plants


def _pixels_m(crop: Crop, sample: FlightSample, settings: Settings) -> list[float]:
    """The magnifications at which to look for this crop."""
    pixel_m, size_m = sample.grid.mean_pixel_size_m, settings.plant_size_m
    if size_m is not None:
        suits_size = (crop == "row") == (size_m < LARGEST_ROW_PLANT_M)
        return [network_pixel_for(crop, size_m, pixel_m)] if suits_size or settings.crop else []
    finest_m, coarsest_m = _PIXEL_RANGE_M[crop]
    if settings.crop is None and crop == "row":
        coarsest_m = FINEST_CROWNS_PIXEL_M
    elif settings.crop is None:
        finest_m = FINEST_CROWNS_PIXEL_M
    finest_m = max(finest_m, pixel_m / MAX_ENLARGEMENT)
    halvings = (PALM_PIXEL_M * 2.0 ** np.arange(1, -10, -1)).tolist()
    pixels_m = [size for size in halvings if finest_m <= size <= coarsest_m]
    if not pixels_m and (settings.crop or crop != "row"):
        return [finest_m]
    return pixels_m


def _doubt(stand: Stand, seen_as: Crop) -> Doubt | None:
    if not stand.is_clear:
        return Doubt.FEW_CLEAR_PLANTS
    if stand.closed > _CLOSED_FROM[seen_as]:
        return Doubt.CLOSED_ROWS
    # Trees often stand in grass, but a row crop stands in soil.
    is_overgrown = seen_as == "row" and stand.greenness > _GREEN_GROUND and stand.evidence < PLAIN_EVIDENCE
    return Doubt.CLOSED_CANOPY if is_overgrown else None


def _assumptions(settings: Settings, seen_as: Crop, size_m: float) -> list[str]:
    notes = []
    if settings.crop is None:
        notes.append(f"Crop: {seen_as}, judged from a sample of the flight. Set --crop to choose another.")
    if settings.plant_size_m is None:
        notes.append(
            f"Plant size: {size_m:g} m across, judged from a sample of the flight. Set --plant-size to change it."
        )
    if settings.crop == "palm" and seen_as != "palm":
        notes.append("The crowns in the sample don't look like palms, so plants of every kind are mapped.")
    return notes


def check_resolution(size_m: float, pixel_m: float) -> None:
    if size_m < 2.5 * pixel_m:
        cause = f"plants {size_m:g} m across cannot be told apart in pixels of {pixel_m:.2g} m"
        raise InputError("--plant-size", cause, "Give the diameter of a crown in metres, or use a finer mosaic.")


def _taught_plan(scene: Scene, surface: Scene | None, settings: Settings) -> PlantPlan:
    assert settings.detector is not None
    detector, info = load_detector(settings.detector)
    offered_nm = colour_nm(scene.bands)
    if np.abs(np.subtract(offered_nm, info.colour_nm)).max() > 80:
        taught, found = (", ".join(f"{nm:.0f}" for nm in bands) for bands in (info.colour_nm, offered_nm))
        cause = f"it was taught on bands at {taught} nm, and this flight offers {found} nm"
        raise InputError(settings.detector, cause, "Teach a detector on a flight of this sensor.")
    size_m = settings.plant_size_m or info.plant_size_m
    network_pixel_m, pixel_m = info.pixel_m * size_m / info.plant_size_m, scene.grid.mean_pixel_size_m
    if pixel_m > 6 * network_pixel_m:
        cause = f"it was taught on plants {size_m:g} m across, too small for this flight's pixels of {pixel_m:.2g} m"
        raise InputError(settings.detector, cause, "Use a finer mosaic, or give --plant-size if the plants have grown.")
    note = f"Plants are found by {settings.detector.name}, taught on plants {info.plant_size_m:g} m across."
    rule, levels = PeakRule(Output.PLANT, info.threshold), FlightSample(scene, surface).levels
    return PlantPlan(settings.crop or info.crop, size_m, network_pixel_m, detector, rule, levels, [note])
