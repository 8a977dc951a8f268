"""A child process for a batch's flights, so that one which crashes a library can't stop the others."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from loky import ProcessPoolExecutor

from survey.core.errors import InputError, SurveyError

Result = TypeVar("Result")

STANDARD_INPUT = 0
ENVIRONMENT = {
    # Nothing may be imported from the working directory, which may be the folder of flights.
    "PYTHONSAFEPATH": "1",
    # loky's helper frees the locks that a process leaves behind, and need not say so.
    "PYTHONWARNINGS": "ignore::UserWarning:loky.backend.resource_tracker",
    # Bytes that the child may grow by before loky replaces it. Loading the pipeline takes half of this.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "6e8",
}


@dataclass(frozen=True, slots=True)
class Failure:
    """`lasting` is true where the same input would only fail again."""

    message: str
    lasting: bool


class ChildProcess:
    """Starts at the first call and ends with its parent."""

    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        # Nothing is sent. The parent's end closes when the parent dies, however it dies.
        self._child_end, self._parent_end = multiprocessing.Pipe(duplex=False)

    def call(self, task: Callable[[], Result], log: Path) -> Result | Failure:
        """The task's result. Whatever it prints is added to `log`."""
        return self.answer(self.start(task, log), log)

    def start(self, task: Callable[[], Result], log: Path) -> Future[Result | Failure]:
        try:
            with _helpers_environment():
                return self._started().submit(_answer, task, log)
        except BrokenExecutor:
            # It died while it had nothing to do, which is no fault of this task.
            self.close()
            return self.start(task, log)

    def answer(self, started: Future[Result | Failure], log: Path) -> Result | Failure:
        try:
            return started.result()
        except BrokenExecutor as error:
            self.close()
            with suppress(OSError), log.open("a", encoding="utf-8") as file:
                print(error, file=file)
            return Failure("The process that mapped it crashed, or ran out of memory.", lasting=False)

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
        self._executor = None

    def _started(self) -> ProcessPoolExecutor:
        if self._executor is None:
            self._executor = ProcessPoolExecutor(
                max_workers=1, initializer=_prepare, initargs=(self._child_end,), env=ENVIRONMENT
            )
        return self._executor


@contextmanager
def child_processes(count: int) -> Iterator[list[ChildProcess]]:
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped)")
        yield [stack.enter_context(closing(ChildProcess())) for _ in range(count)]


@contextmanager
def _helpers_environment() -> Iterator[None]:
    """For loky's helper processes, which take no environment but this process's."""
    before = {name: os.environ[name] for name in ENVIRONMENT if name in os.environ}
    os.environ.update(ENVIRONMENT)
    try:
        yield
    finally:
        for name in ENVIRONMENT:
            del os.environ[name]
        os.environ.update(before)


def _prepare(pipe: Connection) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()
        os._exit(1)

    # On Windows, NumPy hangs as it loads if its standard input is a pipe that is being read (numpy/numpy#24290).
    if pipe.fileno() != STANDARD_INPUT:
        os.dup2(os.open(os.devnull, os.O_RDONLY), STANDARD_INPUT)
    # Searching the libraries' lasting objects for cycles would slow every flight.
    gc.set_threshold(100_000)
    # Ctrl-C reaches both processes, and the parent stops this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _answer(task: Callable[[], Result], log: Path) -> Result | Failure:
    try:
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        # On Windows, the streams that the process began with can write only to a console, or only in a code page.
        sys.stdout = sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)
        return task()
    except (SurveyError, OSError, MemoryError) as error:
        return Failure(str(error) or "Out of memory.", lasting=isinstance(error, InputError))
    except Exception as error:
        traceback.print_exc()
        return Failure(f"survey failed unexpectedly ({error!r}). The log has the details.", lasting=True)
