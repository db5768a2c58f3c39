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
    if not isinstance(leaves, dask.array.Array):
        # Dask cannot tell the Parquet type of a column of objects.
        if answers.dtype == object and all(isinstance(label, str) for label in answers.flat):
            answers = answers.astype(str)
        shared = dask.delayed(answers, traverse=False)
        return leaves.map_partitions(_indexed_answers, shared, meta=_indexed_answers(leaves._meta, answers))
    shared = dask.delayed(answers, traverse=False)
    chunks = (leaves.chunks[0], *((length,) for length in answers.shape[1:]))
    new_axes = list(range(1, answers.ndim))
    return leaves.map_blocks(_answers, shared, new_axis=new_axes, chunks=chunks, meta=answers[:0])


def named_shares(shares: Any, labels: Array) -> Any:
    """A lazy frame's columns take the labels, as text, which is what Parquet needs."""
    if not dask.is_dask_collection(shares) or isinstance(shares, dask.array.Array):
        return shares
    return shares.rename(columns=dict(zip(shares.columns, map(str, labels), strict=True)))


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

    dtype = "string" if values.dtype.kind == "U" else values.dtype
    if values.ndim == 1:
        return pd.Series(values, index, dtype)
    return pd.DataFrame(values, index, [str(column) for column in range(values.shape[1])], dtype)
