"""Models that were stored in version 1 of the format."""

from typing import Any

import numpy as np

from gputree.model.tree import category_sets
from gputree.storage.checks import TREE_DTYPES, require

VERSION_1_DTYPES = {
    name: dtype for name, dtype in TREE_DTYPES.items() if name not in ("category_offsets", "category_codes")
} | {"left_categories": "?"}


def upgrade_tree_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has a row of 255 booleans for each categorical split: the codes that go left."""
    arrays = dict(arrays)
    left, numbers, missing_left = (
        arrays.pop("left_categories"),
        arrays["category_set"],
        arrays["missing_go_to_left"],
    )
    require(numbers.shape == missing_left.shape, "category_set has the wrong shape")
    require(left.shape == (np.sum(numbers >= 0), 255), "left_categories has the wrong shape")
    require(np.all(left.view(np.uint8) <= 1), "left_categories is not 0 or 1")
    offsets, codes = category_sets(left, missing_left[numbers >= 0])
    return arrays | {"category_offsets": offsets, "category_codes": codes}
