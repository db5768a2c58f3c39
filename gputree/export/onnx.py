"""The tree as an ONNX graph that computes in float64.

A Loop takes all rows down a level at a time, and the leaves then index tables of labels and
probabilities. ONNX's older tree operators give float32 results and have no category sets.
"""

import json
from numbers import Real
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.exceptions import ExportWarning, warn
from gputree.export.outcomes import predictions, shares
from gputree.export.wording import column_names
from gputree.extras import import_extra
from gputree.model.category_sets import MAX_CATEGORIES
from gputree.model.column import Column
from gputree.model.record import Record
from gputree.model.tree import LEAF

OPSET, ML_OPSET, IR_VERSION = 18, 4, 9
# Protocol Buffers cannot write a message of 2 GiB.
MAX_BYTES = 2**31 - 2**24


class _Graph:
    """Collects operators and constants, and names their results."""

    def __init__(self, name: str) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self._name = name
        self._operators: list[Any] = []
        self._constants: list[Any] = []
        self._bytes = 0

    def tensor(self, values: Any, name: str | None = None) -> Any:
        array = np.asarray(values)
        self._bytes += array.nbytes
        if self._bytes > MAX_BYTES:
            raise ValueError("This tree is too large for an ONNX file, which holds 2 GiB. Prune it first.")
        return self.onnx.numpy_helper.from_array(array, name)

    def constant(self, values: Any) -> str:
        name = f"{self._name}_constant_{len(self._constants)}"
        self._constants.append(self.tensor(values, name))
        return name

    def apply(self, operator: str, *inputs: str, result: str = "", **attributes: Any) -> str:
        result = result or f"{self._name}_{operator}_{len(self._operators)}"
        self._operators.append(self.onnx.helper.make_node(operator, inputs, [result], **attributes))
        return result

    def declare(self, name: str, dtype: Any, shape: list[Any]) -> Any:
        element = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, element, shape)

    def finish(self, inputs: list[Any], outputs: list[Any]) -> Any:
        return self.onnx.helper.make_graph(self._operators, self._name, inputs, outputs, self._constants)


def export_onnx(record: Record) -> Any:
    graph = _Graph("tree")
    tree, helper = record.tree, graph.onnx.helper
    _warn_of_coded_columns(record)
    leaves = _descend(graph, record, _encode_categories(graph, record))
    outputs = []
    for name, table in _result_tables(record).items():
        graph.apply("Gather", graph.constant(table), leaves, result=name)
        outputs.append(graph.declare(name, table.dtype, ["rows", *table.shape[1:]]))
    opsets = [helper.make_opsetid("", OPSET)]
    if _categorical_features(record):
        opsets.append(helper.make_opsetid("ai.onnx.ml", ML_OPSET))
    model = helper.make_model(
        graph.finish([graph.declare("X", np.float64, ["rows", tree.n_features])], outputs),
        opset_imports=opsets,
        ir_version=IR_VERSION,
        producer_name="gputree",
    )
    helper.set_model_props(model, _metadata(record))
    return model


def _result_tables(record: Record) -> dict[str, Array]:
    """Each of the graph's outputs, for every node."""
    outputs = range(record.tree.n_outputs)
    results = np.column_stack([predictions(record, output) for output in outputs])
    if results.dtype.kind not in "biuf":
        results = _label_table(results, [label for labels in record.classes or () for label in labels])
    tables = {
        "prediction" if record.classes is None else "label": results if len(outputs) > 1 else results[:, 0]
    }
    if record.classes is not None:
        for output in outputs:
            tables[f"probabilities_{output}" if len(outputs) > 1 else "probabilities"] = shares(
                record, output
            )
    return tables


def _label_table(results: Array, labels: list[Any]) -> Array:
    """A tensor holds either text or numbers."""
    if all(isinstance(label, str) for label in labels):
        return results.astype(object)
    if all(isinstance(label, Real | np.bool_) for label in labels) and np.array(labels).dtype.kind in "biuf":
        return np.array(results.tolist())
    kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
    raise ValueError(f"ONNX cannot hold class labels of the type {kinds}. Fit on y.astype(str).")


def _by_position(column: Column) -> bool:
    """Whether a matrix of float64 cannot hold the categories themselves."""
    return any(isinstance(value, str) or float(value) != value for value in column.categories)


def _warn_of_coded_columns(record: Record) -> None:
    names = column_names(record)
    coded = [
        names[feature]
        for feature in np.unique(record.tree.feature[record.tree.feature >= 0])
        if _by_position(record.columns[feature]) or record.columns[feature].kind in ("datetime", "duration")
    ]
    if coded:
        warn(
            f"The ONNX model takes numbers only, so convert these columns: {coded}. "
            "Give a text category as its position in the model's 'columns' metadata, "
            "and a date or duration in microseconds (since 1970 UTC).",
            ExportWarning,
        )


def _metadata(record: Record) -> dict[str, str]:
    columns = [
        {"name": name, "kind": column.kind}
        | ({"categories": column.categories} if _by_position(column) else {})
        for name, column in zip(column_names(record), record.columns, strict=True)
    ]
    metadata = {"columns": json.dumps(columns)}
    if record.classes is not None:
        metadata["classes"] = json.dumps(
            [labels.tolist() for labels in record.classes], default=np.generic.item
        )
    return metadata


def _categorical_features(record: Record) -> list[int]:
    used = np.unique(record.tree.feature[record.tree.feature >= 0]).tolist()
    return [feature for feature in used if record.columns[feature].categories]


def _encode_categories(graph: _Graph, record: Record) -> str:
    """The input with category codes in place of categories, and NaN for one that is not known."""
    used = _categorical_features(record)
    if not used:
        return "X"
    tensor = graph.tensor
    parts, order = ["X"], np.arange(record.tree.n_features, dtype=np.int64)
    for feature in used:
        column = record.columns[feature]
        values = column.categories
        positions = np.arange(len(values), dtype=np.float64)
        order[feature] = len(order) + len(parts) - 1
        parts.append(
            graph.apply(
                "LabelEncoder",
                graph.apply("Gather", "X", graph.constant(np.array([feature], np.int64)), axis=1),
                domain="ai.onnx.ml",
                keys_tensor=tensor(positions if _by_position(column) else np.array(values, np.float64)),
                values_tensor=tensor(positions),
                default_tensor=tensor(np.array([np.nan])),
            )
        )
    return graph.apply("Gather", graph.apply("Concat", *parts, axis=1), graph.constant(order), axis=1)


def _descend(graph: _Graph, record: Record, matrix: str) -> str:
    """Each row's leaf."""
    tree, step, types = record.tree, _Graph("level"), graph.onnx.TensorProto
    split = tree.children_left != LEAF

    def at_node(table: Array) -> str:
        return step.apply("GatherElements", graph.constant(table), "node")

    features = step.apply(
        "Unsqueeze", at_node(np.where(split, tree.feature, 0).astype(np.int64)), graph.constant([1])
    )
    value = step.apply("Squeeze", step.apply("GatherElements", matrix, features, axis=1), graph.constant([1]))
    # A leaf is its own left child, and nothing at it goes right.
    threshold = np.where(split & (tree.category_set < 0), tree.threshold, np.inf)
    missing = step.apply("IsNaN", value)
    on_number = split & np.array([column.kind == "number" for column in record.columns])[tree.feature.clip(0)]
    for missing_code in record.notation.missing_codes:
        coded = step.apply("Equal", value, at_node(np.where(on_number, missing_code, np.nan)))
        missing = step.apply("Or", missing, coded)
    right = step.apply(
        "Or",
        step.apply("And", step.apply("Not", missing), step.apply("Greater", value, at_node(threshold))),
        step.apply("And", missing, at_node(split & (tree.missing_go_to_left == 0))),
    )
    if tree.n_category_sets:
        has_code = step.apply("And", at_node(tree.category_set >= 0), step.apply("Not", missing))
        code = step.apply("Cast", step.apply("Where", has_code, value, graph.constant(0.0)), to=types.INT64)
        starts = tree.category_set.astype(np.int64) * MAX_CATEGORIES
        members = starts[tree.category_set >= 0].repeat(tree.sets.sizes) + tree.category_codes
        in_set = step.apply(
            "LabelEncoder",
            step.apply("Add", at_node(starts), code),
            domain="ai.onnx.ml",
            keys_tensor=graph.tensor(members),
            values_tensor=graph.tensor(np.ones_like(members)),
            default_tensor=graph.tensor(np.zeros(1, np.int64)),
        )
        # A set goes the other way than missing values do.
        goes_right = step.apply("Equal", in_set, at_node(tree.missing_go_to_left.astype(np.int64)))
        in_right_set = step.apply("And", has_code, goes_right)
        right = step.apply("Or", right, in_right_set)
    left_child = at_node(np.where(split, tree.children_left, np.arange(tree.node_count)).astype(np.int64))
    step.apply("Add", left_child, step.apply("Cast", right, to=types.INT64), result="next_node")
    moved = step.apply("ReduceMax", step.apply("Sub", "next_node", "node"), keepdims=0)
    step.apply("Greater", moved, graph.constant(0), result="any_moved")
    body = step.finish(
        [
            step.declare("depth", np.int64, []),
            step.declare("going", bool, []),
            step.declare("node", np.int64, ["rows"]),
        ],
        [step.declare("any_moved", bool, []), step.declare("next_node", np.int64, ["rows"])],
    )
    roots = graph.apply("Expand", graph.constant(0), graph.apply("Shape", "X", end=1))
    return graph.apply("Loop", graph.constant(tree.max_depth), graph.constant(True), roots, body=body)
