"""Streaming and sharding change nothing in a tree."""

import numpy as np
import pytest

from gputree.shards.growth import pack
from tests.exactness.growing import draw_sizes, grow
from tests.exactness.tasks import DTYPES, FEATURES, LAYOUTS, make_task, mixed_task, typed_task
from tests.shards.splitting import grow_split
from tests.trees import assert_same_tree


@pytest.mark.parametrize("name", FEATURES)
def test_streamed(name, backend, fast_emulation):
    task = make_task(1, **{"max_bins": 16, "max_depth": 6} | FEATURES[name])
    assert_same_tree(grow(task, backend, load_rows=90), grow(task))


@pytest.mark.parametrize("name", FEATURES)
def test_sharded(name, backend, fast_emulation):
    task = make_task(2, **{"max_bins": 16, "max_depth": 6} | FEATURES[name])
    assert_same_tree(grow_split(task, [1, 220], 80, backend), grow(task))


@pytest.mark.parametrize("name", ["missing", "weighted regression"])
def test_the_kernels_read_and_write_soundly_on_shards(name, cuda):
    task = make_task(3, max_bins=4, max_depth=3, **FEATURES[name])
    assert_same_tree(grow_split(task, [100], 0, "cuda"), grow(task))


@pytest.mark.parametrize("seed", range(40))
def test_mixed_tasks(seed):
    task = mixed_task(seed, max_rows=200)
    whole, rng = grow(task), np.random.default_rng(seed)
    sizes = draw_sizes(seed) | {"load_rows": int(rng.integers(20, 80))}
    assert_same_tree(grow(task, threads=2, **sizes), whole)
    bounds = np.unique(rng.integers(0, len(task.X), 3))
    assert_same_tree(grow_split(task, bounds[bounds > 0], int(rng.integers(10, 60))), whole)


def test_sorted_rows_leave_most_nodes_empty_in_most_shards(backend, fast_emulation):
    task = make_task(4, "squared_error", columns=("sorted",), missing=0.05, weights="fractions", max_depth=6)
    assert_same_tree(grow_split(task, [75, 150, 225], 20, backend), grow(task))


def test_a_shard_whose_weights_are_all_zero(backend, fast_emulation):
    task = make_task(5, weights="whole", max_depth=5)
    task.weights[:100] = 0
    assert_same_tree(grow_split(task, [100], 50, backend), grow(task))


@pytest.mark.parametrize("dtype", DTYPES)
def test_types(dtype):
    task = typed_task(dtype)
    assert_same_tree(grow(task, load_rows=100), grow(task))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides(layout):
    task = make_task(6)
    assert_same_tree(grow(task.but(X=LAYOUTS[layout](task.X)), load_rows=100), grow(task))


@pytest.mark.parametrize("seed", range(20))
def test_batches_hold_every_node_once_and_keep_their_size(seed):
    n_rows = np.random.default_rng(seed).integers(1, 101, 1 + 3 * seed)
    batches = pack(n_rows, n_rows[::-1], 100 + 10 * seed, 1 + seed % 4)
    assert sorted(np.concatenate(batches)) == list(range(len(n_rows)))
    assert max(n_rows[batch].sum() for batch in batches) <= 100 + 10 * seed


def test_batches_are_even():
    work = np.array([50, 40, 30, 30, 20, 20, 10])
    assert [work[batch].sum() for batch in pack(np.arange(1, 8), work, 1000, 2)] == [100, 100]
