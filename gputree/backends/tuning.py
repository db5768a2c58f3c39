"""Sizes that decide how a backend divides its work. None of them changes a tree."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from gputree.problem import MAX_ROWS


@dataclass(frozen=True)
class Tuning:
    # Histograms of one batch of nodes. A frontier that needs more is taken in batches.
    histogram_bytes: int
    # Parents' histograms kept for subtraction. Children of a parent that did not fit are both built.
    cache_bytes: int
    # Rows of open bins held at once. More are refined in batches.
    refine_rows: int
    # A node of at most this many rows is sorted instead of histogrammed.
    small_node_rows: int
    # An open bin of more rows than this is histogrammed again instead of sorted.
    sorted_span_rows: int
    # NumPy: cells that one call handles. CUDA: cells in one upload.
    block_cells: int
    # CUDA: shared memory for one histogram block. What does not fit is summed in global memory.
    shared_bytes: int = 0
    # Rows in one place at a time. More are streamed.
    load_rows: int = MAX_ROWS


_forced: ContextVar[dict[str, int] | None] = ContextVar("forced_tuning", default=None)


@contextmanager
def forced(**sizes: int) -> Iterator[None]:
    """Override sizes on every backend, so that a test can take a rare path with few rows."""
    token = _forced.set(sizes)
    try:
        yield
    finally:
        _forced.reset(token)


def tuned(default: Tuning) -> Tuning:
    return replace(default, **(_forced.get() or {}))


def stretches(length: int, step: int) -> list[slice]:
    step = max(1, step)
    return [slice(first, min(first + step, length)) for first in range(0, length, step)]
