"""What the CUDA backend asks of the device: which paths, how many launches, how much memory."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.builder_time import builder_seconds
from benchmarks.cuda_work import count_calls, count_traffic, on_device, record_levels
from gputree.backends.plan import forced
from gputree.builder.growth import grow_tree
from gputree.problem import Data, Resources, Settings
from tests.trees import assert_same_tree

pytestmark = pytest.mark.usefixtures("cuda", "fast_emulation")


def problem(n_rows, n_features=3, **settings):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    y = (np.sin(3 * X[:, :3]).sum(axis=1) + rng.standard_normal(n_rows) > 0).astype(np.int32)
    return Data(X, y[:, None]), Settings("gini", (2,), np.zeros(n_features, np.intp), **settings)


def launches(kernel, **sizes):
    data, settings = problem(3000, max_depth=3, max_bins=32, min_samples_leaf=100)
    with forced(**{"small_node_rows": 0} | sizes):
        assert_same_tree(grow_tree(data, settings, Resources("cuda")), grow_tree(data, settings, Resources()))
        return [level.of(kernel) for level in record_levels(data, settings)[:-1]]


def test_a_histogram_too_large_for_shared_memory_is_summed_in_global_memory():
    assert all(level[0].scalars["in_shared"] for level in launches("histogram"))
    assert not any(level[0].scalars["in_shared"] for level in launches("histogram", shared_bytes=1))


def test_a_wide_frontier_goes_in_batches():
    assert [len(level) for level in launches("histogram")] == [1, 1, 1]
    assert [len(level) for level in launches("histogram", histogram_bytes=1)] == [1, 1, 2]


def test_many_open_bins_are_refined_in_batches():
    assert [len(level) for level in launches("collect")] == [1, 1, 1]
    assert len(launches("collect", refine_rows=1)[-1]) > 3


def test_large_open_bins_are_histogrammed_again():
    assert [len(level) for level in launches("scan_edges")] == [1, 1, 1]
    assert all(len(level) > 1 for level in launches("scan_edges", small_bin_rows=2))


@pytest.mark.parametrize(("cached_nodes", "derived"), [(2, [0, 1, 2]), (1, [0, 1, 1]), (0, [0, 0, 0])])
def test_children_of_an_evicted_parent_are_both_built(cached_nodes, derived):
    found = launches("accumulate", cache_bytes=cached_nodes * 3 * 2 * 33 * 4)
    assert [level[0].scalars["n_derived"] for level in found] == derived


def test_launches_and_round_trips_do_not_grow_with_the_nodes(emulated_gpu):
    # A leaf budget keeps small nodes in the level loop.
    data, settings = problem(30_000, max_depth=11, min_samples_leaf=10, max_leaf_nodes=2**11)
    levels = record_levels(data, settings)
    assert len(levels[-2].n_rows) > 200
    assert max(len(level.launches) for level in levels) <= 16

    counters = emulated_gpu.reset_counters()
    tree = grow_tree(data, settings, Resources("cuda"))
    # The sample and the last level's sums, then sums, open pairs (two), splits and partition.
    assert counters.round_trips <= 2 + 5 * tree.max_depth
    # Rows stay on the device: beyond the sample, what comes back follows the nodes.
    assert counters.bytes_to_host <= 3 * 16384 * 8 + 100 * tree.node_count


def test_each_round_of_second_histograms_adds_ten_launches_and_two_round_trips(emulated_gpu):
    data, settings = problem(30_000, max_depth=5, max_bins=16)
    levels = record_levels(data, settings)[:-1]
    rounds = [len(level.of("scan_edges")) - 1 for level in levels]
    assert min(rounds) > 0
    assert all(len(level.launches) <= 16 + 10 * n for level, n in zip(levels, rounds, strict=True))

    counters = emulated_gpu.reset_counters()
    grow_tree(data, settings, Resources("cuda"))
    assert counters.round_trips <= 2 + 5 * len(levels) + 2 * sum(rounds)


@pytest.mark.parametrize("cause", ["monotonic against the trend", "opposite twins"])
def test_a_round_reads_a_node_once_a_feature_however_many_bins_are_open(cause):
    X = np.random.default_rng(0).standard_normal((6000, 2))
    if cause == "opposite twins":
        X, y, rules = X[:3000].repeat(2, axis=0), np.arange(6000) % 2, {}
    else:
        y, rules = X.sum(axis=1) > 0, {"monotonic": np.array([-1, -1], np.int8)}
    data = Data(X, y.astype(np.int32)[:, None])
    settings = Settings("gini", (2,), np.zeros(2, np.intp), max_depth=1, max_bins=16, **rules)
    with forced(small_bin_rows=4):
        assert_same_tree(grow_tree(data, settings, Resources("cuda")), grow_tree(data, settings, Resources()))
        passes = [launch.rows / len(X) for launch in record_levels(data, settings)[0].of("collect")]
    assert passes[:2] == [2, 2]
    assert max(passes) == 2


def test_bins_that_the_least_leaf_weight_rules_out_stay_closed():
    X = np.arange(5000.0)[:, None]
    settings = Settings("gini", (2,), np.zeros(1, np.intp), max_depth=1, min_weight_fraction_leaf=0.2)
    root = record_levels(Data(X, (X > 4900).astype(np.int32)), settings)[0]
    assert root.of("sort_bins")[0].scalars["n_open"] <= 2


def test_the_grid_fills_the_device():
    from gputree.backends.cuda.device import limits

    wanted = limits().multiprocessors * 4
    levels = record_levels(*problem(wanted * 2048, 28, max_depth=3))[:-1]
    for level in levels:
        for kernel in ("node_sums", "partition"):
            assert level.of(kernel)[0].blocks >= wanted
    assert levels[0].of("histogram")[0].blocks >= wanted


def test_device_memory_is_the_codes_and_two_row_numbers_a_row(emulated_gpu, cuda):
    def peak_beyond_input(n_rows):
        data, settings = problem(n_rows, 28, max_depth=2)
        data = replace(data, X=cuda.asarray(data.X), targets=cuda.asarray(data.targets))
        held = emulated_gpu.reset_counters().peak_bytes
        with forced(refine_rows=1000):
            grow_tree(data, settings, Resources("cuda"))
        assert emulated_gpu.used_bytes == held
        return emulated_gpu.counters.peak_bytes - held

    assert peak_beyond_input(240_000) - peak_beyond_input(120_000) <= 120_000 * (32 + 2 * 4) + 4096


def test_the_builder_can_be_timed_alone():
    assert builder_seconds(1000)[1] == 1999


@pytest.mark.parametrize("max_features", [None, 10])
def test_small_nodes_get_bins_for_their_categorical_features_only_and_in_one_batch(max_features):
    data, settings = problem(250, 20, max_depth=4, max_features=max_features)
    data.X[:, 5] = data.X[:, 5] > 0
    settings.n_categories[5] = 2
    with forced(histogram_bytes=20_000):
        levels = record_levels(data, settings)
    built = [[launch.scalars["n_bins"] for launch in level.of("histogram")] for level in levels]
    assert any(built)
    for level, n_bins in zip(levels, built, strict=True):
        assert len(n_bins) <= 1
        assert sum(n_bins) <= 3 * len(level.n_rows)
