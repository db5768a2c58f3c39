"""Each node's fixed point, and from its integer sums its value, impurity and weight."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.interface import Rows
from gputree.backends.keys import values_of
from gputree.backends.logarithm import LN2, divergence, log
from gputree.backends.sums import FINE, SUM_BITS, Layout, Units


class Summary(NamedTuple):
    units: Units
    masses: Array  # in fixed point, as is the next
    fixed_weight: Array
    weight: Array
    value: Array  # [nodes, outputs, classes]
    impurity: Array
    pure: Array
    rounded: bool  # whether the weights were


def summarise(rows: Rows, count: Array) -> Summary:
    layout = rows.layout
    units, constant = _choose_units(rows, count)
    words = rows.moments(units).astype(np.float64)
    coarse = words[:, 0]
    fine = coarse if layout.counting else np.maximum(coarse + words[:, 1] / FINE, 0.0)
    masses = coarse[:, : layout.n_masses]
    if layout.regression:
        fixed_weight, weight = coarse[:, -1], fine[:, -1]
        value, impurity = _describe_targets(layout, units, fine, constant)
        pure = ~np.isnan(_add_columns(constant))
        units = units._replace(mean=masses / fixed_weight[:, None])
    else:
        fixed_weight = _add_columns(coarse[:, : layout.n_classes[0]])
        weight = _add_columns(fine[:, : layout.n_classes[0]])
        value, impurity = _describe_classes(layout, fine)
        pure = _add_columns(np.minimum(masses, 1.0)) == layout.n_outputs
    if not layout.whole:
        weight = np.ldexp(weight, -units.weight_shift)
    return Summary(units, masses, fixed_weight, weight, value, impurity, pure, not layout.whole)


def gains(layout: Layout, units: Units, nodes: Array, score: Array, total_weight: float) -> Array:
    """Scores as impurity decreases, weighted by the node's share of all rows."""
    mantissa, exponent = np.frexp(total_weight)
    shift = units.weight_shift[nodes] + exponent + units.shift[nodes] * (1 if layout.deviance else 2)
    base = LN2 if layout.criterion == "entropy" else 1.0
    return np.ldexp(score / (mantissa * layout.n_outputs * base), -shift)


def _add_columns(matrix: Array) -> Array:
    """Row sums in column order, so that their bits do not depend on how many rows there are."""
    total = matrix[:, 0].copy()
    for column in matrix.T[1:]:
        total += column
    return total


def _bits(count: Array) -> Array:
    """The least b with count <= 2**b."""
    return np.frexp(count - 1.0)[1]


def _choose_units(rows: Rows, count: Array) -> tuple[Units, Array]:
    """Also gives each output's one value, where a node has only one, else NaN."""
    layout = rows.layout
    zeros, no_columns = np.zeros(len(count), np.int32), np.empty((len(count), 0))
    units = Units(zeros, zeros, np.ones(len(count)), *[no_columns] * 4)
    if layout.whole and not layout.regression:
        return units, no_columns
    extremes = rows.extremes()
    if not layout.whole:
        units = units._replace(weight_shift=SUM_BITS - _bits(count) - np.frexp(extremes.weight)[1])
    if not layout.regression:
        return units, no_columns
    low, high = values_of(extremes.low), values_of(extremes.high)
    # The bits that weights leave over go to the target.
    bits = SUM_BITS - _bits(extremes.weight) if layout.whole else zeros
    shift = bits - np.frexp((high - low).max(axis=1))[1]
    offset = top = unknown = np.zeros_like(low)
    if layout.deviance:
        # Of an output that does not vary, all that matters is whether it is zero.
        offset = np.where(low < high, np.ldexp(low * (low < high), shift[:, None]), low > 0)
        top = np.maximum(np.ldexp(high - low, shift[:, None]), 1.0)
    units = Units(units.weight_shift, shift, np.ldexp(1.0, bits), low, offset, top, unknown)
    return units, np.where(low == high, low, np.nan)


def _describe_classes(layout: Layout, masses: Array) -> tuple[Array, Array]:
    value = np.zeros((len(masses), layout.n_outputs, max(layout.n_classes)))
    impurity = np.zeros(len(masses))
    for output, (first, n_classes) in enumerate(zip(layout.first_mass, layout.n_classes, strict=True)):
        own = masses[:, first : first + n_classes]
        shares = value[:, output, :n_classes] = own / _add_columns(own)[:, None]
        if layout.deviance:
            terms = np.zeros_like(shares)
            mixed = (shares > 0) & (shares < 1)
            terms[mixed] = shares[mixed] * log(shares[mixed]) / -LN2
        else:
            terms = shares * (1.0 - shares)
        impurity += _add_columns(terms)
    return value, impurity / layout.n_outputs


def _describe_targets(layout: Layout, units: Units, moments: Array, constant: Array) -> tuple[Array, Array]:
    averages = moments[:, :-1] / moments[:, -1:]
    mean, spread = averages[:, : layout.n_outputs], averages[:, layout.n_outputs :]
    reach, shift = units.reach[:, None], units.shift[:, None]
    if layout.deviance:
        of_mean = divergence(mean + units.offset, units.top + units.offset, mean - units.top)
        impurity = np.ldexp(spread - of_mean, -shift)
    else:
        impurity = np.ldexp(spread * reach - mean * mean, -2 * shift)
    varies = np.isnan(constant)
    value = np.where(varies, units.centre + np.ldexp(mean, -shift), constant)
    impurity = np.where(varies, np.maximum(impurity, 0.0), 0.0)
    return value[:, :, None], _add_columns(impurity) / layout.n_outputs
