"""What light, cameras and mosaicking do to a scene."""

from dataclasses import replace

import cv2
import numpy as np

from survey.plants.detection.network_layout import colour_levels
from survey.plants.teaching.examples import Marked, similarity
from training.ground import across_rows, log_uniform
from training.sprites import Random, noise


def photographed(scene: Marked, random: Random, side: int) -> Marked:
    """A square of the scene as some flight might show it, ready for `Marked.example`."""
    # The real flights are small tiles with gaps between. Their edges must not tell them from the drawn fields.
    corners = random.integers(len(scene.valid) - side + 1, size=(3, 2)).tolist()
    corner = max(corners, key=lambda top_left: scene.valid[top_left[0] :, top_left[1] :][:side, :side].sum())
    # Nor must the blur of their resampling.
    row, col = np.add(corner, side // 2) + random.uniform(-0.5, 0.5, 2) * (random.random() < 0.4)
    view = scene.warped(similarity(row, col, 1, random.integers(4) * np.pi / 2, random.random() < 0.5, side), side)
    mean_colour = np.array(cv2.mean(scene.colour, scene.valid.view(np.uint8))[:3]) + 0.01
    if random.random() < 0.2:
        gamma = log_uniform(random, 0.7, 2.0)
        view, mean_colour = replace(view, colour=cv2.pow(np.maximum(view.colour, 0), gamma)), mean_colour**gamma
    mixing, haze = _colour_mixing(random), random.uniform(-0.2, 0.5) * mean_colour.mean() * (random.random() < 0.6)
    haze = haze * random.lognormal(0, 0.2, 3)
    colour = cv2.transform(view.colour, np.column_stack([mixing, haze]))
    mean_colour = np.maximum(mixing @ mean_colour + haze, 0.02)
    colour = _degraded(_clouded(_stretched(colour, random), random), random, float(mean_colour.mean()))
    # The flight's mean colour is not this scene's.
    levels = colour_levels(mean_colour, random.uniform(0.2, 1)) * np.exp(
        random.normal(0, 0.17) + random.normal(0, 0.03, 3)
    )
    colour = cv2.transform(colour, np.diag(1 / levels))
    relief = view.relief if random.random() < 0.15 else None
    valid = view.valid & _flown(random, side) & _flown(random, side)
    if random.random() < 0.05:
        # Where white stands for "no data", glare leaves pinholes.
        valid &= (colour[..., 0] < np.quantile(colour[::4, ::4, 0], 0.93)) | (random.random(valid.shape) > 0.1)
    return replace(view, colour=colour, valid=valid, relief=relief)


def _colour_mixing(random: Random) -> np.ndarray:
    saturation = log_uniform(random, 0.55, 1.7)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + random.normal(0, 0.035, (3, 3))
    chance = random.random()
    if chance < 0.06:
        mixing[2] = mixing[0]  # No blue band: red stands in.
    elif chance < 0.1:
        mixing = np.array([[1, 0, 0], [-0.8, 1.8, 0], [1, 0, 0]]) @ mixing  # Infrared stands in for green.
    return mixing


def _stretched(colour: np.ndarray, random: Random) -> np.ndarray:
    """Now and then with more local contrast, and with the palest ground burnt out to white."""
    if random.random() > 0.2:
        return colour
    gain = random.uniform(0, 0.7)
    colour = cv2.addWeighted(colour, 1 + gain, cv2.GaussianBlur(colour, (0, 0), random.uniform(1.5, 5)), -gain, 0)
    return np.minimum(colour, np.quantile(colour[::4, ::4], random.uniform(0.88, 1)).astype(np.float32))


def _clouded(colour: np.ndarray, random: Random) -> np.ndarray:
    if random.random() > 0.3:
        return colour
    cloud = np.clip(noise(random, len(colour), 100) * log_uniform(random, 0.7, 20), 0, 1)
    return colour * (1 - np.float32(random.uniform(0.1, 0.45)) * cloud)[..., None]


def _degraded(colour: np.ndarray, random: Random, level: float) -> np.ndarray:
    side = len(colour)
    if random.random() < 0.25:
        coarse = int(side / log_uniform(random, 1.1, 2.8))
        colour = cv2.resize(colour, (coarse, coarse), interpolation=cv2.INTER_AREA)
    elif random.random() < 0.4:
        colour = cv2.addWeighted(
            colour, 1 + (sharpening := random.uniform(-1, 0.8)), cv2.GaussianBlur(colour, (5, 5), 1), -sharpening, 0
        )
    if random.random() < 0.4:
        grain = random.random(colour.shape, np.float32) - np.float32(0.5)
        colour = colour + grain * np.float32(level * log_uniform(random, 0.03, 0.45))
    if random.random() < 0.2:
        stored = cv2.convertScaleAbs(np.maximum(colour[..., ::-1], 0), alpha=100 / level)
        jpeg = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(55, 95))])[1]
        colour = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1] * np.float32(level / 100)
    return cv2.resize(colour, (side, side))


def _flown(random: Random, side: int) -> np.ndarray:
    if random.random() > 0.18:
        return np.ones((side, side), bool)
    across = across_rows(side, random.choice([0, np.pi / 2, random.uniform(0, 7)])) - random.uniform(0, side / 2)
    return (across < 0) | (across > log_uniform(random, 3, 200))
