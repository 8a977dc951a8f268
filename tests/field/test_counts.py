"""The expected count and its interval, however the labelled plants were chosen. Sickness here shows by degrees."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from field_tables import APRIL, MARCH, as_flight, update
from lattices import two_flights
from scipy.special import expit
from sklearn.metrics import average_precision_score

from survey.field.store import CARRIED_MODEL_NAME, KeptModel
from survey.field.totals.level import plausible_shifts
from survey.models.model import Model

(STAND, _), (LATER, _) = two_flights(side=40, missed=0.01)


def field_of(stand=STAND, date=MARCH, marked_from=2.0):
    """A flight and which of its plants a scout calls sick. A strict scout starts at a milder sign."""
    flight, random = as_flight(stand, date), np.random.default_rng(1)
    sign = random.standard_normal(len(flight.units))
    spectra = flight.units.spectra.copy()
    spectra[:, -1] *= np.exp(-0.05 * sign)
    units = replace(flight.units, spectra=spectra, table=flight.units.table.assign(anomaly=1.6 * sign.clip(0)))
    return replace(flight, units=units), random.random(len(sign)) < expit(4 * (sign - marked_from))


def labels_of(survey, is_sick):
    return pd.DataFrame({"plant_id": survey.plants["plant_id"], "label": np.where(is_sick, "infected", "healthy")})


def sheet_of(survey, is_sick):
    return survey.walking_list[["plant_id", "reason"]].merge(labels_of(survey, is_sick))


def expected(survey):
    return survey.plants["disease_probability"].sum()


@pytest.fixture(scope="module")
def shipped():
    flight, is_sick = field_of(LATER, APRIL)
    model = update(flight, labels_of(update(flight)[1], is_sick))[1].model
    return KeptModel(CARRIED_MODEL_NAME, Model(model.description.model_copy(update={"name": "shipped"}), model.graphs))


def test_the_interval_holds_a_stricter_scouts_count_and_narrows_with_random_labels(shipped):
    flight, is_sick = field_of(marked_from=1.3)
    given = KeptModel(
        CARRIED_MODEL_NAME, Model(shipped.model.description.model_copy(update={"name": None}), shipped.model.graphs)
    )
    _, blind = update(flight, model=given)
    _, checked = update(flight, labels_of(blind, is_sick).sample(300, random_state=0), model=given)
    assert expected(blind) < is_sick.sum() / 2
    for survey in (blind, checked):
        assert survey.totals["incidence_low"] < is_sick.mean() < survey.totals["incidence_high"]
    assert np.ptp(checked.odds_shifts) < np.ptp(blind.odds_shifts) / 3


def test_labels_of_suspects_alone_give_a_model_that_does_not_inflate_the_count():
    flight, is_sick = field_of()
    suspects = sheet_of(update(flight)[1], is_sick).query("reason != 'random'")
    state, survey = update(flight, suspects)
    assert survey.is_trained and expected(survey) == pytest.approx(is_sick.sum(), rel=0.5)
    assert survey.totals["incidence_low"] < is_sick.mean() < survey.totals["incidence_high"]
    # The plants that stood in for the random stops are no labels.
    assert survey.model.validation["samples"] == len(state.labels) == len(suspects)
    assert (survey.plants["judged_by"] == "scout").sum() == len(suspects)


def test_unlucky_random_stops_move_a_refined_count_far_less_than_their_own_estimate(shipped):
    flight, is_sick = field_of()
    sheet = sheet_of(update(flight, model=shipped)[1], is_sick)
    sheet.loc[sheet.index[sheet["reason"] == "random"][:2], "label"] = "infected"
    state, survey = update(flight, sheet, model=shipped)
    by_visits = survey.counts["scouted_incidence"]["estimate"] * len(is_sick)
    assert survey.is_trained and is_sick.sum() < expected(survey) < 0.7 * by_visits
    assert state.models[0].model is survey.model


def test_naming_the_shipped_model_again_leaves_an_unchanged_field_as_it_was(shipped):
    flight, is_sick = field_of()
    state, first = update(flight, sheet_of(update(flight, model=shipped)[1], is_sick), model=shipped)
    _, second = update(field_of(date=APRIL)[0], model=shipped, previous=state)
    assert first.is_trained and not second.is_trained
    assert second.plants["model_probability"].to_numpy() == pytest.approx(first.plants["model_probability"], abs=1e-4)


def test_refining_with_one_sheet_keeps_the_shipped_ranking(shipped):
    flight, is_sick = field_of()
    _, blind = update(flight, model=shipped)
    _, refined = update(flight, sheet_of(blind, is_sick), model=shipped)
    before, after = (average_precision_score(is_sick, one.plants["model_probability"]) for one in (blind, refined))
    assert refined.is_trained and after > before - 0.02


@pytest.mark.parametrize(("healthy_count", "is_trained"), [(4, False), (5, True), (7, True)])
def test_one_sheet_gives_a_model_where_most_of_its_random_stops_are_sick(healthy_count, is_trained):
    flight, is_sick = field_of(marked_from=0)
    sheet = sheet_of(update(flight)[1], is_sick)
    sheet = sheet.drop(sheet.index[sheet["label"] == "healthy"][healthy_count:])
    assert (sheet["label"] == "healthy").sum() == healthy_count
    _, survey = update(flight, sheet)
    assert survey.is_trained == is_trained
    if is_trained:
        assert ((survey.plants["disease_probability"] > 0.5) == is_sick).mean() > 0.75
        assert survey.model.validation["samples"] == len(sheet)


def test_a_field_with_no_healthy_plants_to_spare_is_told_so():
    flight, _ = field_of()
    sheet = labels_of(update(flight)[1], np.arange(len(flight.units)) >= 6).assign(reason="random")
    _, survey = update(flight, sheet)
    assert not survey.is_trained and "Too few plants are healthy" in " ".join(survey.notes.texts)


def test_many_labels_give_the_shift_that_made_them():
    random = np.random.default_rng(0)
    odds = random.normal(-3, 2, 3000)
    low, middle, high = plausible_shifts(expit(odds), random.random(3000) < expit(odds + 1.5))
    assert 1.2 < low < 1.5 < high < 1.8 and low < middle < high


def test_a_plant_as_far_gone_as_the_sickest_of_training_is_not_unfamiliar():
    flight, is_sick = field_of()
    dead, spectra = np.flatnonzero(is_sick)[:2], flight.units.spectra.copy()
    spectra[dead, 2] *= 2
    flight = replace(flight, units=replace(flight.units, spectra=spectra))
    model = update(flight, labels_of(update(flight)[1], is_sick))[1].model
    spectra[0, 0] *= 3
    flight = replace(flight, units=replace(flight.units, spectra=spectra))
    _, survey = update(flight, model=KeptModel(CARRIED_MODEL_NAME, model))
    assert list(np.flatnonzero(survey.plants["unfamiliar"])) == [0]


def test_a_model_that_misses_most_random_stops_maps_nothing_and_the_visits_give_the_count(shipped):
    flight, _ = field_of()
    sheet = sheet_of(update(flight, model=shipped)[1], np.ones(len(flight.units), bool))
    _, survey = update(flight, sheet, model=shipped)
    assert survey.model is None and not survey.prescriptions
    assert "random stops for healthy" in " ".join(survey.notes.texts)
    assert survey.counts["scouted_incidence"]["low"] > 0.8
