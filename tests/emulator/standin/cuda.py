"""cupy.cuda: the devices, their memory pool, and the few runtime calls in use."""

from contextlib import contextmanager
from types import SimpleNamespace

from tests.emulator.hardware import PROPERTIES, OutOfMemoryError, gpu

__all__ = ["Device", "MemoryPool", "memory", "nvtx", "runtime", "using_allocator"]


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


class MemoryPool:
    _limit = 0

    def set_limit(self, size=None):
        self._limit = size

    def malloc(self, size):
        raise NotImplementedError("only cupy.cuda.using_allocator may be given this")

    def used_bytes(self):
        return gpu.used_bytes

    def free_bytes(self):
        return gpu.pooled_bytes

    def total_bytes(self):
        return gpu.used_bytes + gpu.pooled_bytes

    def free_all_blocks(self):
        gpu.pooled_bytes = 0


@contextmanager
def using_allocator(allocator=None):
    """The allocator must be the `malloc` of a new pool with a limit. As in CuPy, it binds one thread."""
    token = gpu.pool_ceiling.set(gpu.used_bytes + allocator.__self__._limit)
    try:
        yield
    finally:
        gpu.pool_ceiling.reset(token)


def _synchronize():
    gpu.counters.round_trips += 1


memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
nvtx = SimpleNamespace(RangePush=lambda message: None, RangePop=lambda: None)
runtime = SimpleNamespace(
    deviceSynchronize=_synchronize,
    getDevice=lambda: gpu.device.get(),
    getDeviceProperties=lambda device: dict(PROPERTIES),
    memGetInfo=lambda: (gpu.memory_bytes - gpu.used_bytes - gpu.pooled_bytes, gpu.memory_bytes),
)
