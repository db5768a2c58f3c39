"""Copies of some nodes' rows, brought together in one place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends import to_host
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.numpy.segments import Segments
from gputree.backends.tuning import stretches
from gputree.problem import Data

# Bounds the indices that gathering from a strided matrix makes.
_GATHERED_CELLS = 1 << 15


class Load(NamedTuple):
    """Rows on the host, one node after another."""

    data: Data
    n_rows: Array


def on_host(data: Data) -> Data:
    weights = None if data.weights is None else to_host(data.weights)
    return Data(to_host(data.X), to_host(data.targets), weights)


def row_bytes(data: Data) -> int:
    return data.X.shape[1] * data.X.dtype.itemsize + label_bytes(data)


def label_bytes(data: Data) -> int:
    """Of one row's targets and weight."""
    return data.targets.shape[1] * data.targets.dtype.itemsize + 8 * (data.weights is not None)


def consecutive(order: Array, n_rows: Array) -> Segments:
    return Segments(order, np.cumsum(n_rows) - n_rows, n_rows)


def take_rows(data: Data, rows: Array, features: Array) -> Data:
    source = Matrix(data.X)
    X = np.empty((len(rows), len(features)), data.X.dtype)
    for part in stretches(len(rows), _GATHERED_CELLS // len(features)):
        X[part] = source.rows(rows[part].astype(np.intp), features)
    return Data(X, data.targets[rows], None if data.weights is None else data.weights[rows])


def set_aside(segments: Segments, nodes: Array) -> list[Array]:
    """Each node's row numbers, as a copy that lets the level's order be freed."""
    starts, counts = segments.start[nodes].tolist(), segments.n_rows[nodes].tolist()
    return [segments.order[start : start + count].copy() for start, count in zip(starts, counts, strict=True)]


def gather(data: Data, chosen: Array, *levels: list[Array]) -> Load:
    """``chosen`` counts through the nodes that were set aside at all levels."""
    nodes = [rows for level in levels for rows in level]
    members = [nodes[number] for number in chosen]
    taken = take_rows(data, np.concatenate(members), np.arange(data.X.shape[1]))
    return Load(taken, np.array([len(rows) for rows in members]))


def join(loads: Sequence[Load]) -> Load:
    """One load from every shard's rows of the same nodes."""
    if len(loads) == 1:
        return loads[0]
    ends = [np.cumsum(load.n_rows).tolist() for load in loads]
    pieces = [
        rows_between(load.data, slice(own[node] - load.n_rows[node], own[node]))
        for node in range(len(loads[0].n_rows))
        for load, own in zip(loads, ends, strict=True)
    ]
    return Load(concatenate(pieces), np.sum([load.n_rows for load in loads], axis=0))


def rows_between(data: Data, rows: slice) -> Data:
    return Data(data.X[rows], data.targets[rows], None if data.weights is None else data.weights[rows])


def concatenate(parts: Sequence[Data], dtype: np.dtype | None = None) -> Data:
    first = parts[0]
    X = np.empty((sum(len(part.X) for part in parts), first.X.shape[1]), dtype or first.X.dtype)
    np.concatenate([part.X for part in parts], out=X)
    weights = None if first.weights is None else np.concatenate([part.weights for part in parts])
    return Data(X, np.concatenate([part.targets for part in parts]), weights)
