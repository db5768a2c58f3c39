"""Telling device arrays from host arrays, and moving between them."""

import sys
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.tuning import stretches

# kDLCUDA and kDLCUDAManaged.
_DLPACK_CUDA_DEVICES = (2, 13)
_STRIDED_CHUNK_BYTES = 1 << 20


def is_device_array(x: Any) -> bool:
    """Whether x lies in GPU memory and says so through DLPack or the CUDA array interface."""
    if hasattr(type(x), "__dlpack_device__"):
        try:
            return x.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
        except (TypeError, BufferError):
            # An Arrow array of text or with nulls has the method and refuses to answer.
            pass
    return hasattr(x, "__cuda_array_interface__")


def as_device_array(x: Any) -> AnyArray:
    """A CuPy view of any library's device array. Nothing is copied."""
    from gputree.backends.cuda.device import view_of

    return view_of(x)


def array_module(x: Any) -> ModuleType:
    """cupy for a device array, numpy for anything else."""
    if not is_device_array(x):
        return np
    from gputree.backends.cuda.device import cupy

    return cupy


def cudf_module_of(x: Any) -> ModuleType | None:
    """cuDF, if x is one of its frames or series."""
    cudf = sys.modules.get("cudf")
    return cudf if cudf is not None and isinstance(x, cudf.DataFrame | cudf.Series) else None


def device_of(x: Any, *others: Any) -> AbstractContextManager[Any]:
    """A block that works on the GPU that holds x, else the current one, with our choice of allocator.

    It does nothing if x and the others are all on the host.
    """
    if not any(cudf_module_of(given) or is_device_array(given) for given in (x, *others)):
        return nullcontext()
    from gputree.backends.cuda.memory import Workspace

    # cuDF always works on the current GPU.
    return Workspace(as_device_array(x) if not cudf_module_of(x) and is_device_array(x) else None).active()


def within_reach(x: Any) -> AnyArray:
    """A view of a device array on the current GPU, or a host copy of one on another."""
    from gputree.backends.cuda.device import is_on_current_device

    array = as_device_array(x)
    return array if is_on_current_device(array) else to_host(array)


def to_host(x: Any) -> Array:
    """Takes next to no device memory, since rows often leave the device because it is full."""
    if not is_device_array(x):
        return np.asarray(x)
    array = as_device_array(x)
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return array.get(order="A")
    # CuPy makes a strided array contiguous on the device first.
    host = np.empty(array.shape, array.dtype)
    for rows in stretches(len(host), _STRIDED_CHUNK_BYTES // host[:1].nbytes):
        host[rows] = array[rows].get()
    return host


def as_float64(values: AnyArray) -> AnyArray:
    """The same numbers, where they lie."""
    if values.dtype == np.float32 and is_device_array(values):
        from gputree.backends.cuda.widen import widen

        return widen(values)
    return values.astype(np.float64, copy=False)
