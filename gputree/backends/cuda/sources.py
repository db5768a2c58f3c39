"""The kernels' source text, and the declarations in it that the host must agree with."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_PACKAGE = Path(__file__).resolve().parents[2]
# Inside the package when installed, beside it in a checkout.
KERNEL_DIRECTORY = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

_SCALARS = {
    "bool": np.bool_,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "unsigned int": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
}
_INCLUDE = re.compile(r'\s*#include\s+"(.+?)"')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_VARIANT = re.compile(r"^#if (!?)COUNTING\s*$(.*?)(?:^#else\b(.*?))?^#endif\b", re.DOTALL | re.MULTILINE)
_KERNEL = re.compile(r"__global__\s+void\s+(\w+)\s*\(([^)]*)\)")
# Its arguments may hold brackets, so it ends where the kernel's name and parameters begin.
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\(.*?\)(?=[\w\s]+\([^()]*\)\s*\{)", re.DOTALL)
_STRUCT = re.compile(r"\bstruct\s+(\w+)\s*\{")
_DECLARATION = re.compile(r"([\w\s]+?)\s*(\*?)\s*\b(\w+)")
_QUALIFIER = re.compile(r"\b(?:const|volatile|__restrict__|__grid_constant__)\b")
_INNERMOST_BODY = re.compile(r"\{[^{}]*\}")


@dataclass(frozen=True)
class Declaration:
    """A kernel's parameter or a struct's field."""

    name: str
    type: str  # with aliases resolved: a C++ scalar type, "void" or a struct's name
    is_pointer: bool


def compiler_options(counting: bool) -> tuple[str, ...]:
    # A fused multiply-add rounds differently from NumPy, and scores must match to the last bit.
    return ("--std=c++17", "--fmad=false", f"-DCOUNTING={int(counting)}")


class Source:
    """One .cu file with its headers inlined, as one value of COUNTING sees it."""

    def __init__(self, path: Path, counting: bool = False) -> None:
        self.path = path
        # Inlined, because CuPy's disk cache would not notice a change to an included file.
        self.text = _inline(path, set())
        code = _COMMENT.sub(" ", self.text)
        self.has_variants = re.search(r"\bCOUNTING\b", code) is not None
        self.options = compiler_options(counting and self.has_variants)
        code = _VARIANT.sub(lambda found: found[2] if bool(found[1]) != counting else found[3] or "", code)
        self._code = _LAUNCH_BOUNDS.sub(" ", re.sub(r"(?m)^\s*#.*$", "", code))
        self._parameters = dict(_KERNEL.findall(self._code))
        self._struct_starts = {found[1]: found.end() for found in _STRUCT.finditer(self._code)}

    @property
    def kernel_names(self) -> list[str]:
        return list(self._parameters)

    @property
    def struct_names(self) -> list[str]:
        return list(self._struct_starts)

    def parameters(self, kernel: str) -> list[Declaration]:
        return [self._declaration(text) for text in self._parameters[kernel].split(",") if text.strip()]

    def fields(self, struct: str) -> list[Declaration]:
        if struct not in self._struct_starts:
            raise TypeError(f"{self.path.name}: {struct} is neither a scalar type nor a plain struct")
        # Collapse the methods' bodies until the first brace left is the struct's own closing one.
        body = self._code[self._struct_starts[struct] :]
        while "{" in body[: body.index("}")]:
            body = _INNERMOST_BODY.sub(";", body, count=1)
        members = [member.strip() for member in body[: body.index("}")].split(";")]
        return [self._declaration(member) for member in members if _is_field(member)]

    def dtype(self, type_name: str) -> np.dtype:
        """The memory layout of a scalar type or a struct. A pointer field is a uint64."""
        if type_name in _SCALARS:
            return np.dtype(_SCALARS[type_name])
        layout = [(f.name, np.uint64 if f.is_pointer else self.dtype(f.type)) for f in self.fields(type_name)]
        return np.dtype(layout, align=True)

    def _declaration(self, text: str) -> Declaration:
        found = _DECLARATION.fullmatch(" ".join(_QUALIFIER.sub(" ", text).split()))
        if not found:
            raise TypeError(f"{self.path.name}: `{text.strip()}` is not of the form `T name` or `T* name`")
        return Declaration(found[3], self._resolve(found[1]), bool(found[2]))

    def _resolve(self, name: str) -> str:
        alias = re.search(rf"\btypedef\s+([\w ]+?)\s+{name}\s*;|\busing\s+{name}\s*=\s*([\w ]+);", self._code)
        return self._resolve(alias[1] or alias[2]) if alias else name


def _is_field(member: str) -> bool:
    return bool(member) and not re.search(r"\b(?:__device__|static|using|typedef)\b", member)


def _inline(path: Path, seen: set[Path]) -> str:
    seen.add(path)
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        included = _INCLUDE.match(line)
        if included and path.parent / included[1] not in seen:
            lines += [_inline(path.parent / included[1], seen), f'#line {number + 1} "{path.name}"']
        else:
            lines.append("" if included or line.strip() == "#pragma once" else line)
    return "\n".join(lines) + "\n"
