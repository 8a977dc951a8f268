"""Keeps torch to a number of threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def torch_threads(most: int) -> Iterator[None]:
    """torch's thread count belongs to the whole process, so it is put back."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, most))
    try:
        yield
    finally:
        torch.set_num_threads(before)
