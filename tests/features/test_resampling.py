import numpy as np
import pytest
from made_samples import MULTISPECTRAL

from survey.core.bands import RGB, Bands
from survey.core.errors import InputError
from survey.core.sample import Sample
from survey.features.resampling import at_scale, match_bands, with_widths


def spaced(first_nm, last_nm, step_nm):
    return Bands(tuple(np.arange(first_nm, last_nm + 0.01, step_nm).tolist()))


def leaf(bands):
    return 0.05 + 0.45 / (1 + np.exp((715 - np.array(bands.wavelengths_nm)) / 14))


def test_the_same_bands_are_taken_as_they_are():
    match = match_bands(with_widths(spaced(450, 950, 4)).subset([3, 50]), spaced(450, 950, 4), "cube")
    assert (match.indices, match.weights) == ((3, 50), None)


@pytest.mark.parametrize(
    ("wanted", "offered", "tolerance"),
    [
        (spaced(450, 950, 4), spaced(401, 1000, 5), 2e-4),
        (spaced(450, 950, 4), spaced(400, 1000, 2.1), 5e-4),
        (spaced(450, 950, 4), spaced(451.5, 951.5, 4), 2e-4),
        (spaced(450, 950, 4), spaced(400, 1000, 10), 2e-3),
        (MULTISPECTRAL, spaced(400, 1000, 3), 3e-3),
        (MULTISPECTRAL, Bands((444, 475, 531, 560, 650, 668, 705, 717, 740, 840)), 1e-3),
    ],
)
def test_a_spectrum_is_carried_to_another_sensor(wanted, offered, tolerance):
    match = match_bands(wanted, offered, "cube")
    assert match.convert(leaf(offered)[list(match.indices)]) == pytest.approx(leaf(wanted), abs=tolerance)


@pytest.mark.parametrize(
    ("wanted", "offered"),
    [
        (spaced(450, 950, 4), MULTISPECTRAL),
        (spaced(450, 950, 4), spaced(450, 900, 4)),
        (spaced(450, 950, 4), spaced(900, 1700, 4)),
        (spaced(450, 950, 4), spaced(450, 950, 50)),
        (spaced(450, 950, 4), Bands(spaced(450, 700, 4).wavelengths_nm + spaced(760, 950, 2).wavelengths_nm)),
        (MULTISPECTRAL, Bands((450, 560, 650, 730, 840))),
        (RGB, spaced(400, 1000, 3)),
        (MULTISPECTRAL, RGB),
    ],
)
def test_bands_that_would_have_to_be_invented_are_refused(wanted, offered):
    with pytest.raises(InputError, match=r"^cube: "):
        match_bands(wanted, offered, "cube")


def test_coarser_pixels_are_averaged_without_the_background_but_thinned_ones_are_not():
    image = np.random.default_rng(0).uniform(0, 0.2, (60, 60, 3)).astype(np.float32)
    mask = np.ones((60, 60), bool)
    image[:, :7], mask[:, :7] = 1, False
    sample = Sample(image, mask, image[mask].mean(0), RGB, pixel_size_m=0.05)
    coarse, thinned = at_scale(sample, 0.1, 1), at_scale(sample, 0.05, 2)
    assert coarse.mask.shape == thinned.mask.shape == (30, 30)
    assert coarse.pixels.max() < 0.2
    assert (coarse.pixels.std(), thinned.pixels.std()) == pytest.approx(
        np.array([0.5, 1]) * sample.pixels.std(), rel=0.1
    )
