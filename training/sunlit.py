"""Fields of solid plants in the sun. Their shadows are long, ragged and true, as those of pasted plants are not."""

from dataclasses import replace

import cv2
import numpy as np

from survey.plants.teaching.examples import Marked, marks_of
from training import ground, solids
from training.buildings import Builder
from training.ground import log_uniform
from training.painter import SIDE, Painter, Places, Planting, apart, near_scene, turned
from training.real import RealFlights, view_of
from training.sprites import noise
from training.stage import Stage

SOLIDS = 120
ORCHARD_TREES = {"round_tree": 0.62, "open_tree": 0.24, "vase_tree": 0.07, "conifer": 0.04, "leafless_tree": 0.03}
OPEN_TREES = {"spreading_tree": 0.6, "vase_tree": 0.25, "open_tree": 0.15}


class SunlitScenes(Painter):
    def __init__(self, real: RealFlights, seed: int) -> None:
        super().__init__(real, seed)
        self.solids = {kind: [draw(self.random) for _ in range(SOLIDS)] for kind, draw in solids.KINDS.items()}

    def sunlit_orchard(self) -> Marked:
        random = self.random
        radius = log_uniform(random, 5.5, 30)
        along = radius * log_uniform(random, 1.55, 4.2)
        kind = random.choice(list(ORCHARD_TREES), p=list(ORCHARD_TREES.values()))
        planting = self._planting(kind, radius, max(along * log_uniform(random, 0.9, 1.9), 1.8 * radius), along)
        if random.random() < 0.15:
            planting = replace(planting, jitter=0.22, size_spread=0.35, missing=random.uniform(0.1, 0.6))
        places = self._places(planting)
        stage = self._stage(self._weeded(self._farmland(planting), places))
        self._clutter(stage, radius)
        builder = self._farmyard(stage, radius)
        places = self._clear_of(builder, places)
        hedge = marks_of(*np.empty((3, 0)))
        if random.random() < 0.15 and not builder.taken.any():
            hedge, places = self._hedge(stage, planting, places)
        self._stand(stage, planting, places, ground.crown_colour(random))
        return self._lit(stage, radius, np.concatenate([marks_of(*places), hedge]))

    def open_orchard(self) -> Marked:
        """Wide, low crowns that fall into lobes, beside rows of young trees, often on grass of their own colour."""
        random = self.random
        radius = log_uniform(random, 10, 38)
        along = radius * log_uniform(random, 1.85, 3)
        kind = random.choice(list(OPEN_TREES), p=list(OPEN_TREES.values()))
        planting = self._planting(kind, radius, along * random.uniform(1, 1.4), along)
        planting = replace(planting, sick=0.03, young_rows=random.choice([0, 0.35]), jitter=0.6 * planting.jitter)
        leaf, floor = ground.crown_colour(random), self._farmland(planting)
        if random.random() < 0.5:
            leaf = (leaf + ground.grass_colour(random)) / 2
            sward = self._soil((leaf + ground.grass_colour(random)) / 2 * random.uniform(1.15, 1.6), planting)
            worn = self._soil(ground.soil_colour(random) * 1.2, planting)
            floor = ground.blend(sward, worn, 0.6 * ground.patches(random, SIDE, random.uniform(-2, 0)).clip(0, 1))
        places = self._places(planting)
        stage = Stage(random, self._weeded(floor, places), log_uniform(random, 0.55, 1.8), random.random() < 0.08)
        self._stand(stage, planting, places, leaf)
        return self._lit(stage, radius, marks_of(*places))

    def low_sun(self) -> Marked:
        """Trees on pale ground, so close that the sun reaches it only in patches, which look like crowns."""
        random = self.random
        radius = log_uniform(random, 6, 20)
        along = radius * random.uniform(2.1, 3.8)
        kind = random.choice(["round_tree", "open_tree", "spreading_tree", "conifer"], p=[0.5, 0.3, 0.1, 0.1])
        planting = self._planting(kind, radius, along * random.uniform(0.9, 1.4), along)
        planting = replace(planting, sick=0.03, missing=random.uniform(0, 0.2))
        if random.random() < 0.45:
            # A wood, whose trees stand in clumps, the young beside the old.
            spacing = radius * random.uniform(1.6, 3)
            planting = replace(planting, row_spacing=spacing, plant_spacing=spacing, jitter=0.3, size_spread=0.35)
            planting = replace(planting, missing=random.uniform(0.1, 0.55))
        floor = self._farmland(planting)
        if random.random() < 0.55:
            soils = [self._soil(colour(random), planting) for colour in (ground.soil_colour, ground.stubble_colour)]
            floor = ground.blend(*soils, ground.patches(random, SIDE, random.uniform(-1.5, 1)))
        floor *= random.uniform(0.55, 0.8) / floor.mean()
        floor *= cv2.exp(np.float32(random.uniform(0, 0.15)) * noise(random, SIDE, radius))[..., None]
        stage = Stage(random, floor, random.uniform(0.9, 2.4), is_overcast=False)
        self._clutter(stage, radius)
        places = self._places(planting)
        # A tall trunk parts the shadow from its crown, and it then lies on the ground like a dark tree.
        lift = random.choice([0, random.uniform(0.2, 1.5)])
        self._stand(stage, planting, places, ground.crown_colour(random) * random.uniform(0.85, 1.7), lift)
        return self._lit(stage, radius, marks_of(*places))

    def planted_clearing(self) -> Marked:
        """An orchard on real ground, among its real trees, so that neither kind of picture has rules of its own."""
        random = self.random
        tile = self.real.clearings[random.integers(len(self.real.clearings))]
        middle = len(tile.valid) * random.uniform(0.4, 0.6, 2)
        view = view_of(tile, random, log_uniform(random, 0.6, 1.2), SIDE, middle)
        radius = log_uniform(random, 7, 32)
        along = radius * log_uniform(random, 1.85, 3.6)
        kind = random.choice(["round_tree", "open_tree", "spreading_tree", "vase_tree"], p=[0.35, 0.25, 0.3, 0.1])
        planting = self._planting(kind, radius, along * random.uniform(1, 1.5), along)
        planting = replace(planting, sick=0.03, young_rows=random.choice([0, 0.35]))
        rows, cols, radii = self._places(planting)
        distances = np.hypot(rows[:, None] - view.marks["row"], cols[:, None] - view.marks["col"])
        is_free = (distances > radii[:, None] + 1.2 * view.marks["radius"]).all(axis=1)
        places = rows[is_free], cols[is_free], radii[is_free]
        stage = Stage(random, view.colour, log_uniform(random, 0.5, 2.2), random.random() < 0.08)
        leaf = ground.crown_colour(random) * random.uniform(0.9, 1.6)
        if random.random() < 0.4:
            leaf = (leaf + cv2.mean(view.colour)[:3]) / 2
        self._stand(stage, planting, places, leaf)
        scene = self._lit(stage, radius, np.concatenate([view.marks, marks_of(*places)]))
        return replace(scene, valid=view.valid, relief=None)

    def vine_rows(self) -> Marked:
        """Narrow hedges side by side, whose plants cannot be told apart, with grass or soil between them."""
        random = self.random
        radius = log_uniform(random, 4, 14)
        planting = self._planting("round_tree", radius, radius * log_uniform(random, 3, 8), radius * 0.6)
        stage = self._stage(self._farmland(planting), longest=1.2)
        steady = replace(planting, size_spread=0.15, missing=random.uniform(0, 0.1), jitter=0.2)
        rows, cols, radii = self._places(steady)
        leaf, tallness = ground.crown_colour(random), random.uniform(0.8, 2)
        for place in zip(rows, cols, radii, strict=True):
            stage.put(self._solid("round_tree"), place, leaf * random.lognormal(0, 0.08), tallness)
        return self._lit(stage, radius, marks_of(rows, cols, radius, strip=1))

    def sunlit_palms(self) -> Marked:
        random = self.random
        spacing = random.uniform(28, 56)
        planting = self._planting("palm", spacing * random.uniform(0.14, 0.66), spacing * 0.87, spacing)
        if planting.radius < 0.4 * spacing:
            planting = replace(planting, size_spread=random.uniform(0.05, 0.4))
        stage = self._stage(self._ground(planting) if random.random() < 0.7 else self._farmland(planting), longest=1.1)
        has_bushes = random.random() < 0.4
        if has_bushes:
            self._strew(stage, "round_tree", random.integers(3, 25), random.uniform(3, 14), ground.grass_colour(random))
        if random.random() < 0.25:
            self._strew(stage, "straw", random.integers(2, 15), random.uniform(8, 25), ground.dead_colour(random))
        places = self._clear_of(self._farmyard(stage, planting.radius), self._places(planting))
        lift = random.uniform(0, 2) * (planting.radius / spacing) ** 0.5
        self._stand(stage, planting, places, ground.leaf_colour(random), lift)
        scene = self._lit(stage, planting.radius, marks_of(*places, palm=1, fronded=1))
        return replace(scene, marks_every_plant=not has_bushes)

    def town(self) -> Marked:
        """Trees of all sizes, and a few palms, among roofs and roads."""
        random = self.random
        metre = log_uniform(random, 2.5, 8)
        stage = self._stage(self._ground(None), longest=1.2)
        builder = Builder(stage, random, metre)
        plots = (SIDE / metre) ** 2 / 200 * log_uniform(random, 0.3, 1.2)
        counts = {"yard": plots, "road": 1, "pool": plots / 5, "car": plots / 2, "house": plots, "marker": plots / 6}
        for part, count in counts.items():
            for _ in range(min(random.poisson(count), 22)):
                getattr(builder, part)()
        count = int(min(plots * random.uniform(1.5, 6), 70))
        radii = (metre * random.lognormal(0.85, 0.55, count)).clip(4, 42)
        places = apart(self._clear_of(builder, (*random.uniform(0, SIDE, (2, count)), radii)), 0.75)
        is_palm = (random.random(len(places[0])) < random.choice([0, 0.3])) & (places[2] < 25)
        leaf = ground.crown_colour(random)
        for place, kind in zip(np.transpose(places), is_palm, strict=True):
            kind = "palm" if kind else random.choice(["round_tree", "round_tree", "round_tree", "open_tree"])
            colour = (leaf + ground.leaf_colour(random)) / 2
            stage.put(self._solid(kind), tuple(place), colour, random.uniform(0.6, 1.1), 3 * metre / place[2])
        return self._lit(stage, 2.5 * metre, marks_of(*places, palm=is_palm, fronded=is_palm))

    def sunlit_seedlings(self) -> Marked:
        """Seedlings or heads of salad among clods, stalks and posts."""
        random = self.random
        kind = random.choice(["grass_seedling", "broad_seedling", "rosette", "round_tree"], p=[0.42, 0.33, 0.17, 0.08])
        is_seedling = kind.endswith("seedling")
        radius = log_uniform(random, 7 if kind == "grass_seedling" else 5.5, 17)
        along = radius * log_uniform(random, 1.4 if kind == "grass_seedling" else 1.7, 3.8)
        across = radius * log_uniform(random, 4, 13) if is_seedling else along * log_uniform(random, 1, 2)
        planting = replace(
            self._planting(kind, radius, across, along),
            jitter=random.uniform(0.1, 0.24) if is_seedling else random.uniform(0.02, 0.09),
            size_spread=random.uniform(0.1, 0.3),
            row_straightness=random.uniform(1, 3),
            sick=0.0 if is_seedling else 0.03,
        )
        soil = ground.soil_colour(random) * random.uniform(0.7, 1.1)
        floor = self._stubble(radius) if random.random() < 0.35 else self._soil(soil, planting)
        stage = self._stage(floor, longest=1.4)
        if random.random() < 0.7:
            self._strew(stage, "stone", int(log_uniform(random, 20, 900)), log_uniform(random, 1.2, 0.6 * radius), soil)
        if random.random() < 0.6:
            stalk = np.array([0.8, 0.73, 0.62]) * random.uniform(0.7, 1.1)
            self._strew(stage, "straw", int(log_uniform(random, 8, 500)), radius * log_uniform(random, 0.4, 2.5), stalk)
        if random.random() < 0.3:
            self._strew(stage, "rosette", random.integers(3, 25), radius * 0.25, ground.grass_colour(random))
        if random.random() < 0.25:
            builder = Builder(stage, random, radius * random.uniform(0.3, 0.8))
            for _ in range(random.integers(1, 5)):
                builder.marker()
        leaf = (ground.leaf_colour(random) + ground.grass_colour(random)) / 2 * log_uniform(random, 0.85, 1.6)
        places = self._places(planting)
        self._stand(stage, planting, places, leaf)
        scene = self._lit(stage, radius, marks_of(*places), has_foliage=False)
        return replace(scene, colour=ground.softened(random, scene.colour, radius * log_uniform(random, 0.02, 0.16)))

    def _stage(self, floor: np.ndarray, longest: float = 2.3) -> Stage:
        return Stage(self.random, floor, log_uniform(self.random, 0.25, longest), self.random.random() < 0.15)

    def _solid(self, kind: str) -> np.ndarray:
        return self.solids[kind][self.random.integers(SOLIDS)]

    def _soil(self, colour: np.ndarray, planting: Planting) -> np.ndarray:
        """Drawn or real ground in this colour, perhaps with the lines that machines leave."""
        random = self.random
        if random.random() < 0.65:
            floor = self.real.ground_pattern(random, SIDE) * colour.astype(np.float32)
        else:
            floor = ground.texture(random, SIDE, colour, log_uniform(random, 0.02, 0.16))
        if random.random() < 0.3:
            # Clods, litter and tufts are as rough as any crown.
            grain = cv2.cvtColor(self.real.canopy_pattern(random, SIDE), cv2.COLOR_RGB2GRAY)
            floor = floor * cv2.pow(grain, random.uniform(0.4, 1.2))[..., None]
        return ground.tilled(random, floor, planting.angle) if random.random() < 0.4 else floor

    def _farmland(self, planting: Planting) -> np.ndarray:
        """Soil or stubble, with weeds in patches, in the alleys or under the rows."""
        random = self.random
        bare = ground.stubble_colour(random) if random.random() < 0.35 else ground.soil_colour(random)
        weeds = ground.grass_colour(random) if random.random() < 0.75 else ground.stubble_colour(random)
        green = ground.patches(random, SIDE, random.uniform(-2.5, 2))
        if random.random() < 0.5:
            wave = np.cos(ground.across_rows(SIDE, planting.angle) * (2 * np.pi / planting.row_spacing))
            green = wave * random.choice([-3, 3]) + random.uniform(-2, 1.5) + random.uniform(0.1, 0.8) * green
        floor = ground.blend(self._soil(bare, planting), self._soil(weeds, planting), green)
        return ground.track(random, floor) if random.random() < 0.2 else floor

    def _weeded(self, floor: np.ndarray, places: Places) -> np.ndarray:
        """Now and then, the ground with a bare or weedy circle around each trunk."""
        random = self.random
        if random.random() > 0.2 or not len(places[0]):
            return floor
        circles = np.zeros((SIDE, SIDE), np.float32)
        radius = np.median(places[2]) * random.uniform(0.6, 1.4)
        for row, col in zip(*places[:2], strict=True):
            cv2.circle(circles, (int(col), int(row)), int(radius), 2.0, cv2.FILLED)
        colour = 1.2 * ground.soil_colour(random) if random.random() < 0.7 else ground.grass_colour(random)
        share = cv2.GaussianBlur(circles, (0, 0), radius / 4) * (1 + 0.3 * noise(random, SIDE, 5)) - 0.5
        return ground.blend(floor, ground.texture(random, SIDE, colour, 0.08), share)

    def _strew(self, stage: Stage, kind: str, count: int, radius: float, colour: np.ndarray) -> None:
        """Things that get no mark."""
        random = self.random
        radii = radius * random.lognormal(0, 0.35, count).clip(0.4, 1.6)
        shades = random.lognormal(0, 0.13, count)
        for row, col, size, shade in zip(*random.uniform(0, SIDE, (2, count)), radii, shades, strict=True):
            stage.put(self._solid(kind), (row, col, size), colour * shade, tallness=0.6)

    def _clutter(self, stage: Stage, radius: float) -> None:
        random = self.random
        if random.random() < 0.35:
            self._strew(stage, "rosette", random.integers(5, 60), radius * 0.16, ground.grass_colour(random))
        if random.random() < 0.2:
            size = radius * log_uniform(random, 0.08, 0.5)
            self._strew(stage, "stone", random.integers(3, 40), size, ground.soil_colour(random) * 1.3)

    def _farmyard(self, stage: Stage, radius: float) -> Builder:
        builder = Builder(stage, self.random, float(np.clip(radius / self.random.uniform(1.5, 4), 3, 10)))
        for part in (builder.road, builder.pool, builder.house, builder.house, builder.car, builder.marker):
            if self.random.random() < 0.1:
                part()
        return builder

    @staticmethod
    def _clear_of(builder: Builder, places: Places) -> Places:
        rows, cols, radii = places
        is_free = ~builder.is_taken(rows, cols)
        for down, across in ((0.4, 0), (-0.4, 0), (0, 0.4), (0, -0.4)):
            is_free &= ~builder.is_taken(rows + down * radii, cols + across * radii)
        return rows[is_free], cols[is_free], radii[is_free]

    def _hedge(self, stage: Stage, planting: Planting, places: Places) -> tuple[np.ndarray, Places]:
        """The marks of a hedge, which is a closed row, and the places that it leaves free."""
        random = self.random
        radius, angle = max(planting.radius * random.uniform(0.35, 0.9), 4), random.uniform(0, 7)
        along = np.arange(-170, 170, radius / 2)
        rows, cols = turned(along, np.full(len(along), random.uniform(-70, 70)), angle)
        shown = near_scene(rows, cols, radius)
        rows, cols, leaf = rows[shown], cols[shown], ground.crown_colour(random)
        for row, col in zip(rows, cols, strict=True):
            stage.put(self._solid("round_tree"), (row, col, radius * random.uniform(0.9, 1.1)), leaf)
        apart = np.hypot(places[0][:, None] - rows, places[1][:, None] - cols).min(axis=1) > 1.5 * radius + places[2]
        return marks_of(rows, cols, radius, strip=1), (places[0][apart], places[1][apart], places[2][apart])

    def _stand(self, stage: Stage, planting: Planting, places: Places, leaf: np.ndarray, lift: float = 0.0) -> None:
        """The crop, some of it yellow, dead or leafless."""
        random = self.random
        tallness, variety = log_uniform(random, 0.6, 1.5), random.uniform(0.02, 0.13)
        leafless = {"palm": "dead_palm", **dict.fromkeys(ORCHARD_TREES | OPEN_TREES, "leafless_tree")}
        for place in zip(*places, strict=True):
            kind, colour = planting.kind, leaf
            if kind in OPEN_TREES and place[2] < 0.6 * planting.radius:
                kind = random.choice(["round_tree", "open_tree"])  # Young trees have not spread yet.
            if random.random() < planting.sick / 2:
                colour = leaf + (ground.yellow_colour(random) - leaf) * random.uniform(0.5, 1)
            elif random.random() < planting.sick / 2:
                colour = ground.dead_colour(random)
                kind = leafless.get(kind, kind) if random.random() < 0.6 else kind
            colour = colour * np.exp(variety * (random.normal() + random.normal(0, 0.35, 3)))
            stage.put(self._solid(kind), place, colour, tallness * random.uniform(0.85, 1.15), lift)

    def _lit(self, stage: Stage, radius: float, marks: np.ndarray, has_foliage: bool = True) -> Marked:
        random = self.random
        chance, translucency = random.random(), 1.0
        if has_foliage and chance < 0.3:
            stage.mottle(self.real.canopy_pattern(random, SIDE))
        elif has_foliage and chance < 0.75:
            # Real boughs, which in a forest would each be a tree: only the outline says that they are one crown.
            stage.mottle(self.real.boughs_pattern(random, SIDE, radius * log_uniform(random, 0.35, 1.2)))
            translucency = log_uniform(random, 1, 4)
        canvas = stage.photo(radius, translucency)
        if random.random() < 0.3:
            canvas[..., :3] *= cv2.exp(np.float32(0.08) * noise(random, SIDE, 40))[..., None]
        return self._marked(canvas, marks)
