"""Warnings have classes of their own, and point at the caller's line."""

import inspect

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gputree import DecisionTreeClassifier
from gputree.exceptions import ManyClassesWarning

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
