import numpy as np
import pytest

from survey.core.bands import RGB
from survey.features.appearance import Appearance, unknown_traits
from survey.features.haze import evenly_hazy, haze
from survey.features.looks import LOOK_COUNT, measure_looks
from survey.features.neighbours import surroundings
from survey.features.standing import ACROSS, AROUND, COLOUR_COUNT, RINGS

WIDTH = 20
CENTRES = np.mgrid[15:240:30, 15:240:30].reshape(2, -1).T
SHRUNKEN = 27


def orchard():
    """Green discs with dark specks on pale ground. One disc is half as wide."""
    random = np.random.default_rng(0)
    rows, cols = np.mgrid[:240, :240]
    radii = np.where(np.arange(len(CENTRES)) == SHRUNKEN, WIDTH / 4, WIDTH / 2)
    is_crown = (np.hypot(rows[..., None] - CENTRES[:, 0], cols[..., None] - CENTRES[:, 1]) < radii).any(axis=2)
    colours = np.where(is_crown, np.reshape([0.2, 0.4, 0.15], (3, 1, 1)), np.reshape([0.6, 0.55, 0.45], (3, 1, 1)))
    return colours * random.uniform(0.1, 1, rows.shape) * random.normal(1, 0.05, colours.shape)


def standings(image, valid=True, centres=CENTRES):
    traits, places = unknown_traits(len(centres)), np.pad(centres, ((0, 0), (0, 2))).astype(float)
    valid = np.broadcast_to(valid, image.shape[1:]).copy()
    traits[:, :LOOK_COUNT] = measure_looks(image.astype(np.float32), valid, places, np.full(2, WIDTH))
    spectra = np.array([image[::-1, row - 3 : row + 3, col - 3 : col + 3].mean((1, 2)) for row, col in centres])
    appearance = Appearance(spectra, RGB, centres.astype(float), traits, np.zeros(4))
    return np.vstack(list(appearance.standings(np.ones(len(centres), bool))))


def test_a_shrunken_crown_shows_the_ground_in_its_rings():
    redness_of_fourth_ring = standings(orchard())[:, AROUND][:, 3 + RINGS + 3]
    assert redness_of_fourth_ring.argmax() == SHRUNKEN


@pytest.mark.parametrize(("gain", "veil"), [((1.08, 1, 0.92), 0), ((0.5, 0.5, 0.5), 0), ((0.8, 0.8, 0.8), 0.15)])
def test_white_balance_exposure_and_haze_change_no_standing(gain, veil):
    relit = orchard() * np.reshape(gain, (3, 1, 1)) + veil
    np.testing.assert_allclose(standings(relit), standings(orchard()), atol=0.05)


def test_thick_haze_over_half_the_field_is_taken_off_there():
    clear = np.tile(orchard(), 2)
    hazy = np.where(np.arange(480) < 240, 0.6 * clear + 0.2, clear)
    centres = np.vstack([CENTRES, CENTRES + np.array([0, 240])])
    is_far_from_the_seam = abs(centres[:, 1] - 240) > 170
    found, expected = (standings(image, centres=centres)[is_far_from_the_seam] for image in (hazy, clear))
    np.testing.assert_allclose(found[:, ACROSS], expected[:, ACROSS], atol=0.15)


def test_one_yellow_frond_shows_in_the_top_quantile_more_than_in_the_mean():
    image, (row, col) = orchard(), CENTRES[5]
    image[0, row - 2 : row + 3, col : col + 10] *= 2
    colours = standings(image)[5, AROUND][3 : 3 + COLOUR_COUNT].reshape(-1, 3, RINGS)
    mean, _, _, top = colours[:, 1, 2]
    assert top > mean + 0.3


def test_a_plant_that_was_hardly_flown_gets_a_finite_standing():
    assert np.isfinite(standings(orchard(), valid=np.arange(240) > 24)).all()


def test_haze_lightens_the_shadows_in_all_bands_and_an_open_canopy_only_in_green():
    xy_m = np.mgrid[:30, :10].reshape(2, -1).T * 9.0
    is_hazy, is_open = xy_m[:, 0] < 90, xy_m[:, 0] >= 180
    looks = np.full((len(xy_m), LOOK_COUNT), 0.55, np.float16)
    looks[:, -3:] = np.array([0.03, 0.1, 0.01]) + 0.1 * is_hazy[:, None] + np.outer(is_open, (0.02, 0.12, 0.01))
    spectra = np.array([0.25, 0.45, 0.3]) + 0.1 * is_hazy[:, None]
    is_far_from_the_seam = abs(xy_m[:, 0] - 90) > 45
    assert np.ptp(evenly_hazy(spectra, RGB, looks, xy_m)[is_far_from_the_seam], axis=0).max() < 0.005
    dark = haze(looks, surroundings(xy_m))
    assert dark[0, 1] == pytest.approx(0.2, abs=0.005) and dark[-1, 1] == pytest.approx(0.1, abs=0.005)
