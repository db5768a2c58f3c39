"""The flags that move a fit to a Dask cluster, and the connection to it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gputree.cli.dialect import Dialect, is_parquet
from gputree.cli.flags import panel
from gputree.cli.messages import CommandError
from gputree.extras import import_extra

if TYPE_CHECKING:
    from gputree.cli.spread import SpreadTable

option = panel("A Dask cluster (for Parquet; the workers read the files)")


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
def open_cluster(flags: ClusterFlags, path: Path, dialect: Dialect) -> Iterator["SpreadTable | None"]:
    """None if the flags ask for no cluster."""
    if not flags.given:
        yield None
        return
    if flags.scheduler is not None and flags.workers is not None:
        raise CommandError("--scheduler joins a cluster and --workers starts one; give one of the two")
    if path.exists() and not is_parquet(path):
        raise CommandError(f"{path}: --scheduler and --workers need a Parquet file or a folder of them")
    distributed = import_extra("distributed", "dask")
    from gputree.cli.spread import SpreadTable

    table = SpreadTable(path, dialect)
    # A task's error comes back to this process, which tells it in one line.
    local = {"n_workers": flags.workers, "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with distributed.Client(flags.scheduler) if flags.scheduler else distributed.Client(**local):
        yield table
