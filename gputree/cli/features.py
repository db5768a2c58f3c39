"""Which columns become features, as what kind, and what the report says of each."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli import cells
from gputree.cli.cells import Cells
from gputree.cli.converting import column_of, convert
from gputree.cli.flags import panel
from gputree.cli.guessing import FEWEST_IDENTIFIERS, guess_kind, is_identifier, look_alikes
from gputree.cli.messages import flag, listed, quoted, warn
from gputree.cli.sheet import Sheet
from gputree.export.wording import counted
from gputree.model.column import Kind

# The names that pandas gives to an index that it writes.
UNNAMED = ("Unnamed: ", "__index_level_")
Names = list[str] | None
option = partial(panel("Columns"), metavar="COLUMN")


@dataclass(frozen=True)
class Choices:
    """What the flags say of the columns."""

    drop: Annotated[Names, option(help="Leave out a column. Repeatable, or A,B,C.")] = None
    categorical: Annotated[Names, option(help="Read a column as categories, whatever it holds.")] = None
    numeric: Annotated[Names, option(help="Read a column of text as numbers.")] = None

    def says(self, name: str) -> str | None:
        """The flag that names this column."""
        return next((flag for flag, names in vars(self).items() if name in (names or ())), None)


@dataclass(frozen=True)
class Feature:
    """A column as read. One that is left out has no kind or values, and its remark says why."""

    name: str
    kind: Kind | None = None
    values: Cells | None = None
    remark: str = ""
    has_gaps: bool = False


def kind_of(arrow_type: pa.DataType) -> Kind | None:
    """The kind of a Parquet column; None if a tree cannot use it."""
    if cells.is_number(arrow_type):
        return "number"
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type):
        return "datetime"
    if pa.types.is_duration(arrow_type):
        return "duration"
    return "category" if cells.is_string(arrow_type) else None


def read_feature(sheet: Sheet, name: str, choices: Choices) -> Feature:
    chosen = choices.says(name)
    if chosen == "drop":
        return Feature(name, remark="dropped")
    values = column_of(sheet, name)
    kind = kind_of(values.type)
    if values.null_count == len(values):
        return Feature(name, remark="no values")
    if name.startswith(UNNAMED) and not chosen:
        return Feature(name, remark="no name, so taken for an index")
    if kind is None:
        return Feature(name, remark=f"a tree cannot use {values.type}")
    if chosen == "categorical":
        return _category(sheet, name, _codes(sheet, values) if sheet.is_text else _as_categories(values))
    if kind == "category":
        return _read_text(sheet, name, values, chosen == "numeric")
    return _measure(sheet, name, kind, values)


def read_as_chosen(sheet: Sheet, name: str, kind: Kind) -> Cells:
    """More rows of a Parquet column whose kind is settled."""
    values = column_of(sheet, name)
    if kind == "category":
        return _as_categories(values)
    return convert(sheet, name, values, kind) if cells.is_string(values.type) else values


def _as_categories(values: Cells) -> Cells:
    return values if kind_of(values.type) in ("number", "boolean") else values.cast(pa.string())


def _codes(sheet: Sheet, text: Cells) -> Cells:
    """Integers if every cell is one, as other readers give them. pandas writes 1.0 in a column with gaps."""
    whole = pc.replace_substring_regex(text, rf"{re.escape(sheet.dialect.point)}0$", "")
    return whole.cast(pa.int64()) if pc.all(cells.matches(whole, cells.PLAIN_INTEGER)).as_py() else text


def _read_text(sheet: Sheet, name: str, text: Cells, numeric: bool) -> Feature:
    kind = "number" if numeric else guess_kind(text, sheet.dialect)
    # A Parquet file has said that the column is text.
    if numeric or (sheet.is_text and kind != "category"):
        way_out = "" if numeric else f"use {flag('--categorical', name)} or {flag('--drop', name)}"
        return _measure(sheet, name, kind, convert(sheet, name, text, kind, way_out))
    doubt = _doubt_of_numbers(sheet, name, text, meant=kind == "number")
    if doubt and kind == "number":
        warn(f"{sheet.path}: column {quoted(name)} is stored as text; {doubt}")
    if is_identifier(text):
        remark = f"an identifier ({pc.count_distinct(text).as_py():,} distinct texts; --categorical keeps it)"
        return Feature(name, remark=_joined(remark, doubt))
    return _category(sheet, name, text, doubt)


def _doubt_of_numbers(sheet: Sheet, name: str, text: Cells, meant: bool) -> str:
    """Why text that is mostly numbers is not read as numbers."""
    numbers = cells.number_mask(text, sheet.dialect)
    if not meant and pc.mean(numbers).as_py() < 0.5:
        return ""
    stray = cells.first(pc.invert(numbers))
    if stray < 0:
        return f"numbers taken for codes ({flag('--numeric', name)} reads them as amounts)"
    return f"mostly numbers, but {sheet.cell(name, stray)}" + (
        " (see --numeric and --missing)" if meant else ""
    )


def _category(sheet: Sheet, name: str, values: Cells, doubt: str = "") -> Feature:
    distinct = pc.unique(values).drop_null().to_pylist()
    warn_of_look_alikes(sheet, name, values, distinct)
    gaps = _missing(sheet, name, values)
    return Feature(
        name, "category", values, _joined(counted(len(distinct), "value"), gaps, doubt), bool(gaps)
    )


def _joined(*remarks: str) -> str:
    return ", ".join(filter(None, remarks))


def _measure(sheet: Sheet, name: str, kind: Kind, values: Cells) -> Feature:
    remark = gaps = _missing(sheet, name, values)
    if kind == "number" and _counts_rows(values):
        remark = f"rises by 1 a row: {flag('--drop', name)} if it is an identifier"
    return Feature(name, kind, values, remark, bool(gaps))


def _counts_rows(numbers: Cells) -> bool:
    if numbers.null_count or len(numbers) < FEWEST_IDENTIFIERS:
        return False
    span = numbers[-1].as_py() - numbers[0].as_py()
    return span == len(numbers) - 1 and bool((np.diff(numbers.to_numpy()) == 1).all())


def _missing(sheet: Sheet, name: str, values: Cells) -> str:
    absent = pc.is_null(values, nan_is_null=True)
    count = pc.sum(absent).as_py()
    if not count:
        return ""
    written = pc.unique(cells.decoded(sheet.table[name]).filter(absent)).to_pylist()
    words = sorted({word.strip(' "') for word in written if isinstance(word, str)} - {""})
    return f"{count:,} missing" + (f" ({listed(words, 3)})" if words else "")


def warn_of_look_alikes(sheet: Sheet, name: str, values: Cells, distinct: list) -> None:
    if cells.is_string(values.type) and (group := look_alikes(distinct)):
        rarest = min(group, key=lambda value: pc.sum(pc.equal(values, value)).as_py())
        other = next(value for value in group if value != rarest)
        cell = sheet.cell(name, pc.index(values, rarest).as_py())
        warn(
            f"{sheet.path}: in column {quoted(name)}, {cell}, which counts as different from {quoted(other)}"
        )
