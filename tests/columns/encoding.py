"""The steps from input to matrix, as a fit and a prediction take them."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gputree.columns.encode import encode
from gputree.columns.profile import categorical_mask, make_columns, profile_table
from gputree.columns.table import read_table

# Each makes its library's table from an Arrow table.
LIBRARIES = {
    "arrow": lambda table: table,
    "arrow-chunked": lambda table: pa.concat_tables([table.slice(0, 1), table.slice(1)]),
    "arrow-batch": lambda table: table.to_batches()[0],
    "pandas": lambda table: table.to_pandas(),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def profiled(X, categorical_features="from_dtype", weights=None):
    table = read_table(X).dense()
    return profile_table(table, categorical_mask(table, categorical_features), weights)


def learn(X, categorical_features="from_dtype", weights=None):
    columns = make_columns(profiled(X, categorical_features, weights))
    return columns, encoded(X, columns)


def encoded(X, columns):
    return encode(read_table(X).dense(), columns)
