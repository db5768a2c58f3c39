"""Real data sets from ../shared/data. A test that needs one skips where it is absent."""

from functools import cache, partial
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"

_read_adult = partial(
    pd.read_csv,
    names=[
        *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
        *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
        *("native-country", "income"),
    ],
    skipinitialspace=True,
    na_values="?",
)


def _read_mushroom(path):
    return pd.read_csv(path, header=None, na_values="?").add_prefix("column")


def _read_flights(path):
    leaks = ["arr_time", "air_time", "dep_time", "dep_delay"]
    return pd.read_parquet(path).drop(columns=leaks).dropna(subset="arr_delay")


# name: (file, reader, target)
_TABLES = {
    "adult": ("adult-train.csv", _read_adult, "income"),
    "bank": ("bank-full.csv", partial(pd.read_csv, sep=";"), "y"),
    "california": ("california_housing.csv", pd.read_csv, "median_house_value"),
    "covertype": ("covertype_100k.parquet", pd.read_parquet, "Cover_Type"),
    "diamonds": ("diamonds.parquet", pd.read_parquet, "price"),
    "flights": ("flights.parquet", _read_flights, "arr_delay"),
    "higgs": ("higgs_7500.parquet", pd.read_parquet, "label"),
    "letter": ("letter.parquet", pd.read_parquet, "lettr"),
    "mushroom": ("agaricus-lepiota.data", _read_mushroom, "column0"),
    "penguins": ("penguins.csv", pd.read_csv, "species"),
    "shuttle": ("shuttle.parquet", pd.read_parquet, "Class"),
    "titanic": ("titanic.csv", pd.read_csv, "Survived"),
}


def shared_file(name: str) -> Path:
    path = FOLDER / name
    if not path.is_file():
        pytest.skip(f"{name} is not in {FOLDER}")
    return path


@cache
def _read(name):
    file, reader, _ = _TABLES[name]
    return reader(shared_file(file))


def load_table(name: str, rows: int | None = None) -> tuple[pd.DataFrame, pd.Series]:
    """The features and target of a data set; with `rows`, a sample that is the same on every call."""
    table = _read(name)
    if rows is not None and rows < len(table):
        table = table.sample(rows, random_state=0)
    table = table.reset_index(drop=True)
    target = table.pop(_TABLES[name][2])
    return table, target
