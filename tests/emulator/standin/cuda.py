"""cupy.cuda: the devices, their allocators, and the few runtime calls in use."""

from collections import defaultdict
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace

from tests.emulator.hardware import POISON, PROPERTIES, OutOfMemoryError, Pool, gpu

__all__ = [
    "Device",
    "MemoryPool",
    "Stream",
    "alloc_pinned_memory",
    "get_allocator",
    "get_current_stream",
    "memory",
    "nvtx",
    "runtime",
    "set_allocator",
    "using_allocator",
]


class Device:
    id = None

    def __init__(self, device=None):
        self.id = gpu.device.get() if device is None else device
        self._entries = []

    def __enter__(self):
        self._entries.append(gpu.device.set(self.id))
        return self

    def __exit__(self, *args):
        gpu.device.reset(self._entries.pop())


class Event:
    """Made by `Stream.record`. Waiting for it ends only the copies that were begun before it."""

    def __init__(self):
        self._n_copies = gpu.n_copies

    def synchronize(self):
        gpu.wait(self._n_copies)


class Stream:
    """There is only the default stream."""

    def __init__(self):
        self.ptr = 0

    def synchronize(self):
        gpu.wait()

    def record(self):
        return Event()


def alloc_pinned_memory(size):
    """Like a block of CuPy's pool, it is rounded up to a power of two and holds rubbish."""
    return bytearray([POISON]) * (1 << max(size - 1, 511).bit_length())


def get_current_stream():
    return Stream()


class MemoryPool:
    """Every method acts on the current device's part."""

    def __init__(self):
        self._parts = defaultdict(Pool)

    _part = property(lambda self: self._parts[gpu.device.get()])

    def set_limit(self, size=None):
        self._part.limit = size

    def malloc(self, size):
        return gpu.allocate(size, self._part)

    def used_bytes(self):
        return self._part.used

    def free_bytes(self):
        return self._part.idle

    def total_bytes(self):
        return self._part.used + self._part.idle

    def free_all_blocks(self):
        self._part.idle = 0


default_pool = MemoryPool()
_process_allocator = default_pool.malloc
_thread_allocator = ContextVar("allocator", default=None)


def get_allocator():
    return _thread_allocator.get() or _process_allocator


def alloc(size):
    return get_allocator()(size)


def set_allocator(allocator=None):
    global _process_allocator
    if _thread_allocator.get():
        raise ValueError("Can't change the global allocator inside `using_allocator` context manager")
    _process_allocator = allocator or gpu.allocate


@contextmanager
def using_allocator(allocator=None):
    token = _thread_allocator.set(allocator or gpu.allocate)
    try:
        yield
    finally:
        _thread_allocator.reset(token)


memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
nvtx = SimpleNamespace(RangePush=lambda message: None, RangePop=lambda: None)
runtime = SimpleNamespace(
    deviceSynchronize=lambda: gpu.wait(),
    getDevice=lambda: gpu.device.get(),
    getDeviceProperties=lambda device: dict(PROPERTIES),
    memGetInfo=lambda: (gpu.free_bytes, gpu.memory_bytes),
)
