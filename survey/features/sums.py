"""Mean spectra of labelled regions, in one pass over a scene's values as they are stored."""

import numpy as np

from survey.core.compiled import compiled
from survey.core.grid import Window
from survey.scene.base import Scene, chunks


def sum_spectra(
    scene: Scene, step: int, window: Window, regions: np.ndarray, groups: np.ndarray, counts: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Reflectance summed over two labellings of the same pixels.

    window: on `scene.grid.reduced(step)`.
    regions, groups: int32 of the window's shape, 1 to their `counts`. A pixel in no region is in no group either.
    Returns (count, bands + 1) for each, whose last column is the number of pixels.
    """
    band_count = len(scene.bands)
    sums = np.zeros((sum(counts) + 1, band_count + 1))
    for chunk in chunks(scene, window.intersection(scene.grid.reduced(step).window), band_count, step):
        inside = chunk.within(window)
        if not regions[inside].any():
            continue
        patch = scene.read(chunk.scaled(step))
        valid = np.array(patch.valid, order="C")
        runs = _runs(regions, groups, inside[0].start, inside[1].start, valid, step, counts[0])
        gain, offset = patch.gain.astype(float), patch.offset.astype(float)
        if patch.stored.strides[0] < patch.stored.strides[2]:
            _add_pixel_by_pixel(np.ascontiguousarray(patch.stored.transpose(1, 2, 0)), runs, gain, offset, sums)
        else:
            _add_band_by_band(patch.stored, runs, gain, offset, sums)
    return sums[1 : counts[0] + 1], sums[counts[0] + 1 :]


def means(sums: np.ndarray, fallback: np.ndarray | float = np.nan) -> np.ndarray:
    """Mean spectra from `sum_spectra`, with `fallback` for regions that had no valid pixel."""
    pixels = sums[..., -1:]
    return np.where(pixels > 0, sums[..., :-1] / np.maximum(pixels, 1), fallback).astype(np.float32)


@compiled()
def _runs(
    regions: np.ndarray, groups: np.ndarray, top: int, left: int, valid: np.ndarray, step: int, group_base: int
) -> np.ndarray:
    """Stretches of a row with the same labels: row, first column, end column, and the sums' rows or 0.

    `valid` starts at `top` and `left` of the labels.
    """
    runs = np.empty((valid.size, 5), np.int32)
    count = 0
    for row in range(valid.shape[0]):
        row_regions, row_groups = regions[top + row // step][left:], groups[top + row // step][left:]
        last_region = last_group = 0
        for coarse_col in range(valid.shape[1] // step):
            group = row_groups[coarse_col]
            for col in range(coarse_col * step, (coarse_col + 1) * step):
                region = row_regions[coarse_col] if valid[row, col] else 0
                if region:
                    if region != last_region or group != last_group:
                        runs[count, 0], runs[count, 1] = row, col
                        runs[count, 3], runs[count, 4] = region, group_base + group if group else 0
                        count += 1
                    runs[count - 1, 2] = col + 1
                last_region, last_group = region, group
    return runs[:count]


@compiled(inline="always")
def _add_run(total: np.ndarray, run: np.ndarray, gain: np.ndarray, offset: np.ndarray, sums: np.ndarray) -> None:
    length = run[2] - run[1]
    for which in range(3, 5 if run[4] else 4):
        target = run[which]
        for band in range(len(gain)):
            sums[target, band] += total[band] * gain[band] + length * offset[band]
        sums[target, len(gain)] += length


@compiled()
def _add_pixel_by_pixel(
    pixels: np.ndarray, runs: np.ndarray, gain: np.ndarray, offset: np.ndarray, sums: np.ndarray
) -> None:
    total = np.empty(len(gain))
    for run in runs:
        total.fill(0.0)
        for col in range(run[1], run[2]):
            spectrum = pixels[run[0], col]
            for band in range(len(gain)):
                total[band] += spectrum[band]
        _add_run(total, run, gain, offset, sums)


@compiled()
def _add_band_by_band(
    planes: np.ndarray, runs: np.ndarray, gain: np.ndarray, offset: np.ndarray, sums: np.ndarray
) -> None:
    """Along one row of four bands at a time: memory is read in order, and the four sums don't wait for each other."""
    last_band = len(gain) - 1
    totals = np.empty((planes.shape[2], len(gain) + 3))
    first = 0
    while first < len(runs):
        row, stop = runs[first, 0], first
        while stop < len(runs) and runs[stop, 0] == row:
            stop += 1
        for band in range(0, len(gain), 4):
            one, two = planes[band, row], planes[min(band + 1, last_band), row]
            three, four = planes[min(band + 2, last_band), row], planes[min(band + 3, last_band), row]
            for run in range(first, stop):
                a = b = c = d = 0.0
                for col in range(np.uint64(runs[run, 1]), np.uint64(runs[run, 2])):
                    a, b, c, d = a + one[col], b + two[col], c + three[col], d + four[col]
                at = run - first
                totals[at, band], totals[at, band + 1], totals[at, band + 2], totals[at, band + 3] = a, b, c, d
        for run in range(first, stop):
            _add_run(totals[run - first], runs[run], gain, offset, sums)
        first = stop
