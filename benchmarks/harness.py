"""Times whole processes, and prints tables."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
REAL_DATA = REPOSITORY.parent / "shared" / "data"
SURVEY = (sys.executable, "-P", "-m", "survey_cli")


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def timed(*command, status=0, env=None):
    """Wall time, CPU time and peak resident memory, mapped files included, of one process."""
    with tempfile.TemporaryFile("w+") as output:
        started_s = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=output, env=env)
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started_s
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        output.seek(0)
        text = output.read()
    if process.returncode != status:
        raise RuntimeError(f"{command} ended with {process.returncode}:\n{text}")
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)


def survey(*arguments, **options):
    return timed(*SURVEY, *arguments, **options)


def print_row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
