"""A fixed sample of a flight, and what the network finds in it at each magnification."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from survey.core.grid import Window
from survey.core.settings import Crop
from survey.plants.detection.detector import shipped_detector
from survey.plants.detection.network_input import Picture, Pixels, levels_of, palm_levels_of
from survey.plants.detection.network_layout import LATTICE_PX, Output, cell_greenness
from survey.plants.detection.peaks import PEAK, PeakRule, find_peaks
from survey.scene.base import Scene
from survey.scene.flown_windows import flown_windows, spread_order

_WINDOW_M = 56.0
_WINDOW_PX = (256, 2560)
_SAMPLE_PX = 9_000_000
_WINDOWS = (2, 8)
_VIEW_PX = 192
_VIEWS = 8


@dataclass(frozen=True, eq=False)
class Look:
    """The sample at one magnification: the PEAKs of any plant and of palms, and each valid cell's greenness."""

    pixel_m: float
    peaks: dict[Output, np.ndarray]
    greenness: np.ndarray


class FlightSample:
    """Windows spread over the flown ground. A larger `effort` takes that many times more of them."""

    def __init__(self, scene: Scene, surface: Scene | None, effort: int = 1) -> None:
        self.grid, self.effort = scene.grid, effort
        side = int(np.clip(_WINDOW_M / self.grid.mean_pixel_size_m, *_WINDOW_PX))
        count = effort * int(np.clip(_SAMPLE_PX // side**2, *_WINDOWS))
        windows = flown_windows(scene, side, count)
        self.is_whole = len(windows) < count
        self.windows = [Pixels.read(scene, surface, window) for window in windows]
        thinned = (pixels.part(np.s_[::7], np.s_[::7]) for pixels in self.windows)
        pictures = [pixels.picture(pixels.patch.valid.shape, 1) for pixels in thinned]
        self.levels, self.palm_levels = levels_of(pictures, scene.bands), palm_levels_of(pictures, scene.bands)
        self._inputs: dict[float, list[np.ndarray]] = {}

    def look(self, crop: Crop, pixel_m: float) -> Look:
        """Through the network for this crop."""
        if pixel_m not in self._inputs:
            self._inputs[pixel_m] = [picture.encoded(self.levels) for picture in self._views(pixel_m)]
        inputs, detector = self._inputs[pixel_m], shipped_detector(crop)
        answers = [(detector.answer(encoded), encoded) for encoded in inputs]
        peaks = {
            rule.output: np.concatenate([np.empty(0, PEAK), *(find_peaks(*answer, rule) for answer in answers)])
            for rule in (PeakRule(Output.PLANT, 0.3, strip_cells=5), PeakRule(Output.PALM, 0.3))
        }
        greenness = np.concatenate([[], *(cell_greenness(encoded).ravel() for encoded in inputs)])
        return Look(pixel_m, peaks, greenness[np.isfinite(greenness)])

    def _views(self, pixel_m: float) -> list[Picture]:
        """Parts of the windows, each about _VIEW_PX across at this pixel size."""
        spans = pixel_m / np.array(self.grid.pixel_size_m)
        parts = [
            (pixels, part)
            for pixels in self.windows
            for part in _even_parts(Window(0, 0, *pixels.patch.valid.shape), _VIEW_PX * spans)
        ]
        pictures: list[Picture] = []
        for index in spread_order(len(parts)):
            pixels, part = parts[index]
            height, width = (np.array(part.shape) / spans // LATTICE_PX * LATTICE_PX).astype(int).tolist()
            rows = slice(part.row, part.row + round(height * spans[0]))
            cols = slice(part.col, part.col + round(width * spans[1]))
            if min(height, width) >= 3 * LATTICE_PX and pixels.patch.valid[rows, cols][::4, ::4].mean() > 0.1:
                pictures.append(pixels.part(rows, cols).picture((height, width), pixel_m))
            if sum(picture.valid.size for picture in pictures) >= self.effort * _VIEWS * _VIEW_PX**2:
                break
        return pictures


def _even_parts(window: Window, sides: np.ndarray) -> list[Window]:
    """Equal parts of a window at the origin, as near to `sides` rows and columns as whole numbers of them allow."""
    counts = np.maximum(np.rint(np.array(window.shape) / sides), 1)
    return list(window.split(*np.ceil(np.array(window.shape) / counts).astype(int).tolist()))
