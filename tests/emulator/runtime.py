"""Running one grid in the native runtime."""

import ctypes
import threading
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache

import numpy as np

from tests.emulator.compiler import runtime_path
from tests.emulator.hardware import POISON, KernelFault, address_of, gpu

_one_at_a_time = threading.Lock()


class Region(ctypes.Structure):
    """Memory that a kernel may touch."""

    _fields_ = (
        ("name", c_char_p),
        ("start", c_void_p),
        ("size", c_size_t),
        ("written", c_void_p),
        ("read_only", c_bool),
        ("shared", c_bool),
        ("reads", c_size_t),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("arguments", POINTER(c_void_p)),
        ("blocks", c_uint),
        ("threads", c_uint),
        ("seed", c_uint),
        ("poison", c_int),
        ("regions", POINTER(Region)),
        ("n_regions", c_int),
        ("image_start", c_void_p),
        ("image_end", c_void_p),
        ("sectors", POINTER(c_size_t)),
    )


class _Fault(ctypes.Structure):
    _fields_ = (
        ("message", c_char * 1024),
        ("frames", c_size_t * 16),
        ("n_frames", c_int),
        ("earlier", c_size_t),
    )


@cache
def _library():
    return ctypes.CDLL(str(runtime_path()))


def run_grid(module, kernel, blocks, threads, shared_bytes, values, regions):
    """`values` holds each argument's bytes, as an array of one element."""
    dynamic = ctypes.addressof(c_char.in_dll(_library(), "emu_dynamic_shared"))
    shared = [(b"static shared memory", *variable) for variable in module.shared_variables()]
    shared.append((b"dynamic shared memory", dynamic, shared_bytes))
    flags = [np.empty(size, np.uint8) for _, _, size in shared]
    regions = [
        *(
            Region(*place, address_of(written), shared=True)
            for place, written in zip(shared, flags, strict=True)
        ),
        *sorted(regions, key=lambda region: region.read_only),
    ]
    fault, sectors = _Fault(), c_size_t()
    with _one_at_a_time:
        gpu.counters.launches[kernel] += 1
        request = _Launch(
            kernel=module.entry(kernel),
            arguments=(c_void_p * len(values))(*map(address_of, values)),
            blocks=blocks,
            threads=threads,
            # Another order at each launch, and the same orders each time a test runs.
            seed=gpu.counters.launches.total() * 2654435761 % 2**32,
            poison=POISON,
            regions=(Region * len(regions))(*regions),
            n_regions=len(regions),
            image_start=module.image_start,
            image_end=module.image_end,
            sectors=ctypes.pointer(sectors) if gpu.counts_traffic else None,
        )
        _library().emu_launch(ctypes.byref(request), ctypes.byref(fault))
        if gpu.counts_traffic:
            gpu.counters.sectors[kernel] += sectors.value
            for region in request.regions[: len(regions)]:
                gpu.counters.reads[kernel, region.start] += region.reads
    if fault.message:
        lines = [f"{kernel}<<<{blocks}, {threads}>>>: {fault.message.decode()}"]
        lines += [f"  at {place}" for place in module.source_lines(fault.frames[: fault.n_frames])]
        lines += [f"  the earlier access: {place}" for place in module.source_lines([fault.earlier])]
        raise KernelFault("\n".join(lines))
