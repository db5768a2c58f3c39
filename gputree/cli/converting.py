"""One column of a table as a given kind, or an error that names the column, row and cell."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.dialect import Dialect
from gputree.cli.messages import flag, quoted
from gputree.cli.notation import describe_recalled
from gputree.cli.source import SourceTable
from gputree.columns import cells
from gputree.columns.cells import PLURALS, Cells
from gputree.columns.frames import levels_of
from gputree.columns.kinds import (
    AMOUNT,
    ANY_DATE,
    ANY_MONTH,
    NUMBER_STYLES,
    WITH_UNIT,
    decoded,
    is_number,
    is_string,
    kind_of_strings,
    kind_of_text,
)
from gputree.model.column import Kind

DATE_ORDERS = ["%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y", "%d %B %Y"]
DATE_FORMATS = [order.replace(" ", mark) for order in DATE_ORDERS for mark in "/-. "]
DATE_FORMATS += ["%b %d, %Y", "%B %d, %Y", "%Y/%m", "%m/%Y", "%m-%Y", "%b %Y", "%b-%Y", "%B %Y", "%B-%Y"]
TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DATES_TRIED = 1000


def column_of(source: SourceTable, name: str, kept_words: Collection[object] = ()) -> Cells:
    """The column with its missing cells null. Kept words are values, though they look missing."""
    column = decoded(source.table[name])
    numbers = source.dialect.notation.missing_codes
    if is_number(column.type):
        return cells.without_numbers(column, [number for number in numbers if number not in kept_words])
    if not is_string(column.type):
        return column
    text = cells.trimmed(column) if source.is_text else column
    words = [*source.missing_words, *cells.spellings(text, numbers, source.dialect.point)]
    return cells.without_words(text, [word for word in words if word not in kept_words])


def as_measures(source: SourceTable, text: Cells) -> Cells:
    """Among numbers, booleans and dates NA can only be a gap, even where it is a value among words."""
    if not (source.is_text and source.dialect.no_default_missing):
        return text
    return cells.without_words(text, cells.DEFAULT_MISSING)


def in_order(source: SourceTable, name: str, values: Cells) -> Cells | None:
    """The values under the levels that the file gives their column; None unless it is ordered."""
    levels = levels_of(source.table[name], f"{source.path}: column {quoted(name)}")
    if levels is None:
        return None
    listed = pa.array([level for level in levels if level not in source.missing_words], values.type)
    positions = pc.index_in(values, listed).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(positions, listed, ordered=True)])


def kind_of_text_in(source: SourceTable, name: str, text: Cells) -> Kind:
    written = source.dialect.text_format
    if source.is_text:
        return kind_of_text(text, written)
    if pa.types.is_dictionary(source.table[name].type):
        return "category"
    distinct, rows = pc.value_counts(text.drop_null()).flatten()
    return kind_of_strings(distinct, rows, written)


def convert(source: SourceTable, name: str, text: Cells, kind: str, way_out: str = "") -> Cells:
    written = source.dialect.text_format
    text = text if source.is_text else cells.without_gaps(text, written)
    try:
        return cells.to_kind(text, kind, written)
    except cells.InvalidCell as invalid:
        cell = text[invalid.index].as_py()
        advice = _advice(text, cell, kind, source.dialect)
        aside = f"or {way_out}" if way_out else describe_recalled(source.recalled)
        raise source.error(
            f"column {quoted(name)} should hold {PLURALS[kind]}, but {source.cell(name, invalid.index)}; "
            f"{advice}{aside and f' ({aside})'}"
        ) from None


def _number_styles(text: Cells) -> list[tuple[str, str | None]]:
    """The decimal and thousands marks under which every cell is a number."""
    return [
        style
        for style in NUMBER_STYLES
        if cells.first(pc.invert(cells.matches(text, cells.number_pattern(*style)))) < 0
    ]


def _date_formats(text: Cells, stray: str) -> list[str]:
    """The common formats that fit the column's first dates. A zone's name is matched as it stands."""
    zone = "".join(re.findall(r" [A-Z]{3,5}$", stray))
    written = pc.unique(text).drop_null()[:DATES_TRIED].to_pylist()
    formats = (day + time + zone for day in DATE_FORMATS for time in TIME_FORMATS)
    return [form for form in formats if all(cells.parse_date(cell, form) for cell in written)]


def _advice(text: Cells, cell: str, kind: str, dialect: Dialect) -> str:
    if kind == "datetime" and cells.parse_date(cell, dialect.date_format):
        return "give a time zone offset to all of its dates or to none"
    if kind == "datetime" and re.fullmatch(f"{ANY_DATE}|{ANY_MONTH}", cell, re.I):
        # A cell in ISO's form that no format reads is a wrong date, such as 30 February.
        example = [] if re.fullmatch(cells.ISO_DATE, cell) else ["%d/%m/%Y"]
        if formats := _date_formats(text, cell) or example:
            flags = (flag("--date-format", form) for form in formats[:2])
            return f"say how dates are written, such as {' or '.join(flags)}"
    if kind == "number" and (styles := _number_styles(text)):
        # 1,234 alone can be read both ways.
        ambiguous = styles[:2] in ([(",", None), (".", ",")], [(".", None), (",", ".")])
        return "for numbers written so, use " + " or ".join(map(_style_flags, styles[: 1 + ambiguous]))
    decorated = kind == "number" and cells.matches(pa.array([cell]), f"{AMOUNT}|{WITH_UNIT}")[0].as_py()
    mend = "write it as a plain number, with no unit or symbol" if decorated else "correct it"
    return f"{mend}, or add {flag('--missing', cell[:80])} if it means missing"


def _style_flags(style: tuple[str, str | None]) -> str:
    decimal, thousands = style
    if thousands is None:
        return f"--decimal '{decimal}'"
    mark = flag("--thousands", thousands) if thousands in " '" else f"--thousands '{thousands}'"
    return mark if decimal == "." else f"--decimal ',' {mark}"
