"""Backends are interchangeable step by step, and grow many trees as one frontier."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from gputree.backends import open_backend, plan_memory, to_host
from gputree.backends.interface import Splits
from gputree.backends.plan import forced
from gputree.builder.growth import grow_trees
from gputree.problem import Resources
from tests.exactness.growing import grow, problem_of
from tests.exactness.tasks import FEATURES, make_task
from tests.trees import assert_same_tree


def opened(task, backend):
    data, settings = problem_of(task)
    return closing(open_backend(data, settings, plan_memory(data, settings, Resources(backend)))), settings


def assert_same_record(first, second):
    for name, a, b in zip(first._fields, first, second, strict=True):
        np.testing.assert_equal(*(getattr(field, "__dict__", field) for field in (a, b)), name)


@pytest.mark.parametrize("name", FEATURES)
def test_each_step_gives_the_same_record_on_both_backends(name, cuda):
    task = make_task(20, **{"max_bins": 8, "max_depth": 3} | FEATURES[name])
    (on_host, settings), (on_device, _) = opened(task, "numpy"), opened(task, "cuda")
    with on_host as host, on_device as device:
        find_splits, partition, n_open = host.find_splits, host.partition, []

        def compare_search(frontier):
            histogram, best = device.histogram(frontier), Splits.none(len(frontier.nodes))
            assert_same_record(histogram, host.histogram(frontier))
            for _ in range(2):
                (best, still_open), (on_device, open_on_device) = (
                    b.scan(frontier, histogram, best) for b in (host, device)
                )
                assert_same_record(best, on_device)
                assert still_open.tolist() == open_on_device.tolist()
                n_open.append(len(still_open))
                if not len(still_open):
                    break
                bins = histogram.open_bins(host.criterion, still_open)
                histogram = device.refine(frontier, bins)
                assert_same_record(histogram, host.refine(frontier, bins))
                histogram.surround(bins)
            return find_splits(frontier)

        def compare_partition(nodes, splits):
            result = partition(nodes, splits)
            assert_same_record(result, device.partition(nodes, splits))
            return result

        host.find_splits, host.partition = compare_search, compare_partition
        assert_same_tree(grow_trees(host, settings, [settings.seed])[0], grow(task))
    assert n_open
    assert any(n_open) == (task.splitter == "best")


@pytest.mark.parametrize("name", [name for name in FEATURES if name != "hist"])
def test_trees_of_one_frontier_are_those_of_their_own_rows_and_seeds(name, backend, fast_emulation):
    task = make_task(21, **{"max_bins": 16, "max_depth": 5} | FEATURES[name])
    rng, seeds = np.random.default_rng(0), [5, 6, 7]
    present = np.arange(len(task.X)) if task.weights is None else np.flatnonzero(task.weights)
    # They overlap, and hold the highest class and category, so that each tree alone has the same shapes.
    always = np.union1d(task.y[present].argmax(axis=0), np.nan_to_num(task.X[present]).argmax(axis=0))
    samples = [present[np.union1d(always, rng.choice(len(present), size))] for size in (400, 30, 150)]
    with forced(small_node_rows=16):
        context, settings = opened(task, backend)
    with context as rows:
        rows.start(np.concatenate(samples).astype(np.int32), np.array([len(sample) for sample in samples]))
        trees = grow_trees(rows, settings, seeds)
    for tree, sample, seed in zip(trees, samples, seeds, strict=True):
        assert_same_tree(tree, grow(task.take(sample).but(random_state=seed)))


def test_one_binning_serves_fit_after_fit(backend, fast_emulation):
    task = make_task(22, splitter="random", categories=(6,), missing=0.1, max_depth=4)
    context, settings = opened(task, backend)
    with context as rows:

        def codes():
            return to_host(rows._codes.codes if backend != "cuda" else rows._rows.codes.struct["data"]).copy()

        before = codes()
        for seed in (1, 2):
            rows.start(np.arange(len(task.X), dtype=np.int32), np.array([len(task.X)]))
            (tree,) = grow_trees(rows, replace(settings, seed=seed), [seed])
            assert_same_tree(tree, grow(task.but(random_state=seed)))
        np.testing.assert_array_equal(codes(), before)
