"""Results of shards merge by sum, min and max, which no order or division of the rows can change."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gputree.backends.bins import Extents


def merge_fields(parts: Iterable[Any], *operations: np.ufunc) -> Any:
    """Merges named tuples of arrays, each field by its own operation."""
    parts = iter(parts)
    merged = next(parts)
    for part in parts:
        pairs = zip(operations, merged, part, strict=True)
        merged = merged._make(operation(first, second) for operation, first, second in pairs)
    return merged


def widest(*extents: Extents) -> Extents:
    return merge_fields(extents, np.minimum, np.maximum)
