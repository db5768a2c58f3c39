"""From a table to the matrix that its Column records describe."""

import warnings
from collections.abc import Sequence

import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.columns.field import ColumnError, Field, describe, fits_float32
from gputree.columns.table import Table
from gputree.model.column import Column

_HOLDS = {
    "number": "numbers",
    "boolean": "numbers",
    "datetime": "dates",
    "duration": "durations",
    "category": "text",
}


def encode(table: Table, columns: Sequence[Column]) -> AnyArray:
    """The numbers of a dense table. A matrix in which nothing has to change is returned as it is."""
    if table.matrix is not None:
        return _recode(table, table.matrix, columns)
    matrix = np.empty(table.shape, np.float32, order="F")
    for position, column in enumerate(columns):
        numbers = _numbers(table.fields[position], column, position)
        if matrix.dtype == np.float32 and not fits_float32(numbers):
            done, matrix = matrix[:, :position], np.empty(table.shape, np.float64, order="F")
            matrix[:, :position] = done
            del done
        matrix[:, position] = numbers
    return matrix


def _recode(table: Table, given: AnyArray, columns: Sequence[Column]) -> AnyArray:
    matrix = given
    for position, column in enumerate(columns):
        if column.kind in ("number", "boolean"):
            continue
        field = table.field(position)
        codes = _numbers(field, column, position)
        if np.array_equal(codes, field.values, equal_nan=True):
            continue
        if matrix is given:
            matrix = given.astype(np.result_type(given.dtype, np.float32))
        matrix[:, position] = table.xp.asarray(codes)
    return matrix


def _numbers(field: Field, column: Column, position: int) -> Array:
    expected = _HOLDS[column.kind]
    if column.categories and not isinstance(column.categories[0], str):
        expected = "numbers"
    never_seen = column.kind == "category" and not column.categories
    if never_seen or _HOLDS[field.kind] != expected:
        if never_seen or not field.present.any():
            return np.full(len(field.values), np.nan, np.float32)
        raise ColumnError(
            f"{describe(column.name, position)} holds {_HOLDS[field.kind]}, but it held {expected} in fit."
        )
    if column.kind == "category":
        return _codes(field, column)
    if (field.time_zone is None) != (column.time_zone is None):
        warnings.warn(
            f"{describe(column.name, position)} has a time zone either now or in fit, but not both times. "
            "The dates without one are taken as UTC.",
            stacklevel=2,
        )
    return field.numbers()


def _codes(field: Field, column: Column) -> Array:
    labels, positions = field.factors
    # A missing row has position -1, which finds the last entry.
    return np.array([*(column.codes.get(label, np.nan) for label in labels), np.nan], np.float32)[positions]
