"""Noticing that new rows spell a column's categories otherwise than the training rows did."""

import warnings
from collections.abc import Sequence

import numpy as np

from gputree.arrays import AnyArray
from gputree.columns.field import describe
from gputree.columns.table import Table
from gputree.model.column import Column
from gputree.model.tree import Tree

# Among fewer values than this, a majority of new categories is no surprise.
FEWEST_VALUES = 10


def warn_of_unseen(table: Table, encoded: AnyArray, columns: Sequence[Column], tree: Tree) -> None:
    """Warn of each column that the tree splits on, and most of whose values have no code."""
    if encoded is table.matrix or table.shape[0] < FEWEST_VALUES:
        return
    for position, column in enumerate(columns):
        if not column.n_codes:
            continue
        present = (
            table.fields[position].present if table.matrix is None else _known(table.matrix[:, position])
        )
        unseen = present != _known(encoded[:, position])
        n_present, n_unseen = int(present.sum()), int(unseen.sum())
        if n_present < FEWEST_VALUES or 2 * n_unseen <= n_present or position not in tree.feature:
            continue
        labels, positions = table.field(position).factors
        example = labels[positions[np.argmax(table.to_host(unseen))]]
        warnings.warn(
            f"{describe(column.name, position)} has categories that fit did not see in {n_unseen:,} of its "
            f"{n_present:,} values, and they count as missing. One is {example!r}, where fit saw values "
            f"such as {column.categories[0]!r}.",
            stacklevel=2,
        )


def _known(values: AnyArray) -> AnyArray:
    """Not NaN, on the host or the device."""
    return values == values
