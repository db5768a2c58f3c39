"""What each row adds to the sums, in its node's fixed point. kernels/statistics.cuh gives the same bits."""

from collections.abc import Iterator

import numpy as np

from gputree.arrays import Array
from gputree.backends.logarithm import divergence
from gputree.backends.sums import FINE, Layout, Units
from gputree.problem import Data


class Statistics:
    """Of some rows. ``nodes`` gives each row's node, and broadcasts against ``rows``."""

    def __init__(self, layout: Layout, data: Data, rows: Array, units: Units, nodes: Array) -> None:
        self._layout = layout
        self._units, self._nodes = units, nodes
        self.targets = data.targets.take(rows, axis=0)
        if not layout.regression:
            self.targets = self.targets.astype(np.intp)
        # Integers held as float64, or None for ones. The true weight is the same before rounding.
        self.weight = self._true_weight = None if data.weights is None else data.weights.take(rows)
        if self.weight is not None and not layout.whole:
            self._true_weight = np.ldexp(self.weight, units.weight_shift.take(nodes))
            self.weight = np.maximum(np.rint(self._true_weight), 1.0)

    def mass(self, output: int) -> Array:
        """The weighted regression target."""
        mass = self._rounded(self._scaled(output), self._positive(output))
        return mass * self.weight if self._layout.whole and self.weight is not None else mass

    def increments(self) -> Iterator[tuple[Array | int, Array | None]]:
        """(slot, amount) pairs for a histogram; an amount of None is one."""
        layout = self._layout
        for output, first in enumerate(layout.first_mass.tolist()):
            if layout.regression:
                mass = self.mass(output)
                mean = self._units.mean[:, output].take(self._nodes)
                expected = mean if self.weight is None else self.weight * mean
                yield output, mass
                yield layout.n_masses + output, np.maximum(np.ceil(mass - expected), 0.0)
            else:
                yield self.targets[:, output] + first, self.weight
        if layout.regression and layout.weighted:
            yield layout.n_slots - 2, self.weight
        if not layout.counting:
            yield layout.n_slots - 1, None

    def moments(self) -> Iterator[tuple[Array | int, tuple[Array | None, ...]]]:
        """(moment, words) pairs for a node's summary."""
        layout = self._layout
        if self.weight is None or self._true_weight is None:
            weight: tuple[Array | None, ...] = (None,)
        else:
            weight = (self.weight,) if layout.whole else (self.weight, _fine(self._true_weight - self.weight))
        for output, first in enumerate(layout.first_mass.tolist()):
            if layout.regression:
                scaled = self._scaled(output)
                if layout.deviance:
                    top = self._units.top[:, output].take(self._nodes)
                    offset = self._units.offset[:, output].take(self._nodes)
                    spread = divergence(scaled + offset, top + offset, scaled - top)
                else:
                    spread = scaled * (scaled / self._units.reach.take(self._nodes))
                yield output, self._words(scaled, self._positive(output))
                yield layout.n_masses + output, self._words(spread, None)
            else:
                yield self.targets[:, output] + first, weight
        if layout.regression:
            yield layout.n_moments - 1, weight

    def _scaled(self, output: int) -> Array:
        centre = self._units.centre[:, output].take(self._nodes)
        return np.ldexp(self.targets[..., output] - centre, self._units.shift.take(self._nodes))

    def _positive(self, output: int) -> Array | None:
        """Poisson forbids a child of sum zero, so a positive target must not round to nothing."""
        if not self._layout.deviance:
            return None
        return (self.targets[..., output] > 0) & (self._units.offset[:, output].take(self._nodes) == 0)

    def _rounded(self, scaled: Array, least: Array | None) -> Array:
        rounded = np.rint(scaled if self._layout.whole else self.weight * scaled)
        return rounded if least is None else np.maximum(rounded, least)

    def _words(self, scaled: Array, least: Array | None) -> tuple[Array, Array]:
        coarse = self._rounded(scaled, least)
        if not self._layout.whole:
            return coarse, _fine(self._true_weight * scaled - coarse)
        fine = _fine(scaled - coarse)
        return (coarse, fine) if self.weight is None else (coarse * self.weight, fine * self.weight)


def _fine(remainder: Array) -> Array:
    return np.rint(remainder * FINE)
