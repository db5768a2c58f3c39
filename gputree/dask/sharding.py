"""Joins encoded partitions into one shard a worker, so that a step costs one task and one result a worker."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from distributed import Future

from gputree.arrays import Array
from gputree.backends.bins import Bins, choose_bins, sample_positions
from gputree.backends.coding import Coding, are_whole, whole_total
from gputree.backends.numpy.backend import list_rows
from gputree.backends.numpy.bin import sorted_sample
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.sums import Layout
from gputree.builder.growth import Level
from gputree.dask.pool import DaskPool
from gputree.problem import Data, Settings
from gputree.shards import loads
from gputree.shards.growth import Job


class _Contents(NamedTuple):
    n_rows: int  # of positive weight
    dtype: np.dtype
    whole_weight: float | None


def make_shards(pool: DaskPool, parts: Sequence[Future], settings: Settings) -> tuple[list[Future], Job]:
    """Each shard's Data, and the job of growing the root."""
    contents: list[_Contents] = list(pool.fetch([pool.submit(_inspect, part) for part in parts]))
    n_rows = np.array([own.n_rows for own in contents])
    weighted = contents[0].whole_weight is not None
    layout = Layout.of(settings, weighted, are_whole(sum(own.whole_weight or 0 for own in contents)))

    # The very rows that a fit in one piece samples, so that "hist" trees agree too.
    ends, positions = np.cumsum(n_rows), sample_positions(int(n_rows.sum()))
    chosen = np.split(positions, positions.searchsorted(ends[:-1]))
    samples = [
        pool.submit(_sample, part, own - start)
        for part, own, start in zip(parts, chosen, ends - n_rows, strict=True)
        if len(own)
    ]
    bins = pool.submit(_choose_bins, settings, *samples)

    dtype = np.result_type(*{own.dtype for own in contents})
    shards = [
        pool.submit_to(worker, _join, dtype, *(parts[number] for number in numbers))
        for worker, numbers in deal(n_rows, pool.holders(parts), pool.workers()).items()
    ]
    coding = Coding(layout, next(pool.fetch([bins])))
    return shards, Job(settings, coding, Level.root(int(n_rows.sum()), settings.seed))


def deal(n_rows: Array, holders: Sequence[Sequence[str]], workers: Sequence[str]) -> dict[str, list[int]]:
    """Each worker's partitions: those that it holds, as far as the workers' rows stay about even."""
    share, moved = n_rows.sum() / len(workers), []
    dealt: dict[str, list[int]] = {worker: [] for worker in workers}
    filled = dict.fromkeys(workers, 0)

    def give(number: int, worker: str) -> None:
        dealt[worker].append(number)
        filled[worker] += n_rows[number]

    for number in np.argsort(-n_rows, kind="stable")[: np.count_nonzero(n_rows)].tolist():
        room = [w for w in holders[number] if w in filled and filled[w] + n_rows[number] / 2 <= share]
        if room:
            give(number, room[0])
        else:
            moved.append(number)
    for number in moved:
        give(number, min(workers, key=filled.__getitem__))
    return {worker: numbers for worker, numbers in dealt.items() if numbers}


def _inspect(data: Data) -> _Contents:
    weights = data.weights
    n_rows = len(data.X) if weights is None else int(np.count_nonzero(weights))
    whole_weight = None if weights is None else whole_total(weights)
    return _Contents(n_rows, data.X.dtype, whole_weight)


def _sample(data: Data, positions: Array) -> Array:
    return data.X[list_rows(data)[positions]]


def _choose_bins(settings: Settings, *samples: Array) -> Bins:
    sample = np.concatenate(samples)
    return choose_bins(sorted_sample(Matrix(sample), np.arange(len(sample))), settings)


def _join(dtype: np.dtype, *parts: Data) -> Data:
    return loads.concatenate(parts, dtype)
