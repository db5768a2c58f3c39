"""Binning: one byte a cell, in panels of features that have about as many bins."""

from collections.abc import Iterator
from threading import Lock
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import MISSING_CODE, N_CODES, Bins, Extents
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW, MISSING_KEY, keys_of
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.numpy.workers import Workers
from gputree.backends.tuning import stretches

_WIDTHS = np.array([4, 32, N_CODES])
# Bins of one panel: with a few classes, its histogram stays in the second-level cache.
_PANEL_BINS = 8192
# Fewer rows do not repay the making of a lookup table.
_LOOKUP_ROWS = 8192
_TILE_ROWS, _TILE_FEATURES = 1024, 32


class Panel(NamedTuple):
    """Features that are histogrammed together. Code ``width - 1`` is missing."""

    features: Array
    width: int
    categorical: bool

    def narrow(self, by_code: Array) -> Array:
        """From [..., all features, N_CODES] to [..., this panel's features, width]."""
        return by_code[..., self.features[:, None], np.append(np.arange(self.width - 1), MISSING_CODE)]


def plan_panels(bins: Bins, n_categories: Array) -> list[Panel]:
    widths = _WIDTHS[_WIDTHS.searchsorted(bins.n_bins + 1)]
    panels = []
    for categorical in (False, True):
        for width in _WIDTHS.tolist():
            features = np.flatnonzero((widths == width) & ((n_categories > 0) == categorical))
            if len(features):
                parts = np.array_split(features, -(-len(features) * width // _PANEL_BINS))
                panels += [Panel(part, width, categorical) for part in parts]
    return panels


def sorted_sample(X: Matrix, rows: Array) -> Array:
    keys = keys_of(X.rows(rows.astype(np.intp), np.arange(X.array.shape[1])).T)
    keys.sort(axis=1)
    return keys


class Encoded(NamedTuple):
    """Each panel's codes, twice: histograms read whole rows, and the search for open bins one feature."""

    by_row: list[Array]
    by_feature: list[Array]
    extents: Extents


class _Coder:
    """Finds codes from a table over the top 16 bits of a float32, then a short binary search."""

    def __init__(self, edges: Array, dtype: np.dtype, n_rows: int) -> None:
        # Edges are values of the input, so its own precision holds them.
        self._edges = np.append(edges, np.full(N_CODES, np.inf)).astype(dtype)
        self._table = None
        if n_rows >= _LOOKUP_ROWS:
            cells = self._cells(edges[edges < np.inf]).astype(np.intp)
            # The cells of negative values come in falling order; -0.0 shares its place with 0.0.
            place = np.where(cells >= 2**15, 2**16 - cells, cells + 2**15)
            crowd = np.bincount(place, minlength=2**16)
            below = (np.cumsum(crowd) - crowd).astype(np.uint8)
            self._table = np.concatenate([below[2**15 :], below[2**15 : 0 : -1]])
            self._steps = [1 << bit for bit in reversed(range(int(crowd.max()).bit_length()))]

    @staticmethod
    def _cells(values: Array) -> Array:
        return values.astype(np.float32, copy=False).view(np.uint32) >> 16

    def __call__(self, values: Array) -> Array:
        """Codes as intp; those of NaN mean nothing."""
        if self._table is None:
            return self._edges.searchsorted(values)
        codes = self._table.take(self._cells(values)).astype(np.intp)
        for step in self._steps:
            above = values > self._edges[step - 1 :].take(codes)
            codes += above if step == 1 else above * step
        return codes


def _columns(block: Array, features: Array, dtype: np.dtype) -> Iterator[Array]:
    """Transposed in tiles: read a column at a time, the rows would pass through the cache once for each."""
    for part in stretches(len(features), _TILE_FEATURES):
        group = features[part]
        chosen = slice(group[0], group[-1] + 1) if np.ptp(group) < len(group) else group
        columns = np.empty((len(group), len(block)), dtype)
        for rows in stretches(len(block), _TILE_ROWS):
            columns[:, rows] = block[rows, chosen].T
        yield from columns


def encode(X: Array, bins: Bins, panels: list[Panel], workers: Workers, block_cells: int) -> Encoded:
    n_rows, n_features = X.shape
    dtype = np.result_type(X.dtype, np.float32)
    low = np.full((n_features, N_CODES), np.inf, dtype)
    high = -low
    has_missing = np.zeros(n_features, bool)
    lock = Lock()

    def encode_panel(panel: Panel) -> tuple[Array, Array]:
        codes = np.empty((n_rows, len(panel.features)), np.uint8)
        by_feature = np.empty(codes.shape[::-1], np.uint8)
        with np.errstate(over="ignore"):
            coders = [_Coder(bins.edges[feature], dtype, n_rows) for feature in panel.features]

        def encode_block(rows: slice) -> None:
            block = by_feature[:, rows]
            least = np.full((len(panel.features), N_CODES), np.inf, dtype)
            greatest = -least
            columns = _columns(X[rows], panel.features, dtype)
            for column, (values, coder) in enumerate(zip(columns, coders, strict=True)):
                found = coder(values)
                missing = np.isnan(values)
                if missing.any():
                    has_missing[panel.features[column]] = True
                    found[missing] = MISSING_CODE
                np.minimum.at(least[column], found, values)
                np.maximum.at(greatest[column], found, values)
                block[column] = found
            codes[rows] = np.minimum(block, panel.width - 1, out=block).T
            with lock:
                low[panel.features] = np.minimum(low[panel.features], least)
                high[panel.features] = np.maximum(high[panel.features], greatest)

        workers.map(encode_block, stretches(n_rows, block_cells // 8))
        return codes, by_feature

    by_row, by_feature = map(list, zip(*map(encode_panel, panels), strict=True))
    filled = low <= high
    extents = Extents(np.where(filled, keys_of(low), EMPTY_LOW), np.where(filled, keys_of(high), EMPTY_HIGH))
    extents.high[has_missing, MISSING_CODE] = MISSING_KEY
    return Encoded(by_row, by_feature, extents)
