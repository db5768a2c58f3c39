"""Streaming and sharding change nothing in a tree."""

from copy import copy

import numpy as np
import pytest

from gputree.backends.cuda.launch import profiled
from gputree.backends.numpy.backend import NumpyBackend
from gputree.backends.sharded.shard import Shard
from gputree.backends.sharded.subtrees import pack
from gputree.builder.growth import grow_trees
from tests.exactness.growing import draw_sizes, grow
from tests.exactness.tasks import DTYPES, FEATURES, LAYOUTS, make_task, mixed_task, typed_task, wide_task
from tests.sharded.splitting import TwoWorkers, grow_split, open_split
from tests.tools import HOSTS
from tests.trees import assert_same_tree


@pytest.mark.parametrize("name", FEATURES)
def test_streamed(name, backend, fast_emulation):
    task = make_task(1, **{"max_bins": 16, "max_depth": 6} | FEATURES[name])
    assert_same_tree(grow(task, backend, resident_rows=90), grow(task))


@pytest.mark.parametrize("name", FEATURES)
def test_sharded(name, backend, fast_emulation):
    task = make_task(2, **{"max_bins": 16, "max_depth": 6} | FEATURES[name])
    assert_same_tree(grow_split(task, [1, 220], 80, backend), grow(task))


@pytest.mark.parametrize("name", ["missing", "weighted regression", "wide categories"])
def test_the_kernels_read_and_write_soundly_on_shards(name, cuda):
    task = make_task(3, max_bins=4, max_depth=3, **FEATURES[name])
    assert_same_tree(grow_split(task, [100], 0, "cuda"), grow(task))


@pytest.mark.parametrize("seed", range(55))
def test_mixed_tasks(seed):
    task = (wide_task if seed >= 40 else mixed_task)(seed, max_rows=200)
    whole, rng = grow(task), np.random.default_rng(seed)
    sizes = draw_sizes(seed) | {"resident_rows": int(rng.integers(20, 80))}
    for host in HOSTS:
        assert_same_tree(grow(task, host, threads=2, **sizes), whole)
    bounds = np.unique(rng.integers(0, len(task.X), 3))
    assert_same_tree(grow_split(task, bounds[bounds > 0], int(rng.integers(10, 60)), *HOSTS), whole)


def test_sorted_rows_leave_most_nodes_empty_in_most_shards(backend, fast_emulation):
    task = make_task(4, "squared_error", columns=("sorted",), missing=0.05, weights="fractions", max_depth=6)
    assert_same_tree(grow_split(task, [75, 150, 225], 20, backend), grow(task))


def test_a_shard_whose_weights_are_all_zero(backend, fast_emulation):
    task = make_task(5, weights="whole", max_depth=5)
    task.weights[:100] = 0
    assert_same_tree(grow_split(task, [100], 50, backend), grow(task))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_types(dtype, host):
    task = typed_task(dtype)
    assert_same_tree(grow(task, host, resident_rows=100), grow(task))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides(layout, host):
    task = make_task(6)
    assert_same_tree(grow(task.but(X=LAYOUTS[layout](task.X)), host, resident_rows=100), grow(task))


@pytest.mark.parametrize("seed", range(20))
def test_batches_hold_every_node_once_and_keep_their_size(seed):
    n_rows = np.random.default_rng(seed).integers(1, 101, 1 + 3 * seed)
    batches = pack(n_rows, n_rows[::-1], 100 + 10 * seed, 1 + seed % 4)
    assert sorted(np.concatenate(batches)) == list(range(len(n_rows)))
    assert max(n_rows[batch].sum() for batch in batches) <= 100 + 10 * seed


def test_batches_are_even():
    work = np.array([50, 40, 30, 30, 20, 20, 10])
    assert [work[batch].sum() for batch in pack(np.arange(1, 8), work, 1000, 2)] == [100, 100]


@pytest.mark.parametrize("name", ["missing", "weighted regression", "categories of many classes", "random"])
def test_shards_on_different_backends(name, cuda, fast_emulation):
    task = make_task(7, **{"max_bins": 16, "max_depth": 5} | FEATURES[name])
    for backends in (("cuda", "numpy"), (HOSTS[-1], "cuda")):
        assert_same_tree(grow_split(task, [101], 40, *backends), grow(task))


@pytest.mark.parametrize("how", ["streamed", "sharded"])
def test_the_search_runs_on_the_gpu(how, cuda, fast_emulation, monkeypatch):
    task = make_task(8, categories=(5,), missing=0.1, max_bins=8, max_leaf_nodes=6)  # nothing is set aside
    whole = grow(task)
    for step in ("histogram", "scan", "refine", "find_splits"):
        monkeypatch.setattr(NumpyBackend, step, lambda *_, step=step: pytest.fail(f"{step} ran in NumPy"))
    with profiled() as kernels:
        tree = (
            grow(task, "cuda", resident_rows=90) if how == "streamed" else grow_split(task, [120], 50, "cuda")
        )
    assert_same_tree(tree, whole)
    assert {"histogram", "scan_edges", "scan_categories", "find_open_bins", "sum_finer"} <= set(kernels)


def test_rows_on_the_gpu_stay_there(emulated_gpu, cuda, fast_emulation):
    task = make_task(9, rows=20_000, columns=("duplicates",) * 24, max_depth=5)
    whole, on_device = grow(task), task.but(X=cuda.asarray(task.X))
    opened, settings = open_split(on_device, [9000], 3000, "cuda")
    counters = emulated_gpu.reset_counters()
    with opened as backend:
        assert_same_tree(grow_trees(backend, settings, [settings.seed])[0], whole)
    assert counters.launches["encode"] > 2  # subtrees were moved, and binned anew
    assert max(counters.bytes_to_host, counters.bytes_to_device) < task.X.nbytes / 3


@pytest.mark.parametrize("name", ["gini", "weighted regression", "max_features"])
def test_a_shard_that_is_lost_or_asked_out_of_turn_replays_its_partitions(name, backend, fast_emulation):
    class Forgetful(TwoWorkers):
        def submit(self, function, *arguments, turn=None):
            if function is Shard.take_step:
                steps.append(arguments)
                if len(steps) % 7 == 0:
                    function(*steps[len(steps) // 3])
                if len(steps) % 5 == 0:
                    arguments = (copy(arguments[0]), *arguments[1:])
            return function(*arguments)

    task, steps = make_task(10, max_bins=8, max_depth=5, **FEATURES[name]), []
    assert_same_tree(grow_split(task, [150], 20, backend, pool=Forgetful()), grow(task))
    assert len(steps) > 30


def test_a_shards_private_pool_outlives_its_arrays_and_is_returned(emulated_gpu, fast_emulation):
    task, before = make_task(11, rows=2000, max_depth=4), emulated_gpu.used_bytes
    assert_same_tree(grow_split(task, [900], 400, "cuda", memory_limit=8 << 20), grow(task))
    assert emulated_gpu.used_bytes == before
