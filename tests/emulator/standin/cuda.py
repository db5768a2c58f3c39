"""cupy.cuda: one device, its memory pool, and the few runtime calls in use."""

from types import SimpleNamespace

from tests.emulator.hardware import PROPERTIES, OutOfMemoryError, gpu

__all__ = ["Device", "MemoryPool", "memory", "nvtx", "runtime"]


class Device:
    id = 0

    def __enter__(self):
        return self

    def __exit__(self, *args):
        pass


class MemoryPool:
    def used_bytes(self):
        return gpu.used_bytes

    def free_bytes(self):
        return gpu.pooled_bytes

    def total_bytes(self):
        return gpu.used_bytes + gpu.pooled_bytes

    def free_all_blocks(self):
        gpu.pooled_bytes = 0


def _synchronize():
    gpu.counters.round_trips += 1


memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
nvtx = SimpleNamespace(RangePush=lambda message: None, RangePop=lambda: None)
runtime = SimpleNamespace(
    deviceSynchronize=_synchronize,
    getDevice=lambda: Device.id,
    getDeviceProperties=lambda device: dict(PROPERTIES),
    memGetInfo=lambda: (gpu.memory_bytes - gpu.used_bytes - gpu.pooled_bytes, gpu.memory_bytes),
)
