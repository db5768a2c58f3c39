"""Scans running sums: a cheap estimate at every cut, and the exact score only where it could win."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.numpy.contest import Contest
from gputree.backends.numpy.criteria import Sums, bin_bound, rough_score

Index = tuple[Array, Array, Array]


class Sweep(NamedTuple):
    """The sums left of every cut, with missing values on one side."""

    left: Sums
    deviation: Array  # of each mass from its expected value
    balance: Array  # left weight times right weight


class Scan:
    """Arrays are [owners, features, positions] or broadcast to it. An owner is a node or a span of one.

    The estimate is a weighted sum of squared deviations. It is the score itself for Gini and squared error,
    and Pearson's chi-square, which is never below the score, for entropy and Poisson.
    """

    def __init__(self, contest: Contest, places: Array, features: Array) -> None:
        self.contest = contest
        self.places = places
        self.features = features  # [owners or 1, features]
        layout = contest.layout
        slots, self.total = contest.present(places)
        self.n_masses = len(slots)
        # Of two classes one says it all, so only the second is stored.
        self._paired = self.n_masses == 2 and layout.n_outputs == 1
        self.stored = slice(int(self._paired), self.n_masses)
        self.slots = slots[self.stored]
        share = self.total.masses / self.total.weight
        self.share = share[self.stored, :, None, None]
        self._offset = contest.offset(places)
        emphasis = (
            np.where(share > 0, 1.0 / (share + self._offset), 0.0) if layout.deviance else np.ones_like(share)
        )
        if self._paired:
            emphasis = emphasis.sum(axis=0, keepdims=True)
        self._emphasis = (emphasis * self.total.weight)[:, :, None, None]
        self._whole = self.total.at(slice(None), None, None)

    def sweep(self, left: Sums) -> Sweep:
        deviation = left.masses - left.weight * self.share
        return Sweep(left, deviation, left.weight * (self._whole.weight - left.weight))

    def _weigh(self, squares: Array) -> Array:
        """Overwrites ``squares``."""
        squares *= self._emphasis
        return squares[0] if len(squares) == 1 else squares.sum(axis=0)

    def pick(self, sums: Sums, index: Index) -> Sums:
        """The float sums at some positions, with every mass."""
        masses, weight = (
            _pick(sums.masses, index).astype(np.float64),
            _pick(sums.weight, index).astype(np.float64),
        )
        if self._paired:
            masses = np.concatenate([weight - masses, masses])
        return Sums(masses, weight, weight if sums.n_rows is sums.weight else _pick(sums.n_rows, index))

    def enter_cuts(self, sweep: Sweep, valid: Array, cuts: Array, missing_count: Array | None) -> None:
        """Enters the valid cuts that could win. ``missing_count`` is given when missing values go left."""
        contest, left = self.contest, sweep.left
        valid = contest.restrict(
            valid, self.places[:, None, None], self.features[:, :, None], left, self._whole
        )
        estimate = self._weigh(np.square(sweep.deviation))
        estimate /= np.maximum(sweep.balance, 1.0)
        estimate *= valid
        by_owner = estimate.reshape(len(estimate), -1)
        if contest.layout.deviance:
            columns, positions = np.divmod(by_owner.argmax(axis=1), estimate.shape[2])
            index: Index = np.arange(len(estimate)), columns, positions
            known = np.where(
                valid[index], rough_score(True, self.pick(left, index), self.total, self._offset), -np.inf
            )
        else:
            known = by_owner.max(axis=1)
        valid &= estimate >= contest.floor(self.places, known)[:, None, None]
        index = _nonzero(valid)
        if not len(index[0]):
            return
        picked, total, places = self.pick(left, index), self.total.take(index[0]), self.places[index[0]]
        if contest.layout.deviance:
            rough = rough_score(True, picked, total, contest.offset(places))
            np.maximum.at(known, index[0], rough)
            close = np.flatnonzero(rough >= contest.floor(places, known[index[0]]))
            index = index[0][close], index[1][close], index[2][close]
            picked, total, places = picked.take(close), total.take(close), places[close]
        # Among equal scores the fewest present rows on the left win, then missing on the right.
        rank = (
            2 * picked.n_rows
            if missing_count is None
            else 2 * (picked.n_rows - _pick(missing_count, index)) + 1
        )
        features = _pick(self.features[:, :, None], index)
        contest.enter(places, features, picked, total, rank.astype(np.int64), _pick(cuts, index))

    def open_bins(
        self, sweep: Sweep, bins: Sums, excess: Array | None, divisible: Array
    ) -> tuple[Index, Array]:
        """The divisible bins that could hold a better cut than any entered, and their bounds."""
        contest = self.contest
        # Within a bin, a deviation rises by at most `rise` and falls by at most `fall`.
        if excess is None:
            rise, fall = bins.masses * (1.0 - self.share), (bins.weight - bins.masses) * self.share
        else:
            rise, fall = excess.astype(np.float64), excess - bins.masses + bins.weight * self.share
        rise -= sweep.deviation
        fall += sweep.deviation
        np.maximum(rise, fall, out=rise)
        most = self._weigh(np.square(rise, out=rise))
        least_balance = np.empty_like(most)
        np.minimum(sweep.balance.ravel()[1:], sweep.balance.ravel()[:-1], out=least_balance.ravel()[1:])
        least_balance[..., 0] = 0.0
        floor = contest.floor(self.places)
        least_balance *= np.maximum(floor, 0.0)[:, None, None]
        index = _nonzero(divisible & (most >= least_balance))

        owners = index[0]
        inside, through = self.pick(bins, index), self.pick(sweep.left, index)
        before = Sums(*(field - part for field, part in zip(through, inside, strict=True)))
        total = self.total.take(owners)
        excess = None if excess is None else _pick(excess, index)
        places = self.places[owners]
        bound = bin_bound(
            contest.layout.deviance,
            before,
            inside,
            total,
            excess,
            contest.reach[places],
            contest.offset(places),
        )
        least = contest.settings.min_samples_leaf
        still = (bound >= floor[owners]) & (through.n_rows > least) & (total.n_rows - before.n_rows > least)
        return (owners[still], index[1][still], index[2][still]), bound[still]


def _nonzero(mask: Array) -> Index:
    """As np.nonzero, which is several times slower on three axes."""
    lines, positions = np.divmod(np.flatnonzero(mask), mask.shape[2])
    owners, columns = np.divmod(lines, mask.shape[1])
    return owners, columns, positions


def _pick(array: Array, index: Index) -> Array:
    """Indexes the last three axes, any of which may be of length one."""
    flat = np.zeros_like(index[0])
    for length, along in zip(array.shape[-3:], index, strict=True):
        if length > 1:
            flat = flat * length + along
    return array.reshape(*array.shape[:-3], -1).take(flat, axis=-1)
