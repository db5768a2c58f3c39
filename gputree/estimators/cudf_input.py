"""cuDF's frames and series. Their numbers stay on the GPU."""

from dataclasses import replace
from typing import Any

import numpy as np

from gputree.arrays import AnyArray
from gputree.backends import array_module, as_float64, device_of, to_host
from gputree.columns.field import EXACT_INTEGERS
from gputree.columns.frames import column_names
from gputree.columns.table import Table, matrix_table

# float32 holds every integer up to this size.
_FLOAT32_INTEGERS = 2**24


def has_nulls(data: Any) -> bool:
    return any(column.has_nulls for column in _columns(data))


def as_array(data: Any) -> AnyArray:
    """A series or frame with no nulls: on the device if it holds numbers of one type, else on the host."""
    columns = _columns(data)
    if not len(data) or len({column.dtype for column in columns}) != 1 or not _holds(columns[0], "biuf"):
        return data.to_numpy()
    arrays = [column.to_cupy() for column in columns]
    if data.ndim == 1:
        return arrays[0]
    with device_of(arrays[0]):
        return array_module(arrays[0]).concatenate([array.reshape(-1, 1) for array in arrays], axis=1)


def device_table(X: Any) -> Table | None:
    """A frame of numbers as one device matrix, with NaN for nulls. None for one that the host must read.

    That includes booleans, which are a kind of column of their own, and integers that float64 would round.
    """
    if X.ndim != 2 or 0 in X.shape:
        return None
    columns = _columns(X)
    if not all(_holds(column, "iuf") for column in columns):
        return None
    largest = max(map(_largest_integer, columns))
    if largest > EXACT_INTEGERS:
        return None
    names = column_names(X)
    wide = largest > _FLOAT32_INTEGERS or any(column.dtype == np.float64 for column in columns)
    matrix = _matrix(columns, np.float64 if wide else np.float32)
    return replace(matrix_table(matrix, array_module(matrix), to_host), native=X, names=names)


def _columns(data: Any) -> list[Any]:
    return [data] if data.ndim == 1 else [column for _, column in data.items()]


def _holds(column: Any, kinds: str) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in kinds


def _filled(column: Any) -> AnyArray:
    """With 0 for nulls, which cuDF's releases treat differently in `to_cupy`."""
    return (column.fillna(0) if column.has_nulls else column).to_cupy()


def _largest_integer(column: Any) -> int:
    """The greatest magnitude, where float32 might not hold it."""
    if column.dtype.kind == "f" or column.dtype.itemsize < 4:
        return 0
    values = _filled(column)
    with device_of(values):
        return max(values.max().item(), -values.min().item())


def _matrix(columns: list[Any], dtype: type) -> AnyArray:
    first = _filled(columns[0])
    with device_of(first):
        matrix = array_module(first).empty((len(first), len(columns)), dtype, order="F")
        for position, column in enumerate(columns):
            values = _filled(column) if position else first
            # A plain cast would take a subnormal float32 for zero.
            matrix[:, position] = as_float64(values) if dtype is np.float64 else values
            if column.has_nulls:
                matrix[:, position][column.isna().to_cupy()] = np.nan
    return matrix
