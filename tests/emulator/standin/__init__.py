"""A strict stand-in for `cupy`. Keep it small: whatever it imitates is code that only a GPU can check."""

from tests.emulator.standin import cuda
from tests.emulator.standin.arrays import ndarray
from tests.emulator.standin.functions import (
    arange,
    asarray,
    ascontiguousarray,
    bincount,
    ceil,
    concatenate,
    empty,
    flatnonzero,
    floor,
    from_dlpack,
    full,
    searchsorted,
    unique,
    zeros,
)
from tests.emulator.standin.kernels import RawKernel

__all__ = [
    "RawKernel",
    "arange",
    "asarray",
    "ascontiguousarray",
    "bincount",
    "ceil",
    "concatenate",
    "cuda",
    "empty",
    "flatnonzero",
    "floor",
    "from_dlpack",
    "full",
    "get_default_memory_pool",
    "ndarray",
    "searchsorted",
    "unique",
    "zeros",
]
__version__ = "14.0.0+emulated"


def get_default_memory_pool():
    return cuda.default_pool
