"""X and the row weights, checked where they lie: on the host or on the device."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from gputree.arrays import AnyArray
from gputree.backends import array_module, as_device_array, as_float64, is_device_array, to_host, within_reach
from gputree.columns.profile import categorical_mask, make_columns, profile_table
from gputree.columns.table import Table, as_array, matrix_table, read_table
from gputree.model.column import Column
from gputree.problem import MAX_MAGNITUDE, MAX_ROWS


def read_input(X: Any) -> Table:
    if is_device_array(X):
        X = as_device_array(X)
        return matrix_table(X, array_module(X), to_host)
    return read_table(X)


def check_row_limit(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and the limit is {MAX_ROWS:,}.")


def learn_columns(table: Table, categorical_features: Any, weights: AnyArray | None) -> tuple[Column, ...]:
    categorical = categorical_mask(table, categorical_features)
    counted = to_host(weights) if weights is not None and categorical.any() else None
    return make_columns(profile_table(table, categorical, counted))


def check_same_columns(model: Any, table: Table, columns: Sequence[Column]) -> None:
    fitted = None if columns[0].name is None else tuple(column.name for column in columns)
    if table.names == fitted and table.shape[1] == len(columns):
        return
    pairs = enumerate(zip(table.names or (), fitted or (), strict=False))
    misplaced = [
        f"Column {at} is {now!r}, but was {then!r} in fit." for at, (now, then) in pairs if now != then
    ]
    try:
        validate_data(model, table.native, reset=False, skip_check_array=True)
    except ValueError as error:
        raise ValueError("".join([str(error), *misplaced[:1]])) from None
    if misplaced:  # scikit-learn does not take NumPy's strings for names
        raise ValueError(misplaced[0])


def read_rows(values: Any, argument: str, n_rows: int) -> AnyArray:
    """An array with an entry for each row of X, and with none that its library marks as missing."""
    if sparse.issparse(values):
        raise TypeError(f"{argument} is sparse, but dense data is required. Use {argument}.toarray().")
    if is_device_array(values):
        array = within_reach(values)
    else:
        if _has_marked_gaps(values):
            raise missing_values_error(argument)
        array = np.asarray(as_array(values, argument))
    if array.ndim == 0:
        raise ValueError(f"{argument} must have an entry for each row of X, but it is {values!r}.")
    check_same_length(n_rows, len(array), argument)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must not hold complex numbers.")
    return array


def check_same_length(n_rows: int, length: int, argument: str) -> None:
    if length != n_rows:
        raise ValueError(f"X has {n_rows} rows but {argument} has {length}: their lengths must match.")


def missing_values_error(argument: str) -> ValueError:
    return ValueError(
        f"Input {argument} contains NaN or another missing value. Drop those rows, or fill them."
    )


def as_bounded_floats(values: AnyArray, argument: str) -> tuple[AnyArray, float, float]:
    """The values in float64, their least and their greatest."""
    if values.dtype.kind in "mM":
        raise ValueError(f"{argument} must hold numbers, not dates or durations.")
    try:
        floats = as_float64(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{argument} must hold numbers: {error}") from error
    low, high = floats.min().item(), floats.max().item()
    if np.isnan(low) or np.isnan(high):
        raise missing_values_error(argument)
    if max(-low, high) > MAX_MAGNITUDE:
        raise ValueError(
            f"Input {argument} contains infinity or a value too large: the limit is {MAX_MAGNITUDE:g}."
        )
    return floats, low, high


def read_weights(sample_weight: Any, n_rows: int, may_all_be_zero: bool = False) -> AnyArray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight, np.float64)
    weights = read_rows(sample_weight, "sample_weight", n_rows)
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, but their shape is {weights.shape}.")
    return checked_weights(weights, "sample_weight", may_all_be_zero)


def checked_weights(weights: AnyArray, argument: str, may_all_be_zero: bool = False) -> AnyArray:
    weights, low, high = as_bounded_floats(weights, argument)
    if low < 0:
        raise ValueError(f"{argument} must not be negative, but it holds {low}.")
    if high == 0 and not may_all_be_zero:
        raise no_weight_error(argument)
    return weights


def no_weight_error(argument: str) -> ValueError:
    return ValueError(f"{argument} is zero for every row: at least one weight must be above zero.")


def beside(array: AnyArray, other: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Both arrays in one place: on the device, if either is there."""
    xp = array_module(array if is_device_array(array) else other)
    return xp.asarray(array), xp.asarray(other)


def _has_marked_gaps(values: Any) -> bool:
    if isinstance(values, np.ndarray | list | tuple):
        return bool(np.ma.is_masked(values))
    from gputree.columns.frames import has_nulls

    return has_nulls(values)
