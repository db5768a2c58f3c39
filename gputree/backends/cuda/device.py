"""The GPU itself: whether it works, its limits, and other libraries' arrays in it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cupy

from gputree.arrays import AnyArray

__all__ = ["Limits", "cupy", "is_on_current_device", "limits", "prove_working", "readable_size", "view_of"]

_OLDEST_ARCHITECTURE = (7, 5)
# Earlier ones pass None to a kernel as a pointer that is not null.
_OLDEST_CUPY = 14
_TRIAL_SOURCE = 'extern "C" __global__ void trial(int* total) { atomicAdd(total, (int)threadIdx.x); }'
_TRIAL_THREADS = 32


@dataclass(frozen=True)
class Limits:
    name: str
    architecture: tuple[int, int]
    multiprocessors: int
    shared_bytes: int  # the most that one block may opt in to, static and dynamic together
    total_bytes: int

    @property
    def free_bytes(self) -> int:
        """What can be allocated now: what the driver has free, and what CuPy's pool holds unused."""
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()


def limits() -> Limits:
    """The current device's limits."""
    return _limits_of(cupy.cuda.runtime.getDevice())


@cache
def _limits_of(device_id: int) -> Limits:
    properties = cupy.cuda.runtime.getDeviceProperties(device_id)
    return Limits(
        name=properties["name"].decode(),
        architecture=(properties["major"], properties["minor"]),
        multiprocessors=properties["multiProcessorCount"],
        shared_bytes=properties["sharedMemPerBlockOptin"],
        total_bytes=properties["totalGlobalMem"],
    )


def prove_working() -> str:
    """Run a trial kernel, and describe the GPU. NotImplementedError means that it or CuPy is too old."""
    if int(cupy.__version__.partition(".")[0]) < _OLDEST_CUPY:
        raise NotImplementedError(
            f"CuPy {cupy.__version__} is too old: upgrade it to {_OLDEST_CUPY} or later."
        )
    gpu = limits()
    description = "{} (sm_{}{}, {})".format(gpu.name, *gpu.architecture, readable_size(gpu.total_bytes))
    if gpu.architecture < _OLDEST_ARCHITECTURE:
        oldest = "sm_{}{}".format(*_OLDEST_ARCHITECTURE)
        raise NotImplementedError(f"{description} is too old: the kernels need {oldest} or later.")
    total = cupy.full(1, 0, "int32")
    cupy.RawKernel(_TRIAL_SOURCE, "trial")((1,), (_TRIAL_THREADS,), (total,))
    if total.get()[0] != sum(range(_TRIAL_THREADS)):
        raise RuntimeError(f"{description} gave a wrong sum")
    return description


def view_of(array: Any) -> AnyArray:
    if isinstance(array, cupy.ndarray):
        return array
    # DLPack first: it always orders the producer's stream before ours, the array interface only may.
    if hasattr(type(array), "__dlpack__"):
        return cupy.from_dlpack(array)
    return cupy.asarray(array)


def is_on_current_device(array: AnyArray) -> bool:
    return array.data.device_id == cupy.cuda.runtime.getDevice()


def readable_size(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"
