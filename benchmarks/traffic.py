"""Bytes sent at each level of a fit on Dask: all that crosses the loopback interface, so keep it idle.

python -m benchmarks.traffic [ROWS] [WORKERS]
"""

import sys
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from benchmarks.command import SCRATCH
from benchmarks.generated import Generated
from benchmarks.runner import Runner
from benchmarks.scale_targets import rows_on_workers


def bytes_by_step(folder: Path, n_workers: int) -> dict[str, int]:
    import psutil

    from gputree.builder import growth

    marks, summarise = [], growth._summarise

    def mark(name):
        marks.append((name, psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    def marked(backend, level):
        mark(f"level {len(marks) - 1}, {len(level.n_rows)} nodes")
        return summarise(backend, level)

    def finished(nodes, aside=growth.Nodes.aside):
        mark("subtrees")
        return aside(nodes)

    with (
        rows_on_workers(folder, n_workers) as (model, X, y),
        patch.object(growth, "_summarise", marked),
        patch.object(growth.Nodes, "aside", finished),
    ):
        mark("before the root")
        model.fit(X, y)
        mark("end")
    return {name: end - start for (name, start), (_, end) in pairwise(marks)}


def main(n_rows: int = 4_000_000, n_workers: int = 2) -> None:
    folder = Runner(SCRATCH / "data", 0).folder(Generated("reference", n_rows))
    print("| step | MB sent |\n|---|---|")
    for name, sent in bytes_by_step(folder, n_workers).items():
        print(f"| {name} | {sent / 1e6:,.1f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
