"""Searches sets of categories. Missing values count as one more category, the last."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import MAX_BINS
from gputree.backends.histogram import Histogram
from gputree.backends.interface import MAX_ENUMERATED_CATEGORIES, Splits
from gputree.backends.keys import MISSING_KEY, values_of
from gputree.backends.numpy.scan import Scorer
from gputree.backends.plan import slices


class Categories(NamedTuple):
    """Those that have rows in some pairs. The last axis of every field runs over them."""

    pair: Array
    node: Array
    feature: Array
    key: Array
    sums: Array  # [bin sums, categories]

    def take(self, chosen: Array) -> "Categories":
        return Categories._make(field.take(chosen, axis=-1) for field in self)


def scan_categories(scorer: Scorer, histogram: Histogram, is_categorical: Array, block_cells: int) -> None:
    filled = scorer.criterion.unpack(histogram.sums).n_rows > 0
    places = np.flatnonzero(filled & is_categorical.repeat(np.diff(histogram.offsets)))
    sizes = np.diff(places.searchsorted(histogram.offsets))
    pair, first = np.arange(len(sizes)).repeat(sizes), np.cumsum(sizes) - sizes
    keys = histogram.high[places + (histogram.range_offsets - histogram.offsets[:-1])[pair]]
    bins = Categories(pair, histogram.node[pair], histogram.feature[pair], keys, histogram.sums[:, places])
    for size in range(2, MAX_ENUMERATED_CATEGORIES + 1):
        alike = first[sizes == size]
        for part in slices(len(alike), block_cells // len(bins.sums) >> size):
            _try_subsets(scorer, bins, alike[part], size)
    if (many := sizes > MAX_ENUMERATED_CATEGORIES).any():
        _try_orders(scorer, bins.take(np.flatnonzero(many.repeat(sizes))), sizes[many])


def _try_subsets(scorer: Scorer, bins: Categories, first: Array, size: int) -> None:
    """Every way to part the categories, with the last one on the right."""
    subsets = np.arange(1, 2 ** (size - 1))
    members = subsets[:, None] >> np.arange(size) & 1
    sums = bins.sums[:, first[:, None] + np.arange(size)] @ members.T
    left = scorer.criterion.unpack(sums.reshape(len(sums), -1).astype(np.float64))
    first = first.repeat(len(subsets))
    close, score = scorer.contenders(bins.node[first], bins.feature[first], left, True)
    chosen = close % len(subsets)
    places = first[close, None] + np.arange(size)
    _keep_best(scorer, bins, places, members[chosen] == 1, left.n_rows[close], score, subsets[chosen])


def _try_orders(scorer: Scorer, bins: Categories, sizes: Array) -> None:
    """Every prefix of the categories in rising order of one target's mean, for each target in turn."""
    own, first = scorer.criterion.unpack(bins.sums), (np.cumsum(sizes) - sizes).repeat(sizes)
    last = first + sizes.repeat(sizes) - 1
    for target, sums in enumerate(own.targets):
        if not (present := scorer.frontier.target_sums[bins.node, target] > 0).any():
            continue
        ordered = bins.take(np.lexsort((sums / own.weight, bins.pair)))
        running = ordered.sums.cumsum(axis=1, dtype=np.int64)
        left = scorer.criterion.unpack(1.0 * (running - (running - ordered.sums)[:, first]))
        close, score = scorer.contenders(bins.node, bins.feature, left, present)
        places = np.minimum(first[close, None] + np.arange(sizes.max()), last[close, None])
        rank = target * MAX_BINS + close - first[close]
        _keep_best(scorer, ordered, places, places <= close[:, None], left.n_rows[close], score, rank)


def _keep_best(
    scorer: Scorer,
    bins: Categories,
    places: Array,
    goes_left: Array,
    n_left: Array,
    score: Array,
    rank: Array,
) -> None:
    """``places`` and ``goes_left`` are [candidates, categories]."""
    node, feature, keys = bins.node[places[:, 0]], bins.feature[places[:, 0]], bins.key[places]
    missing = keys == MISSING_KEY
    missing_left = np.where(
        missing.any(axis=1), (missing & goes_left).any(axis=1), 2 * n_left > scorer.frontier.n_rows[node]
    )
    against, sets = goes_left != missing_left[:, None], np.zeros((len(node), MAX_BINS), bool)
    sets[np.nonzero(against)[0], values_of(keys[against]).astype(np.intp)] = True
    categories = np.packbits(sets, axis=1, bitorder="little")
    scorer.keep_best(node, Splits(feature, score, 2 * rank + missing_left, np.zeros_like(rank), categories))
