"""The score of a split and the bound inside a bin, from integer sums. See kernels/criteria.cuh."""

from typing import Any, NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.logarithm import divergence

_TINY = 1e-300
# What each unit of weight adds to a mass to undo its centring. Only Poisson's terms need that.
Offset = Array | float


class Sums(NamedTuple):
    """Of sets of rows. The three broadcast against each other, apart from the first axis of ``masses``."""

    masses: Array
    weight: Array
    n_rows: Array

    def plus(self, other: "Sums") -> "Sums":
        weight = self.weight + other.weight
        counted = self.n_rows is self.weight and other.n_rows is other.weight
        return Sums(self.masses + other.masses, weight, weight if counted else self.n_rows + other.n_rows)

    def take(self, chosen: Array) -> "Sums":
        return Sums(*(field.take(chosen, axis=-1) for field in self))

    def at(self, *index: Any) -> "Sums":
        """Indexes the axes that all three share."""
        weight = self.weight[index]
        count = weight if self.n_rows is self.weight else self.n_rows[index]
        return Sums(self.masses[(slice(None), *index)], weight, count)


def exact_score(deviance: bool, left: Sums, total: Sums, offset: Offset = 0.0) -> Array:
    """Weight times gain, with the same bits on every path. Both sides must have weight."""
    right_masses, right_weight = total.masses - left.masses, total.weight - left.weight
    imbalance = left.masses * right_weight - right_masses * left.weight
    if deviance:
        share, difference = total.masses / total.weight + offset, imbalance / total.weight
        terms = divergence(left.masses + left.weight * offset, left.weight * share, difference)
        terms += divergence(right_masses + right_weight * offset, right_weight * share, -difference)
        terms[total.masses == 0] = 0.0
    else:
        terms = imbalance * imbalance
    score = terms[0].copy()
    for term in terms[1:]:  # np.sum may add in another order
        score += term
    return score if deviance else score / (left.weight * right_weight) / total.weight


def _rough_side(deviance: bool, mass: Array, weight: Array, share: Array, offset: Offset) -> Array:
    """One side's part of each mass's term, to within the rounding margin; 0 for a side of no weight."""
    if isinstance(offset, np.ndarray):
        mass, share = mass + weight * offset, share + offset
    expected = weight * share
    if deviance:
        return mass * np.log(np.maximum(mass, _TINY) / np.maximum(expected, 1e-200)) - mass + expected
    return (mass - expected) ** 2 / np.maximum(weight, _TINY)


def rough_score(deviance: bool, left: Sums, total: Sums, offset: Offset) -> Array:
    share = total.masses / total.weight
    terms = _rough_side(deviance, left.masses, left.weight, share, offset)
    terms += _rough_side(deviance, total.masses - left.masses, total.weight - left.weight, share, offset)
    return terms.sum(axis=0)


def bin_bound(
    deviance: bool,
    before: Sums,
    inside: Sums,
    total: Sums,
    excess: Array | None,
    reach: Array,
    offset: Offset = 0.0,
) -> Array:
    """The most that any cut inside a bin can score.

    The part of the bin that goes left has a (weight, mass) within a polygon, and each term is convex, so
    it peaks at a corner. A row's mass is between 0 and ``reach`` times its weight, and for regression no
    part's mass exceeds its expected mass by more than the bin's ``excess``.
    """
    share = total.masses / total.weight
    after_masses = total.masses - before.masses - inside.masses
    after_weight = total.weight - before.weight - inside.weight
    mass, weight = inside.masses, inside.weight
    corners: list[tuple[Array | float, Array | float]] = [(0.0, 0.0)]
    if excess is None:
        corners.append((mass, mass))
    else:
        excess = excess + weight * share * 2.0**-50  # what rounding took from the rows' expected masses
        steep = np.fmin(excess * reach / np.maximum(reach - share, 0.0), mass)
        idle = np.fmin(np.maximum((excess - mass + weight * share) / share, 0.0), weight - mass / reach)
        corners += [(steep, steep / reach), (0.0, idle)]
    peak = np.zeros_like(share)
    for part in corners:
        rest = mass - part[0], weight - part[1]
        for (left_mass, left_weight), (right_mass, right_weight) in ((part, rest), (rest, part)):
            term = _rough_side(
                deviance, before.masses + left_mass, before.weight + left_weight, share, offset
            )
            term += _rough_side(
                deviance, after_masses + right_mass, after_weight + right_weight, share, offset
            )
            np.maximum(peak, term, out=peak)
    return peak.sum(axis=0)
