"""The NumPy backend's rows as one shard among several."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import Extents
from gputree.backends.coding import Coding
from gputree.backends.numpy.rows import NumpyRows
from gputree.backends.numpy.segments import Segments
from gputree.backends.numpy.workers import Workers, start_workers
from gputree.backends.sums import Units
from gputree.backends.tuning import Tuning
from gputree.problem import Data, Settings

NO_NODES = Segments(np.empty(0, np.int32), np.empty(0, np.intp), np.empty(0, np.intp))


class NumpyShardRows(NumpyRows):
    def __init__(self, data: Data, settings: Settings, coding: Coding, threads: int, tuning: Tuning) -> None:
        super().__init__(data, settings, *coding, NO_NODES, Workers(None), tuning)
        self._threads = threads

    @contextmanager
    def at(self, segments: Segments) -> Iterator[None]:
        """Steps are taken inside this block, on the given level."""
        with start_workers(self._threads) as self._workers:
            self.segments = segments
            try:
                yield
            finally:
                self.segments = NO_NODES

    @property
    def host_segments(self) -> Segments:
        return self.segments

    def histograms(
        self, nodes: Array, units: Units, panels: range, cuts: Array | None
    ) -> tuple[list[Array], Extents]:
        """These panels' histograms, and extents that cover their rows. ``cuts`` are as for `recode`."""
        if cuts is not None:
            self.recode(nodes, cuts)
        return [self.histogram(nodes, units, number) for number in panels], self.extents
