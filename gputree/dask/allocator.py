"""Lets glibc reuse freed blocks while a fit runs on a worker.

Dask sets MALLOC_TRIM_THRESHOLD_, under which glibc maps and unmaps every array above 128 KiB. The NumPy
backend makes thousands of such arrays, and their page faults made a fit on two workers 1.6 times as slow.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# mallopt's parameters, and glibc's first and greatest threshold for mapping.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_FIRST_MMAP_BYTES, _MOST_MMAP_BYTES = 128 << 10, 32 << 20


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Gives the memory back, and restores the worker's settings, on the way out."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_")
    if not trim or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _MOST_MMAP_BYTES)
    libc.mallopt(_TRIM_THRESHOLD, 2 * _MOST_MMAP_BYTES)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _FIRST_MMAP_BYTES)))
        libc.mallopt(_TRIM_THRESHOLD, int(trim))
        libc.malloc_trim(0)
