"""Brings the rows of nodes that were set aside together, in batches of about equal work."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.placement import data_on_host, join_rows, take_rows
from gputree.problem import Data


class NodeData(NamedTuple):
    """Copies of some nodes' rows, one node after another."""

    data: Data
    n_rows: Array


def pack(n_rows: Array, work: Array, most_rows: int, n_workers: int) -> list[Array]:
    """Batches of nodes, of about equal work, and as many as keep all workers busy to the end."""
    n_batches = -(-int(n_rows.sum()) // (most_rows * n_workers)) * n_workers
    filled, booked = np.zeros(n_batches, np.int64), np.zeros(n_batches)
    homes = np.empty(len(n_rows), np.intp)
    for node in np.argsort(-work, kind="stable"):
        if filled.min() + n_rows[node] > most_rows:
            filled, booked = np.append(filled, 0), np.append(booked, 0.0)
        homes[node] = home = np.where(filled + n_rows[node] <= most_rows, booked, np.inf).argmin()
        filled[home] += n_rows[node]
        booked[home] += work[node]
    return [np.flatnonzero(homes == home) for home in np.argsort(-booked, kind="stable") if filled[home]]


def gather(data: Data, chosen: Array, *levels: tuple[Array, Array]) -> NodeData:
    """``levels`` has what `rows_of` gave at each level, and ``chosen`` counts through all their nodes."""
    nodes = [own for rows, n_rows in levels for own in np.split(rows, np.cumsum(n_rows)[:-1])]
    rows, n_rows = (
        np.concatenate([nodes[number] for number in chosen]),
        [len(nodes[number]) for number in chosen],
    )
    try:
        return NodeData(take_rows(data, rows), np.array(n_rows))
    except MemoryError:  # a full GPU
        return NodeData(take_rows(data_on_host(data), rows), np.array(n_rows))


def join(pieces: Sequence[NodeData]) -> NodeData:
    """From every shard's rows of the same nodes."""
    if len(pieces) == 1:
        return pieces[0]
    ends = [np.cumsum(piece.n_rows).tolist() for piece in pieces]
    parts = [
        _between(piece.data, slice(own[node] - piece.n_rows[node], own[node]))
        for node in range(len(ends[0]))
        for piece, own in zip(pieces, ends, strict=True)
    ]
    return NodeData(join_rows(parts), np.sum([piece.n_rows for piece in pieces], axis=0))


def _between(data: Data, rows: slice) -> Data:
    return Data(data.X[rows], data.targets[rows], None if data.weights is None else data.weights[rows])
