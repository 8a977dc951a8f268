"""What a field's earlier flight and its labels say about the crop and the unit, where the user has not."""

from typing import Any

from survey.core.settings import Settings
from survey.field.identity.ids import PLANT_ID
from survey.field.inheritance import FieldSources
from survey.field.labels.labelled_ground import LabelledGround
from survey.field.store import FieldState
from survey.plants.areas.cells import LEAST_COVER, size_in_name
from survey.plants.areas.choose import asks_for_plants
from survey.scene.open import Flight


def as_before(settings: Settings, earlier: dict[str, Any] | None) -> Settings:
    """A field keeps its crop, and its plots or cells, which a late flight may not show. `earlier` is a run.json."""
    if settings.detector or earlier is None:
        return settings
    # What was guessed from faulty imagery may be wrong.
    if earlier.get("fault") and not {"crop", "unit", "cell_size_m"} & set(earlier["settings"]):
        return settings
    unit = earlier.get("unit", "plant")
    if unit == "plant":
        return settings.model_copy(update={"crop": settings.crop or earlier["crop"]})
    if settings.unit not in (None, unit) or settings.cell_size_m or asks_for_plants(settings):
        return settings
    # What showed no leaves may have been bare ground, on which plants have now come up.
    is_unasked = not {"unit", "cell_size_m"} & set(earlier["settings"])
    if unit == "cell" and is_unasked and earlier["counts"].get("canopy_cover", 1) < LEAST_COVER:
        return settings
    return settings.model_copy(update={"unit": unit, "cell_size_m": earlier["cell_size_m"]})


def as_labelled(settings: Settings, flight: Flight, sources: FieldSources) -> Settings:
    """Labels that name their units say what is to be mapped. Beside a position, a plot's name is only a remark."""
    labels = sources.by_eye if sources.scouting is None else sources.scouting
    if settings.unit or settings.cell_size_m:
        return settings
    if sources.corrections is not None:
        return settings.model_copy(update={"unit": "plant"})
    if not asks_for_plants(settings) and (size_m := _labelled_cell_size_m(sources.replaced)):
        return settings.model_copy(update={"unit": "cell", "cell_size_m": size_m})
    if labels is None or labels.empty:
        return settings
    unit, ids = labels["unit"].iloc[0], labels["given_id"]
    is_own_sheet = (labels["sheet"] != "").any()
    if unit == "plot" and (is_own_sheet or (flight.plots is not None and labels.geometry.isna().all())):
        return settings.model_copy(update={"unit": unit})
    if unit == "cell" and (size_m := size_in_name(ids.iloc[0])):
        return settings.model_copy(update={"unit": unit, "cell_size_m": size_m})
    if unit == "plant" and settings.previous is None and ids.str.fullmatch(PLANT_ID.pattern).any():
        return settings.model_copy(update={"unit": unit})
    return settings


def _labelled_cell_size_m(own: FieldState | None) -> float | None:
    """A walking list or a layer that was filled in names the cells of the output that it came from."""
    if own is None or not len(own.plants) or not (len(own.labels) or own.edited):
        return None
    return size_in_name(own.plants["plant_id"].iloc[0])


def labelled_ground(asked: Settings, flight: Flight, sources: FieldSources) -> LabelledGround:
    is_chosen = asked.unit or asked.cell_size_m or asks_for_plants(asked)
    return LabelledGround.of(sources, flight.scene.grid, may_choose_crop=not is_chosen)
