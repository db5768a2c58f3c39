"""One shard's backend, kept from step to step where its rows lie."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.backends.interface import Splits
from gputree.backends.plan import Plan, shrinking
from gputree.backends.pool import Job
from gputree.backends.sharded.streamed import StreamedRows
from gputree.problem import Data


@dataclass(frozen=True)
class Step:
    """A backend's method, its arguments and the way to its level, so that a lost step can be rerun."""

    partitions: tuple[tuple[Array, Splits], ...]
    name: str
    arguments: tuple[Any, ...]


class Shard:
    """Its backend never travels with it: wherever it is made again, it replays the partitions."""

    def __init__(self, job: Job, root_rows: Array | None) -> None:
        self._job, self._root_rows = job, root_rows
        self._plan: Plan | None = None
        self._backend: Any = None
        self._depth = 0
        self._lock = Lock()  # an earlier step may be rerun during a later one

    @classmethod
    def beside(cls, data: Data, job: Job, root_rows: Array | None) -> "Shard":
        """Asks for the data only to be made where it lies."""
        return cls(job, root_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._job, self._root_rows)

    def __del__(self) -> None:
        self._close()

    def take_step(self, data: Data, step: Step) -> Any:
        def attempt(plan: Plan) -> Any:
            try:
                if self._backend is None or self._depth > len(step.partitions):
                    self._open(data, plan)
                for nodes, splits in step.partitions[self._depth :]:
                    self._backend.partition(nodes, splits)
                self._depth = len(step.partitions) + (step.name == "partition")
                return getattr(self._backend, step.name)(*step.arguments)
            except BaseException:
                self._close()  # it may be between two levels
                raise

        with self._lock:
            return shrinking(attempt, self._plan or self._job.plan(data), len(data.X))

    def _open(self, data: Data, plan: Plan) -> None:
        self._close()
        kind = plan.backend if len(data.X) <= plan.tuning.resident_rows else StreamedRows
        self._plan, self._depth = plan, 0
        self._backend = kind(data, self._job.settings, plan, self._job.criterion, self._job.bins)
        if self._root_rows is not None:
            self._backend.start(np.arange(len(data.X), dtype=np.int32), self._root_rows)

    def _close(self) -> None:
        backend, self._backend = self._backend, None
        if backend is not None:
            backend.close()
