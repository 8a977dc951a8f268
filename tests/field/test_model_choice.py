"""Light is not disease, and the newest labels judge the model. Sick plants here have 15 % less near infrared."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from field_tables import (
    APRIL,
    FIRST,
    FIRST_KEYS,
    GRID,
    MARCH,
    MAY,
    SECOND,
    SECOND_KEYS,
    april,
    as_flight,
    is_sick,
    march,
    update,
)
from lattices import two_flights

from survey.core.bands import RGB
from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.features.looks import LOOK_COUNT
from survey.field.corrections.apply import Corrector
from survey.field.labels.table import label_rows
from survey.field.store import CARRIED_MODEL_NAME, KeptModel, load_field, save_field
from survey.field.update import FieldInputs, update_field
from survey.flight.field_files.label_files import read_labels
from survey.models.model import Model

GROUND = {"blue": 0.08, "green": 0.13, "red": 0.15, "nir": 0.3}
SICK_IN_APRIL = is_sick(SECOND_KEYS)


def relit(flight, gain=1.0, is_ground_seen=True):
    """`gain` is for each of the five bands, or for each plant and band."""
    gain = np.broadcast_to(gain, flight.units.spectra.shape)
    ground = dict(zip(GROUND, np.median(gain, axis=0)[[0, 1, 2, 4]] * list(GROUND.values()), strict=True))
    spectra = (flight.units.spectra * gain).astype(np.float32)
    return replace(flight, units=replace(flight.units, spectra=spectra, open_ground=ground if is_ground_seen else None))


def labelled(survey, sick, rows=slice(80)):
    return pd.DataFrame({"plant_id": survey.plants["plant_id"], "label": np.where(sick, "infected", "healthy")})[rows]


def flagged(survey):
    return survey.plants["model_probability"].to_numpy() >= 0.5


def field_with(labels, **settings):
    inputs = FieldInputs(scouting=read_labels(labels, GRID))
    flight = relit(march())
    return update_field(flight, inputs, Corrector(flight.facts), Settings(**settings), "run", Notes())[0]


@pytest.fixture(scope="module")
def field(truth):
    return field_with(truth[:80])


@pytest.fixture(scope="module")
def plain_lda_field(truth):
    """With a model as the first release wrote them."""
    state = field_with(truth[:80], recipe="lda")
    model = state.models[0].model
    older = Model(model.description.model_copy(update={"baseline": None}), model.graphs)
    return replace(state, models=(replace(state.models[0], model=older),))


def test_auto_compares_the_plants_of_a_flight_with_their_neighbours(field):
    assert field.models[0].model.recipe == "neighbours"


@pytest.mark.parametrize("gain", [(1, 1, 1, 1, 0.88), (1, 1, 1, 1, 1.12), (0.92, 1, 1.08, 1, 1), 0.4])
def test_a_change_of_light_moves_nothing(field, gain):
    _, survey = update(relit(april(), gain), previous=field)
    assert list(flagged(survey)) == list(SICK_IN_APRIL)
    assert survey.doubt is None and survey.prescriptions


@pytest.mark.parametrize("gain", [0.88, 1.12])
def test_drift_does_not_move_a_model_that_reads_spectra_as_they_are(plain_lda_field, gain):
    _, survey = update(relit(april(), (1, 1, 1, 1, gain)), previous=plain_lda_field)
    assert list(flagged(survey)) == list(SICK_IN_APRIL)


def test_drift_across_a_flight_moves_nothing(field):
    east_m = SECOND.xy_m[:, 0]
    gain = np.ones((len(east_m), 5))
    gain[:, -1] = np.interp(east_m, (east_m.min(), east_m.max()), (0.92, 1.08))
    assert (flagged(update(relit(april(), gain), previous=field)[1]) == SICK_IN_APRIL).mean() > 0.98


@pytest.mark.parametrize("share", [0.5, 0.8])
def test_a_sick_patch_is_found_to_its_middle(field, share):
    distances_m = np.hypot(*(SECOND.xy_m - SECOND.xy_m.mean(0)).T)
    sick = distances_m < np.quantile(distances_m, share)
    assert list(flagged(update(relit(as_flight(SECOND, APRIL, sick)), previous=field)[1])) == list(sick)


@pytest.mark.parametrize("is_lush", [SECOND_KEYS % 8 == 1, SECOND.xy_m[:, 0] < np.quantile(SECOND.xy_m[:, 0], 0.15)])
def test_a_few_lush_plants_do_not_make_the_rest_look_sick(field, is_lush):
    gain = np.where((is_lush & ~SICK_IN_APRIL)[:, None], (1, 1, 1, 1, 1.15), 1)
    assert (flagged(update(relit(april(), gain), previous=field)[1]) == SICK_IN_APRIL).mean() > 0.95


@pytest.mark.parametrize("is_disease", [False, True])
def test_half_a_large_field_that_changed_alike_is_doubted_until_labels_settle_it(field, is_disease):
    (stand, keys), _ = two_flights(side=30)
    is_west = stand.xy_m[:, 0] < np.median(stand.xy_m[:, 0])
    sick = is_sick(keys) | (is_west & is_disease)
    flight = relit(as_flight(stand, APRIL, sick), np.where(is_west[:, None] & (not is_disease), (1, 1, 1, 1, 0.85), 1))
    given = KeptModel(CARRIED_MODEL_NAME, field.models[0].model)
    _, doubted = update(flight, model=given)
    is_visited = (doubted.plants["scout_reason"] == "typical").to_numpy()
    assert "part of the field" in doubted.remarks[0] and not doubted.prescriptions and is_west[is_visited].all()
    assert (flagged(doubted) == sick).mean() > 0.85
    _, settled = update(flight, labelled(doubted, sick, is_visited), model=given)
    assert settled.doubt is None and (flagged(settled) == sick).mean() > 0.85


def test_a_field_that_all_sickened_is_doubted_until_labels_settle_it(field):
    flight = relit(as_flight(SECOND, APRIL, True))
    _, doubted = update(flight, previous=field)
    assert "epidemic" in doubted.remarks[0] and not doubted.prescriptions
    assert doubted.totals["incidence_high"] > 0.65
    visits = doubted.walking_list.query("reason == 'typical'")
    assert len(visits) == 20

    state, settled = update(flight, visits[["plant_id"]].assign(label="infected"), previous=field)
    assert settled.doubt is None and flagged(settled).all() and settled.prescriptions

    # Those labels looked like their neighbours, and must not teach the next model that the ordinary are sick.
    may = relit(as_flight(FIRST, MAY, is_sick(FIRST_KEYS)))
    _, later = update(
        may, labelled(update(may, previous=state)[1], is_sick(FIRST_KEYS), slice(100, 130)), previous=state
    )
    assert later.is_trained and list(flagged(later)) == list(is_sick(FIRST_KEYS))


def test_a_rarer_and_plainer_disease_does_not_hide_an_epidemic_of_the_commoner(truth):
    is_rusty = FIRST_KEYS % 12 == 1
    flight = relit(march(), np.where(is_rusty[:, None], (1, 1.5, 2.5, 1.2, 1), 1))
    state, survey = update(flight, truth.assign(label=truth["label"].mask(is_rusty, "rust")))
    assert len(survey.model.disease_classes) == 2
    assert update(relit(as_flight(SECOND, APRIL, True)), previous=state)[1].doubt is not None


def test_a_doubt_lasts_to_the_next_flight_also_with_a_model_that_knows_no_healthy_look(field, tmp_path):
    model = field.models[0].model
    baseline = model.baseline.model_copy(update={"flights": []})
    given = KeptModel(
        CARRIED_MODEL_NAME, Model(model.description.model_copy(update={"baseline": baseline}), model.graphs)
    )
    save_field(update(relit(as_flight(SECOND, APRIL, True)), previous=field, model=given)[0], tmp_path)
    for flight, is_doubted in ((as_flight(FIRST, MAY, True), True), (as_flight(FIRST, MAY), False)):
        assert (update(relit(flight), previous=load_field(tmp_path), model=given)[1].doubt is not None) == is_doubted


def test_drift_under_a_closed_canopy_keeps_its_map_but_is_doubted_until_labels_settle_it(field):
    flight = relit(april(), (1, 1, 1, 1, 0.88), is_ground_seen=False)
    _, doubted = update(flight, previous=field)
    assert list(flagged(doubted)) == list(SICK_IN_APRIL)
    assert doubted.doubt is not None and not doubted.prescriptions
    is_visited = doubted.plants["scout_reason"] == "typical"
    _, settled = update(flight, labelled(doubted, SICK_IN_APRIL, is_visited), previous=field)
    assert settled.doubt is None and settled.prescriptions
    assert list(flagged(settled)) == list(SICK_IN_APRIL)


def test_a_model_that_flags_the_plants_found_healthy_maps_nothing(field):
    flight = relit(april())
    labels = labelled(update(flight, previous=field)[1], False, SICK_IN_APRIL)
    for given in (None, KeptModel(CARRIED_MODEL_NAME, field.models[0].model)):
        _, survey = update(flight, labels, previous=field, model=given)
        assert survey.model is not field.models[0].model
        assert not any(plan.treated_plants for plan in survey.prescriptions)
    assert f"flags {len(labels)} of the {len(labels)} plants" in survey.remarks[0]


def test_a_model_whose_every_sure_case_was_found_healthy_treats_nothing(field):
    flight = relit(april())
    labels = labelled(update(flight, previous=field)[1], False)
    _, survey = update(flight, labels, previous=field, model=KeptModel(CARRIED_MODEL_NAME, field.models[0].model))
    assert SICK_IN_APRIL[:80].mean() < 0.5 and not survey.prescriptions


def test_a_first_flight_whose_best_plants_look_like_the_sick_of_training_is_doubted(truth):
    def with_size(flight, is_small):
        diameter_m = np.where(is_small, 2.5, 4) + np.sin(np.arange(len(flight.units))) / 9
        table = flight.units.table.assign(diameter_m=diameter_m).rename(columns={"ndvi": "ngrdi"})
        spectra, looks = flight.units.spectra[:, :3], np.ones((len(table), LOOK_COUNT))
        return replace(flight, units=replace(flight.units, table=table, spectra=spectra, bands=RGB, looks=looks))

    model = update(with_size(march(), is_sick(FIRST_KEYS)), truth)[1].model
    for is_small, is_doubted in ((SICK_IN_APRIL, False), (True, True)):
        _, survey = update(with_size(april(), is_small), model=KeptModel(CARRIED_MODEL_NAME, model))
        assert ("Even the best plants" in "".join(survey.warnings)) == is_doubted
        assert bool(survey.prescriptions) != is_doubted


def test_the_last_model_gives_way_when_the_disease_shows_otherwise(field):
    sick = SECOND_KEYS % 4 == 1
    gain = np.where(sick[:, None], (1, 1, 0.75, 1, 1), 1)
    flight = relit(as_flight(SECOND, APRIL), gain)
    _, unlabelled = update(flight, previous=field)
    _, survey = update(flight, labelled(unlabelled, sick), previous=field)
    assert not flagged(unlabelled).any()
    assert survey.is_trained and (flagged(survey) == sick).mean() > 0.97


def test_shuffled_labels_train_no_model(truth):
    shuffled = truth.assign(label=np.random.default_rng(0).permutation(truth["label"]))
    assert update(march(), shuffled)[1].model is None


def test_auto_takes_the_anomaly_where_nothing_that_it_learns_ranks_as_well(truth):
    flight = as_flight(FIRST, MARCH)
    anomaly = np.where(is_sick(FIRST_KEYS), 2.6, 2.4)
    flight = replace(flight, units=replace(flight.units, table=flight.units.table.assign(anomaly=anomaly)))
    assert list(flagged(update(flight, truth[:40])[1])) == list(is_sick(FIRST_KEYS))


def test_older_labels_of_which_the_first_format_kept_only_spectra_still_train(field):
    state, _ = update(relit(april()), previous=field)
    bare = replace(state, models=(), labels=state.labels.assign(standing=label_rows(len(state.labels))["standing"]))
    _, survey = update(relit(as_flight(FIRST, MAY, is_sick(FIRST_KEYS)), (1, 1, 1, 1, 1.12)), previous=bare)
    assert survey.is_trained and list(flagged(survey)) == list(is_sick(FIRST_KEYS))


def test_a_model_of_the_spectrum_judges_lone_spectra_and_one_of_looks_refuses_them(field, truth):
    spectra, wavelengths_nm = march().units.spectra, march().units.bands.wavelengths_nm
    verdicts = field.models[0].model.predict(spectra, wavelengths_nm)
    assert list(verdicts["class"]) == list(truth["label"])
    of_looks = field_with(truth, recipe="neighbours", classifier="kernel").models[0].model
    with pytest.raises(InputError, match="not a flight"):
        of_looks.predict(spectra, wavelengths_nm)
