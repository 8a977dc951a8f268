"""Giving freed memory back to the system."""

import ctypes
import sys


def give_back_freed_memory() -> None:
    """glibc keeps what each thread has freed, so a stage's peak would lie on top of the last stage's."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
