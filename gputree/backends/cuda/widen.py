"""float32 targets and weights as float64, on the device."""

import cupy
import numpy as np

from gputree.arrays import AnyArray
from gputree.backends.cuda.grid import launch_threads
from gputree.backends.cuda.transfer import matrix


def widen(values: AnyArray) -> AnyArray:
    """For a column or a matrix, of any strides."""
    table = values[:, None] if values.ndim == 1 else values
    wide = cupy.empty(values.shape, np.float64)
    launch_threads(
        "widen", wide.size, narrow=matrix(table), n_cells=wide.size, n_columns=table.shape[1], wide=wide
    )
    return wide
