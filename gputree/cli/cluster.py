"""The flags that move a fit to a Dask cluster, and the connection to it."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gputree.cli.dialect import Dialect, is_parquet
from gputree.cli.flags import help_panel
from gputree.cli.messages import CommandError, warn
from gputree.extras import import_extra

if TYPE_CHECKING:
    from gputree.cli.partitioned import PartitionedTable

option = help_panel("A Dask cluster (for Parquet; the workers read the files)")


@dataclass(frozen=True)
class ClusterFlags:
    scheduler: Annotated[
        str | None, option(metavar="ADDRESS", help="Fit on a running cluster, such as tcp://host:8786.")
    ] = None
    workers: Annotated[
        int | None, option(metavar="N", min=1, help="Fit on so many worker processes on this machine.")
    ] = None

    @property
    def given(self) -> bool:
        return self.scheduler is not None or self.workers is not None


@contextmanager
def open_cluster(flags: ClusterFlags, path: Path, dialect: Dialect) -> Iterator["PartitionedTable | None"]:
    """None if the flags ask for no cluster."""
    if not flags.given:
        yield None
        return
    if flags.scheduler is not None and flags.workers is not None:
        raise CommandError("--scheduler joins a cluster and --workers starts one; give one of the two")
    if path.exists() and not is_parquet(path):
        raise CommandError(f"{path}: --scheduler and --workers need a Parquet file or a folder of them")
    distributed = import_extra("distributed", "dask")
    from gputree.cli.partitioned import PartitionedTable

    table = PartitionedTable(path, dialect)
    client = _join(distributed, flags.scheduler) if flags.scheduler else _start(distributed, flags.workers)
    # A default client that fails to connect would leave Dask's settings pointing at no client.
    with client, client.as_current():
        yield table


def _join(distributed: Any, address: str) -> Any:
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CommandError(
            f"--scheduler {address}: cannot connect ({error}); it takes tcp://HOST:PORT"
        ) from error
    if not client.nthreads():
        from gputree.dask.pool import worker_timeout

        warn(f"the scheduler at {address} has no workers; waiting up to {worker_timeout():g} s for one")
    return client


def _start(distributed: Any, n_workers: int | None) -> Any:
    client = distributed.Client(
        n_workers=n_workers,
        set_as_default=False,
        # A task's error comes back to this process, which tells it in one line.
        silence_logs=logging.CRITICAL,
        # Even with no dashboard, the scheduler would take the port of any other cluster here.
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    client.run(_ignore_interrupts)
    return client


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, and it is for the command to end them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
