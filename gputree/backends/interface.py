"""What the builder asks of a backend.

A backend holds the rows of one level's nodes, and nodes are named by their place in that level. After
`partition`, the children of the i-th split are nodes 2i and 2i + 1.
"""

from typing import NamedTuple, Protocol

from gputree.arrays import Array
from gputree.backends.bins import Extents
from gputree.backends.sums import Extremes, Layout, Units

NO_FEATURE = -1
# A set of codes, one bit each, lowest bit first.
SET_BYTES = 32
# Up to this many categories in a node (missing is one), every set is tried.
MAX_ENUMERATED_GROUPS = 8


class Frontier(NamedTuple):
    """The nodes of a level that may be split, in rising order, and the rules that bind each."""

    nodes: Array
    n_rows: Array
    masses: Array  # float64[nodes, masses], in fixed point
    weight: Array  # in fixed point, as are the next three
    min_leaf_weight: Array
    lower: Array  # monotonic bounds on a child's mean of the last mass
    upper: Array
    path: Array  # uint64: a hash of the seed and the way from the root
    # The parent's place in the level before and the other child's rows, for sibling subtraction.
    parent: Array  # -1 where there is none
    sibling_count: Array
    eligible: Array | None  # bool[nodes, features]; None if every feature is

    def take(self, chosen: Array | slice) -> "Frontier":
        return Frontier._make(None if field is None else field[chosen] for field in self)


class Splits(NamedTuple):
    """One split for each of some nodes."""

    feature: Array  # NO_FEATURE where no split is allowed
    score: Array  # weight times gain, in fixed point
    # Rows up to this key go left. `find_splits` gives a code instead unless the splitter is "best".
    cut: Array
    missing_left: Array
    # uint8[nodes, SET_BYTES]: the categories that go left. No columns if no feature is categorical.
    left_set: Array

    def take(self, chosen: Array) -> "Splits":
        return Splits._make(field[chosen] for field in self)


class Parted(NamedTuple):
    """What applying each split showed."""

    n_left: Array
    n_missing: Array
    # The keys that flank the cut: the greatest value on the left, and the least on the right or EMPTY_LOW.
    below: Array
    above: Array


class Ranges(NamedTuple):
    """[nodes, features]: the least and greatest key present, and whether any value is missing."""

    low: Array
    high: Array
    has_missing: Array


class Rows(Protocol):
    """The steps that touch rows. Their results over shards merge by sum, min and max."""

    layout: Layout

    @property
    def extents(self) -> Extents: ...

    def extremes(self) -> Extremes:
        """For every node of the level. Not called when counting."""

    def moments(self, units: Units) -> Array:
        """int64[nodes, words, moments] for every node of the level; the second word is in 1 / FINE."""

    def ranges(self, nodes: Array) -> Ranges: ...

    def recode(self, nodes: Array, cuts: Array) -> None:
        """Code these nodes' numeric values as 0 up to the key ``cuts[node, feature]``, and 1 above."""

    def partition(self, nodes: Array, splits: Splits) -> Parted:
        """Move on to the next level. Rows of other nodes are dropped."""


class Search(Protocol):
    def find_splits(self, frontier: Frontier, units: Units) -> Splits:
        """The best allowed split of each frontier node. ``units`` covers the whole level."""

    def next_level(self) -> None:
        """What was kept of this level's nodes now belongs to parents."""


class Backend(NamedTuple):
    rows: Rows
    search: Search
