"""Compiled prediction finds NumPy's leaves, and no tree makes it read out of bounds or hang."""

import copy
import multiprocessing
import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from gputree import DecisionTreeRegressor
from gputree.backends import find_leaves
from gputree.problem import Resources

# The first reads the tree's own arrays, and the others pack them. The last has work for several threads.
ROW_COUNTS = (3, 1000, 20_001)
ARRAYS = ("children_left", "children_right", "feature", "category_set", "category_offsets", "category_codes")


pytestmark = pytest.mark.usefixtures("compiled")


def leaves(tree, X, threads=3, **resources):
    return find_leaves(tree, X, Resources("cpu", threads, **resources))


def rows(n_rows, seed=1):
    """Two numeric columns, two of category codes, and gaps in all."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(50, 20, (n_rows, 2)).clip(0, 127), rng.integers(40, size=(n_rows, 2))])
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


@pytest.fixture(scope="module")
def grown():
    X = rows(300, seed=0)
    y = np.sin(np.nan_to_num(X)).sum(axis=1)
    return DecisionTreeRegressor(backend="numpy", categorical_features=[2, 3]).fit(X, y).tree_


@pytest.fixture
def tree(grown):
    assert 10 < grown.n_category_sets < grown.n_leaves - 10
    return copy.deepcopy(grown)


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_every_type_and_layout_gives_numpys_leaves(tree, dtype, n_rows):
    X = rows(n_rows)
    X = (X if dtype.startswith("f") else np.nan_to_num(X)).astype(dtype)
    expected = tree.apply(X)
    reversed_ = X[::-1, ::-1].copy()[::-1, ::-1]
    for same in (X, np.asfortranarray(X), reversed_, X.repeat(2, axis=1)[:, ::2], unaligned(X)):
        np.testing.assert_array_equal(leaves(tree, same), expected)


@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_values_at_a_threshold_and_values_that_are_no_code(tree, n_rows):
    cuts = tree.threshold[np.isfinite(tree.threshold)]
    odd = [-np.inf, np.inf, -0.0, -1, 1e300, -1e300, 2.0**31, 2.0**32 + 1, 40, 255, 256]
    pool = np.concatenate([cuts, np.nextafter(cuts, np.inf), odd * 20])
    X = np.random.default_rng(0).choice(pool, (n_rows, 4))
    X[:, 2:] = np.floor(X[:, 2:])
    np.testing.assert_array_equal(leaves(tree, X), tree.apply(X))


def test_sets_of_any_width(tree):
    X = rows(1000)
    expected = tree.apply(X)
    X[:, 2:] *= 50_000_000
    np.testing.assert_array_equal(
        leaves(replace(tree, category_codes=tree.category_codes * 50_000_000), X), expected
    )


@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_a_threshold_of_any_nan_sends_every_value_right(tree, n_rows):
    numeric = np.flatnonzero((tree.category_set < 0) & (tree.children_left >= 0))
    tree.threshold.view(np.int64)[numeric[::2]] = (0x7FF8 << 48) + 10**9
    np.testing.assert_array_equal(leaves(tree, rows(n_rows)), tree.apply(rows(n_rows)))


def test_no_rows_and_no_splits(tree):
    assert leaves(tree, rows(0)).shape == (0,)
    stump = tree.collapse(np.ones(tree.node_count, bool))
    np.testing.assert_array_equal(leaves(stump, rows(300)), np.zeros(300))


@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_edits_after_a_prediction_are_followed(tree, n_rows):
    X = rows(n_rows)
    before = leaves(tree, X)
    tree.threshold[tree.threshold > 0] += 10
    tree.feature[tree.feature == 0] = 1
    tree.children_left[[1, 5]] = tree.children_right[[1, 5]] = -1
    tree.feature[1] = 10**9  # no row reads it
    tree.children_right = tree.children_right.astype(np.int32)
    tree.missing_go_to_left = tree.missing_go_to_left.astype(bool).repeat(2)[::2]
    tree.threshold = unaligned(tree.threshold)
    found = leaves(tree, X)
    tree.feature[1] = 0
    np.testing.assert_array_equal(found, tree.apply(X))
    assert (found != before).any()


@pytest.mark.parametrize("n_rows", ROW_COUNTS)
@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("children_left", 10**9, "a child"),
        ("children_left", 0, "a child"),
        ("children_right", -1, "a child"),
        ("children_right", 2**32 + 2, "a child"),
        ("feature", 4, "a feature"),
        ("feature", -2, "a feature"),
        ("category_set", 2**63 - 1, "a set"),
    ],
)
def test_a_malformed_node_is_named(tree, name, value, fault, n_rows):
    getattr(tree, name)[0] = value
    with pytest.raises(ValueError, match=f"malformed: node 0 has {fault}"):
        leaves(tree, rows(n_rows))


@pytest.mark.parametrize("name", [*ARRAYS, "threshold", "missing_go_to_left"])
def test_a_malformed_array_is_refused(tree, name):
    array = getattr(tree, name)
    for wrong in (array[:1], array[:0], array[:, None], None, np.full(len(array), "text")):
        with pytest.raises(ValueError, match="malformed"):
            leaves(replace(tree, **{name: wrong}), rows(1000))


def test_random_damage_gives_leaves_or_a_refusal(grown):
    rng, outcomes = np.random.default_rng(0), set()
    values = [*range(-3, 30), grown.node_count - 1, grown.node_count, 2**31 - 1, 2**31, 2**63 - 1, -(2**63)]
    for _ in range(500):
        tree = copy.deepcopy(grown)
        for name in rng.choice(ARRAYS, 2):
            array = getattr(tree, name)
            array[rng.integers(len(array), size=2)] = rng.choice(values, 2).astype(array.dtype)
        try:
            found = leaves(tree, rows(rng.choice([20, 500])))
        except ValueError as error:
            assert "malformed" in str(error)
            outcomes.add("refused")
        else:
            assert (tree.children_left[found] == -1).all() and found.min() >= 0
            outcomes.add("walked")
    assert outcomes == {"refused", "walked"}


def chain(tree, depth):
    """Every row of positive values goes right at each of `depth` splits."""
    n_nodes = 2 * depth + 1
    left = np.where(np.arange(n_nodes) % 2, -1, np.arange(n_nodes) + 1)
    left[-1] = -1
    zeros = np.zeros(n_nodes, np.intp)
    return replace(
        tree,
        children_left=left,
        children_right=np.where(left < 0, -1, left + 1),
        feature=zeros,
        threshold=zeros.astype(float),
        missing_go_to_left=zeros.astype(np.uint8),
        category_set=zeros - 1,
    )


@pytest.mark.parametrize("memory_limit", [None, 1 << 18])
def test_a_deep_tree_with_and_without_room_to_pack_it(tree, memory_limit):
    found = leaves(chain(tree, 6000), np.ones((3001, 4)), memory_limit=memory_limit)
    np.testing.assert_array_equal(found, np.full(3001, 12_000))


@pytest.mark.parametrize("threads", [1, 2])
def test_other_threads_run_meanwhile_and_an_interrupt_ends_it(tree, threads):
    deep, X = chain(tree, 500_000), np.broadcast_to(1.0, (1_000_000, 4))  # many minutes of work
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer, start = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)), time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            leaves(deep, X, threads)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - start < 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_predicts_with_threads(tree):
    X = rows(ROW_COUNTS[-1])
    expected = leaves(tree, X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(leaves, (tree, X)).get(60), expected)
