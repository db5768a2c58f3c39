"""Threads over blocks of work. NumPy releases the GIL inside most of its loops."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers:
    def __init__(self, pool: ThreadPoolExecutor | None) -> None:
        self._pool = pool

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        def quietly(task: Task) -> Result:
            # Sides of no weight divide by zero, and are masked afterwards.
            with np.errstate(all="ignore"):
                return work(task)

        tasks = list(tasks)
        if self._pool is None or len(tasks) < 2:
            return [quietly(task) for task in tasks]
        return list(self._pool.map(quietly, tasks))


@contextmanager
def start_workers(threads: int) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(threads, "gputree") if threads > 1 else None
    try:
        yield Workers(pool)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
