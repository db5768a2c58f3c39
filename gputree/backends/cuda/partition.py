"""Applies a level's splits."""

import cupy
import numpy as np

from gputree.arrays import Array
from gputree.backends.cuda.launch import Kernel
from gputree.backends.cuda.rows import NodeRows, Rows
from gputree.backends.cuda.structs import CATEGORY_SETS, PARTITION, SPLITS
from gputree.backends.cuda.transfer import int32
from gputree.backends.interface import Partition, Splits
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW

_PARTITION = Kernel("partition.cu", "partition")


def partition(rows: Rows, nodes: Array, splits: Splits) -> tuple[NodeRows, Partition]:
    level = rows.level
    tiles, arrays = level.tiles(
        nodes,
        feature=int32(splits.feature),
        cut=splits.cut,
        missing_left=splits.missing_left,
        offsets=splits.categories.offsets if len(splits.categories.codes) else None,
        codes=splits.categories.codes,
        results=PARTITION.on_host(len(nodes), below=EMPTY_HIGH, above=EMPTY_LOW),
    )
    order, results = cupy.empty(level.order.shape, np.int32), arrays.pop("results")
    sets = CATEGORY_SETS(offsets=arrays.pop("offsets"), codes=arrays.pop("codes"))
    _PARTITION.warps(
        tiles["n_tiles"],
        tiles=tiles,
        X=rows.X,
        categorical=rows.categorical,
        splits=SPLITS(**arrays, sets=sets),
        new_order=order,
        results=results,
    )
    found = PARTITION.download(results)
    n_left, start = found["n_left"].astype(np.intp), level.start[nodes]
    count = np.column_stack([n_left, level.n_rows[nodes] - n_left]).ravel()
    children = NodeRows(order, np.column_stack([start, start + n_left]).ravel(), count)
    return children, Partition(n_left, found["n_missing"], found["below"].copy(), found["above"].copy())
