"""Values as int64 keys of the same order, as kernels/core/keys.h makes them."""

import numpy as np

from gputree.arrays import Array

_MAGNITUDE = np.int64(2**63 - 1)
INFINITY_KEY = 0x7FF0 << 48
MISSING_KEY = 0x7FF8 << 48
# The range of no values at all, which any value replaces under min and max.
EMPTY_LOW = MISSING_KEY
EMPTY_HIGH = -MISSING_KEY


def keys_of(values: Array) -> Array:
    """-0.0 and 0.0 share a key."""
    floats = values.astype(np.float64, order="C")
    missing = np.isnan(floats)
    keys = floats.view(np.int64)
    sign = keys >> 63
    keys &= _MAGNITUDE
    keys ^= sign
    keys -= sign
    np.copyto(keys, MISSING_KEY, where=missing)
    return keys


def values_of(keys: Array) -> Array:
    return np.copysign(np.abs(keys).view(np.float64), keys)
