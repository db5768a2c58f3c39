"""Whether the compiled module is there, loads, and was built from the sources that lie beside it."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from gputree.backends.kernels import KERNEL_DIRECTORY, cpu_digest

_MODULE = "gputree.backends.cpu._native"
# setup.py leaves this in place of a module that it could not build.
_FAILURE = Path(__file__).with_name("not_built.txt")
# A plain install does nothing for a program that imports gputree from the checkout itself.
_INSTALL = "pip install -e ." if (KERNEL_DIRECTORY.parent / "setup.py").exists() else "pip install ."
_CURE = f"run {_INSTALL} in the gputree checkout, with a C++17 compiler and Python's headers installed."


class Unusable(NamedTuple):
    description: str
    # A module that is merely absent is no reason to warn.
    is_broken: bool


@cache
def why_unusable() -> Unusable | None:
    try:
        native = import_module(_MODULE)
    except ModuleNotFoundError:
        cause = (
            _FAILURE.read_text(encoding="utf-8").strip()
            if _FAILURE.exists()
            else "This copy of gputree lacks it."
        )
        return Unusable(f"{cause} To build it, {_CURE}", False)
    except ImportError as error:
        return Unusable(f"It does not load ({error}). To rebuild it, {_CURE}", True)
    if cpu_digest() != native.SOURCE_DIGEST:
        return Unusable(f"It was built from other sources than these. To rebuild it, {_CURE}", True)
    return None
