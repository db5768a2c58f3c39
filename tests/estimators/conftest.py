from functools import partial

import pytest

from gputree import DecisionTreeClassifier, DecisionTreeRegressor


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
