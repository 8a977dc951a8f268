"""The main job: a flight folder in, maps out."""

import hashlib
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

import geopandas as gpd
import numpy as np
import rasterio

from survey.commands.field_inputs import default_output, read_run_inputs, with_field_boundary
from survey.commands.field_outputs import RECORD_KEY
from survey.commands.field_unit import as_labelled, labelled_ground
from survey.commands.options import MappingOptions
from survey.core.notes import Notes, refusals_reworded, reworded
from survey.core.settings import Settings
from survey.core.stamps import file_stamps, stamp
from survey.core.version import __version__
from survey.engine.measure import measure
from survey.engine.runner import Progress, open_runner
from survey.engine.second_look import look_again
from survey.engine.writing.write_outputs import write_outputs
from survey.field.corrections.apply import Corrector
from survey.field.corrections.gather import gather_corrections
from survey.field.store import save_field
from survey.field.survey import Survey
from survey.field.this_flight import ThisFlight, as_faulty, describe_flight
from survey.field.update import update_field
from survey.flight.config import load_settings
from survey.formats.tables import source_name
from survey.networks.graph import load_onnxruntime
from survey.outputs.destination import refuse_inside
from survey.outputs.exports.export_folder import WITHDRAWN, has_exports
from survey.outputs.layers import UnitRows
from survey.outputs.publish import open_output, read_record
from survey.outputs.reports.trust import describe_trust
from survey.outputs.summary import summary_lines
from survey.scene.open import Flight, open_flight

onnxruntime = load_onnxruntime()

# Stored tiles stay good when only these change.
SETTINGS_AFTER_TILES = {"out", "workers", "scheduler", "previous", "field", "date"}
SETTINGS_AFTER_TILES |= {"model", "recipe", "classifier", "labels", "scout", "treatment"}


@dataclass(frozen=True, eq=False)
class RunResult:
    """`survey` is all that the run found, and `record` the content of run.json.

    `moved_aside` lists files of the earlier output that the user had edited, where they now lie.
    """

    out: Path
    survey: Survey
    record: dict[str, Any]
    moved_aside: list[Path]

    @cached_property
    def plants(self) -> gpd.GeoDataFrame:
        """The columns of plants.geojson, or of plots.geojson or cells.geojson, in the flight's CRS."""
        units = self.survey.units
        if units.are_plants:
            return gpd.GeoDataFrame(units.table, geometry=units.outlines.shapes(), crs=units.grid.crs)
        return UnitRows.of(units).features(units.grid.crs)

    def summary(self) -> str:
        """What the command prints."""
        return "\n".join(summary_lines(self.survey, self.out, self.moved_aside))


def run(
    flight: str | Path,
    out: str | Path | None = None,
    progress: Progress | None = None,
    **options: Unpack[MappingOptions],
) -> RunResult:
    """Map a flight. `options` are keys of flight.toml, such as `model`, `labels`, `crop` and `plant_size_m`."""
    return run_flight(Path(flight), load_settings(Path(flight), {"out": out, **options}), progress)


def run_flight(
    path: Path, settings: Settings, progress: Progress | None = None, relatives: Sequence[Path] = ()
) -> RunResult:
    """`relatives` are outputs of the same field besides `settings.previous`."""
    notes, asked = Notes(), settings
    with open_runner(settings.workers, settings.scheduler, progress) as runner:
        flight = runner.open(path, partial(open_flight, path, settings, notes))
        facts = describe_flight(flight, settings.field)
        out = settings.out or default_output(flight, facts)
        refuse_inside(out.resolve(), path)
        with open_output(out) as output:
            settings, inputs, drawn_on = read_run_inputs(flight, facts, settings, output.path, relatives, notes)
            flight, inputs = with_field_boundary(flight, facts, inputs, notes)
            settings = as_labelled(settings, flight, inputs)
            corrector = gather_corrections(inputs, facts, settings.labels, flight.scene.grid)
            scratch = output.tiles(_tiles_key(flight, settings, corrector))
            labelled = labelled_ground(asked, flight, inputs)
            units, pixels = measure(flight, settings, runner, scratch, notes, corrector, labelled)
            with runner.stage("decide"), refusals_reworded(units.unit):
                if look_again(flight, pixels, notes):
                    facts = as_faulty(facts)
                this, run_id = ThisFlight(facts, units, pixels), _run_id(flight, pixels.seeds)
                state, survey = update_field(this, inputs, corrector, settings, run_id, notes)
                # The states of a large field would otherwise add to the peak of memory.
                del inputs, corrector, this
            runner.here("write", [partial(save_field, state, output.staging)])
            del state
            write_outputs(pixels, survey, flight.path, output)
            if has_exports(output.path):
                notes.advise(WITHDRAWN)
            record = _record(flight, settings, survey, runner.seconds_by_stage)
            moved_aside = output.publish(record | {RECORD_KEY: drawn_on})
            return RunResult(output.path, survey, read_record(output.path) or {}, moved_aside)


def _tiles_key(flight: Flight, settings: Settings, corrector: Corrector) -> str:
    corrections = [rows.to_csv() for rows, _ in corrector.batches]
    boundary = None if flight.boundary is None else flight.boundary.geometry.to_wkb(hex=True).tolist()
    files = file_stamps([*flight.files, settings.detector])
    plots = None if flight.plots is None else flight.plots.to_json()
    return stamp(__version__, files, boundary, plots, corrections, settings.model_dump(exclude=SETTINGS_AFTER_TILES))


def _run_id(flight: Flight, seeds: np.ndarray) -> str:
    """Follows the flight and the plants found in it, so that a repeat of a run has the same id."""
    places = hashlib.sha256(seeds.tobytes()).hexdigest()
    return "run-" + stamp(flight.name, flight.date, flight.scene.grid.transform, places)[:8]


def _record(flight: Flight, settings: Settings, survey: Survey, seconds_by_stage: dict[str, float]) -> dict[str, Any]:
    units = survey.units
    versions = {"survey": __version__, "python": platform.python_version(), "gdal": rasterio.__gdal_version__}
    versions |= {module.__name__: module.__version__ for module in (np, rasterio, gpd, onnxruntime)}
    return {
        "run_id": survey.run_id,
        "flight": survey.name,
        "date": None if survey.date is None else survey.date.isoformat(),
        "inputs": {
            "path": str(flight.path.resolve()),
            "kind": flight.kind,
            "files": [{"path": str(path), "bytes": path.stat().st_size} for path in flight.files],
            "labels": None if flight.labels is None else str(source_name(flight.labels)),
            "rows": units.grid.height,
            "columns": units.grid.width,
            "pixel_size_m": round(units.grid.mean_pixel_size_m, 6),
            "wavelengths_nm": list(units.bands.wavelengths_nm),
        },
        "settings": settings.model_dump(mode="json", exclude_none=True),
        "unit": units.unit,
        "crop": units.crop,
        "plant_size_m": round(units.plant_size_m, 4) if units.are_plants else None,
        "cell_size_m": units.plant_size_m if units.unit == "cell" else None,
        "working_pixel_m": round(units.pixel_size_m, 6),
        "recipe": None if survey.any_model is None else survey.any_model.recipe,
        "trust": None if survey.any_model is None else reworded(describe_trust(survey.any_model).verdict, units.unit),
        "trained": survey.is_trained,
        "score": asdict(survey.scores[0]),
        "rate_chosen": settings.treatment.is_rate_chosen,
        "fault": survey.notes.fault,
        "warnings": survey.warnings,
        "assumptions": survey.notes.assumptions,
        "notes": survey.remarks,
        "counts": survey.counts,
        "versions": versions,
        "seconds_by_stage": seconds_by_stage,
    }
