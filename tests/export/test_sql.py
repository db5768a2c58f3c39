import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gputree import export_sql
from gputree.export.sql import literal
from tests.export.models import EVERY_KIND, balanced, classifier, fitted

engines = pytest.mark.parametrize("engine", ["sqlite", "duckdb"])


def run(engine, query, table):
    if engine == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            table.to_sql("t", database, index=False)
            return database.execute(query).fetchall()
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("t", table)
        return database.execute(query).fetchall()


def evaluate(engine, expression, table):
    return [value for (value,) in run(engine, f"SELECT {expression} FROM t", table)]


@engines
@pytest.mark.parametrize("name", EVERY_KIND)
def test_agrees_with_predict(engine, name):
    model, table = fitted(name)
    for output, expected in enumerate(model.predict(table).reshape(len(table), -1).T):
        assert evaluate(engine, export_sql(model, output=output), table) == expected.tolist()


@pytest.mark.parametrize("name", ["mixed", "edges", "missing row", "is missing"])
def test_nan_is_missing_as_null_is(name):
    model, table = fitted(name)
    arrow = pa.table({c: pa.array(table[c], from_pandas=table[c].dtype.kind != "f") for c in table})
    assert evaluate("duckdb", export_sql(model), arrow) == model.predict(table).tolist()


@pytest.mark.parametrize("name", ["mixed", "missing row", "is missing"])
@pytest.mark.parametrize(("declared", "gap"), [("TEXT", ""), ("REAL", ""), ("", ""), ("TEXT", "NA")])
def test_gaps_of_a_csv_import_are_missing_in_sqlite(name, declared, gap):
    model, table = fitted(name)
    # Zeros too: they are what SQLite casts a gap to.
    table = pd.concat([table, table.assign(**{table.columns[0]: 0.0})], ignore_index=True)
    cells = table.astype({c: float for c in table if table[c].dtype.kind in "bf"}).astype(object).map(str)
    for column in table:
        cells.loc[table[column].isna(), column] = "" if table[column].dtype.kind == "M" else gap
    with closing(sqlite3.connect(":memory:")) as database:
        cells.to_sql("t", database, index=False, dtype=dict.fromkeys(table, declared) | {"grade": "TEXT"})
        found = [value for (value,) in database.execute(f"SELECT {export_sql(model)} FROM t")]
    assert found == model.predict(table).tolist()


@engines
def test_the_form_for_large_trees_agrees_too(engine, monkeypatch):
    monkeypatch.setattr("gputree.export.sql.MAX_PLAIN_LEAVES", 0)
    model, table = fitted("mixed")
    expression = export_sql(model)
    assert "COALESCE" in expression
    assert evaluate(engine, expression, table) == model.predict(table).tolist()


@engines
def test_booleans_numbers_and_dates_that_a_table_holds_as_text(engine):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "paid": rng.choice(["True", "false", None], 100),
            "price": rng.choice(["9.50", "10.25", "100", None], 100),
            "day": rng.choice(["2024-01-09", "2024-01-10", "2024-01-12", None], 100),
        }
    )
    model = classifier(table, rng.integers(0, 3, 100))
    assert evaluate(engine, export_sql(model), table) == model.predict(table).tolist()


@engines
def test_probabilities(engine):
    table = fitted("iris")[1]
    model = classifier(table, np.arange(150) % 3, max_depth=3)
    expression = export_sql(model, probability_of=0, table="t")
    assert evaluate(engine, expression, table) == model.predict_proba(table)[:, 0].tolist()


@engines
def test_depth_25(engine):
    table = pd.DataFrame({"x": np.arange(26)})
    model = classifier(table, table["x"] % 2)
    assert model.get_depth() == 25
    assert evaluate(engine, export_sql(model), table) == [0, 1] * 13


@pytest.mark.parametrize(("engine", "depth"), [("sqlite", 16), ("duckdb", 10)])
def test_a_complete_tree_fits_inside_a_subquery(engine, depth):
    table = pd.DataFrame({"feature_0": np.arange(0.0, 2**depth, 7)})
    query = f"SELECT * FROM (SELECT ({export_sql(balanced(depth))}) AS prediction FROM t)"
    assert [value for (value,) in run(engine, query, table)] == table["feature_0"].tolist()


@engines
def test_float_literals_read_back_exactly(engine):
    rng = np.random.default_rng(0)
    values = [
        *(rng.normal(size=6000) * 10.0 ** rng.integers(-20, 20, 6000)).tolist(),
        np.inf,
        -np.inf,
        5e-324,
    ]
    values += (rng.normal(size=200) * 10.0 ** rng.integers(-322, 307, 200)).tolist()
    query = "VALUES " + ", ".join(f"({literal(value)})" for value in values)
    assert [value for (value,) in run(engine, query, pd.DataFrame({"x": [0]}))] == values


@engines
def test_a_threshold_between_two_float32_values(engine):
    x = np.float32(1) + np.arange(8, dtype=np.float32) * np.finfo(np.float32).eps
    table = pd.DataFrame({"x": x})
    assert evaluate(engine, export_sql(classifier(table, range(8))), table) == list(range(8))


@engines
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_dates_a_microsecond_apart(engine, zone):
    starts = pd.to_datetime(["1969-12-31 23:59:59.999998", "2025-10-26 00:59:59.999998"], utc=True)
    moments = pd.Series(
        [*(start + pd.Timedelta(microseconds=n) for start in starts for n in range(4)), pd.NaT]
    )
    table = pd.DataFrame({"at": moments.dt.tz_convert(zone)})
    expression = export_sql(classifier(table, range(9)), dialect=engine if zone else None)
    assert evaluate(engine, expression, table) == list(range(9))


def test_dates_in_nanoseconds():
    table = pd.DataFrame({"at": pd.Timestamp("2025-01-01") + pd.to_timedelta(range(0, 3000, 20), "ns")})
    model = classifier(table[::50], range(3))
    assert evaluate("duckdb", export_sql(model), table) == model.predict(table).tolist()


def test_durations():
    table = pd.DataFrame({"wait": pd.to_timedelta([-5, 0, 1, 10**12], "us")})
    model = classifier(table, range(4))
    with pytest.raises(ValueError, match=r'"wait" holds durations.*dialect'):
        export_sql(model)
    assert evaluate("duckdb", export_sql(model, dialect="duckdb"), table) == [0, 1, 2, 3]
    with pytest.warns(UserWarning, match="must hold microseconds"):
        expression = export_sql(model, dialect="sqlite")
    assert evaluate("sqlite", expression, pd.DataFrame({"wait": [-5, 0, 1, 10**12]})) == [0, 1, 2, 3]


@engines
def test_a_column_named_true(engine):
    table = pd.DataFrame({"true": [5, 6]})
    assert evaluate(engine, export_sql(classifier(table, [True, False])), table) == [True, False]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("outputs", {}, "choose an output from 0 to 1"),
        ("iris", {"output": 1}, "choose an output"),
        ("iris", {"dialect": "oracle"}, "dialect must be"),
        ("iris", {"probability_of": "rose"}, "'rose' is not one of the model's classes"),
        ("iris", {"feature_names": list("abcC")}, "SQL ignores case"),
        ("is missing", {"feature_names": ["a\0"]}, "NUL"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        export_sql(fitted(name)[0], **arguments)
