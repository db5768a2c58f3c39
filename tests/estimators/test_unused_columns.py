"""A model keeps nothing of a column that no split uses, and does not read it."""

import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gputree
import gputree.dask
from gputree.columns import frames
from gputree.storage import to_content, write_record
from tests.cli.tables import write_columns
from tests.dask.clusters import start_cluster

pytestmark = pytest.mark.filterwarnings("error::gputree.exceptions.GputreeWarning")
AGE = np.arange(1000) % 80
X = pd.DataFrame({"email": [f"user{k}@example.invalid" for k in range(1000)], "age": AGE})
y = AGE > 40
# Here the full tree needs the addresses, for a few rows that pruning gives up.
FEW = X.assign(email=np.tile(X.email[:100], 10))
NOISY = y ^ (np.arange(1000) == 3)


def on_dask():
    with start_cluster("numpy"):
        rows = dd.from_pandas(X.assign(y=y), npartitions=2)
        return gputree.dask.DecisionTreeClassifier().fit(rows[["email", "age"]], rows.y)


def pruned_afterwards():
    full = gputree.DecisionTreeClassifier().fit(FEW, NOISY)
    pruned = full.prune(0.05)
    assert b"@example" in pickle.dumps(full)
    return pruned


MODELS = {
    "plain": lambda: gputree.DecisionTreeClassifier().fit(X, y),
    "ordered": lambda: gputree.DecisionTreeRegressor().fit(
        X.astype({"email": pd.CategoricalDtype(ordered=True)}), y
    ),
    "ccp_alpha": lambda: gputree.DecisionTreeClassifier(ccp_alpha=0.05).fit(FEW, NOISY),
    "prune": pruned_afterwards,
    "cv": lambda: gputree.DecisionTreeClassifierCV().fit(FEW, NOISY),
    "dask": on_dask,
}


@pytest.mark.parametrize("name", MODELS)
def test_no_address_is_in_any_file(name, tmp_path):
    model = MODELS[name]()
    model.save(tmp_path / "model")
    texts = (gputree.export_html, gputree.export_sql, gputree.export_text, gputree.export_graphviz)
    files = [export(model).encode() for export in texts]
    files += [(tmp_path / "model").read_bytes(), pickle.dumps(model), repr(vars(model)).encode()]
    files.append(gputree.export_onnx(model).SerializeToString())
    assert [b"example" in content for content in files] == [False] * len(files)
    np.testing.assert_array_equal(gputree.load(tmp_path / "model").predict(X), y)


def test_a_stored_model_that_has_the_addresses_sheds_them(tmp_path):
    model = MODELS["plain"]()
    record = model._record()
    stored = replace(
        record, columns=(replace(record.columns[0], categories=tuple(X.email)), record.columns[1])
    )
    write_record(stored, tmp_path / "model")
    unpickled = gputree.DecisionTreeClassifier()
    unpickled.__setstate__(model.__getstate__() | {"_fitted": to_content(stored)})
    for loaded in (gputree.load(tmp_path / "model"), unpickled):
        assert b"example" not in pickle.dumps(loaded)


@pytest.mark.parametrize("in_fit", ["text", 1.5, None, True, pd.Timestamp("2024-01-01", tz="UTC")])
@pytest.mark.parametrize("later", [["a", "b"], [1, 2], [[1], {"a": 2}], ["a", 1], pd.to_datetime([0, 1])])
def test_it_may_hold_anything(in_fit, later):
    model = gputree.DecisionTreeClassifier().fit(pd.DataFrame({"other": [in_fit] * 2, "x": [0, 1]}), [0, 1])
    new = pd.DataFrame({"other": later, "x": [0, 1]})
    assert model.predict(new).tolist() == [0, 1]
    assert model.explain(new.iloc[1]).prediction == model.explain(new[1:]).prediction == 1
    assert model.predict(pd.DataFrame(np.eye(2, dtype="f4"), columns=["other", "x"])).tolist() == [0, 1]


def test_it_is_not_read_and_costs_no_copy(monkeypatch):
    model, read = MODELS["plain"](), []
    field = frames._series_field
    monkeypatch.setattr(
        frames, "_series_field", lambda series, name: read.append(name) or field(series, name)
    )
    np.testing.assert_array_equal(model.predict(pa.Table.from_pandas(X)), y)
    assert read == ["Column 'age'"]
    matrix = np.column_stack([np.arange(1000) % 3, AGE])
    coded = gputree.DecisionTreeClassifier(categorical_features=[0]).fit(matrix, y)
    monkeypatch.setattr("gputree.estimators.base.find_leaves", lambda tree, rows, _: read.append(rows) or [0])
    coded.apply(matrix)
    assert read[-1] is matrix


def test_the_command(command):
    write_columns(email=FEW.email, price=np.ones(1000), age=AGE, y=y)
    command.fit("t.csv")
    shown = command.ok("show m").out
    assert "example" not in shown and "no split uses it" in shown
    new = write_columns("new.csv", email=["new", "new"], price=["tbd", "?!"], age=[1, 70])
    result = command.ok("predict m", new)
    assert (result.predictions, result.err) == (["False", "True"], "")
