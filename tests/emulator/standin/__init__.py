"""A strict stand-in for `cupy`. Keep it small: whatever it imitates is code that only a GPU can check."""

from tests.emulator.standin import cuda
from tests.emulator.standin.arrays import ndarray
from tests.emulator.standin.functions import (
    asarray,
    ascontiguousarray,
    empty,
    from_dlpack,
    full,
    isfinite,
    isinf,
    isnan,
    log,
    searchsorted,
    stack,
    take,
    unique,
    where,
    zeros,
)
from tests.emulator.standin.kernels import RawKernel

__all__ = [
    "RawKernel",
    "asarray",
    "ascontiguousarray",
    "cuda",
    "empty",
    "from_dlpack",
    "full",
    "get_default_memory_pool",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "ndarray",
    "searchsorted",
    "stack",
    "take",
    "unique",
    "where",
    "zeros",
]
__version__ = "14.0.0+emulated"


def get_default_memory_pool():
    return cuda.MemoryPool()
