"""Joins encoded partitions into one shard a worker, so that a step costs one task and one result a worker."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from distributed import Future

from gputree.arrays import Array
from gputree.backends import to_host
from gputree.backends.bins import Bins, choose_bins, sample_positions, sort_sample
from gputree.backends.placement import join_rows, take_rows
from gputree.backends.plan import Plan
from gputree.backends.pool import Job
from gputree.criteria import CRITERIA
from gputree.criteria.criterion import whole_total
from gputree.dask.pool import DaskPool
from gputree.problem import Data, Settings


class Shards(NamedTuple):
    data: list[Future]
    job: Job
    n_rows: int  # of positive weight


class _Contents(NamedTuple):
    n_rows: int
    whole_weight: float | None


def make_shards(
    pool: DaskPool, parts: Sequence[Future], settings: Settings, plan: Callable[[Data], Plan]
) -> Shards:
    contents: list[_Contents] = list(pool.fetch([pool.submit(_inspect, part) for part in parts]))
    n_rows = np.array([own.n_rows for own in contents])
    weights = [own.whole_weight for own in contents if own.whole_weight is not None]
    criterion = CRITERIA[settings.criterion].of(settings.n_classes, sum(weights) if weights else None)

    # The very rows that a fit in one piece samples, so that "hist" trees agree too.
    ends, positions = np.cumsum(n_rows), sample_positions(int(n_rows.sum()))
    chosen = np.split(positions, positions.searchsorted(ends[:-1]))
    samples = [
        pool.submit(_sample, part, own - start)
        for part, own, start in zip(parts, chosen, ends - n_rows, strict=True)
        if len(own)
    ]
    # Before the joins are submitted: one that is queued may be taken by another worker.
    (bins,) = pool.fetch([pool.submit(_choose_bins, settings, *samples)])

    shards = [
        pool.submit_to(worker, _join, *(parts[number] for number in numbers))
        for worker, numbers in deal(n_rows, pool.holders(parts), pool.workers()).items()
    ]
    return Shards(shards, Job(settings, criterion, bins, plan), int(n_rows.sum()))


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
    if data.weights is None:
        return _Contents(len(data.X), None)
    weights = to_host(data.weights)
    return _Contents(int(np.count_nonzero(weights)), whole_total(weights))


def _sample(data: Data, positions: Array) -> Array:
    rows = positions if data.weights is None else np.flatnonzero(to_host(data.weights))[positions]
    return to_host(take_rows(data, rows).X)


def _choose_bins(settings: Settings, *samples: Array) -> Bins:
    sample = np.concatenate(samples)
    return choose_bins(sort_sample(sample, np.arange(len(sample))), settings)


def _join(*parts: Data) -> Data:
    return join_rows(parts)
