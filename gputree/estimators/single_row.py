"""One row, in any of the forms that a person has at hand."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from gputree.backends import is_device_array, to_host
from gputree.model.column import Column


def as_one_row_table(row: Any, columns: Sequence[Column]) -> Any:
    """A mapping, a pandas row or a flat sequence as an array of one row. None if it is a table already."""
    if hasattr(row, "columns") or len(getattr(row, "shape", ())) > 1 or _is_nested(row):
        return None
    if hasattr(row, "keys") and columns[0].name is not None:
        absent = [column.name for column in columns if column.name not in row]
        if absent:
            raise ValueError(f"The row has no value for {absent}. Give None for one that is missing.")
        cells = [row[column.name] for column in columns]
    elif isinstance(row, dict):
        raise ValueError("The model was fitted without column names, so give the row as a list.")
    else:
        cells = list(to_host(row) if is_device_array(row) else row)
    if len(cells) != len(columns):
        raise ValueError(f"The row has {len(cells)} values, but the model has {len(columns)} columns.")
    return np.fromiter(map(_cell, cells, columns), object, len(cells)).reshape(1, -1)


def _is_nested(row: Any) -> bool:
    return isinstance(row, list | tuple) and any(isinstance(cell, list | tuple | np.ndarray) for cell in row)


def _cell(value: Any, column: Column) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value + np.timedelta64(0, "s")  # Arrow takes no coarser unit
    # Categories such as pandas' intervals are known by their text.
    of_text = column.categories and isinstance(column.categories[0], str)
    return str(value) if of_text and value is not None and not isinstance(value, Real) else value
