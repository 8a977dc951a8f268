"""All that a run found: the one input of every map and report."""

import datetime
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from survey.core.notes import Notes, listed, reworded
from survey.core.settings import LabelSettings, TreatmentSettings
from survey.core.severity import SEVERITY
from survey.core.shipped import OIL_PALM_GANODERMA
from survey.core.units import Units
from survey.field.condition import COUNTED, DEAD, YELLOW
from survey.field.identity.change import CHANGES
from survey.field.judging import FieldShift
from survey.field.label_choices import label_choices
from survey.field.labels.current import is_confirmed_by_eye
from survey.field.review.cards import Review
from survey.field.scores import ANOMALY, PROBABILITY, Score
from survey.field.severity.grading import Grading
from survey.field.severity.rates import prescribe_by_severity
from survey.field.totals.blocks import sum_blocks
from survey.field.totals.hot_spots import HotSpot, find_hot_spots
from survey.field.totals.incidence import HeldOutCalls, incidence
from survey.field.totals.progress import BlockHistory
from survey.field.treatment import Prescription, prescribe
from survey.flight.field_files.review_files import BY_EYE, ON_FOOT
from survey.models.model import Model

MAX_HOT_SPOTS = 8


@dataclass(frozen=True, eq=False)
class SinceLastFlight:
    """`gone` has a point for each plant of that flight that is gone or was not flown."""

    date: datetime.date | None
    gone: gpd.GeoDataFrame
    mosaic_shift_m: float


@dataclass(frozen=True, eq=False)
class Survey:
    """Its tables have the columns of docs/reference/outputs.md. What follows from them is worked out on first use.

    units: the plants, with their ids, labels, probabilities and change.
    walking_list, label_log: the rows of to_scout.csv and label_log.csv.
    model: the one that gave the probabilities, and `is_trained` whether this run made it.
    corrections: how many plants the user's corrections `added` and `removed`; empty where the field has none.
    doubt: the whole field has changed as if by disease, so nothing is prescribed.
    odds_shifts: the limits of how far the model's log odds may be off on this flight.
    grading: the severity model's part. `model` is then None.
    history: the blocks' figures on the field's other flights.
    review: what review.html shows.
    """

    name: str
    run_id: str
    date: datetime.date | None
    units: Units
    walking_list: pd.DataFrame
    label_log: pd.DataFrame | None = None
    label_counts: dict[str, Any] = field(default_factory=dict)
    model: Model | None = None
    is_trained: bool = False
    doubt: FieldShift | None = None
    odds_shifts: tuple[float, float] = (0, 0)
    grading: Grading | None = None
    scouts_scores: pd.Series | None = None
    since: SinceLastFlight | None = None
    corrections: dict[str, int] = field(default_factory=dict)
    history: BlockHistory | None = None
    review: Review | None = None
    treatment: TreatmentSettings = field(default_factory=TreatmentSettings)
    label_settings: LabelSettings = field(default_factory=LabelSettings)
    notes: Notes = field(default_factory=Notes)

    @property
    def plants(self) -> pd.DataFrame:
        return self.units.table

    @property
    def scores(self) -> tuple[Score, ...]:
        """The first is the one that the maps show."""
        if self.grading is not None:
            return self.grading.score, ANOMALY
        return (ANOMALY,) if self.model is None else (PROBABILITY, ANOMALY)

    @property
    def any_model(self) -> Model | None:
        """Of disease or of severity."""
        return self.model if self.grading is None else self.grading.model

    @property
    def label_choices(self) -> list[str]:
        diseases = () if self.model is None else self.model.disease_classes
        scale = None if self.grading is None else self.grading.model.scale
        return label_choices(self.units, self.label_settings, diseases, scale)

    @property
    def warnings(self) -> list[str]:
        """Why the whole map may be wrong."""
        doubts = [self.units.doubt]
        doubts += [] if self.grading is None else [self.grading.doubt]
        doubts += [] if self.doubt is None else [self.doubt.message]
        return [*self.notes.alerts, *(reworded(doubt, self.units.unit) for doubt in doubts if doubt)]

    @property
    def learned_from(self) -> str | None:
        """A sentence on how the model's labels were given. None where there is no model, or it does not say."""
        counts = {} if self.any_model is None else self.any_model.validation.get("labels_seen", {})
        parts = [f"{counts[how]:,} given {how}" for how in (ON_FOOT, BY_EYE) if how in counts]
        if not parts:
            return None
        sentence = f"The labels that the model learned from: {' and '.join(parts)}."
        if BY_EYE in counts:
            sentence += " Labels by eye come from the picture, so they miss disease that does not show from above."
        return sentence

    @property
    def remarks(self) -> list[str]:
        """What the user should know or do: the warnings, then the labels and the model."""
        remarks = [text for text in (*self.notes.advice, *self.notes.problems) if text not in self.notes.alerts]
        is_partly_flown = self.blocks["flown_ha"] < 0.95 * self.blocks["area_ha"]
        if self.units.unit == "plot":
            # Those that were not flown at all have a note of their own.
            is_partly_flown &= self.blocks["block"].isin(self.plants["block"])
        if is_partly_flown.any():
            names = listed(self.blocks["block"][is_partly_flown].tolist(), 8)
            remarks.append(f"The imagery doesn't cover all of {names}. Their figures are for the part that it covers.")
        if self.any_model is None and self.units.crop == "palm" and len(self.units) and not self.notes.bars_judging:
            remarks.append(
                f"On a colour mosaic of oil palm, `--model {OIL_PALM_GANODERMA}` maps the visible signs of Ganoderma "
                "without any labels."
            )
        return list(dict.fromkeys([*self.warnings, *(reworded(remark, self.units.unit) for remark in remarks)]))

    @cached_property
    def blocks(self) -> gpd.GeoDataFrame:
        blocks, scores = sum_blocks(self.units, self.held_out_calls, self._changes), self.scouts_scores
        if self.units.unit == "plot" and self.grading is None and scores is not None and len(scores):
            # Early rounds are too healthy to train a model, and still belong to the progress curve.
            by_plot = scores.set_axis(self.plants["block"].to_numpy()[scores.index])
            blocks["mean_severity"] = blocks["block"].map(by_plot).astype(float)
        return blocks

    @cached_property
    def block_history(self) -> pd.DataFrame:
        if self.history is None:
            return pd.DataFrame()
        # Counts that faulty imagery kept at zero would look like a recovery.
        unknown = [YELLOW, DEAD] if self.notes.bars_judging else []
        return self.history.with_blocks(self.blocks.drop(columns=unknown, errors="ignore"))

    @cached_property
    def prescriptions(self) -> list[Prescription]:
        if self.notes.bars_treatment:
            return []
        if self.grading is not None and not self.grading.doubt:
            return prescribe_by_severity(self.units, self.treatment)
        if self.model is None or self.doubt is not None:
            return []
        return prescribe(self.units, self.model.disease_classes, self.treatment)

    @cached_property
    def hot_spots(self) -> list[HotSpot]:
        return find_hot_spots(self.units.xy_m, self.scores[0].is_suspect(self.plants), MAX_HOT_SPOTS)

    @cached_property
    def held_out_calls(self) -> HeldOutCalls | None:
        return None if self.model is None else HeldOutCalls.of(self.model, self.doubt is not None, self.odds_shifts)

    @cached_property
    def totals(self) -> dict[str, float]:
        """For the whole field: the main figures of `blocks`, and the number of `suspects`."""
        flown_ha = self.blocks["flown_ha"].sum()
        canopy_ha = (self.blocks["canopy_cover"] * self.blocks["flown_ha"]).sum()
        totals = {
            "plants": len(self.plants),
            "suspects": int(self.scores[0].is_suspect(self.plants).sum()),
            "confirmed": int(self.plants["confirmed"].sum()),
            "confirmed_by_eye": int(is_confirmed_by_eye(self.plants).sum()),
            "gaps": len(self.units.gaps),
            **self._conditions,
            "flown_ha": flown_ha,
            "plants_per_ha": len(self.plants) / flown_ha if flown_ha else np.nan,
            "canopy_cover": canopy_ha / flown_ha if flown_ha else np.nan,
        }
        if self.grading is not None:
            totals |= {"mean_severity": self.plants[SEVERITY].mean(), "unfamiliar": self.plants["unfamiliar"].sum()}
        if self.held_out_calls is not None:
            one_group = np.zeros(len(self.plants), int)
            totals |= incidence(self.plants, one_group, 1, self.held_out_calls).iloc[0].to_dict()
        return totals

    @cached_property
    def change_counts(self) -> dict[str, int]:
        """Empty on a first flight."""
        if self._changes is None:
            return {}
        counts = self._changes["change"].value_counts()
        return {change: int(counts.get(change, 0)) for change in CHANGES}

    @cached_property
    def counts(self) -> dict[str, Any]:
        """As in run.json."""
        counts: dict[str, Any] = {
            "plants": 0,
            f"{self.units.unit}s": len(self.plants),
            "likely_diseased": None if self.model is None else self.totals["suspects"],
            "confirmed": self.totals["confirmed"],
            "fronds": self.units.frond_count,
            "gaps": len(self.units.gaps),
            **self._conditions,
            "blocks": len(self.blocks),
            "flown_ha": round(float(self.totals["flown_ha"]), 6),
        }
        if not self.units.are_plants:
            counts["canopy_cover"] = round(float(np.nan_to_num(self.totals["canopy_cover"])), 4)
        if self.grading is not None and len(self.plants):
            counts["mean_severity"] = round(float(self.totals["mean_severity"]), 4)
        if self.prescriptions:
            counts["treatment"] = [prescription.summary() for prescription in self.prescriptions]
        if self.corrections:
            counts["corrections"] = self.corrections
        counts |= self.label_counts
        counts["to_scout"] = len(self.walking_list)
        if self.since is not None:
            counts["change"] = self.change_counts
            counts["mosaic_shift_m"] = round(self.since.mosaic_shift_m, 2)
        return counts

    @property
    def _conditions(self) -> dict[str, int]:
        return {condition: int(self.blocks[condition].sum()) for condition in COUNTED if condition in self.blocks}

    @cached_property
    def _changes(self) -> pd.DataFrame | None:
        if self.since is None:
            return None
        return pd.concat([table[["block", "change"]] for table in (self.plants, self.since.gone)])
