"""What all parts of one fit must agree on, wherever their rows lie."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import Bins
from gputree.backends.sums import MAX_WHOLE_WEIGHT, Layout


class Coding(NamedTuple):
    layout: Layout
    bins: Bins


class Roots(NamedTuple):
    """The nodes that a backend starts from. Their rows lie one node after another, all of positive weight."""

    coding: Coding
    n_rows: Array

    @property
    def start(self) -> Array:
        return np.cumsum(self.n_rows) - self.n_rows


def whole_total(weights: Array) -> float:
    """The sum of the weights if all are integers, else infinity. Totals of parts add up."""
    return float(weights.sum()) if (weights == np.rint(weights)).all() else np.inf


def are_whole(total: float) -> bool:
    return total <= MAX_WHOLE_WEIGHT
