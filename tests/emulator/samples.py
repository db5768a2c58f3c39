"""Small kernels for testing the emulator and the launcher themselves."""

from pathlib import Path

from gputree.backends.cuda.sources import Source

SAMPLES = Path(__file__).with_name("kernels")


def raw_kernel(cupy, file, name):
    source = Source(SAMPLES / file)
    return cupy.RawKernel(source.text, name, source.options)
