"""Roads, drains, alleys and headlands, from where plants stand: straight strips too empty to be chance."""

import numpy as np
import shapely

from survey.core.batches import parts
from survey.plants.planting.gaps import Vacancies, first_of_each
from survey.plants.planting.pattern import Pattern, tree_of, unit, xy
from survey.plants.planting.rows import Rows

# In steps. A narrow road takes only the few places that fall on it, so it shows only over a long way.
_HALF_WIDTHS = np.array([0.3, 0.5, 0.9])
_FEWEST_PLACES = np.array([6, 5, 3])
_VERGE = 0.3
# In distances between rows.
_SHORTEST, _REACH, _BEYOND_THE_EDGE = 7.5, 11.0, 1.0
_PLANTS_LACKING = 7.0
_OTHERS = 16


def on_strips(pattern: Pattern, rows: Rows, found: Vacancies, crop: str, ground: shapely.Geometry) -> np.ndarray:
    """Whether each place lies on such a strip."""
    pitch_m = np.maximum(rows.pitch_m[found.mate], found.step_m)
    is_on_strip = _in_alleys(pattern, found, pitch_m, ground)
    is_seed = first_of_each(found, 0.6)
    if is_seed.sum() < _FEWEST_PLACES.min():
        return is_on_strip
    seeds, pitch_m = found[is_seed], pitch_m[is_seed]
    tree, points = tree_of(xy(seeds.places)), shapely.STRtree(shapely.points(xy(found.places)))
    for part in parts(seeds.places, 2000):
        others = seeds.places[tree.query(xy(seeds.places[part]), min(_OTHERS + 1, tree.n))[1][:, 1:]]
        seed, lines = _lines(pattern, seeds[part], others, pitch_m[part])
        starts = seeds[part][seed]
        strip, width, ends = _strips(pattern, rows, starts, lines, pitch_m[part][seed], ground)
        reach_m = (_HALF_WIDTHS[width].clip(max=0.5) + _VERGE) * starts.step_m[strip]
        met, place = points.query(shapely.linestrings(xy(ends)), "dwithin", reach_m)
        is_road = np.bincount(met, is_seed[place])[met] >= _FEWEST_PLACES[width[met]]
        # No track is as narrow as one seedling's place.
        is_road &= (crop != "row") | (width[met] == len(_HALF_WIDTHS) - 1)
        place, lines = place[is_road], lines[strip[met[is_road]]]
        is_on_strip[place[~_is_in_the_verge_row(pattern, found[place], lines)]] = True
    return is_on_strip


def _in_alleys(pattern: Pattern, found: Vacancies, pitch_m: np.ndarray, ground: shapely.Geometry) -> np.ndarray:
    """Whether all the rows around each place stop there together, as they do between small plots."""
    across, widths_m = 1j * pattern.heading[found.mate], 0.55 * found.step_m[:, None]
    left, right = (
        _clear_m(pattern, found, way, widths_m, pitch_m, ground)[:, 0] / pitch_m for way in (across, -across)
    )
    return (np.minimum(left, right) > 1.9) & (left + right > 6.5)


def _lines(
    pattern: Pattern, seeds: Vacancies, others: np.ndarray, pitch_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lines worth following, as a seed and a direction: those from one empty place through three `others`."""
    offsets = (others - seeds.places[:, None]).astype(np.complex64)
    step_m, pitch_m = seeds.step_m[:, None], pitch_m[:, None]
    lines, is_near = unit(offsets), abs(offsets) < 7 * pitch_m
    aside_m = abs((offsets[:, None, :] * lines.conj()[:, :, None]).imag)
    in_line = ((aside_m < 0.55 * step_m[:, :, None]) & is_near[:, None, :]).sum(2)
    # Between wide rows, any strip at a shallow angle to them is clear.
    is_steep = (pitch_m < 1.6 * step_m) | (abs((lines / pattern.heading[seeds.mate, None]).imag) > 0.75)
    seed, other = np.nonzero((in_line >= 3) & is_near & is_steep & (abs(offsets) > 1.5 * pitch_m))
    return seed, lines[seed, other]


def _strips(
    pattern: Pattern, rows: Rows, starts: Vacancies, lines: np.ndarray, pitch_m: np.ndarray, ground: shapely.Geometry
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of the lines that have a strip along them, with the index of its width, and (strips, 2) its ends."""
    widths_m = starts.step_m[:, None] * _HALF_WIDTHS
    ahead_m, behind_m = (_clear_m(pattern, starts, way, widths_m, pitch_m, ground) for way in (lines, -lines))
    lengths_m = ahead_m + behind_m
    places_per_m2 = 1 / (starts.step_m * rows.pitch_m[starts.mate])
    # Plants die in patches, so in a thin planting an empty strip says even less than its density suggests.
    density = places_per_m2 * np.minimum(pattern.plants_per_m2(starts.mate) / places_per_m2, 1) ** 2.5
    lacking = 2 * widths_m * lengths_m * density[:, None]
    is_strip = (lengths_m > _SHORTEST * pitch_m[:, None]) & (lacking > _PLANTS_LACKING)
    # The lane between two rows is as wide as a narrow road.
    is_strip[abs((lines / pattern.heading[starts.mate]).imag) < 0.3, :-1] = False
    strip, width = np.nonzero(is_strip)
    return strip, width, starts.places[strip, None] + lines[strip, None] * np.c_[ahead_m[is_strip], -behind_m[is_strip]]


def _is_in_the_verge_row(pattern: Pattern, found: Vacancies, lines: np.ndarray) -> np.ndarray:
    """Whether plants stand right before and behind each place along its strip, so that it is beside the strip."""
    near = pattern.places[pattern.tree.query(xy(found.places), 6)[1]]
    offsets = (near - found.places[:, None]) / (lines * found.step_m)[:, None]
    is_next = (abs(offsets.imag) < 0.35) & (abs(offsets.real) < 1.5)
    return (is_next & (offsets.real > 0)).any(1) & (is_next & (offsets.real < 0)).any(1)


def _clear_m(
    pattern: Pattern,
    starts: Vacancies,
    lines: np.ndarray,
    widths_m: np.ndarray,
    pitch_m: np.ndarray,
    ground: shapely.Geometry,
) -> np.ndarray:
    """(starts, widths): how far a strip runs before it meets a plant, or a little beyond the edge of `ground`."""
    clear_m = np.repeat(_REACH * pitch_m[:, None], widths_m.shape[1], axis=1)
    seen_m, going = 0.7 * starts.step_m, np.arange(len(lines))
    while len(going):
        start, line, width_m = starts.places[going], lines[going], widths_m[going]
        probes = xy(start + seen_m[going] * line)
        distances_m, nearest = pattern.tree.query(probes, 6)
        offsets = ((pattern.places[nearest] - start[:, None]) * line[:, None].conj())[:, None, :]
        is_in_the_way = (abs(offsets.imag) < width_m[:, :, None]) & (offsets.real > -0.5 * width_m[:, :, None])
        met_m = np.where(is_in_the_way, offsets.real, np.inf).min(2)
        # A strip that is too wide for where it starts is no strip, whichever way it runs.
        met_m[met_m < 0.5 * width_m] = -np.inf
        is_flown = shapely.contains_xy(ground, probes)
        edge_m = np.where(is_flown, np.inf, seen_m[going] + _BEYOND_THE_EDGE * pitch_m[going])
        clear_m[going] = np.minimum(clear_m[going], np.minimum(met_m, edge_m[:, None]))
        seen_m[going] += distances_m[:, -1].clip(0.5 * starts.step_m[going], 1.5 * pitch_m[going])
        going = going[is_flown & (seen_m[going] < clear_m[going, 0])]
    return clear_m
