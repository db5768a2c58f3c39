"""The CUDA backend: the only part of gputree that imports CuPy."""
