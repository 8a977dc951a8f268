"""Bands that lie off each other, as those of a camera with a lens for each can: measured, and moved back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from survey.core.bands import Bands
from survey.core.grid import Grid, Window
from survey.core.notes import Notes, listed
from survey.scene.base import Patch, Scene
from survey.scene.checks.pixel_sample import PixelSample

# Offsets are looked for this many pixels each way, and then in pixels `COARSE_STEP` times larger.
REACH = 24
COARSE_STEP, COARSE_WINDOWS = 4, 4
# Correlations of two bands' edges. Unrelated ground stays under the first.
LEAST_LIKENESS, CLEAR_LIKENESS = 0.25, 0.4
# An offset must fit this much better than none. Along unbroken rows, and over a regular planting, many fit alike.
LEAST_GAIN, CLEAR_GAIN = 1.25, 1.6
# Offsets that differ across the flight are named from the first. From either of the others, they change a verdict.
NOTABLE_PIXELS, HARMFUL_PIXELS, HARMFUL_M = 2, 4, 0.5
_LEAST_SIDE = 48
_NONE = (0, 0)

# Rows and columns by which a band's picture lies further down and to the right than it should.
Offset = tuple[int, int]


class Match(NamedTuple):
    offset: Offset
    is_clear: bool


_IN_PLACE = Match(_NONE, True)


@dataclass(frozen=True, eq=False)
class RegisteredScene:
    """`source`, with each band moved back by its offset. The values stay as they are stored."""

    source: Scene
    offsets: tuple[Offset, ...]

    @property
    def grid(self) -> Grid:
        return self.source.grid

    @property
    def bands(self) -> Bands:
        return self.source.bands

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.source.block_shape

    def read(self, window: Window, bands: Sequence[int] | None = None) -> Patch:
        chosen = list(range(len(self.bands)) if bands is None else bands)
        offsets = {_NONE, *(self.offsets[band] for band in chosen)}
        places = {
            (down, right): Window(window.row + down, window.col + right, *window.shape) for down, right in offsets
        }
        around = window
        for place in places.values():
            around = around.union(place)
        patch = self.source.read(around, chosen)
        planes = zip(patch.stored, chosen, strict=True)
        stored = np.stack([plane[places[self.offsets[band]].within(around)] for plane, band in planes])
        valid = np.logical_and.reduce([patch.valid[place.within(around)] for place in places.values()])
        return Patch(stored, valid, patch.gain, patch.offset)


def register_bands(sample: PixelSample, notes: Notes) -> Scene:
    """The sample's own scene, unless its bands lie apart."""
    scene = sample.scene
    if len(sample.roles) < 2:
        return scene
    matches = _matches(sample.patches, _reference(sample))
    offsets = [_agreed(each) for each in matches]
    if None in offsets:
        offsets = _with_far_offsets(sample, offsets)
    if any(offset not in (None, _NONE) for offset in offsets):
        scene = RegisteredScene(scene, _for_every_band(sample, [offset or _NONE for offset in offsets]))
        matches = _matches(PixelSample.of(scene).patches, _reference(sample))
        notes.alert(_describe(scene))
    _check_evenness(sample, matches, notes)
    return scene


def _reference(sample: PixelSample) -> int:
    """Green shares the most edges with both the other colours and the near infrared."""
    return list(sample.roles).index("green") if sample.has("green") else 0


def _matches(patches: Sequence[Patch], reference: int) -> list[list[Match]]:
    """For each band, its offset from the reference in each window that shows one."""
    found: list[list[Match]] = [[] for _ in patches[0].stored] if patches else []
    for patch in (patch for patch in patches if min(patch.valid.shape) >= _LEAST_SIDE):
        is_inside = None if patch.valid.all() else cv2.erode(patch.valid.astype(np.uint8), np.ones((3, 3), np.uint8))
        for band, match in enumerate(_window_matches([_edges(plane, is_inside) for plane in patch.stored], reference)):
            if match is not None:
                found[band].append(match)
    return found


def _window_matches(edges: list[np.ndarray], reference: int) -> list[Match | None]:
    """In a closed crop, green shows a row's sunlit side and red the soil beside it, which looks like an offset.

    So a band also lies right if it plainly lies on another that does.
    """
    matches = [_IN_PLACE if band == reference else _match(edges[reference], own) for band, own in enumerate(edges)]
    in_place = [own for own, match in zip(edges, matches, strict=True) if match == _IN_PLACE]
    for band, match in enumerate(matches):
        if match not in (None, _IN_PLACE) and any(_is_in_register(other, edges[band]) for other in in_place):
            matches[band] = _IN_PLACE
    return matches


def _edges(plane: np.ndarray, is_inside: np.ndarray | None) -> np.ndarray:
    """(rows, cols, 2) the gradient with its angle doubled, since leaves are dark in one band and bright in another."""
    values = plane.astype(np.float32)
    if is_inside is not None:
        values = np.nan_to_num(values).clip(-1e6, 1e6)
    across, down = cv2.Sobel(values, -1, 1, 0), cv2.Sobel(values, -1, 0, 1)
    weight = 1 / (cv2.magnitude(across, down) + np.float32(1e-9))
    if is_inside is not None:
        weight *= is_inside
    return cv2.merge([(across * across - down * down) * weight, 2 * across * down * weight])


def _match(fixed: np.ndarray, moving: np.ndarray) -> Match | None:
    """None where the two show too little in common to tell."""
    if _is_in_register(fixed, moving):
        return _IN_PLACE
    reach = min(REACH, min(fixed.shape[:2]) // 4)
    middle = fixed[reach:-reach, reach:-reach]
    if not moving.any() or not middle.any():
        return None
    likeness = cv2.matchTemplate(moving, middle, cv2.TM_CCOEFF_NORMED)
    best, unmoved = float(likeness.max()), float(likeness[reach, reach])
    if best < LEAST_LIKENESS:
        return None
    if best < LEAST_GAIN * unmoved:
        return _IN_PLACE
    # Of offsets that fit alike, the shortest.
    down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    peak = (likeness * (1 - 0.005 * np.hypot(down, right))).argmax()
    offset = int(down.flat[peak]), int(right.flat[peak])
    is_clear = best >= max(CLEAR_LIKENESS, CLEAR_GAIN * unmoved)
    return Match(offset, is_clear) if max(map(abs, offset)) < reach else None


def _is_in_register(fixed: np.ndarray, moving: np.ndarray) -> bool:
    """A quick test, which most bands pass: they fit well as they lie, and no better one pixel off."""
    one, other = fixed.ravel(), moving.ravel()
    here = one @ other
    if here <= CLEAR_LIKENESS * np.sqrt(float(one @ one) * float(other @ other)):
        return False
    steps = (fixed[0, 0].size, fixed[0].size)
    return all(here >= max(one[step:] @ other[:-step], one[:-step] @ other[step:]) for step in steps)


def _agreed(matches: Sequence[Match]) -> Offset | None:
    """The offset that most windows show, to within a pixel. Chance gives faint matches, but not the same one thrice."""
    if not matches:
        return None
    offsets = np.array([match.offset for match in matches])
    middle = np.rint(np.median(offsets, axis=0))
    agreeing = [match for match in matches if np.abs(match.offset - middle).max() <= 1]
    is_enough = len(agreeing) > 2 or any(match.is_clear for match in agreeing)
    return (int(middle[0]), int(middle[1])) if is_enough and len(agreeing) > len(matches) / 2 else None


def _with_far_offsets(sample: PixelSample, offsets: list[Offset | None]) -> list[Offset | None]:
    """A second try, from further away, for the bands that have no offset."""
    scene, bands = sample.scene, list(sample.roles.values())
    coarse = _matches(PixelSample.of(scene, COARSE_STEP, COARSE_WINDOWS).patches, _reference(sample))
    rough = [_NONE] * len(scene.bands)
    for band, near, matches in zip(bands, offsets, coarse, strict=False):
        if near is None and (far := _agreed(matches)):
            rough[band] = far[0] * COARSE_STEP, far[1] * COARSE_STEP
    if set(rough) == {_NONE}:
        return offsets
    fine = _matches(PixelSample.of(RegisteredScene(scene, tuple(rough))).patches, _reference(sample))
    refined = list(offsets)
    for place, (band, matches) in enumerate(zip(bands, fine, strict=False)):
        if rough[band] != _NONE and (rest := _agreed(matches)):
            refined[place] = rough[band][0] + rest[0], rough[band][1] + rest[1]
    return refined


def _for_every_band(sample: PixelSample, named: list[Offset]) -> tuple[Offset, ...]:
    """A band without a name starts from the offset of the nearest with one. Most bands are taken to lie right."""
    scene, roles = sample.scene, list(sample.roles.values())
    offsets = [named[int(np.abs(np.subtract(roles, band)).argmin())] for band in range(len(scene.bands))]
    if len(roles) < len(scene.bands):
        roughly = RegisteredScene(scene, tuple(offsets))
        matches = _matches(
            [roughly.read(window) for window in sample.windows[:: len(sample.windows) // 4 or 1]],
            roles[_reference(sample)],
        )
        rests = (_agreed(each) or _NONE for each in matches)
        offsets = [(down + rest[0], right + rest[1]) for (down, right), rest in zip(offsets, rests, strict=True)]
    counts = Counter(offsets)
    usual = max(counts, key=lambda offset: (counts[offset], offset == _NONE))
    return tuple((down - usual[0], right - usual[1]) for down, right in offsets)


def _check_evenness(sample: PixelSample, matches: list[list[Match]], notes: Notes) -> None:
    """What is left cannot be removed by moving a whole band."""
    lengths = [sorted(np.hypot(*match.offset) for match in each if match.is_clear) for each in matches]
    # The offset that a quarter of the windows reach. One alone may be misled.
    worst = [each[-max(len(each) // 4, 2)] if len(each) > 2 else 0.0 for each in lengths]
    pixels = max(worst, default=0.0)
    if pixels >= NOTABLE_PIXELS:
        alert_uneven_offset(sample, worst.index(pixels), pixels, HARMFUL_M, notes)


def alert_uneven_offset(sample: PixelSample, place: int, pixels: float, harmful_m: float, notes: Notes) -> None:
    """`place` is the band's among the sample's."""
    band = list(sample.roles.values())[place]
    length_m = pixels * sample.scene.grid.mean_pixel_size_m
    text = (
        "The bands are out of register by amounts that differ across the flight, and so cannot be moved back: "
        f"{sample.scene.bands.wavelengths_nm[band]:g} nm lies {pixels:.0f} pixels ({length_m:.2g} m) or more off in "
        "parts of it. Align the bands in the program that made the mosaic, and export it again."
    )
    notes.alert(text, bars="judging" if pixels >= HARMFUL_PIXELS or length_m >= harmful_m else "treatment")


def _describe(scene: RegisteredScene) -> str:
    moved = []
    for centre_nm, offset in zip(scene.bands.wavelengths_nm, scene.offsets, strict=True):
        if offset != _NONE:
            length_m = np.hypot(*np.multiply(offset, scene.grid.pixel_size_m))
            moved.append(f"{centre_nm:g} nm by {length_m:.2g} m ({np.hypot(*offset):.3g} px)")
    return f"The bands were out of register. Their offset was measured and removed: {listed(moved)}."
