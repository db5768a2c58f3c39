"""Logarithms from additions, products and quotients alone, so that every backend gets the same bits.

kernels/criteria.cuh does the same operations in the same order.
"""

import numpy as np

from gputree.arrays import Array

LN2 = 0.6931471805599453
_SQRT_HALF = 0.7071067811865476
_SERIES_LIMIT = 0.1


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
