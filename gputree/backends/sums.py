"""The integer sums that stand for a set of rows, and the fixed point that makes them integers."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.problem import Settings

# Every sum stays within this many bits, so float64 adds it exactly and in any order.
SUM_BITS = 52
# What rounding drops from a row is kept in a second word, in units of 1 / FINE.
FINE = 2.0**20
# Integer weights up to this total are used as they are, and act exactly as repeated rows.
MAX_WHOLE_WEIGHT = 2.0**31
# Candidates and bins within this share of the best score stay in the running.
RELATIVE_MARGIN = 1e-9


@dataclass(frozen=True)
class Layout:
    """The slots of a histogram bin. A *mass* is the weight of a class, or the weighted sum of a target.

    - counting (classes, no weights): masses
    - weighted classes: masses, rows
    - regression: masses, each output's excess over the node's mean, weight if weighted, rows
    """

    criterion: str
    n_classes: tuple[int, ...]
    weighted: bool
    whole: bool  # there are no weights, or they are integers within MAX_WHOLE_WEIGHT

    @classmethod
    def of(cls, settings: Settings, weighted: bool, whole: bool) -> "Layout":
        return cls(settings.criterion, settings.n_classes, weighted, whole)

    def subtracts(self, settings: Settings) -> bool:
        """Other sums change their fixed point, and random codes their meaning, from parent to child."""
        return self.counting and settings.splitter != "random"

    @cached_property
    def regression(self) -> bool:
        return self.criterion in ("squared_error", "poisson")

    @cached_property
    def deviance(self) -> bool:
        """Whether the score is made of logarithms rather than squares."""
        return self.criterion in ("entropy", "poisson")

    @cached_property
    def counting(self) -> bool:
        return not (self.regression or self.weighted)

    @cached_property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @cached_property
    def n_masses(self) -> int:
        return sum(self.n_classes)

    @cached_property
    def first_mass(self) -> Array:
        """Where each output's masses begin."""
        return np.cumsum((0, *self.n_classes[:-1]))

    @cached_property
    def n_slots(self) -> int:
        return 2 * self.n_masses + self.weighted + 1 if self.regression else self.n_masses + self.weighted

    @cached_property
    def sum_dtype(self) -> np.dtype:
        """Of a histogram on the host."""
        return np.dtype(np.int32 if self.counting else np.int64)

    @cached_property
    def bin_bytes(self) -> int:
        return self.n_slots * self.sum_dtype.itemsize

    @cached_property
    def n_moments(self) -> int:
        """A node's summary: the masses, and for regression each output's spread and then the weight."""
        return 2 * self.n_masses + 1 if self.regression else self.n_masses

    @cached_property
    def n_words(self) -> int:
        return 1 if self.counting else 2


class Extremes(NamedTuple):
    """Of each node. Regression targets are keys [nodes, outputs]; for classes there are no columns."""

    low: Array
    high: Array
    # The total weight if the layout is whole, else the largest.
    weight: Array


class Units(NamedTuple):
    """Each node's fixed point.

    A weight counts as ``w * 2**weight_shift`` and a target as ``(y - centre) * 2**shift``, which lies
    between 0 and ``reach``.
    """

    weight_shift: Array  # int32
    shift: Array  # int32
    reach: Array
    centre: Array  # [nodes, outputs]; no columns for classes
    # Poisson's terms need uncentred targets. As centre, in fixed point: the centre, and the greatest target.
    offset: Array
    top: Array
    mean: Array  # as centre, in fixed point; known once the node is summed

    def take(self, nodes: Array) -> "Units":
        return Units(*(field.take(nodes, axis=0) for field in self))


def rounding_margin(layout: Layout, weight: Array, units: Units, nodes: Array) -> Array:
    """More than a rough score or a bound can be off by in a node, RELATIVE_MARGIN aside."""
    reach = units.reach[nodes]
    scale = reach + units.offset[nodes].max(axis=1, initial=0.0) if layout.deviance else reach * reach
    return 2.0**-42 * layout.n_outputs * weight * scale
