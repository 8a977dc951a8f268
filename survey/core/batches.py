"""Cutting a stream or a table into batches that fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")

PART_ROWS = 20_000


def parts(items: Sized, size: int = PART_ROWS) -> Iterator[slice]:
    """At least one slice. Work on a part at a time stays in the processor's cache, and takes little memory."""
    return (slice(start, start + size) for start in range(0, max(len(items), 1), size))


def batches_of(items: Iterable[Item], size_of: Callable[[Item], int], limit: int) -> Iterator[list[Item]]:
    """Each batch ends with the item that brings its size to `limit`. None is empty."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= limit:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
