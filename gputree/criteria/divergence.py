"""The score of entropy and Poisson deviance.

Libraries' logarithms differ in the last bit, so this one is made of additions, products and quotients.
kernels/core/logarithm.h does the same operations in the same order.
"""

import numpy as np

from gputree.arrays import Array
from gputree.criteria.criterion import Criterion, Sums, add_up, imbalance_of

LN2 = 0.6931471805599453
_SQRT_HALF = 0.7071067811865476
_SERIES_LIMIT = 0.1


class DivergenceScore(Criterion):
    """Each side of each target adds the divergence of its sum from the sum that its weight would expect."""

    degree = 1

    def score(self, left: Sums, total: Sums, offset: Array | float) -> Array:
        right_targets, right_weight = total.targets - left.targets, total.weight - left.weight
        mean, difference = total.targets / total.weight + offset, imbalance_of(left, total) / total.weight
        terms = divergence(left.targets + left.weight * offset, left.weight * mean, difference)
        terms += divergence(right_targets + right_weight * offset, right_weight * mean, -difference)
        terms[total.targets == 0] = 0.0
        return add_up(terms)

    def rough_score(self, left: Sums, total: Sums, offset: Array | float) -> Array:
        mean = total.targets / total.weight
        terms = self._side_score(left.targets, left.weight, mean, offset)
        terms += self._side_score(total.targets - left.targets, total.weight - left.weight, mean, offset)
        return terms.sum(axis=0)

    def _side_score(self, target: Array, weight: Array, mean: Array, offset: Array | float) -> Array:
        target, expected = target + weight * offset, weight * (mean + offset)
        return target * np.log(np.maximum(target, 1e-300) / np.maximum(expected, 1e-200)) - target + expected

    def _weigh_squares(self, squares: Array, mean: Array, offset: Array | float) -> Array:
        """Pearson's chi-square."""
        return np.where(mean > 0, squares / (mean + offset), 0.0)


def _atanh_tail(z: Array) -> Array:
    """z^3/3 + z^5/5 + ..., to full precision for |z| < 0.18."""
    square = z * z
    series = np.full_like(z, 1.0 / 23.0)
    for odd in range(21, 1, -2):
        series *= square
        series += 1.0 / odd
    return series * square * z


def log(x: Array) -> Array:
    """For x > 0. At zero it is finite, so that 0 * log(0) is 0."""
    mantissa, exponent = np.frexp(x)
    low = mantissa < _SQRT_HALF
    mantissa = np.where(low, mantissa * 2.0, mantissa)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    return (exponent - low) * LN2 + 2.0 * (z + _atanh_tail(z))


def divergence(u: Array, v: Array, difference: Array) -> Array:
    """u log(u / v) - u + v for v > 0, given u - v free of cancellation."""
    z = difference / (u + v)
    near = difference * z + 2.0 * u * _atanh_tail(z)
    return np.where(np.abs(z) < _SERIES_LIMIT, near, u * log(u / v) - difference)
