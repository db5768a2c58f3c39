"""The text that NVRTC is given for a kernel file."""

import re
from pathlib import Path

from gputree.backends.kernels import KERNEL_DIRECTORY
from gputree.criteria import Criterion

# A fused multiply-add rounds differently from NumPy, and scores must match to the last bit.
OPTIONS = ("--std=c++17", "--fmad=false")
_INCLUDE = re.compile(r'\s*#include\s+"(.+?)"')


def cpp_type(criterion: Criterion) -> str:
    return f"{type(criterion).__name__}<u{8 * criterion.sum_dtype.itemsize}>"


def source_text(path: Path, criterion: Criterion | None = None) -> str:
    """Headers are inlined, because CuPy's disk cache would not notice a change to an included file."""
    seen: set[Path] = set()
    if criterion is None:
        return _inline(path.resolve(), seen)
    header = _inline(KERNEL_DIRECTORY / "core" / "criteria" / f"{criterion.name}.h", seen)
    return f"{header}using Criterion = {cpp_type(criterion)};\n{_inline(path.resolve(), seen)}"


def _inline(path: Path, seen: set[Path]) -> str:
    seen.add(path)
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        included = _INCLUDE.match(line)
        if included and (header := (path.parent / included[1]).resolve()) not in seen:
            lines += [_inline(header, seen), f'#line {number + 1} "{path.name}"']
        else:
            lines.append("" if included or line.strip() == "#pragma once" else line)
    return "\n".join(lines) + "\n"
