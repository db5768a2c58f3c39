"""Where the C++ lies. setup.py runs this file too, so it imports only the standard library."""

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package when installed, beside it in a checkout.
KERNEL_DIRECTORY = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


def cpu_sources() -> list[Path]:
    """Every file that can be part of the compiled CPU backend."""
    paths = (path for folder in ("core", "cpu") for path in (KERNEL_DIRECTORY / folder).rglob("[!.]*"))
    return sorted((path for path in paths if path.suffix in (".cpp", ".h")), key=Path.as_posix)


def cpu_digest() -> str:
    """The compiled module carries that of the sources that it was built from."""
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in cpu_sources())).hexdigest()
