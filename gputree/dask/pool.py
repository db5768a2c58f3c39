"""The shards' steps as Dask tasks. Dask places them, moves their results and reruns what is lost."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures as threads
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any
from uuid import uuid4
from weakref import WeakSet

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.utils import funcname, parse_timedelta
from distributed import Client, Future, get_client, wait

from gputree.problem import Data

# Further tries of a task that raises. They follow at once, so a lasting error costs little.
RETRIES = 2
# In Dask's configuration: how long a cluster may have no workers.
_WORKER_TIMEOUT_KEY, _DEFAULT_WORKER_TIMEOUT = "gputree.worker-timeout", "60s"
_POLL_SECONDS = 0.25


@sizeof.register(Data)
def _size_of_data(data: Data) -> int:
    """Without this, the scheduler takes a shard for a few bytes and moves it to any idle worker."""
    return sum(array.nbytes for array in vars(data).values() if array is not None)


class _Call:
    """Keeps Dask from searching plain arguments for tasks, and makes each worker import this module."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function = function
        self._constants = {at: value for at, value in enumerate(arguments) if not isinstance(value, Future)}

    def __call__(self, *results: Any) -> Any:
        arguments = list(results)
        for at, value in self._constants.items():
            arguments.insert(at, value)
        return self._function(*arguments)


class DaskPool:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.held: WeakSet[Future] = WeakSet()

    def workers(self) -> list[str]:
        """Waits for at least one, up to the worker timeout."""
        seconds, start = worker_timeout(), time.monotonic()
        while not (found := self._client.nthreads()):
            if time.monotonic() - start >= seconds:
                raise TimeoutError(
                    f"The Dask cluster at {self._client.scheduler.address} has had no workers for "
                    f"{seconds:g} s. Start one, or allow longer in Dask's setting {_WORKER_TIMEOUT_KEY} "
                    "(the variable DASK_GPUTREE__WORKER_TIMEOUT)."
                )
            time.sleep(_POLL_SECONDS)
        return sorted(found)

    def compute(self, tasks: Sequence[Delayed]) -> list[Future]:
        futures = self._client.compute(list(tasks), retries=RETRIES)
        self.held.update(futures)
        return futures

    def holders(self, futures: Sequence[Future]) -> list[Sequence[str]]:
        """The workers that hold each result."""
        found = self._client.who_has(futures)
        return [found.get(future.key, ()) for future in futures]

    def submit(self, function: Callable[..., Any], *arguments: Any, turn: int | None = None) -> Future:
        if turn is None:
            return self._submit(function, arguments, priority=1)
        workers = self.workers()
        return self.submit_to(workers[turn % len(workers)], function, *arguments)

    def submit_to(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Future:
        """Another worker takes the call if this one is lost."""
        return self._submit(function, arguments, workers=[worker], allow_other_workers=True)

    def fetch(self, handles: Sequence[Future]) -> Iterator[Any]:
        """Raises once a task has failed for good, or the cluster has been too long without workers."""
        # Dask would wait for ever, so it waits on another thread, which ends when the futures are released.
        waiter = threads.ThreadPoolExecutor(1, "gputree-fetch")
        results = waiter.submit(copy_context().run, self._gather, list(handles))
        waiter.shutdown(wait=False)
        while not threads.wait([results], _POLL_SECONDS).done:
            for handle in handles:
                if handle.status == "error":
                    handle.result()
            self.workers()
        return iter(results.result())

    def _gather(self, handles: list[Future]) -> list[Any]:
        wait(handles)  # interrupted, `gather` alone would log a traceback for each future
        return self._client.gather(handles)

    def _submit(self, function: Callable[..., Any], arguments: Sequence[Any], **options: Any) -> Future:
        futures = [value for value in arguments if isinstance(value, Future)]
        # As a tuple, it is a task group of its own. Dask takes a large group with few inputs for readers
        # of data, and sends each to any idle worker, here with a whole shard.
        key = (f"gputree_{funcname(function).strip('_')}-{uuid4().hex}", 0)
        # Dask takes a large argument for a user's data sent by mistake. Ours is a merged histogram.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            future = self._client.submit(
                _Call(function, arguments), *futures, key=key, retries=RETRIES, **options
            )
        self.held.add(future)
        return future


@contextmanager
def open_pool() -> Iterator[DaskPool]:
    """Frees the workers on the way out, even where a traceback still refers to the futures."""
    try:
        client = get_client()
    except ValueError:
        raise RuntimeError(
            "gputree.dask needs a Dask client. Start one first: distributed.Client() for this machine, "
            "or distributed.Client(ADDRESS) for a cluster."
        ) from None
    pool = DaskPool(client)
    try:
        yield pool
    finally:
        for future in list(pool.held):
            future.release()


def compute(tasks: Sequence[Delayed]) -> list[Any]:
    """As `dask.compute`, but on a cluster the tasks retry and the wait for workers is bounded."""
    try:
        get_client()
    except ValueError:
        return list(dask.compute(*tasks))
    with open_pool() as pool:
        return list(pool.fetch(pool.compute(tasks)))


def worker_timeout() -> float:
    """In seconds."""
    return parse_timedelta(dask.config.get(_WORKER_TIMEOUT_KEY, _DEFAULT_WORKER_TIMEOUT))
