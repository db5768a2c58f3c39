"""One block of device memory for the scratch of a fit's steps, which is kept for the next fit."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cupy

# As CuPy's pool aligns its blocks.
_ALIGNMENT = 512

# Each GPU's arena while no fit has it.
_idle: dict[int, "Arena"] = {}


class Arena:
    """A stack of arrays in one block. What does not fit comes from the pool.

    The block has the size that earlier fits needed, so a process that fits once never makes or keeps one.
    """

    def __init__(self) -> None:
        self._block: Any = None
        self._size = self._top = self._needed = 0
        self._pool = cupy.get_default_memory_pool()

    @classmethod
    def take(cls, most_bytes: int) -> "Arena":
        """The current GPU's, for one fit alone."""
        arena = _idle.pop(cupy.cuda.runtime.getDevice(), None) or cls()
        if (size := min(arena._needed, most_bytes)) != arena._size:
            arena._block, arena._size = None, 0
            # Not from the pool, which could cut it from a far larger block and never give that back. The
            # driver's error for a full device is a RuntimeError. Its freeing waits for running kernels.
            with suppress(MemoryError, RuntimeError), cupy.cuda.using_allocator(None):
                arena._block, arena._size = cupy.cuda.alloc(size), size
        return arena

    def keep(self) -> None:
        if self._size:
            # The next fit may use another stream.
            cupy.cuda.get_current_stream().synchronize()
        _idle.setdefault(cupy.cuda.runtime.getDevice(), self)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Arrays that are made inside must not be used after it. Kernels that were launched may run on."""
        top = self._top
        try:
            with cupy.cuda.using_allocator(self._allocate):
                yield
        finally:
            self._top = top

    def _allocate(self, size: int) -> Any:
        start = self._top
        self._top += -(-size // _ALIGNMENT) * _ALIGNMENT
        self._needed = max(self._needed, self._top)
        return self._block + start if size and self._top <= self._size else self._pool.malloc(size)


def idle_bytes() -> int:
    """What the current GPU's arena holds for the next fit."""
    arena = _idle.get(cupy.cuda.runtime.getDevice())
    return arena._size if arena else 0


def release_arenas() -> None:
    for device in list(_idle):
        with cupy.cuda.Device(device):
            _idle.pop(device, None)
            cupy.get_default_memory_pool().free_all_blocks()
