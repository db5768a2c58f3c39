"""Scans histograms for the best cut of each node, and for the bins that could hide a better one."""

from typing import Any

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.bins import MAX_BINS
from gputree.backends.cuda.launch import Kernel, Packed
from gputree.backends.cuda.rows import Rows
from gputree.backends.cuda.structs import CANDIDATE, FRONTIER, OPEN_PAIR, PENALTY
from gputree.backends.cuda.transfer import int32, upload
from gputree.backends.hashing import FEATURE_BITS, priority
from gputree.backends.interface import NO_FEATURE, Frontier, Splits, best_splits
from gputree.model.category_sets import CategorySets, is_wide

_SCAN_EDGES, _FIND_BEST, _KEEP_BEST, _FIND_OPEN_BINS = (
    Kernel("scan.cu", name) for name in ("scan_edges", "find_best", "keep_best", "find_open_bins")
)
_SCAN_CATEGORIES = Kernel("categories.cu", "scan_categories")
# A set of bins, or of the categories of a column that is not wide, has a bit for each.
_SET_WORDS = MAX_BINS // 32


class Scorer:
    """A frontier and its rules on the device, and the best split of each node so far."""

    def __init__(self, rows: Rows, frontier: Frontier, best: Splits | None = None) -> None:
        self.rows, self.frontier, self._criterion = rows, frontier, rows.criterion
        settings, n_nodes = rows.settings, len(frontier.nodes)
        self._is_categorical = settings.n_categories > 0
        self._has_narrow = (self._is_categorical & ~is_wide(settings.n_categories)).any()
        self._standing = best
        bounded = settings.monotonic is not None
        self.targets = rows.targets(frontier.scale)
        arrays = upload(
            n_rows=int32(frontier.n_rows),
            target_sums=frontier.target_sums,
            weight=frontier.weight,
            path=frontier.path,
            margin=rows.criterion.margin(frontier.weight, frontier.scale),
            min_leaf_weight=frontier.min_leaf_weight if settings.min_weight_fraction_leaf else None,
            lower=frontier.lower if bounded else None,
            upper=frontier.upper if bounded else None,
            monotonic=settings.monotonic,
            penalised=settings.penalised,
            impurity=frontier.impurity,
        )
        self.penalty = PENALTY(**{name: arrays.pop(name) for name in PENALTY.fields})
        self.struct = FRONTIER(
            targets=self.targets,
            categorical=rows.categorical,
            min_samples_leaf=settings.min_samples_leaf,
            **arrays,
        )
        self._winner = cupy.full(n_nodes, -1, np.int32)
        self._best_sets = cupy.zeros(n_nodes * _SET_WORDS, np.uint32) if self._has_narrow else None
        if best is None:
            # All bits set make a candidate's node -1: no split yet.
            self.best = cupy.full(n_nodes * CANDIDATE.dtype.itemsize, 0xFF, np.uint8)
        else:
            node = np.where(best.feature == NO_FEATURE, -1, np.arange(n_nodes))
            candidates = CANDIDATE.on_host(n_nodes, priority=priority(frontier.path, best.feature), node=node)
            candidates["cut"]["score"], candidates["cut"]["rank"], candidates["cut"]["key"] = (
                best.score,
                best.rank,
                best.cut,
            )
            self.best = upload(best=candidates)["best"]

    def propose(self, kernel: Kernel, n_warps: int, /, **arguments: Any) -> None:
        """Runs a kernel in which each warp proposes a candidate, and keeps each node's best."""
        criterion, n_nodes, candidates = self._criterion, len(self._winner), CANDIDATE.empty(n_warps)
        kernel.warps(n_warps, criterion, frontier=self.struct, **arguments, candidates=candidates)
        best, winner = self.best, self._winner
        _FIND_BEST.threads(
            n_warps, criterion, candidates=candidates, n_candidates=n_warps, best=best, winner=winner
        )
        _KEEP_BEST.threads(
            n_nodes,
            criterion,
            candidates=candidates,
            sets=arguments.get("sets"),
            n_nodes=n_nodes,
            winner=winner,
            best=best,
            best_sets=self._best_sets,
        )

    def scan_edges(self, histogram: Packed) -> None:
        if not self._is_categorical.all():
            self.propose(_SCAN_EDGES, histogram["pairs"]["count"], histogram=histogram)

    def scan_categories(self, histogram: Packed) -> None:
        if self._has_narrow:
            n_pairs = histogram["pairs"]["count"]
            sets = cupy.empty((n_pairs, _SET_WORDS), np.uint32)
            self.propose(_SCAN_CATEGORIES, n_pairs, histogram=histogram, penalty=self.penalty, sets=sets)

    def find_open_bins(self, histogram: Packed, small_bin_rows: int) -> tuple[Array, AnyArray]:
        """The pairs that have open bins, in rising order, and on the device each pair's set of them."""
        n_pairs = histogram["pairs"]["count"]
        if self.rows.settings.splitter != "best" or self._is_categorical.all():
            return OPEN_PAIR.on_host(0), None
        sets, pairs, count = (
            cupy.empty((n_pairs, _SET_WORDS), np.uint32),
            OPEN_PAIR.empty(n_pairs),
            cupy.zeros(1, np.int32),
        )
        _FIND_OPEN_BINS.warps(
            n_pairs,
            self._criterion,
            frontier=self.struct,
            histogram=histogram,
            best=self.best,
            small_bin_rows=small_bin_rows,
            open_sets=sets,
            open_pairs=pairs,
            n_open_pairs=count,
        )
        n_open = int(count.get()[0])
        found = OPEN_PAIR.download(pairs, n_open) if n_open else OPEN_PAIR.on_host(0)
        return found.take(np.argsort(found["pair"])), sets

    def splits(self) -> Splits:
        best = CANDIDATE.download(self.best)
        found, cut = best["node"] >= 0, best["cut"]
        feature = np.where(found, (best["priority"] & FEATURE_BITS).astype(np.intp), NO_FEATURE)
        score, sets = np.where(found, cut["score"], -np.inf), CategorySets.empty(len(best))
        if self._best_sets is not None:
            sets = _unpack_sets(self._best_sets.get())
        splits = Splits(feature, score, cut["rank"] * found, cut["key"] * found, sets)
        if self._standing is None:
            return splits
        # The sets of the splits that it started from never left the host.
        return best_splits(self.frontier.path, self._standing, np.flatnonzero(found), splits.take(found))


def _unpack_sets(words: Array) -> CategorySets:
    (filled,) = words.nonzero()
    word, bit = np.unpackbits(words[filled, None].view(np.uint8), axis=1, bitorder="little").nonzero()
    node, code = np.divmod(32 * filled[word] + bit, MAX_BINS)
    return CategorySets.of_sizes(np.bincount(node, minlength=len(words) // _SET_WORDS), code)


def open_places(open_pairs: Array, open_sets: AnyArray, offsets: Array) -> Array:
    """What `find_open_bins` gave, as places among the bins of a histogram with these offsets."""
    if not len(open_pairs):
        return np.empty(0, np.intp)
    pair = open_pairs["pair"]
    members = np.unpackbits(open_sets.get()[pair].view(np.uint8), axis=1, bitorder="little")
    # The words past a pair's bins were never written.
    which, code = np.nonzero(members & (np.arange(members.shape[1]) < np.diff(offsets)[pair, None] - 1))
    return offsets[pair[which]] + code
