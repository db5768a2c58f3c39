"""Dask collections as matching partitions of rows."""

import math
from numbers import Real
from typing import Any, NamedTuple

import dask
import dask.array
from dask.delayed import Delayed


class Partition(NamedTuple):
    """As the user gave it."""

    X: Any
    y: Any
    sample_weight: Any


def is_lazy(data: Any) -> bool:
    """A Dask collection, or a list of delayed partitions."""
    if isinstance(data, list):
        return bool(data) and all(isinstance(part, Delayed) for part in data)
    return dask.is_dask_collection(data)


def by_rows(array: dask.array.Array) -> dask.array.Array:
    """Chunks that hold whole rows."""
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def check_matrix(X: Any) -> None:
    if not isinstance(X, list) and getattr(X, "ndim", None) != 2:
        raise ValueError("X must be a Dask array or dataframe with two dimensions, rows and columns.")


def match_partitions(X: Any, y: Any, sample_weight: Any) -> list[Delayed]:
    """One task for each Partition."""
    check_matrix(X)
    tables = _split(X)
    weights = [sample_weight] * len(tables)
    if sample_weight is not None and not isinstance(sample_weight, Real):
        weights = _split_like(X, len(tables), sample_weight, "sample_weight")
    rows = zip(tables, _split_like(X, len(tables), y, "y"), weights, strict=True)
    return [dask.delayed(Partition, name="gputree_partition")(*parts) for parts in rows]


def _split(data: Any) -> list[Delayed]:
    if isinstance(data, list):
        return data
    if isinstance(data, dask.array.Array):
        return by_rows(data).to_delayed(optimize_graph=False).ravel().tolist()
    # Optimised apart, the X and y of one dataframe may come out in different numbers of partitions.
    return data.to_delayed(optimize_graph=False)


def _split_like(X: Any, n_partitions: int, values: Any, argument: str) -> list[Delayed]:
    if not is_lazy(values) or not getattr(values, "ndim", isinstance(values, list)):
        raise TypeError(
            f"X is a Dask collection, so {argument} must be one too, with an entry for each row; "
            f"it is {type(values).__name__}."
        )
    if _has_known_rows(X) and _has_known_rows(values):
        if len(X) != len(values):
            raise ValueError(
                f"X has {len(X)} rows but {argument} has {len(values)}: their lengths must match."
            )
        values = values.rechunk({0: X.chunks[0]})
    parts = _split(values)
    if len(parts) != n_partitions:
        raise ValueError(
            f"X has {n_partitions} partitions but {argument} has {len(parts)}. Take both from one dataframe, "
            "or make both arrays of known chunk sizes."
        )
    return parts


def _has_known_rows(data: Any) -> bool:
    return isinstance(data, dask.array.Array) and not math.isnan(data.shape[0])
