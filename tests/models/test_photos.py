"""Photos of leaves, at the site of training and at a new one."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import survey
from survey.core.bands import RGB
from survey.core.sample import Sample
from survey.features.spots import spot_features
from survey.models.recipes import embedding

SIDE, COUNT = 96, 40
GREEN, BROWN = (0.2, 0.45, 0.28), (0.16, 0.3, 0.4)


def close_up(random, spots=0, colour=GREEN):
    picture = np.full((SIDE, SIDE, 3), colour, np.float32)
    for centre in random.integers(25, SIDE - 25, (spots, 2)):
        cv2.circle(picture, centre.tolist(), 2, BROWN, cv2.FILLED)
    shading = cv2.GaussianBlur(random.normal(1, 0.15, (SIDE, SIDE)), (0, 0), 1)
    return picture * shading[..., None] * random.normal(1, 0.02, picture.shape)


def site(folder, picture_of):
    """`picture_of(random, number, is_sick)` gives blue, green and red from 0 to 1."""
    random = np.random.default_rng(len(folder.name))
    for number in range(COUNT):
        is_sick = number % 2 == 1
        path = folder / ("sick" if is_sick else "healthy") / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, np.uint8(255 * picture_of(random, number, is_sick).clip(0, 1)))
    return folder


def accuracy(verdicts):
    return np.mean(verdicts["class"] == ["healthy"] * (COUNT // 2) + ["sick"] * (COUNT // 2))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The sick leaves were taken in warmer light, which tells them apart even where one shows no spot."""

    def picture_of(random, number, is_sick):
        light = np.array([0.93, 1, 1.07]) if is_sick else 1
        return close_up(random, spots=8 * (is_sick and number != 1)) * light

    return site(tmp_path_factory.mktemp("photos") / "home", picture_of)


@pytest.fixture(scope="module")
def model(home):
    return survey.train(home).model


def test_auto_goes_by_the_symptoms_and_not_by_the_light_that_validates_better(home, model, tmp_path):
    away = site(tmp_path / "new site", lambda random, _, is_sick: close_up(random, 8 * is_sick) * [0.9, 1, 1.1])
    by_colour = survey.train(home, recipe="lda").model
    assert by_colour.validation["scores"]["balanced_accuracy"]["value"] == 1
    assert accuracy(survey.predict(away, by_colour)) < 0.6
    assert model.recipe == "spots"
    assert accuracy(survey.predict(away, model)) >= 0.95


def test_a_model_of_leaves_maps_no_flight(model, sample_flights, tmp_path):
    with pytest.raises(survey.InputError, match="cannot judge plants from the air"):
        survey.run(sample_flights / "orchard_rgb", tmp_path / "maps", model=model)


def test_auto_still_tells_leaves_that_differ_only_in_colour(tmp_path):
    def picture_of(random, number, is_sick):
        return close_up(random, colour=(0.2, 0.45, 0.42) if is_sick else GREEN)

    model = survey.train(site(tmp_path / "home", picture_of)).model
    assert accuracy(survey.predict(site(tmp_path / "new site", picture_of), model)) == 1


def test_photos_from_a_new_site_are_answered_and_marked(home, model, tmp_path):
    away = site(tmp_path / "dim site", lambda random, _, is_sick: close_up(random, 8 * is_sick) * [0.75, 0.6, 0.5])
    verdicts = survey.predict(away, model)
    assert verdicts["unfamiliar"].all() and accuracy(verdicts) >= 0.9
    assert "another site" in verdicts.attrs["notes"][0]
    assert not survey.predict(home, model)["unfamiliar"].any()


def test_without_the_extra_auto_says_that_it_would_do_better(home, monkeypatch):
    monkeypatch.setattr(embedding, "find_spec", lambda name: None)
    notes = survey.train(home).model.validation["notes"]
    assert sum("`embedding` extra" in note and "would probably do better" in note for note in notes) == 1


def whole(picture):
    return Sample(picture.astype(np.float32), np.ones(picture.shape[:2], bool), picture.mean(axis=(0, 1)), RGB)


def test_light_moves_the_contrasts_far_less_than_spots_do():
    plain, spotted = (close_up(np.random.default_rng(0), spots) for spots in (0, 8))
    plain, spotted, relit = (spot_features(whole(one))[3:] for one in (plain, spotted, spotted * [1.5, 1.3, 1.2]))
    assert np.abs(relit - spotted).mean() < 0.25 * np.abs(plain - spotted).mean()


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (3, 2), (700, 700)])
def test_any_scrap_of_a_black_picture_has_finite_features(shape):
    sample = replace(whole(np.zeros((*shape, 3))), mask=np.eye(*shape, dtype=bool))
    assert np.isfinite(spot_features(sample)).all()
