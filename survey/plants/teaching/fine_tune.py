"""Fine-tune the shipped network on a few marked plants."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from survey.core.threads import thread_count
from survey.networks.torch_threads import torch_threads
from survey.plants.detection.detector import Detector
from survey.plants.teaching.examples import Example, Marked, similarity
from survey.plants.teaching.torch_network import Network, descend, loss_of

_BATCH, _SIDE_PX = 10, 96
_PEAK_RATE = 3e-4


def fine_tune(detector: Detector, pictures: Sequence[Marked], steps: int, after_step: Callable[[], None]) -> Detector:
    """The network after `steps` batches drawn from the judged parts of the pictures."""
    random = np.random.default_rng(0)
    places = np.concatenate(
        [
            np.insert(np.argwhere(picture.judged[::8, ::8]) * 8, 0, index, axis=1)
            for index, picture in enumerate(pictures)
        ]
    )
    plants = [
        (index, mark["row"], mark["col"]) for index, picture in enumerate(pictures) for mark in _judged_marks(picture)
    ]
    network = Network.from_graph(detector.graph)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0)
    with torch_threads(thread_count()):
        for step in range(steps):
            # Half of the views are near a plant, so that a sparse crop is still seen often.
            chosen = [*random.choice(places, _BATCH // 2), *random.choice(plants, _BATCH // 2)]
            batch = [_varied(pictures[int(index)], row, col, random) for index, row, col in chosen]
            inputs, targets, weights = (torch.from_numpy(np.stack(part)) for part in zip(*batch, strict=True))
            optimiser.param_groups[0]["lr"] = _PEAK_RATE * min((step + 1) / 20, 1.02 - step / steps)
            descend(network, optimiser, loss_of(network(inputs), targets, weights))
            after_step()
    return Detector(network.to_graph(), detector.stride_px)


def _judged_marks(picture: Marked) -> np.ndarray:
    return picture.marks[picture.judged[picture.marks["row"].astype(int), picture.marks["col"].astype(int)]]


def _varied(picture: Marked, row: float, col: float, random: np.random.Generator) -> Example:
    """The ground near a place as another flight might show it: turned, and a little different in size and light."""
    row, col = random.uniform(-0.25, 0.25, 2) * _SIDE_PX + (row, col)
    matrix = similarity(row, col, np.exp(random.normal(0, 0.08)), random.uniform(0, 7), random.random() < 0.5, _SIDE_PX)
    view = picture.warped(matrix, _SIDE_PX)
    saturation = np.exp(random.normal(0, 0.12))
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * np.exp(
        random.normal(0, 0.13) + random.normal(0, 0.015, 3)
    )
    relief = view.relief if random.random() < 0.6 else None
    return replace(view, colour=cv2.transform(view.colour, mixing), relief=relief).example()
