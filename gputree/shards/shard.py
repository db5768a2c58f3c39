"""The steps on one shard's rows. Each is a function of its arguments alone, so a lost one can be rerun."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any

from gputree.backends.coding import Coding
from gputree.backends.numpy.segments import Segments
from gputree.problem import Data, Settings
from gputree.shards.budget import Budget, shrinking
from gputree.shards.streamed import StreamedRows, open_rows


@dataclass(frozen=True)
class Step:
    """A method of the shard's rows, and its arguments."""

    name: str
    arguments: tuple[Any, ...]


class Shard:
    """Keeps a shard's codes, or its copy on the device, from step to step. They never travel with it."""

    def __init__(self, settings: Settings, coding: Coding, plan: Callable[[Data], Budget]) -> None:
        self.settings, self.coding, self._plan = settings, coding, plan
        self._budget: Budget | None = None
        self._rows: Any = None
        self._lock = Lock()  # an earlier step may be rerun during a later one

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.settings, self.coding, self._plan)

    def take_step(self, data: Data, segments: Segments, step: Step) -> Any:
        """A partition gives the next level's segments beside its result."""

        def attempt(budget: Budget) -> Any:
            if budget is not self._budget or self._rows is None:
                self._rows = None
                opener = open_rows if len(data.X) <= budget.tuning.load_rows else StreamedRows
                self._budget, self._rows = budget, opener(data, self.settings, self.coding, budget)
            with self._rows.at(segments):
                result = getattr(self._rows, step.name)(*step.arguments)
                return (self._rows.host_segments, result) if step.name == "partition" else result

        with self._lock:
            return shrinking(attempt, self._budget or self._plan(data), len(data.X))
