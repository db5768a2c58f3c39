"""The root's rows, the sample and the codes."""

from typing import Any

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.bins import Bins, Extents
from gputree.backends.cuda.arguments import Constant
from gputree.backends.cuda.device import limits
from gputree.backends.cuda.grid import divide_up, launch_warps
from gputree.backends.cuda.launch import launch
from gputree.backends.cuda.transfer import download_structs, empty_structs, int32, matrix, upload
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW, keys_of
from gputree.backends.sums import MAX_WHOLE_WEIGHT

# As in kernels/bin.cu.
_THREADS = 512
_BLOCK_FEATURES = 8
# A block loads and flushes 6,144 table entries, which fewer rows would not repay.
_MIN_BLOCK_ROWS = 4096
_BLOCKS_PER_MULTIPROCESSOR = 8
_WARP_ROWS = 2048


def list_rows(n_rows: int, weights: AnyArray | None) -> tuple[AnyArray, bool]:
    """The rows of positive weight in rising order, and whether the weights are whole."""
    n_warps, whole = divide_up(n_rows, _WARP_ROWS), True
    stretches = {"weights": weights, "n_rows": n_rows, "stretch": _WARP_ROWS}
    if weights is None:
        counts = np.minimum(n_rows - _WARP_ROWS * np.arange(n_warps), _WARP_ROWS)
    else:
        surveys = empty_structs("WeightSurvey", n_warps)
        launch_warps("survey_weights", n_warps, surveys=surveys, **stretches)
        found = download_structs("WeightSurvey", surveys)
        counts = found["n_positive"]
        whole = bool(not found["n_fractional"].any() and found["total"].sum() <= MAX_WHOLE_WEIGHT)
    order = cupy.empty(int(counts.sum()), np.int32)
    launch_warps(
        "list_rows", n_warps, order=order, **stretches, **upload(starts=int32(np.cumsum(counts) - counts))
    )
    return order, whole


def sorted_sample(X: AnyArray, order: AnyArray, positions: Array) -> Array:
    sample = cupy.empty((X.shape[1], len(positions)), np.int64)
    arguments = {
        "X": matrix(X),
        "order": order,
        "n_sampled": len(positions),
        **upload(positions=int32(positions)),
    }
    launch("sort_sample", X.shape[1], _THREADS, sample=sample, **arguments)
    return sample.get()


def encode(X: AnyArray, bins: Bins) -> tuple[dict[str, Any], Extents]:
    """The Codes struct, and the extents of the bins, still on the device."""
    n_rows, n_features = X.shape
    stride = divide_up(n_features, 16) * 16
    # The padding is loaded with the codes, though never used.
    codes = Constant(data=cupy.zeros((n_rows, stride), np.uint8), row_stride=stride, n_features=n_features)
    low, high = (cupy.full(bins.edges.shape, empty, np.int64) for empty in (EMPTY_LOW, EMPTY_HIGH))
    n_groups = divide_up(n_features, _BLOCK_FEATURES)
    wanted_blocks = limits().multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    block_rows = min(max(divide_up(n_rows * n_groups, wanted_blocks), _MIN_BLOCK_ROWS), max(n_rows, 1))
    launch(
        "encode",
        divide_up(n_rows, block_rows) * n_groups,
        _THREADS,
        X=matrix(X),
        n_rows=n_rows,
        block_rows=block_rows,
        codes=codes,
        low=low,
        high=high,
        **upload(edges=keys_of(bins.edges)),
    )
    return codes, Extents(low, high)
