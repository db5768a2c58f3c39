"""Real worker processes on loopback."""

import logging
import time
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster, Nanny

from tests import emulator

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "threads_per_worker": 1,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "silence_logs": logging.CRITICAL,
}


@contextmanager
def start_cluster(*backends):
    """One worker of one thread for each backend. Workers take theirs when the estimator says "auto"."""
    with (
        dask.config.set({"distributed.admin.tick.limit": "1h"}),
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
    ):
        for number, backend in enumerate(backends):
            environment = {"GPUTREE_BACKEND": backend, "GPUTREE_EMULATOR": "fast"}
            own = cluster.new_spec["options"] | {"env": environment}
            if backend == "cuda" and emulator.is_installed():
                own["preload"] = ["from tests.emulator import install\ninstall()"]
            cluster.worker_spec[number] = {"cls": Nanny, "options": own}
        cluster.scale(len(backends))
        with Client(cluster) as client:
            client.wait_for_workers(len(backends))
            yield client


def held_results(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.data)).values())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
