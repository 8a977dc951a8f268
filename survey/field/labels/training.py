"""Turns a field's labels into training samples.

A label describes a plant on the day of the visit, so it trains on the pixels of its own flight.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from survey.core.sample import MIDDLE, Sample
from survey.core.settings import LabelSettings
from survey.core.severity import SEVERITY, severity_label
from survey.features.spectra import brightness
from survey.field.identity.change import SAME
from survey.field.identity.history import Recognised
from survey.field.identity.ids import lottery_numbers
from survey.field.labels.standings import standings_for_training
from survey.field.labels.table import Problem, how_seen, is_used
from survey.field.labels.words import is_healthy
from survey.field.scouting import are_all_picked, visit_weights
from survey.field.store import FlightFacts
from survey.field.this_flight import ThisFlight
from survey.models.fit import Dataset, needs_only_means
from survey.models.target import MIN_CLASS_SIZE
from survey.models.validation.ground_groups import ground_blocks

MAX_STAND_IN_DAYS = 45
MAX_PLANTS_A_CLASS, MAX_PICTURES_A_CLASS = 3000, 1500


def with_pixel_source(reviewed: pd.DataFrame, facts: FlightFacts, plants: Recognised, recipe: str) -> pd.DataFrame:
    """Adds `plant`, the row in this flight, and `is_stored`: whether an earlier flight's spectrum is the sample.

    No pixels are kept from earlier flights. Where a recipe needs them, or the camera has changed, this flight's
    pixels stand in for a recent label of a plant that has not changed.
    """
    plant = plants.rows_of(reviewed["plant_id"])
    reads_means = needs_only_means(recipe)
    is_here = (reviewed["flight"] == facts.key) & (plant >= 0)
    is_stored = ~is_here & (reviewed["sensor"] == facts.sensor) & (reviewed["spectrum"].map(len) > 0) & reads_means
    # An output folder can be reused for another field, which its typed labels say nothing about.
    is_stored &= ~reviewed["typed_in_output"] | (plant >= 0)
    age = pd.Timestamp(facts.date or "NaT") - pd.to_datetime(reviewed["date"])
    is_latest = ~reviewed["plant_id"].where(is_used(reviewed)).duplicated(keep="last")
    is_unchanged = np.append(plants.change, "")[plant] == SAME
    can_stand_in = is_latest & is_unchanged & ~(age.dt.days > MAX_STAND_IN_DAYS)
    is_unusable = is_used(reviewed) & ~(is_here | is_stored | can_stand_in)
    problem = reviewed["problem"].mask(is_unusable, Problem.NO_PIXELS)
    return reviewed.assign(plant=plant, is_stored=is_stored, problem=problem)


def training_rows(sourced: pd.DataFrame, flight: ThisFlight, means_only: bool) -> pd.DataFrame:
    """The labels to learn from, with their place `x_m`, `y_m` and their `weight`."""
    units = flight.units
    rows = sourced[is_used(sourced)]
    weights = _weights(rows, len(units))
    # A polygon can label a whole estate, and a model learns nothing from the hundred thousandth plant.
    most = MAX_PLANTS_A_CLASS if means_only else MAX_PICTURES_A_CLASS
    lottery = pd.Series(lottery_numbers(rows["plant_id"].to_numpy(), ""), rows.index).groupby(rows["class"])
    is_drawn = (lottery.rank(method="first") <= most).to_numpy()
    weights = weights * np.maximum(lottery.transform("size").to_numpy() / most, 1)
    xy_m = units.grid.lonlat_to_ground_m(rows["lon"], rows["lat"])
    plant = rows["plant"].to_numpy()
    xy_m[plant >= 0] = flight.stand.xy_m[plant[plant >= 0]]
    # By place, so that the order of the user's rows changes nothing.
    order = np.lexsort(xy_m.round(3).T)
    return rows.assign(x_m=xy_m[:, 0], y_m=xy_m[:, 1], weight=weights).iloc[order[is_drawn[order]]]


def training_dataset(
    rows: pd.DataFrame, flight: ThisFlight, settings: LabelSettings, source: str, means_only: bool
) -> Dataset:
    """A sample for each of `training_rows`."""
    xy_m, standings = rows[["x_m", "y_m"]].to_numpy(), standings_for_training(rows, flight, settings)
    samples = zip(_samples(rows, flight, means_only), standings, strict=True)
    blocks = np.append(flight.units.table["block"].to_numpy(object), "")[rows["plant"]]
    columns = {"block": list(blocks), "date": list(rows["date"]), "seen": how_seen(rows).tolist()}
    scores = rows[SEVERITY]
    return Dataset(
        samples=[replace(sample, standing=standing) for sample, standing in samples],
        labels=_class_names(rows["class"], settings) if scores.isna().any() else list(map(severity_label, scores)),
        groups=[f"ground {number}" for number in ground_blocks(xy_m, rows["plant_id"].to_numpy())],
        columns={name: values for name, values in columns.items() if 1 < len(set(values)) <= 30},
        weights=rows["weight"].to_numpy(),
        source=source,
        lonlat=rows[["lon", "lat"]].to_numpy(float),
        has_areas=not flight.units.are_plants,
        seen=how_seen(rows).tolist(),
        are_plots=_are_plots_in_one_light(rows, flight),
        is_presumed=rows["is_presumed"].to_numpy(bool),
        healthy_patterns=_healthy_patterns(rows, flight, settings),
        vividness=() if rows["is_stored"].all() or not (own := flight.appearance.vividness) else (own,),
    )


def _healthy_patterns(rows: pd.DataFrame, flight: ThisFlight, settings: LabelSettings) -> tuple[np.ndarray, ...]:
    plants = rows["plant"][is_healthy(rows["class"], settings) & ~rows["is_stored"]].to_numpy()
    if len(plants) < MIN_CLASS_SIZE or not flight.appearance.has_looks:
        return ()
    return (flight.appearance.usual_pattern(plants),)


def _are_plots_in_one_light(rows: pd.DataFrame, flight: ThisFlight) -> bool:
    """Whether the labels are of this flight's plots, and those are about as bright as the others."""
    if flight.units.unit != "plot" or rows["is_stored"].any():
        return False
    levels = brightness(flight.units.spectra)
    dark, bright = np.quantile(levels[rows["plant"]], (0.25, 0.75))
    return bool(dark <= np.median(levels) <= bright)


def _class_names(labels: pd.Series, settings: LabelSettings) -> list[str]:
    """A seldom-used name for healthy joins the commonest."""
    counts = labels[is_healthy(labels, settings)].value_counts()
    return labels.replace({name: counts.idxmax() for name in counts.index[counts < MIN_CLASS_SIZE]}).tolist()


def _weights(rows: pd.DataFrame, plant_count: int) -> np.ndarray:
    """Within each flight, undoes the walking list's preference for suspects. Flights count by their visits."""
    weights = pd.Series(1.0, rows.index)
    for _, visits in rows.groupby("flight"):
        reasons = visits["reason"].to_numpy(object)
        if (stands_for := visit_weights(reasons, plant_count)) is not None:
            weights[visits.index] = stands_for / stands_for.mean()
        elif are_all_picked(reasons):
            # Each stands for itself, as it would beside random stops.
            weights[visits.index] = len(visits) / max(plant_count, len(visits))
    return weights.to_numpy()


def _samples(rows: pd.DataFrame, flight: ThisFlight, means_only: bool) -> list[Sample]:
    units = flight.units
    if not means_only and not rows["is_stored"].any():
        crowns = flight.pixels.samples(rows["plant"].to_numpy())
        return [replace(crown, name=name) for crown, name in zip(crowns, rows["plant_id"], strict=True)]
    # All as lone spectra, or a recipe could tell the flights apart by whether they have pixels.
    spectra = [
        stored if is_stored else units.spectra[plant].astype(np.float32)
        for stored, is_stored, plant in zip(rows["spectrum"], rows["is_stored"], rows["plant"], strict=True)
    ]
    names = rows["plant_id"] + " " + rows["date"] if rows["is_stored"].any() else rows["plant_id"]
    lone_pixel = partial(
        Sample,
        mask=np.ones((1, 1), bool),
        bands=units.bands,
        pixel_size_m=units.pixel_size_m,
        zones=np.full((1, 1), MIDDLE, np.uint8),
        outdoors=True,
    )
    return [
        lone_pixel(spectrum[None, None], mean_spectrum=spectrum, name=name, seed=seed)
        for seed, (spectrum, name) in enumerate(zip(spectra, names, strict=True))
    ]
