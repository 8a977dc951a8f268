"""The fixed sample that all the checks share: a few windows of the flown ground, in the named bands."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from survey.core.bands import NAMED_BANDS_NM
from survey.core.grid import Window
from survey.scene.base import Patch, Scene, read_reduced, spread_shares
from survey.scene.flown_windows import flown_windows

SIDE = 128
WINDOWS = 12
TRIES, _MOST_SEARCHED = 48, 20_000
LEAST_VALID_SHARE = 0.3
# Means of blocks this wide are free of most of a sensor's noise.
BLOCK = 4


@dataclass(frozen=True, eq=False)
class PixelSample:
    """`patches` hold the bands of `roles`, which says where each is among the scene's."""

    scene: Scene
    roles: dict[str, int]
    windows: list[Window]
    patches: list[Patch]

    @classmethod
    def of(cls, scene: Scene, step: int = 1, count: int = WINDOWS) -> "PixelSample":
        """With a `step`, its windows are of `scene.grid.reduced(step)`."""
        roles = {role: band for role in NAMED_BANDS_NM if (band := scene.bands.named(role)) is not None}
        candidates = spread_windows(scene.grid.reduced(step).window) if roles else []
        found: dict[Window, Patch] = {}
        while candidates and len(found) < count:
            wanted = count - len(found)
            found |= _flown_patches(scene, roles, candidates[:wanted], step)
            candidates = candidates[wanted:]
        if roles and step == 1 and len(found) < count / 3:
            found = _flown_patches(scene, roles, _searched_windows(scene, count), 1) or found
        return cls(scene, roles, list(found), list(found.values()))

    def at(self, windows: list[Window]) -> "PixelSample":
        """The same bands in other windows."""
        found = _flown_patches(self.scene, self.roles, windows, 1)
        return replace(self, windows=list(found), patches=list(found.values()))

    def joined(self, other: "PixelSample") -> "PixelSample":
        return replace(self, windows=self.windows + other.windows, patches=self.patches + other.patches)

    @cached_property
    def planes(self) -> list[dict[str, np.ndarray]]:
        """Each window's reflectance, by role."""
        return [dict(zip(self.roles, patch.reflectance(), strict=True)) for patch in self.patches]

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        """By role, the mean of each wholly valid block. `window` is the number of each block's window."""
        means = [
            block_means(list(planes.values()), patch.valid)
            for planes, patch in zip(self.planes, self.patches, strict=True)
        ]
        numbers = np.repeat(np.arange(len(means)), [values.shape[1] for values in means])
        return dict(zip(self.roles, np.hstack(means), strict=True)) | {"window": numbers}

    def pixels(self, role: str) -> np.ndarray:
        """The reflectance of every valid pixel."""
        return np.concatenate([one[role][patch.valid] for one, patch in zip(self.planes, self.patches, strict=True)])

    def has(self, *roles: str) -> bool:
        return all(role in self.roles for role in roles)

    def is_widespread(self, chosen: np.ndarray) -> bool:
        """Whether some of the `blocks` lie in most windows, as a crop does and a pond or a roof does not."""
        counts = np.bincount(self.blocks["window"], chosen, len(self.windows))
        return bool((counts > 0.1 * counts.mean()).mean() >= 0.5)


def _flown_patches(scene: Scene, roles: dict[str, int], windows: list[Window], step: int) -> dict[Window, Patch]:
    found = {}
    # A JPEG or PNG is decoded from the top again for each step back.
    for window in sorted(windows, key=lambda window: window.row):
        patch = read_reduced(scene, window, list(roles.values()), step)
        if patch.valid.mean() >= LEAST_VALID_SHARE and min(window.shape) >= BLOCK:
            found[window] = patch
    return found


def _searched_windows(scene: Scene, count: int) -> list[Window]:
    """For a grid that is nearly empty, such as that of a diagonal strip or of fields far apart."""
    whole = scene.grid.window
    if whole.height * whole.width <= TRIES * SIDE**2:
        return []
    flown = flown_windows(scene, max(SIDE, int(np.sqrt(whole.height * whole.width / _MOST_SEARCHED))), count)
    return [window_around(one.row + one.height // 2, one.col + one.width // 2, whole) for one in flown]


def window_around(row: int, col: int, whole: Window) -> Window:
    top, left = np.minimum(np.subtract((row, col), SIDE // 2), np.subtract(whole.shape, SIDE)).clip(min=0).tolist()
    return Window(top, left, SIDE, SIDE).intersection(whole)


def spread_windows(whole: Window) -> list[Window]:
    """Squares of a lattice, which seldom straddle a file's tiles, in an order whose every beginning is spread."""
    corners = (spread_shares(4 * TRIES) * whole.shape).astype(int) // SIDE * SIDE
    # Those on the last row and column move inwards, to be whole.
    corners = np.minimum(corners, np.subtract(whole.shape, SIDE)).clip(min=0)
    windows = (Window(row, col, SIDE, SIDE).intersection(whole) for row, col in corners.tolist())
    return list(dict.fromkeys(windows))[:TRIES]


def block_means(planes: list[np.ndarray], valid: np.ndarray) -> np.ndarray:
    """(planes, blocks) for the blocks that are valid throughout."""
    rows, cols = valid.shape[0] // BLOCK, valid.shape[1] // BLOCK
    share, *means = (
        cv2.resize(plane[: rows * BLOCK, : cols * BLOCK], (cols, rows), interpolation=cv2.INTER_AREA)
        for plane in (valid.astype(np.float32), *planes)
    )
    return np.array(means)[:, share > 0.99]
