"""What the NVIDIA driver says, asked directly: importing CuPy takes a second, and it may be absent."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
# CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE: there is no GPU, rather than a broken one.
_NO_GPU_ERRORS = (34, 100)


@dataclass(frozen=True)
class Driver:
    cuda_major: int  # the newest CUDA that it runs


@cache
def find_driver() -> Driver | None:
    """The driver, if one is installed and does not deny having a GPU."""
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    if library.cuInit(0) in _NO_GPU_ERRORS:
        return None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return Driver(cuda_major=version.value // 1000)
