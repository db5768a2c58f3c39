"""Which histograms of a level are built from rows, and which are a parent's less a sibling's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.interface import Frontier


class Batch(NamedTuple):
    """Histograms held at one time: first those built from rows, then those derived."""

    built: Array  # nodes of the level
    # Derived histogram i is cache entry parents[i] less built histogram i.
    parents: Array
    # For each histogram, its node's place in the frontier, or -1 if it is there only to be subtracted.
    searched: Array
    # For each histogram, its entry in the next level's cache, or -1.
    kept: Array


class CachePlan:
    """Tracks which nodes have an entry in a cache of bounded size. The backend holds the entries."""

    def __init__(self, capacity: int, min_rows: int) -> None:
        self._capacity = capacity
        self._min_rows = min_rows
        self._parents = self._nodes = np.empty(0, np.intp)
        self._first_search = True

    @property
    def n_kept(self) -> int:
        return len(self._nodes)

    def next_level(self) -> None:
        self._parents, self._nodes = self._nodes, np.empty(0, np.intp)
        self._first_search = True

    def plan(self, frontier: Frontier, wanted: Array, batch_size: int) -> list[Batch]:
        """Batches that cover the frontier's places ``wanted``. Only a level's first search is cached."""
        nodes, count = frontier.nodes[wanted], frontier.n_rows[wanted]
        kept = np.full(len(wanted), -1)
        if self._first_search:
            self._first_search = False
            largest = np.argsort(-count, kind="stable")[: self._capacity]
            largest = np.sort(largest[count[largest] >= self._min_rows])
            kept[largest] = np.arange(len(largest))
            self._nodes = nodes[largest]

        parent = _find(self._parents, frontier.parent[wanted])
        other = frontier.sibling_count[wanted]
        derived = np.flatnonzero((parent >= 0) & ((count > other) | ((count == other) & (nodes & 1 == 1))))
        sibling = _find(nodes, nodes[derived] ^ 1)
        alone = np.ones(len(wanted) + 1, bool)
        alone[derived] = alone[sibling] = False
        alone = np.flatnonzero(alone[:-1])
        # Index -1, a sibling that is not wanted itself, finds the appended -1.
        wanted, kept = np.append(wanted, -1), np.append(kept, -1)

        batches = []
        for pairs, singles in _fill(len(derived), len(alone), batch_size):
            members = np.concatenate([sibling[pairs], alone[singles], derived[pairs]])
            built = np.concatenate([nodes[derived[pairs]] ^ 1, nodes[alone[singles]]])
            batches.append(Batch(built, parent[derived[pairs]], wanted[members], kept[members]))
        return batches


def _find(ordered: Array, values: Array) -> Array:
    """The place of each value in ``ordered``, or -1."""
    places = ordered.searchsorted(values)
    return np.where(np.append(ordered, -2)[places] == values, places, -1)


def _fill(n_pairs: int, n_singles: int, size: int) -> Iterator[tuple[slice, slice]]:
    pair = single = 0
    while pair < n_pairs or single < n_singles:
        pairs = min(n_pairs - pair, max(1, size // 2))
        singles = min(n_singles - single, max(0, size - 2 * pairs))
        yield slice(pair, pair + pairs), slice(single, single + singles)
        pair += pairs
        single += singles
