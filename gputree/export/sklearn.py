"""A numeric tree as a fitted scikit-learn estimator, for tools that accept nothing else."""

import math
import warnings
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gputree.arrays import Array
from gputree.export.wording import column_names, counted, exact_number
from gputree.model.record import Record
from gputree.model.tree import LEAF, Tree

# scikit-learn's names for our arrays in its node records.
NODE_FIELDS = {
    "left_child": "children_left",
    "right_child": "children_right",
    "feature": "feature",
    "impurity": "impurity",
    "n_node_samples": "n_node_samples",
    "weighted_n_node_samples": "weighted_n_node_samples",
    "missing_go_to_left": "missing_go_to_left",
}
# The midpoint of two float32 values has a bit more than they do, and one for each binade between them.
MIDPOINT_BITS = 16
# How far the midpoint of two decimals may lie from its own decimal; most where their signs differ.
DECIMAL_ULPS = 64


def to_sklearn(record: Record) -> Any:
    names = column_names(record)
    others = [
        name for name, c in zip(names, record.columns, strict=True) if c.kind not in ("number", "boolean")
    ]
    if others:
        raise ValueError(
            f"scikit-learn's trees take numbers only, and these columns hold something else: {others}"
        )
    _warn_of_fine_thresholds(record.tree, names)
    model = _fit_stump(record)
    # As unpickling does. The state must go into a new tree: one that has nodes does not make room for more.
    tree_type, arguments, stump = model.tree_.__reduce__()
    model.tree_ = tree_type(*arguments)
    model.tree_.__setstate__(_state(record.tree, stump))
    model.set_params(max_depth=None, criterion=record.criterion)
    shared = model.get_params().keys() & record.parameters.keys()
    model.set_params(**{name: record.parameters[name] for name in shared})
    if model.splitter == "hist":
        model.splitter = "best"
    model.max_features_ = record.attributes.get("max_features_", model.max_features_)
    if all(column.name is not None for column in record.columns):
        model.feature_names_in_ = np.array(names, object)
    return model


def _fit_stump(record: Record) -> Any:
    """One split with our columns and classes, so that scikit-learn lays out its own private state."""
    tree = record.tree
    rows = np.arange(2 * max(2, tree.max_n_classes)) // 2
    X = np.zeros((len(rows), tree.n_features), np.float32)
    X[:, 0] = rows
    if record.classes is None:
        return DecisionTreeRegressor(max_depth=1).fit(X, np.column_stack([rows] * tree.n_outputs))
    y = np.column_stack([rows % count for count in tree.n_classes])
    model = DecisionTreeClassifier(max_depth=1).fit(X, y)
    classes = [labels.copy() for labels in record.classes]
    model.classes_ = classes if tree.n_outputs > 1 else classes[0]
    return model


def _state(tree: Tree, stump: dict[str, Any]) -> dict[str, Any]:
    # Fields that we do not know keep what they hold in the stump's split, or in its leaf.
    nodes = stump["nodes"][np.where(tree.children_left == LEAF, -1, 0)]
    for field, name in NODE_FIELDS.items():
        nodes[field] = getattr(tree, name)
    nodes["threshold"] = _float32_thresholds(tree.threshold)
    return stump | {
        "nodes": nodes,
        "values": np.ascontiguousarray(tree.value),
        "node_count": tree.node_count,
        "max_depth": tree.max_depth,
    }


def _float32_thresholds(thresholds: Array) -> Array:
    """scikit-learn rounds 4.9 to 4.9000001 before comparing. A cut at 4.9 moves, to keep that row's side."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = thresholds.astype(np.float32)
        decimal = rounded.astype(str).astype(np.float64)
        on_decimal = np.abs(decimal - thresholds) <= DECIMAL_ULPS * np.spacing(np.abs(thresholds))
    goes_left = decimal <= thresholds
    moved = np.where(goes_left, rounded, np.nextafter(rounded.astype(np.float64), -np.inf))
    return np.where(on_decimal & (goes_left != (rounded <= thresholds)), moved, thresholds)


def _warn_of_fine_thresholds(tree: Tree, names: list[str]) -> None:
    found = []
    finite = np.isfinite(tree.threshold)
    for feature in np.unique(tree.feature[tree.feature >= 0]):
        cuts = np.unique(tree.threshold[(tree.feature == feature) & finite]).tolist()
        cut = next(filter(_is_too_fine, cuts), None)
        if cut is not None:
            found.append(f"{names[feature]} at {exact_number(cut)}")
    if found:
        listed = ", ".join(found[:3]) + (
            f" and {counted(len(found) - 3, 'more column')}" if found[3:] else ""
        )
        warnings.warn(
            f"scikit-learn rounds its input to float32, which cannot hold the cuts of {listed}. "
            "Rows on or next to such a cut may get other predictions.",
            stacklevel=4,
        )


def _is_too_fine(cut: float) -> bool:
    """Whether float32 may move a value across the cut. The tree keeps no values, so its digits must tell."""
    if cut == 0:
        return False
    step = 2.0 ** max(math.frexp(cut)[1] - 24, -149)
    if step > 1:
        return True
    if (cut / step * 2**MIDPOINT_BITS).is_integer():
        return False  # a midpoint of float32 values
    short = Decimal(f"{cut:.12g}").normalize()
    if abs(float(short) - cut) <= DECIMAL_ULPS * math.ulp(cut):
        # A midpoint of decimals: they lie at least a last digit away, or five if it ends in 5.
        _, digits, exponent = short.as_tuple()
        return 10.0 ** int(exponent) * (5 if digits[-1] == 5 else 1) <= step / 2
    return True
