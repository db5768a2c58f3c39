"""Scores the cut after every bin, then finds the bins that could hide a better one."""

from collections.abc import Iterator

import numpy as np

from gputree.arrays import Array
from gputree.backends.histogram import Histogram
from gputree.backends.interface import Frontier, Splits, best_splits
from gputree.criteria.criterion import RELATIVE_MARGIN, Criterion, Sums
from gputree.model.category_sets import CategorySets
from gputree.problem import Settings

# Runs of bins are bounded first, so that most bins are never scored. A few bins do not repay the calls.
_RUN_BINS = 8
_FEW_BINS = 2048


class Scorer:
    """Scores candidates under the rules of their nodes, and keeps the best of each node."""

    def __init__(self, criterion: Criterion, settings: Settings, frontier: Frontier, best: Splits) -> None:
        self.criterion, self.settings, self.frontier = criterion, settings, frontier
        self.best = best
        self._totals = np.vstack([frontier.weight, frontier.n_rows, frontier.target_sums.T])
        self._peak = best.score.copy()  # the highest rough score of an allowed cut
        self._margin = criterion.margin(frontier.weight, frontier.scale)

    def node_of(self, node: Array) -> tuple[Sums, Array | float]:
        """What the criterion takes as ``total`` and ``offset``."""
        totals = self._totals.take(node, axis=1)
        return Sums(totals[2:], totals[0], totals[1]), self.criterion.offset(self.frontier.scale, node)

    def needed(self, node: Array) -> Array:
        """A rough score or a bound below this cannot win."""
        return (self._peak * (1.0 - RELATIVE_MARGIN) - self._margin).take(node)

    def leaves_allow(
        self, node: Array, left: Sums, right_rows: Array, right_weight: Array, spare: int = 0
    ) -> Array:
        allowed = np.minimum(left.n_rows, right_rows) >= self.settings.min_samples_leaf + spare
        if self.settings.min_weight_fraction_leaf:
            allowed &= np.minimum(left.weight, right_weight) >= self.frontier.min_leaf_weight.take(node)
        return allowed

    def contenders(self, node: Array, feature: Array, left: Sums, valid: Array | bool) -> tuple[Array, Array]:
        """Which of the valid candidates could be their node's best, and the scores of those."""
        total, offset = self.node_of(node)
        right_weight = total.weight - left.weight
        allowed = self.leaves_allow(node, left, total.n_rows - left.n_rows, right_weight)
        allowed &= valid & self.criterion.allows(left, total, offset)
        if self.settings.monotonic is not None:
            direction = self.settings.monotonic.take(feature)
            means = left.targets[-1] / left.weight, (total.targets[-1] - left.targets[-1]) / right_weight
            keeps = (means[0] - means[1]) * direction <= 0
            keeps &= np.minimum(*means) >= self.frontier.lower.take(node)
            keeps &= np.maximum(*means) <= self.frontier.upper.take(node)
            allowed &= keeps | (direction == 0)
        rough = np.where(allowed, self.criterion.rough_score(left, total, offset), -np.inf)
        np.maximum.at(self._peak, node, rough)
        close = np.flatnonzero(allowed & (rough >= self.needed(node)))
        return close, self.criterion.score(left.take(close), *self.node_of(node.take(close)))

    def keep_best(self, node: Array, candidates: Splits) -> None:
        self.best = best_splits(self.frontier.path, self.best, node, candidates)
        np.maximum(self._peak, self.best.score, out=self._peak)


def scan_edges(scorer: Scorer, histogram: Histogram, pairs: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For missing values on the right and then on the left, yields the place, node and bound of bins."""
    criterion, offsets, running = scorer.criterion, histogram.offsets, histogram.running_sums()
    missing = histogram.sums[:, offsets[1:] - 1]
    n_missing = criterion.unpack(missing).n_rows.astype(np.int64)
    for missing_left, pair in enumerate([pairs, pairs[n_missing[pairs] > 0]]):
        if not len(pair):
            continue
        origin = running[:, offsets[:-1]] - missing * missing_left
        first, end = offsets[pair], offsets[pair + 1] - 1
        for length in (_RUN_BINS, 1) if offsets[-1] > _FEW_BINS else (1,):
            pair, first, end = _divide(pair, first, end, length)
            node, feature, up_to = (
                histogram.node.take(pair),
                histogram.feature.take(pair),
                running.take(end, axis=1),
            )
            through, inside = (
                1.0 * (up_to - origin.take(pair, axis=1)),
                1.0 * (up_to - running.take(first, axis=1)),
            )
            left, before, n_rows = (
                criterion.unpack(through),
                criterion.unpack(through - inside),
                criterion.unpack(inside).n_rows,
            )
            at = first + (histogram.range_offsets - offsets[:-1]).take(pair)
            low, high = histogram.low.take(at), histogram.high.take(at)
            close, score = scorer.contenders(
                node, feature, left, (n_rows > 0) & ((low <= high) | (length > 1))
            )
            needed = np.maximum(scorer.needed(node), 0.0)
            hopeful = (n_rows > 0) & criterion.could_reach(needed, before, inside, *scorer.node_of(node))
            if length > 1:
                pair, first, end = pair[hopeful], first[hopeful], end[hopeful]

        # Among equal scores the fewest present rows on the left win, then missing on the right.
        rank = 2 * left.n_rows[close].astype(np.int64) + missing_left * (1 - 2 * n_missing[pair[close]])
        no_sets = CategorySets.empty(len(close))
        scorer.keep_best(node[close], Splits(feature[close], score, rank, high[close], no_sets))
        if len(chosen := np.flatnonzero(hopeful & (low < high) & (n_rows > 1))):
            bound = _bound(scorer, node[chosen], through[:, chosen], inside[:, chosen])
            yield first[chosen], node[chosen], bound


def _divide(pair: Array, first: Array, end: Array, length: int) -> tuple[Array, Array, Array]:
    """Runs of bins into runs of at most this length."""
    counts = -(-(end - first) // length)
    starts = (first - length * (np.cumsum(counts) - counts)).repeat(counts) + length * np.arange(counts.sum())
    return pair.repeat(counts), starts, np.minimum(starts + length, end.repeat(counts))


def _bound(scorer: Scorer, node: Array, through: Array, inside: Array) -> Array:
    criterion, (total, offset) = scorer.criterion, scorer.node_of(node)
    before = criterion.unpack(through - inside)
    bound = criterion.bound(before, inside, total, offset, scorer.frontier.scale.max_target.take(node))
    # A cut inside leaves at least one of the bin's rows on each side.
    most_right = total.n_rows - before.n_rows, total.weight - before.weight
    return np.where(scorer.leaves_allow(node, criterion.unpack(through), *most_right, spare=1), bound, np.nan)
