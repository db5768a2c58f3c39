"""The real CuPy and NVRTC, neither of which needs a GPU to be asked or to compile.

They run in a process of their own, because here `cupy` may be the emulator's stand-in.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache


def with_real_cupy(function, *arguments):
    """Call a module-level function where `import cupy` gives the real one."""
    return _process().submit(function, *arguments).result()


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _drop_inherited_standin)


def _drop_inherited_standin():
    for name in ("cupy", "cupyx"):
        sys.modules.pop(name, None)
