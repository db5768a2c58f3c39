"""The shards' steps as Dask tasks. Dask places them, moves their results and reruns what is lost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.utils import funcname
from distributed import Client, Future, get_client, wait

from gputree.dask.allocator import reusing_memory
from gputree.problem import Data


@sizeof.register(Data)
def _size_of_data(data: Data) -> int:
    """Without this, the scheduler takes a shard for a few bytes and moves it to any idle worker."""
    return sum(sizeof(array) for array in vars(data).values())


class _Call:
    """Keeps Dask from searching plain arguments for tasks, and makes each worker import this module."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function = function
        self._constants = {at: value for at, value in enumerate(arguments) if not isinstance(value, Future)}

    def __call__(self, *results: Any) -> Any:
        arguments = list(results)
        for at, value in self._constants.items():
            arguments.insert(at, value)
        with reusing_memory():
            return self._function(*arguments)


class DaskPool:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.held: WeakSet[Future] = WeakSet()

    def workers(self) -> list[str]:
        self._client.wait_for_workers(1)
        return sorted(self._client.nthreads())

    def compute(self, tasks: Sequence[Delayed]) -> list[Future]:
        futures = self._client.compute(list(tasks))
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
        wait(list(handles))  # interrupted, `gather` alone would log a traceback for each future
        return iter(self._client.gather(list(handles)))

    def _submit(self, function: Callable[..., Any], arguments: Sequence[Any], **options: Any) -> Future:
        futures = [value for value in arguments if isinstance(value, Future)]
        key = f"gputree_{funcname(function).strip('_')}-{uuid4().hex}"
        future = self._client.submit(_Call(function, arguments), *futures, key=key, **options)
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
