"""Launching the histogram kernels."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.bins import N_CODES
from gputree.backends.cuda.device import limits
from gputree.backends.cuda.grid import divide_up, launch_warps
from gputree.backends.cuda.launch import launch
from gputree.backends.cuda.rows import CudaRows
from gputree.backends.cuda.transfer import int32
from gputree.backends.sums import Layout

# As in kernels/histogram.cu.
_THREADS = 512
_GROUP_SIZES = (32, 16, 8, 4, 2, 1)
_BLOCKS_PER_MULTIPROCESSOR = 8
# A block clears and flushes all its bins, so it should have several rows for each.
_MIN_TILE_ROWS = 2048
NO_CACHE = {"parents": None, "kept": None, "parent_entry": None, "kept_entry": None}


class Histograms(NamedTuple):
    """The struct of kernels/histograms.cuh."""

    sums: AnyArray
    places: AnyArray
    features: AnyArray
    low: AnyArray | None
    high: AnyArray | None
    n_lines: int
    lines_per_owner: int
    n_listed: int


def sum_dtype(layout: Layout) -> np.dtype:
    return np.dtype(np.uint32 if layout.counting else np.uint64)


def line_bytes(layout: Layout) -> int:
    return layout.n_slots * N_CODES * sum_dtype(layout).itemsize


def zeroed_lines(layout: Layout, n_lines: int) -> AnyArray:
    return cupy.zeros((int(n_lines), layout.n_slots, N_CODES), sum_dtype(layout))


def sum_rows(
    rows: CudaRows, nodes: Array, statistics: dict[str, Any], sums: AnyArray, shared_bytes: int
) -> None:
    """Adds the rows of ``nodes`` to the first histograms of ``sums``, which are zero."""
    each = line_bytes(rows.layout)
    # With half of the shared memory a block, a second block can hide the first one's loads.
    fitting = [size for size in _GROUP_SIZES if min(size, rows.n_features) * each <= shared_bytes // 2]
    in_shared = each <= shared_bytes
    group = fitting[0] if fitting else 1 if in_shared else _GROUP_SIZES[0]
    n_groups = divide_up(rows.n_features, group)
    wanted_tiles = divide_up(limits().multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, n_groups)
    tile_rows = max(divide_up(int(rows.segments.n_rows[nodes].sum()), wanted_tiles), _MIN_TILE_ROWS)
    tiles, arrays = rows.segments.tiles(nodes, tile_rows, nodes=int32(nodes))
    launch(
        "histogram",
        tiles["n_tiles"] * n_groups,
        _THREADS,
        shared_bytes=in_shared * min(group, rows.n_features) * each,
        counting=rows.layout.counting,
        tiles=tiles,
        codes=rows.codes,
        statistics=statistics,
        group=group,
        in_shared=in_shared,
        sums=sums,
        **arrays,
    )


def accumulate(
    layout: Layout, histograms: Histograms, n_derived: int = 0, cache: dict[str, Any] = NO_CACHE
) -> None:
    """Turns bins into running sums. The last ``n_derived`` owners are filled in by subtraction."""
    runs = histograms.lines_per_owner * layout.n_slots
    n_built = histograms.n_lines // histograms.lines_per_owner - n_derived
    launch_warps(
        "accumulate",
        n_built * runs,
        counting=layout.counting,
        sums=histograms.sums,
        runs_per_owner=runs,
        n_built=n_built,
        n_derived=n_derived,
        cache=cache,
    )
