from functools import partial

import pytest

from gputree import DecisionTreeClassifier, DecisionTreeRegressor, estimators


@pytest.fixture
def pl():
    """Polars, imported late so that the other tests of a file run on a GPU machine that lacks it."""
    return pytest.importorskip("polars")


@pytest.fixture
def classifier(backend):
    return partial(DecisionTreeClassifier, backend=backend)


@pytest.fixture
def regressor(backend):
    return partial(DecisionTreeRegressor, backend=backend)


@pytest.fixture
def replace_growing(monkeypatch):
    """Call it with a function, which every estimator's `fit` then calls in place of the builder."""

    def replace(function):
        for module in (estimators.classifier, estimators.regressor, estimators.cross_validated):
            monkeypatch.setattr(module, "grow_tree", function)

    return replace
