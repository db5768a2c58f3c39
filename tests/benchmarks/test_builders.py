"""The peers' settings are fair: where binning loses nothing, each grows the CART tree."""

import numpy as np
import pytest

from benchmarks.builders import BUILDERS
from benchmarks.errors import NotRun
from benchmarks.generated import Generated
from tests.tools import MODULES, require

CPU_BUILDERS = [name for name, builder in BUILDERS.items() if not builder.gpu and name != "scikit-learn"]


def fitted(name, dataset, max_depth):
    if BUILDERS[name].package in MODULES:
        require(BUILDERS[name].package)
    rows = dataset.make()
    X = np.round(rows.X)
    tree = BUILDERS[name].new_tree(rows.classes, max_depth)
    tree.fit(X, rows.y, rows.weights)
    return tree, tree.predict(X), rows.y


@pytest.mark.parametrize("name", CPU_BUILDERS)
@pytest.mark.parametrize(
    ("kind", "classes"), [("reference", 2), ("reference", 5), ("weighted", 2), ("regression", 2)]
)
def test_builder_grows_scikit_learns_tree_on_few_distinct_values(name, kind, classes):
    dataset = Generated(kind, 1500, classes=classes)
    if name == "lightgbm" and classes > 2:
        with pytest.raises(NotRun, match="one tree a class"):
            fitted(name, dataset, 3)
        return
    tree, predicted, _ = fitted(name, dataset, 3)
    _, expected, _ = fitted("scikit-learn", dataset, 3)
    assert tree.leaves() == 8
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


@pytest.mark.parametrize("name", CPU_BUILDERS)
def test_no_default_of_a_builder_stops_a_full_tree(name):
    dataset = Generated("reference", 400)
    tree, predicted, y = fitted(name, dataset, None)
    np.testing.assert_array_equal(predicted, y)
    assert tree.leaves() == pytest.approx(fitted("scikit-learn", dataset, None)[0].leaves(), rel=0.1)
