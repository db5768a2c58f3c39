"""The builder's own time for a large tree, over a backend that only invents splits.

python -m benchmarks.builder_time [LEAVES]
"""

import statistics
import sys
import time

import numpy as np

from gputree.backends.interface import Partition, Splits
from gputree.builder.growth import grow_trees
from gputree.criteria import CRITERIA
from gputree.problem import Settings

ROWS_PER_LEAF = 8
SETTINGS = Settings("gini", (2,), np.zeros(28, np.intp))


class Inventor:
    """Gives a third of each node's leaves to its left child, and keeps its own time apart."""

    criterion = CRITERIA[SETTINGS.criterion].of(SETTINGS.n_classes, None)

    def __init__(self, n_leaves: int) -> None:
        self.leaves = np.array([n_leaves])
        self.n_rows = self.leaves * ROWS_PER_LEAF
        self.seconds = 0.0

    def __getattr__(self, step: str):
        def timed(*arguments):
            start = time.perf_counter()
            result = getattr(Inventor, f"_{step}")(self, *arguments)
            self.seconds += time.perf_counter() - start
            return result

        return timed

    def _grow(self, roots, progress):
        return None

    def _node_sums(self, scale):
        minority = self.leaves - 1
        return np.stack([self.leaves * ROWS_PER_LEAF - minority, minority])[None]

    def _find_splits(self, frontier):
        n = len(frontier.nodes)
        return Splits.none(n)._replace(feature=frontier.nodes % 28, score=np.ones(n))

    def _partition(self, nodes, splits):
        left = (self.leaves[nodes] + 2) // 3
        self.leaves = np.column_stack([left, self.leaves[nodes] - left]).ravel()
        below = np.full(len(nodes), 1 << 62)
        return Partition(left * ROWS_PER_LEAF, np.zeros_like(left), below, below + 2)

    def _set_aside(self, frontier, level):
        return np.zeros(len(frontier.nodes), bool)


def builder_seconds(n_leaves: int) -> tuple[float, int]:
    inventor = Inventor(n_leaves)
    start = time.perf_counter()
    (tree,) = grow_trees(inventor, SETTINGS, [0])
    return time.perf_counter() - start - inventor.seconds, tree.node_count


if __name__ == "__main__":
    runs = [builder_seconds(int(sys.argv[1]) if sys.argv[1:] else 1_300_000) for _ in range(5)]
    print(
        f"{runs[0][1]:,} nodes: {statistics.median(seconds for seconds, _ in runs):.2f} s, the median of five"
    )
