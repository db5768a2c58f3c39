"""Compiling as CuPy would on a GPU of a given architecture."""

import io
import re
import subprocess
import tempfile
from dataclasses import dataclass

from tests.real_cupy import with_real_cupy

ARCHITECTURES = (75, 80, 90, 120)


class NvrtcError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    log: str

    @property
    def warnings(self):
        return re.findall(r"(?m)^.*\bwarning\b.*$", self.log)

    @property
    def usage(self):
        """What each kernel takes, by name. Spills of the functions that it calls count as its own."""
        _, *parts = re.split(r"Compiling entry function '(\w+)'", self.log)
        measures = (
            r"Used (\d+) registers",
            r"(\d+) bytes spill stores",
            r"(\d+) bytes stack",
            r"(\d+) bytes smem",
        )
        return {
            kernel: Usage(*(sum(map(int, re.findall(measure, report))) for measure in measures))
            for kernel, report in zip(parts[::2], parts[1::2], strict=True)
        }

    def sass(self, kernel):
        """A kernel's machine code."""
        tool = with_real_cupy(_find_tool, "cuobjdump")
        if tool is None:
            raise FileNotFoundError('cuobjdump is missing: pip install ".[nvrtc]"')
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            # CuPy drops the last byte, taking it for the end of a string.
            file.write(self.cubin + b"\0")
            file.flush()
            return subprocess.check_output([tool, "-sass", "-fun", kernel, file.name], text=True)


def supported_architectures():
    """Those that the installed NVRTC knows: none if it or CuPy is absent."""
    return with_real_cupy(_supported_architectures)


def compile_for(architecture, text, options):
    return with_real_cupy(_compile, architecture, text, options)


def _supported_architectures():
    try:
        from cupy_backends.cuda.libs import nvrtc

        return nvrtc.getSupportedArchs()
    except (ImportError, RuntimeError):
        return ()


def _find_tool(name):
    from cuda.pathfinder import find_nvidia_binary_utility

    return find_nvidia_binary_utility(name)


def _compile(architecture, text, options):
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda import compiler

    # CuPy appends -ftz=true further down, in a function that also loads the result on a GPU.
    options = (*assemble_cupy_compiler_options(options), "-ftz=true", "--ptxas-options=-v")
    # CuPy's own choice of this option needs a driver.
    compiler._get_arch_for_options_for_nvrtc = lambda arch: (f"-arch=sm_{arch}", "cubin")
    log = io.StringIO()
    try:
        cubin, _ = compiler.compile_using_nvrtc(text, options, str(architecture), log_stream=log)
    except compiler.CompileException as error:
        raise NvrtcError(str(error)) from None
    return Compiled(cubin, log.getvalue())
