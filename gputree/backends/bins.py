"""Bin edges from a sorted sample. Every backend uses these, so "hist" trees agree too."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.keys import MISSING_KEY, values_of
from gputree.backends.ties import mix
from gputree.problem import Settings

N_CODES = 256
MISSING_CODE = N_CODES - 1
# 64 values a bin keep bin sizes within about an eighth of each other.
SAMPLE_ROWS = 16384


class Bins(NamedTuple):
    """A value's code is the number of its feature's edges that are below it."""

    edges: Array  # float64[features, N_CODES], padded with +inf
    n_bins: Array  # [features]


class Extents(NamedTuple):
    """The least and greatest key of each bin, [features, N_CODES]; EMPTY_LOW and EMPTY_HIGH if it has none.

    The last bin's greatest is MISSING_KEY if the feature has missing values.
    """

    low: Array
    high: Array

    @property
    def has_missing(self) -> Array:
        return self.high[:, MISSING_CODE] == MISSING_KEY


def sample_positions(n_rows: int) -> Array:
    """One row from each of SAMPLE_ROWS equal stretches, at a hashed place so that no period misleads."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    bounds = np.arange(SAMPLE_ROWS + 1) * n_rows // SAMPLE_ROWS
    offsets = mix(np.arange(SAMPLE_ROWS, dtype=np.uint64)) % np.diff(bounds).astype(np.uint64)
    return bounds[:-1] + offsets.astype(np.int64)


def choose_bins(sample: Iterable[Array], settings: Settings) -> Bins:
    """``sample`` holds each feature's sorted keys."""
    edges = np.full((settings.n_features, N_CODES), np.inf)
    n_bins = np.empty(settings.n_features, np.intp)
    for feature, keys in enumerate(sample):
        if settings.n_categories[feature]:
            found = np.arange(settings.n_categories[feature] - 1.0)
        elif settings.splitter == "random":
            found = np.zeros(1)  # two bins, which every node draws anew
        else:
            found = values_of(_edge_keys(keys[: keys.searchsorted(MISSING_KEY)], settings.max_bins))
        edges[feature, : len(found)] = found
        n_bins[feature] = len(found) + 1
    return Bins(edges, n_bins)


def _edge_keys(keys: Array, max_bins: int) -> Array:
    if not len(keys):
        return keys
    ends = np.append(np.flatnonzero(keys[1:] != keys[:-1]), len(keys) - 1)
    if len(ends) <= max_bins:
        # The last edge leaves a top bin for what the sample missed, if there is room.
        return keys[ends[: max_bins - 1]]
    counts = np.diff(ends, prepend=-1)
    heavy = counts * max_bins > len(keys)
    # A value that fills a bin gets an edge on each side; the others share what edges are left.
    fenced = heavy[:-1] | heavy[1:]
    spare = max_bins - 1 - np.count_nonzero(fenced)
    if spare < 0:
        chosen = np.flatnonzero(fenced)
        chosen = chosen[np.argsort(-np.maximum(counts[chosen], counts[chosen + 1]), kind="stable")]
        return keys[ends[np.sort(chosen[: max_bins - 1])]]
    light = np.cumsum(np.where(heavy, 0, counts))
    quantiles = light.searchsorted(np.arange(1, spare + 1) * light[-1] / (spare + 1))
    fenced[np.minimum(quantiles, len(fenced) - 1)] = True
    return keys[ends[:-1][fenced]]
