"""Reads that fail, and clusters with no workers."""

import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import gputree.dask
from gputree.dask.pool import RETRIES, DaskPool, open_pool
from tests.dask.clusters import LOOPBACK
from tests.trees import assert_same_tree

ROWS = np.arange(40.0).reshape(20, 2)
LABELS = np.arange(20) // 3 % 2
X, Y = da.from_array(ROWS, (10, 2)), da.from_array(LABELS, 10)


@pytest.fixture
def cluster():
    """Its workers are threads of this process."""
    with LocalCluster(n_workers=1, processes=False, **LOOPBACK) as cluster, Client(cluster):
        yield cluster


@pytest.fixture
def short_wait():
    with dask.config.set({"gputree.worker-timeout": "1s"}):
        yield


def new_model():
    return gputree.dask.DecisionTreeClassifier(backend="numpy")


def read(block, attempts, failures):
    with attempts.open("a") as file:
        file.write("x")
    if attempts.stat().st_size <= failures:
        raise OSError("a bad read")
    return block


def unreliable(attempts, failures):
    """X in one partition, whose first reads fail."""
    return da.from_delayed(dask.delayed(read)(ROWS, attempts, failures), ROWS.shape, ROWS.dtype)


@pytest.mark.parametrize("known_chunks", [True, False], ids=["matched", "cut anew"])
def test_one_bad_read_ends_no_fit_and_no_score(cluster, tmp_path, known_chunks):
    y = Y if known_chunks else Y[Y >= 0]
    model = new_model().fit(unreliable(tmp_path / "fit", 1), y)
    assert_same_tree(model.tree_, new_model().fit(ROWS, LABELS).tree_)
    assert model.score(unreliable(tmp_path / "score", 1), y) == 1


def test_one_bad_read_ends_no_step(cluster, tmp_path):
    with open_pool() as pool:
        assert list(pool.fetch([pool.submit(read, 7, tmp_path / "attempts", 1)])) == [7]


def test_a_prediction_takes_the_retries_of_whoever_computes_it(cluster, tmp_path):
    lazy = new_model().fit(ROWS, LABELS).predict(unreliable(tmp_path / "attempts", 2))
    np.testing.assert_array_equal(lazy.compute(retries=2), LABELS)


def test_a_lasting_error_is_raised_while_other_tasks_still_run(cluster, tmp_path):
    with open_pool() as pool:
        failing = pool.submit(read, 7, tmp_path / "attempts", np.inf)
        never = cluster.get_client().submit(int, resources={"absent": 1})
        with pytest.raises(OSError, match="a bad read"):
            pool.fetch([never, failing])
    assert (tmp_path / "attempts").stat().st_size == 1 + RETRIES


def remove_workers(cluster):
    cluster.scale(0)
    cluster.sync(cluster._correct_state)


def test_a_fit_and_a_score_with_no_workers_end_after_the_wait(cluster, short_wait):
    fitted = new_model().fit(ROWS, LABELS)
    remove_workers(cluster)
    for work in (new_model().fit, fitted.score):
        start = time.monotonic()
        with pytest.raises(TimeoutError, match=r"no workers for 1 s.*gputree\.worker-timeout"):
            work(X, Y)
        assert 1 <= time.monotonic() - start < 20


@pytest.mark.parametrize(("owner", "step"), [(DaskPool, "fetch"), (Client, "gather")])
def test_a_fit_that_loses_every_worker_ends_after_the_wait(cluster, short_wait, monkeypatch, owner, step):
    original, calls = getattr(owner, step), []

    def lose_workers_first(*arguments):
        calls.append(step)
        if len(calls) == 4:
            remove_workers(cluster)
        return original(*arguments)

    monkeypatch.setattr(owner, step, lose_workers_first)
    with pytest.raises(TimeoutError, match="no workers for 1 s"):
        new_model().fit(X, Y)


def test_a_worker_that_comes_in_time_is_used(cluster):
    remove_workers(cluster)
    late = threading.Timer(1, cluster.scale, [1])
    late.start()
    assert new_model().fit(X, Y).score(X, Y) == 1
    late.join()


def test_a_score_needs_no_client():
    assert new_model().fit(ROWS, LABELS).score(X, Y) == 1


def test_dask_keeps_every_step_beside_its_rows(client):
    """It sends a task that it finds "rootish" to any idle worker, and its inputs after it."""
    pool = DaskPool(client)
    shard = pool.submit(np.zeros, 10)
    steps = [pool.submit(len, shard) for _ in range(20)]
    assert list(pool.fetch(steps)) == [10] * 20

    def any_rootish(keys, dask_scheduler):
        return any(dask_scheduler.is_rootish(dask_scheduler.tasks[key]) for key in keys)

    assert not client.run_on_scheduler(any_rootish, [step.key for step in steps])
