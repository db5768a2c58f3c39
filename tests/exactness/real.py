"""Real data sets as tasks."""

import numpy as np
import pandas as pd

from tests.data import load_table
from tests.reference.task import Task

# name, criterion
REAL_TASKS = [
    ("covertype", "gini"),
    ("higgs", "entropy"),
    ("letter", "entropy"),
    ("shuttle", "gini"),
    ("california", "squared_error"),
    ("diamonds", "poisson"),
    ("flights", "squared_error"),
    ("adult", "gini"),
    ("mushroom", "entropy"),
    ("bank", "gini"),
]


def _numbers(column):
    if pd.api.types.is_string_dtype(column):
        codes = pd.Index(column.value_counts().index[:255]).get_indexer(column)
        return np.where(codes < 0, np.nan, codes)
    return column.to_numpy() if pd.api.types.is_numeric_dtype(column) else column.astype("int64").to_numpy()


def real_task(name, criterion, rows=None, **parameters):
    """Strings are categories; all but the 255 commonest of a column count as missing."""
    table, target = load_table(name, rows)
    X = np.column_stack([_numbers(table[label]) for label in table])
    categorical = tuple(i for i, label in enumerate(table) if pd.api.types.is_string_dtype(table[label]))
    task = Task(X, target.to_numpy()[:, None], criterion, categorical=categorical, **parameters)
    return task.but(y=pd.factorize(target)[0][:, None] if task.classifies else task.y.astype(np.float64))
