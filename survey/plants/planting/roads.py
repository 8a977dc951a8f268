"""Roads, streams and ponds in the imagery: ground that runs on from an empty place, as a missing plant's does not."""

import numpy as np

from survey.plants.planting.gaps import Vacancies
from survey.plants.planting.looks import BARE, DISC, SPREADS, Colours, greenness, looks_at, mean_seen
from survey.plants.planting.pattern import Pattern, xy
from survey.plants.planting.rows import NO_ROW

_WAYS = np.exp(2j * np.pi * np.arange(64) / 64)
# In steps. The blur hides single fronds, and leaves a narrow road.
_REACHES, _BLUR, _DISC_RADIUS = np.arange(0.5, 3.6, 0.2), 0.17, 0.3
_RAYS = _WAYS[:, None] * _REACHES
_BESIDE_A_PLANT = 0.5 * _WAYS[::8]
_MATES = 4
# What it costs a line to step to the next ray, and by how many rays its two arms may be off straight.
_BEND, _MOST_KINK = 0.6, 6
# How far a line must be beyond chance to be a road. Less will do where no straight row vouches for the place.
_CLEAR_ROAD, _CLEAR_LANE, _CLEAR_UNDER_FRONDS = 0.2, 0.15, 0.415
# In SPREADS.
_EVEN = 0.7
# In steps, and in logarithms of brightness: how much paler than the crowns a made road is, and its coarsest grain.
_SPOKES = _WAYS[::2, None] * np.arange(0.15, 1.2, 0.05)
_PALE, _GRAIN = 0.6, 0.08


def on_roads_or_water(found: Vacancies, pattern: Pattern, crop: str, colours: Colours) -> np.ndarray:
    """Whether each place lies on one."""
    if not len(found.places):
        return np.zeros(0, bool)
    own, crowns, beside_plants, rays = _surroundings(found, pattern, colours)
    crown = mean_seen(crowns)
    # A road may cross only one side of the place, where it is the barest and palest ground.
    barest = np.argsort(greenness(own) - 0.1 * own[2], axis=1)[None, :, : len(DISC) // 8]
    road = mean_seen(np.take_along_axis(own, barest, 2))
    is_bare = greenness(road) < BARE * greenness(crown)
    openness = _openness(rays, road, crown)

    # Orchards keep a bare strip under each row.
    ways = np.ones(len(_WAYS), bool) if crop == "palm" else abs(_WAYS.imag) > 0.4
    # A road in a green planting is any open ground. In a bare planting it is ground of one colour.
    is_road = _line_beyond_chance(openness, ways, 0.3, 2) > np.where(found.is_hole, _CLEAR_LANE, _CLEAR_ROAD)
    is_road |= _line_beyond_chance(openness * _sameness(rays, road), ways, 0.2, 3) > _CLEAR_ROAD
    is_water = _is_water(own[:, :, : len(DISC) // 2], crown, beside_plants, rays)
    # Where plants stand in the same ground, it is only a bare part of the planting.
    around_plants = mean_seen(_sameness(beside_plants, road).reshape(len(is_road), -1, len(_BESIDE_A_PLANT)))
    is_road = (is_road | is_water) & (around_plants.max(axis=1) < (0.5 if crop == "palm" else 0.3))
    # Among palms in no order, the soil of a felled one often adjoins a road, so bare holes are judged more closely.
    holes = np.flatnonzero(found.is_hole & is_bare)
    is_road[holes] = _is_road_under_fronds(found[holes], own[:, holes], crown[:, holes], rays[:, holes], colours)
    # Under a closed canopy with no rows, even and bare ground is soil more often than water.
    is_road[holes] |= (is_water & (found.row != NO_ROW))[holes]
    # Hazy grass is smooth too, but neither as pale as a road nor as brown as a stream.
    worn = holes[((road[2] - crown[2] > _PALE) | (greenness(road) < 0))[holes]]
    is_road[worn] |= _is_worn_smooth(found[worn], road[:, worn], crown[:, worn], colours)
    is_yard = is_bare & (found.row == NO_ROW) & (_share(openness, 0.8, 1.6) > 0.6)
    return is_road | is_yard


def _surroundings(found: Vacancies, pattern: Pattern, colours: Colours) -> list[np.ndarray]:
    """The blurred looks, (3, places, points): of each place, its nearest crowns, the ground by plants, and _RAYS."""
    strides = (found.step_m * pattern.heading[found.mate])[:, None, None]
    mates = pattern.tree.query(xy(found.places), _MATES)[1]
    samples = (
        (found.places[:, None], _DISC_RADIUS * DISC),
        (pattern.places[mates], _DISC_RADIUS * DISC[::2]),
        (pattern.places[pattern.around[found.mate]], _BESIDE_A_PLANT),
        (found.places[:, None], _RAYS.ravel()),
    )
    points = [(middles[:, :, None] + strides * offsets).reshape(len(mates), -1) for middles, offsets in samples]
    looks = looks_at(colours, np.hstack(points), _BLUR * float(np.median(found.step_m)))
    return np.split(looks, np.cumsum([each.shape[1] for each in points[:-1]]), axis=2)


def _is_road_under_fronds(
    found: Vacancies, own: np.ndarray, crown: np.ndarray, rays: np.ndarray, colours: Colours
) -> np.ndarray:
    """Fronds hide much of a narrow road, so a faint line is enough where the ground is pale and they hang over it."""
    ground = np.nanmedian(own, axis=2)
    brightness = looks_at(colours, found.places[:, None] + 0.42 * found.step_m[:, None] * DISC)[2]
    patchiness = np.sqrt(mean_seen((brightness - mean_seen(brightness)[:, None]) ** 2))
    line = _line_beyond_chance(_openness(rays, ground, crown), np.ones(len(_WAYS), bool), 0.3, 2)
    return line + 0.15 * (ground[2] - crown[2]).clip(0) + 0.6 * patchiness > _CLEAR_UNDER_FRONDS


def _is_worn_smooth(found: Vacancies, ground: np.ndarray, crown: np.ndarray, colours: Colours) -> np.ndarray:
    """Whether smooth, open ground runs from each place to well beyond it. Fronds may hide the road's other arm."""
    looks = looks_at(colours, found.places[:, None] + found.step_m[:, None] * _SPOKES.ravel())
    shape = len(found.places), *_SPOKES.shape
    smoothness = np.clip(2 - 2 * abs(np.diff(looks[2].reshape(shape))) / _GRAIN, 0, 1)
    is_worn = np.nan_to_num(smoothness * _openness(looks, ground, crown).reshape(shape)[..., 1:])
    within, beyond = (half.mean(axis=2) for half in np.array_split(is_worn, 2, axis=2))
    return np.minimum(within, beyond).max(axis=1) > 0.7


def _is_water(middles: np.ndarray, crown: np.ndarray, beside_plants: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Ground of one even colour that is not green, spreads beyond a plant's place, and in which no plant stands."""
    water = mean_seen(middles)
    is_water = (mean_seen(_spreads_apart(middles, water)) < _EVEN) & (greenness(water) < BARE * greenness(crown))
    is_water &= mean_seen(_sameness(beside_plants, water)) < 0.2
    is_water[is_water] = _share(_sameness(rays[:, is_water], water[:, is_water]), 0.8, 1.4) > 0.12
    return is_water


def _spreads_apart(looks: np.ndarray, ground: np.ndarray) -> np.ndarray:
    return np.sqrt((((looks - ground[:, :, None]) / SPREADS[:3, None, None]) ** 2).sum(axis=0))


def _sameness(looks: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """1 for a point that is just like its place's `ground`, and 0 for one that is not."""
    return np.clip(2 - _spreads_apart(looks, ground) / 1.3, 0, 1)


def _openness(looks: np.ndarray, ground: np.ndarray, crown: np.ndarray) -> np.ndarray:
    """1 for a point that is more like its place's `ground` than its `crown`, and 0 for one that is not."""
    to_crown = (crown - ground) / SPREADS[:3, None]
    weights = to_crown / SPREADS[:3, None] / (to_crown**2).sum(axis=0).clip(1e-6)
    leafiness = ((looks - ground[:, :, None]) * weights[:, :, None]).sum(axis=0)
    return np.clip((0.65 - leafiness) / 0.3, 0, 1)


def _share(alike: np.ndarray, from_steps: float, to_steps: float) -> np.ndarray:
    """The mean of (places, points of _RAYS) over a ring."""
    distances = abs(_RAYS.ravel())
    return mean_seen(alike[:, (distances > from_steps) & (distances < to_steps)])


def _line_beyond_chance(alike: np.ndarray, ways: np.ndarray, least: float, tries: int) -> np.ndarray:
    """The more of such ground there is all around, the better the best line is by chance, from `least` up."""
    chance = 1 - (1 - least) * (1 - _share(alike, 0.8, 4)) ** tries
    return _lines(alike.reshape(-1, *_RAYS.shape))[:, ways].max(axis=1) - chance


def _lines(alike: np.ndarray) -> np.ndarray:
    """The mean of (places, ways, reaches) along a line through each place in each way. It may bend a little."""
    # Where the flight ends, a ray goes on as it began.
    is_seen = np.isfinite(alike)
    so_far = (np.nansum(alike[:, :, 1:], axis=2) + 0.5) / (is_seen[:, :, 1:].sum(axis=2) + 1)
    alike = np.where(is_seen, alike, so_far[:, :, None])
    arms = alike[:, :, -1]
    for reach in reversed(range(len(_REACHES) - 1)):
        bent = np.maximum(np.roll(arms, 1, axis=1), np.roll(arms, -1, axis=1)) - _BEND
        arms = alike[:, :, reach] + np.maximum(arms, bent)
    turns = len(_WAYS) // 2 + np.arange(-_MOST_KINK, _MOST_KINK + 1)
    opposite = np.max([np.roll(arms, turn, axis=1) for turn in turns], axis=0)
    return (arms + opposite) / (2 * len(_REACHES))
