"""A field's labels as one run sees them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.settings import LabelSettings, Settings
from survey.core.severity import SEVERITY
from survey.field.identity.history import Recognised
from survey.field.inheritance import FieldSources
from survey.field.labels import review, words
from survey.field.labels.collect import LabelCollector
from survey.field.labels.stand_ins import with_stand_ins
from survey.field.labels.standings import measured_standings
from survey.field.labels.table import Kind, Problem, how_seen, is_used, rows_among
from survey.field.labels.training import training_dataset, training_rows, with_pixel_source
from survey.field.scouting import FOR_LOOKING_SICK, MIN_RANDOM_VISITS, are_all_picked, scouted_incidence
from survey.field.this_flight import ThisFlight
from survey.models.fit import Dataset

# These labels are still what is known of their plants, although no model learns from most.
_STANDING = (Problem.NONE, Problem.RARE, Problem.NO_PIXELS, Problem.TOO_OLD, Problem.NOT_A_PLANT, Problem.NO_SCORE)
_MOSTLY, _FEW_LABELS = 0.7, 10
_SAYS_NOTHING = (Problem.IGNORED, Problem.UNSURE)


@dataclass(frozen=True, eq=False)
class FieldLabels:
    """`collected` is what is stored. `reviewed` is the same rows with every problem, and their row as `plant`."""

    flight: ThisFlight
    plant_ids: np.ndarray
    sources: FieldSources
    settings: LabelSettings
    collected: pd.DataFrame
    reviewed: pd.DataFrame
    walking_lists: pd.DataFrame
    warnings: list[str]

    def with_diseases_named(self, of_model: Collection[str]) -> FieldLabels:
        """As a run needs them: `settings` then names every disease. `of_model` are those that its models map."""
        counts = review.plants_by_class(self.reviewed)
        words.refuse_unclear_words(counts, self.settings, self.sources.scouting_source, of_model)
        diseases = words.disease_names(counts, self.settings, of_model)
        return replace(self, settings=self.settings.model_copy(update={"disease": diseases}))

    @cached_property
    def shortfall(self) -> str | None:
        return review.shortfall(self.reviewed, self.settings)

    @cached_property
    def are_scores(self) -> bool:
        """Whether the labels that count are severity scores. Classes and scores never count together."""
        return bool((self.reviewed[SEVERITY].notna() & is_used(self.reviewed)).any())

    @property
    def has_new(self) -> bool:
        return bool((self.is_new & is_used(self.reviewed)).any())

    @cached_property
    def incidence(self) -> dict[str, float] | None:
        visits = self.reviewed[self._is_this_flight & self.reviewed["problem"].isin([Problem.NONE, Problem.RARE])]
        is_diseased = visits["class"].isin(words.named(self.settings.disease)).to_numpy()
        # A rare word may be a disease that nobody has named, and the field would look clean.
        if self.shortfall and not is_diseased.any():
            return None
        return scouted_incidence(is_diseased, visits["reason"].to_numpy(object), len(self.flight.units))

    def columns(self) -> dict[str, np.ndarray]:
        """Each plant's latest label, its date and how the plant was seen, or empty text."""
        rows = self.reviewed[self.reviewed["plant"] >= 0]
        ranked = [rows[rows["problem"].isin(problems)] for problems in (_SAYS_NOTHING, _STANDING)]
        latest = pd.concat(ranked).drop_duplicates("plant", keep="last")
        label, date, seen = np.full((3, len(self.flight.units)), "", object)
        label[latest["plant"]] = latest["label"]
        date[latest["plant"]] = latest["date"]
        seen[latest["plant"]] = how_seen(latest)
        return {"label": label, "label_date": date, "label_seen": seen}

    def visited(self) -> np.ndarray:
        """Whether each plant has a label on foot for this flight."""
        says_something = self.reviewed["problem"].isin([Problem.NONE, Problem.RARE, Problem.NOT_A_PLANT])
        return self._has_today(says_something & ~self._is_by_eye)

    def looked_at(self) -> np.ndarray:
        """Whether each plant has a label by eye for this flight, if only `unsure`."""
        return self._has_today(self._is_by_eye)

    def of_today(self, reasons: Collection[str] | None = None, on_foot: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The plants that this flight's labels call healthy or diseased, and which of them are diseased."""
        is_visit = self._is_this_flight & self.reviewed["problem"].isin([Problem.NONE, Problem.RARE])
        if on_foot:
            is_visit &= ~self._is_by_eye
        if reasons is not None:
            is_visit &= self.reviewed["reason"].isin(reasons)
        rows = self.reviewed[is_visit & (self.reviewed["plant"] >= 0)]
        is_diseased = rows["class"].isin(words.named(self.settings.disease)).to_numpy()
        is_either = is_diseased | words.is_healthy(rows["class"], self.settings).to_numpy()
        return rows["plant"].to_numpy()[is_either], is_diseased[is_either]

    def fair_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """As `of_today`, without the plants that were picked for looking sick."""
        return self.of_today(set(self.reviewed["reason"]) - set(FOR_LOOKING_SICK))

    def dataset(self, keep_rare: bool = False, means_only: bool = False, is_for_testing: bool = False) -> Dataset:
        rows = self.training_rows(keep_rare, means_only, is_for_testing)
        return training_dataset(rows, self.flight, self.settings, self.sources.scouting_source, means_only)

    def training_rows(
        self, keep_rare: bool = False, means_only: bool = False, is_for_testing: bool = False
    ) -> pd.DataFrame:
        """The rows of `reviewed` that make up the dataset, in its order, with any stand-ins for skipped stops."""
        rows, source = self.reviewed.assign(is_presumed=False), self.sources.scouting_source
        if keep_rare:
            is_rare = (rows["problem"] == Problem.RARE) & (rows["plant"] >= 0)
            rows = rows.assign(problem=rows["problem"].mask(is_rare, Problem.NONE))
        if not is_used(rows).any():
            reasons = " ".join([*self.warnings, *review.left_out_notes(rows)]) or "Fill in `label`."
            raise InputError(source, "none of its labels can be tied to a plant", reasons)
        if not is_for_testing:
            rows = with_stand_ins(rows, self.flight, self.plant_ids, self.settings)
        return training_rows(rows, self.flight, means_only)

    def advice(self, is_training: bool) -> list[str]:
        current = self.reviewed[self.is_new | self._is_this_flight]
        advice = review.left_out_notes(current)
        if len(current) and not is_training:
            advice.append("A model was given, so the labels train nothing in this run.")
        elif len(current) and self.shortfall and not self.are_scores:
            advice.insert(0, self.shortfall)
        is_off_plants = current["problem"] == Problem.NO_PLANT_IN_REACH
        if self.flight.units.are_plants and is_off_plants.sum() > max(_MOSTLY * len(current), _FEW_LABELS):
            advice.append("If the labels are of a field crop beside these plants, give --unit cell.")
        rare = set(current.loc[current["problem"] == Problem.RARE, "class"])
        if unknown := sorted(rare - {*words.named(self.settings.healthy), *words.named(self.settings.disease)}):
            advice.append(
                f"Plants labelled {listed([repr(name) for name in unknown])} are not counted as diseased. "
                "If that is a disease, add it to `disease` under [labels] in flight.toml."
            )
        is_mostly_suspects = are_all_picked(current.loc[is_used(current), "reason"].to_numpy(object))
        if self.incidence:
            basis, draws = ("labels", "plants") if self.looked_at().any() else ("visits", "stops")
            advice.append(
                "From the {basis} alone, {estimate:.0%} of the plants are diseased (95% limits {low:.0%} to "
                "{high:.0%}; {random_visits} random {draws}).".format(basis=basis, draws=draws, **self.incidence)
            )
        elif is_training and not self.shortfall and is_mostly_suspects:
            advice.append(
                f"Fewer than {MIN_RANDOM_VISITS} of the stops marked `random` have a label, so nothing shows "
                "how many ordinary-looking plants are sick, and the count may be too low. Visit the random stops too."
            )
        return advice

    def counts(self) -> dict[str, Any]:
        rows = self.reviewed[self.reviewed["label"] != ""]
        used = rows.loc[is_used(rows), "class"]
        counts: dict[str, Any] = {
            "labels": len(rows),
            "labels_used": len(used),
            "labels_left_out": len(rows) - len(used),
        }
        if self._is_by_eye.any():
            counts["labels_by_eye"] = int((self._is_by_eye & is_used(self.reviewed)).sum())
        if len(used):
            counts["labels_by_class"] = used.value_counts().sort_index().to_dict()
        if self.incidence:
            counts["scouted_incidence"] = self.incidence
        return counts

    def log(self) -> pd.DataFrame | None:
        """Each label as the user is shown it; None where the field has never had one."""
        if self.reviewed.empty:
            return None
        rows = self.reviewed[self.reviewed["label"] != ""]
        return rows[["plant_id", "label", "date", "reason", "source", "given_id"]].assign(
            flight=rows["flight"].map(self.sources.flight_names(self.flight.facts)),
            lon=rows["lon"].round(8),
            lat=rows["lat"].round(8),
            used=is_used(rows),
            left_out_because=rows["problem"],
            seen=how_seen(rows),
        )

    def walking_lists_with(self, stops: pd.DataFrame) -> pd.DataFrame:
        """The field's walking lists, with this run's."""
        rows = stops[["plant_id", "reason"]].assign(given_id=stops["plant_id"], sheet=self.flight.facts.imagery)
        return pd.concat([self.walking_lists, rows]).drop_duplicates(["given_id", "sheet"], keep="last")

    @cached_property
    def is_new(self) -> np.ndarray:
        """The rows that the previous run did not have."""
        previous, key = self.sources.previous, ["flight", "plant_id", "label"]
        if previous is None:
            return np.ones(len(self.collected), bool)
        is_own = (self.collected["given_in"] == self.flight.facts.key).to_numpy()
        return is_own | ~rows_among(self.collected[key], previous.labels[key])

    @property
    def _is_this_flight(self) -> pd.Series:
        return self.reviewed["flight"] == self.flight.facts.key

    @property
    def _is_by_eye(self) -> pd.Series:
        return self.reviewed["kind"] == Kind.EYE

    def _has_today(self, is_chosen: pd.Series) -> np.ndarray:
        return np.isin(np.arange(len(self.flight.units)), self.reviewed.loc[self._is_this_flight & is_chosen, "plant"])


def gather_labels(
    flight: ThisFlight, plants: Recognised, sources: FieldSources, settings: Settings, notes: Notes
) -> FieldLabels:
    collector = LabelCollector(flight, plants, sources, settings.labels, Notes())
    collected = collector.collect()
    notes.include(collector.notes)
    reviewed = review.review(collected, settings.labels)
    reviewed = with_pixel_source(reviewed, flight.facts, plants, settings.recipe)
    standings = measured_standings(reviewed, flight, sources, settings.labels)
    collected, reviewed = collected.assign(standing=standings), reviewed.assign(standing=standings)
    reviewed = review.without_rare(reviewed, settings.labels)
    warnings = collector.notes.problems
    return FieldLabels(
        flight, plants.ids, sources, settings.labels, collected, reviewed, collector.walking_lists, warnings
    )
