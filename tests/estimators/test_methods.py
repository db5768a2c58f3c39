"""Paths, explanations, saving and the notebook view."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.storage import write_record
from tests.estimators.samples import customers, noisy_classes
from tests.trees import assert_same_tree


def test_decision_path_runs_from_the_root_to_the_leaf(classifier):
    X, y = noisy_classes(60)
    model = classifier().fit(X, y)
    tree, path = model.tree_, model.decision_path(X)
    assert_array_equal(np.ravel(path.sum(axis=0)), tree.n_node_samples)
    for nodes, leaf in zip(np.split(path.indices, path.indptr[1:-1]), model.apply(X), strict=True):
        assert_array_equal(tree.parents()[nodes], [-1, *nodes[:-1]])
        assert nodes[-1] == leaf


def test_the_tree_itself_takes_rows():
    X, y = noisy_classes()
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    assert_array_equal(model.tree_.predict(X), model.predict_proba(X))
    assert (model.tree_.decision_path(X) != model.decision_path(X)).nnz == 0
    for wrong in (X[:, :3], X[0], X.astype(str), X + 1j, [[1], [1, 2]], None):
        with pytest.raises(ValueError, match="numbers with 4 columns"):
            model.tree_.apply(wrong)


def test_few_rows_and_many_get_the_same_answers_in_arrays_of_their_own():
    X, y = noisy_classes()
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    for method in (model.predict, model.predict_proba, model.predict_log_proba):
        assert_array_equal(method(X[:2]), method(X)[:2], strict=True)
        assert not np.shares_memory(method(X), model.tree_.value)
    assert_array_equal(model.predict_proba(X), model.tree_.value[model.apply(X), 0])


def test_explain_takes_a_row_in_any_form(pl):
    X, y = customers()
    X["band"] = pd.cut(X.spend, [-9, 0, 9])
    model = DecisionTreeRegressor().fit(X, y + 9 * (X.spend > 0))
    for number in (0, int(X.spend.isna().argmax()), 79):
        table, row = X.iloc[[number]], X.iloc[number]
        polars_table = pl.from_pandas(table.assign(band=None if np.isnan(row.spend) else str(row.band)))
        for form in (table, polars_table, row, row[::-1], {"extra": 1, **row}, list(row)):
            explanation = model.explain(form)
            assert (explanation.leaf, explanation.prediction) == (
                model.apply(table)[0],
                model.predict(table)[0],
            )


def test_explain_takes_a_numpy_date_in_days():
    days = np.array([["2020-01-01"], ["2020-01-03"]], "datetime64[D]")
    model = DecisionTreeClassifier().fit(days, ["early", "late"])
    assert [model.explain(row).prediction for row in days] == ["early", "late"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda X: X[:2], "one row, not 2"),
        (lambda X: {"spend": 1, "town": "Bern", "since": None}, r"no value for \['member'\]"),
        (lambda X: [1, 2], "2 values, but the model has 4"),
    ],
)
def test_explain_refuses_what_is_not_one_row(rows, message):
    X, y = customers()
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(max_depth=1).fit(X, y).explain(rows(X))


@pytest.mark.parametrize("name", [name for name in gputree.__all__ if name.startswith("Decision")])
def test_a_saved_or_pickled_model_is_the_same_model(name, tmp_path):
    X, y = customers()
    model = getattr(gputree, name)(max_depth=3, max_features=3, random_state=1).fit(X, y.round() % 2)
    model.save(tmp_path / "model")
    for copy in (gputree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (type(copy), vars(copy).keys()) == (type(model), vars(model).keys())
        for attribute in vars(model).keys() - {"tree_", "_fitted"}:
            assert_array_equal(getattr(copy, attribute), getattr(model, attribute))
        assert_same_tree(copy.tree_, model.tree_)
        assert_array_equal(copy.predict(X), model.predict(X), strict=True)


def test_a_subclass_is_saved_as_the_class_it_extends(tmp_path):
    class Stump(DecisionTreeClassifier):
        def __init__(self, colour="red"):
            super().__init__(max_depth=1)
            self.colour = colour

    Stump().fit(*noisy_classes()).save(tmp_path / "model")
    assert repr(gputree.load(tmp_path / "model")) == "DecisionTreeClassifier(max_depth=1)"


@pytest.mark.parametrize(
    "damage",
    [
        {"estimator": "Forest"},
        {"estimator": "DecisionTreeRegressor"},
        {"parameters": {"depth": 3}},
        {"parameters": {"n_jobs": "many"}},
        {"attributes": {"predict": 1}},
    ],
)
def test_a_file_that_fits_no_estimator_is_refused_by_name(tmp_path, damage):
    record = DecisionTreeClassifier(max_depth=1).fit(*noisy_classes())._record()
    write_record(replace(record, **damage), tmp_path / "odd.model")
    with pytest.raises(ValueError, match=r"odd\.model is damaged"):
        gputree.load(tmp_path / "odd.model")


def test_to_sklearn_predicts_alike():
    X, y = noisy_classes()
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    assert_array_equal(model.to_sklearn().predict_proba(X), model.predict_proba(X))


def test_a_notebook_shows_the_tree_once_there_is_one():
    model = DecisionTreeClassifier(max_depth=1)
    assert "<iframe" not in model._repr_mimebundle_()["text/html"]
    model.fit(*noisy_classes())
    assert model._repr_mimebundle_()["text/html"] == model._repr_html_()
    assert model._repr_html_().startswith("<iframe")
    with sklearn.config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": "DecisionTreeClassifier(max_depth=1)"}


def test_every_public_name_exists_and_importing_loads_no_heavy_library():
    assert all(callable(getattr(gputree, name)) for name in gputree.__all__)
    assert not hasattr(gputree, "export_nothing")
    script = (
        "import sys, gputree; print(*{'sklearn', 'cupy', 'matplotlib', 'onnx', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def edited_model(backend):
    X = np.arange(64.0)[:, None]
    return DecisionTreeRegressor(max_depth=4, backend=backend).fit(X, X[:, 0]), X


def test_a_node_with_no_left_child_is_a_leaf_on_every_backend(backend):
    model, X = edited_model(backend)
    model.tree_.children_left[1] = -1
    assert model.apply(X)[:32].tolist() == [1] * 32


@pytest.mark.parametrize(("array", "value"), [("children_left", 0), ("children_left", 10**9), ("feature", 7)])
def test_a_malformed_tree_never_reaches_a_kernel(cuda, array, value):
    model, X = edited_model("cuda")
    getattr(model.tree_, array)[2] = value
    with pytest.raises(ValueError, match="malformed: node 2"):
        model.apply(X)
