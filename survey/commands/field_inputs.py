"""Reads what a run takes besides its pixels. Bad input is refused here, so that it costs seconds and not a night."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import shapely

from survey.commands.field_outputs import FieldOutput, field_outputs
from survey.commands.field_unit import as_before
from survey.core.errors import InputError, OtherFieldError
from survey.core.grid import LONLAT, Grid
from survey.core.notes import Notes, listed
from survey.core.settings import Settings
from survey.field.identity.history import why_other_field
from survey.field.labels.from_flight import with_flight_labels
from survey.field.labels.review import refuse_unclear_scouting
from survey.field.store import (
    CARRIED_MODEL_NAME,
    MODEL_NAME,
    STATE_NAME,
    FieldState,
    FlightFacts,
    KeptBoundary,
    KeptModel,
    LayerEdits,
    load_facts,
    load_field,
)
from survey.field.update import FieldInputs
from survey.flight.field_files.boundary import Plots, separated
from survey.flight.field_files.correction_files import read_corrections, read_layer_edits
from survey.flight.field_files.label_files import read_labels
from survey.formats.names import VECTOR_SUFFIXES
from survey.models.fit import check_recipe
from survey.models.model import Model
from survey.models.severity.model import SeverityModel
from survey.outputs.publish import edited_files, read_record
from survey.scene.open import Flight

DEFAULT_OUT = Path("survey-output")


def default_output(flight: Flight, facts: FlightFacts) -> Path:
    """Named after the flight. Where another flight has taken that name, the folders above it are added."""
    parts = [*flight.path.parent.parts[1:], flight.name]
    candidates = [DEFAULT_OUT / "_".join(parts[-count:]) for count in range(1, len(parts) + 1)]
    free = []
    for out in candidates:
        record, held = read_record(out), load_facts(out)
        if record is None or held is None:
            free.append(out)
        elif held.imagery == facts.imagery or record["inputs"]["path"] == str(flight.path.resolve()):
            return out
    return free[0] if free else candidates[-1]


def read_run_inputs(
    flight: Flight, facts: FlightFacts, settings: Settings, out: Path, relatives: Sequence[Path], notes: Notes
) -> tuple[Settings, FieldInputs, list[FieldOutput]]:
    """The settings come back with what the output folder remembers: the flight before, and its crop."""
    check_recipe(settings.recipe, settings.classifier)
    grid = flight.scene.grid
    replaced = _replaced_state(out, facts, grid, notes)
    if settings.previous is None and replaced is not None:
        settings = settings.model_copy(update={"previous": _remembered_previous(replaced, facts, grid)})
    is_in_place = settings.previous is not None and settings.previous.resolve() == out
    outputs, news = field_outputs(facts, out, settings.previous, relatives)
    inputs = read_label_inputs(flight, settings, notes, replaced if is_in_place else None)
    inputs = replace(
        inputs,
        replaced=replaced,
        relatives=tuple(filter(None, (_field_in(folder, grid, Notes()) for folder in news))),
        model=_given_model(flight, facts, settings, out),
    )
    if inputs.scouting is not None and inputs.by_eye is None and inputs.previous is None and replaced is None:
        labels, source = inputs.scouting["label"], inputs.scouting_source
        refuse_unclear_scouting(labels, settings.labels, source, inputs.model_diseases(facts))
    if inputs.previous is not None:
        _warn_of_missing_dates(inputs.previous, facts, notes)
    return as_before(settings, read_record(settings.previous) if settings.previous else None), inputs, outputs


def _warn_of_missing_dates(previous: FieldState, facts: FlightFacts, notes: Notes) -> None:
    dates = previous.labels.loc[previous.labels["flight"] != facts.key, "date"]
    if len(dates) and (not facts.date or (dates == "").any()):
        notes.warn(
            "A flight of this field has no date, so the age of earlier labels is not known. Their cases stay "
            "confirmed until you label them again, and their healthy plants are judged anew. "
            "Add a line such as `date = 2027-01-14` to each flight's flight.toml, and run them again in order."
        )


def read_label_inputs(
    flight: Flight, settings: Settings, notes: Notes, previous: FieldState | None = None
) -> FieldInputs:
    """The previous output, unless it has been read, and the flight's own labels and corrections."""
    grid = flight.scene.grid
    inputs = FieldInputs(previous or _read_previous(flight, settings, notes))
    if flight.corrections is not None:
        inputs = replace(inputs, corrections=read_corrections(flight.corrections, grid, notes))
    return with_flight_labels(inputs, flight, settings.labels, notes)


def _read_previous(flight: Flight, settings: Settings, notes: Notes) -> FieldState | None:
    if settings.previous is None:
        return None
    previous = _field_in(settings.previous, flight.scene.grid, notes)
    if previous is None:
        cause = f"it has no {STATE_NAME}, so it is not the output folder of a finished run"
        raise InputError(settings.previous, cause, "Give --previous the --out folder of an earlier flight.")
    if other_field := why_other_field(previous.flight, settings.field, flight.scene.grid):
        remedy = "Give --previous an earlier output of this field, or leave it out."
        raise OtherFieldError(settings.previous, other_field, remedy)
    return previous


def with_field_boundary(
    flight: Flight, facts: FlightFacts, inputs: FieldInputs, notes: Notes
) -> tuple[Flight, FieldInputs]:
    """A flight without a boundary takes its field's. One that had its own and has lost it goes without."""
    grid = flight.scene.grid
    if flight.boundary is not None:
        own = KeptBoundary(
            flight.boundary.to_crs(LONLAT).to_json(), facts.key, flight.plots.to_json() if flight.plots else None
        )
        return flight, replace(inputs, boundary=own)
    state = inputs.previous or inputs.replaced
    if state is None or state.boundary is None or state.boundary.flight == facts.key:
        return flight, inputs
    blocks = gpd.GeoDataFrame.from_features(json.loads(state.boundary.geojson), crs=LONLAT).to_crs(grid.crs)
    if blocks.intersects(shapely.Polygon(grid.world_corners)).any():
        notes.assume(f"The boundary is that of {state.flight.name}. Put a boundary file in this flight to change it.")
        plots = None if state.boundary.plots is None else Plots.from_json(state.boundary.plots, grid)
        # The first release kept blocks that overlap.
        blocks = separated(blocks.set_geometry(blocks.make_valid()), "The boundary", notes).reset_index(drop=True)
        flight = replace(flight, boundary=blocks, plots=plots)
    return flight, replace(inputs, boundary=state.boundary)


def _replaced_state(out: Path, facts: FlightFacts, grid: Grid, notes: Notes) -> FieldState | None:
    """What the output folder holds. Another field's work is never replaced."""
    state = _field_in(out, grid, notes)
    if state is None or state.flight.key == facts.key:
        return state
    if state.flight.imagery == facts.imagery:
        return state.redated(facts)
    cause = why_other_field(state.flight, facts.field, grid)
    if cause and state.holds_work:
        raise InputError(out, f"{cause}, and its labels and history would be lost", "Give another --out.")
    return None if cause else state


def _remembered_previous(replaced: FieldState, facts: FlightFacts, grid: Grid) -> Path | None:
    """The flight that the output folder's own followed. The folder stands in for one that is no longer there."""
    if replaced.flight.key != facts.key:
        return replaced.folder if replaced.holds_work else None
    followed = (read_record(replaced.folder) or {}).get("settings", {}).get("previous")
    if followed is None:
        return None
    earlier = load_facts(Path(followed))
    is_still_it = earlier is not None and earlier.date <= facts.date and not why_other_field(earlier, facts.field, grid)
    return Path(followed) if is_still_it else replaced.folder


def _field_in(folder: Path, grid: Grid, notes: Notes) -> FieldState | None:
    """With what the user has changed in the folder's files since."""
    state = load_field(folder)
    if state is None:
        return None
    edited, layer_edits = {}, {}
    for path in edited_files(folder):
        try:
            if path.suffix in VECTOR_SUFFIXES and state.holds_plants:
                layer_edits[path.name] = LayerEdits(*read_layer_edits(path, state.present_plants["plant_id"]))
            edited[path.name] = read_labels(path, grid)
        except InputError as error:
            notes.warn(f"No labels could be read from the edited {path}: {error.cause}. {error.remedy}")
    return replace(state, edited=edited, layer_edits=layer_edits)


def _given_model(flight: Flight, facts: FlightFacts, settings: Settings, out: Path) -> KeptModel | None:
    if settings.model is None:
        return None
    model = Model.of(settings.model)
    model.refuse_other_crop(settings.crop, model.source)
    model.bind(flight.scene.bands, flight.scene.grid.mean_pixel_size_m, model.source)
    if not (isinstance(model, SeverityModel) or model.description.classes.is_mappable):
        cause = f"its classes ({listed(list(model.classes))}) don't set a disease against healthy plants"
        raise InputError(model.source, cause, "Train it again with the healthy class named under [labels].")
    # Leaving out the name under which the model lies in this very folder would delete it.
    lies_here = isinstance(settings.model, Path) and settings.model.resolve() == (out / MODEL_NAME).resolve()
    return KeptModel(MODEL_NAME if lies_here else CARRIED_MODEL_NAME, model, facts.sensor, facts.key)
