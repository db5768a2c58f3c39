"""The functions of the `cupy` namespace."""

import numpy as np

from tests.emulator.hardware import gpu
from tests.emulator.standin.arrays import allocate, apply, computed, layout, ndarray, upload


def empty(shape, dtype=float, order="C"):
    return allocate(shape, dtype, order)


def zeros(shape, dtype=float, order="C"):
    return full(shape, 0, dtype, order)


def full(shape, fill_value, dtype=None, order="C"):
    result = allocate(shape, np.asarray(fill_value).dtype if dtype is None else dtype, order)
    result.fill(fill_value)
    return result


def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray) and hasattr(a, "__cuda_array_interface__"):
        a = _from_interface(a.__cuda_array_interface__)
    if not isinstance(a, ndarray):
        values = np.asarray(a, dtype)
        # CuPy stages the values in pinned memory, and keeps that until the copy is over.
        return upload(np.asarray(values, values.dtype.newbyteorder("="), layout(values, order)))
    if order is None and (dtype is None or a.dtype == dtype):
        return a
    return a.astype(a.dtype if dtype is None else dtype, order, copy=False)


def ascontiguousarray(a, dtype=None):
    array = asarray(_device(a), dtype, "C")
    return array if array.ndim else array.reshape(1)


def arange(start, stop=None, step=1, dtype=None):
    if stop is None:
        start, stop = 0, start
    return computed(np.arange(start, stop, step, dtype))


def concatenate(tup, axis=0):
    arrays = [_device(array) for array in tup]
    if len({array.dtype for array in arrays}) > 1:
        return apply(lambda *parts: np.concatenate(parts, axis), *arrays)
    return computed(np.ascontiguousarray(np.concatenate([array._read() for array in arrays], axis)))


def flatnonzero(a):
    gpu.wait()
    return apply(np.flatnonzero, _device(a))


def from_dlpack(array):
    return array.__dlpack__().exported


def unique(ar):
    gpu.wait()
    return apply(np.unique, _device(ar))


def searchsorted(a, v):
    return apply(np.searchsorted, _device(a), _device(v))


def bincount(x, weights=None):
    gpu.wait()
    return apply(np.bincount, _device(x), *(() if weights is None else [_device(weights)]))


def ceil(x, /):
    return apply(np.ceil, x)


def floor(x, /):
    return apply(np.floor, x)


def _device(array):
    if not isinstance(array, ndarray):
        raise TypeError(f"expected a device array, not {type(array).__name__}")
    return array


def _from_interface(interface):
    if interface.get("mask") is not None:
        raise ValueError("CuPy currently does not support masked arrays.")
    address = interface["data"][0]
    if not address:
        return allocate(interface["shape"], interface["typestr"])
    allocation = gpu.allocation_at(address)
    offset, strides = address - allocation.start, interface.get("strides")
    return ndarray(
        np.ndarray(interface["shape"], interface["typestr"], allocation.bytes, offset, strides), allocation
    )
