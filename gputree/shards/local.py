"""Growing on one machine: in one piece if the rows fit the budget, else streamed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from gputree.backends.coding import Roots
from gputree.backends.interface import Backend
from gputree.backends.numpy import backend as numpy_backend
from gputree.builder.grafting import in_level_order
from gputree.builder.growth import Level, grow
from gputree.builder.progress import level_bar
from gputree.model.tree import Tree
from gputree.problem import Data, Settings
from gputree.shards import loads
from gputree.shards.budget import Budget, shrinking
from gputree.shards.growth import Division, Job, grow_shards
from gputree.shards.pool import LocalPool

# A batch is copied together on the host, which may have less memory than the device.
BATCH_BYTES = 8 << 30


def open_backend(
    data: Data, settings: Settings, budget: Budget, roots: Roots | None = None
) -> AbstractContextManager[tuple[Backend, int]]:
    """A backend that holds the roots, by default one with all rows of positive weight, and its rows."""
    if budget.backend == "cuda":
        from gputree.backends.cuda import backend as cuda_backend

        return cuda_backend.open_backend(data, settings, budget.tuning, budget.device_limit, roots)
    return numpy_backend.open_backend(loads.on_host(data), settings, budget.tuning, budget.threads, roots)


def grow_whole(data: Data, settings: Settings, verbose: bool, budget: Budget) -> Tree:
    def attempt(budget: Budget) -> Tree:
        if data.X.shape[0] > budget.tuning.load_rows:
            on_host = loads.on_host(data)
            return in_level_order(_stream(on_host, _root_job(on_host, settings, budget), verbose, budget))
        with (
            open_backend(data, settings, budget) as (backend, n_rows),
            level_bar(settings, verbose) as on_level,
        ):
            return grow(backend, settings, Level.root(n_rows, settings.seed), on_level=on_level)

    return shrinking(attempt, budget, data.X.shape[0])


def finish_batch(plan: Callable[[Data], Budget], job: Job, *pieces: loads.Load) -> Tree:
    """Grows the job's roots from each shard's rows of them. They are the first nodes of the result."""
    load = loads.join(pieces)

    def attempt(budget: Budget) -> Tree:
        if len(load.data.X) > budget.tuning.load_rows:
            return _stream(load.data, job, False, budget)
        with open_backend(load.data, job.settings, budget, Roots(job.coding, load.n_rows)) as (backend, _):
            return grow(backend, job.settings, job.level, job.total_weight)

    return shrinking(attempt, plan(load.data), len(load.data.X))


def _root_job(data: Data, settings: Settings, budget: Budget) -> Job:
    order = numpy_backend.list_rows(data)
    coding = numpy_backend.choose_coding(data, order, settings, budget.host_tuning)
    return Job(settings, coding, Level.root(len(order), settings.seed))


def _stream(data: Data, job: Job, verbose: bool, budget: Budget) -> Tree:
    batch_rows = max(1, min(budget.tuning.load_rows, BATCH_BYTES // loads.row_bytes(data)))

    def plan(_: Data) -> Budget:
        return budget

    division = Division(batch_rows, batch_rows, 1, plan, budget.threads, budget.host_tuning)
    return grow_shards(LocalPool(), [data], job, division, partial(finish_batch, plan), verbose)
