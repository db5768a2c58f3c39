"""The plain twin of the kernels: the same steps under the same names, and the same bits."""
