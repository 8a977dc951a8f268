from dataclasses import replace

import numpy as np
import pytest
from made_samples import lone_spectra

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import LabelSettings
from survey.models.band_ranking import rank_bands
from survey.models.fit import Dataset, fit
from survey.models.recipes.base import Candidate, Fitted
from survey.models.training_set import Effort, TrainingSet
from survey.models.validation.folds import CrossValidation
from survey.models.validation.probability import calibrate, for_the_middle_flight


def spectra(count=60, bands=20, effect=0.1, **more):
    values = np.random.default_rng(0).normal(0.4, 0.02, (count, bands))
    values[1::2, 3] += effect
    return Dataset(lone_spectra(values), ["healthy", "sick"] * (count // 2), **more)


def test_nothing_chosen_or_learnt_for_a_sample_has_seen_its_group():
    usable = TrainingSet(spectra(groups=np.arange(60) // 3), LabelSettings(), Effort(), Notes())
    choices = []

    def score(fitted, samples):
        assert not set(usable.groups[samples]) & set(usable.groups[fitted.details["seen"]])
        return np.zeros((len(samples), 2))

    def choose(_, inner):
        choices.append(inner.samples)
        return Candidate("spy", "", "", lambda samples, _: Fitted(None, details={"seen": samples}), score)

    validation = CrossValidation(usable)
    validation.nested(choose)
    assert [set(validation.folds[samples]) for samples in choices] == [set(range(5)) - {fold} for fold in range(5)]


def test_duplicates_stay_together_and_contradictions_are_left_out():
    data = spectra()
    first, second, third = data.samples[:3]
    rounded = lone_spectra([third.mean_spectrum.round(3)])[0]
    copies = [replace(first, name="copy"), replace(second, name="relabelled"), replace(rounded, name="rounded")]
    usable = TrainingSet(
        Dataset([*data.samples, *copies], [*data.labels, *["healthy"] * 3]), LabelSettings(), Effort(), Notes()
    )
    assert sorted(usable.duplicates) == [["row 0", "copy"], ["row 2", "rounded"]]
    assert usable.contradictions == [["row 1", "relabelled"]]
    assert len(usable) == 61 and usable.groups[0] == usable.groups[-2] and usable.groups[1] == usable.groups[-1]


def test_a_table_pasted_twice_with_opposite_labels_is_refused():
    data = spectra()
    with pytest.raises(InputError, match="contradict"):
        fit(Dataset(data.samples * 2, data.labels + data.labels[::-1]))


@pytest.mark.parametrize("group_count", [1, 2, 3])
def test_few_groups_are_still_validated(group_count):
    assert fit(spectra(groups=np.arange(60) // 2 % group_count), recipe="lda").better_than_chance


def test_one_healthy_field_and_one_sick_field_prove_nothing():
    model = fit(spectra(groups=np.arange(60) % 2), recipe="lda")
    assert not model.better_than_chance
    assert "All of class healthy is in one group" in model.validation["notes"][0]


def test_a_field_that_differs_shows_when_it_is_left_out():
    data = spectra(90, columns={"field": np.repeat(["a", "b", "c"], 30)})
    odd = np.array([sample.mean_spectrum for sample in data.samples])
    odd[60:, [3, 9]] = odd[60:, [9, 3]]
    (table,) = fit(replace(data, samples=lone_spectra(odd)), recipe="lda").validation["tables"]
    accuracy = {row[0]: row[table["columns"].index("accuracy")] for row in table["rows"]}
    assert accuracy["a"] > 0.85 and accuracy["c"] < 0.7


def test_a_sample_without_numbers_is_named():
    data = spectra()
    data.samples[5].mean_spectrum[2] = np.nan
    with pytest.raises(InputError, match="row 5"):
        fit(data)


def test_band_ranking_finds_the_band_and_is_not_fooled_by_noise():
    found = rank_bands(spectra(), LabelSettings(), Notes())
    assert {ranking[0]["wavelength_nm"] for ranking in found["rankings"].values()} == {530}
    assert all(rows[0]["accuracy"] > 0.95 for rows in found["accuracy"].values())
    noise = rank_bands(spectra(bands=300, effect=0), LabelSettings(), Notes())
    assert np.mean([row["accuracy"] for row in noise["accuracy"]["anova"]]) < 0.65


@pytest.mark.parametrize(("flight_count", "is_held_back"), [(4, True), (2, False)])
def test_one_flight_with_milder_labels_does_not_raise_the_count_of_the_others(flight_count, is_held_back):
    random = np.random.default_rng(0)
    flights = np.repeat(np.arange(flight_count), 4000)
    signs = random.normal(-4, 2, len(flights))
    is_sick = random.logistic(size=len(signs)) < signs + 2 * (flights == 0)
    scores, weights = np.column_stack([np.zeros(len(signs)), signs]), np.ones(len(signs))
    pooled = calibrate(scores, is_sick.astype(int), weights)
    middle = for_the_middle_flight(pooled, scores, is_sick, weights, flights, np.array([False, True]))
    by_pooled, by_middle = (one.probabilities(scores)[flights > 0, 1].sum() for one in (pooled, middle))
    assert by_pooled > 1.4 * is_sick[flights > 0].sum()
    assert by_middle == pytest.approx(is_sick[flights > 0].sum() if is_held_back else by_pooled, rel=0.1)
