"""Growing a task's tree over several shards in this process."""

from functools import partial
from itertools import pairwise

from gputree.backends.numpy.backend import choose_coding, list_rows
from gputree.builder.grafting import in_level_order
from gputree.builder.growth import Level
from gputree.problem import Resources
from gputree.shards import loads
from gputree.shards.budget import plan_budget
from gputree.shards.growth import Division, Job, grow_shards
from gputree.shards.local import finish_batch
from gputree.shards.pool import LocalPool
from tests.exactness.growing import problem_of


def grow_split(task, bounds, subtree_rows, backend="numpy", memory_limit=None, pool=None):
    """``bounds`` are the rows at which a new shard begins."""
    data, settings = problem_of(task)
    plan = partial(plan_budget, settings=settings, resources=Resources(backend, 1, memory_limit))
    tuning, order = plan(data).host_tuning, list_rows(data)
    job = Job(settings, choose_coding(data, order, settings, tuning), Level.root(len(order), settings.seed))
    sources = [loads.rows_between(data, slice(*ends)) for ends in pairwise([0, *bounds, len(task.X)])]
    division = Division(subtree_rows, 3 * subtree_rows, 2, plan, 1, tuning)
    return in_level_order(
        grow_shards(pool or LocalPool(), sources, job, division, partial(finish_batch, plan), False)
    )
