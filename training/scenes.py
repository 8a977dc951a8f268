"""Random fields for training. They aim at variety, not at any one real or simulated flight."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from survey.core.grid import Window
from survey.models.detector_examples import Marked, marks_of
from survey.plants.network import relief_of
from survey.simulate.field import Field, FieldSpec
from survey.simulate.planting import CROP_DEFAULTS
from training import ground, sprites
from training.ground import log_uniform
from training.real import RealFlights, view_of
from training.sprites import Random, noise, paste

SIDE = 224
NAN = float("nan")
# Whether each kind of sprite counts as a palm, and whether it shows fronds. A plain disc may stand for a palm.
KINDS = {
    "oil_palm": (1, 1),
    "coconut": (1, 1),
    "palm": (1, 1),
    "star": (1, 1),
    "disc": (1, 0),
    "tree": (0, 0),
    "bare_tree": (NAN, NAN),
    "rosette": (NAN, 0),
    "seedling": (0, 0),
}
# How often each network sees each kind of scene.
SHARES = {
    "crowns": {
        "mature_palms": 12, "coconuts": 19, "plantation": 21, "orchard": 9, "woodland": 6, "plain_shapes": 17,
        "simulated_field": 5, "closed_rows": 2, "wrong_scale": 6, "no_plants": 3,
    },
    "rows": {
        "seedlings": 50, "closed_rows": 11, "orchard": 7, "plain_shapes": 11, "simulated_field": 7, "wrong_scale": 7,
        "no_plants": 7,
    },
}  # fmt: skip


@dataclass(frozen=True)
class Planting:
    """Rows through the middle of the scene at `angle`. Lengths are in pixels."""

    kind: str
    radius: float
    row_spacing: float
    plant_spacing: float
    angle: float
    jitter: float
    size_spread: float
    missing: float = 0.05
    sick: float = 0.0
    shadow: float = 0.0
    shadow_reach: float = 0.5
    row_straightness: float = 1.0
    dead_colour: np.ndarray | None = None


class Scenes:
    def __init__(self, real: RealFlights, network: str, seed: int) -> None:
        self.real, self.random = real, np.random.default_rng(seed)
        draws: dict[str, Callable[[Random], np.ndarray]] = {
            "oil_palm": partial(sprites.cut_out, flight=real.mature),
            "coconut": partial(sprites.cut_out, flight=real.coconut),
            "tree": partial(sprites.leafy_tree, real=real),
        }
        self.sprites = {
            kind: sprites.bank(draws.get(kind) or getattr(sprites, kind), self.random, 250) for kind in KINDS
        }
        self.is_for_rows = network == "rows"
        self.shares = {getattr(self, scene): share for scene, share in SHARES[network].items()}

    def draw(self) -> Marked:
        shares = np.array(list(self.shares.values()))
        return list(self.shares)[self.random.choice(len(shares), p=shares / shares.sum())]()

    def mature_palms(self) -> Marked:
        return view_of(self.real.mature, self.random, log_uniform(self.random, 0.24, 0.66), SIDE)

    def coconuts(self) -> Marked:
        scene = view_of(self.real.coconut, self.random, log_uniform(self.random, 1.0, 1.7), SIDE)
        if self.random.random() < 0.75:
            return scene
        # Other trees are unmarked here, but a deep shadow is surely no plant.
        green = cv2.blur(scene.colour[..., 1], (5, 5))
        known = (green < 0.62 * np.median(green)).view(np.uint8)
        for mark in scene.marks:
            cv2.circle(known, (int(mark["col"]), int(mark["row"])), int(mark["radius"]), 1, cv2.FILLED)
        return replace(scene, judged=scene.judged & known.view(bool), marks_every_plant=True)

    def plantation(self) -> Marked:
        """Palms of every age on cover crop, soil or wild growth, with bushes that are not palms."""
        random = self.random
        spacing = random.uniform(28, 56)
        kind = random.choice(["oil_palm", "palm", "coconut"], p=[0.48, 0.45, 0.07])
        planting = self._planting(kind, spacing * random.uniform(0.14, 0.64), spacing * 0.87, spacing)
        planting = replace(planting, size_spread=random.uniform(0.05, 0.4) if planting.radius < 0.4 * spacing else 0.1)
        is_wild = random.random() < 0.12
        canvas = self._canvas(self.real.palmless(random, SIDE) if is_wild else self._ground(planting))
        has_bushes = random.random() < 0.5
        if has_bushes:
            self._scatter(canvas, "tree", random.integers(3, 40), random.uniform(3, 12), ground.grass_colour(random))
        return replace(self._planted(canvas, planting), marks_every_plant=not (has_bushes or is_wild))

    def orchard(self) -> Marked:
        random = self.random
        radius = log_uniform(random, 7.5, 25)
        along = radius * log_uniform(random, 1.5, 4)
        kind = "tree" if random.random() < (0.3 if self.is_for_rows else 0.9) else "rosette"
        planting = self._planting(kind, radius, along * log_uniform(random, 0.9, 1.9), along)
        if random.random() < 0.25:
            planting = replace(planting, jitter=0.25, size_spread=0.3, missing=random.uniform(0.1, 0.6))
        canvas = self._canvas(self._ground(planting))
        if random.random() < 0.5:
            self._scatter(canvas, "tree", random.integers(5, 70), radius * 0.2, ground.grass_colour(random))
        return self._planted(canvas, planting)

    def woodland(self) -> Marked:
        """Scattered trees in a low sun: their crowns are bright, and the dark shapes are shadows."""
        random = self.random
        radius = log_uniform(random, 8, 22)
        spacing = radius * random.uniform(1.9, 3.2)
        planting = replace(
            self._planting("tree", radius, spacing, spacing),
            jitter=0.22,
            size_spread=0.3,
            missing=random.uniform(0.1, 0.6),
            sick=random.choice([0.05, 0.2, 0.7]),
            shadow=random.uniform(0.4, 0.8),
            shadow_reach=random.uniform(0.5, 2),
        )
        leaf = (ground.grass_colour(random) + ground.leaf_colour(random)) / 2 * random.uniform(0.9, 1.5)
        return self._planted(self._canvas(self._ground(None)), planting, leaf)

    def simulated_field(self) -> Marked:
        """A corner of what `survey simulate` makes."""
        random = self.random
        crop = "row" if self.is_for_rows else random.choice(["palm", "tree"])
        diameter_m = CROP_DEFAULTS[crop][0]
        pixel_m = diameter_m / random.uniform(*{"palm": (18, 50), "tree": (16, 40), "row": (14, 28)}[crop])
        spec = FieldSpec(
            crop,
            width_m=SIDE * pixel_m,
            height_m=SIDE * pixel_m,
            row_angle_deg=random.uniform(0, 90),
            size_spread=random.uniform(0.05, 0.2),
            yellow=0.08,
            dead=0.01 if self.is_for_rows else 0.08,
            grass=random.random(),
            seed=random.integers(10**6, 10**9),
        )
        field, window = Field(spec), Window(0, 0, SIDE, SIDE)
        colour = (
            field.render(window, pixel_m, (random.uniform(620, 670), 550, 470)).clip(1e-4).transpose(1, 2, 0) ** 0.45
        )
        places = field.plants[["y_m", "x_m", "radius_m"]].to_numpy().T / pixel_m
        marks = marks_of(*places, palm=crop == "palm", fronded=crop == "palm")
        return self._marked(np.dstack([colour, field.heights_m(window, pixel_m) / pixel_m]).astype(np.float32), marks)

    def plain_shapes(self) -> Marked:
        random = self.random
        kind = random.choice(["disc", "star", "palm"], p=[0.5, 0.35, 0.15])
        radius = log_uniform(random, 6.5, 28)
        along = radius * log_uniform(random, 1.65, 4.5)
        planting = self._planting(kind, radius, along * log_uniform(random, 0.87, 1.5), along)
        planting = replace(planting, shadow=planting.shadow * (random.random() < 0.5), sick=random.uniform(0.1, 0.5))
        is_soil = random.random() < 0.65
        colour = ground.soil_colour(random) if is_soil else ground.grass_colour(random) * 1.1
        floor = ground.texture(random, SIDE, colour, log_uniform(random, 0.005, 0.08))
        canvas = self._canvas(floor if random.random() < 0.7 else self._ground(planting))
        if is_soil and random.random() < 0.5:
            planting = replace(
                planting, dead_colour=colour * np.exp(random.normal(-0.08, 0.1) + random.normal(0, 0.05, 3))
            )
        if random.random() < 0.35:
            self._scatter(canvas, "disc", random.integers(5, 70), radius * 0.16, ground.grass_colour(random))
        return self._planted(canvas, planting)

    def seedlings(self) -> Marked:
        random = self.random
        radius = log_uniform(random, 5.5, 16)
        kind = random.choice(["seedling", "rosette", "tree"], p=[0.7, 0.15, 0.15])
        planting = self._planting(
            kind, radius, radius * log_uniform(random, 4, 13), radius * log_uniform(random, 1.6, 3.8)
        )
        planting = replace(
            planting,
            jitter=random.uniform(0.08, 0.2),
            size_spread=0.2,
            row_straightness=random.uniform(1, 3),
            missing=random.uniform(0, 0.35),
            sick=0.0,
            shadow=random.choice([0.2, 0.6, 0.85]),
            shadow_reach=random.uniform(0.3, 1.2),
        )
        floor = self._stubble(radius)
        if random.random() < 0.5:
            off_row = abs((ground.across_rows(SIDE, planting.angle) / planting.row_spacing + 0.5) % 1 - 0.5)
            furrow = 1.5 - off_row * planting.row_spacing / radius + 0.5 * noise(random, SIDE, 8)
            floor = ground.blend(floor, ground.texture(random, SIDE, ground.soil_colour(random) * 0.7, 0.2), furrow)
        leaf = (ground.leaf_colour(random) + ground.grass_colour(random) * 2) / 3 * random.uniform(0.75, 1.2)
        canvas = self._canvas(floor)
        if random.random() < 0.3:
            self._scatter(canvas, "rosette", random.integers(3, 30), radius * 0.25, ground.grass_colour(random))
        scene = self._planted(canvas, planting, leaf)
        if random.random() < 0.5:
            scene = replace(scene, colour=scene.colour * np.exp(0.2 * noise(random, SIDE, radius / 2))[..., None])
        # Cameras keep less detail in colour than in brightness.
        blur = radius * random.uniform(0.04, 0.2)
        sharp, soft = (cv2.GaussianBlur(scene.colour, (0, 0), sigma) for sigma in (blur, blur * random.uniform(1, 2.2)))
        return replace(scene, colour=soft + cv2.transform(sharp - soft, np.full((3, 3), 1 / 3)))

    def closed_rows(self) -> Marked:
        """Rows whose plants have grown together, some cut into trial plots."""
        random = self.random
        radius, angle = log_uniform(random, 5, 17), random.uniform(0, 7)
        spacing, plot, alley = (
            radius * log_uniform(random, 1.9, 5),
            log_uniform(random, 90, 500),
            random.uniform(20, 50),
        )
        canvas = self._canvas(self._stubble(radius / 2))
        along, across = (
            axis.ravel() for axis in np.meshgrid(np.arange(-170, 170, radius / 2), np.arange(-15, 16) * spacing)
        )
        rows, cols = _turned(along, across, angle)
        grown = ((along + random.uniform(0, plot)) % plot > alley) & _near_scene(rows, cols, radius)
        leaf, yellow, shadow = ground.leaf_colour(random), ground.yellow_colour(random), random.uniform(0, 0.3)
        ripeness = random.random(31) ** 2 * random.choice([0, 1.0])
        yellow = yellow * 1.2 if random.random() < 0.6 else ground.dead_colour(random) * 1.2
        bank = self.sprites[random.choice(["tree", "rosette", "disc"], p=[0.5, 0.4, 0.1])]
        for is_shadow in (True, False):
            for index in random.permutation(np.flatnonzero(grown)):
                row, col = random.normal([rows[index], cols[index]], radius * 0.13) + is_shadow * radius * 0.4
                place = row, col, radius * random.uniform(0.7, 1.05), random.uniform(0, 7), 1
                colour = leaf + (yellow - leaf) * ripeness[round(across[index] / spacing)]
                sprite = bank[random.integers(len(bank))]
                paste(canvas, sprite, place, np.ones(3) if is_shadow else colour, radius, is_shadow * (shadow + 0.01))
        return self._marked(canvas, marks_of(rows[grown], cols[grown], radius, strip=1))

    def wrong_scale(self) -> Marked:
        """Plants far too large or too small for the network, which must then stay silent."""
        random = self.random
        if random.random() < 0.15:
            scene = view_of(self.real.mature, random, log_uniform(random, 1.2, 3), SIDE)
        elif random.random() < 0.5:
            radius = log_uniform(random, 50, 130)
            kind = random.choice(["tree", "tree", "palm", "star", "disc", "rosette"])
            planting = self._planting(kind, radius, radius * 2.2, radius * 2)
            scene = self._planted(self._canvas(self._ground(planting)), planting)
        else:
            scene = random.choice(
                [self.orchard, self.plain_shapes, self.seedlings if self.is_for_rows else self.closed_rows]
            )()
            side = int(SIDE * random.uniform(0.9, 2.0) / np.median(np.append(scene.marks["radius"], 10)))
            colour = _mirrored(cv2.resize(scene.colour, (side, side), interpolation=cv2.INTER_AREA))
            scene = replace(scene, colour=colour, relief=None)
        return replace(scene, marks=scene.marks[:0], marks_every_plant=True)

    def no_plants(self) -> Marked:
        random = self.random
        if random.random() < 0.5 and not self.is_for_rows:
            scene = self._marked(self._canvas(self.real.palmless(random, SIDE)), marks_of(*np.empty((3, 0))))
            return replace(scene, marks_every_plant=False, relief=None)
        floor = (
            self._stubble(log_uniform(random, 2, 25))
            if random.random() < (0.8 if self.is_for_rows else 0.2)
            else self._ground(None)
        )
        return self._marked(self._canvas(floor), marks_of(*np.empty((3, 0))))

    def _planting(self, kind: str, radius: float, row_spacing: float, plant_spacing: float) -> Planting:
        random = self.random
        return Planting(
            kind,
            radius,
            row_spacing,
            plant_spacing,
            angle=random.uniform(0, 7) if random.random() < 0.75 else 0.0,
            jitter=random.uniform(0, 0.11),
            size_spread=random.uniform(0.02, 0.2),
            missing=random.uniform(0, 0.15) if random.random() < 0.85 else random.uniform(0.4, 0.9),
            sick=random.choice([0.02, 0.1, 0.3]),
            shadow=random.choice([random.uniform(0, 0.2), random.uniform(0.2, 0.65)]),
            shadow_reach=random.uniform(0.1, 0.6) if random.random() < 0.7 else random.uniform(0.6, 1.6),
        )

    def _ground(self, planting: Planting | None) -> np.ndarray:
        random = self.random
        if random.random() < 0.4:
            square = self.real.open_ground[random.integers(len(self.real.open_ground))]
            side = int(random.uniform(70, 180))
            grass = _mirrored(cv2.resize(square, (side, side), interpolation=cv2.INTER_CUBIC) / np.float32(255))
            if random.random() < 0.7:
                grass *= ground.grass_colour(random) / cv2.mean(grass)[:3]
        else:
            grass = ground.texture(random, SIDE, ground.grass_colour(random), log_uniform(random, 0.03, 0.17))
        if random.random() < 0.4:
            other = ground.texture(random, SIDE, ground.grass_colour(random), log_uniform(random, 0.05, 0.25))
            grass = ground.blend(grass, other, ground.patches(random, SIDE, -0.4))
        soil = ground.texture(random, SIDE, ground.soil_colour(random), log_uniform(random, 0.02, 0.16))
        bare = ground.patches(random, SIDE, random.uniform(-2.5, 2))
        if planting is not None and random.random() < 0.4:
            period = planting.row_spacing * random.choice([1, 1, 2])
            wave = np.cos(ground.across_rows(SIDE, planting.angle) * (2 * np.pi / period)) * random.choice([-3, 3])
            bare = wave + random.uniform(-2, 1.5) + random.random() * noise(random, SIDE, 7)
        floor = ground.blend(grass, soil, bare)
        if random.random() < 0.15:
            floor = ground.litter(random, floor, random.integers(30, 120), random.uniform(4, 14), np.ones(2))
        return ground.track(random, floor) if random.random() < 0.3 else floor

    def _stubble(self, radius: float) -> np.ndarray:
        random = self.random
        floor = ground.texture(random, SIDE, ground.soil_colour(random) * 0.85, log_uniform(random, 0.04, 0.25))
        if random.random() < 0.2:
            return floor
        length = radius * log_uniform(random, 1, 4)
        count = int(min(SIDE**2 / length**2 * log_uniform(random, 1, 12), 2500)) + 30
        canvas = self._canvas(ground.litter(random, floor, count, length, random.normal(0, radius / 4, 2)))
        self._scatter(
            canvas, "seedling", random.integers(25), radius, ground.soil_colour(random) * random.choice([0.2, 1.4])
        )
        return canvas[..., :3]

    @staticmethod
    def _canvas(floor: np.ndarray) -> np.ndarray:
        return np.dstack([floor, np.zeros((SIDE, SIDE))]).astype(np.float32)

    def _scatter(self, canvas: np.ndarray, kind: str, count: int, radius: float, colour: np.ndarray) -> None:
        """Weeds, bushes or clods, which get no mark."""
        random, bank = self.random, self.sprites[kind]
        for row, col in random.uniform(0, SIDE, (count, 2)):
            place = row, col, radius * random.uniform(0.5, 1.4), random.uniform(0, 7), random.uniform(1, 1.4)
            paste(canvas, bank[random.integers(len(bank))], place, colour * random.uniform(0.8, 1.2), radius / 3)

    def _places(self, planting: Planting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random = self.random
        steps, lines = (
            np.arange(-(count := int(0.75 * SIDE / spacing) + 2), count + 1)
            for spacing in (planting.plant_spacing, planting.row_spacing)
        )
        stagger = random.choice([lines * 0.5 % 1, lines * 0.0, random.random(len(lines))])
        along = (steps + stagger[:, None] + random.random()).ravel() * planting.plant_spacing
        across = np.repeat(lines, len(steps)) * planting.row_spacing
        jitter = random.normal(0, planting.jitter * planting.plant_spacing, (2, len(along)))
        rows, cols = _turned(along + jitter[0], across + jitter[1] / planting.row_straightness, planting.angle)
        radii = planting.radius * np.exp(random.normal(0, planting.size_spread, len(rows)).clip(-0.7, 0.4))
        replanted = random.random(len(rows)) < random.choice([0, 0.12])
        radii = np.maximum(np.where(replanted, radii * random.uniform(0.3, 0.7, len(rows)), radii), 4)
        kept = _near_scene(rows, cols, radii) & (random.random(len(rows)) > planting.missing)
        if random.random() < 0.2:
            kept &= along < random.uniform(-30, 60)
        order = np.argsort((radii * random.uniform(0.7, 1.3, len(rows)))[kept])
        return rows[kept][order], cols[kept][order], radii[kept][order]

    def _planted(self, canvas: np.ndarray, planting: Planting, leaf: np.ndarray | None = None) -> Marked:
        random, kind = self.random, planting.kind
        rows, cols, radii = self._places(planting)
        leaf = ground.leaf_colour(random) if leaf is None else leaf
        sun, tallness, variety = random.uniform(0, 7), log_uniform(random, 0.6, 3), random.uniform(0.02, 0.14)
        away = -planting.shadow_reach * np.array([np.sin(sun), np.cos(sun)])
        bank = [self.sprites[kind][index] for index in random.integers(250, size=random.choice([1, 4, 40]))]
        weeded = ground.soil_colour(random) if random.random() < 0.15 and planting.sick else None
        shadow_tint, shades_neighbours = np.array([1, 1, random.uniform(0.8, 1)]), random.random() < 0.5
        plants = []
        for row, col, radius in zip(rows, cols, radii, strict=True):
            sprite, colour = bank[random.integers(len(bank))], leaf
            if random.random() < planting.sick / 2:
                colour = leaf + (ground.yellow_colour(random) - leaf) * random.uniform(0.5, 1)
            elif random.random() < planting.sick / 2:
                colour = ground.dead_colour(random) if planting.dead_colour is None else planting.dead_colour
                if kind == "tree" and random.random() < 0.5:
                    sprite = self.sprites["bare_tree"][random.integers(250)]
            angle = sun + random.normal(0, 0.4) if kind in ("tree", "disc") else random.uniform(0, 7)
            shape = radius, angle, np.exp(random.normal(0, 0.06))
            colour = colour * np.exp(variety * (random.normal() + random.normal(0, 0.35, 3)))
            shadow = partial(
                paste, canvas, sprite, (row + away[0] * radius, col + away[1] * radius, *shape), shadow_tint
            )
            plants.append((shadow, partial(paste, canvas, sprite, (row, col, *shape), colour, radius * tallness)))
            if weeded is not None:
                circle = row, col, planting.radius * random.uniform(0.9, 1.6), angle, 1
                paste(canvas, self.sprites["tree"][random.integers(250)], circle, weeded)
        for shadow, _ in plants:
            shadow(shadow=planting.shadow * (0.6 if shades_neighbours else 1) + 1e-3)
        for shadow, plant in plants:
            if shades_neighbours:
                shadow(shadow=planting.shadow * 0.5 + 1e-3)
            plant()
        palm, fronded = KINDS[kind]
        return self._marked(canvas, marks_of(rows, cols, radii, palm=palm, fronded=fronded))

    def _marked(self, canvas: np.ndarray, marks: np.ndarray) -> Marked:
        random, everywhere = self.random, np.ones((SIDE, SIDE), bool)
        heights = cv2.GaussianBlur(canvas[..., 3], (0, 0), random.uniform(0.6, 3))
        heights += random.uniform(0, 0.5) * noise(random, SIDE, 4) + random.uniform(0, 5) * noise(random, SIDE, 110)
        return Marked(np.ascontiguousarray(canvas[..., :3]), everywhere, everywhere, marks, relief_of(heights))


def _turned(along: np.ndarray, across: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = np.cos(angle), np.sin(angle)
    return SIDE / 2 + along * sin + across * cos, SIDE / 2 + along * cos - across * sin


def _near_scene(rows: np.ndarray, cols: np.ndarray, radii: np.ndarray | float) -> np.ndarray:
    return np.maximum(abs(rows - SIDE / 2), abs(cols - SIDE / 2)) < SIDE / 2 + radii


def _mirrored(square: np.ndarray) -> np.ndarray:
    return cv2.copyMakeBorder(square, 0, SIDE - len(square), 0, SIDE - len(square), cv2.BORDER_REFLECT)
