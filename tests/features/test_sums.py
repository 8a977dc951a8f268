from dataclasses import dataclass

import numpy as np
import pytest
from affine import Affine

from survey.core.grid import Grid, Window
from survey.features.sums import means, sum_spectra
from survey.scene.base import Patch

GAIN, OFFSET = np.float32([0.1, 0.2, 0.3]), np.float32([0, 1, -1])


@dataclass
class ArrayScene:
    stored: np.ndarray
    valid: np.ndarray
    bands = range(3)
    block_shape = (4, 4)

    @property
    def grid(self):
        return Grid(*self.valid.shape, Affine.identity(), "EPSG:32647")

    def read(self, window, bands=None):
        inside = window.within(Window(0, 0, *self.valid.shape))
        return Patch(self.stored[:, *inside], self.valid[inside], GAIN, OFFSET)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("pixel_interleaved", [False, True])
def test_means_cover_the_valid_pixels_of_each_label(step, pixel_interleaved):
    random = np.random.default_rng(0)
    pixels = random.integers(0, 60_000, (12 * step, 9 * step, 3), np.uint16)
    stored = pixels.transpose(2, 0, 1) if pixel_interleaved else pixels.transpose(2, 0, 1).copy()
    valid = random.random(stored.shape[1:]) > 0.2
    regions, groups = random.integers(0, 3, (2, 12, 9), np.int32)

    by_region, by_group = sum_spectra(ArrayScene(stored, valid), step, Window(0, 0, 12, 9), regions, groups, (3, 2))

    for sums, labels in ((by_region, regions), (by_group, groups * (regions > 0))):
        for label in (1, 2):
            chosen = np.kron(labels == label, np.ones((step, step), bool)) & valid
            np.testing.assert_allclose(means(sums)[label - 1], pixels[chosen].mean(0) * GAIN + OFFSET, rtol=1e-6)
    assert np.isnan(means(by_region)[2]).all()
