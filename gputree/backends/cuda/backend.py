"""The CUDA backend for rows that fit on one device. They stay there for the whole fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gputree.arrays import AnyArray
from gputree.backends.bins import choose_bins, sample_positions
from gputree.backends.coding import Coding, Roots
from gputree.backends.cuda.bin import list_rows, sorted_sample
from gputree.backends.cuda.device import limits
from gputree.backends.cuda.grid import Segments
from gputree.backends.cuda.memory import Workspace
from gputree.backends.cuda.rows import CudaRows
from gputree.backends.cuda.search import CudaSearch
from gputree.backends.cuda.transfer import to_device
from gputree.backends.interface import Backend
from gputree.backends.sums import Layout
from gputree.backends.tuning import Tuning, tuned
from gputree.problem import Data, Settings

# MAX_SORTED of kernels/sorted_list.cuh.
_MAX_SORTED = 256
# Chosen by counting bytes and blocks, not by timing a GPU.
TUNING = Tuning(
    histogram_bytes=256 << 20,
    cache_bytes=128 << 20,
    refine_rows=32 << 20,
    small_node_rows=_MAX_SORTED,
    sorted_span_rows=_MAX_SORTED,
    block_cells=16 << 20,
    shared_bytes=1 << 20,
)


def device_tuning() -> Tuning:
    tuning = tuned(TUNING)
    return replace(
        tuning,
        small_node_rows=min(tuning.small_node_rows, _MAX_SORTED),
        sorted_span_rows=min(tuning.sorted_span_rows, _MAX_SORTED),
        shared_bytes=min(tuning.shared_bytes, limits().shared_bytes),
    )


def upload_data(data: Data, tuning: Tuning) -> Data:
    def contiguous(array: AnyArray) -> AnyArray:
        array = to_device(array, tuning.block_cells)
        return array if array.flags.c_contiguous else array.copy()

    weights = None if data.weights is None else contiguous(data.weights)
    return Data(to_device(data.X, tuning.block_cells), contiguous(data.targets), weights)


def free_bytes(X: AnyArray) -> int:
    """On the device that would work on X."""
    with Workspace(X).active():
        return limits().free_bytes


@contextmanager
def open_backend(
    data: Data, settings: Settings, tuning: Tuning, limit: int | None, roots: Roots | None
) -> Iterator[tuple[Backend, int]]:
    workspace = Workspace(data.X, limit)
    try:
        with workspace.active():
            backend, n_rows = _start(data, settings, tuning, roots)
            try:
                yield backend, n_rows
            finally:
                # The caller may still hold the backend; its arrays must be free before the pool is emptied.
                for part in backend:
                    vars(part).clear()
    finally:
        workspace.release()


def _start(data: Data, settings: Settings, tuning: Tuning, roots: Roots | None) -> tuple[Backend, int]:
    data = upload_data(data, tuning)
    order, whole = list_rows(data.X.shape[0], data.weights)
    if roots is None:
        bins = choose_bins(sorted_sample(data.X, order, sample_positions(len(order))), settings)
        layout = Layout.of(settings, data.weights is not None, whole)
        roots = Roots(Coding(layout, bins), np.array([len(order)]))
    rows = CudaRows(data, settings, *roots.coding, Segments(order, roots.start, roots.n_rows))
    return Backend(rows, CudaSearch(rows, settings, tuning)), len(order)
