"""From y to what the builder takes: class numbers or float64 targets, on the side where y lies."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends import array_module, as_float64, to_host
from gputree.estimators.inputs import as_bounded_floats, beside, missing_values_error, read_rows

# Integer labels this close together are numbered through a table, with no sort.
_TABLE_SPAN = 2**16
_TABLE_MAGNITUDE = 2**30
_FEWEST_ROWS_TO_DOUBT_CLASSES = 21


def read_targets(y: Any, n_rows: int) -> AnyArray:
    """y as [rows, outputs]."""
    if y is None:
        raise ValueError("A decision tree requires y to be passed, but the target y is None.")
    targets = read_rows(y, "y", n_rows)
    if targets.ndim > 2 or 0 in targets.shape[1:]:
        raise ValueError(f"y must have the shape (rows,) or (rows, outputs), not {targets.shape}.")
    return targets.reshape(n_rows, 1) if targets.ndim == 1 else targets


def regression_targets(y: AnyArray, criterion: str) -> AnyArray:
    targets, low, _ = as_bounded_floats(y, "y")
    if criterion == "poisson" and low < 0:
        raise ValueError("Some value(s) of y are negative, which Poisson regression does not allow.")
    return targets


def positive_outputs(targets: AnyArray, weights: AnyArray | None) -> Array:
    """For each output, whether a row that counts has a target above zero."""
    found = np.zeros(targets.shape[1], bool)
    for output in range(len(found)):
        positive = targets[:, output] > 0
        if weights is not None:
            positive, counted = beside(positive, weights > 0)
            positive = positive & counted
        found[output] = positive.any().item()
    return found


def check_poisson_sums(positive: Array) -> None:
    if not positive.all():
        raise ValueError("Sum of y is not positive in every output, and for Poisson regression it must be.")


def encode_labels(y: AnyArray) -> tuple[tuple[Array, ...], AnyArray]:
    """The sorted labels of each output, on the host, and int32 class numbers [rows, outputs]."""
    outputs = [_encode_output(y[:, output]) for output in range(y.shape[1])]
    classes = tuple(labels for labels, _ in outputs)
    if len(outputs) == 1:
        return classes, outputs[0][1].reshape(len(y), 1)
    numbers = array_module(y).empty(y.shape, np.int32)
    for output, (_, column) in enumerate(outputs):
        numbers[:, output] = column
    return classes, numbers


def warn_of_many_classes(classes: Sequence[Array], n_rows: int) -> None:
    most = max(len(labels) for labels in classes)
    if n_rows >= _FEWEST_ROWS_TO_DOUBT_CLASSES and 2 * most > n_rows + 1:
        warnings.warn(
            f"y has {most:,} classes in {n_rows:,} rows. If it is a quantity, use DecisionTreeRegressor.",
            stacklevel=2,
        )


def _encode_output(labels: AnyArray) -> tuple[Array, AnyArray]:
    if labels.dtype.kind in "OT":
        return _encode_objects(labels.tolist())
    xp = array_module(labels)
    if labels.dtype.kind in "mM" and np.isnat(labels).any():
        raise missing_values_error("y")
    if labels.dtype.kind in "biuf":
        low, high = labels.min().item(), labels.max().item()
        if labels.dtype.kind == "f":
            _check_whole(labels, low, high)
        if high - low < _TABLE_SPAN and max(-low, high) < _TABLE_MAGNITUDE:
            return _encode_small_integers(labels, int(low), int(high))
    classes = xp.unique(labels)
    return to_host(classes), xp.searchsorted(classes, labels).astype(np.int32)


def _check_whole(labels: AnyArray, low: float, high: float) -> None:
    if np.isnan(low) or np.isnan(high):
        raise missing_values_error("y")
    if np.isinf(low) or np.isinf(high):
        raise ValueError("Input y contains infinity, which is no class label.")
    if labels.dtype == np.float32:
        labels = as_float64(labels)  # a GPU takes a subnormal float32 for the whole number 0
    if (array_module(labels).floor(labels) != labels).any().item():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions: use DecisionTreeRegressor for a quantity, "
            "or make the labels text."
        )


def _encode_small_integers(labels: AnyArray, low: int, high: int) -> tuple[Array, AnyArray]:
    xp = array_module(labels)
    offsets = labels.astype(np.int32, copy=False)
    if low:
        offsets = offsets - low
    occurs = np.ones(high - low + 1, bool)
    if len(occurs) > 2:
        marks = xp.zeros(len(occurs), bool)
        marks[offsets] = True
        occurs = to_host(marks)
    classes = (np.flatnonzero(occurs) + low).astype(labels.dtype)
    if occurs.all():
        return classes, offsets
    return classes, xp.asarray(np.cumsum(occurs, dtype=np.int32) - 1)[offsets]


def _encode_objects(labels: list[Any]) -> tuple[Array, Array]:
    try:
        distinct = set(labels)
        if any(label is None or label != label for label in distinct):
            raise missing_values_error("y")
        ordered = sorted(distinct)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: y must hold labels of one kind, with none missing ({error})."
        ) from None
    classes = np.fromiter(ordered, object, len(ordered))
    # scikit-learn's metrics take numbers only in a numeric array.
    if isinstance(ordered[0], int | float | np.number | np.bool_):
        numeric = np.array(ordered)
        if numeric.dtype.kind == "f":
            _check_whole(numeric, numeric[0], numeric[-1])
        if numeric.tolist() == ordered:
            classes = numeric
    number = {label: position for position, label in enumerate(ordered)}
    return classes, np.fromiter(map(number.__getitem__, labels), np.int32, len(labels))
