"""Runs one stage's tasks through Dask, on threads or on a cluster, and times the stages."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import cv2
import dask.threaded
from dask.callbacks import Callback
from dask.task_spec import Task, TaskRef
from threadpoolctl import threadpool_limits

from survey.core.errors import InputError, SurveyError, how_to_install
from survey.core.memory import give_back_freed_memory
from survey.core.threads import thread_count, thread_pool, using_cluster, using_threads
from survey.core.version import __version__
from survey.formats.images.gdal import small_cache

if TYPE_CHECKING:
    from distributed import Client

Job = TypeVar("Job")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Called with the stage's name, the tasks done and the tasks in all.
Progress = Callable[[str, int, int], None]

CONNECT_TIMEOUT_S = 10
WORKER_WAIT_S = 600


class Runner:
    """Maps functions over tiles. Make one with `open_runner`."""

    def __init__(self, pool: Executor, client: Client | None, progress: Progress | None) -> None:
        self.workers = thread_count()
        self.seconds_by_stage: dict[str, float] = {}
        self._pool, self._client = pool, client
        self._progress = progress or (lambda stage, done, total: None)
        self._timed_s = 0.0
        self._open_stages: list[str] = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, less the stages inside it."""
        self._open_stages.append(name)
        self._progress(name, 0, 1)
        started_s, timed_before_s = time.perf_counter(), self._timed_s
        yield
        give_back_freed_memory()
        own_s = time.perf_counter() - started_s - (self._timed_s - timed_before_s)
        self._timed_s += own_s
        self.seconds_by_stage[name] = round(self.seconds_by_stage.get(name, 0.0) + own_s, 3)
        self._open_stages.pop()
        if self._open_stages:
            self._progress(self._open_stages[-1], 0, 1)

    def map(self, stage: str, function: Callable[[Job, Item], Result], job: Job, items: Sequence[Item]) -> list[Result]:
        """`function(job, item)` for each item. A cluster gets `job` once, not with every item."""
        job_key = f"{stage}-{uuid.uuid4().hex}"
        keys = [(job_key, number) for number in range(len(items))]
        graph: dict[Any, Task] = {job_key: Task(job_key, _itself, job)}
        for key, item in zip(keys, items, strict=True):
            graph[key] = Task(key, _call, function, TaskRef(job_key), item)
        compute = self._on_threads if self._client is None else self._on_cluster
        with self.stage(stage):
            return compute(stage, graph, keys) if keys else []

    def here(self, stage: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run tasks on this machine's threads. The caller's thread stays free, so Ctrl-C is heard at once."""
        with self.stage(stage):
            futures = [self._pool.submit(task) for task in tasks]
            return [future.result() for future in futures]

    def open(self, path: Path, task: Callable[[], Result]) -> Result:
        """Run the task that opens the flight at `path`. The cluster aligns its strips or frames."""

        def with_cluster() -> Result:
            with self.lending_cluster("align"):
                return task()

        # A flight that is not there at all is better explained by the task.
        self.check_workers([path.absolute()] if path.exists() else [])
        return self.here("open", [with_cluster])[0]

    def lending_cluster(self, stage: str) -> AbstractContextManager[None]:
        """Inside the block, `map_anywhere` uses the cluster, if there is one."""
        return using_cluster(None if self._client is None else partial(self.map, stage))

    def start(self, task: Callable[[], Result]) -> Future[Result]:
        """Run a task on one of this machine's threads, while other stages go on."""
        return self._pool.submit(task)

    def check_workers(self, paths: Sequence[Path]) -> None:
        """Refuse a cluster whose workers can't do the job."""
        if self._client is None:
            return
        try:
            self._client.wait_for_workers(1, timeout=WORKER_WAIT_S)
        except TimeoutError:
            raise SurveyError(f"No worker joined the Dask scheduler within {WORKER_WAIT_S} s.") from None
        for worker, seen in self._client.run(_worker_sees, paths, on_error="return").items():
            version, unseen = (None, []) if isinstance(seen, Exception) else seen
            if version != __version__:
                raise InputError(worker, f"this worker lacks survey {__version__}", "Install it on every worker.")
            if unseen:
                raise InputError(
                    unseen[0],
                    f"the worker {worker} can't see this path",
                    "Keep the flight and the output on a file system that every worker mounts at the same place.",
                )

    def _on_threads(self, stage: str, graph: dict[Any, Task], keys: list[Any]) -> list[Any]:
        waiting = set(keys)

        def report(key: Any, *details: Any) -> None:
            if key in waiting:
                waiting.remove(key)
                self._progress(stage, len(keys) - len(waiting), len(keys))

        # `dask.compute` would import dask.distributed, which is slow to load and changes the process's logging.
        with Callback(posttask=report):
            return list(dask.threaded.get(graph, keys, pool=self._pool))

    def _on_cluster(self, stage: str, graph: dict[Any, Task], keys: list[Any]) -> list[Any]:
        from distributed import KilledWorker, as_completed

        assert self._client is not None
        futures = self._client.get(graph, keys, sync=False)
        try:
            for done, _ in enumerate(as_completed(futures, self._client.loop, with_results=True), 1):
                self._progress(stage, done, len(keys))
            return list(self._client.gather(futures))
        except KilledWorker:
            raise SurveyError("One tile stopped several workers in turn. Give each worker 1 GB a thread.") from None


@contextmanager
def open_runner(workers: int | None, scheduler: str | None, progress: Progress | None) -> Iterator[Runner]:
    """Every pool that is opened inside the block, or by its tasks, has `workers` threads."""
    with using_threads(workers), small_cache, ExitStack() as stack:
        # The tiles fill the cores; libraries with threads of their own would only fight them.
        stack.enter_context(threadpool_limits(1))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        client = stack.enter_context(_connect(scheduler)) if scheduler else None
        pool = thread_pool()
        try:
            yield Runner(pool, client, progress)
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        except Exception:
            pool.shutdown(cancel_futures=True)
            raise
        pool.shutdown()


def _connect(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler", "dask.distributed is not installed", how_to_install("cluster")) from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except ValueError as error:
        raise InputError(address, f"not a scheduler's address ({error})", "Write it as tcp://HOST:8786.") from None
    except OSError:
        raise SurveyError(f"No Dask scheduler answers at {address}. Start it, or leave out --scheduler.") from None


def _itself(job: Job) -> Job:
    return job


def _call(function: Callable[[Job, Item], Result], job: Job, item: Item) -> Result:
    cv2.setNumThreads(1)
    return function(job, item)


def _worker_sees(paths: Sequence[Path]) -> tuple[str, list[Path]]:
    return __version__, [path for path in paths if not path.exists()]
