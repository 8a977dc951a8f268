from dataclasses import replace

import numpy as np
import pytest
import shapely
from affine import Affine
from known_field import KnownField, pixels_of
from plain_fields import MemoryScene

from survey.plants.fronds import find_fronds, fronds_resolved
from survey.simulate.field import FieldSpec

PALMS = FieldSpec("palm", seed=11).holding(60)


def fronds_of(known, own=None):
    crowns = known.crowns(own)
    centres = known.centres if own is None else known.centres[np.asarray(own, int)]
    return crowns, find_fronds(centres, crowns, known.crown_plan)


def errors_against_truth(known, fronds):
    """For each found frond, the angle to the nearest true one of its palm and the ratio of their lengths."""
    errors = []
    for plant, true in known.field.fronds().groupby("plant"):
        own = fronds.plant == plant
        angles = abs((fronds.azimuth_deg[own, None] - true["azimuth_deg"].to_numpy() + 180) % 360 - 180)
        errors.append([angles.min(1), fronds.length_m[own] / true["length_m"].to_numpy()[angles.argmin(1)]])
    return np.hstack(errors)


@pytest.fixture(scope="module")
def known():
    return KnownField(PALMS, 0.11)


def test_fronds_are_counted_and_measured(known):
    _, fronds = fronds_of(known)
    assert (abs(np.bincount(fronds.plant) - known.truth["fronds"]) <= 1).mean() >= 0.9
    angles_deg, length_ratios = errors_against_truth(known, fronds)
    assert np.median(angles_deg) < 3
    assert 0.85 < np.median(length_ratios) < 1.05


def test_fronds_lie_in_their_own_crown_and_are_numbered_from_one(known):
    crowns, fronds = fronds_of(known)
    marked = fronds.labels > 0
    assert np.array_equal(crowns.labels[marked], fronds.plant[fronds.labels[marked] - 1] + 1)
    assert shapely.is_valid(fronds.outlines.shapes()).all()
    assert fronds.frond_id[fronds.plant == 5].tolist() == list(range(1, (fronds.plant == 5).sum() + 1))


def test_a_palms_fronds_are_the_same_alone_as_among_all(known):
    crowns, together = fronds_of(known)
    for index in range(0, len(known.centres), 5):
        crown, alone = fronds_of(known, [index])
        assert shapely.equals_exact(
            alone.outlines.shapes(), together.outlines[together.plant == index].shapes(), 0
        ).all()
        there = pixels_of(together.labels * (crowns.labels == index + 1), crowns.window)
        assert np.array_equal(pixels_of(alone.labels, crown.window), there)
    assert len(fronds_of(known, [])[1].outlines) == 0


def test_azimuths_are_from_true_north_on_a_transposed_grid():
    known = KnownField(PALMS.holding(9), 0.11)
    scene, grid = known.scene, known.scene.grid
    grid = replace(grid, transform=grid.transform @ Affine(0, 1, 0, 1, 0, 0))
    known.scene = MemoryScene(scene.values.transpose(0, 2, 1), scene.valid, grid, scene.bands)
    known.centres = replace(known.centres, rows=known.centres.cols, cols=known.centres.rows)
    assert np.median(errors_against_truth(known, fronds_of(known)[1])[0]) < 3


def test_coarse_pixels_give_no_fronds(known):
    assert fronds_resolved(known.plan, 0.11)
    assert not fronds_resolved(known.plan, 0.3)
    assert len(fronds_of(KnownField(PALMS.holding(9), 0.5))[1].plant) == 0
