"""The variance of the targets."""

import numpy as np

from gputree.arrays import Array
from gputree.criteria.criterion import Scale
from gputree.criteria.regression import Regression


class SquaredError(Regression):
    name = "squared_error"

    def spread(self, target: Array, scale: Scale, nodes: Array) -> Array:
        return target * (target / scale.max_target.take(nodes))

    def impurity(self, mean: Array, spread: Array, scale: Scale) -> Array:
        return np.ldexp(spread * scale.max_target[:, None] - mean * mean, -2 * scale.shift[:, None])
