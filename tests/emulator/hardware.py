"""The emulated GPU: its limits, its memory, and counts of what it was asked to do."""

import ctypes
import threading
import weakref
import zlib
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
    array_operations: int = 0  # fills, copies on the device, and CuPy's own kernels
    uploads: int = 0
    allocations: int = 0  # from a pool or the driver
    # Of 32 bytes, by kernel. A kernel's are counted only under `counts_traffic`, once for each block.
    sectors: Counter = field(default_factory=Counter)
    reads: Counter = field(default_factory=Counter)  # by kernel and the array's address

    def count_operation(self, nbytes):
        self.array_operations += nbytes > 0
        self.sectors["array operations"] += -(-nbytes // 32)


class Gpu:
    def __init__(self):
        self.checked = True
        # Checked kernels count their accesses to global memory, in place of looking for races there.
        self.counts_traffic = False
        self.memory_bytes = PROPERTIES["totalGlobalMem"]
        self.counters = Counters()
        self.used_bytes = 0
        self.pools = weakref.WeakSet()
        # There are two devices, which share the memory and the counters but have no peer access.
        self.device = ContextVar("device", default=0)
        # Re-entrant, because the garbage collector may free an array at any point.
        self.lock = threading.RLock()
        self._allocations = weakref.WeakSet()
        self.n_copies = 0  # ever begun
        self._copies = []  # from the host, begun since the host last waited
        self._late_faults = []  # noticed in a finalizer, which cannot raise

    @property
    def free_bytes(self):
        """What the driver has left."""
        with self.lock:
            return self.memory_bytes - self.used_bytes - sum(pool.idle for pool in self.pools)

    def reset_counters(self):
        self.counters = Counters(peak_bytes=self.used_bytes)
        return self.counters

    def free_idle_blocks(self):
        """Of every pool on both devices, so that no earlier test takes from a later one's memory cap."""
        with self.lock:
            for pool in self.pools:
                pool.idle = 0

    def allocate(self, nbytes, pool=None):
        """From a pool's idle blocks as far as they go, and then from the driver."""
        size = -(-nbytes // ALLOCATION_UNIT) * ALLOCATION_UNIT
        with self.lock:
            if pool is not None:
                pool.idle = max(pool.idle - size, 0)
            if size > self.free_bytes or (pool is not None and 0 < pool.limit < pool.used + size):
                if pool is None:
                    raise RuntimeError("cudaErrorMemoryAllocation: out of memory")
                pool.idle = 0
                raise OutOfMemoryError(size, pool.used, pool.limit)
            allocation = Allocation(nbytes, self.checked, self.device.get(), pool and weakref.ref(pool))
            self._allocations.add(allocation)
            weakref.finalize(allocation, self._free, size, allocation.pool).atexit = False
            self.used_bytes += size
            self.counters.allocations += size > 0
            if pool is not None:
                pool.used += size
            self.counters.peak_bytes = max(self.counters.peak_bytes, self.used_bytes)
        return allocation

    def carve(self, block, offset, nbytes):
        """A part of a block. It has its own bytes and bounds, and ends the parts that it overlaps."""
        if offset % ALLOCATION_UNIT or not 0 <= offset <= block.bytes.size - nbytes:
            raise KernelFault(f"{nbytes} bytes at {offset} are misaligned, or outside their block")
        part = Allocation(nbytes, self.checked, block.device, block.pool)
        part.block, part.offset = block, offset
        with self.lock:
            for other in block.parts:
                other.is_overwritten |= (
                    offset < other.offset + other.bytes.size and other.offset < offset + nbytes
                )
            block.parts.add(part)
            self._allocations.add(part)
        return part

    def allocation_at(self, address):
        with self.lock:
            return next((a for a in self._allocations if a.start <= address <= a.start + a.bytes.size), None)

    def begin_copy(self, source):
        with self.lock:
            self._copies.append(_Copy(source))
            self.n_copies += 1

    def wait(self, n_copies=None):
        """The host waits for the device. Only now are the copies from the host known to be over.

        For an event, those are only the first `n_copies` that were ever begun.
        """
        self.counters.round_trips += 1
        self._finish_copies(n_copies)

    def check_end(self):
        """Raise any fault that has had no chance to be raised."""
        faults, self._late_faults = self._late_faults, []
        self._finish_copies()
        if faults:
            raise KernelFault(faults[0])

    def _finish_copies(self, n_copies=None):
        with self.lock:
            n_later = 0 if n_copies is None else self.n_copies - n_copies
            end = max(len(self._copies) - n_later, 0)
            copies, self._copies = self._copies[:end], self._copies[end:]
        for copy in copies:
            copy.finish()

    def _free(self, size, pool_reference):
        with self.lock:
            self.used_bytes -= size
            if pool := pool_reference and pool_reference():
                pool.used -= size
                pool.idle += size


class Pool:
    """One device's part of a memory pool. As on CuPy 14.0, its arrays do not keep it alive."""

    def __init__(self):
        self.used = self.idle = self.limit = 0
        with gpu.lock:
            gpu.pools.add(self)

    def __del__(self):
        # From CuPy 14.1 those arrays stay valid, but the blocks that they were split from leak.
        if self.used:
            gpu._late_faults.append(f"a memory pool was dropped with {self.used} bytes of its arrays alive")


class _Copy:
    """A copy from the host, which the driver may make at any time until the host next waits."""

    def __init__(self, source):
        owner = source
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        self._owner = weakref.ref(owner)
        self._bytes = (ctypes.c_char * source.nbytes).from_address(address_of(source))
        self._checksum = zlib.crc32(self._bytes)

    def finish(self):
        owner = self._owner()
        if owner is None:
            raise KernelFault("a host array was dropped before its copy to the device was over")
        if zlib.crc32(self._bytes) != self._checksum:
            raise KernelFault("a host array was changed before its copy to the device was over")


class Allocation:
    def __init__(self, nbytes, checked, device, pool):
        self.device = device
        self.pool = pool  # a weak reference, or None
        # The slack on both sides keeps a small overrun from landing in a neighbour unnoticed.
        padded = np.full(nbytes + 3 * ALLOCATION_UNIT, POISON, np.uint8)
        offset = ALLOCATION_UNIT + -address_of(padded) % ALLOCATION_UNIT
        self.bytes = padded[offset : offset + nbytes]
        self.start = address_of(padded) + offset
        self.written = np.zeros(nbytes, np.uint8) if checked else None
        self.parts, self.is_overwritten = weakref.WeakSet(), False

    def __add__(self, offset):
        """As of a MemoryPointer."""
        return self, offset

    def check_alive(self, name):
        if self.is_overwritten:
            raise KernelFault(f"{name} is used after its part of a block was given to another array")
        if self.pool is not None and self.pool() is None:
            raise KernelFault(f"{name} is used after its memory pool was dropped")


def address_of(array):
    return array.__array_interface__["data"][0]


gpu = Gpu()
