"""How many threads to use for work that is not cut into tiles."""

import os

MAX_THREADS = 8


def default_threads() -> int:
    return min(os.cpu_count() or 1, MAX_THREADS)
