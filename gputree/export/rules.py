"""One rule a leaf, and the path of one row."""

import csv
import io
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.export.conditions import ROOT, Phrases, children, walk
from gputree.export.outcomes import outcome_text, plain_values, predictions, shares
from gputree.export.wording import category, counted, quantity
from gputree.model.column import Column
from gputree.model.record import Record
from gputree.model.tree import LEAF

# A word, unless it names a cell as A1 and R1C1 do.
_WORD = r"(?!(?:[a-z]{1,3}\d+|r\d*c\d*)\b)[^\W\d]\w*"
_NUMBER = r"[\d.,]*(?:e[-+]?\d+)?"
# Seven or more digits, in groups of which one may be in brackets.
_PHONE = r"(?=(?:\D*\d){7})(?:\d*+[ .-]?\(\d+\)[ .-]?)?\d+(?:[ .-]\d+)*"
_PLAIN = re.compile(rf"(?:[-+@](?:{_NUMBER}|{_WORD}(?:[ .]{_WORD})*)|\+{_PHONE})\s*", re.I)


def export_rules(record: Record, *, show_missing: bool = True) -> list[dict[str, Any]]:
    """A row for each leaf, from left to right. Every input meets exactly one of the rules."""
    tree = record.tree
    phrases = Phrases(record, show_missing=show_missing)
    rules = {b.node: phrases.rule(b.path) for b in walk(record) if tree.children_left[b.node] == LEAF}
    leaves = list(rules)
    table: dict[str, list[Any]] = {"leaf": leaves, "rule": list(rules.values())}
    for output in range(tree.n_outputs):
        suffix = f"_{output}" if tree.n_outputs > 1 else ""
        table[f"prediction{suffix}"] = plain_values(predictions(record, output, leaves))
        if record.classes is not None:
            table[f"probability{suffix}"] = shares(record, output)[leaves].max(axis=1).tolist()
    table["rows"] = tree.n_node_samples[leaves].tolist()
    table["impurity"] = tree.impurity[leaves].tolist()
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def spreadsheet_text(text: str) -> str:
    """Lead with an apostrophe where a spreadsheet would compute the cell.

    Plain words, a number or a phone number after a sign are data that must join back, and stay as they are.
    """
    start = text.lstrip()
    return "'" + text if start.startswith(("=", "+", "-", "@")) and not _PLAIN.fullmatch(start) else text


def rules_csv(rules: list[dict[str, Any]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rules[0])
    for rule in rules:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in rule.values())
    return buffer.getvalue()


class Step(NamedTuple):
    """A split on the way to a leaf: the row's value there, and the condition that it meets."""

    node: int
    column: str
    value: str
    condition: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a row gets its prediction. With several outputs, `prediction` is a tuple."""

    steps: tuple[Step, ...]
    rule: str
    leaf: int
    prediction: Any
    _conclusion: str

    def __repr__(self) -> str:
        lines = [f"{step.column} is {step.value}, so {step.condition}" for step in self.steps]
        return "\n".join([*lines, self._conclusion])


def explain(record: Record, encoded_row: Array) -> Explanation:
    """Follow one row, given in the numbers that the tree compares."""
    tree = record.tree
    exact, plain = Phrases(record), Phrases(record, show_missing=False)
    branch, steps = ROOT, []
    while sides := children(record, branch):
        node, feature = branch.node, sides[0].feature
        value = float(encoded_row[feature])
        branch = sides[0] if tree.goes_left(np.array([node]), np.array([value]))[0] else sides[1]
        condition = (exact if math.isnan(value) else plain).condition(feature, branch.condition)
        steps.append(Step(node, exact.names[feature], _value_text(value, record.columns[feature]), condition))
    leaf = branch.node
    outcome = tuple(plain_values(predictions(record, output, [leaf]))[0] for output in range(tree.n_outputs))
    return Explanation(
        steps=tuple(steps),
        rule=exact.rule(branch.path),
        leaf=leaf,
        prediction=outcome if len(outcome) > 1 else outcome[0],
        _conclusion=f"prediction: {outcome_text(record, leaf)}, "
        f"from {counted(tree.n_node_samples[leaf], 'training row')} in leaf {leaf}",
    )


def _value_text(value: float, column: Column) -> str:
    if math.isnan(value):
        return "missing or new" if column.categories else "missing"
    if column.ordered and not value.is_integer():
        if value > len(column.categories) - 1:
            return f"a new level above {category(column.categories[-1])}"
        return f"a new level just below {category(column.categories[math.ceil(value)])}"
    if column.n_codes:
        return category(column.categories[int(value)])
    if column.kind == "boolean" and value in (0, 1):
        return "true" if value else "false"
    return quantity(value, column)
