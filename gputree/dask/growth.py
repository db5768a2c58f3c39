"""Grows the tree over the workers' shards, each on that worker's own backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from distributed import Future, get_worker

from gputree.backends import choose_backend
from gputree.backends.numpy.backend import TUNING
from gputree.builder.grafting import in_level_order
from gputree.dask.pool import DaskPool
from gputree.estimators.parameters import MAX_DEFAULT_THREADS, count_threads
from gputree.model.tree import Tree
from gputree.problem import MAX_ROWS, Data, Resources, Settings
from gputree.shards import loads
from gputree.shards.budget import Budget, plan_budget
from gputree.shards.growth import Division, Job, grow_shards
from gputree.shards.local import BATCH_BYTES, finish_batch

# More subtrees divide more evenly, and cost more levels of merged histograms.
_SUBTREES_PER_WORKER = 3
# Beside its shard, a worker holds rows that it sends, rows that it receives, their join and its codes.
_BATCHES_IN_WORKER_MEMORY = 10


@dataclass(frozen=True)
class WorkerPlan:
    """The estimator's parameters, which each worker resolves for itself."""

    settings: Settings
    backend: str
    n_jobs: int | None
    memory_limit: int | None

    def __call__(self, data: Data) -> Budget:
        threads = count_threads(self.n_jobs or min(get_worker().state.nthreads, MAX_DEFAULT_THREADS))
        resources = Resources(choose_backend(self.backend), threads, self.memory_limit)
        return plan_budget(data, self.settings, resources)


class _Capacity(NamedTuple):
    backend: str
    batch_rows: int


def grow_on_workers(
    pool: DaskPool, shards: Sequence[Future], job: Job, plan: WorkerPlan, verbose: bool
) -> tuple[Tree, str]:
    """The tree, and the backends of the shards' workers."""
    capacities = list(pool.fetch([pool.submit(_capacity, shard, plan) for shard in shards]))
    n_rows, n_workers = int(job.level.n_rows[0]), len(pool.workers())
    batch_rows = min(capacity.batch_rows for capacity in capacities)
    even_rows = n_rows if n_workers == 1 else n_rows // (_SUBTREES_PER_WORKER * n_workers)
    division = Division(min(even_rows, batch_rows), batch_rows, n_workers, plan, count_threads(None), TUNING)
    tree = grow_shards(pool, shards, job, division, partial(finish_batch, plan), verbose)
    return in_level_order(tree), "+".join(sorted({capacity.backend for capacity in capacities}))


def _capacity(shard: Data, plan: WorkerPlan) -> _Capacity:
    budget, memory = plan(shard), get_worker().memory_manager.memory_limit
    batch_bytes = min(BATCH_BYTES, memory // _BATCHES_IN_WORKER_MEMORY) if memory else BATCH_BYTES
    fitting_rows = budget.tuning.load_rows if budget.tuning.load_rows < len(shard.X) else MAX_ROWS
    return _Capacity(budget.backend, max(1, min(fitting_rows, batch_bytes // loads.row_bytes(shard))))
