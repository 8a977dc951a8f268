"""Learn a new crop from plants marked on one flight."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

from survey.commands.options import Options
from survey.core.errors import InputError, how_to_install
from survey.core.grid import Grid
from survey.core.notes import Notes
from survey.core.threads import using_threads
from survey.field.corrections.gather import corrected_ground
from survey.flight.config import load_settings
from survey.formats.vectors import read_vectors
from survey.outputs.destination import refuse_inside, refuse_replacing
from survey.plants.detection.detector import DetectorInfo
from survey.plants.teaching.marks import MarkedPlants, marked_plants, read_marked_plants
from survey.scene.open import open_flight


def teach(
    flight: str | Path,
    points: str | Path,
    area: str | Path | None,
    out: str | Path,
    progress: Callable[[str, int, int], None] | None = None,
    **options: Unpack[Options],
) -> DetectorInfo:
    """Write a detector for the plants at `points` to `out`. Every plant inside the polygons of `area` must be marked.

    `points` may be an output folder with corrections. Without `area`, the ground around those is then used.
    A quarter of the plants, at one end of the area, is held out for the score. A last short round then uses them too.
    """
    flight, points, out = Path(flight), Path(points), Path(out)
    area = None if area is None else Path(area)
    settings = load_settings(flight, options)
    with using_threads(settings.workers):
        opened = open_flight(flight, settings, Notes())
        refuse_replacing(out, (*opened.files, points, area))
        refuse_inside(out, flight)
        marked = _marked(points, area, opened.scene.grid)
        if importlib.util.find_spec("torch") is None:
            raise InputError("survey teach", "it needs torch, which is not installed", how_to_install("torch"))
        from survey.plants.teaching.learn import learn_detector

        detector, info = learn_detector(opened, marked, settings, progress)
    detector.save(out, info)
    return info


def _marked(points: Path, area: Path | None, grid: Grid) -> MarkedPlants:
    if points.is_dir():
        plants, around = corrected_ground(points, grid)
        ground = around if area is None else read_vectors(area, "area")
        return marked_plants(plants, ground, points, area or points, grid)
    if area is None:
        raise InputError(points, "nothing says where every plant is marked", "Give that ground with --area.")
    return read_marked_plants(points, area, grid)
