"""Every random choice is a hash of the seed and a node's path, so no order of work can change it."""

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


def root_paths(seeds: list[int]) -> Array:
    return mix(np.array(seeds, np.uint64))


def child_paths(paths: Array) -> Array:
    """Left and right children, interleaved."""
    return mix(mix(paths)[:, None] ^ np.array([1, 2], np.uint64)).ravel()


def feature_hash(paths: Array, features: Array) -> Array:
    return mix(paths + (features.astype(np.uint64) + np.uint64(1)) * _STEP)


def priority(paths: Array, features: Array) -> Array:
    """The order of ties, as in kernels/core/ties.h: lower comes first. The low 32 bits are the feature."""
    return feature_hash(paths, features) & ~FEATURE_BITS | features.astype(np.uint64)


def shuffled_features(paths: Array, places: Array, n_features: int) -> Array:
    """[nodes, places]: the features at some places of each node's own permutation of all features.

    This is the swap-or-not shuffle of Hoang, Morris and Rogaway, which finds one place without the others.
    """
    size = np.uint64(n_features)
    features, key = places.astype(np.uint64), ~paths[:, None]
    # A feature stays put with a chance of 2**-rounds, which must be small beside 1 / n_features.
    for _ in range(n_features.bit_length() + 10):
        key = mix(key)
        partner = key % size + size - features
        partner -= size * (partner >= size)
        swaps = mix(key ^ np.maximum(features, partner)) >> np.uint64(63)
        features = np.where(swaps, partner, features)
    return features.astype(np.intp)
