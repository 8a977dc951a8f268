"""Polygons without holes, as plain arrays. An estate has millions of fronds, and shapely's objects are slow to make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely

_WKB_HEAD = np.dtype([("order", "u1"), ("kind", "<u4"), ("rings", "<u4"), ("points", "<u4")])
_LITTLE_ENDIAN, _POLYGON = 1, 3
_POINT_BYTES = 16
# The sine of an angle that rounding could turn the other way.
_LEAST_SINE = 1e-5


@dataclass(frozen=True, eq=False)
class Rings:
    """Ring i is rows `starts[i]` to `starts[i + 1]` of `points`, which are x and y. It ends on its first point."""

    points: np.ndarray
    starts: np.ndarray

    @staticmethod
    def counted(points: np.ndarray, counts: np.ndarray) -> Rings:
        return Rings(points, np.append(0, np.cumsum(counts, dtype=np.int64)))

    @staticmethod
    def of(polygons: np.ndarray) -> Rings:
        return Rings.counted(shapely.get_coordinates(polygons), shapely.get_num_coordinates(polygons))

    @staticmethod
    def through(corners: np.ndarray) -> Rings:
        """From (rings, corners, 2), without the corners that repeat the one before."""
        closed = np.concatenate([corners, corners[:, :1]], axis=1)
        is_new = np.ones(closed.shape[:2], bool)
        is_new[:, 1:] = (closed[:, 1:, 0] != corners[:, :, 0]) | (closed[:, 1:, 1] != corners[:, :, 1])
        is_new[is_new.sum(axis=1) < 4] = True
        return Rings.counted(closed.reshape(-1, 2).compress(is_new.ravel(), axis=0), is_new.sum(axis=1))

    @staticmethod
    def joined(parts: Sequence[Rings]) -> Rings:
        points, counts = zip(*((part.points, part.counts) for part in parts), strict=True)
        return Rings.counted(np.concatenate(points), np.concatenate(counts))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, chosen: np.ndarray) -> Rings:
        counts = self.counts[chosen]
        shifts = self.starts[:-1][chosen] - (np.cumsum(counts) - counts)
        return Rings.counted(self.points.take(np.repeat(shifts, counts) + np.arange(counts.sum()), axis=0), counts)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def shapes(self) -> np.ndarray:
        if not len(self):
            return np.empty(0, object)
        offsets = self.starts, np.arange(len(self) + 1)
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, self.points, offsets)

    def wkb(self) -> np.ndarray:
        heads = np.empty(len(self), _WKB_HEAD)
        heads["order"], heads["kind"], heads["rings"], heads["points"] = _LITTLE_ENDIAN, _POLYGON, 1, self.counts
        points = self.points.astype("<f8", copy=False).tobytes()
        spans = pairwise((self.starts * _POINT_BYTES).tolist())
        whole_heads = heads.view(f"V{_WKB_HEAD.itemsize}").tolist()
        shapes = (head + points[start:stop] for head, (start, stop) in zip(whole_heads, spans, strict=True))
        return np.fromiter(shapes, object, len(self))

    def bounds(self) -> np.ndarray:
        """(rings, 4) as shapely gives them."""
        firsts = self.starts[:-1]
        return np.column_stack(
            [end.reduceat(each, firsts) for end in (np.minimum, np.maximum) for each in self.points.T]
        )

    def turns(self) -> np.ndarray:
        """1 for each ring that runs counter-clockwise, -1 for clockwise, and 0 if it crosses or touches itself."""
        firsts = self.starts[:-1]
        x, y = (each - np.repeat(np.add.reduceat(each, firsts) / self.counts, self.counts) for each in self.points.T)
        # Each edge as it is seen from the ring's middle. From a ring's last point there is none.
        has_edge = np.ones(len(x), bool)
        has_edge[self.starts[1:] - 1] = False
        next_x, next_y = np.roll(x, -1), np.roll(y, -1)
        swept, ahead = (x * next_y - next_x * y) * has_edge, np.abs(x * next_x + y * next_y)
        turns = np.sign(np.add.reduceat(swept, firsts))
        onward_edges = np.add.reduceat(swept * np.repeat(turns, self.counts) > _LEAST_SINE * ahead, firsts)
        laps = np.add.reduceat((y <= 0) & (next_y > 0) & has_edge, firsts)
        # A ring that goes once round its middle and never turns back is simple. Only the others need a close look.
        doubtful = np.flatnonzero((onward_edges < self.counts - 1) | (laps != 1))
        turns[doubtful] *= shapely.is_valid(self[doubtful].shapes())
        return turns

    def reversed_where(self, is_reversed: np.ndarray) -> Rings:
        order, mirror = np.arange(len(self.points)), np.repeat(self.starts[:-1] + self.starts[1:] - 1, self.counts)
        order = np.where(np.repeat(is_reversed, self.counts), mirror - order, order)
        return Rings(self.points.take(order, axis=0), self.starts)
