"""The textbook impurity formulas, for class counts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gputree.arrays import Array


def impurity(counts: ArrayLike, criterion: str = "gini") -> Any:
    """The impurity of a node with these class counts: "gini", or "entropy" (also "log_loss") in bits.

    Classes lie along the last axis. One node gives a float, several an array. An empty node has impurity 0.
    """
    return _plain(_impurity(_checked(counts, "counts"), criterion))


def information_gain(left_counts: ArrayLike, right_counts: ArrayLike, criterion: str = "gini") -> Any:
    """A node's impurity less the weighted mean impurity of its two children, given their class counts."""
    left, right = _checked(left_counts, "left_counts"), _checked(right_counts, "right_counts")
    if left.shape != right.shape:
        raise ValueError(f"left_counts has shape {left.shape}, but right_counts has shape {right.shape}.")
    parent = _impurity(left + right, criterion)
    shares = _shares(np.stack([left.sum(axis=-1), right.sum(axis=-1)], axis=-1))
    decreases = np.stack([parent - _impurity(side, criterion) for side in (left, right)], axis=-1)
    # Rounding can take a gain of zero just below it.
    return _plain(np.maximum((shares * decreases).sum(axis=-1), 0.0))


def _checked(counts: ArrayLike, argument: str) -> Array:
    array = np.asarray(counts, np.float64)
    if array.ndim == 0 or array.shape[-1] == 0 or not np.all(np.isfinite(array) & (array >= 0)):
        raise ValueError(f"{argument} must hold one count for each class, finite and not negative.")
    return array


def _shares(counts: Array) -> Array:
    totals = counts.sum(axis=-1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1.0)


def _impurity(counts: Array, criterion: str) -> Array:
    shares = _shares(counts)
    if criterion == "gini":
        return (shares * (1 - shares)).sum(axis=-1)
    if criterion in ("entropy", "log_loss"):
        return 0.0 - (shares * np.log2(np.where(shares > 0, shares, 1.0))).sum(axis=-1)
    raise ValueError(f'criterion must be "gini", "entropy" or "log_loss", not {criterion!r}.')


def _plain(values: Array) -> Any:
    return float(values) if values.ndim == 0 else values
