"""Warnings have classes of their own, and point at the caller's line."""

import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gputree
from gputree import DecisionTreeClassifier
from gputree.exceptions import ColumnNamesWarning, ManyClassesWarning, UnseenCategoryWarning

ROWS = np.arange(60)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        make_pipeline(StandardScaler(), DecisionTreeClassifier()),
        GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1]}, cv=[(ROWS[:50], ROWS[50:])]),
    ],
    ids=["plain", "pipeline", "search"],
)
def test_a_warning_points_at_the_callers_line(model):
    with pytest.warns(ManyClassesWarning) as caught:
        line = inspect.currentframe().f_lineno + 1
        model.fit(ROWS[:, None], ROWS)
    ours = {(w.filename, w.lineno) for w in caught if w.category is ManyClassesWarning}
    assert ours == {(__file__, line)}


@pytest.mark.parametrize("named_in_fit", [False, True])
def test_columns_that_match_by_position(named_in_fit):
    tables = [np.eye(2), pd.DataFrame(np.eye(2), columns=["a", "b"])]
    model, other = DecisionTreeClassifier().fit(tables[named_in_fit], [0, 1]), tables[not named_in_fit]
    with pytest.warns(ColumnNamesWarning, match="feature names") as caught:
        assert model.predict(other).tolist() == [0, 1]
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(ColumnNamesWarning), pytest.raises(ValueError, match=r"1 features, .* expecting 2"):
        model.predict(other[:, :1] if named_in_fit else other[["a"]])


def test_every_class_is_documented():
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    classes = {name for name in vars(gputree.exceptions) if name.endswith("Warning")}
    assert set(re.findall(r"`(\w+Warning)`", manual)) - {"UserWarning", "RuntimeWarning"} == classes


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scoring", [None, "f1"])
def test_the_folds_of_a_fit_do_not_warn_but_its_predictions_do(scoring):
    X, y = pd.DataFrame({"name": [f"n{row}" for row in range(100)]}), np.arange(100) % 2
    model = gputree.DecisionTreeClassifierCV(ccp_alphas=[0], scoring=scoring).fit(X, y)
    with pytest.warns(UnseenCategoryWarning):
        model.predict(X + "x")
