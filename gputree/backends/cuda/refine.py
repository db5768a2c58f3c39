"""A large open bin gets a finer histogram. A small one is sorted, and so is a small node."""

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.bins import MAX_BINS
from gputree.backends.cuda.bin import empty_ranges
from gputree.backends.cuda.histogram import accumulate, pack_histogram, pack_pairs, zeroed_sums
from gputree.backends.cuda.launch import Kernel, Packed
from gputree.backends.cuda.rows import Rows
from gputree.backends.cuda.scan import Scorer
from gputree.backends.cuda.structs import CANDIDATE, OPEN_BIN, PAIR_START, PASS
from gputree.backends.cuda.transfer import int32
from gputree.backends.histogram import OpenBins, pair_starts
from gputree.backends.interface import Frontier
from gputree.backends.plan import Tuning, slices_by_cost
from gputree.backends.search import finer_bytes

_LIST_OPEN_BINS, _COLLECT, _SORT_BINS, _SORT_NODES = (
    Kernel("refine.cu", name) for name in ("list_open_bins", "collect", "sort_bins", "sort_nodes")
)
# An open bin's records count as the row numbers that would fill them.
_RECORD_ROWS = (OPEN_BIN.dtype.itemsize + CANDIDATE.dtype.itemsize) // 4


def refine(scorer: Scorer, histogram: Packed, tuning: Tuning) -> None:
    """Closes every bin of a scanned histogram. Each round narrows a bin at least 127 times, so ten end it."""
    pairs, open_sets = scorer.find_open_bins(histogram, tuning.small_bin_rows)
    costs = (pairs["small_rows"] + _RECORD_ROWS * pairs["n_open"]) / max(tuning.refine_rows, 1)
    costs += pairs["n_large"] * (2.0 * finer_bytes(scorer.rows.criterion) / max(tuning.histogram_bytes, 1))
    for batch in slices_by_cost(costs, 1):
        finer = _open(scorer, histogram, pairs[batch], open_sets, tuning.small_bin_rows)
        if finer["pairs"]["count"]:
            accumulate(scorer.rows.criterion, finer)
            scorer.scan_edges(finer)
            refine(scorer, finer, tuning)


def _open(
    scorer: Scorer, histogram: Packed, pairs: Array, open_sets: AnyArray, small_bin_rows: int
) -> Packed:
    """Sorts these pairs' small open bins, and gives the finer histogram of their large ones."""
    rows, counts = (
        scorer.rows,
        {"first_open": "n_open", "first_large": "n_large", "first_member": "small_rows"},
    )
    firsts = {first: np.cumsum(pairs[count]) - pairs[count] for first, count in counts.items()}
    n_open, n_members = int(pairs["n_open"].sum()), int(pairs["small_rows"].sum())
    passes, large = (
        _passes(pairs["node"], pairs["feature"], firsts["first_open"], n_open),
        pairs.repeat(pairs["n_large"]),
    )
    starts = PAIR_START.on_host(len(pairs), pair=pairs["pair"], **firsts)
    tiles, arrays, finer = _prepare(
        rows, scorer.frontier, passes, large["node"], large["feature"], starts=starts
    )
    open_bins, members = OPEN_BIN.empty(n_open), cupy.empty(n_members, np.int32)
    _LIST_OPEN_BINS.warps(
        len(pairs),
        rows.criterion,
        dims=rows.dims,
        histogram=histogram,
        open_sets=open_sets,
        starts=arrays["starts"],
        n_starts=len(pairs),
        small_bin_rows=small_bin_rows,
        open_bins=open_bins,
        finer=finer,
    )
    _COLLECT.warps(
        tiles["n_tiles"],
        rows.criterion,
        tiles=tiles,
        X=rows.X,
        targets=scorer.targets,
        passes=arrays["passes"],
        open_bins=open_bins,
        finer=finer,
        n_members=cupy.zeros(n_open, np.int32),
        members=members,
    )
    if n_members:
        scorer.propose(
            _SORT_BINS,
            n_open,
            histogram=histogram,
            X=rows.X,
            open_bins=open_bins,
            n_open=n_open,
            members=members,
        )
    return finer


def histogram_bins(rows: Rows, frontier: Frontier, bins: OpenBins) -> Packed:
    """The finer histogram of open bins that the host has listed."""
    numbers = np.arange(len(bins.node))
    open_bins = OPEN_BIN.on_host(len(numbers), low=bins.low, high=bins.high, large=numbers, shift=bins.shift)
    passes = _passes(bins.node, bins.feature, numbers, len(numbers))
    tiles, arrays, finer = _prepare(rows, frontier, passes, bins.node, bins.feature, open_bins=open_bins)
    _COLLECT.warps(
        tiles["n_tiles"],
        rows.criterion,
        tiles=tiles,
        X=rows.X,
        targets=rows.targets(frontier.scale),
        passes=arrays["passes"],
        open_bins=arrays["open_bins"],
        finer=finer,
        n_members=None,
        members=None,
    )
    return finer


def _passes(node: Array, feature: Array, first_open: Array, n_open: int) -> Array:
    """Joins neighbours of one node and feature, since a pass reads all its node's rows."""
    first = pair_starts(node, feature)
    counts = np.diff(first_open[first], append=n_open)
    return PASS.on_host(
        len(first), node=node[first], feature=feature[first], first_open=first_open[first], n_open=counts
    )


def _prepare(
    rows: Rows, frontier: Frontier, passes: Array, node: Array, feature: Array, **companions: Array
) -> tuple[Packed, dict[str, AnyArray], Packed]:
    """In one transfer: the passes' tiles, their companions, and an empty finer histogram of these pairs."""
    offsets = MAX_BINS * np.arange(len(node) + 1)
    tables = {"nodes": int32(node), "features": int32(feature), "offsets": offsets}
    tiles, arrays = rows.level.tiles(frontier.nodes[passes["node"]], passes=passes, **tables, **companions)
    n_bins, arrays["range_offsets"] = int(offsets[-1]), arrays["offsets"]
    return (
        tiles,
        arrays,
        pack_histogram(arrays, 1, zeroed_sums(rows.criterion, n_bins), *empty_ranges(n_bins)),
    )


def sort_nodes(scorer: Scorer, places: Array, features: Array) -> None:
    """``features`` has a row for each place, or one for all. Categorical ones are skipped."""
    rows = scorer.rows
    tiles, arrays = rows.level.tiles(
        scorer.frontier.nodes[places], nodes=int32(places), features=int32(features)
    )
    pairs, by_edge = pack_pairs(arrays, features.shape[1]), rows.settings.splitter != "best"
    scorer.propose(
        _SORT_NODES,
        pairs["count"],
        tiles=tiles,
        pairs=pairs,
        X=rows.X,
        codes=rows.codes.struct,
        by_edge=by_edge,
    )
