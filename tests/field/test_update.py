"""The rules of a field's record, on small tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from field_tables import (
    APRIL,
    FIRST,
    FIRST_KEYS,
    MARCH,
    MAY,
    SECOND_KEYS,
    april,
    as_flight,
    ids_by_key,
    is_sick,
    march,
    shown,
    typed_into,
    update,
)
from lattices import two_flights

from survey.core.errors import InputError, OtherFieldError
from survey.field.labels.table import Problem
from survey.field.store import CARRIED_MODEL_NAME, MODEL_NAME, KeptModel, load_field, save_field


def test_a_first_flight_has_ids_and_a_walking_list_but_no_model_or_change(blank):
    state, survey = blank
    assert survey.plants["plant_id"].is_unique
    assert survey.model is None and survey.since is None and survey.label_log is None
    assert "change" not in survey.plants and survey.plants["disease_probability"].isna().all()
    assert list(state.walking_lists["plant_id"]) == list(survey.walking_list["plant_id"])
    assert survey.counts["to_scout"] == 60


def test_labels_train_a_model_that_finds_the_unvisited_sick(trained):
    state, survey = trained
    assert survey.is_trained and state.models[0].name == MODEL_NAME
    assert list(survey.plants["disease_probability"] > 0.5) == list(is_sick(FIRST_KEYS))
    assert not survey.walking_list["plant_id"].isin(shown(survey)).any()
    assert survey.totals["incidence_low"] <= is_sick(FIRST_KEYS).mean() <= survey.totals["incidence_high"]


def test_the_next_flight_keeps_ids_labels_and_model_and_finds_the_newly_sick(trained):
    state, before = trained
    newly_sick = [key for key in np.intersect1d(FIRST_KEYS, SECOND_KEYS) if key % 20 == 1]
    _, survey = update(april(newly_sick=newly_sick), previous=state)
    then, now = ids_by_key(before, FIRST_KEYS), ids_by_key(survey, SECOND_KEYS)
    both = then.index.intersection(now.index)
    assert now[both].equals(then[both])
    assert shown(survey) == {name: label for name, label in shown(before).items() if name in set(now)}
    assert survey.model is before.model and not survey.is_trained
    change = pd.Series(survey.plants["change"].to_numpy(), SECOND_KEYS)
    assert list(change.index[change == "worse"]) == newly_sick
    assert set(change.index[change == "new"]) == set(now.index) - set(then.index)
    assert set(survey.since.gone["plant_id"]) == set(then) - set(now)


def test_a_plant_that_was_missed_once_gets_its_id_back(blank):
    state, first = blank
    state, second = update(april(), previous=state)
    _, third = update(as_flight(FIRST, MAY), previous=state)
    assert list(third.plants["plant_id"]) == list(first.plants["plant_id"])
    back = third.plants[third.plants["plant_id"].isin(second.since.gone["plant_id"])]
    assert set(back["history"]) == {f"{MARCH} new; {APRIL} gone; {MAY} same"}


def test_another_planting_on_the_same_ground_is_refused(blank):
    _, (other, _) = two_flights(side=14, is_other_field=True)
    with pytest.raises(OtherFieldError, match="can't be recognised"):
        update(as_flight(other, APRIL), previous=blank[0])


@pytest.mark.parametrize(
    ("labels", "dates", "problems"),
    [
        (["healthy", "healthy"], ["", ""], [Problem.REPEATED, Problem.NONE]),
        (["healthy", "infected"], ["", ""], [Problem.CONFLICTING, Problem.CONFLICTING]),
        (["healthy", "infected"], ["2027-03-09", "2027-03-02"], [Problem.NONE, Problem.REPLACED]),
        (["not found", "infected"], ["", ""], [Problem.IGNORED, Problem.NONE]),
        (["helthy"], [""], [Problem.RARE]),
    ],
)
def test_which_of_a_plants_labels_counts(truth, labels, dates, problems):
    extra = pd.DataFrame({"plant_id": truth["plant_id"][100], "label": labels, "date": dates})
    _, survey = update(march(), pd.concat([truth[:80].assign(date=""), extra], ignore_index=True))
    assert list(survey.label_log["left_out_because"]) == [""] * 80 + problems


def test_too_few_labels_train_nothing_and_say_how_many_more(truth):
    few = pd.concat([truth.query("label == 'healthy'")[:20], truth.query("label == 'infected'")[:6]])
    _, survey = update(march(), few)
    assert survey.model is None and len(shown(survey)) == 26
    assert "2 more infected" in survey.remarks[0]


def test_labels_that_all_name_other_plants_are_refused():
    with pytest.raises(InputError, match="none of its 1 labels belongs to this flight"):
        update(march(), {"plant_id": ["P00000000"], "label": ["healthy"]})


@pytest.mark.parametrize("file_name", ["survey.gpkg", "to_scout.csv"])
def test_a_typed_label_outlasts_reruns_and_later_flights(blank, truth, file_name):
    labels = {truth["plant_id"][5]: "dead"}
    state, _ = update(march(), replaced=typed_into(blank[0], file_name, labels))
    state, rerun = update(march(), replaced=state)
    _, later = update(april(), previous=state)
    assert shown(rerun) == shown(later) == labels


def test_a_layer_overrules_the_scouting_file_which_overrules_the_walking_list(trained, truth):
    one, other = truth.query("label == 'healthy'")["plant_id"][:2]
    state = typed_into(trained[0], "survey.gpkg", {one: "infected", other: ""})
    labels = shown(update(march(), truth[:80], replaced=state)[1])
    assert labels[one] == "infected" and other not in labels
    state = typed_into(trained[0], "to_scout.csv", {one: "infected"})
    assert shown(update(march(), truth[:80], replaced=state)[1])[one] == "healthy"


def test_a_corrected_scouting_file_corrects_the_rerun(trained, truth):
    _, survey = update(march(), truth[10:80], replaced=trained[0])
    assert shown(survey).keys() == set(truth["plant_id"][10:80])


def test_a_visit_belongs_to_the_nearer_flight(blank, truth):
    visits = truth[:2].assign(label="healthy", date=["2027-03-05", "2027-03-28"])
    _, survey = update(april(), visits, previous=blank[0])
    assert list(survey.label_log["flight"]) == [f"flight of {MARCH}", f"flight of {APRIL}"]


def test_labels_of_another_camera_stand_in_only_while_they_are_recent(trained):
    without_model = replace(trained[0], models=())
    _, soon = update(april(sensor="another"), previous=without_model)
    _, late = update(april("2027-06-01", sensor="another"), previous=without_model)
    assert soon.is_trained and not late.is_trained
    assert set(late.label_log["left_out_because"]) == {Problem.NO_PIXELS}
    assert shown(late) == shown(soon)


def test_a_model_that_does_not_suit_the_flight_is_handed_on_unused(trained):
    flight = april()
    reversed_bands = replace(flight.units, spectra=flight.units.spectra[:, ::-1])
    state, survey = update(replace(flight, units=reversed_bands), previous=trained[0])
    assert survey.model is None and "can't map" in survey.remarks[0]
    assert state.models[0].name == CARRIED_MODEL_NAME and state.models[0].model is trained[1].model


def test_a_given_model_maps_the_flight_and_the_labels_train_nothing(trained, truth):
    _, survey = update(march(), truth, model=KeptModel(CARRIED_MODEL_NAME, trained[1].model))
    assert survey.model is trained[1].model and not survey.is_trained
    assert any("train nothing" in remark for remark in survey.remarks)


def test_a_saved_field_gives_the_same_next_flight(trained, tmp_path):
    save_field(trained[0], tmp_path)
    _, expected = update(april(), previous=trained[0])
    _, survey = update(april(), previous=load_field(tmp_path))
    pd.testing.assert_frame_equal(survey.plants, expected.plants, check_dtype=False)
    pd.testing.assert_frame_equal(survey.label_log, expected.label_log)


def test_a_later_flight_as_previous_lends_its_ids_but_gives_no_change(trained):
    newly_sick = [key for key in np.intersect1d(FIRST_KEYS, SECOND_KEYS) if key % 20 == 1]
    later = april(newly_sick=newly_sick)
    later_state, later_survey = update(later, model=trained[0].models[0])
    state, survey = update(march(), previous=later_state)
    then, now = ids_by_key(survey, FIRST_KEYS), ids_by_key(later_survey, SECOND_KEYS)
    both = then.index.intersection(now.index)
    assert now[both].equals(then[both])
    assert survey.since is None and "change" not in survey.plants and "worse" not in survey.blocks

    _, again = update(later, previous=state, replaced=later_state)
    assert ids_by_key(again, SECOND_KEYS).equals(now)
    assert list(SECOND_KEYS[again.plants["change"] == "worse"]) == newly_sick


def test_a_flight_between_two_others_keeps_the_history_before_it(trained):
    state, _ = update(april(), previous=update(as_flight(FIRST, MAY), previous=trained[0])[0])
    assert set(state.present_plants["history"]) == {f"{MARCH} new", f"{APRIL} new"}
    assert (state.present_plants["first_seen"] == MARCH).mean() > 0.9
