"""Telling device arrays from host arrays, and moving between them."""

from types import ModuleType
from typing import Any

import numpy as np

from gputree.arrays import AnyArray, Array

# kDLCUDA and kDLCUDAManaged.
_DLPACK_CUDA_DEVICES = (2, 13)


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


def to_host(x: Any) -> Array:
    return as_device_array(x).get() if is_device_array(x) else np.asarray(x)
