"""Lazy results, a partition at a time: arrays for an array, and for a dataframe a series or frame like it."""

import math
from typing import Any

import dask
import dask.array
import numpy as np

from gputree.arrays import Array
from gputree.backends import to_host
from gputree.dask.partitions import by_rows, check_matrix


def lazy_leaves(model: Any, X: Any) -> Any:
    """`model` is an ordinary one."""
    if isinstance(X, list):
        raise TypeError("Predictions need a Dask array or dataframe, not a list of partitions.")
    check_matrix(X)
    shared = dask.delayed(model, traverse=False)
    if isinstance(X, dask.array.Array):
        if not math.isnan(X.shape[1]):
            model._read_like_fit(np.zeros((1, X.shape[1])))
        return by_rows(X).map_blocks(_leaves, shared, drop_axis=1, meta=np.empty(0, np.int64))
    model._read_like_fit(type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns))
    return X.map_partitions(_indexed_leaves, shared, meta=(None, np.int64))


def lazy_answers(leaves: Any, answers: Array) -> Any:
    """`answers` has an entry for each node."""
    shared = dask.delayed(answers, traverse=False)
    if not isinstance(leaves, dask.array.Array):
        return leaves.map_partitions(_indexed_answers, shared, meta=_indexed_answers(leaves._meta, answers))
    chunks = (leaves.chunks[0], *((length,) for length in answers.shape[1:]))
    new_axes = list(range(1, answers.ndim))
    return leaves.map_blocks(_answers, shared, new_axis=new_axes, chunks=chunks, meta=answers[:0])


def _leaves(X: Any, model: Any) -> Array:
    return to_host(model.apply(X)) if X.shape[0] else np.empty(0, np.int64)


def _answers(leaves: Array, answers: Array) -> Array:
    return answers.take(leaves.ravel(), axis=0)


def _indexed_leaves(X: Any, model: Any) -> Any:
    return _indexed(_leaves(X, model), X.index)


def _indexed_answers(leaves: Any, answers: Array) -> Any:
    return _indexed(_answers(leaves.to_numpy(), answers), leaves.index)


def _indexed(values: Array, index: Any) -> Any:
    import pandas as pd

    # Left to pandas, text would get another type in an empty partition than in the others.
    dtype = object if values.dtype.kind in "OU" else None
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index, dtype=dtype)
