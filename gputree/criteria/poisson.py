"""Half the Poisson deviance. It forbids a child whose targets sum to zero."""

import numpy as np

from gputree.arrays import Array
from gputree.criteria.criterion import Scale, Sums, TargetRanges
from gputree.criteria.divergence import DivergenceScore, divergence
from gputree.criteria.regression import Regression, of_rows


class Poisson(DivergenceScore, Regression):
    name = "poisson"
    needs_positive_sums = True

    def scale(self, n_rows: Array, ranges: TargetRanges | None) -> Scale:
        assert ranges is not None
        scale, (low, high, _) = super().scale(n_rows, ranges), ranges
        shift = scale.shift[:, None]
        # Of an output that does not vary, all that matters is whether it is zero.
        offset = np.where(low < high, np.ldexp(low * (low < high), shift), low > 0)
        return scale._replace(offset=offset, highest=np.maximum(np.ldexp(high - low, shift), 1.0))

    def least_target(self, y: Array, scale: Scale, nodes: Array) -> Array:
        """A positive target must not round to nothing."""
        return (y.T > 0) & (of_rows(scale.offset, nodes) == 0)

    def spread(self, target: Array, scale: Scale, nodes: Array) -> Array:
        highest, offset = of_rows(scale.highest, nodes), of_rows(scale.offset, nodes)
        return divergence(target + offset, highest + offset, target - highest)

    def impurity(self, mean: Array, spread: Array, scale: Scale) -> Array:
        of_mean = divergence(mean + scale.offset, scale.highest + scale.offset, mean - scale.highest)
        return np.ldexp(spread - of_mean, -scale.shift[:, None])

    def offset(self, scale: Scale, nodes: Array) -> Array:
        return of_rows(scale.offset, nodes)

    def allows(self, left: Sums, total: Sums, offset: Array | float) -> Array | bool:
        both_positive = (left.targets > 0) & (left.targets < total.targets) | (offset > 0)
        return np.logical_and.reduce(both_positive)
