"""Every way to part a node's rows by one feature, as the sums of their lines on each side."""

import numpy as np

from tests.reference.node import WEIGHT

# With more groups of categories, trying every set takes too long.
ENUMERATED_GROUPS = 12


def group_sums(x, table):
    """The sum of lines for each distinct value, in ascending order; NaN, if there is any, comes last."""
    order = np.argsort(x)
    x = x[order]
    changes = (x[1:] != x[:-1]) & ~np.isnan(x[:-1])
    return np.add.reduceat(table[order], np.flatnonzero(np.append(True, changes)))


def cuts(groups):
    # Summed from both ends: a subtraction would lose the light side of a cut.
    return groups.cumsum(axis=0)[:-1], groups[::-1].cumsum(axis=0)[-2::-1]


def numeric_splits(groups, has_missing):
    """Every midpoint, with missing values on either side, and present against missing."""
    left, right = cuts(groups)
    if not has_missing:
        return left, right
    present_left, present_right = cuts(groups[:-1])
    return np.vstack([left, present_left + groups[-1]]), np.vstack([right, present_right])


def category_splits(groups):
    """Every set of groups. Of many groups, the cuts by mean, which Breiman et al. (1984) show hold the best
    set for two classes and for one regression target."""
    if len(groups) > ENUMERATED_GROUPS:
        return cuts(groups[np.argsort(groups[:, 2] / groups[:, WEIGHT])])
    members = (np.arange(1, 2 ** (len(groups) - 1))[:, None] >> np.arange(len(groups))) & 1
    return members @ groups, (1 - members) @ groups
