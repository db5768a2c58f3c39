"""Scores the cut after every bin, then finds the bins that could hide a better one."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.hashing import priority
from gputree.backends.histogram import Histogram
from gputree.backends.interface import Frontier, Splits
from gputree.criteria.criterion import RELATIVE_MARGIN, Criterion, Sums
from gputree.problem import Settings


class FilledBins(NamedTuple):
    """The bins of a histogram that hold rows. The last axis of every field runs over them."""

    place: Array
    pair: Array
    node: Array
    feature: Array
    low: Array
    high: Array
    sums: Array  # [bin sums, bins]

    @classmethod
    def of(cls, criterion: Criterion, histogram: Histogram) -> "FilledBins":
        place = np.flatnonzero(criterion.unpack(histogram.sums).n_rows)
        counts = np.diff(place.searchsorted(histogram.offsets))
        at = place + (histogram.range_offsets - histogram.offsets[:-1]).repeat(counts)
        by_pair = np.arange(len(counts)), histogram.node, histogram.feature
        pair, node, feature = (field.repeat(counts) for field in by_pair)
        sums = histogram.sums.take(place, axis=1)
        return cls(place, pair, node, feature, histogram.low.take(at), histogram.high.take(at), sums)

    def take(self, chosen: Array) -> "FilledBins":
        return FilledBins._make(field.take(chosen, axis=-1) for field in self)

    def pair_starts(self) -> Array:
        return np.flatnonzero(np.diff(self.pair, prepend=-1))

    def running_sums(self) -> Array:
        """Of each bin and those before it in its pair."""
        first, sums = self.pair_starts(), self.sums.copy()
        sums[:, first[1:]] -= np.add.reduceat(self.sums, first, axis=1, dtype=sums.dtype)[:, :-1]
        return sums.cumsum(axis=1, dtype=sums.dtype).astype(np.float64)


class Scorer:
    """Scores candidates under the rules of their nodes, and keeps the best of each node."""

    def __init__(self, criterion: Criterion, settings: Settings, frontier: Frontier, best: Splits) -> None:
        self.criterion, self.settings, self.frontier = criterion, settings, frontier
        self.best = Splits._make(field.copy() for field in best)
        self._totals = np.vstack([frontier.weight, frontier.n_rows, frontier.target_sums.T])
        self._margin = criterion.margin(frontier.weight, frontier.scale)

    def node_of(self, node: Array) -> tuple[Sums, Array | float]:
        """What the criterion takes as ``total`` and ``offset``."""
        totals = self._totals.take(node, axis=1)
        return Sums(totals[2:], totals[0], totals[1]), self.criterion.offset(self.frontier.scale, node)

    def needed(self, score: Array) -> Array:
        """For each node with this best score: a rough score or a bound below this cannot win."""
        return score * (1.0 - RELATIVE_MARGIN) - self._margin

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
        peak = self.best.score.copy()
        np.maximum.at(peak, node, rough)
        close = np.flatnonzero(allowed & (rough >= self.needed(peak).take(node)))
        return close, self.criterion.score(left.take(close), *self.node_of(node.take(close)))

    def keep_best(self, node: Array, candidates: Splits) -> None:
        """Equal scores go to the feature's priority, then to the lowest rank."""
        standing = np.unique(node)
        node = np.concatenate([standing, node])
        both = Splits._make(map(np.concatenate, zip(self.best.take(standing), candidates, strict=True)))
        order = np.lexsort((both.rank, priority(self.frontier.path[node], both.feature), -both.score, node))
        self.best.put(standing, both.take(order[node[order].searchsorted(standing)]))


def scan_edges(scorer: Scorer, histogram: Histogram, bins: FilledBins) -> tuple[Array, Array, Array]:
    """Gives the place, node and bound of each bin that may be open, for each side of missing values."""
    through = bins.running_sums()
    sides: list[tuple[FilledBins, Array, Array | None]] = [(bins, through, None)]
    missing = histogram.sums[:, histogram.offsets[1:] - 1]
    if (has_missing := scorer.criterion.unpack(missing).n_rows > 0).any():
        chosen = np.flatnonzero(has_missing.take(bins.pair))
        missing = missing.take(bins.pair.take(chosen), axis=1)
        sides.append((bins.take(chosen), through.take(chosen, axis=1) + missing, missing))
    for side in sides:
        _score_edges(scorer, *side)
    place, node, bound = zip(*(_bound_bins(scorer, *side[:2]) for side in sides), strict=True)
    return np.concatenate(place), np.concatenate(node), np.concatenate(bound)


def _score_edges(scorer: Scorer, bins: FilledBins, through: Array, missing: Array | None) -> None:
    """``missing`` is given if missing values go left."""
    left = scorer.criterion.unpack(through)
    close, score = scorer.contenders(bins.node, bins.feature, left, bins.low <= bins.high)
    # Among equal scores the fewest present rows on the left win, then missing on the right.
    rank = 2 * left.n_rows.take(close).astype(np.int64)
    if missing is not None:
        rank += 1 - 2 * scorer.criterion.unpack(missing[:, close]).n_rows.astype(np.int64)
    no_sets = np.zeros((len(close), scorer.best.categories.shape[1]), np.uint8)
    scorer.keep_best(
        bins.node.take(close), Splits(bins.feature.take(close), score, rank, bins.high.take(close), no_sets)
    )


def _bound_bins(scorer: Scorer, bins: FilledBins, through: Array) -> tuple[Array, Array, Array]:
    criterion, divisible = scorer.criterion, bins.low < bins.high
    if divisible.any():
        needed, inside = np.maximum(scorer.needed(scorer.best.score), 0.0), bins.sums.astype(np.float64)
        before = criterion.unpack(through - inside)
        divisible &= criterion.could_reach(needed.take(bins.node), before, inside, *scorer.node_of(bins.node))
    chosen = np.flatnonzero(divisible)
    node, through, inside = bins.node.take(chosen), through[:, chosen], 1.0 * bins.sums[:, chosen]
    before, (total, offset) = criterion.unpack(through - inside), scorer.node_of(node)
    bound = criterion.bound(before, inside, total, offset, scorer.frontier.scale.max_target.take(node))
    # A cut inside leaves at least one of the bin's rows on each side.
    most_right = total.n_rows - before.n_rows, total.weight - before.weight
    allowed = scorer.leaves_allow(node, criterion.unpack(through), *most_right, spare=1)
    allowed &= criterion.unpack(inside).n_rows > 1
    return bins.place.take(chosen[allowed]), node[allowed], bound[allowed]
