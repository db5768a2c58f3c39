"""The compiled CPU backend. Only import this once `status.why_unusable` has found no fault."""

from gputree.backends.numpy.backend import NumpyBackend


class CpuBackend(NumpyBackend):
    name = "cpu"
