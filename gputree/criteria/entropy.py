"""Entropy, in bits."""

import numpy as np

from gputree.arrays import Array
from gputree.criteria.classification import Classification
from gputree.criteria.divergence import LN2, DivergenceScore, log


class Entropy(DivergenceScore, Classification):
    name = "entropy"
    unit = LN2

    def impurity_terms(self, shares: Array) -> Array:
        terms = np.zeros_like(shares)
        mixed = (shares > 0) & (shares < 1)
        terms[mixed] = shares[mixed] * log(shares[mixed]) / -LN2
        return terms
