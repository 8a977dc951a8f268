import numpy as np
import pytest
from scipy import stats

from survey.features import selection
from survey.features.spectra import log_shapes, mean_variance_draws

TARGETS = np.arange(200) % 2


@pytest.fixture
def spectra():
    return np.random.default_rng(0).normal(size=(200, 12))


@pytest.mark.parametrize(
    "rank",
    [
        selection.by_separation,
        selection.by_anova,
        selection.by_vip,
        lambda spectra, targets: selection.by_forward_selection(spectra, targets, 3),
    ],
)
def test_planted_bands_rank_first(spectra, rank):
    spectra[:, [7, 2]] += np.outer(TARGETS, [3, 1.5])
    assert rank(spectra, TARGETS).bands[:2].tolist() == [7, 2]


def test_a_wide_gap_that_fails_the_t_test_ranks_below_one_that_passes(spectra):
    spectra[:, 0] = 1000 * np.repeat(spectra[::2, 0], 2) + 20 * TARGETS
    spectra[:, 1] += TARGETS
    assert selection.by_separation(spectra, TARGETS).bands[0] == 1


def test_forward_selection_passes_over_a_copy_of_the_best_band(spectra):
    spectra[:, [7, 2]] += np.outer(TARGETS, [3, 1.5])
    spectra[:, 8] = spectra[:, 7]
    assert selection.by_forward_selection(spectra, TARGETS, 2).bands[1] == 2


def test_p_values_are_those_of_the_t_test(spectra):
    expected = stats.ttest_ind(spectra[TARGETS == 0], spectra[TARGETS == 1]).pvalue
    assert selection.anova_p(selection.anova_f(spectra, TARGETS), TARGETS) == pytest.approx(expected)


def test_a_band_that_is_taken_gives_way_to_the_next(spectra):
    directions = np.array([[0.7, 0.5, 0.5, 0.1], [0.7, -0.6, -0.38, 0]])
    assert selection.by_loadings(spectra[:, :2] * [10, 1] @ directions, 2).bands.tolist() == [0, 1]


def test_fences_are_set_within_each_class(spectra):
    spectra += 50 * TARGETS[:, None]
    spectra[0] = 50
    kept = selection.within_fences(spectra, TARGETS)
    assert not kept[0] and kept.mean() > 0.95


def test_log_shapes_ignore_brightness_and_survive_black_bands():
    spectrum = np.array([0.0, -0.01, 0.05, 0.5])
    assert log_shapes(0.3 * spectrum) == pytest.approx(log_shapes(spectrum), abs=1e-5)


def test_each_draw_is_the_mean_and_variance_of_half_the_pixels():
    pixels = np.array([[0], [1], [10], [100]], np.float32)
    halves = {
        (one + other) / 2: ((one - other) / 2) ** 2 for one in pixels[:, 0] for other in pixels[:, 0] if one < other
    }
    draws = mean_variance_draws(pixels, 60, np.random.default_rng(0))
    assert set(draws[:, 0]) == set(halves)
    assert draws[:, 1] == pytest.approx([halves[mean] for mean in draws[:, 0]], abs=1e-2)
