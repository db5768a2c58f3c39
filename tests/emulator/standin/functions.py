"""The functions of the `cupy` namespace."""

import numpy as np

from tests.emulator.hardware import gpu
from tests.emulator.standin.arrays import allocate, apply, computed, layout, ndarray, operand, upload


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
        return upload(np.asarray(values, values.dtype.newbyteorder("="), layout(values, order)))
    if order is None and (dtype is None or a.dtype == dtype):
        return a
    return a.astype(a.dtype if dtype is None else dtype, order, copy=False)


def from_dlpack(array):
    return array.__dlpack__().exported


def unique(ar, *, return_inverse=False, return_counts=False):
    gpu.counters.round_trips += 1
    found = np.unique(_device(ar)._read(), return_inverse=return_inverse, return_counts=return_counts)
    return tuple(map(computed, found)) if isinstance(found, tuple) else computed(found)


def searchsorted(a, v, side="left"):
    return apply(np.searchsorted, _device(a), _device(v), side=side)


def take(a, indices, axis=None):
    # CuPy would wrap an index that is out of range. NumPy's error is the stricter.
    return apply(np.take, _device(a), indices, axis=axis)


def bincount(x, weights=None, minlength=0):
    gpu.counters.round_trips += 1
    return computed(
        np.bincount(_device(x)._read(), None if weights is None else _device(weights)._read(), minlength)
    )


def stack(tup, axis=0):
    return computed(np.stack([operand(_device(array)) for array in tup], axis))


def _elementwise(function):
    return lambda x, /: apply(function, x)


floor, isfinite, isnan, log = map(_elementwise, (np.floor, np.isfinite, np.isnan, np.log))


def _device(array):
    if not isinstance(array, ndarray):
        raise TypeError(f"expected a device array, not {type(array).__name__}")
    return array


def _from_interface(interface):
    address = interface["data"][0]
    if not address:
        return allocate(interface["shape"], interface["typestr"])
    allocation = gpu.allocation_at(address)
    offset, strides = address - allocation.start, interface.get("strides")
    return ndarray(
        np.ndarray(interface["shape"], interface["typestr"], allocation.bytes, offset, strides), allocation
    )
