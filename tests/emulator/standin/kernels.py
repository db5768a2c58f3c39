"""cupy.RawKernel, with the checks that CuPy leaves out."""

from functools import cache

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tests.emulator.compiler import load_module
from tests.emulator.hardware import PROPERTIES, KernelFault, address_of, gpu
from tests.emulator.runtime import Region, run_grid
from tests.emulator.standin.arrays import ndarray

_DEFAULT_SHARED_BYTES = 48 << 10
# How CuPy passes Python's own numbers.
_PYTHON_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}


class RawKernel:
    def __init__(self, code, name, options=()):
        self._code, self._name, self._options = code, name, options
        self._dynamic_allowance = None

    def compile(self):
        self._module()

    @property
    def shared_size_bytes(self):
        return self._module().static_shared_bytes(self._name)

    @property
    def max_dynamic_shared_size_bytes(self):
        if self._dynamic_allowance is None:
            return max(_DEFAULT_SHARED_BYTES - self.shared_size_bytes, 0)
        return self._dynamic_allowance

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size + self.shared_size_bytes > PROPERTIES["sharedMemPerBlockOptin"]:
            raise KernelFault(f"{self._name}: the device does not have {size} bytes of dynamic shared memory")
        self._dynamic_allowance = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,) = grid, block
        module = self._module()
        most_threads = module.most_threads(self._name)
        if not (1 <= blocks < 2**31 and 1 <= threads <= 1024):
            raise KernelFault(f"{self._name}: cannot launch {blocks} blocks of {threads} threads")
        if threads > most_threads:
            raise KernelFault(f"{self._name}: {threads} threads need __launch_bounds__({threads}) or more")
        if not 0 <= shared_mem <= self.max_dynamic_shared_size_bytes:
            raise KernelFault(f"{self._name}: {shared_mem} bytes exceed max_dynamic_shared_size_bytes")
        signature = _signature(module, self._name)
        if len(args) != len(signature):
            raise KernelFault(f"{self._name} takes {len(signature)} arguments, not {len(args)}")
        values, regions = [], []
        for (name, parameter), argument in zip(signature, args, strict=True):
            try:
                bind = _bind_pointer if parameter.is_pointer else _bind_value
                values.append(bind(name, parameter, argument, regions))
            except TypeError as error:
                raise KernelFault(f"{self._name}: wrong type for argument {name}: {error}") from None
        run_grid(module, self._name, blocks, threads, shared_mem, values, regions)

    def _module(self):
        return load_module(self._code, self._options, gpu.checked)


@cache
def _signature(module, kernel):
    return module.signature(kernel)


def _bind_pointer(name, parameter, array, regions):
    if array is None:
        return np.zeros(1, np.uint64)
    if not isinstance(array, ndarray):
        raise TypeError(f"a pointer needs a device array, not {type(array).__name__}")
    if parameter.kind != b"V":
        expected = _dtype(parameter)
        if array.dtype != expected and (array.dtype, expected) != (np.bool_, np.uint8):
            raise TypeError(f"the kernel takes an array of {expected}, not of {array.dtype}")
        if not array.flags.c_contiguous:
            raise TypeError("the array is not C-contiguous")
    if array.size:
        regions.append(_region(name, array._allocation, *byte_bounds(array._values), parameter.is_const))
    return np.array([array.data.ptr], np.uint64)


def _bind_value(name, parameter, value, regions):
    if type(value) in _PYTHON_SCALARS:
        value = _PYTHON_SCALARS[type(value)](value)
    if parameter.kind != b"V":
        if not isinstance(value, np.generic) or value.dtype != _dtype(parameter):
            raise TypeError(f"the kernel takes {_dtype(parameter)}, not {type(value).__name__}")
        return np.array([value])
    if not (isinstance(value, np.ndarray) and value.size == 1 and value.nbytes == parameter.size):
        raise TypeError(f"a struct needs a NumPy array of one element of {parameter.size} bytes")
    # Any aligned word may be a pointer.
    for number, address in enumerate(np.frombuffer(value.tobytes(), np.uint64, value.nbytes // 8).tolist()):
        field = f"{name}'s pointer at byte {8 * number}"
        # A bare address does not say which view it came from, so the whole allocation is in bounds.
        if allocation := address and gpu.allocation_at(address):
            regions.append(
                _region(field, allocation, allocation.start, allocation.start + allocation.bytes.size)
            )
    return value


def _dtype(parameter):
    return np.dtype(f"{parameter.kind.decode()}{parameter.size}")


def _region(name, allocation, start, end, read_only=False):
    allocation.check_alive(f"`{name}`")
    if allocation.device != gpu.device.get():
        raise KernelFault(f"`{name}` is on device {allocation.device}, and the launch on {gpu.device.get()}")
    written = (
        None if allocation.written is None else address_of(allocation.written) + start - allocation.start
    )
    return Region(f"`{name}`".encode(), start, end - start, written, read_only)
