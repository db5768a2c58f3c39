"""From a sheet and the flags to what a fit is given: the rows, the features and the target."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.cells import Cells
from gputree.cli.converting import column_of
from gputree.cli.features import Choices, Feature, read_feature
from gputree.cli.layout import NO_HEADER_ADVICE, absent_columns
from gputree.cli.messages import CommandError, quoted
from gputree.cli.sheet import Sheet
from gputree.cli.target import Target, Task, read_target


@dataclass(frozen=True)
class Training:
    target: Target
    features: list[Feature]  # every other column, those left out too
    rows_without_target: int

    @property
    def table(self) -> pa.Table:
        return pa.table({feature.name: feature.values for feature in self.features if feature.kind})

    @property
    def categorical(self) -> list[str]:
        return [feature.name for feature in self.features if feature.kind == "category"]

    @property
    def with_gaps(self) -> list[str]:
        return [feature.name for feature in self.features if feature.has_gaps]


def require_columns(sheet: Sheet, names: list[str], purpose: str) -> None:
    """Each of the names must be that of exactly one column."""
    present = Counter(sheet.table.column_names)
    if absent := [name for name in names if name not in present]:
        raise absent_columns(sheet, absent, purpose)
    if repeated := [name for name in names if present[name] > 1]:
        advice = f"; rename them, or {NO_HEADER_ADVICE}" if sheet.is_text else ""
        raise sheet.error(f"has several columns named {quoted(repeated[0])}{advice}")


def split_names(sheet: Sheet, given: list[str] | None, flag: str) -> list[str]:
    """A flag's columns: each value is one name, or several with commas between."""
    names = []
    for value in given or []:
        names += [value] if value in sheet.table.column_names else [part.strip() for part in value.split(",")]
    require_columns(sheet, names, f"for {flag}")
    return names


def resolve_choices(sheet: Sheet, target: str, choices: Choices) -> Choices:
    """Each flag's list as single names, all of them checked."""
    named_by = {target: "--target"}
    resolved = {field: split_names(sheet, given, f"--{field}") for field, given in vars(choices).items()}
    for field, names in resolved.items():
        for name in names:
            if named_by.setdefault(name, f"--{field}") != f"--{field}":
                raise CommandError(f"column {quoted(name)} is named by both {named_by[name]} and --{field}")
    return Choices(**resolved)


def labelled_rows(sheet: Sheet, target: str) -> tuple[Sheet, Cells]:
    """The rows that have a target, and their targets."""
    labels = column_of(sheet, target)
    labelled = pc.invert(pc.is_null(labels, nan_is_null=True)).to_numpy()
    return (sheet, labels) if labelled.all() else (sheet.keep_rows(labelled), labels.filter(labelled))


def choose_training(sheet: Sheet, target: str, task: Task | None, choices: Choices) -> Training:
    require_columns(sheet, [target, *sheet.table.column_names], "for --target")
    choices = resolve_choices(sheet, target, choices)
    if not sheet.table.num_rows:
        raise sheet.error("has column names but no rows")
    n_rows = sheet.table.num_rows
    sheet, labels = labelled_rows(sheet, target)
    if not len(labels):
        raise sheet.error(f"the target {quoted(target)} has no values")
    features = [read_feature(sheet, name, choices) for name in sheet.table.column_names if name != target]
    if not any(feature.kind for feature in features):
        reasons = "".join(f"; {quoted(feature.name)}: {feature.remark}" for feature in features[:3])
        raise sheet.error(f"has no column to learn from besides the target{reasons}")
    _check_no_totals(sheet, features)
    return Training(read_target(sheet, target, labels, task), features, n_rows - len(labels))


def _check_no_totals(sheet: Sheet, features: list[Feature]) -> None:
    last = sheet.table.num_rows - 1
    if not sheet.is_text or last < 2:
        return
    last_row = sheet.table.slice(last).to_pylist()[0].values()
    if not any(re.fullmatch(r"\s*((grand )?totals?|sum):?\s*", cell, re.I) for cell in last_row):
        return
    for numbers in (feature.values for feature in features if feature.kind == "number" and feature.values):
        total, above = numbers[last].as_py(), pc.sum(numbers[:last]).as_py()
        if total and above and math.isclose(total, above, rel_tol=1e-3):
            raise sheet.error(f"row {sheet.row_number(last)} holds the totals of the rows above; delete it")
