"""The tree as one SQL expression, for SQLite and DuckDB.

Nesting one CASE a level overflows SQLite's parser near depth 15. Here each split's simpler side becomes
a WHEN and the other side goes on in the same CASE, so nesting follows the tree's Strahler number, which
is at most log2(leaves), and not its depth. The text stays linear in the nodes.
"""

import math
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.exceptions import ExportWarning, warn
from gputree.export.conditions import Codes, Condition, split_conditions
from gputree.export.outcomes import plain_values, predictions, shares
from gputree.export.wording import EPOCH, column_names
from gputree.model.record import Record
from gputree.model.tree import LEAF, Tree

DIALECTS = ("sqlite", "duckdb")
# A CASE takes up to 6 of the 100 places on SQLite's parser stack; this leaves room for the query around it.
MAX_NESTING = 8
# SQLite checks each constant operand against all earlier ones: 1.4 s at 16,384 leaves.
# Above this size a threshold is wrapped so as not to count as constant, which takes 0.1 s there.
MAX_PLAIN_LEAVES = 10_000


def export_sql(
    record: Record, *, dialect: str | None, table: str | None, output: int | None, probability_of: Any
) -> str:
    if dialect not in (None, *DIALECTS):
        raise ValueError(f"dialect must be 'sqlite', 'duckdb' or None, not {dialect!r}")
    tree = record.tree
    results = plain_values(_results(record, output, probability_of))
    tests = _Tests(record, dialect, table)
    if tree.node_count == 1:
        return literal(results[0])
    orders = _strahler_orders(tree)
    # Orders in one band share a CASE, their conditions joined by AND.
    bands = -(-orders // math.ceil(orders[0] / MAX_NESTING))
    lines = ["CASE"]
    # Finished lines, and (node, the conditions that lead to it within its CASE, that CASE's band, nesting).
    pending: list[Any] = ["END", (0, (), bands[0], 1)]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            lines.append(item)
            continue
        node, conditions, band, nesting = item
        indent = "  " * nesting
        lead = f"{indent}WHEN {' AND '.join(conditions)} THEN" if conditions else f"{indent}ELSE"
        if tree.children_left[node] == LEAF:
            lines.append(f"{lead} {literal(results[node])}")
        elif conditions and bands[node] < band:
            lines.append(f"{lead} CASE")
            pending += [f"{indent}END", (node, (), bands[node], nesting + 1)]
        else:
            sides = tree.children_left[node], tree.children_right[node]
            first = int(orders[sides[1]] < orders[sides[0]])
            pending.append((sides[1 - first], conditions, band, nesting))
            pending.append((sides[first], (*conditions, tests.sends(node, first)), band, nesting))
    return "\n".join(lines)


def _results(record: Record, output: int | None, probability_of: Any) -> Array:
    count = record.tree.n_outputs
    if output is None and count == 1:
        output = 0
    if output not in range(count) or output is None:
        raise ValueError(f"An SQL expression has one value: choose an output from 0 to {count - 1}.")
    if probability_of is None:
        return predictions(record, output)
    labels = [] if record.classes is None else plain_values(record.classes[output])
    if probability_of not in labels:
        raise ValueError(f"probability_of={probability_of!r} is not one of the model's classes.")
    return shares(record, output)[:, labels.index(probability_of)]


def _strahler_orders(tree: Tree) -> Array:
    orders = np.zeros(tree.node_count, np.int64)
    for level in reversed(list(tree.levels())):
        inner = level[tree.children_left[level] != LEAF]
        left, right = orders[tree.children_left[inner]], orders[tree.children_right[inner]]
        orders[inner] = np.maximum(left, right) + (left == right)
    return orders


class _Tests:
    """The SQL condition for each side of each split."""

    def __init__(self, record: Record, dialect: str | None, table: str | None) -> None:
        self._record = record
        self._wrap_bounds = dialect != "duckdb" and record.tree.n_leaves > MAX_PLAIN_LEAVES
        names = column_names(record)
        used = np.unique(record.tree.feature[record.tree.feature >= 0]).tolist()
        # Both engines ignore the case of ASCII letters in names, even in quoted ones.
        keys = [name.encode(errors="replace").lower() for name in names]
        for feature in used:
            if keys.count(keys[feature]) > 1:
                raise ValueError(
                    f"SQL ignores case, so it cannot tell the column {names[feature]!r} from another. "
                    "Give distinct feature_names."
                )
        prefix = "" if table is None else _quote(table, '"') + "."
        self._columns = {feature: prefix + _quote(names[feature], '"') for feature in used}
        for feature in used:
            if record.columns[feature].kind == "boolean":
                # A table may hold booleans as the words, which SQLite would cast to 0.
                text = f"LOWER(CAST({self._columns[feature]} AS TEXT))"
                self._columns[feature] = f"REPLACE(REPLACE({text}, 'true', '1'), 'false', '0')"
        self._missing_codes = record.notation.missing_codes
        self._values = {feature: self._value(feature, dialect) for feature in used}

    def sends(self, node: int, side: int) -> str:
        """True for the rows that go left (side 0) or right (1); false or NULL for the others."""
        feature = int(self._record.tree.feature[node])
        conditions = split_conditions(self._record, node)
        missing, column = conditions[side].missing, self._record.columns[feature]
        threshold = float(self._record.tree.threshold[node])
        if column.ordered:
            levels = range(len(column.categories))
            left = Codes(frozenset(code for code in levels if code <= threshold), False, len(levels))
            conditions = Condition(codes=left), Condition(codes=~left)
        if column.categories:
            # Naming the side that missing values do not take sends new categories after them.
            return self._membership(feature, conditions[1 - side if missing else side], negated=missing)
        test = self._comparison(feature, threshold, side, missing)
        value, name = self._values[feature], self._columns[feature]
        codes = self._missing_codes if column.kind == "number" else ()
        if astray := [literal(code) for code in codes if ((code <= threshold) == (side == 0)) != missing]:
            listed = f"IN ({', '.join(astray)})"
            test = f"({test} OR {value} {listed})" if missing else f"{test} AND {value} NOT {listed}"
        takes_zero = (threshold >= 0) == (side == 0)
        if value != _as_double(name) or takes_zero == missing:
            return test
        # SQLite casts an empty cell or a word to 0. Unlike a true 0, it then differs from its cast.
        if missing:
            return f"({test} OR {value} = 0 AND {value} <> {name})"
        return f"{test} AND ({value} <> 0 OR {value} = {name})"

    def _comparison(self, feature: int, threshold: float, side: int, missing: bool) -> str:
        value = self._values[feature]
        # DuckDB has NaN, and sorts it above every number.
        present = f"NULLIF({value}, 'NaN')" if self._record.columns[feature].kind == "number" else value
        if threshold == math.inf:
            if side == 0:
                return "1 = 1" if missing else f"{present} IS NOT NULL"
            return f"{present} IS NULL" if missing else "1 = 0"
        bound = _timestamp(threshold) if self._is_local_date(feature) else literal(threshold)
        if self._wrap_bounds:
            bound = f"COALESCE({bound}, {value})"
        if side == 0:
            return f"({value} <= {bound} OR {present} IS NULL)" if missing else f"{value} <= {bound}"
        return f"({value} > {bound} OR {value} IS NULL)" if missing else f"{present} > {bound}"

    def _membership(self, feature: int, condition: Condition, negated: bool) -> str:
        column, name = self._record.columns[feature], self._columns[feature]
        values = ", ".join(literal(column.categories[code]) for code in condition.codes or ())
        if not values:
            return "1 = 1" if negated else "1 = 0"
        return f"({name} NOT IN ({values}) OR {name} IS NULL)" if negated else f"{name} IN ({values})"

    def _is_local_date(self, feature: int) -> bool:
        column = self._record.columns[feature]
        return column.kind == "datetime" and column.time_zone is None

    def _value(self, feature: int, dialect: str | None) -> str:
        """The column as something that compares as the tree's float64 does."""
        kind, name = self._record.columns[feature].kind, self._columns[feature]
        if self._is_local_date(feature):
            return f"REPLACE(NULLIF(CAST({name} AS TEXT), ''), 'T', ' ')"
        if kind in ("datetime", "duration"):
            if dialect is None:
                content = "durations" if kind == "duration" else "dates with a time zone"
                raise ValueError(
                    f"The column {name} holds {content}, which each engine reads in its own way. "
                    "Choose a dialect: sqlite or duckdb."
                )
            if dialect == "duckdb":
                name = f"epoch_us({name})"
            elif kind == "datetime":
                # SQLite's date functions round to milliseconds, so the fraction is read apart.
                seconds = f"strftime('%s', substr({name}, 1, 19) || ltrim(substr({name}, 20), '.0123456789'))"
                name = f"{seconds} * 1000000 + round(CAST('0' || substr({name}, 20) AS REAL) * 1e9) / 1e3"
            else:
                warn(f"SQLite has no durations: {name} must hold microseconds.", ExportWarning)
        return _as_double(name)


def _as_double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def _timestamp(microseconds: float) -> str:
    """ISO dates sort as text. With nine decimals, so do those that are written with fewer."""
    try:
        moment = EPOCH + timedelta(microseconds=math.floor(microseconds))
    except OverflowError:
        raise ValueError("SQL cannot hold a split on a date outside the years 1 to 9999.") from None
    # The last nanosecond that the tree, which holds microseconds in float64, still sends left.
    nanoseconds = np.count_nonzero(
        float(math.floor(microseconds)) + np.arange(1, 1000) / 1000 <= microseconds
    )
    return f"'{moment.isoformat(' ', 'microseconds')[:26]}{nanoseconds:03d}'"


def _quote(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark


def literal(value: Any) -> str:
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if isinstance(value, bool):
        # In SQLite a column named "true" would hide the keyword.
        return f"CAST({int(value)} AS BOOLEAN)"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return _float_literal(value)
    if isinstance(value, str):
        return _quote(value, "'")
    raise ValueError(f"SQL has no portable form for the label {value!r}. Fit on y.astype(str).")


def _float_literal(value: float) -> str:
    """Text that both engines read as exactly this float64. Without an exponent DuckDB reads a DECIMAL."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    if value == 0 or 1e-20 < abs(value) < 1e20:
        # SQLite's parser rounds twice, which misreads digits that lie almost halfway between two floats.
        text = repr(value)
        if abs(Fraction(text) - Fraction(value)) > 0.45 * math.ulp(math.nextafter(value, 0)):
            text = f"{value:.18g}"
        return text if "e" in text else text + "e0"
    # Its error grows with the exponent, but scaling an integer by powers of two is exact.
    fraction, exponent = math.frexp(value)
    steps, rest = divmod(abs(exponent - 53), 50)
    operator = " * " if exponent > 53 else " / "
    return "(" + operator.join([f"{int(fraction * 2**53)}e0", *[str(2**50)] * steps, str(2**rest)]) + ")"
