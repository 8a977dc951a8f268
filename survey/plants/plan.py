"""Settle the crop, the plant size and the detector's magnification, from a fixed sample of the flight."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from survey.core.errors import InputError
from survey.flight.settings import Crop, Settings
from survey.plants.detector import Detector, load_detector, shipped_detector
from survey.plants.network import CELL_PX, Output
from survey.plants.peaks import PeakRule
from survey.plants.scales import FlightSample, Look
from survey.scene.base import Scene

PALM_PIXEL_M = 0.22
LARGEST_ROW_PLANT_M = 1.2
MAX_ENLARGEMENT = 2.9
_USUAL_SIZE_M: dict[Crop, float] = {"palm": 9.0, "tree": 4.0, "row": 0.2}
_SIZE_RANGE_M: dict[Crop | None, tuple[float, float]] = {
    "palm": (1.0, 30.0),
    "tree": (0.5, 30.0),
    "row": (0.0, 4.0),
    None: (0.0, 30.0),
}
_THRESHOLD = 0.45
_CLEAR_EVIDENCE = 0.02


@dataclass(frozen=True)
class PlantPlan:
    """All that `find_centres` needs to know of the flight as a whole. `plant_size_m` is a usual crown's diameter."""

    crop: Crop
    plant_size_m: float
    network_pixel_m: float
    detector: Detector
    rule: PeakRule
    levels: tuple[float, ...]
    assumptions: list[str]

    @property
    def working_pixel_m(self) -> float:
        return self.network_pixel_m / 2

    @property
    def min_radius_m(self) -> float:
        return self.plant_size_m / 12

    @property
    def max_radius_m(self) -> float:
        return 36 * self.network_pixel_m if self.crop == "palm" else 1.25 * self.plant_size_m


@dataclass(frozen=True)
class _Stand:
    """What one look at the sample makes of the crop. `evidence` ranks looks against each other."""

    evidence: float
    size_m: float
    fronded: float
    closed: float


def plan_plants(scene: Scene, surface: Scene | None, settings: Settings) -> PlantPlan:
    """Work out whatever `settings` leaves open. The sample is fixed, so a flight always gets the same plan."""
    if settings.detector is not None:
        return _taught_plan(scene, surface, settings)
    sample = FlightSample(scene, surface)
    palms, plants = _best_stands(sample, settings)
    if max(palms.evidence, plants.evidence) < _CLEAR_EVIDENCE and not sample.is_whole:
        sample = FlightSample(scene, surface, effort=4)
        palms, plants = _best_stands(sample, settings)

    crop = settings.crop or _crop_of(palms, plants)
    # Under `--crop palm`, crowns that show no fronds at all are still the crop.
    reads_palms = crop == "palm" and palms.evidence >= 0.1 * plants.evidence
    stand = palms if reads_palms else plants
    pixel_m = scene.grid.mean_pixel_size_m
    size_m = settings.plant_size_m or (
        float(f"{stand.size_m:.2g}") if stand.evidence else max(_USUAL_SIZE_M[crop], 8 * pixel_m)
    )
    check_resolution(size_m, pixel_m)
    network_pixel_m = max(network_pixel_for(crop, size_m), pixel_m / MAX_ENLARGEMENT)
    strip_cells = None if reads_palms else max(round(size_m / network_pixel_m / CELL_PX), 2)
    rule = PeakRule(Output.PALM if reads_palms else Output.PLANT, _THRESHOLD, strip_cells)
    assumptions = _assumptions(settings, crop, size_m, stand)
    if crop == "palm" and not reads_palms:
        assumptions.append("The crowns in the sample don't look like palms, so plants of every kind are mapped.")
    return PlantPlan(crop, size_m, network_pixel_m, shipped_detector(network_pixel_m), rule, sample.levels, assumptions)


def network_pixel_for(crop: Crop, size_m: float) -> float:
    """The network knows crowns of 8 to 64 pixels. At PALM_PIXEL_M that is palms of every age."""
    if crop == "palm":
        return float(np.clip(PALM_PIXEL_M, size_m / 52, size_m / 15))
    return size_m / (27 if crop == "tree" else 20)


def _best_stands(sample: FlightSample, settings: Settings) -> tuple[_Stand, _Stand]:
    """The clearest stand of palms and that of any plants, among the magnifications that the settings allow."""
    finest_m = sample.grid.mean_pixel_size_m / MAX_ENLARGEMENT
    low_m, high_m = _SIZE_RANGE_M[settings.crop]
    if settings.plant_size_m is None:
        pixels_m = [size for size in PALM_PIXEL_M * 2.0 ** np.arange(1, -10, -1) if low_m / 40 <= size <= high_m / 12]
        pixels_m = [size for size in pixels_m if size >= finest_m] or [finest_m]
    else:
        pixels_m = [max(network_pixel_for(settings.crop or "tree", settings.plant_size_m), finest_m)]
    looks = [sample.look(shipped_detector(pixel_m), pixel_m) for pixel_m in pixels_m]
    palms, plants = (
        max((_stand(look, getattr(look, kind)) for look in looks), key=lambda stand: stand.evidence)
        for kind in ("palms", "plants")
    )
    return palms, plants


def _stand(look: Look, peaks: np.ndarray) -> _Stand:
    """Evidence grows with the ground that sure finds cover, and with how sure the finds are on the whole."""
    sureness = np.clip((peaks["score"] - _THRESHOLD) / (1 - _THRESHOLD), 0, 1)
    if not sureness.any():
        return _Stand(0.0, 0.0, 0.0, 0.0)
    cover = (sureness * np.pi * peaks["radius"] ** 2).sum() / look.valid_px
    radius_px = np.quantile(peaks["radius"], 0.5, weights=sureness, method="inverted_cdf")
    fronded, closed = (float(np.average(peaks[name], weights=sureness)) for name in ("fronded", "strip"))
    evidence = cover**0.5 * sureness.sum() / (len(peaks) + 3)
    return _Stand(float(evidence), float(2 * radius_px * look.pixel_m), fronded, closed)


def _crop_of(palms: _Stand, plants: _Stand) -> Crop:
    if palms.fronded > 0.6 and palms.size_m > LARGEST_ROW_PLANT_M and palms.evidence > 0.5 * plants.evidence:
        return "palm"
    return "row" if plants.evidence and (plants.size_m < LARGEST_ROW_PLANT_M or plants.closed > 0.5) else "tree"


def _assumptions(settings: Settings, crop: Crop, size_m: float, stand: _Stand) -> list[str]:
    notes = []
    if settings.crop is None:
        notes.append(f"Crop: {crop}, judged from a sample of the flight. Set --crop to choose another.")
    if settings.plant_size_m is None:
        notes.append(
            f"Plant size: {size_m:g} m across, judged from a sample of the flight. Set --plant-size to change it."
        )
    if stand.evidence < _CLEAR_EVIDENCE:
        notes.append("Few clear plants were seen in the sample. If the map misses your crop, use `survey teach`.")
    elif stand.closed > 0.3:
        notes.append(f"The rows are closed: each mapped plant there is a length of row, about {size_m:g} m long.")
    return notes


def check_resolution(size_m: float, pixel_m: float) -> None:
    if size_m < 2.5 * pixel_m:
        cause = f"plants {size_m:g} m across cannot be told apart in pixels of {pixel_m:.2g} m"
        raise InputError("--plant-size", cause, "Give the diameter of a crown in metres, or use a finer mosaic.")


def _taught_plan(scene: Scene, surface: Scene | None, settings: Settings) -> PlantPlan:
    assert settings.detector is not None
    detector = load_detector(settings.detector)
    lesson = detector.lesson
    assert lesson is not None
    colour_nm = [scene.bands.wavelengths_nm[band] for band in scene.bands.colour]
    if np.abs(np.subtract(colour_nm, lesson.colour_nm)).max() > 80:
        taught, found = (", ".join(f"{nm:.0f}" for nm in bands) for bands in (lesson.colour_nm, colour_nm))
        cause = f"it was taught on bands at {taught} nm, and this flight offers {found} nm"
        raise InputError(settings.detector, cause, "Teach a detector on a flight of this sensor.")
    size_m = settings.plant_size_m or lesson.plant_size_m
    network_pixel_m, pixel_m = lesson.pixel_m * size_m / lesson.plant_size_m, scene.grid.mean_pixel_size_m
    if pixel_m > 6 * network_pixel_m:
        cause = f"it was taught on plants {size_m:g} m across, too small for this flight's pixels of {pixel_m:.2g} m"
        raise InputError(settings.detector, cause, "Use a finer mosaic, or give --plant-size if the plants have grown.")
    note = f"Plants are found by {settings.detector.name}, taught on plants {lesson.plant_size_m:g} m across."
    rule, levels = PeakRule(Output.PLANT, lesson.threshold), FlightSample(scene, surface).levels
    return PlantPlan(settings.crop or lesson.crop, size_m, network_pixel_m, detector, rule, levels, [note])
