"""Sets of category codes, stored in proportion to their sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gputree.arrays import Array

# Of one column. float32 holds every code below this exactly.
MAX_CATEGORIES = 2**24
# A column of more categories is *wide*: with that of missing values, its codes do not fit in a byte.
NARROW_CATEGORIES = 255
# A table is quicker than a binary search, and is made if it has no more cells than this for each member.
_TABLE_CELLS = 32


@dataclass(frozen=True, eq=False)
class CategorySets:
    """Set i has the rising codes ``codes[offsets[i]:offsets[i + 1]]``."""

    offsets: Array  # intp[sets + 1]
    codes: Array  # int32

    @classmethod
    def empty(cls, n_sets: int) -> "CategorySets":
        return cls(np.zeros(n_sets + 1, np.intp), np.empty(0, np.int32))

    @classmethod
    def of_sizes(cls, sizes: Array, codes: Array) -> "CategorySets":
        offsets = np.zeros(len(sizes) + 1, np.intp)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets, codes.astype(np.int32, copy=False))

    @classmethod
    def of_mask(cls, members: Array) -> "CategorySets":
        """From [sets, codes]."""
        return cls.of_sizes(np.count_nonzero(members, axis=1), np.nonzero(members)[1])

    @classmethod
    def joined(cls, parts: Sequence["CategorySets"]) -> "CategorySets":
        sizes, codes = [part.sizes for part in parts], [part.codes for part in parts]
        return cls.of_sizes(np.concatenate(sizes), np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, chosen: Array | slice) -> "CategorySets":
        starts = self.offsets[:-1][chosen]
        if not len(self.codes):
            return self.empty(len(starts))
        sizes = self.offsets[1:][chosen] - starts
        return self.of_sizes(sizes, self.codes[runs(starts, sizes)])

    @property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def lookup(self) -> Callable[[Array, Array], Array]:
        """A test of whether each value is in the set beside it. NaN, or a number that is no code, is not."""
        # The last of each set's cells is never a member.
        width = int(self.codes.max(initial=0)) + 2
        members, n_cells = width * np.arange(len(self)).repeat(self.sizes) + self.codes, width * len(self)

        def cells(sets: Array, values: Array) -> Array:
            # What is no code lands in a last cell: its own set's or, from below zero, the one before.
            return np.fmax(np.fmin(values, np.float32(width - 1)), -1).astype(np.intp) + sets * width

        if width <= NARROW_CATEGORIES + 1 or n_cells <= _TABLE_CELLS * len(members):
            table = np.zeros(n_cells, bool)
            table[members] = True
            return lambda sets, values: table.take(cells(sets, values))

        def search(sets: Array, values: Array) -> Array:
            wanted = cells(sets, values)
            return members.take(members.searchsorted(wanted), mode="clip") == wanted

        return search


def is_wide(n_categories: Array) -> Array:
    return n_categories > NARROW_CATEGORIES


def runs(starts: Array, sizes: Array) -> Array:
    """The integers from each start on, so many of each, one run after another."""
    ends = np.cumsum(sizes)
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + sizes).repeat(sizes)
