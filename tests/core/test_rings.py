"""Rings agree with shapely."""

import numpy as np
import shapely

from survey.core.rings import Rings


def test_rings_are_simple_and_turn_as_shapely_says():
    random = np.random.default_rng(0)
    # On a coarse lattice many corners repeat, touch or lie in line.
    scrawls = random.integers(0, 5, (3000, 5, 2)) / 10 + [500_000, 200_000]
    angles = np.arange(5) * 2 * np.pi / 5
    pentagon, pentagram = (np.column_stack([np.cos(laps * angles), np.sin(laps * angles)]) for laps in (1, 2))
    rings = Rings.through(np.array([pentagon, pentagon[::-1], pentagram, *scrawls]))
    shapes, turns = rings.shapes(), rings.turns()
    assert turns[:3].tolist() == [1, -1, 0]
    is_sound = shapely.is_valid(shapes) & (shapely.area(shapes) > 1e-6)
    assert not turns[~shapely.is_valid(shapes)].any()
    assert (turns == np.where(shapely.is_ccw(shapely.get_exterior_ring(shapes)), 1, -1))[is_sound].all()
    assert (rings.reversed_where(turns < 0).turns()[is_sound] == 1).all()


def test_rings_are_chosen_joined_and_written_as_their_shapes_are():
    shapes = np.array([shapely.Point(size, 7).buffer(size, quad_segs=size) for size in (1, 2, 3)])
    rings = Rings.joined([Rings.of(shapes[:1]), Rings.of(shapes[:0]), Rings.of(shapes[1:])])
    assert rings[np.array([2, 0])].wkb().tolist() == shapely.to_wkb(shapes[[2, 0]], byte_order=1).tolist()
    assert rings.bounds().tolist() == shapely.bounds(rings.shapes()).tolist()
    assert not len(rings[np.zeros(3, bool)].turns())
