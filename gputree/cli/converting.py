"""One column of a sheet as a given kind, or an error that names the column, row and cell."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli import cells
from gputree.cli.cells import Cells
from gputree.cli.dialect import Dialect
from gputree.cli.messages import flag, quoted
from gputree.cli.notation import describe_recalled
from gputree.cli.sheet import Sheet

PLURALS = {"number": "numbers", "boolean": "true or false", "datetime": "dates", "duration": "durations"}
# Decimal and thousands marks, the likeliest first.
NUMBER_STYLES = [(".", None), (",", None), (".", ","), (",", ".")]
NUMBER_STYLES += [(decimal, mark) for mark in " '\u2019\u00a0\u202f" for decimal in ".,"]
# Money, percentages, and negatives as accountants write them.
AMOUNT = r"[-+(]?[$€£¥₹] ?[-+]?\d[\d., ]*\)?|[-+]?\d[\d.,]*\s?[-%$€£¥₹]|\(\d[\d.,]*\)"
# A number with a unit or any sign beside it. A few such values are ordinary categories, as in "<5".
WITH_UNIT = r"[^\pL\d]{0,2}\d[\d.,]*([^\pL\d]{1,2}|(?-i:[a-z]{1,3})| ?°[CF]| \pL[\pL/²³]{0,7})?"
DATE_ORDERS = ["%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y", "%d %B %Y"]
DATE_FORMATS = [order.replace(" ", mark) for order in DATE_ORDERS for mark in "/-. "]
DATE_FORMATS += ["%b %d, %Y", "%B %d, %Y"]
TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DATE_STYLES = "|".join(
    [
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?/\d\d?/\d\d",
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[- ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]\d\d(\d\d)?",
        r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d\d?,? \d{4}",
    ]
)
DATES_TRIED = 1000
ANY_DATE = f"({DATE_STYLES})([T ,].*)?"


def column_of(sheet: Sheet, name: str, kept_words: Collection[object] = ()) -> Cells:
    """The column with its missing cells null. Kept words are values, though they look missing."""
    column = cells.decoded(sheet.table[name])
    numbers = sheet.missing_numbers
    if cells.is_number(column.type):
        return cells.without_numbers(column, [number for number in numbers if number not in kept_words])
    if not cells.is_string(column.type):
        return column
    text = cells.trimmed(column) if sheet.is_text else column
    words = [*sheet.missing_words, *cells.spellings(text, numbers, sheet.dialect.point)]
    return cells.without_words(text, [word for word in words if word not in kept_words])


def convert(sheet: Sheet, name: str, text: Cells, kind: str, way_out: str = "") -> Cells:
    try:
        if kind == "number":
            return cells.to_numbers(text, sheet.dialect)
        if kind == "boolean":
            return cells.to_booleans(text)
        return cells.to_dates(text, sheet.dialect.date_format)
    except cells.StrayCell as stray:
        cell = text[stray.index].as_py()
        advice = _advice(text, cell, kind, sheet.dialect)
        aside = f"or {way_out}" if way_out else describe_recalled(sheet.recalled)
        raise sheet.error(
            f"column {quoted(name)} should hold {PLURALS[kind]}, but {sheet.cell(name, stray.index)}; "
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
    if kind == "datetime" and re.fullmatch(ANY_DATE, cell, re.I):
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
