"""Route the training rows through a fitted tree, and check every node by brute force."""

import numpy as np

from tests.reference.node import Node
from tests.reference.search import PERHAPS, Bounds, Search


class WrongTree(AssertionError):
    pass


def check_tree(tree, task):
    """Raise WrongTree unless `tree`, which has the arrays of scikit-learn's, is a CART tree of the task."""
    _Checker(tree, task).run()


def midpoint(a, b):
    middle = a / 2 + b / 2
    return middle if a <= middle < b else a


def _require(holds, number, complaint):
    if not holds:
        raise WrongTree(f"node {number}: {complaint}")


def _require_close(found, expected, slack, number, name):
    close = np.all(np.abs(found - expected) <= slack)
    if not close:
        raise WrongTree(f"node {number}: {name} is {np.asarray(found).tolist()}, not {expected.tolist()}")


class _Checker:
    def __init__(self, tree, task):
        self.tree, self.task = tree, task
        self.X = task.X.astype(np.float64) + 0.0  # -0.0 is 0.0
        self.weights = np.ones(len(task.y)) if task.weights is None else task.weights
        self.total_weight = self.weights.sum()
        self.whole_weights = self.total_weight < 2**32 and (self.weights % 1 == 0).all()
        # To rounding: the most that each split gains, and the least that each node that can be split would.
        self.most_gain, self.least_gain = {}, {}
        # For each feature, the values on either side of each of its thresholds.
        self.gaps = [[] for _ in self.X.T]

    def run(self):
        pending = [(0, np.flatnonzero(self.weights), 0, Bounds())]
        reached = 0
        while pending:
            reached += 1
            pending += self._visit(*pending.pop())
        _require(reached == len(self.tree.children_left), 0, f"only {reached} nodes can be reached")
        self._check_leaf_count()
        if self.task.splitter == "hist":
            self._check_edge_count()

    def _visit(self, number, rows, depth, bounds):
        task, tree, X = self.task, self.tree, self.X[rows]
        node = Node(task, task.y[rows], self.weights[rows])
        self._check_statistics(number, node, bounds)
        is_leaf = tree.children_left[number] == -1
        if node.is_pure or depth == task.max_depth or node.n_rows < task.min_samples_split:
            _require(is_leaf, number, "is split though it is pure, too deep or too small")
            return []

        min_leaf_weight = task.min_weight_fraction_leaf * self.total_weight
        search = Search(task, node, bounds, min_leaf_weight, self.whole_weights)
        promised, by_feature = search.promised_gains(X)
        to_share = node.unit / self.total_weight
        least = max(promised - node.gain_slack, 0.0) * to_share
        if promised > -np.inf and least >= task.min_impurity_decrease:
            self.least_gain[number] = least
        if is_leaf:
            return []

        feature = tree.feature[number]
        goes_left = self._route(number, X[:, feature])
        left, right = (node.table[side].sum(axis=0, keepdims=True) for side in (goes_left, ~goes_left))
        _require(search.allows(left, right, feature, PERHAPS)[0], number, "the rules forbid its split")
        gain = node.gains(left, right)[0]
        counted = gain - search.charge(feature, len(np.unique(X[:, feature])))
        for found, best in ((gain, by_feature[feature]), (counted, promised)):
            complaint = (
                f"feature {feature} gains {found!r}, but {best!r} is possible; by feature {by_feature}"
            )
            _require(found + node.gain_slack >= best, number, complaint)
        _require(counted + node.gain_slack >= 0, number, "the penalty leaves nothing of its gain")
        self.most_gain[number] = most = (counted + node.gain_slack) * to_share
        _require(most >= task.min_impurity_decrease, number, "is below min_impurity_decrease")
        left_bounds, right_bounds = search.child_bounds(left, right, feature)
        return [
            (tree.children_right[number], rows[~goes_left], depth + 1, right_bounds),
            (tree.children_left[number], rows[goes_left], depth + 1, left_bounds),
        ]

    def _check_statistics(self, number, node, bounds):
        tree = self.tree
        _require_close(tree.n_node_samples[number], np.intp(node.n_rows), 0, number, "n_node_samples")
        slack = 0 if self.whole_weights else node.weight_slack * node.unit
        _require_close(tree.weighted_n_node_samples[number], node.weight, slack, number, "weight")
        slack = node.gain_slack / node.w.sum()
        _require_close(tree.impurity[number], node.impurity(), slack, number, "impurity")

        value = node.value(tree.value.shape[2])
        if self.task.monotonic_cst:
            value = value.copy()
            value[0, -1] = np.clip(value[0, -1], bounds.low, bounds.high)
            if value.shape[1] == 2:
                value[0, 0] = 1 - value[0, 1]
        slack = node.prediction_slack(node.total)[0] + bounds.slack
        _require_close(tree.value[number], value, slack, number, "value")

    def _route(self, number, x):
        tree = self.tree
        missing, missing_left = np.isnan(x), bool(tree.missing_go_to_left[number])
        categorical = tree.feature[number] in self.task.categorical
        goes_left = np.full(len(x), missing_left)
        if categorical:
            members, codes = tree.left_categories[tree.category_set[number]], x[~missing].astype(int)
            goes_left[~missing] = members[codes]
            n_codes = int(np.nanmax(self.X[:, tree.feature[number]])) + 1
            unseen = np.delete(members[:n_codes], codes)
            _require((unseen == missing_left).all(), number, "an unseen category does not go as missing does")
        else:
            goes_left[~missing] = x[~missing] <= tree.threshold[number]
        n_left = goes_left.sum()
        _require(0 < n_left < len(x), number, "a child has no rows")
        if not missing.any():
            _require(
                missing_left == (2 * n_left > len(x)), number, "missing does not follow the larger child"
            )
        if not categorical:
            self._check_threshold(number, x[goes_left & ~missing], x[~goes_left & ~missing])
        return goes_left

    def _check_threshold(self, number, below, above):
        found = float(self.tree.threshold[number])
        _require(len(below), number, "only missing values go left")
        if self.task.splitter == "random":
            return
        expected = np.inf
        if len(above):
            gap = float(below.max()), float(above.min())
            self.gaps[self.tree.feature[number]].append(gap)
            expected = midpoint(*gap)
        _require(found.hex() == expected.hex(), number, f"threshold is {found!r}, not {expected!r}")

    def _check_leaf_count(self):
        n_leaves, limit = len(self.most_gain) + 1, self.task.max_leaf_nodes
        _require(limit is None or n_leaves <= limit, 0, f"{n_leaves} leaves are too many")
        unsplit = self.least_gain.keys() - self.most_gain.keys()
        if n_leaves == limit:
            self._check_best_first(unsplit)
        else:
            _require(not unsplit, min(unsplit, default=0), "is a leaf but could be split")

    def _check_best_first(self, unsplit):
        """Replay the growth: no split may be taken while a node with a larger gain is waiting."""
        children = np.column_stack([self.tree.children_left, self.tree.children_right]).tolist()
        best_leaf_below = {number: self.least_gain[number] for number in unsplit}
        for number in sorted(self.most_gain, reverse=True):
            best_leaf_below[number] = max(best_leaf_below.get(child, 0.0) for child in children[number])
        frontier = {0}
        while splits := frontier & self.most_gain.keys():
            waiting = max(self.least_gain.get(number, 0.0) for number in frontier)
            tied = [number for number in splits if self.most_gain[number] >= waiting]
            _require(tied, min(splits), "is split before a leaf with a larger gain")
            # Tied splits may come in any order, so take the one that uncovers the least.
            number = min(tied, key=best_leaf_below.get)
            frontier = frontier - {number} | set(children[number])

    def _check_edge_count(self):
        """The edges of max_bins bins must be enough to put one in the gap round each threshold."""
        for feature, gaps in enumerate(self.gaps):
            edges = []
            for above, below in sorted((above, below) for below, above in gaps):
                if not edges or below >= edges[-1]:
                    edges.append(above)
            _require(len(edges) < self.task.max_bins, 0, f"feature {feature} needs {len(edges)} bin edges")
