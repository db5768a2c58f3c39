"""The compiled CPU backend. Its module `_native` is built from kernels/cpu/, and may be absent."""
