"""Random fields for training. They aim at variety, not at any one real or simulated flight."""

from dataclasses import replace

import cv2
import numpy as np

from survey.core.grid import Window
from survey.plants.teaching.examples import Marked, marks_of
from survey.simulate.field import Field, FieldSpec
from survey.simulate.planting import CROP_DEFAULTS
from training import ground
from training.ground import log_uniform
from training.painter import SIDE, mirrored, near_scene, turned
from training.real import VILLAGE, anywhere, view_of
from training.sown import SownScenes
from training.sprites import noise, paste

NETWORKS = ("palms", "trees", "rows")
# How often each of the NETWORKS sees each kind of scene.
SHARES = {
    "mature_palms": (10, 1, 0),
    "coconuts": (11, 1, 0),
    "estate": (10, 1, 0),
    "village": (4, 3, 0),
    "larch": (2, 13, 0),
    "forest": (2, 10, 0),
    "open_wood": (0, 4, 0),
    "savanna": (1, 9, 0),
    "planted_clearing": (0, 14, 0),
    "plantation": (14, 1, 0),
    "orchard": (2, 8, 2),
    "woodland": (1, 1, 0),
    "sunlit_palms": (14, 1, 0),
    "sunlit_orchard": (4, 14, 1),
    "open_orchard": (0, 11, 0),
    "low_sun": (2, 20, 0),
    "town": (3, 9, 0),
    "plain_shapes": (11, 4, 7),
    "simulated_crowns": (4, 3, 0),
    "simulated_rows": (0, 0, 7),
    "seedlings": (0, 0, 8),
    "sunlit_seedlings": (0, 0, 14),
    "sown_cereal": (0, 0, 34),
    "sown_broadleaves": (0, 0, 22),
    "closed_rows": (1, 1, 9),
    "vine_rows": (1, 2, 5),
    "wrong_scale_crowns": (4, 4, 0),
    "wrong_scale_rows": (0, 0, 6),
    "no_crowns": (2, 1, 0),
    "no_rows": (0, 0, 5),
}


class Scenes(SownScenes):
    """Each key of SHARES is a method that draws one scene."""

    def draw(self, network: str) -> Marked:
        shares = np.array(list(SHARES.values()))[:, NETWORKS.index(network)]
        return getattr(self, self.random.choice(list(SHARES), p=shares / shares.sum()))()

    def mature_palms(self) -> Marked:
        return view_of(self.real.mature, self.random, log_uniform(self.random, 0.3, 0.75), SIDE)

    def coconuts(self) -> Marked:
        return view_of(self.real.coconut, self.random, log_uniform(self.random, 1.0, 1.7), SIDE)

    def estate(self) -> Marked:
        """Oil palms under haze and cloud. Some views are near a sick one."""
        random = self.random
        estate = self.real.estates[random.choice(3, p=[0.45, 0.15, 0.4])]
        place = anywhere(estate, random) if random.random() < 0.6 else None
        return view_of(estate, random, log_uniform(random, 0.55, 1.2), SIDE, place)

    def village(self) -> Marked:
        """Roofs, roads, water, fields and unmarked trees. All that is known is that nothing so pale is a plant."""
        random, flight = self.random, self.real.coconut
        place = anywhere(flight, random, VILLAGE if random.random() < 0.7 else None)
        scene = view_of(flight, random, log_uniform(random, 0.7, 2.0), SIDE, place)
        is_pale = cv2.erode(scene.colour[..., 2], np.ones((5, 5), np.uint8)) > 0.6
        return replace(scene, judged=is_pale, marks=scene.marks[:0], marks_every_plant=True)

    def larch(self) -> Marked:
        return self._real_trees(self.real.larch[self.random.integers(3)])

    def forest(self) -> Marked:
        return self._real_trees(self.real.forest)

    def open_wood(self) -> Marked:
        """The forest's tiles with single trees and their shadows, which are the most like an orchard."""
        return self._real_trees(self.real.open_woods[self.random.integers(len(self.real.open_woods))])

    def savanna(self) -> Marked:
        return self._real_trees(self.real.savanna)

    def _real_trees(self, flight: Marked) -> Marked:
        """Magnified to suit the whole flight's crowns, those nearby, or something between."""
        random, marks = self.random, flight.marks
        place = anywhere(flight, random)
        nearest = np.argsort(np.hypot(marks["row"] - place[0], marks["col"] - place[1]))[:8]
        radius = np.median(marks["radius"])
        radius *= (np.median(marks["radius"][nearest]) / radius) ** random.random()
        return view_of(flight, random, log_uniform(random, 6.5, 22) / radius, SIDE, place)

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
        kind = random.choice(["real_tree", "lobed_tree", "tree", "rosette"], p=[0.45, 0.35, 0.14, 0.06])
        radius = log_uniform(random, 10, 34) if kind == "lobed_tree" else log_uniform(random, 5.5, 25)
        along = radius * log_uniform(random, 1.8 if kind == "lobed_tree" else 1.5, 4)
        planting = self._planting(kind, radius, along * log_uniform(random, 0.9, 1.9), along)
        if random.random() < 0.25:
            planting = replace(planting, jitter=0.25, size_spread=0.3, missing=random.uniform(0.1, 0.6))
        if random.random() < 0.6:
            planting = replace(planting, shadow=random.uniform(0.35, 0.8), shadow_reach=random.uniform(0.4, 3))
        canvas = self._canvas(self._farmland(planting))
        if random.random() < 0.5:
            self._scatter(canvas, "tree", random.integers(5, 70), radius * 0.2, ground.grass_colour(random))
        return self._planted(canvas, planting, ground.crown_colour(random))

    def woodland(self) -> Marked:
        """Scattered trees in a low sun: their crowns are bright, and the dark shapes are shadows."""
        random = self.random
        radius = log_uniform(random, 8, 22)
        spacing = radius * random.uniform(1.7, 3)
        planting = replace(
            self._planting(random.choice(["tree", "wild_tree"], p=[0.25, 0.75]), radius, spacing, spacing),
            jitter=0.22,
            size_spread=0.3,
            missing=random.uniform(0.1, 0.6),
            sick=random.choice([0.02, 0.1, 0.6]),
            shadow=random.uniform(0.4, 0.8),
            shadow_reach=random.uniform(0.5, 2),
        )
        leaf = (2 * ground.grass_colour(random) + ground.leaf_colour(random)) / 3 * random.uniform(0.8, 1.4)
        floor = self._ground(None)
        if random.random() < 0.5:
            litter = ground.texture(random, SIDE, ground.soil_colour(random) * 1.2, random.uniform(0.08, 0.2))
            floor = ground.blend(floor, litter, ground.patches(random, SIDE, 1.3))
        planting = replace(planting, dead_colour=np.array([0.62, 0.61, 0.62]) * random.uniform(0.8, 1.2))
        return self._planted(self._canvas(floor), planting, leaf)

    def simulated_crowns(self) -> Marked:
        return self._simulated(self.random.choice(["palm", "tree"]))

    def simulated_rows(self) -> Marked:
        return self._simulated("row")

    def _simulated(self, crop: str) -> Marked:
        """A corner of what `survey simulate` makes."""
        random = self.random
        diameter_m = CROP_DEFAULTS[crop][0]
        pixel_m = diameter_m / random.uniform(*{"palm": (18, 50), "tree": (16, 40), "row": (14, 28)}[crop])
        spec = FieldSpec(
            crop,
            width_m=SIDE * pixel_m,
            height_m=SIDE * pixel_m,
            row_angle_deg=random.uniform(0, 90),
            size_spread=random.uniform(0.05, 0.2),
            yellow=0.08,
            dead=0.03 if crop == "row" else 0.08,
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
            self._scatter(
                canvas,
                "rosette",
                random.integers(3, 20),
                radius * random.uniform(0.2, 0.6),
                ground.grass_colour(random),
            )
        scene = self._planted(canvas, planting, leaf)
        if random.random() < 0.5:
            scene = replace(scene, colour=scene.colour * np.exp(0.2 * noise(random, SIDE, radius / 2))[..., None])
        return replace(scene, colour=ground.softened(random, scene.colour, radius * random.uniform(0.04, 0.2)))

    def closed_rows(self) -> Marked:
        """Rows whose plants have grown together, some cut into trial plots."""
        random = self.random
        radius, angle = log_uniform(random, 5, 17), random.choice([0, random.uniform(0, 7)])
        spacing, plot, alley = (
            radius * log_uniform(random, 1.9, 5),
            log_uniform(random, 90, 500),
            random.uniform(20, 50),
        )
        canvas = self._canvas(self._stubble(radius / 2))
        along, across = (
            axis.ravel() for axis in np.meshgrid(np.arange(-170, 170, radius / 2), np.arange(-15, 16) * spacing)
        )
        rows, cols = turned(along, across, angle)
        grown = ((along + random.uniform(0, plot)) % plot > alley) & near_scene(rows, cols, radius)
        leaf, yellow, shadow = ground.leaf_colour(random), ground.yellow_colour(random), random.uniform(0, 0.3)
        ripeness = random.random(31) ** 2 * random.choice([0, 1.0])
        yellow = yellow * 1.2 if random.random() < 0.6 else ground.dead_colour(random) * 1.2
        bank = self.sprites[random.choice(["tree", "rosette", "disc"], p=[0.4, 0.3, 0.3])]
        for is_shadow in (True, False):
            for index in random.permutation(np.flatnonzero(grown)):
                row, col = random.normal([rows[index], cols[index]], radius * 0.1) + is_shadow * radius * 0.4
                place = row, col, radius * random.uniform(0.7, 1.05), random.uniform(0, 7), 1
                colour = leaf + (yellow - leaf) * ripeness[round(across[index] / spacing)]
                sprite = bank[random.integers(len(bank))]
                paste(canvas, sprite, place, np.ones(3) if is_shadow else colour, radius, is_shadow * (shadow + 0.01))
        return self._marked(canvas, marks_of(rows[grown], cols[grown], radius, strip=1))

    def wrong_scale_crowns(self) -> Marked:
        """Plants far too large or too small for the network, which must then stay silent."""
        random, chance = self.random, self.random.random()
        if chance < 0.35:
            flight = self.real.mature if chance < 0.1 else self.real.trees(random)
            mark = random.choice(flight.marks)
            zoom = log_uniform(random, 65, 150) / min(mark["radius"], np.median(flight.marks["radius"]))
            return _unmarked(view_of(flight, random, zoom, SIDE, np.array([mark["row"], mark["col"]])))
        if chance < 0.7:
            return self._too_large(random.choice(["tree", "real_tree", "palm", "star", "disc"]))
        return self._too_small(random.choice([self.sunlit_orchard, self.plain_shapes, self.closed_rows])())

    def wrong_scale_rows(self) -> Marked:
        random = self.random
        if random.random() < 0.2:
            return _unmarked(view_of(self.real.trees(random), random, log_uniform(random, 3.5, 6), SIDE))
        if random.random() < 0.5:
            return self._too_large(random.choice(["tree", "palm", "star", "disc", "rosette"]))
        return self._too_small(random.choice([self.orchard, self.plain_shapes, self.sunlit_seedlings])())

    def _too_large(self, kind: str) -> Marked:
        radius = log_uniform(self.random, 55, 130)
        planting = self._planting(kind, radius, radius * 2.2, radius * 2)
        return _unmarked(self._planted(self._canvas(self._ground(planting)), planting))

    def _too_small(self, scene: Marked) -> Marked:
        side = int(SIDE * self.random.uniform(0.9, 2.0) / np.median(np.append(scene.marks["radius"], 10)))
        colour = mirrored(cv2.resize(scene.colour, (side, side), interpolation=cv2.INTER_AREA))
        return _unmarked(replace(scene, colour=colour, relief=None))

    def no_crowns(self) -> Marked:
        random = self.random
        if random.random() < 0.3:
            scene = self._bare(self.real.palmless(random, SIDE))
            return replace(scene, marks_every_plant=False, relief=None)
        return self._bare(self._farmland(self._planting("tree", 10, log_uniform(random, 10, 80), 30)))

    def no_rows(self) -> Marked:
        random = self.random
        return self._bare(self._stubble(log_uniform(random, 2, 25))) if random.random() < 0.6 else self.no_crowns()

    def _bare(self, floor: np.ndarray) -> Marked:
        return self._marked(self._canvas(floor), marks_of(*np.empty((3, 0))))


def _unmarked(scene: Marked) -> Marked:
    return replace(scene, judged=scene.valid, marks=scene.marks[:0], marks_every_plant=True)
