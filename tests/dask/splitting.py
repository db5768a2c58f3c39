"""The same rows in one piece and in given partitions."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import gputree
import gputree.dask
from tests.exactness.tasks import RULES
from tests.trees import assert_same_tree


def split(rows, bounds):
    """``bounds`` are the rows at which a partition begins; a repeated one makes an empty partition."""
    if rows is None:
        return None
    ends = [0, *bounds, len(rows)]
    if isinstance(rows, np.ndarray):
        return da.from_array(rows, (tuple(np.diff(ends).tolist()), *rows.shape[1:]))
    parts = [dask.delayed(rows.iloc[start:stop]) for start, stop in pairwise(ends)]
    return dd.from_delayed(parts, meta=rows.iloc[:0], verify_meta=False)


def assert_same_model(model, X, y, bounds, sample_weight=None, **on_workers):
    """``model`` is an ordinary one. Returns its fitted twin of gputree.dask."""
    spread = getattr(gputree.dask, type(model).__name__)(**model.get_params() | on_workers)
    spread.fit(split(X, bounds), split(y, bounds), split(sample_weight, bounds))
    model.set_params(backend="numpy").fit(X, y, sample_weight)
    assert_same_tree(spread.tree_, model.tree_)
    assert spread._record().columns == model._record().columns
    if is_classifier(model):
        np.testing.assert_equal(spread.classes_, model.classes_)
    return spread


def model_of(task):
    kind = gputree.DecisionTreeClassifier if task.classifies else gputree.DecisionTreeRegressor
    names = (*RULES, "criterion", "splitter", "max_bins", "random_state")
    parameters = {name: getattr(task, name) for name in names}
    return kind(
        categorical_features=list(task.categorical), category_penalty=bool(task.penalised), **parameters
    )


def customers(n_rows=600):
    """A table of every kind of column, and its labels. Sorted, so that partitions lack values."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "city": np.sort(rng.choice(["Oslo", "Rome", "Kyiv", "Lima", "Pune"], n_rows)),
            "spent": np.where(np.arange(n_rows) < n_rows // 2, 1.5, rng.random(n_rows)),
            "visits": pd.array(rng.integers(0, 9, n_rows), "Int64"),
            "member": rng.random(n_rows) < 0.5,
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, n_rows), "D"),
            "plan": pd.Categorical(rng.choice(["a", "b", "c"], n_rows)),
        }
    )
    score = X.city.isin(["Oslo", "Lima"]) + (X.visits > 4) * X.member + X.spent + rng.normal(0, 0.3, n_rows)
    X.loc[: n_rows // 3, ["visits", "plan"]] = None
    y = pd.Series(np.where(score > 1.8, "stays", "leaves"))
    y.iloc[-10:] = "absent"
    return X, y
