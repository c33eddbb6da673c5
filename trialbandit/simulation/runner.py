"""Running tasks on this machine's cores, or on any executor."""

import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from functools import partial
from importlib import import_module
from typing import Any, Self, TypeVar

from trialbandit.errors import Failure, InputError
from trialbandit.simulation.memory import hold_freed_memory, release_freed_memory
from trialbandit.simulation.source import source_digest

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[int, int], None]
"""Told the work that is done and the work in all, in simulated trials."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_QUEUED = 512  # tasks that an executor is given at once, at least
_WORTH_SHARING = 200  # trials; fewer are done before another process has started


class Runner:
    """A context manager. With no `executor`, this process is one of the `workers` and starts the others.

    Args:
        workers: Processes to use; by default, all cores. With an executor, those that it has now: work is
            split finely enough to occupy them, and queued deeply enough for more to join.
        executor: Any `concurrent.futures.Executor`, such as a Dask client's. It is left running.
        progress: Called after each task.
    """

    def __init__(self, workers: int | None = None, executor: Executor | None = None, progress: Progress | None = None):
        if workers is not None and workers < 1:
            raise InputError(f"workers is {workers}; it must be at least 1")
        if workers is None or (workers > 1 and executor is None):
            from loky import cpu_count

            workers = min(workers or cpu_count(), 4 * cpu_count())
        self.workers: int = workers
        self.executor, self.progress = executor, progress
        self._pool: Any = None
        self._warm: Future[None] = Future()

    def __enter__(self) -> Self:
        hold_freed_memory()
        return self

    def __exit__(self, *_: object) -> None:
        release_freed_memory()
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def map(self, function: Callable[[T], R], tasks: Sequence[T], sizes: Sequence[int]) -> Iterator[tuple[int, R]]:
        """Each task's position and result, as they finish. `sizes` are the tasks' numbers of trials."""
        done, total = 0, sum(sizes)
        if self.executor is None and self.workers > 1 and len(tasks) > 1 and total >= _WORTH_SHARING:
            self._start_pool(function.__module__)
        if self.progress:
            self.progress(0, total)
        try:
            for position, result in self._dispatch(function, tasks):
                done += sizes[position]
                if self.progress:
                    self.progress(done, total)
                yield position, result
        except BrokenExecutor:
            raise Failure("a worker process was killed, perhaps for lack of memory; rerun with fewer workers") from None

    def _start_pool(self, module: str) -> None:
        if self._pool is None:
            from loky import ProcessPoolExecutor

            # Ctrl-C reaches every process of a terminal; only this one should act on it.
            deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
            self._pool = ProcessPoolExecutor(self.workers - 1, env=_ONE_THREAD, **deaf)
            self._warm = self._pool.submit(_warm_up, module)

    def _dispatch(self, function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[tuple[int, R]]:
        others, local = self.executor or self._pool, self.executor is None
        waiting, running = deque(range(len(tasks))), dict[Future[R], int]()
        try:
            while waiting or running:
                # One task is queued behind each that runs, until the last round.
                slots = (self.workers - local) * (2 if len(waiting) > 2 * self.workers else 1)
                while others and len(waiting) > local and len(running) < (slots if local else max(slots, _QUEUED)):
                    position = waiting.popleft()
                    work = function if local else partial(_as_guest, source_digest(), function)
                    running[others.submit(work, tasks[position])] = position
                if local and not waiting and not self._warm.done():
                    waiting.append(running.popitem()[1])  # quicker than waiting for a process to start
                if local and waiting:
                    position = waiting.popleft()
                    yield position, function(tasks[position])
                ready = wait(running, timeout=0 if local and waiting else None, return_when=FIRST_COMPLETED).done
                yield from ((running.pop(future), future.result()) for future in ready)
        finally:
            for future in running if self.executor else ():
                future.cancel()


def _as_guest(source: str, function: Callable[[T], R], task: T) -> R:
    """In another's process, memory is held only during a task: Dask would pause a worker that kept it."""
    if source != source_digest():
        raise Failure("a worker has another version of trialbandit; install this one there, and start it again")
    hold_freed_memory()
    try:
        return function(task)
    finally:
        release_freed_memory()


def _warm_up(module: str) -> None:
    hold_freed_memory()
    import_module(module)
    import_module("numba")
