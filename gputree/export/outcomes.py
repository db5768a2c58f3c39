"""What a node predicts, as values and in words."""

from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.export.wording import percent, printable, statistic
from gputree.record import Record
from gputree.tree import LEAF, Tree


def shares(record: Record, output: int) -> Array:
    """[nodes, classes]: the class shares of one output."""
    return record.tree.value[:, output, : record.tree.n_classes[output]]


def predictions(record: Record, output: int, nodes: Any = slice(None)) -> Array:
    """The label or mean of each node. Of equal shares the first wins, as in `predict`."""
    values = shares(record, output)[nodes]
    return values[:, 0] if record.classes is None else record.classes[output][values.argmax(axis=1)]


def plain_values(array: Array) -> list[Any]:
    """As Python values; but `tolist` would turn some dates and durations into bare integers."""
    return list(array) if array.dtype.kind in "mM" else array.tolist()


def label_text(label: Any) -> str:
    return printable(str(label))


def outcome_text(record: Record, node: int, decimals: int | None = None) -> str:
    """Such as "yes (96%)" or "21.5", for each output."""
    if record.classes is None:
        return ", ".join(statistic(mean, decimals) for mean in record.tree.value[node, :, 0])
    parts = []
    for labels, values in zip(record.classes, record.tree.value[node], strict=True):
        parts.append(f"{label_text(labels[values.argmax()])} ({percent(values.max())})")
    return ", ".join(parts)


def leaf_counts(tree: Tree) -> Array:
    """How many leaves lie at or under each node."""
    counts = np.ones(tree.node_count, np.int64)
    for level in reversed(list(tree.levels())):
        inner = level[tree.children_left[level] != LEAF]
        counts[inner] = counts[tree.children_left[inner]] + counts[tree.children_right[inner]]
    return counts
