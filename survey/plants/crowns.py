"""Crown outlines around known centres.

Each plant learns its own colours against the open ground around it, so yellow and dead plants, cloud and cover crop
need no threshold. Nothing but those surroundings and the neighbours' centres is used, so tiles leave no trace.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import cKDTree

from survey.core.grid import Grid, Window
from survey.core.sample import INNER
from survey.plants import rays
from survey.plants.centres import Centres
from survey.plants.plan import PlantPlan
from survey.scene.base import Scene
from survey.scene.surface import read_heights_m

_TRAITS = ("foliage_cover", "yellowed", "in_view", "ground_greenness", "height_m")
_LEAST_RADIUS_PIXELS = 1.5
_STEP_NUMBERS = np.arange(rays.STEPS)
# Evidence for each step of a ray before any pixel is seen: the first guess at the radius, held loosely.
_PRIOR = np.interp((_STEP_NUMBERS + 0.5) * rays.REACH / rays.STEPS, (0.3, 0.7, 1.0, 1.4), (1.5, 0.7, 0, -2.0))


@dataclass(frozen=True, eq=False)
class CrownPlan:
    """to_ground_m: (2, 2), metres east and true north for a step of one row and of one column.

    ray_count: the vertices of each outline.
    stiffness: how much evidence a jump of the outline must gain. Palms are allowed to be star-shaped.
    has_skirt: whether a pale rim may be dead leaves. Around a seedling it is straw.
    """

    to_ground_m: np.ndarray
    max_radius_m: float
    ray_count: int
    stiffness: float
    has_skirt: bool

    @property
    def pixel_size_m(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.to_ground_m))))

    def directions(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spread, clockwise from north: as (east, north) unit vectors and as pixels (row, col) per metre."""
        azimuths = np.arange(count) * 2 * np.pi / count
        compass = np.column_stack([np.sin(azimuths), np.cos(azimuths)])
        return compass, compass @ np.linalg.inv(self.to_ground_m).T


@dataclass(frozen=True, eq=False)
class Crowns:
    """The crowns of some plants, on `window` of the working grid.

    labels: int32, 0 off crowns and i + 1 on the i-th plant.
    lit: foliage that is fit for spectra, without soil or deep shadow. Every plant has at least one such pixel.
    zones: uint8 INNER, MIDDLE and OUTER, by thirds of the crown's mean radius.
    polygons: x = col and y = row on the working grid. They never overlap.
    outlines_m: (plants, rays), from each centre to its outline.
    traits: `foliage_cover`, the share of the crown that is lit foliage; `yellowed`, the share of that foliage
        which is much yellower than the crown's heart, NaN for a crown that is small or shaded at the heart;
        `in_view`, the share of the crown that was flown;
        `ground_greenness`, green less red over brightness on the open ground around it, NaN where none shows; and
        with a surface model `height_m`, NaN where that has no value.
    """

    window: Window
    labels: np.ndarray
    lit: np.ndarray
    zones: np.ndarray
    polygons: np.ndarray
    outlines_m: np.ndarray
    traits: dict[str, np.ndarray]


def plan_crowns(working: Scene, surface: Scene | None, plan: PlantPlan) -> CrownPlan:
    pixels_across = plan.plant_size_m / working.grid.mean_pixel_size_m
    is_star = plan.crop == "palm" and pixels_across >= 36
    ray_count = 64 if is_star else 32 if pixels_across >= 24 else 24
    stiffness = 0.7 if plan.crop == "tree" else 0.45
    return CrownPlan(_to_ground_m(working.grid), plan.max_radius_m, ray_count, stiffness, plan.crop != "row")


def outline_crowns(
    working: Scene, surface: Scene | None, centres: Centres, own: np.ndarray, crown_plan: CrownPlan
) -> Crowns:
    """Outline `centres[own]`. `centres` must hold every plant within three times `max_radius_m` of those."""
    least_m = _LEAST_RADIUS_PIXELS * crown_plan.pixel_size_m
    radii_m = np.minimum(np.maximum(centres.radii_m, least_m), crown_plan.max_radius_m).astype(float)
    window = _window_around(centres[own], rays.REACH * radii_m[own], crown_plan)
    tracer = _Tracer(working, surface, window, crown_plan)
    places = places_in(window, centres[own])
    outlines_m, traits = np.empty((len(own), crown_plan.ray_count)), np.empty((len(_TRAITS), len(own)))
    for index, neighbours in enumerate(_neighbours(centres, own, radii_m, crown_plan)):
        traits[:, index] = tracer.outline(index + 1, places[index], radii_m[own[index]], neighbours, outlines_m[index])
    # A crown too small to hold a pixel's centre still needs a spectrum.
    for index in np.flatnonzero(traits[0] == 0).tolist():
        pixel = int(places[index, 0]), int(places[index, 1])
        tracer.labels[pixel], tracer.lit[pixel], tracer.zones[pixel] = index + 1, True, INNER
    corners = np.column_stack([centres.rows, centres.cols])[own, None] + outlines_m[:, :, None] * tracer.rays
    names = _TRAITS[:-1] if surface is None else _TRAITS
    polygons = np.asarray(shapely.polygons(corners[:, :, ::-1]))
    return Crowns(
        window, tracer.labels, tracer.lit, tracer.zones, polygons, outlines_m, dict(zip(names, traits, strict=False))
    )


def places_in(window: Window, centres: Centres) -> np.ndarray:
    """(plants, 4): each centre's row and column in the window, and its offsets within that pixel."""
    offsets, pixels = np.modf(np.column_stack([centres.rows, centres.cols]).astype(float))
    return np.hstack([pixels - (window.row, window.col), offsets])


def read_toned(working: Scene, window: Window, bands: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Float32 bands on about the tone curve of a picture, whether or not they are one, and where they are valid."""
    patch = working.read(window, bands)
    image = patch.reflectance()
    if working.bands.is_reflectance or patch.stored.dtype != np.uint8:
        # Compiled code indexes tables by these values, so none may be NaN or infinite.
        np.sqrt(np.fmin(np.fmax(image, 0, out=image), 100, out=image), out=image)
    return image, np.require(patch.valid, requirements=["C", "W"])


class _Tracer:
    """One window's pixels and results, and the scratch arrays that its plants use in turn."""

    def __init__(self, working: Scene, surface: Scene | None, window: Window, plan: CrownPlan) -> None:
        infrared = working.bands.named("nir")
        bands = [*working.bands.colour, *([] if infrared is None else [infrared])]
        self.plan = plan
        self.image, self.valid = np.empty((len(bands), 0, 0), np.float32), np.empty((0, 0), bool)
        self.heights_m = np.empty((0, 0), np.float32)
        if not window.is_empty:
            self.image, self.valid = read_toned(working, window, bands)
            if surface is not None:
                self.heights_m = np.ascontiguousarray(read_heights_m(surface, working.grid, window), np.float32)
        self.labels = np.zeros(window.shape, np.int32)
        self.lit = np.zeros(window.shape, bool)
        self.zones = np.zeros(window.shape, np.uint8)
        self.compass, self.rays = plan.directions(plan.ray_count)
        polar, pairs, cells = (plan.ray_count, rays.STEPS), len(bands) - 1, (rays.BINS + 2) ** 2
        self.features = np.empty((*polar, rays.FEATURES), np.float32)
        self.cells = np.empty((*polar, pairs), np.uint16)
        self.seen, self.rise_m, self.gains = np.empty(polar, bool), np.empty(polar), np.empty(polar)
        self.best = np.empty((plan.ray_count * 3 // 2 + 1, rays.STEPS))
        self.scales = np.empty((rays.FEATURES, 2))
        self.counts, self.odds = np.empty((2, pairs, cells)), np.zeros((pairs, cells))
        self.spans = np.empty((8 * window.height + 8, 3), np.int64)

    def outline(
        self, label: int, place: np.ndarray, radius_m: float, neighbours: np.ndarray, outline_m: np.ndarray
    ) -> tuple[float, ...]:
        """Paint one crown and fill `outline_m`. Returns its traits."""
        step_m = rays.REACH * radius_m / rays.STEPS
        taken = np.zeros(self.seen.shape, bool)
        limits_m = np.full(len(outline_m), self.plan.max_radius_m)
        for east_m, north_m, other_radius_m in neighbours.tolist():
            rays.share_ground(east_m, north_m, radius_m, other_radius_m, self.compass, limits_m, taken)
        rays.sample_rays(
            self.image, self.valid, self.heights_m, place, self.rays, step_m, self.features, self.seen, self.rise_m
        )
        leafy = np.empty_like(self.seen)
        rays.bin_features(self.features, self.seen, self.scales, self.cells, leafy)
        priors = np.empty(self.seen.shape)
        priors[:] = _PRIOR
        height_m = rays.weigh_heights(self.rise_m, radius_m, priors) if self.heights_m.size else np.nan
        limits = np.maximum(limits_m / step_m, 1e-3)
        guess = int(rays.STEPS / rays.REACH)
        ends, has_skirt = np.minimum(limits, guess), self.plan.has_skirt
        # The first edge is drawn from the heart's colours, the second from most of what the first took in.
        for inner_share, margin in ((0.55, 4), (0.8, 2)):
            rays.learn_odds(
                self.cells, self.seen, leafy, taken, ends, inner_share, margin, has_skirt, self.counts, self.odds
            )
            rays.trace_edge(
                self.cells, self.odds, self.seen, priors, limits, self.plan.stiffness, self.gains, self.best, ends
            )
        rays.learn_odds(self.cells, self.seen, leafy, taken, ends, 0.55, 0, has_skirt, self.counts, self.odds)
        outline_m[:] = ends * step_m
        spans = self.spans[: rays.fill_polygon(place, outline_m[:, None] * self.rays, self.spans)]
        cover, yellowed = rays.mark_crown(
            self.image, self.valid, place, spans, self.plan.to_ground_m, self.scales, self.odds, label,
            self.labels, self.lit, self.zones,
        )  # fmt: skip
        in_view = np.count_nonzero(self.seen[:, guess * 2 // 3]) / len(ends)
        ground_hues = self.features[:, :, 0][self.seen & ~taken & (ends[:, None] < _STEP_NUMBERS)]
        return cover, yellowed, in_view, ground_hues.mean() if len(ground_hues) else np.nan, height_m


def _neighbours(centres: Centres, own: np.ndarray, radii_m: np.ndarray, plan: CrownPlan) -> Iterator[np.ndarray]:
    """For each own plant, the (east_m, north_m, radius_m) of the plants whose rays could meet its rays."""
    pixels = np.column_stack([centres.rows, centres.cols]).astype(float)
    ground_m = pixels @ plan.to_ground_m.T
    farthest_m = 2.001 * rays.REACH * radii_m.max(initial=0)
    pairs = cKDTree(ground_m[own]).sparse_distance_matrix(cKDTree(ground_m), farthest_m, output_type="ndarray")
    pairs = pairs[np.argsort(pairs["i"])]
    first, second = own[pairs["i"]], pairs["j"]
    offsets_m = ((pixels[second] - pixels[first])[:, None, :] * plan.to_ground_m).sum(2)
    meet = (first != second) & (np.hypot(*offsets_m.T) < rays.REACH * (radii_m[first] + radii_m[second]))
    table = np.column_stack([offsets_m, radii_m[second]])[meet]
    starts = np.searchsorted(pairs["i"][meet], np.arange(len(own) + 1))
    return (table[starts[index] : starts[index + 1]] for index in range(len(own)))


def _window_around(centres: Centres, reach_m: np.ndarray, plan: CrownPlan) -> Window:
    if not len(centres):
        return Window(0, 0, 0, 0)
    reach = reach_m[:, None] * np.linalg.norm(np.linalg.inv(plan.to_ground_m), axis=1) + 3
    pixels = np.column_stack([centres.rows, centres.cols])
    (top, left), (bottom, right) = np.floor((pixels - reach).min(0)), np.ceil((pixels + reach).max(0))
    return Window(int(top), int(left), int(bottom - top), int(right - left))


def _to_ground_m(grid: Grid) -> np.ndarray:
    row, col, span = grid.height / 2, grid.width / 2, 100
    ground_m = grid.lonlat_to_ground_m(*grid.to_lonlat([row, row + span, row], [col, col, col + span]))
    return np.ascontiguousarray((ground_m[1:] - ground_m[0]).T / span)
