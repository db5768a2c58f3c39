"""What every estimator shares: the parameters, the steps of a fit, and the fitted state."""

import os
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, metadata_routing

from gputree.arrays import AnyArray, Array
from gputree.backends import array_module, device_of, to_host
from gputree.columns.encode import encode
from gputree.columns.table import Table
from gputree.columns.unseen import warn_of_unseen
from gputree.estimators import inputs, parameters
from gputree.estimators.fitted import PLAIN_ATTRIBUTES, Fitted
from gputree.estimators.single_row import as_one_row_table
from gputree.estimators.targets import read_targets
from gputree.export.html import notebook_html
from gputree.export.rules import Explanation, explain
from gputree.export.sklearn import to_sklearn
from gputree.fitting import find_leaves, grow_tree
from gputree.model import pruning
from gputree.model.column import Column
from gputree.model.record import Record
from gputree.model.tree import Tree
from gputree.problem import Data
from gputree.storage import write_record


# The dataclass writes the constructor that scikit-learn asks for: keywords, each stored as it is.
@dataclass(kw_only=True, repr=False, eq=False)
class BaseTree(MultiOutputMixin, BaseEstimator, metaclass=ABCMeta):
    criterion: str
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: int | np.random.RandomState | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    max_bins: int = 255
    backend: str = "auto"
    n_jobs: int | None = None
    memory_limit: int | None = None
    verbose: bool | int = False

    _attribute_names: ClassVar[tuple[str, ...]] = PLAIN_ATTRIBUTES
    __metadata_request__fit: ClassVar = {"check_input": metadata_routing.UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": metadata_routing.UNUSED}

    @abstractmethod
    def _encode_targets(self, y: AnyArray, weights: AnyArray | None) -> tuple[Any, AnyArray, AnyArray | None]:
        """The classes (None for regression), and the targets and weights that the builder is given."""

    @abstractmethod
    def _with_alpha(self, ccp_alpha: float) -> Any:
        """An unfitted estimator like this one that prunes at the given alpha."""

    def _grow(self, X: Any, y: Any, sample_weight: Any) -> Fitted:
        """Check everything and grow the unpruned tree, leaving the estimator as it is."""
        parameters.check_parameters(self)
        resources = parameters.fit_resources(self)
        with device_of(X):
            table = inputs.read_input(X)
            n_rows = table.shape[0]
            inputs.check_row_limit(n_rows)
            y = read_targets(y, n_rows)
            sample_weight = inputs.read_weights(sample_weight, n_rows)
            classes, targets, weights = self._encode_targets(y, sample_weight)
            table = table.dense()
            columns = inputs.learn_columns(table, self.categorical_features, sample_weight)
            settings = parameters.make_settings(self, n_rows, columns, classes, y.shape[1])
            data = Data(encode(table, columns), targets, weights)
            del table, y  # the copies made on the way need not outlive the growing
            tree = grow_tree(data, settings, resources)
        return self._describe(tree, columns, classes, resources.backend)

    def _describe(self, tree: Tree, columns: tuple[Column, ...], classes: Any, backend: str) -> Fitted:
        max_features = parameters.count_max_features(self.max_features, len(columns))
        attributes = {"backend_": backend, "max_features_": max_features}
        return Fitted(tree, columns, classes, parameters.canonical_criterion(self), attributes)

    def _adopt(self, fitted: Fitted) -> Self:
        kept = {name: value for name, value in vars(self).items() if name != "feature_names_in_"}
        self.__dict__ = kept | fitted.public_attributes() | {"_fitted": fitted}
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _learnt(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet: call fit first.")
        return vars(self)["_fitted"]

    def _record(self) -> Record:
        fitted = self._learnt
        # A subclass is saved as the class of ours that it extends.
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("gputree.estimators."))
        return Record(
            fitted.tree,
            fitted.columns,
            fitted.classes,
            fitted.criterion,
            ours.__name__,
            {field.name: getattr(self, field.name) for field in fields(ours)},
            dict(fitted.attributes),
            fitted.pruned_at,
            fitted.notation,
        )

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the impurity decrease of all splits."""
        return self._learnt.tree.compute_feature_importances()

    @property
    def node_importances_(self) -> Array:
        """Each node's impurity decrease, weighted by its share of all rows."""
        return self._learnt.tree.compute_node_importances()

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self._learnt.tree.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self._learnt.tree.n_leaves

    def _read_like_fit(self, X: Any) -> Table:
        columns = self._learnt.columns
        table = inputs.read_input(X)
        inputs.check_same_columns(self, table, columns)
        return table

    def apply(self, X: Any, check_input: bool = True) -> AnyArray:
        """The number of each row's leaf. Input is checked whatever `check_input` says."""
        with device_of(X):
            table = self._read_like_fit(X)
            tree, columns = self._learnt.tree, self._learnt.columns
            resources = parameters.predict_resources(self)
            blocks = []
            for block in table.dense_blocks():
                matrix = encode(block, columns)
                warn_of_unseen(block, matrix, columns, tree)
                blocks.append(find_leaves(tree, matrix, resources))
            return table.xp.asarray(blocks[0]) if len(blocks) == 1 else np.concatenate(blocks)

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """A sparse [rows, nodes] matrix on the host, with a 1 for each node that a row passes."""
        return self._learnt.tree.paths_to(to_host(self.apply(X)))

    def _leaf_answers(self, leaves: AnyArray, answer: Callable[[Array], Array]) -> AnyArray:
        """`answer` of the leaves' values: worked out for each node or for each row, whichever are fewer."""
        values, xp = self._learnt.tree.value, array_module(leaves)
        if xp is np and len(leaves) < len(values):
            return answer(values[leaves])
        answers = answer(values)
        if xp is np or answers.dtype.kind not in "biuf":
            return answers.take(to_host(leaves), axis=0)
        with device_of(leaves):
            return xp.asarray(answers)[leaves]

    def _score(self, metric: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> float:
        predictions = to_host(self.predict(X))
        y = to_host(read_targets(y, len(predictions)))
        weights = inputs.read_weights(sample_weight, len(predictions))
        y = y[:, 0] if y.shape[1] == 1 else y
        return float(metric(y, predictions, sample_weight=None if weights is None else to_host(weights)))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a tree; give the `ccp_alphas` at which it loses a branch, and its leaves' `impurities`."""
        alphas, impurities = pruning.pruning_path(clone(self)._grow(X, y, sample_weight).tree)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def prune(self, ccp_alpha: float) -> Any:
        """The model that a fit with this `ccp_alpha` would give, without the data. This one is unchanged."""
        fitted = self._learnt
        if not isinstance(ccp_alpha, Real) or not 0 <= ccp_alpha < np.inf:
            raise ValueError(f"ccp_alpha must be a finite number that is not negative, not {ccp_alpha!r}.")
        if ccp_alpha < fitted.pruned_at:
            raise ValueError(
                f"This tree is already pruned at {fitted.pruned_at}, which is above {ccp_alpha}. "
                "Fit with ccp_alpha=0 and prune that model."
            )
        pruned = fitted.with_pruned_tree(pruning.prune(fitted.tree, ccp_alpha), ccp_alpha)
        return self._with_alpha(ccp_alpha)._adopt(pruned)

    def explain(self, row: Any) -> Explanation:
        """The questions that one row answers on its way to its leaf. Print the result to read them.

        The row is a dict, a pandas row, a list, an array, or a table of one row.
        """
        columns = self._learnt.columns
        cells = as_one_row_table(row, columns)
        with device_of(row):
            table = self._read_like_fit(row) if cells is None else inputs.read_input(cells)
            if table.shape[0] != 1:
                raise ValueError(f"explain takes one row, not {table.shape[0]}.")
            return explain(self._record(), to_host(encode(table.dense(), columns))[0].astype(np.float64))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, with no pickle in it, for `gputree.load`."""
        write_record(self._record(), path)

    def to_sklearn(self) -> Any:
        """The same tree as a scikit-learn estimator, for tools that read its private layout."""
        return to_sklearn(self._record())

    def _repr_html_inner(self) -> str:
        """What scikit-learn's `_repr_html_` shows in a notebook: here the tree, once there is one."""
        return notebook_html(self._record()) if self.__sklearn_is_fitted__() else super()._repr_html_inner()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self), **html}


@dataclass(kw_only=True, repr=False, eq=False)
class GivenAlpha(BaseTree):
    """A tree that is pruned at the alpha among its parameters."""

    ccp_alpha: float = 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. Input is checked whatever `check_input` says, and is never changed."""
        fitted = self._grow(X, y, sample_weight)
        tree = pruning.prune(fitted.tree, self.ccp_alpha)
        return self._adopt(fitted.with_pruned_tree(tree, self.ccp_alpha))

    def _with_alpha(self, ccp_alpha: float) -> Self:
        return clone(self).set_params(ccp_alpha=ccp_alpha)
