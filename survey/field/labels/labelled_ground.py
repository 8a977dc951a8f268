"""Where the field's labels lie, before there are units to give them to. They show which ground is the crop."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from survey.core.grid import LONLAT, Grid
from survey.core.label_words import NO_PLANT, UNSURE
from survey.field.inheritance import FieldSources
from survey.field.labels.table import Kind


@dataclass(frozen=True, eq=False)
class LabelledGround:
    """labels: `given_id`, `is_today`, and a geometry in the flight's CRS or none.
    may_choose_crop: the user's own settings leave it open whether trees or a field are to be mapped.
    """

    labels: gpd.GeoDataFrame
    may_choose_crop: bool

    @classmethod
    def of(cls, sources: FieldSources, grid: Grid, may_choose_crop: bool) -> "LabelledGround":
        edits = [layer for state in sources.states for layer in state.edited.values()]
        new = [layer for layer in (sources.scouting, sources.by_eye, *edits) if layer is not None]
        layers = [layer.assign(is_today=True) for layer in new]
        for state in sources.states:
            rows = state.labels
            # What has been taken out of this flight's file since its last run must not count.
            if state is sources.replaced and state is not sources.previous:
                rows = rows[(rows["kind"] != Kind.FILE) | (rows["given_in"] != state.flight.key)]
            places = gpd.GeoSeries.from_xy(rows["lon"], rows["lat"], crs=LONLAT).where(rows["lon"].notna())
            is_today = state is not sources.previous and rows["flight"] == state.flight.key
            layers.append(gpd.GeoDataFrame(rows[["label", "given_id"]].assign(is_today=is_today), geometry=places))
        none = gpd.GeoDataFrame({"label": [], "given_id": [], "is_today": np.empty(0, bool)}, geometry=[], crs=LONLAT)
        labels = pd.concat([layer[none.columns] for layer in layers if len(layer)] or [none], ignore_index=True)
        return cls(labels[~labels["label"].isin(["", *NO_PLANT, *UNSURE])].to_crs(grid.crs), may_choose_crop)

    @property
    def points(self) -> np.ndarray:
        return shapely.centroid(self.labels.geometry.dropna().to_numpy())

    @property
    def has_today(self) -> bool:
        return bool(self.labels["is_today"].any())

    def of_cells(self, names: pd.Series, shapes: np.ndarray) -> np.ndarray:
        """Which of these cells hold a label."""
        is_labelled = names.isin(self.labels["given_id"]).to_numpy(copy=True)
        if len(self.labels):
            is_labelled[shapely.STRtree(shapes).query(self.labels.geometry.make_valid(), "intersects")[1]] = True
        return is_labelled
