"""The hashes that order features at a node, as in kernels/ties.cuh."""

import numpy as np

from gputree.arrays import Array

_STEP = np.uint64(0x9E3779B97F4A7C15)
FEATURE_BITS = np.uint64(2**32 - 1)


def mix(state: Array) -> Array:
    """The SplitMix64 step."""
    state = state + _STEP
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def root_path(seed: int) -> Array:
    return mix(np.array([seed], np.uint64))


def child_paths(paths: Array) -> Array:
    """Left and right children, interleaved."""
    return mix(mix(paths)[:, None] ^ np.array([1, 2], np.uint64)).ravel()


def feature_hash(paths: Array, features: Array) -> Array:
    return mix(paths + (features.astype(np.uint64) + np.uint64(1)) * _STEP)


def priority(paths: Array, features: Array) -> Array:
    """Lower comes first. The low 32 bits are the feature, so no two are equal."""
    return feature_hash(paths, features) & ~FEATURE_BITS | features.astype(np.uint64)
