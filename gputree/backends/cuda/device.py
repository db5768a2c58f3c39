"""The GPU itself: whether it works, its limits, its memory and other libraries' arrays in it."""

import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import cupy

from gputree.arrays import AnyArray

__all__ = [
    "Limits",
    "cupy",
    "is_on_current_device",
    "limits",
    "prove_working",
    "view_of",
    "working_memory",
    "working_on",
]

_OLDEST_ARCHITECTURE = (7, 5)
# Earlier ones pass None to a kernel as a pointer that is not null.
_OLDEST_CUPY = 14
_TRIAL_SOURCE = 'extern "C" __global__ void trial(int* total) { atomicAdd(total, (int)threadIdx.x); }'
_TRIAL_THREADS = 32
# Up to this much stays in CuPy's pool, so that a loop of small fits or predictions never calls cudaMalloc.
_POOLED_BYTES = 64 << 20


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
    description = "{} (sm_{}{}, {})".format(gpu.name, *gpu.architecture, _readable(gpu.total_bytes))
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


@contextmanager
def working_on(rows: Any = None) -> Iterator[None]:
    """Work on the GPU where `rows` lie, else the current one. An error keeps no arrays alive."""
    with _holding(rows):
        try:
            yield
        except BaseException as error:
            shortage = _shortage(error) if isinstance(error, cupy.cuda.memory.OutOfMemoryError) else None
            _release_frames(error)
            if shortage:
                raise MemoryError(shortage) from None
            raise


@contextmanager
def working_memory(rows: Any = None, limit: int | None = None) -> Iterator[None]:
    """As `working_on`, and give the memory back to the driver however the work ends.

    Arrays come from CuPy's default pool, which reuses blocks from level to level and obeys the user's limit.
    Under a `limit` in bytes they come from a pool of their own, which refuses to hold more.
    Only what is unreferenced on the way out can be returned, so hold the arrays in a function called inside.
    """
    with _holding(rows), ExitStack() as stack:
        pool = cupy.get_default_memory_pool()
        if limit is not None:
            pool = cupy.cuda.MemoryPool()
            pool.set_limit(size=limit)
            stack.enter_context(cupy.cuda.using_allocator(pool.malloc))
        try:
            with working_on(rows):
                yield
        finally:
            if limit is not None or pool.free_bytes() > _POOLED_BYTES:
                pool.free_all_blocks()


def _holding(rows: Any) -> Any:
    return rows.device if isinstance(rows, cupy.ndarray) else cupy.cuda.Device()


def _release_frames(error: BaseException | None) -> None:
    """A notebook keeps the last traceback, whose frames would keep every array of the fit."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _shortage(error: Any) -> str:
    # The pickled form is the only public way to the sizes.
    wanted, held, pool_limit = error.__reduce__()[1]
    free = limits().free_bytes
    if pool_limit:
        free = min(free, max(pool_limit - held, 0))
    return (
        f"Out of GPU memory: {_readable(wanted)} more was needed with {_readable(held)} already in use, "
        f"and {_readable(free)} is free. Free some, or use backend='numpy'."
    )


def _readable(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"
