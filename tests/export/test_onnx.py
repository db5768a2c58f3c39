import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from gputree import export_onnx
from tests.export.models import EVERY_KIND, classifier, fitted


def run(proto, matrix):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, {"X": matrix})


def to_matrix(proto, table):
    """Convert a table with nothing but the model's metadata."""
    columns = []
    for column in json.loads({entry.key: entry.value for entry in proto.metadata_props}["columns"]):
        values = table[column["name"]]
        if "categories" in column:
            values = values.map({value: position for position, value in enumerate(column["categories"])})
        elif column["kind"] == "datetime":
            values = (values - pd.Timestamp(0)) / pd.Timedelta(microseconds=1)
        columns.append(values.astype(float))
    return np.column_stack(columns)


@pytest.mark.filterwarnings("ignore:The ONNX model takes numbers only")
@pytest.mark.parametrize("name", EVERY_KIND)
def test_agrees_with_predict(name):
    model, table = fitted(name)
    proto = export_onnx(model)
    prediction, *probabilities = run(proto, to_matrix(proto, table))
    assert prediction.tolist() == model.predict(table).tolist()
    expected = model.predict_proba(table) if hasattr(model, "classes_") else []
    for ours, theirs in zip(
        probabilities, expected if isinstance(expected, list) else [expected], strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.filterwarnings("error")
def test_numeric_categories_are_given_as_themselves():
    model = classifier([30, 0, 2.5, -1, 30], [0, 1, 0, 1, 0], categorical_features=[0])
    X = np.array([[30, 0, -0.0, 2.5, -1, 1, 2, 300, np.nan]]).T
    assert run(export_onnx(model), X)[0].tolist() == model.predict(X).tolist() == [0, 1, 1, 0, 1, 0, 0, 0, 0]


def test_columns_that_need_converting_are_named():
    with pytest.warns(UserWarning, match=r"convert these columns: \['colour', 'signup'\]"):
        export_onnx(fitted("mixed")[0])


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32, bool])
def test_labels_keep_their_type(dtype):
    y = np.array([1, 0], dtype)
    np.testing.assert_array_equal(
        run(export_onnx(classifier([0, 1], y)), np.array([[0.0], [1]]))[0], y, strict=True
    )


def test_no_rows():
    label, probabilities = run(export_onnx(fitted("iris")[0]), np.zeros((0, 4)))
    assert (label.shape, probabilities.shape) == ((0,), (0, 3))
