"""A strict stand-in for the few parts of cuDF that gputree touches, after the source of release 26.10.

A column of numbers is a device array with a mask of nulls. Any other column is kept on the host, and like
cuDF's has no device view. Nothing turns into a NumPy or pandas object unless it is asked to.
"""

import sys
from contextlib import contextmanager

import cupy
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gputree.backends import to_host

__version__ = "26.10.0"


@contextmanager
def imported():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cudf", sys.modules[__name__])
        yield sys.modules[__name__]


def from_pandas(data):
    """pandas' missing values become nulls."""
    if isinstance(data, pd.DataFrame):
        return DataFrame({name: from_pandas(column) for name, column in data.items()}, Index(data.index))
    numeric = data.dtype.kind in "biuf"
    values = data.to_numpy(getattr(data.dtype, "numpy_dtype", data.dtype), na_value=0) if numeric else data
    series = Series(np.asarray(values), Index(data.index), name=data.name)
    series._nulls = data.isna().to_numpy()
    if isinstance(data.dtype, pd.CategoricalDtype):
        series.dtype = data.dtype
    return series


class _OnDevice:
    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def __iter__(self):
        raise TypeError(f"{type(self).__name__} object is not iterable")


class Index(_OnDevice):
    def __init__(self, labels):
        self._labels = labels
        self.name, self.dtype = labels.name, labels.dtype

    def __len__(self):
        return len(self._labels)

    def to_pandas(self):
        return self._labels


class _Indexed(_OnDevice):
    # Dask knows a frame or a series by these names.
    groupby = head = mean = merge = None

    def __len__(self):
        return len(self.index)

    def __dask_tokenize__(self):
        return id(self)


class Series(_Indexed):
    ndim = 1

    def __init__(self, data, index=None, dtype=None, name=None):
        if dtype is not None:
            raise NotImplementedError("cuDF's dtypes are not pandas'")
        values = data if isinstance(data, cupy.ndarray) else np.asarray(data)
        self._values = cupy.asarray(values) if values.dtype.kind in "biuf" else values
        self._nulls = np.zeros(len(values), bool)
        self.index = Index(pd.RangeIndex(len(values))) if index is None else index
        self.name, self.shape = name, values.shape
        self.dtype = np.dtype(object) if values.dtype.kind == "U" else values.dtype

    @property
    def has_nulls(self):
        return bool(self._nulls.any())

    @property
    def __cuda_array_interface__(self):
        return self._values.__cuda_array_interface__ | ({"mask": self._nulls} if self.has_nulls else {})

    def isna(self):
        return Series(self._nulls, self.index)

    def fillna(self, value):
        values = self._values.copy()
        values[cupy.asarray(self._nulls)] = value
        return Series(values, self.index, name=self.name)

    def take(self, indices):
        positions = indices.to_cupy() if isinstance(indices, Series) else indices
        return Series(self._values[positions if self.dtype.kind in "biuf" else to_host(positions)])

    def to_cupy(self):
        if self.has_nulls or self.dtype.kind not in "biuf":
            raise ValueError("Releases differ on nulls, and CuPy holds only numbers.")
        return self._values

    def to_numpy(self):
        return to_host(self._values).astype(self.dtype)

    def to_arrow(self):
        if isinstance(self.dtype, pd.CategoricalDtype):
            return pa.array(pd.Categorical(self._values, dtype=self.dtype))
        return pa.array(self.to_numpy(), mask=self._nulls)

    def to_pandas(self):
        return pd.Series(self.to_numpy(), self.index.to_pandas(), name=self.name).mask(self._nulls)


class DataFrame(_Indexed):
    ndim = 2

    def __init__(self, data, index=None):
        if not all(isinstance(column, Series) for column in data.values()):
            raise NotImplementedError("only a dict of series")
        self._columns = data
        self.index = next(iter(data.values())).index if index is None else index

    columns = property(lambda self: pd.Index(list(self._columns)))
    dtypes = property(lambda self: pd.Series({name: own.dtype for name, own in self.items()}, dtype=object))
    shape = property(lambda self: (len(self), len(self._columns)))

    def __getitem__(self, name):
        return self._columns[name]

    def items(self):
        return iter(self._columns.items())

    def take(self, indices):
        return DataFrame({name: column.take(indices) for name, column in self.items()})

    def rename(self, *, columns):
        return DataFrame({columns[name]: column for name, column in self.items()}, self.index)

    def to_numpy(self):
        return self.to_pandas().to_numpy()

    def to_pandas(self):
        columns = {name: column.to_pandas().array for name, column in self.items()}
        return pd.DataFrame(columns, self.index.to_pandas())
