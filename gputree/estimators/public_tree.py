"""`tree_`: the tree's arrays, and the methods of scikit-learn's tree that take rows."""

from typing import Any

from scipy import sparse

from gputree.arrays import Array
from gputree.columns.table import read_table
from gputree.estimators.paths import path_matrix
from gputree.fitting import find_leaves
from gputree.model.tree import Tree
from gputree.problem import Resources


class PublicTree(Tree):
    """These methods take numbers on the host, as the thresholds and category codes have them."""

    def apply(self, X: Any) -> Array:
        """The number of each row's leaf."""
        matrix = read_table(X).dense().matrix
        if matrix is None or matrix.shape[1] != self.n_features:
            raise ValueError(f"X must be a matrix of numbers with {self.n_features} columns.")
        return find_leaves(self, matrix, Resources())

    def predict(self, X: Any) -> Array:
        """The `value` of each row's leaf, without the axis of outputs if there is one output."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """[rows, nodes], with a 1 for each node that a row passes."""
        return path_matrix(self, self.apply(X))
