"""Small kernels for testing the emulator and the launcher themselves."""

from pathlib import Path

from gputree.backends.cuda.sources import OPTIONS, source_text

SAMPLES = Path(__file__).with_name("kernels")


def raw_kernel(cupy, file, name):
    return cupy.RawKernel(source_text(SAMPLES / file), name, OPTIONS)
