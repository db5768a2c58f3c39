"""Growing a task's tree over several shards in this process."""

from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gputree.backends import open_backend, open_shards, plan_memory
from gputree.backends.placement import take_rows
from gputree.backends.plan import row_bytes
from gputree.backends.pool import Job, LocalPool
from gputree.builder.growth import grow_trees
from gputree.problem import Resources
from tests.exactness.growing import problem_of


class TwoWorkers(LocalPool):
    def workers(self):
        return ["first", "second"]


def open_split(task, bounds, subtree_rows, *backends, pool=None, memory_limit=None):
    """``bounds`` are the rows at which a new shard begins. The number of rows picks the backend."""
    data, settings = problem_of(task)

    def plan(rows):
        backend = backends[len(rows.X) % len(backends)]
        return replace(
            plan_memory(rows, settings, Resources(backend, 1, memory_limit)),
            move_bytes=subtree_rows * row_bytes(rows),
        )

    with closing(open_backend(data, settings, plan_memory(data, settings, Resources()))) as whole:
        job, n_rows = Job(settings, whole.criterion, whole.bins, plan), whole.n_rows[0]
    shards = [take_rows(data, np.arange(*ends)) for ends in pairwise([0, *bounds, len(task.X)])]
    return closing(open_shards(pool or TwoWorkers(), shards, job, n_rows)), settings


def grow_split(task, bounds, subtree_rows, *backends, **options):
    opened, settings = open_split(task, bounds, subtree_rows, *(backends or ["numpy"]), **options)
    with opened as backend:
        return grow_trees(backend, settings, [settings.seed])[0]
