"""Choosing between the CUDA and NumPy backends."""

import os
import warnings
from functools import cache
from typing import NamedTuple

from gputree.backends import driver

_NAMES = ("auto", "cuda", "numpy")
_OLDEST_CUDA = 12
_NEWEST_CUDA = 13


class GpuStatus(NamedTuple):
    usable: bool
    description: str  # the GPU, or why there is none to use


def choose_backend(name: str) -> str:
    """Resolve "auto", "cuda" or "numpy" to the backend that will run."""
    origin = "backend"
    if name == "auto" and os.environ.get("GPUTREE_BACKEND"):
        origin, name = "GPUTREE_BACKEND", os.environ["GPUTREE_BACKEND"]
    if name not in _NAMES:
        raise ValueError(f"{origin} must be 'auto', 'cuda' or 'numpy', not {name!r}.")
    if name == "numpy":
        return "numpy"
    status = gpu_status()
    if status.usable:
        return "cuda"
    if name == "cuda":
        raise RuntimeError(f"{origin}='cuda' needs a working GPU. {status.description}")
    if driver.find_driver() is not None:
        warnings.warn(f"Using NumPy instead of the GPU. {status.description}", RuntimeWarning, stacklevel=2)
    return "numpy"


def gpu_status() -> GpuStatus:
    """Whether a kernel compiles and runs here. The trial is made once a process."""
    found = driver.find_driver()
    if found is None:
        return GpuStatus(
            False,
            "No NVIDIA GPU was found: the driver is not installed or shows no device. With one, "
            'run pip install ".[cuda13]" (or ".[cuda12]") in the gputree checkout.',
        )
    return _try_gpu(found, os.getpid())


@cache
def _try_gpu(found: driver.Driver, process: int) -> GpuStatus:
    """`process` is only part of the cache's key: a forked child cannot use its parent's GPU context."""
    if found.cuda_major < _OLDEST_CUDA:
        return GpuStatus(
            False, f"The NVIDIA driver is too old: install one for CUDA {_OLDEST_CUDA} or later."
        )
    extra = f"cuda{min(found.cuda_major, _NEWEST_CUDA)}"
    install = f'run pip install ".[{extra}]" in the gputree checkout'
    try:
        from gputree.backends.cuda import device

        return GpuStatus(True, device.prove_working())
    except NotImplementedError as error:
        return GpuStatus(False, str(error))
    except Exception as error:  # A broken CUDA installation fails with almost any type.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return GpuStatus(False, f"There is an NVIDIA GPU, but CuPy is not installed: {install}.")
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return GpuStatus(
            False,
            f"There is an NVIDIA GPU, but a trial kernel failed ({cause}). "
            f"If CuPy, NVRTC or the CUDA headers are missing or do not match the driver, {install}.",
        )
