"""Steers glibc's allocator, which by itself keeps too much between stages and too little between tiles."""

import ctypes
import sys
from collections.abc import Callable

# The numbers of `mallopt`'s settings.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def give_back_freed_memory() -> None:
    """Otherwise a stage's peak lies on top of the last stage's."""
    if trim := _from_libc("malloc_trim"):
        trim(0)


def reuse_freed_memory() -> None:
    """Lets each tile take the memory of the last, on any thread. It holds for the whole process."""
    if mallopt := _from_libc("mallopt"):
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 256 << 20)


def _from_libc(name: str) -> Callable[..., int] | None:
    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None
