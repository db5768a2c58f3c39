"""Launching kernels, and the structs that they take. CuPy itself checks no argument."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.cuda.device import is_on_current_device, limits
from gputree.backends.cuda.sources import KERNEL_DIRECTORY, OPTIONS, cpp_type, source_text
from gputree.criteria import Criterion

_MAX_BLOCKS = 2**31 - 1
# As in kernels/cuda/warp.cuh.
_WARPS_PER_BLOCK = 4
_ITEM_THREADS = 256


class Pointer(NamedTuple):
    element: "str | Struct | None"  # a NumPy type, a struct, or None for void


class Struct:
    """The layout of the C++ struct of this name. A field is a NumPy type, a Pointer or another Struct."""

    def __init__(self, name: str, /, **fields: "str | Pointer | Struct") -> None:
        self.name, self.fields = name, fields
        self.pointers = {field: kind for field, kind in fields.items() if isinstance(kind, Pointer)}
        types = {
            field: kind.dtype if isinstance(kind, Struct) else "u8" if isinstance(kind, Pointer) else kind
            for field, kind in fields.items()
        }
        self.dtype: np.dtype = np.dtype(list(types.items()), align=True)

    def __call__(self, **values: Any) -> "Packed":
        """A value to pass to a kernel."""
        if values.keys() != self.fields.keys():
            raise TypeError(
                f"{self.name} lacks, or has no field for, {sorted(values.keys() ^ self.fields.keys())}"
            )
        return Packed(
            self, values, tuple(self._pack(name, kind, values[name]) for name, kind in self.fields.items())
        )

    @cached_property
    def null(self) -> "Packed":
        """Zeros and null pointers."""
        return Packed(self, {}, np.zeros((), self.dtype).item())

    def _pack(self, name: str, kind: "str | Pointer | Struct", value: Any) -> Any:
        if isinstance(kind, Struct):
            return value.item
        if not isinstance(kind, Pointer):
            # As a Python number, because NumPy wraps its own integers round where it refuses Python's.
            return value.item() if isinstance(value, np.generic) else value
        if value is None:
            return 0
        _check_device_array(f"{self.name}.{name}", value)
        element = "u1" if isinstance(kind.element, Struct) else kind.element
        fits = value.dtype == element or (value.dtype, element) == (np.bool_, "u1")
        if element is not None and not (fits and value.flags.c_contiguous):
            raise TypeError(f"{self.name}.{name} needs a C-contiguous array of {np.dtype(element)}")
        return value.data.ptr

    # An array of structs is an array of bytes on the device.

    def on_host(self, count: int, /, **fields: Any) -> Array:
        """Fields that are not given are zero."""
        structs = np.zeros(count, self.dtype)
        for field, value in fields.items():
            structs[field] = value
        return structs

    def empty(self, count: int) -> AnyArray:
        return cupy.empty(int(count) * self.dtype.itemsize, np.uint8)

    def download(self, structs: AnyArray, count: int | None = None) -> Array:
        return (structs if count is None else structs[: count * self.dtype.itemsize]).get().view(self.dtype)


class Packed:
    """It keeps alive the arrays that it points to."""

    def __init__(self, struct: Struct, values: dict[str, Any], item: tuple[Any, ...]) -> None:
        self.struct, self._values, self.item = struct, values, item
        # CuPy passes a NumPy array of one element by value, and is slow over a dtype with fields.
        self.bytes = np.array([item], struct.dtype).view((np.void, struct.dtype.itemsize))

    def __getitem__(self, field: str) -> Any:
        return self._values[field]


def _check_device_array(name: str, array: Any) -> None:
    if not isinstance(array, cupy.ndarray):
        raise TypeError(f"{name} needs a device array, not {type(array).__name__}")
    if not is_on_current_device(array):
        raise ValueError(f"{name} is on GPU {array.device.id}, which is not the current one")


def _argument(name: str, value: Any) -> Any:
    """CuPy passes Python's int as long long, so kernels take i64, double and bool."""
    if isinstance(value, Packed):
        return value.bytes
    if isinstance(value, np.generic):
        return value.item()
    if value is not None and not isinstance(value, int | float):
        _check_device_array(name, value)
    return value


@dataclass
class KernelTime:
    launches: int = 0
    seconds: float = 0.0


_profile: ContextVar[dict[str, KernelTime] | None] = ContextVar("kernel_profile", default=None)


@contextmanager
def profiled() -> Iterator[dict[str, KernelTime]]:
    """Sum the time of each kernel. The host waits round every launch, so the whole runs slower."""
    times: dict[str, KernelTime] = {}
    token = _profile.set(times)
    try:
        yield times
    finally:
        _profile.reset(token)


class Kernel:
    """A kernel of kernels/cuda/, compiled when first launched, and again for each criterion that it is given.

    Arguments are keywords, with the names and in the order of its C++ parameters.
    """

    def __init__(self, file: str | Path, name: str) -> None:
        self.path, self.name = KERNEL_DIRECTORY / "cuda" / file, name
        self._compiled: dict[str | None, Any] = {}
        self._shared_allowance: dict[tuple[Any, int], int] = {}  # by compiled kernel and device

    def warps(self, n_tasks: int, criterion: Criterion | None = None, /, **arguments: Any) -> None:
        """With a warp for each task."""
        self.launch(divide_up(n_tasks, _WARPS_PER_BLOCK), 32 * _WARPS_PER_BLOCK, criterion, **arguments)

    def threads(self, n_items: int, criterion: Criterion | None = None, /, **arguments: Any) -> None:
        """With a thread for each item."""
        self.launch(divide_up(n_items, _ITEM_THREADS), _ITEM_THREADS, criterion, **arguments)

    def launch(
        self,
        blocks: int,
        threads: int,
        criterion: Criterion | None = None,
        shared_bytes: int = 0,
        /,
        **arguments: Any,
    ) -> None:
        """Zero blocks launch nothing, where CuPy would run one."""
        if not 0 <= blocks <= _MAX_BLOCKS:
            raise ValueError(f"{self.name}: a grid has 0 to {_MAX_BLOCKS} blocks, not {blocks}")
        if not blocks:
            return
        variant = None if criterion is None else cpp_type(criterion)
        if variant not in self._compiled:
            self._compiled[variant] = cupy.RawKernel(source_text(self.path, criterion), self.name, OPTIONS)
        raw, values = self._compiled[variant], tuple(map(_argument, arguments, arguments.values()))
        if shared_bytes:
            self._allow_shared(raw, shared_bytes)
        times = _profile.get()
        if times is not None:
            raw.compile()
            cupy.cuda.runtime.deviceSynchronize()
            start = time.perf_counter()
        cupy.cuda.nvtx.RangePush(self.name)
        try:
            raw((int(blocks),), (threads,), values, shared_mem=int(shared_bytes))
        finally:
            cupy.cuda.nvtx.RangePop()
        if times is not None:
            cupy.cuda.runtime.deviceSynchronize()
            total = times.setdefault(self.name, KernelTime())
            total.launches += 1
            total.seconds += time.perf_counter() - start

    def _allow_shared(self, raw: Any, shared_bytes: int) -> None:
        # Opting in is needed once static and dynamic memory together pass 48 KiB. Asking for the most
        # there is, once, means that no thread lowers the allowance under another's launch.
        key = raw, cupy.cuda.runtime.getDevice()
        if key not in self._shared_allowance:
            allowance = raw.max_dynamic_shared_size_bytes = limits().shared_bytes - raw.shared_size_bytes
            self._shared_allowance[key] = allowance
        if shared_bytes > self._shared_allowance[key]:
            raise ValueError(
                f"{self.name}: {shared_bytes} bytes of dynamic shared memory were asked for, "
                f"and {self._shared_allowance[key]} are left beside its static shared memory"
            )


def divide_up(amount: Any, size: int) -> Any:
    return -(-amount // size)
