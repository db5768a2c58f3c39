"""Values as int64 keys of the same order, as kernels/keys.cuh makes them."""

import numpy as np

from gputree.arrays import Array

_MAGNITUDE = np.int64(2**63 - 1)
# Above the key of +inf.
MISSING_KEY = 0x7FF8 << 48
# The extent of no values at all, which any value replaces under min and max.
EMPTY_LOW = MISSING_KEY
EMPTY_HIGH = -MISSING_KEY


def keys_of(values: Array, may_be_missing: bool = True) -> Array:
    """-0.0 and 0.0 share a key. The key of a float32 has 29 low bits of zero."""
    floats = values.astype(np.float64, order="C")
    missing = np.isnan(floats) if may_be_missing else None
    keys = floats.view(np.int64)
    sign = keys >> 63
    keys &= _MAGNITUDE
    keys ^= sign
    keys -= sign
    if missing is not None:
        np.copyto(keys, MISSING_KEY, where=missing)
    return keys


def values_of(keys: Array) -> Array:
    return np.copysign(np.abs(keys).view(np.float64), keys)
