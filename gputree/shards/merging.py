"""Results of shards merge by sum, min and max, which no order or division of the rows can change."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gputree.backends.bins import Bins, Extents
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW


def merge_fields(parts: Iterable[Any], *operations: np.ufunc) -> Any:
    """Merges named tuples of arrays, each field by its own operation."""
    parts = iter(parts)
    merged = next(parts)
    for part in parts:
        pairs = zip(operations, merged, part, strict=True)
        merged = merged._make(operation(first, second) for operation, first, second in pairs)
    return merged


def no_extents(bins: Bins) -> Extents:
    """Those of no rows at all."""
    return Extents(np.full(bins.edges.shape, EMPTY_LOW), np.full(bins.edges.shape, EMPTY_HIGH))
