"""The best split found so far at each frontier node, and the rules that a candidate must keep."""

from threading import Lock

import numpy as np

from gputree.arrays import Array
from gputree.backends import ties
from gputree.backends.interface import NO_FEATURE, SET_BYTES, Frontier, Splits
from gputree.backends.numpy.criteria import Offset, Sums, exact_score
from gputree.backends.sums import RELATIVE_MARGIN, Layout, Units, rounding_margin
from gputree.problem import Settings


class Contest:
    """Nodes are named by their *place* in the frontier. Threads may enter candidates at once."""

    def __init__(self, settings: Settings, layout: Layout, frontier: Frontier, units: Units) -> None:
        self.settings, self.layout, self.frontier, self.units = settings, layout, frontier, units
        n_nodes = len(frontier.nodes)
        self.reach = units.reach[frontier.nodes]
        self.margin = rounding_margin(layout, frontier.weight, units, frontier.nodes)
        # Masses that a node lacks add nothing to any score, so they are moved to the end and skipped.
        absent = np.zeros(frontier.masses.shape, bool) if layout.regression else frontier.masses == 0
        self.n_present = layout.n_masses - np.count_nonzero(absent, axis=1)
        self._slots = np.argsort(absent, axis=1, kind="stable") if absent.any() else None
        self._count = frontier.n_rows.astype(np.float64)
        self._needs_weight = bool(frontier.min_leaf_weight.any())
        self._score = np.full(n_nodes, -np.inf)
        self._priority = np.zeros(n_nodes, np.uint64)
        self._rank = np.zeros(n_nodes, np.int64)
        self._cut = np.zeros(n_nodes, np.int64)
        self._left_set = np.zeros((n_nodes, SET_BYTES * bool(settings.n_categories.any())), np.uint8)
        self._lock = Lock()

    def present(self, places: Array) -> tuple[Array, Sums]:
        """The slots of the masses that these nodes have, [masses, nodes], and the nodes' sums."""
        n_masses = int(self.n_present[places].max())
        if self._slots is None:
            slots = np.arange(n_masses).repeat(len(places)).reshape(n_masses, -1)
        else:
            slots = np.ascontiguousarray(self._slots[places, :n_masses].T)
        return slots, Sums(
            self.frontier.masses[places, slots], self.frontier.weight[places], self._count[places]
        )

    def offset(self, places: Array) -> Offset:
        """[masses, ...] for Poisson."""
        if self.layout.criterion != "poisson":
            return 0.0
        return self.units.offset.T[:, self.frontier.nodes[places]]

    def floor(self, places: Array, known: Array | None = None) -> Array:
        """A rough score below this cannot win. ``known`` holds rough scores of allowed candidates."""
        score = self._score[places] if known is None else np.maximum(self._score[places], known)
        return score * (1.0 - RELATIVE_MARGIN) - self.margin[places]

    def restrict(self, valid: Array, places: Array, features: Array, left: Sums, total: Sums) -> Array:
        """Narrows ``valid`` to the candidates that the settings allow. All arguments broadcast."""
        settings, frontier = self.settings, self.frontier
        least = settings.min_samples_leaf
        valid = valid & (left.n_rows <= total.n_rows - least)
        if least > 1:
            valid &= left.n_rows >= least
        if frontier.eligible is not None:
            valid &= frontier.eligible[places, features]
        if self._needs_weight:
            least_weight = frontier.min_leaf_weight[places]
            valid &= (left.weight >= least_weight) & (total.weight - left.weight >= least_weight)
        if self.layout.criterion == "poisson":
            valid &= ((left.masses > 0) & (left.masses < total.masses) | (self.offset(places) > 0)).all(
                axis=0
            )
        if settings.monotonic is not None:
            direction = settings.monotonic[features]
            left_mean = left.masses[-1] / left.weight
            right_mean = (total.masses[-1] - left.masses[-1]) / (total.weight - left.weight)
            keeps = (left_mean - right_mean) * direction <= 0
            keeps &= np.minimum(left_mean, right_mean) >= frontier.lower[places]
            keeps &= np.maximum(left_mean, right_mean) <= frontier.upper[places]
            valid &= keeps | (direction == 0)
        return valid

    def enter(
        self,
        places: Array,
        features: Array,
        left: Sums,
        total: Sums,
        rank: Array,
        cut: Array | None = None,
        left_set: Array | None = None,
    ) -> None:
        """Enters allowed candidates.

        Ties go to the feature's priority, then to the lowest ``rank``, whose last bit sends missing left.
        """
        score = exact_score(self.layout.deviance, left, total, self.offset(places))
        priority = ties.priority(self.frontier.path[places], features)
        with self._lock:
            earlier = self._score[places]
            np.maximum.at(self._score, places, score)
            alive = np.flatnonzero(score == self._score[places])
            beaten = (score > earlier)[alive]
            for standing, offered in ((self._priority, priority), (self._rank, rank)):
                at, offered = places[alive], offered[alive]
                standing[at[beaten]] = np.iinfo(standing.dtype).max
                earlier = standing[at]
                np.minimum.at(standing, at, offered)
                level = offered == standing[at]
                alive, beaten = alive[level], (offered < earlier)[level]
            self._cut[places[alive]] = 0 if cut is None else cut[alive]
            if self._left_set.size:
                self._left_set[places[alive]] = 0 if left_set is None else left_set[alive]

    def winners(self) -> Splits:
        feature = np.where(
            self._score > -np.inf, (self._priority & ties.FEATURE_BITS).astype(np.intp), NO_FEATURE
        )
        return Splits(feature, self._score, self._cut, self._rank & 1 == 1, self._left_set)
