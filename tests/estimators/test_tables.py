"""Tables from fit to prediction: names, categories and dates."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import train_test_split

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.columns import table
from gputree.exceptions import UnseenCategoryWarning
from tests.data import load_table
from tests.estimators.samples import column, customers, noisy_classes
from tests.trees import assert_same_tree

pytestmark = pytest.mark.filterwarnings("error")
AB = pd.DataFrame({"a": [0, 1], "b": [1, 0]})


def test_columns_in_another_order_are_refused_with_both_names(classifier):
    model = classifier().fit(AB, [0, 1])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="Column 0 is 'b', but was 'a' in fit"):
        model.predict(AB[["b", "a"]])


def test_numpy_strings_are_names_too():
    X = AB.set_axis(pd.Index([np.str_("a"), np.str_("b")], dtype=object), axis=1)
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert model.predict(AB).tolist() == [0, 1]
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="Column 0 is 'b'"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize(("later", "name"), [(AB[["a"]], "b"), (AB.assign(c=1), "c")])
def test_an_absent_or_extra_column_is_named(later, name):
    with pytest.raises(ValueError, match=f"- {name}\n"):
        DecisionTreeClassifier().fit(AB, [0, 1]).predict(later)


def test_names_on_one_side_only_draw_a_warning():
    model = DecisionTreeClassifier().fit(AB, [0, 1])
    with pytest.warns(UserWarning, match="was fitted with feature names"):
        assert model.predict(AB.to_numpy()).tolist() == [0, 1]
    assert not hasattr(model.fit(AB.to_numpy(), [0, 1]), "feature_names_in_")
    with pytest.warns(UserWarning, match="was fitted without feature names"):
        assert model.predict(AB).tolist() == [0, 1]


def test_text_is_split_by_a_set_of_categories(classifier):
    X = pd.DataFrame({"x": ["a", "b", "c", "d"]})
    model = classifier().fit(X, [0, 1, 0, 1])
    assert model.get_n_leaves() == 2
    assert model.predict(X).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("missing_label", [0, 1])
def test_categories_match_by_value_and_a_new_one_goes_as_missing_does(classifier, missing_label):
    X = pd.DataFrame({"x": pd.Categorical(["a", "b", "c", "d", None], ["d", "a", "c", "b"])})
    model = classifier().fit(X, [0, 1, 0, 1, missing_label])
    later = pa.table({"x": pa.array(["d", "new", "c", None]).dictionary_encode()})
    assert model.predict(later).tolist() == [1, missing_label, 0, missing_label]


def test_categories_do_not_depend_on_max_bins(classifier):
    X = column(*range(255))
    model = classifier(categorical_features=[0], max_bins=2).fit(X, X[:, 0] % 2)
    assert (model.get_n_leaves(), model.score(X, X[:, 0] % 2)) == (2, 1)


def test_a_categorical_column_with_no_value(classifier):
    X = pd.DataFrame({"blank": pd.array([None, None], "string"), "x": [0, 1]})
    assert classifier().fit(X, [0, 1]).predict(X.assign(blank="new")).tolist() == [0, 1]


def test_dates_in_another_unit_give_the_same_predictions(classifier):
    X = pd.DataFrame({"day": np.datetime64("2025-01-01", "s") + np.arange(4)})
    model = classifier().fit(X, [0, 1, 0, 1])
    assert model.predict(X.astype("datetime64[ns]")).tolist() == [0, 1, 0, 1]


def test_integers_that_float64_merges_name_the_column(classifier):
    with pytest.raises(ValueError, match="Column 'id' has distinct numbers"):
        classifier().fit(pd.DataFrame({"id": [2**53, 2**53 + 1]}), [0, 1])


def test_every_library_and_row_order_gives_the_same_tree(pl):
    X, y = customers()
    model = DecisionTreeRegressor().fit(X, y)
    assert np.all(model.feature_importances_ > 0)
    for other in (pl.from_pandas(X), pa.Table.from_pandas(X)):
        assert_same_tree(DecisionTreeRegressor().fit(other[::-1], y[::-1]).tree_, model.tree_)
        assert_array_equal(model.predict(other), model.predict(X))


def test_sparse_input_gives_the_dense_tree_and_predicts_past_the_limit(classifier, monkeypatch):
    X, y = noisy_classes(60)
    X[X < 0] = 0
    monkeypatch.setattr(table, "DENSE_BLOCK_CELLS", 100)
    model = classifier(max_depth=3).fit(sparse.csc_array(X), y)
    assert_same_tree(model.tree_, classifier(max_depth=3).fit(X, y).tree_)
    monkeypatch.setattr(table, "MAX_DENSE_BYTES", 100)
    assert_array_equal(model.predict_proba(sparse.coo_matrix(X)), model.predict_proba(X))


@pytest.mark.parametrize(("name", "floor"), [("adult", 0.83), ("mushroom", 0.99), ("penguins", 0.9)])
def test_a_raw_table_needs_no_encoding(name, floor):
    X, y = load_table(name, rows=8000)
    X, unseen_X, y, unseen_y = train_test_split(X, y, random_state=0)
    assert DecisionTreeClassifier(max_depth=6).fit(X, y).score(unseen_X, unseen_y) > floor


def towns(*counted):
    cells = [town for town, count in counted for _ in range(count)]
    return pd.DataFrame({"town": cells, "unused": "same"})


def test_mostly_unseen_categories_draw_a_warning(classifier):
    model = classifier().fit(towns(("a", 2), ("b", 2)), [0, 0, 1, 1])
    with pytest.warns(
        UnseenCategoryWarning, match=r"'town' .* in 6 of its 10 values.*One is ' b', .* such as 'a'"
    ):
        model.predict(towns((None, 30), ("a", 4), (" b", 6)))
    model.predict(towns(("a", 5), (" b", 5)))
    model.predict(towns((None, 30), (" b", 9)))
    model.predict(towns(("a", 20)).assign(unused="other"))


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_mostly_unseen_codes_in_an_array_draw_a_warning(classifier, backend, request, dtype):
    xp = request.getfixturevalue("cuda") if backend == "cuda" else np
    model = classifier(categorical_features=[0]).fit([[10], [20]], [0, 1])
    with pytest.warns(UserWarning, match=r"Column 0 .* in 9 of its 10 values.*One is 7,"):
        model.predict(xp.asarray(np.array([[10]] + [[7]] * 9, dtype)))


def test_rows_of_no_weight_are_not_taken_for_unseen():
    DecisionTreeClassifier().fit(towns(("a", 1), ("b", 1), ("c", 18)), [0] + [1] * 19, [1, 1] + [0] * 18)


@pytest.mark.parametrize("ensemble", [AdaBoostClassifier, BaggingClassifier])
def test_an_ensemble_passes_no_names_and_the_error_says_so(ensemble):
    with pytest.raises(ValueError, match=r"'a', but X has no column names\. Give positions"):
        ensemble(DecisionTreeClassifier(categorical_features=["a"])).fit(AB, [0, 1])
    assert (
        ensemble(DecisionTreeClassifier(categorical_features=[0]), random_state=0).fit(AB, [0, 1]).estimators_
    )
