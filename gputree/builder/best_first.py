"""max_leaf_nodes: the splits that best-first growth would make, found level by level.

Best-first growth takes splits in falling order of their *bottleneck*, the least gain on the way from the
root. Finding more splits only pushes the others later, so one that misses the budget now is dropped for
good, and nothing below it is grown.
"""

import heapq
from collections import defaultdict
from functools import partial

import numpy as np

from gputree.arrays import Array


class LeafBudgets:
    """Each tree has its own."""

    def __init__(self, max_leaf_nodes: int) -> None:
        self._trees: dict[int, _Budget] = defaultdict(partial(_Budget, max_leaf_nodes))

    def admit(self, trees: Array, nodes: Array, parents: Array, gains: Array) -> Array:
        """Adds one level's splits, by their nodes' numbers. Returns which of them are within budget."""
        admitted = np.empty(len(nodes), bool)
        for tree in np.unique(trees).tolist():
            own = slice(*trees.searchsorted([tree, tree + 1]))
            admitted[own] = self._trees[tree].admit(nodes[own], parents[own], gains[own])
        return admitted

    def splits(self) -> Array:
        """The nodes whose splits are still within budget."""
        return np.concatenate([np.empty(0, np.intp), *(budget.nodes for budget in self._trees.values())])


class _Budget:
    def __init__(self, max_leaf_nodes: int) -> None:
        self._budget = max_leaf_nodes - 1
        self.nodes = np.empty(0, np.intp)  # the splits still within the budget, in rising order
        self._parents = np.empty(0, np.intp)
        self._gains = np.empty(0)
        self._bottlenecks = np.empty(0)

    def admit(self, nodes: Array, parents: Array, gains: Array) -> Array:
        inherited = np.append(self._bottlenecks, np.inf)[self.nodes.searchsorted(parents)]
        alive = np.isin(parents, self.nodes) | (parents < 0)
        self.nodes = np.concatenate([self.nodes, nodes[alive]])
        self._parents = np.concatenate([self._parents, parents[alive]])
        self._gains = np.concatenate([self._gains, gains[alive]])
        self._bottlenecks = np.concatenate([self._bottlenecks, np.minimum(gains, inherited)[alive]])
        if len(self.nodes) > self._budget:
            chosen = self._choose()
            self.nodes, self._parents = self.nodes[chosen], self._parents[chosen]
            self._gains, self._bottlenecks = self._gains[chosen], self._bottlenecks[chosen]
        return np.isin(nodes, self.nodes)

    def _choose(self) -> Array:
        last = np.partition(self._bottlenecks, -self._budget)[-self._budget]
        chosen = self._bottlenecks > last
        # Only among splits that share the last bottleneck must the order be played out.
        tied = np.flatnonzero(self._bottlenecks == last)
        tied_nodes = set(self.nodes[tied].tolist())
        ready: list[tuple[float, int]] = []
        waiting: dict[int, list[tuple[float, int]]] = {}
        for place, parent in zip(tied.tolist(), self._parents[tied].tolist(), strict=True):
            queue = waiting.setdefault(parent, []) if parent in tied_nodes else ready
            queue.append((-self._gains[place], place))
        heapq.heapify(ready)
        for _ in range(self._budget - np.count_nonzero(chosen)):
            _, place = heapq.heappop(ready)
            chosen[place] = True
            for child in waiting.get(self.nodes[place], ()):
                heapq.heappush(ready, child)
        return chosen
