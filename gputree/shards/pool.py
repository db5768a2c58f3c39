"""Where the shards' steps run."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

# Stands for a result that stays where it was made. As an argument of `submit` it is replaced by that result.
Handle: TypeAlias = Any


class Pool(Protocol):
    def submit(self, function: Callable[..., Any], *arguments: Any, turn: int | None = None) -> Handle:
        """A call runs near its arguments. Calls that are given turns are instead dealt out to all workers."""

    def fetch(self, handles: Sequence[Handle]) -> Iterator[Any]:
        """The results, in order."""


class LocalPool:
    """Calls run at once, here, and a handle is the result itself."""

    def submit(self, function: Callable[..., Any], *arguments: Any, turn: int | None = None) -> Handle:
        return function(*arguments)

    def fetch(self, handles: Sequence[Handle]) -> Iterator[Any]:
        return iter(handles)
