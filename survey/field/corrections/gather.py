"""Gathers a field's corrections from every place a user can make one."""

from collections.abc import Collection, Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from survey.core.errors import InputError
from survey.core.grid import LONLAT, Grid
from survey.core.label_words import NO_PLANT, NOT_A_PLANT, UNSURE
from survey.core.settings import LabelSettings
from survey.field.corrections.apply import Batch, Corrector
from survey.field.identity.registration import REACH
from survey.field.inheritance import FieldSources
from survey.field.labels import words
from survey.field.labels.by_eye import latest_by_eye
from survey.field.labels.table import Kind
from survey.field.store import FieldState, FlightFacts, correction_rows, load_field
from survey.flight.field_files.correction_files import REMOVE
from survey.models.target import normalise_label

_LOOKED_AT_CROWNS = 3
CORRECTIONS_FILE = "corrections"
_OUTPUT_FILES = ("survey.gpkg", "plants.geojson", "to_scout.csv")
_REVIEW_SOURCE = "review.html "


def gather_corrections(sources: FieldSources, facts: FlightFacts, settings: LabelSettings, grid: Grid) -> Corrector:
    """Those that are stored, those made in an output since, and those that came with this flight."""
    batches: list[Batch] = []
    edits: list[Batch] = []
    by_eye, visited_ids = latest_by_eye(sources, facts), _visited_ids(sources, facts, settings)
    judged_ids = visited_ids if by_eye is None else [*visited_ids, *by_eye["given_id"]]
    for state, flights in sources.inherited(facts):
        rows = state.corrections[state.corrections["given_in"].isin(flights)]
        is_read_again = rows["source"].isin(_read_again(sources, state, facts))
        is_judged_again = rows["source"].str.startswith(_REVIEW_SOURCE) & rows["plant_id"].isin(judged_ids)
        rows = rows[(rows["given_in"] != facts.key) | ~(is_read_again | is_judged_again)]
        # What the user did on this flight's map, which showed the result of its files, comes after those.
        is_on_own_map = (rows["given_in"] == facts.key) & rows["source"].isin(_OUTPUT_FILES)
        batches.append((rows[~is_on_own_map], state))
        own_map = edits if state.flight.key == facts.key else batches
        own_map.append((rows[is_on_own_map], state))
        own_map += [(rows, state) for rows in _made_in_output(state, settings, grid)]
    batches = _oldest_first([*_lost_corrections(sources, facts), *batches])
    if sources.corrections is not None:
        batches.append((_drawn(sources.corrections, source=CORRECTIONS_FILE, given_in=facts.key), None))
    if sources.scouting is not None:
        labels = _not_plants(sources.scouting, settings)
        batches += _removals(labels, Path(sources.scouting_source).name, sources, facts, grid)
    if by_eye is not None:
        not_plants = _not_plants(by_eye[~by_eye["given_id"].isin(visited_ids)], settings)
        for saved_at, labels in not_plants.groupby("saved_at"):
            batches += _removals(labels, f"{_REVIEW_SOURCE}{saved_at}", sources, facts, grid)
    return Corrector(facts, [(rows, state) for rows, state in (*batches, *edits) if len(rows)])


def _lost_corrections(sources: FieldSources, facts: FlightFacts) -> Iterator[Batch]:
    """Those made on a map are never deleted. One that only a copy has comes from an output that was made anew."""
    flights, known = sources.flight_names(facts), set()
    for state, keys in sources.inherited(facts):
        known.update(_made_on_maps(state, keys).index)
    for state in sources.states:
        rows = _made_on_maps(state, flights)
        yield rows[~rows.index.isin(known)].reset_index(drop=True), state
        known.update(rows.index)


def _made_on_maps(state: FieldState, flights: Collection[str]) -> pd.DataFrame:
    """Indexed by what tells them apart in every copy. Their shapes do not, since those move with the mosaic."""
    rows = state.corrections
    rows = rows[rows["given_in"].isin(flights) & rows["source"].isin(_OUTPUT_FILES)]
    names = rows["given_in"].str.replace(" .*", " ", regex=True) + rows["action"] + rows["plant_id"]
    return rows.set_axis(names + names.groupby(names).cumcount().astype(str))


def _oldest_first(batches: list[Batch]) -> list[Batch]:
    """By the date of the flight that they came with, since a later correction may undo an earlier one."""
    parts = [(key, (part, state)) for rows, state in batches for key, part in rows.groupby("given_in", sort=False)]
    return [batch for _, batch in sorted(parts, key=lambda part: str(part[0]).split(" ")[1])]


def _removals(
    labels: gpd.GeoDataFrame, source: str, sources: FieldSources, facts: FlightFacts, grid: Grid
) -> Iterator[Batch]:
    """By id where an output knows it, and else by position."""
    own = {"given_in": facts.key, "source": source}
    for state, _ in sources.inherited(facts):
        yield _removals_by_id(labels["given_id"], state, grid, **own), state
        labels = labels[~labels["given_id"].isin([*state.plants["plant_id"], *state.former_ids])]
    yield _drawn(labels.assign(action=REMOVE), plant_id=labels["given_id"].to_numpy(), **own), None


def _visited_ids(sources: FieldSources, facts: FlightFacts, settings: LabelSettings) -> list[str]:
    """The plants that a scout has found standing on this flight. No label by eye removes them."""
    tables = [] if sources.scouting is None else [sources.scouting.rename(columns={"given_id": "plant_id"})]
    for state, _ in sources.inherited(facts):
        tables.append(state.labels[(state.labels["flight"] == facts.key) & (state.labels["kind"] != Kind.EYE)])
    ids: list[str] = []
    for table in tables:
        says_no_plant = words.is_one_of(table["label"].map(normalise_label), [*UNSURE, *NO_PLANT], settings)
        ids += table.loc[~says_no_plant & (table["label"] != "") & (table["plant_id"] != ""), "plant_id"].tolist()
    return ids


def _read_again(sources: FieldSources, state: FieldState, facts: FlightFacts) -> list[str]:
    """The files that give their corrections afresh. The next walking list saved over the last is another file."""
    names = [] if sources.corrections is None else [CORRECTIONS_FILE]
    if sources.by_eye is not None:
        names += [f"{_REVIEW_SOURCE}{saved_at}" for saved_at in sources.by_eye["saved_at"].unique()]
    if sources.scouting is not None:
        before = state.labels[(state.labels["given_in"] == facts.key) & (state.labels["kind"] == Kind.FILE)]["given_id"]
        before = before[before != ""]
        repeated_share = before.isin(sources.scouting["given_id"]).mean()
        is_next_sheet = len(before) and len(sources.scouting) and repeated_share <= 0.1
        names += [] if is_next_sheet else [Path(sources.scouting_source).name]
    return names


def _made_in_output(state: FieldState, settings: LabelSettings, grid: Grid) -> Iterator[pd.DataFrame]:
    for name, labels in state.edited.items():
        origin = {"source": name, "given_in": state.flight.key}
        yield _removals_by_id(_not_plants(labels, settings)["given_id"], state, grid, **origin)
        if edits := state.layer_edits.get(name):
            yield _removals_by_id(edits.deleted, state, grid, **origin)
            yield _drawn(edits.drawn, **origin)


def _not_plants(labels: gpd.GeoDataFrame, settings: LabelSettings) -> gpd.GeoDataFrame:
    return labels[words.is_one_of(labels["label"].map(normalise_label), NOT_A_PLANT, settings)]


def _drawn(layer: gpd.GeoDataFrame, **values: object) -> pd.DataFrame:
    shapes = pd.Series(shapely.to_wkt(layer.geometry.to_numpy(), rounding_precision=9), dtype=str).fillna("")
    return correction_rows(len(layer), action=layer["action"].to_numpy(), shape=shapes.to_numpy(), **values)


def _removals_by_id(plant_ids: pd.Series, state: FieldState, grid: Grid, **values: object) -> pd.DataFrame:
    """Corrections that remove these plants of a stored flight. Ids that it does not know are left out."""
    plants = state.plants
    rows = pd.Index(plants["plant_id"]).get_indexer([state.former_ids.get(name, name) for name in plant_ids])
    rows = rows[rows >= 0]
    if not len(rows):
        return correction_rows()
    xy_m = grid.lonlat_to_ground_m(plants["lon"], plants["lat"])
    others_m = KDTree(xy_m[~plants["is_absent"]]).query(xy_m[rows], k=2)[0]
    nearest_m = np.where(others_m[:, 0] > 0.01, others_m[:, 0], others_m[:, 1])
    radii_m = np.sqrt(plants["area_m2"].median() / np.pi)
    points = shapely.to_wkt(shapely.points(plants[["lon", "lat"]].to_numpy()[rows]), rounding_precision=9)
    ids, reach_m = plants["plant_id"].to_numpy(object)[rows], np.minimum(REACH * nearest_m, radii_m)
    return correction_rows(len(rows), action=REMOVE, shape=points, reach_m=reach_m, plant_id=ids, **values)


def corrected_ground(folder: Path, grid: Grid) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
    """For teaching a detector: an output's plants, and the ground around its corrections, where the user has looked."""
    state = load_field(folder)
    if state is None or state.corrections.empty:
        remedy = "Correct its plants, and run the flight again before teaching."
        raise InputError(folder, "it is not an output folder with corrections", remedy)
    plants = state.present_plants
    diameters_m = 2 * np.sqrt(plants["area_m2"].to_numpy() / np.pi)
    points = gpd.points_from_xy(plants["lon"], plants["lat"], crs=LONLAT)
    corrected = gpd.GeoSeries.from_wkt(state.corrections["shape"], crs=LONLAT).to_crs(grid.ground_crs)
    looked_at = corrected.buffer(_LOOKED_AT_CROWNS * np.median(diameters_m))
    return gpd.GeoDataFrame({"diameter_m": diameters_m}, geometry=points), gpd.GeoDataFrame(geometry=looked_at)
