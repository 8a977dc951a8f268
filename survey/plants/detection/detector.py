"""A trained centre-finding network as a file: one that ships, or one from `survey teach`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from survey.core.errors import InputError
from survey.core.settings import Crop
from survey.networks.archive import read_container, write_container
from survey.networks.graph import Graph, onnx_messages
from survey.plants.detection.network_layout import CELL_PX, INPUT_CHANNELS, Output

SHIPPED = Path(__file__).parent / "weights"
# By a network's coarsest stride, how far it sees from a cell.
_REACH_PX = {8: 56, 16: 92}
_SHIPPED_NETWORKS: dict[Crop, str] = {"palm": "palms", "tree": "trees", "row": "rows"}
_KIND, _GRAPH, _EIGHT_BIT = "detector", "centres", "centres_8_bit"


class Score(BaseModel):
    plants: int
    precision: float
    recall: float
    f1: float


class DetectorInfo(BaseModel):
    """What a taught detector knows of its crop. It always looks at the ground in pixels of `pixel_m`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    crop: Crop
    plant_size_m: float = Field(gt=0.001, le=50)
    pixel_m: float = Field(gt=0.00001, le=10)
    threshold: float = Field(gt=0, lt=1)
    colour_nm: tuple[float, float, float]
    marked_plants: int
    held_out: Score
    held_out_before: Score


@dataclass(frozen=True)
class Detector:
    """Pictures that start on a lattice of `stride_px` get the same answers.

    eight_bit: a quicker copy of `graph` in whole numbers, which answers in its place. Only shipped detectors have one.
    """

    graph: Graph
    stride_px: int
    eight_bit: Graph | None = None

    @property
    def answering_graph(self) -> Graph:
        return self.eight_bit or self.graph

    @property
    def reach_px(self) -> int:
        return _REACH_PX[self.stride_px]

    def answer(self, encoded: np.ndarray, also_turned: bool = False) -> np.ndarray:
        """(len(Output), cell rows, cell cols) for one encoded picture, whose sides are multiples of LATTICE_PX.

        also_turned: take the mean with the answer to the picture turned half round, whose mistakes are other ones.
        """
        _, height, width = encoded.shape
        if height % self.stride_px or width % self.stride_px:
            encoded = np.pad(encoded, [(0, 0), (0, -height % self.stride_px), (0, -width % self.stride_px)])
        answer = self.answering_graph.run(encoded[None])[0]
        if also_turned:
            turned = self.answer(np.flip(encoded, (1, 2)).copy())
            turned[[Output.ROW_OFFSET, Output.COL_OFFSET]] *= -1
            answer = (answer + np.flip(turned, (1, 2))) / 2
        return answer[:, : height // CELL_PX, : width // CELL_PX]

    def save(self, path: Path, info: DetectorInfo | None = None) -> None:
        graphs = {_GRAPH: self.graph}
        # A taught detector's file is vetted when it is read, and that lets no whole-number arithmetic through.
        if self.eight_bit is not None and info is None:
            graphs[_EIGHT_BIT] = self.eight_bit
        write_container(path, _KIND, {} if info is None else info.model_dump(), graphs)


@cache
def shipped_detector(crop: Crop) -> Detector:
    return read_shipped(SHIPPED / f"{_SHIPPED_NETWORKS[crop]}.detector")


def read_shipped(path: Path) -> Detector:
    graphs = read_container(path, _KIND, shipped=True).graphs
    return Detector(graphs[_GRAPH], stride_px_of(graphs[_GRAPH]), graphs.get(_EIGHT_BIT))


def stride_px_of(graph: Graph) -> int:
    """A network comes back from its coarsest stride to cells by doubling."""
    nodes = onnx_messages().ModelProto.FromString(graph.onnx_bytes).graph.node
    return CELL_PX * 2 ** sum(node.op_type == "Resize" for node in nodes)


def load_detector(path: Path) -> tuple[Detector, DetectorInfo]:
    """A detector that `survey teach` wrote."""
    container = read_container(path, _KIND)
    damaged = InputError(path, "this is not a detector that `survey teach` wrote, or it is damaged", "Teach it again.")
    try:
        graph, info = container.graphs[_GRAPH], DetectorInfo.model_validate(container.description)
    except (KeyError, ValidationError) as error:
        raise damaged from error
    trial = graph.run(np.zeros((1, INPUT_CHANNELS, 8 * CELL_PX, 8 * CELL_PX)))
    stride_px = stride_px_of(graph)
    if stride_px not in _REACH_PX or not 1 <= info.plant_size_m / info.pixel_m <= 100:
        raise damaged
    if trial.shape != (1, len(Output), 8, 8) or trial.dtype != np.float32 or not np.isfinite(trial).all():
        raise damaged
    return Detector(graph, stride_px), info
