"""The emulated GPU: its limits, its memory, and counts of what it was asked to do."""

import threading
import weakref
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

# Fills fresh memory. As any integer or float it is huge, so it hides in no sum.
POISON = 0x7B
# CuPy's pool rounds and aligns every allocation to this.
ALLOCATION_UNIT = 512
# The limits of the oldest target, sm_75, with few multiprocessors so that grids sized by them stay small.
PROPERTIES = {
    "name": b"emulated GPU",
    "major": 7,
    "minor": 5,
    "multiProcessorCount": 4,
    "sharedMemPerBlockOptin": 64 << 10,
    "totalGlobalMem": 16 << 30,
}


class KernelFault(AssertionError):
    """Code did something that is wrong, or undefined, on a GPU."""


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(size, total, limit)


@dataclass
class Counters:
    launches: Counter = field(default_factory=Counter)  # by kernel name
    round_trips: int = 0  # times the host waited for the device
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    peak_bytes: int = 0


class Gpu:
    def __init__(self):
        self.checked = True
        self.memory_bytes = PROPERTIES["totalGlobalMem"]
        self.counters = Counters()
        self.used_bytes = 0
        self.pooled_bytes = 0  # freed, but kept by the pool
        self.pool_ceiling = ContextVar("pool_ceiling", default=float("inf"))  # of used_bytes
        # There are two devices, which share the memory and the counters but have no peer access.
        self.device = ContextVar("device", default=0)
        # Re-entrant, because the garbage collector may free an array at any point.
        self.lock = threading.RLock()
        self._allocations = weakref.WeakSet()

    def reset_counters(self):
        self.counters = Counters(peak_bytes=self.used_bytes)
        return self.counters

    def allocate(self, nbytes):
        size = -(-nbytes // ALLOCATION_UNIT) * ALLOCATION_UNIT
        with self.lock:
            if self.used_bytes + size > min(self.memory_bytes, self.pool_ceiling.get()):
                self.pooled_bytes = 0
                raise OutOfMemoryError(size, self.used_bytes)
            allocation = Allocation(nbytes, self.checked, self.device.get())
            self._allocations.add(allocation)
            weakref.finalize(allocation, self._release, size)
            self.used_bytes += size
            self.pooled_bytes = max(self.pooled_bytes - size, 0)
            self.counters.peak_bytes = max(self.counters.peak_bytes, self.used_bytes)
        return allocation

    def allocation_at(self, address):
        with self.lock:
            return next((a for a in self._allocations if a.start <= address <= a.start + a.bytes.size), None)

    def _release(self, size):
        with self.lock:
            self.used_bytes -= size
            self.pooled_bytes += size


class Allocation:
    def __init__(self, nbytes, checked, device):
        self.device = device
        # The slack on both sides keeps a small overrun from landing in a neighbour unnoticed.
        padded = np.full(nbytes + 3 * ALLOCATION_UNIT, POISON, np.uint8)
        offset = ALLOCATION_UNIT + -address_of(padded) % ALLOCATION_UNIT
        self.bytes = padded[offset : offset + nbytes]
        self.start = address_of(padded) + offset
        self.written = np.zeros(nbytes, np.uint8) if checked else None


def address_of(array):
    return array.__array_interface__["data"][0]


gpu = Gpu()
