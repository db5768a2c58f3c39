"""Searches histograms: enters the cuts at bin edges, and reports the bins that stay open."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.numpy.criteria import Sums
from gputree.backends.numpy.scan import Scan
from gputree.backends.sums import Layout


class OpenBins(NamedTuple):
    place: Array
    feature: Array
    code: Array
    low: Array
    high: Array
    n_rows: Array
    bound: Array
    # [bins, masses + 2]: present masses in their node's order, weight and rows.
    before: Array
    missing: Array

    def take(self, chosen: Array | slice) -> "OpenBins":
        return OpenBins._make(field[chosen] for field in self)

    @staticmethod
    def join(parts: list["OpenBins"]) -> "OpenBins":
        return OpenBins._make(np.concatenate(field) for field in zip(*parts, strict=True))

    def surroundings(self, scan: Scan) -> tuple[Sums, Sums | None]:
        """For a scan whose owners are these bins: the sums before each, and those of missing values."""

        def unpack(packed: Array) -> Sums:
            columns = packed.T[:, :, None, None]
            weight = columns[-2]
            return Sums(columns[scan.stored], weight, columns[-1] if scan.contest.layout.weighted else weight)

        return unpack(self.before), unpack(self.missing) if self.missing[:, -1].any() else None


def read_bins(layout: Layout, histogram: Array, entries: Array, slots: Array) -> tuple[Sums, Array | None]:
    """The sums of ``histogram[entries]`` with the masses in ``slots``, and the excess for regression."""
    masses = histogram[entries, slots]
    if layout.regression:
        count = histogram[entries, -1]
        weight = histogram[entries, -2] if layout.weighted else count
        return Sums(masses, weight, count), histogram[entries, slots + layout.n_masses]
    if layout.n_outputs > 1:
        weight = histogram[entries, : layout.n_classes[0]].sum(axis=1)
    else:
        weight = masses.sum(axis=0, dtype=masses.dtype)
    return Sums(masses, weight, histogram[entries, -1] if layout.weighted else weight), None


def scan_edges(
    scan: Scan, histogram: Array, entries: Array, low: Array, high: Array, parents: OpenBins | None = None
) -> OpenBins | None:
    """Owner i's histogram is ``histogram[entries[i]]``; ``low`` and ``high`` are its bins' extents.

    The last bin holds missing values, unless these are second histograms of ``parents``.
    """
    contest = scan.contest
    bins, excess = read_bins(contest.layout, histogram, entries, contest.present(scan.places)[0])
    bins = bins._replace(masses=bins.masses[scan.stored])
    left = accumulate(bins)
    missing: Sums | None
    if parents is None:
        missing = bins.at(Ellipsis, slice(-1, None)) if bins.n_rows[..., -1].any() else None
    else:
        before, missing = parents.surroundings(scan)
        left = left.plus(before)
    filled = bins.n_rows > 0
    filled[..., -1] = False

    sweeps = [(scan.sweep(left), filled)]
    scan.enter_cuts(*sweeps[0], high, None)
    if missing is not None:
        sweeps.append((scan.sweep(left.plus(missing)), filled & (missing.n_rows > 0)))
        scan.enter_cuts(*sweeps[1], high, missing.n_rows)

    divisible = low < high
    if not divisible.any():
        return None
    divisible = divisible & (bins.n_rows > 1)
    if contest.frontier.eligible is not None:
        divisible &= contest.frontier.eligible[scan.places[:, None], scan.features][:, :, None]
    index, bound = scan.open_bins(sweeps[0][0], bins, excess, divisible & filled)
    if missing is not None:
        other_index, other_bound = scan.open_bins(sweeps[1][0], bins, excess, divisible & sweeps[1][1])
        bounds = np.full(filled.shape, -np.inf)
        bounds[index] = bound
        bounds[other_index] = np.maximum(bounds[other_index], other_bound)
        owners, columns, codes = np.nonzero(bounds > -np.inf)
        index = owners, columns, codes
        bound = bounds[index]
    if not len(bound):
        return None

    def pack(sums: Sums | None) -> Array:
        packed = np.zeros((len(bound), contest.layout.n_masses + 2))
        if sums is not None:
            masses, packed[:, -2], packed[:, -1] = scan.pick(sums, index)
            packed[:, : scan.n_masses] = masses.T
        return packed

    def at_index(array: Array) -> Array:
        return np.broadcast_to(array, filled.shape)[index]

    return OpenBins(
        place=scan.places[index[0]],
        feature=at_index(scan.features[:, :, None]),
        code=index[2] if parents is None else parents.code[index[0]],
        low=at_index(low),
        high=at_index(high),
        n_rows=bins.n_rows[index].astype(np.intp),
        bound=bound,
        before=pack(left) - pack(bins),
        missing=pack(missing),
    )


def running_sums(integers: Array) -> Array:
    """Along the last axis, as float64. Integers accumulate three times as fast as floats."""
    dtype = np.int64 if integers.itemsize == 8 else np.int32
    return integers.cumsum(axis=-1, dtype=dtype).astype(np.float64)


def accumulate(bins: Sums) -> Sums:
    weight = running_sums(bins.weight)
    return Sums(
        running_sums(bins.masses), weight, weight if bins.n_rows is bins.weight else running_sums(bins.n_rows)
    )
