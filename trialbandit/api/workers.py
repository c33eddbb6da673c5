"""Where the work of a command runs."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager

from trialbandit.errors import Failure
from trialbandit.simulation.runner import Progress, Runner

_WORKERS_TO_COME = 32  # a guess, for a cluster whose jobs are still queued


@contextmanager
def running(workers: int | None, scheduler: str | Executor | None, progress: Progress | None) -> Iterator[Runner]:
    """This machine's cores; or, with a `scheduler`, a Dask cluster's address or any executor."""
    with ExitStack() as stack:
        executor = None if isinstance(scheduler, str) else scheduler
        if isinstance(scheduler, str):
            try:
                from distributed import Client
            except ImportError:
                raise Failure("a scheduler needs Dask: install trialbandit with its extra, [dask]") from None
            try:
                client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise Failure(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None
            executor = client.get_executor(pure=False)
            workers = workers or sum(client.nthreads().values()) or _WORKERS_TO_COME
        yield stack.enter_context(Runner(workers, executor, progress))
