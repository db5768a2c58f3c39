"""Gini impurity: the squared error of the classes' indicators."""

from gputree.arrays import Array
from gputree.criteria.classification import Classification


class Gini(Classification):
    name = "gini"

    def impurity_terms(self, shares: Array) -> Array:
        return shares * (1.0 - shares)
