"""Fast gathers from a matrix of any strides, without copying it."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gputree.arrays import Array


class Matrix:
    def __init__(self, array: Array) -> None:
        self.array = array = np.asarray(array)
        self._flat = None
        # `take` on one axis is several times faster than indexing two.
        if array.flags.aligned and all(s >= 0 and s % array.itemsize == 0 for s in array.strides):
            self._row_step, self._column_step = (s // array.itemsize for s in array.strides)
            length = (array.shape[0] - 1) * self._row_step + (array.shape[1] - 1) * self._column_step + 1
            self._flat = as_strided(array, (max(length, 0),), (array.itemsize,), writeable=False)

    def cells(self, rows: Array, columns: Array) -> Array:
        """``array[rows, columns]`` for intp indices, which broadcast."""
        if self._flat is None:
            return self.array[rows, columns]
        if self._column_step != 1:
            columns = columns * self._column_step
        return self._flat.take(rows * self._row_step + columns)

    def rows(self, rows: Array, columns: Array) -> Array:
        """The rising ``columns`` of each row, on a new last axis."""
        if self.array.flags.c_contiguous and self._flat is not None and len(columns) == self.array.shape[1]:
            return self.array.take(rows, axis=0)
        return self.cells(rows[..., None], columns)
