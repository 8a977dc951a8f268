"""Which ground the field's labels and its last flight show to be crop, before this flight has any units."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.grid import LONLAT, Grid
from survey.core.label_words import NO_PLANT, UNSURE
from survey.field.inheritance import FieldSources
from survey.field.labels.table import Kind
from survey.field.store import FieldState


@dataclass(frozen=True, eq=False)
class LabelledGround:
    """labels: `given_id`, `is_today`, and a geometry in the flight's CRS or none.
    earlier_cells: the ids of those that were plainly crop on the flight before.
    may_choose_crop: the user's own settings leave it open whether trees or a field are to be mapped.
    """

    labels: gpd.GeoDataFrame
    earlier_cells: pd.Series
    may_choose_crop: bool

    @classmethod
    def of(cls, sources: FieldSources, grid: Grid, may_choose_crop: bool) -> "LabelledGround":
        layers = [layer.assign(is_today=True) for layer in (sources.scouting, sources.by_eye) if layer is not None]
        for state in sources.states:
            rows, is_own = state.labels, state is sources.replaced and state is not sources.previous
            if is_own:
                # What has been taken out of this flight's file since its last run must not count.
                rows = rows[(rows["kind"] != Kind.FILE) | (rows["given_in"] != state.flight.key)]
            places = gpd.GeoSeries.from_xy(rows["lon"], rows["lat"], crs=LONLAT).where(rows["lon"].notna())
            stored = gpd.GeoDataFrame(rows[["label", "given_id"]], geometry=places)
            layers.append(stored.assign(is_today=is_own & (rows["flight"] == state.flight.key)))
            layers += [layer.assign(is_today=is_own) for layer in state.edited.values()]
        none = gpd.GeoDataFrame({"label": [], "given_id": [], "is_today": np.empty(0, bool)}, geometry=[], crs=LONLAT)
        labels = pd.concat([layer[none.columns] for layer in layers if len(layer)] or [none], ignore_index=True)
        labels = labels[~labels["label"].isin(["", *NO_PLANT, *UNSURE])].to_crs(grid.crs)
        return cls(labels, _crop_cells_of(sources.previous), may_choose_crop)

    def points(self, only_today: bool = False) -> np.ndarray:
        shapes = self.labels.geometry[self.labels["is_today"]] if only_today else self.labels.geometry
        return shapely.centroid(shapes.dropna().to_numpy())

    @property
    def has_today(self) -> bool:
        return bool(self.labels["is_today"].any())

    def of_cells(self, names: pd.Series, shapes: np.ndarray) -> np.ndarray:
        """Which of these cells hold a label."""
        is_labelled = names.isin(self.labels["given_id"]).to_numpy(copy=True)
        if len(self.labels):
            is_labelled[shapely.STRtree(shapes).query(self.labels.geometry.make_valid(), "intersects")[1]] = True
        return is_labelled


def _crop_cells_of(state: FieldState | None) -> pd.Series:
    if state is None or "is_crop" not in state.plants:
        return pd.Series(dtype=str)
    return state.present_plants.query("is_crop == 1")["plant_id"]
