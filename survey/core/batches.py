"""Cutting a stream or a table into batches that fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_RUN_ROWS = 20_000


def runs_of(count: int) -> list[slice]:
    """So many rows in runs, for work that takes far more memory than its result."""
    return [slice(start, min(start + _RUN_ROWS, count)) for start in range(0, count, _RUN_ROWS)]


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
