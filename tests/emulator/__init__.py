"""Runs the shipped kernels and their CuPy host code on the CPU. See docs/testing.md."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from gputree.backends import gpu_status, selection
from tests.emulator import standin
from tests.emulator.hardware import KernelFault, gpu

__all__ = [
    "KernelFault",
    "child_environment",
    "emulated",
    "gpu",
    "install",
    "is_installed",
    "replace_cupy",
    "requested_mode",
]

_DRIVER_CUDA = 13


def requested_mode():
    """GPUTREE_EMULATOR: "checked", "fast", or None if it is not set."""
    mode = os.environ.get("GPUTREE_EMULATOR") or None
    if mode not in (None, "checked", "fast"):
        raise ValueError(f"GPUTREE_EMULATOR must be 'checked' or 'fast', not {mode!r}")
    return mode


def replace_cupy():
    """Make `import cupy` give the stand-in. gputree still sees no GPU."""
    if is_installed():
        return
    if "gputree.backends.cuda.device" in sys.modules:
        raise RuntimeError("The emulator must be installed before the CUDA backend imports the real CuPy.")
    sys.modules["cupy"] = standin
    # Dask imports this if it can, and it would fail halfway against the stand-in.
    sys.modules["cupyx"] = None
    selection.driver_cuda = lambda: None
    gpu.checked = requested_mode() != "fast"


def is_installed():
    return sys.modules.get("cupy") is standin


def install():
    """Give this process an emulated GPU for good: a script's, or a spawned worker's."""
    replace_cupy()
    selection.driver_cuda = lambda: _DRIVER_CUDA


def child_environment():
    """Environment variables under which every new Python process installs the emulator."""
    here = Path(__file__).resolve().parent
    paths = [str(here / "children"), str(here.parents[1]), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


@contextmanager
def emulated(*, checked=None, memory_bytes=None):
    """An emulated GPU for the length of a block, which is given fresh counters."""
    replace_cupy()
    settings = {
        "checked": gpu.checked if checked is None else checked,
        "memory_bytes": gpu.memory_bytes if memory_bytes is None else memory_bytes,
    }
    with mock.patch.object(selection, "driver_cuda", lambda: _DRIVER_CUDA):
        # First, so that the trial kernel is neither counted nor refused memory.
        status = gpu_status()
        if not status.usable:
            raise RuntimeError(f"The emulator needs g++ and binutils. {status.description}")
        from gputree.backends.cuda.arena import release_arenas

        release_arenas()
        gpu.free_idle_blocks()
        with mock.patch.multiple(gpu, **settings):
            try:
                yield gpu.reset_counters()
            finally:
                gpu.check_end()
