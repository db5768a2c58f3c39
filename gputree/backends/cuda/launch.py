"""Launching a kernel by name, with its arguments named and typed as in its C++ signature."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from gputree.backends.cuda.arguments import converter
from gputree.backends.cuda.device import limits
from gputree.backends.cuda.sources import KERNEL_DIRECTORY, Source

_MAX_BLOCKS = 2**31 - 1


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


class _Kernel:
    def __init__(self, source: Source, name: str) -> None:
        self._name = name
        self._converters = {p.name: converter(source, p) for p in source.parameters(name)}
        self._raw = cupy.RawKernel(source.text, name, source.options)
        self._shared_allowance: dict[int, int] = {}  # by device

    def run(self, blocks: int, threads: int, shared_bytes: int, arguments: dict[str, Any]) -> None:
        values = self._convert(arguments)
        if shared_bytes:
            self._allow_shared(shared_bytes)
        times = _profile.get()
        if times is not None:
            self._raw.compile()
            cupy.cuda.runtime.deviceSynchronize()
            start = time.perf_counter()
        cupy.cuda.nvtx.RangePush(self._name)
        try:
            self._raw((blocks,), (threads,), values, shared_mem=shared_bytes)
        finally:
            cupy.cuda.nvtx.RangePop()
        if times is not None:
            cupy.cuda.runtime.deviceSynchronize()
            total = times.setdefault(self._name, KernelTime())
            total.launches += 1
            total.seconds += time.perf_counter() - start

    def _convert(self, arguments: dict[str, Any]) -> tuple[Any, ...]:
        expected = self._converters.keys()
        if arguments.keys() != expected:
            missing, unknown = sorted(expected - arguments.keys()), sorted(arguments.keys() - expected)
            raise TypeError(f"{self._name}: missing arguments {missing}, unknown arguments {unknown}")
        values = []
        for parameter, convert in self._converters.items():
            try:
                values.append(convert(arguments[parameter]))
            except (TypeError, ValueError, OverflowError) as error:
                raise type(error)(f"{self._name}, argument {parameter}: {error}") from None
        return tuple(values)

    def _allow_shared(self, shared_bytes: int) -> None:
        # Opting in is needed once static and dynamic memory together pass 48 KiB. Asking for the most
        # there is, once, means that no thread lowers the allowance under another's launch.
        device = cupy.cuda.runtime.getDevice()
        if device not in self._shared_allowance:
            allowance = limits().shared_bytes - self._raw.shared_size_bytes
            self._raw.max_dynamic_shared_size_bytes = allowance
            self._shared_allowance[device] = allowance
        if shared_bytes > self._shared_allowance[device]:
            raise ValueError(
                f"{self._name}: {shared_bytes} bytes of dynamic shared memory were asked for, "
                f"and {self._shared_allowance[device]} are left beside its static shared memory"
            )


class Kernels:
    """The kernels of one directory. Each is read, and then compiled, when first launched."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._sources: dict[bool, list[Source]] = {}
        self._kernels: dict[tuple[str, bool], _Kernel] = {}
        self._dtypes: dict[tuple[str, bool], np.dtype] = {}

    def launch(
        self,
        name: str,
        blocks: int,
        threads: int,
        *,
        shared_bytes: int = 0,
        counting: bool = False,
        **arguments: Any,
    ) -> None:
        """Run a kernel on a one-dimensional grid. Zero blocks launch nothing, where CuPy would run one."""
        if not 0 <= blocks <= _MAX_BLOCKS:
            raise ValueError(f"{name}: a grid has 0 to {_MAX_BLOCKS} blocks, not {blocks}")
        key = name, counting
        if key not in self._kernels:
            self._kernels[key] = _Kernel(self._source_of(name, counting), name)
        if blocks:
            self._kernels[key].run(int(blocks), int(threads), int(shared_bytes), arguments)

    def struct_dtype(self, name: str, counting: bool = False) -> np.dtype:
        """A struct's layout. An array of structs is a uint8 array on the device: `.get().view(dtype)`."""
        key = name, counting
        if key not in self._dtypes:
            layouts = {source.dtype(name) for source in self._read(counting) if name in source.struct_names}
            if len(layouts) != 1:
                raise LookupError(f"{self._directory} has {len(layouts)} structs named {name}")
            self._dtypes[key] = layouts.pop()
        return self._dtypes[key]

    def _source_of(self, name: str, counting: bool) -> Source:
        sources = [source for source in self._read(counting) if name in source.kernel_names]
        if len(sources) != 1:
            raise LookupError(f"{self._directory} has {len(sources)} kernels named {name}")
        return sources[0]

    def _read(self, counting: bool) -> list[Source]:
        if counting not in self._sources:
            self._sources[counting] = [
                Source(path, counting) for path in sorted(self._directory.glob("*.cu"))
            ]
        return self._sources[counting]


_shipped = Kernels(KERNEL_DIRECTORY)
launch = _shipped.launch
struct_dtype = _shipped.struct_dtype
