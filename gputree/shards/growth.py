"""Grows the top of a tree over all shards, and the subtrees below it wherever their rows are brought."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.coding import Coding
from gputree.backends.interface import Backend
from gputree.backends.numpy.search import HistogramSearch
from gputree.backends.numpy.workers import start_workers
from gputree.backends.tuning import Tuning, stretches
from gputree.builder.grafting import graft
from gputree.builder.growth import Level, grow
from gputree.builder.progress import batch_bar, level_bar
from gputree.model.tree import Tree
from gputree.problem import Data, Settings
from gputree.shards import loads
from gputree.shards.budget import Budget
from gputree.shards.merged import MergedRows
from gputree.shards.pool import Handle, Pool
from gputree.shards.shard import Shard


@dataclass(frozen=True)
class Job:
    """Some roots to grow, but for their rows."""

    settings: Settings
    coding: Coding
    level: Level
    total_weight: float | None = None  # None for the root of the whole tree


class Division(NamedTuple):
    """How the work is divided."""

    subtree_rows: int  # a node of at most so many rows is set aside
    batch_rows: int  # the most rows that are brought to one place at a time; no less than subtree_rows
    n_places: int  # batches that can be finished at the same time
    plan: Callable[[Data], Budget]  # called where a shard lies
    # For the search over merged histograms.
    threads: int
    tuning: Tuning


def grow_shards(
    pool: Pool,
    sources: Sequence[Handle],
    job: Job,
    division: Division,
    finish: Callable[..., Tree],
    verbose: bool,
) -> Tree:
    """``sources`` are the shards' Data. The result is not yet in level order.

    ``finish`` is given a Job and each shard's Load of its roots, where those have been brought.
    """
    top, aside = _grow_top(pool, sources, job, division, verbose)
    if not aside:
        return top
    stubs = np.concatenate([part.stubs for part in aside])
    level = Level._make(map(np.concatenate, zip(*(part.level for part in aside), strict=True)))
    members = list(zip(*(part.members for part in aside), strict=True))
    total_weight = job.total_weight or float(top.weighted_n_node_samples[0])
    batches = pack(level.n_rows, _row_visits(level, job.settings), division.batch_rows, division.n_places)

    def gather(batch: Array) -> list[Handle]:
        return [pool.submit(loads.gather, s, batch, *rows) for s, rows in zip(sources, members, strict=True)]

    def finish_wave(wave: list[Array]) -> Iterator[Tree]:
        # Gathering comes first: a worker that has begun its own batch would keep the others waiting.
        pieces = [gather(batch) for batch in wave]
        jobs = [Job(job.settings, job.coding, level.take(batch), total_weight) for batch in wave]
        return pool.fetch([pool.submit(finish, jobs[i], *pieces[i], turn=i) for i in range(len(wave))])

    waves = stretches(len(batches), division.n_places)
    forests = chain.from_iterable(finish_wave(batches[wave]) for wave in waves)
    return graft(top, [stubs[batch] for batch in batches], list(batch_bar(forests, len(batches), verbose)))


def pack(n_rows: Array, work: Array, most_rows: int, n_places: int) -> list[Array]:
    """Batches of nodes, of about equal work, and as many as keep all places busy to the end."""
    n_batches = -(-int(n_rows.sum()) // (most_rows * n_places)) * n_places
    filled, booked = np.zeros(n_batches, np.int64), np.zeros(n_batches)
    homes = np.empty(len(n_rows), np.intp)
    for node in np.argsort(-work, kind="stable"):
        if filled.min() + n_rows[node] > most_rows:
            filled, booked = np.append(filled, 0), np.append(booked, 0.0)
        homes[node] = home = np.where(filled + n_rows[node] <= most_rows, booked, np.inf).argmin()
        filled[home] += n_rows[node]
        booked[home] += work[node]
    return [np.flatnonzero(homes == home) for home in np.argsort(-booked, kind="stable") if filled[home]]


def _row_visits(level: Level, settings: Settings) -> Array:
    """Roughly, for each root's subtree."""
    levels = np.log2(level.n_rows)
    if settings.max_depth is not None:
        levels = np.minimum(levels, settings.max_depth - level.depth)
    return level.n_rows * levels


class _Aside(NamedTuple):
    """The nodes that were set aside at one level."""

    stubs: Array  # their numbers in the top
    level: Level
    members: list[Handle]  # for each shard


def _grow_top(
    pool: Pool, sources: Sequence[Handle], job: Job, division: Division, verbose: bool
) -> tuple[Tree, list[_Aside]]:
    """The shards' codes and device memory are given up on return."""
    settings, aside = job.settings, []
    root_rows = job.level.n_rows if len(job.level.n_rows) > 1 else None
    blank = Shard(settings, job.coding, division.plan)
    rows = MergedRows(pool, sources, blank, root_rows, division.tuning.histogram_bytes)

    def hand_off(level: Level, nodes: Array, level_start: int) -> Array:
        leaving = level.n_rows[nodes] <= division.subtree_rows
        if settings.max_leaf_nodes is not None:
            leaving[:] = False  # all nodes compete for one budget
        if settings.max_depth is not None:
            leaving &= level.depth[nodes] < settings.max_depth - 1  # one last split does not repay a move
        if leaving.any():
            chosen = nodes[leaving]
            aside.append(_Aside(level_start + chosen, level.take(chosen), rows.set_aside(chosen)))
        return leaving

    with start_workers(division.threads) as workers, level_bar(settings, verbose) as on_level:
        backend = Backend(rows, HistogramSearch(rows, settings, workers, division.tuning))
        return grow(backend, settings, job.level, job.total_weight, on_level, hand_off), aside
