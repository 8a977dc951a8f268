"""Using a flight's overlaps: to test how the camera is mounted, to align the views and to level them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from survey.core.errors import InputError
from survey.flight.settings import Settings
from survey.scene.alignment import Alignment, align, refuse_if_misaligned
from survey.scene.levelling import level
from survey.scene.matching import Matcher, Overlap, find_overlaps, refreshed
from survey.scene.views import View, ViewMosaic, covering_grid

# Overlaps that agree this well leave no room for a better mounting.
CLEAR_LIKENESS = 0.9
TRIAL_PATCHES = 12
MAX_THREADS = 4

Change = Mapping[str, object]
Remount = Callable[[Change, int], View | None]


class BetterMountingError(Exception):
    """The overlaps agree far better with these `[camera]` settings."""

    def __init__(self, change: Change, likeness: float, better_likeness: float) -> None:
        super().__init__(change, likeness, better_likeness)
        self.change, self.likeness, self.better_likeness = change, likeness, better_likeness

    def as_input_error(self, folder: Path) -> InputError:
        cause = (
            f"its overlaps are misaligned with the camera as it is set (correlation {self.likeness:.2f}), "
            f"but agree with another setting ({self.better_likeness:.2f})"
        )
        lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in self.change.items())
        return InputError(folder, cause, f"Put this in flight.toml:\n[camera]\n{lines}")


def reconcile(
    folder: Path,
    mosaic: ViewMosaic,
    settings: Settings,
    from_start: bool,
    changes: Sequence[Change] = (),
    remount: Remount | None = None,
) -> tuple[ViewMosaic, list[str]]:
    """The aligned and levelled mosaic, and sentences on both. `remount` places a view under one of `changes`."""
    wanted = settings.overlaps
    if not wanted.align and not wanted.level:
        return mosaic, []
    matcher = Matcher(min(settings.workers or os.cpu_count() or 1, MAX_THREADS))
    overlaps, sentences = find_overlaps(mosaic), []
    if wanted.align:
        alignment = align(mosaic, overlaps, matcher, wanted.search_m)
        if remount and (alignment.likeness < CLEAR_LIKENESS or alignment.is_warped):
            _try_mountings(mosaic, overlaps, matcher, wanted.search_m, changes, remount)
        suspects = "[ground] elevation_m, and [camera] fov_deg, time_offset_s and boresight_deg"
        refuse_if_misaligned(folder, alignment, wanted.search_m, suspects if remount else "the images' georeferencing")
        sentences.append(alignment.describe())
    else:
        alignment = Alignment(mosaic, matcher.match(mosaic, overlaps, 1, 0))
    mosaic = alignment.mosaic
    if wanted.level and alignment.ties:
        mosaic, sentence = level(mosaic, alignment.ties, from_start)
        sentences.append(sentence)
    place = mosaic.grid.transform
    return replace(
        mosaic, grid=covering_grid(folder, mosaic.views, place.a, mosaic.grid.crs, (place.c, place.f))
    ), sentences


def _try_mountings(
    mosaic: ViewMosaic,
    overlaps: Sequence[Overlap],
    matcher: Matcher,
    search_m: float,
    changes: Sequence[Change],
    remount: Remount,
) -> None:
    """Align a few overlaps under each other mounting, and raise if one does far better."""
    count = min(len(overlaps), 2 if mosaic.views[0].geometry.pivot is None else TRIAL_PATCHES // 2)
    few = [overlaps[index * len(overlaps) // count] for index in range(count)]
    involved = {index for overlap in few for index in (overlap.first, overlap.second)}
    matcher = replace(matcher, max_patches=TRIAL_PATCHES // count)

    def likeness_under(change: Change) -> float:
        views = tuple(
            remount(change, index) or view if index in involved else view for index, view in enumerate(mosaic.views)
        )
        if any(views[index] is mosaic.views[index] for index in involved):
            return 0.0
        trial = replace(mosaic, views=views)
        return float(np.nan_to_num(align(trial, refreshed(trial, few), matcher, search_m).likeness))

    present, likenesses = likeness_under({}), [likeness_under(change) for change in changes]
    # Of changes that do about equally well, the first is the simplest.
    best = next(index for index, likeness in enumerate(likenesses) if likeness >= max(likenesses) - 0.01)
    if likenesses[best] > max(0.5, present + 0.04) and 1 - likenesses[best] < 0.7 * (1 - present):
        raise BetterMountingError(changes[best], present, likenesses[best])
