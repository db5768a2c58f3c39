"""The textbook statistics of one node's rows, in plain floating point."""

import numpy as np
from scipy.special import xlogy

# What "to rounding" means, as a share of a node's range of targets and of its largest weight.
ROUNDING = 1e-10
ROWS, WEIGHT = 0, 1


class Node:
    """`table` has a line for each row, and every statistic of a set of rows follows from its lines' sum.

    A line is 1, the weight, and then the weight times each class indicator, or times each centred target and
    each raw target. Weights are divided by the largest, so that their squares cannot overflow.
    """

    def __init__(self, task, y, weights):
        self.criterion = task.criterion
        self.classifies = task.classifies
        self.y = y
        self.n_rows, self.n_outputs = y.shape
        self.is_pure = bool((y == y[0]).all())
        self.weight = weights.sum()
        self.unit = weights.max()
        self.w = w = weights / self.unit
        if self.classifies:
            self.range = self.impurity_scale = 1.0
            columns = np.hstack([labels[:, None] == np.unique(labels) for labels in y.T])
        else:
            self.range = np.ptp(y, axis=0).max()
            self.impurity_scale = self.range**2 if self.criterion == "squared_error" else self.range
            # From the heaviest row, so that a large common offset costs no digits.
            origin = y[w.argmax()]
            shift = w @ (y - origin) / w.sum()
            self.mean = origin + shift
            self.centred = (y - origin) - shift
            columns = np.hstack([self.centred, y])
        self.table = np.column_stack([np.ones_like(w), w, w[:, None] * columns])
        self.total = self.table.sum(axis=0, keepdims=True)
        # How far rounding may move a sum of `w`, and a gain.
        self.weight_slack = ROUNDING * self.n_rows
        self.gain_slack = self.weight_slack * self.impurity_scale

    def value(self, width):
        if not self.classifies:
            return self.mean[:, None]
        return np.array([np.bincount(labels, self.w, width) for labels in self.y.T]) / self.w.sum()

    def impurity(self):
        if self.classifies:
            shares = self.total[0, 2:] / self.total[0, WEIGHT]
            terms = shares * (1 - shares) if self.criterion == "gini" else -xlogy(shares, shares) / np.log(2)
            return terms.sum() / self.n_outputs
        return (self.w @ self._losses()).mean() / self.w.sum()

    def _losses(self):
        if self.criterion == "squared_error":
            return self.centred**2
        return self._half_deviance(self.y, self.centred, 1.0)

    def removable_impurity(self):
        """Times the weight, in one output: all of it, or of classes, the most that isolating one removes."""
        if not self.classifies:
            return (self.w @ self._losses()).max() / self.n_outputs
        removed = 0.0
        for labels in self.y.T:
            sums = np.bincount(labels, self.w)
            sums = sums[sums > 0]
            lines = np.column_stack([sums, sums, np.diag(sums)])
            if len(sums) > 1:
                rests = np.array([np.delete(lines, one, axis=0).sum(axis=0) for one in range(len(sums))])
                total = lines.sum(axis=0, keepdims=True)
                removed = max(
                    removed, (self._purity(lines) + self._purity(rests) - self._purity(total)).max()
                )
        return removed / self.n_outputs

    def gains(self, left, right):
        """Weight times the fall in impurity, in the units of `w`, for each pair of sums of lines."""
        return (self._purity(left) + self._purity(right) - self._purity(self.total)) / self.n_outputs

    def predictions(self, sums):
        """What a monotonic constraint orders: the mean, or the share of class 1."""
        if not self.classifies:
            return self.mean[0] + sums[:, 2] / sums[:, WEIGHT]
        return sums[:, -1] / sums[:, WEIGHT] * (self.y.max() == 1)

    def prediction_slack(self, sums):
        last_digits = 0.0 if self.classifies else 4 * np.spacing(np.abs(self.y).max())
        return self.range * self.weight_slack / sums[:, WEIGHT] + last_digits

    def target_sums(self, sums):
        return sums[:, -self.n_outputs :]

    def _purity(self, sums):
        """Minus weight times impurity, but for terms that add up to the same over any partition."""
        weight, parts = sums[:, WEIGHT, None], sums[:, 2:]
        if self.criterion == "entropy":
            return xlogy(parts, parts / weight).sum(axis=1) / np.log(2)
        if self.criterion == "poisson":
            return self._half_deviance(self.target_sums(sums), parts[:, : self.n_outputs], weight).sum(axis=1)
        if self.criterion == "squared_error":
            parts = parts[:, : self.n_outputs]
        return (parts * (parts / weight)).sum(axis=1)

    def _half_deviance(self, observed, excess, weight):
        with np.errstate(divide="ignore", invalid="ignore"):
            relative = excess / weight / self.mean
            log = np.where(np.abs(relative) < 0.5, np.log1p(relative), np.log(observed / weight / self.mean))
            return np.where(observed > 0, observed * log, 0.0) - excess
