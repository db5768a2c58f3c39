"""The regression tree."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import sklearn.tree
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import Hidden, StrOptions

from gputree.arrays import AnyArray, Array
from gputree.columns.encode import encode
from gputree.columns.table import read_table
from gputree.estimators.base import BaseTree, GivenAlpha
from gputree.estimators.parameters import CONSTRAINTS
from gputree.estimators.targets import check_poisson_sums, positive_outputs, regression_targets
from gputree.model.partial_dependence import mean_predictions


@sklearn.tree.DecisionTreeRegressor.register
@dataclass(kw_only=True, repr=False, eq=False)
class Regressing(RegressorMixin, BaseTree):
    criterion: str = "squared_error"

    _parameter_constraints: ClassVar = {
        **CONSTRAINTS,
        "criterion": [StrOptions({"squared_error", "poisson"}), Hidden(StrOptions({"friedman_mse"}))],
    }

    def _encode_targets(self, y: AnyArray, weights: AnyArray | None) -> tuple[Any, AnyArray, AnyArray | None]:
        targets = regression_targets(y, self.criterion)
        if self.criterion == "poisson":
            check_poisson_sums(positive_outputs(targets, weights))
        return None, targets, weights

    def predict(self, X: Any, check_input: bool = True) -> AnyArray:
        """The mean target of each row's leaf."""
        outputs = 0 if self._learnt.tree.n_outputs == 1 else slice(None)
        return self._leaf_answers(self.apply(X), lambda values: values[:, outputs, 0])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R squared."""
        return self._score(r2_score, X, y, sample_weight)

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Array) -> Array:
        """What scikit-learn's partial_dependence calls for its "recursion" method."""
        features = np.asarray(target_features)
        points = encode(read_table(grid), [self._learnt.columns[feature] for feature in features])
        return mean_predictions(self._learnt.tree, points.astype(np.float64), features)


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeRegressor(Regressing, GivenAlpha):
    """The exact CART regression tree, grown on a GPU or with NumPy.

    Parameters, methods and fitted attributes are those of `sklearn.tree.DecisionTreeRegressor`, with the
    criteria "squared_error" and "poisson", and the additions of `gputree.DecisionTreeClassifier`.
    """
