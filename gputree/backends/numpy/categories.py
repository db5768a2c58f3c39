"""Searches sets of categories, as kernels/categories.cu does. A *group* is a category, or missing."""

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import MISSING_CODE, N_CODES
from gputree.backends.interface import MAX_ENUMERATED_GROUPS
from gputree.backends.numpy.bin import Panel
from gputree.backends.numpy.contest import Contest
from gputree.backends.numpy.criteria import Sums, rough_score
from gputree.backends.numpy.edges import accumulate, read_bins
from gputree.backends.tuning import stretches


def scan_categories(
    contest: Contest, places: Array, panel: Panel, histogram: Array, entries: Array, max_cells: int
) -> None:
    slots, total = contest.present(places)
    bins, _ = read_bins(contest.layout, histogram, entries, slots)
    filled = (bins.n_rows > 0).reshape(-1, panel.width)
    n_groups = np.count_nonzero(filled, axis=1)
    cells, first = np.flatnonzero(filled), np.cumsum(n_groups) - n_groups
    bins = Sums(bins.masses.reshape(len(slots), -1), bins.weight.ravel(), bins.n_rows.ravel())
    # Lines of like size go together, padded with empty groups.
    few = n_groups <= MAX_ENUMERATED_GROUPS
    sizes = np.where(few, n_groups, 2 ** np.frexp(n_groups - 1.0)[1])
    for size in np.unique(sizes[n_groups > 1]).tolist():
        alike = np.flatnonzero(sizes == size)
        enumerated = size <= MAX_ENUMERATED_GROUPS
        for part in stretches(len(alike), max_cells // (len(slots) * (2**size if enumerated else 2 * size))):
            lines = alike[part]
            real = np.arange(size) < n_groups[lines, None]
            members = cells[first[lines, None] + np.minimum(np.arange(size), n_groups[lines, None] - 1)]
            groups = Sums(*(field * real for field in bins.take(members)))
            owners, columns = np.divmod(lines, len(panel.features))
            codes = np.where(members % panel.width == panel.width - 1, MISSING_CODE, members % panel.width)
            lines_of = _Lines(
                contest, places[owners], panel.features[columns], total.take(owners), codes, real
            )
            if enumerated:
                lines_of.try_subsets(groups)
            else:
                lines_of.try_orders(groups, slots[:, owners])


class _Lines:
    """One (node, feature) a line; arrays are [lines, groups] or [lines, candidates]."""

    def __init__(
        self, contest: Contest, places: Array, features: Array, total: Sums, codes: Array, real: Array
    ) -> None:
        self._contest, self._places, self._features = contest, places, features
        self._total, self._codes, self._real = total, codes, real

    def try_subsets(self, groups: Sums) -> None:
        """Every way to part the groups, with the last one on the right."""
        size = self._codes.shape[1]
        subsets = np.arange(1, 2 ** (size - 1))
        members = (subsets[:, None] >> np.arange(size) & 1).astype(bool)
        left = Sums(*((field @ members.T.astype(field.dtype)).astype(np.float64) for field in groups))
        lines, chosen = self._contenders(left, np.ones(left.n_rows.shape, bool))
        self._enter(lines, left.at(lines, chosen), subsets[chosen], members[chosen])

    def try_orders(self, groups: Sums, slots: Array) -> None:
        """Every prefix of the groups in rising order of one mass's share, for each mass in turn."""
        every_line = np.arange(len(self._codes))[:, None]
        for masses, slot, total in zip(groups.masses, slots, self._total.masses, strict=True):
            order = np.argsort(masses / groups.weight, axis=1, kind="stable")  # padding is NaN, and last
            left = accumulate(groups.at(every_line, order))
            lines, chosen = self._contenders(left, self._real & (total > 0)[:, None])
            members = np.argsort(order[lines], axis=1) <= chosen[:, None]
            self._enter(lines, left.at(lines, chosen), slot[lines] * N_CODES + chosen, members)

    def _contenders(self, left: Sums, valid: Array) -> tuple[Array, ...]:
        contest, total = self._contest, self._total.at(slice(None), None)
        valid = contest.restrict(valid, self._places[:, None], self._features[:, None], left, total)
        offset = contest.offset(self._places[:, None])
        rough = np.where(valid, rough_score(contest.layout.deviance, left, total, offset), -np.inf)
        return np.nonzero(valid & (rough >= contest.floor(self._places, rough.max(axis=1))[:, None]))

    def _enter(self, lines: Array, left: Sums, rank: Array, members: Array) -> None:
        if not len(lines):
            return
        total, codes, real = self._total.take(lines), self._codes[lines], self._real[lines]
        is_missing = real & (codes == MISSING_CODE)
        missing_left = np.where(
            is_missing.any(axis=1), (is_missing & members).any(axis=1), 2 * left.n_rows > total.n_rows
        )
        # Categories that the node lacks go as missing values do.
        left_set = missing_left[:, None].repeat(N_CODES, axis=1)
        left_set[np.nonzero(real)[0], codes[real]] = members[real]
        self._contest.enter(
            self._places[lines],
            self._features[lines],
            left,
            total,
            2 * rank + missing_left,
            left_set=np.packbits(left_set, axis=1, bitorder="little"),
        )
