"""What a caller supplies to spread a fit over workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from gputree.backends.bins import Bins
from gputree.backends.plan import Plan
from gputree.criteria import Criterion
from gputree.problem import Data, Settings

# Stands for a result that stays where it was made. As an argument of `submit` it is replaced by that result.
Handle: TypeAlias = Any


class Pool(Protocol):
    def workers(self) -> list[str]: ...

    def submit(self, function: Callable[..., Any], *arguments: Any, turn: int | None = None) -> Handle:
        """A call runs near its arguments. Calls that are given turns are instead dealt out to all workers."""

    def fetch(self, handles: Sequence[Handle]) -> Iterator[Any]:
        """The results, in order."""


class LocalPool:
    """Calls run at once, here, and a handle is the result itself."""

    def workers(self) -> list[str]:
        return ["local"]

    def submit(self, function: Callable[..., Any], *arguments: Any, turn: int | None = None) -> Handle:
        return function(*arguments)

    def fetch(self, handles: Sequence[Handle]) -> Iterator[Any]:
        return iter(handles)


@dataclass(frozen=True)
class Job:
    """What all shards of a fit agree on."""

    settings: Settings
    criterion: Criterion
    bins: Bins
    plan: Callable[[Data], Plan]  # called where some rows lie, so that each worker picks its own backend
