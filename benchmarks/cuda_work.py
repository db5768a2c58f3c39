"""Counts what the CUDA backend asks of a GPU at each level. The counts are the same on the emulator.

python -m tests.emulator -m benchmarks.cuda_work [ROWS] [DEPTH]
"""

import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np

from benchmarks.generated import Generated
from gputree.backends import open_backend, plan_memory
from gputree.builder import growth
from gputree.problem import Data, Resources, Settings


@dataclass
class Launch:
    kernel: str
    blocks: int
    rows: int  # in its tiles
    scalars: dict


@dataclass
class LevelWork:
    n_rows: np.ndarray  # of each node
    launches: list[Launch] = field(default_factory=list)

    def of(self, kernel: str) -> list[Launch]:
        return [launch for launch in self.launches if launch.kernel == kernel]

    def rows(self, kernel: str) -> int:
        return sum(launch.rows for launch in self.of(kernel))


def record_levels(data: Data, settings: Settings) -> list[LevelWork]:
    """Grows a tree on the CUDA backend. Binning is not recorded."""
    from gputree.backends.cuda.launch import Kernel

    levels: list[LevelWork] = []
    launch, summarise = Kernel.launch, growth._summarise

    def recording_launch(kernel, blocks, *how, **arguments):
        if blocks and kernel.name != "encode":
            rows = int(arguments["tiles"]["count"].get().sum()) if "tiles" in arguments else 0
            scalars = {name: value for name, value in arguments.items() if isinstance(value, int)}
            for struct, name in (("histogram", "n_bins"), ("cache", "n_derived")):
                if struct in arguments:
                    scalars[name] = arguments[struct][name]
            levels[-1].launches.append(Launch(kernel.name, blocks, rows, scalars))
        launch(kernel, blocks, *how, **arguments)

    def new_level(backend, level):
        levels.append(LevelWork(level.n_rows))
        return summarise(backend, level)

    with (
        closing(open_backend(data, settings, plan_memory(data, settings, Resources("cuda")))) as backend,
        patch.object(Kernel, "launch", recording_launch),
        patch.object(growth, "_summarise", new_level),
    ):
        growth.grow_trees(backend, settings, [settings.seed])
    return levels


def bytes_moved(level: LevelWork, n_features: int, n_classes: int) -> Counter:
    """What the kernels load and store for float32 rows and counts, whatever the caches make of it."""
    row_number = label = value = 4
    codes = -(-n_features // 16) * 16
    n_bins = sum(launch.scalars["n_bins"] for launch in level.of("scan_edges"))
    return Counter(
        summary=level.rows("node_sums") * (row_number + label),
        histogram=level.rows("histogram") * (row_number + label + codes),
        # Cleared, flushed, read and written by accumulate, cached, read as a parent, and scanned twice.
        bins=n_bins * n_classes * 4 * 8,
        collect=level.rows("collect") * (row_number + value),
        sort=level.rows("sort_nodes") * n_features * (row_number + label + value),
        partition=level.rows("partition") * (2 * row_number + value),
    )


def least_bytes(level: LevelWork, n_features: int) -> int:
    """The codes and label of each smaller sibling's rows, and one value and row number to part each row."""
    smaller = level.n_rows if len(level.n_rows) == 1 else level.n_rows.reshape(-1, 2).min(axis=1)
    return int(smaller.sum()) * (4 + n_features + 1) + level.rows("partition") * (4 + 4 + 4)


def main(n_rows: int = 1_000_000, depth: int = 12) -> None:
    rows = Generated("reference", n_rows).make()
    n_features = rows.X.shape[1]
    settings = Settings("gini", (2,), np.zeros(n_features, np.intp), max_depth=depth)
    print("| level | nodes | launches | histogram blocks | scan blocks | MB moved | least MB | ratio |")
    print("|---" * 8 + "|")
    for number, level in enumerate(record_levels(Data(rows.X, rows.y[:, None]), settings)[:-1]):
        moved, least = bytes_moved(level, n_features, 2).total(), least_bytes(level, n_features)
        blocks = [
            max((launch.blocks for launch in level.of(k)), default=0) for k in ("histogram", "scan_edges")
        ]
        counts = " | ".join(f"{n:,}" for n in (number, len(level.n_rows), len(level.launches), *blocks))
        print(f"| {counts} | {moved / 1e6:,.0f} | {least / 1e6:,.0f} | {moved / least:.1f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
