"""One search of a frontier: its nodes and rules on the device, and the best split of each so far."""

from typing import Any

import cupy
import numpy as np

from gputree.arrays import AnyArray
from gputree.backends import ties
from gputree.backends.cuda.arguments import Constant
from gputree.backends.cuda.grid import launch_threads, launch_warps
from gputree.backends.cuda.launch import struct_dtype
from gputree.backends.cuda.rows import CudaRows
from gputree.backends.cuda.transfer import download_structs, empty_structs, int32, upload
from gputree.backends.interface import NO_FEATURE, SET_BYTES, Frontier, Splits
from gputree.backends.sums import Units, rounding_margin
from gputree.problem import Settings

SET_WORDS = SET_BYTES // 4


class Contest:
    def __init__(self, rows: CudaRows, settings: Settings, frontier: Frontier, units: Units) -> None:
        self.rows, self.frontier = rows, frontier
        self._n_places = len(frontier.nodes)
        bounded = settings.monotonic is not None
        struct: dict[str, Any] = upload(
            node=int32(frontier.nodes),
            count=int32(frontier.n_rows),
            masses=frontier.masses,
            weight=frontier.weight,
            path=frontier.path,
            min_leaf_weight=frontier.min_leaf_weight if settings.min_weight_fraction_leaf else None,
            lower=frontier.lower if bounded else None,
            upper=frontier.upper if bounded else None,
            eligible=frontier.eligible,
            monotonic=settings.monotonic,
            margins=rounding_margin(rows.layout, frontier.weight, units, frontier.nodes),
            offsets=units.offset[frontier.nodes] if settings.criterion == "poisson" else None,
        )
        self.margins = struct.pop("margins")
        self.frontier_struct = Constant(
            **struct, n_features=rows.n_features, min_samples_leaf=settings.min_samples_leaf
        )
        self.statistics = rows.statistics(units)
        # All bits set make a candidate's place -1: no split yet.
        self.best = cupy.full(self._n_places * struct_dtype("Candidate").itemsize, 0xFF, np.uint8)
        self._winner = cupy.full(self._n_places, -1, np.int32)
        any_categorical = settings.n_categories.any()
        self._best_sets = cupy.zeros((self._n_places, SET_WORDS), np.uint32) if any_categorical else None

    def launch(self, name: str, n_warps: int, /, **arguments: Any) -> None:
        counting = self.rows.layout.counting
        launch_warps(name, n_warps, counting=counting, frontier=self.frontier_struct, **arguments)

    def enter(self, name: str, n_warps: int, /, sets: AnyArray | None = None, **arguments: Any) -> None:
        """Runs a kernel in which each warp proposes a candidate, and keeps each node's best."""
        candidates = empty_structs("Candidate", n_warps)
        self.launch(
            name, n_warps, candidates=candidates, **arguments, **({} if sets is None else {"sets": sets})
        )
        standing = {"candidates": candidates, "best": self.best, "winner": self._winner}
        launch_threads("elect", n_warps, n_candidates=n_warps, **standing)
        launch_threads(
            "adopt", self._n_places, sets=sets, n_places=self._n_places, best_sets=self._best_sets, **standing
        )

    def winners(self) -> Splits:
        best = download_structs("Candidate", self.best)
        found, cut = best["place"] >= 0, best["cut"]
        feature = np.where(found, (best["priority"] & ties.FEATURE_BITS).astype(np.intp), NO_FEATURE)
        sets = (
            np.empty((len(best), 0), np.uint8)
            if self._best_sets is None
            else self._best_sets.get().view(np.uint8)
        )
        return Splits(feature, cut["score"], cut["key"] * found, cut["rank"] & 1 == 1, sets)
