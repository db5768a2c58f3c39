"""The one place that decides a column's kind: from its Arrow type, and for text from what it holds."""

import pyarrow as pa
import pyarrow.compute as pc

from gputree.columns import cells
from gputree.columns.cells import Cells, TextFormat
from gputree.model.column import Kind

PROBE_ROWS = 200
# Up to this share of a column, cells of another kind are mistakes and not categories.
INVALID_SHARE = 0.1
# So are a few words in any share, such as "unknown", among more than a handful of distinct values.
FEW_WORDS = 3
HANDFUL = 5
FEWEST_IDENTIFIERS = 10
MANY_VALUES = 20
# Decimal and thousands marks, the likeliest first.
NUMBER_STYLES = [(".", None), (",", None), (".", ","), (",", ".")]
NUMBER_STYLES += [(decimal, mark) for mark in " '\u2019\u00a0\u202f" for decimal in ".,"]
# Money, percentages, and negatives as accountants write them.
AMOUNT = r"[-+(]?[$€£¥₹] ?[-+]?\d[\d., ]*\)?|[-+]?\d[\d.,]*\s?[-%$€£¥₹]|\(\d[\d.,]*\)"
# A number with a unit or any sign beside it. A few such values are ordinary categories, as in "<5".
WITH_UNIT = r"[^\pL\d]{0,2}\d[\d.,]*([^\pL\d]{1,2}|(?-i:[a-z]{1,3})| ?°[CF]| \pL[\pL/²³]{0,7})?"
ANY_NUMBER = "|".join([*(cells.number_pattern(*style) for style in NUMBER_STYLES), AMOUNT])
DATE_STYLES = "|".join(
    [
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?/\d\d?/\d\d",
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[- ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]\d\d(\d\d)?",
        r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d\d?,? \d{4}",
    ]
)
ANY_DATE = f"({DATE_STYLES})([T ,].*)?"


def kind_of(arrow_type: pa.DataType) -> Kind | None:
    """None if a tree cannot use the type. Text is "category", whatever it holds."""
    if pa.types.is_dictionary(arrow_type):
        return kind_of(arrow_type.value_type)
    if is_string(arrow_type):
        return "category"
    if is_number(arrow_type) or pa.types.is_decimal(arrow_type) or pa.types.is_null(arrow_type):
        return "number"
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type):
        return "datetime"
    return "duration" if pa.types.is_duration(arrow_type) else None


def is_string(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def is_number(arrow_type: pa.DataType) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)


def decoded(values: Cells) -> Cells:
    """Arrow's other ways of storing text and numbers, as the plain ones."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_string_view(values.type):
        return values.cast(pa.string())
    if pa.types.is_decimal(values.type):
        # The direct cast is not correctly rounded.
        return values.cast(pa.string()).cast(pa.float64())
    return values.cast(pa.float32()) if pa.types.is_float16(values.type) else values


def kind_of_text(text: Cells, written: TextFormat) -> Kind:
    """The kind that the column was meant to have. Converting it then finds any cell that does not fit."""
    present = text.drop_null()
    probe = present.slice(0, PROBE_ROWS)
    if _all(cells.number_mask(probe, written)) and cells.plain_numbers(present) is not None:
        return "category" if _all_codes(present) else "number"
    counts = pc.value_counts(present)
    distinct, weights = counts.field("values"), counts.field("counts")
    if _all(cells.matches(distinct, cells.TRUE_OR_FALSE)):
        return "boolean"
    # A leading zero marks a code, such as 007.
    numbers = pc.and_not(cells.matches(distinct, ANY_NUMBER), cells.matches(distinct, r"0\d\d+"))
    if len(distinct) > MANY_VALUES:
        numbers = pc.or_(numbers, cells.matches(distinct, WITH_UNIT))
    if _nearly_all(numbers, weights):
        return "number"
    if _nearly_all(cells.matches(distinct, ANY_DATE), weights) or _follows_format(probe, written.date_format):
        return "datetime"
    return "category"


def _all(mask: Cells) -> bool:
    return bool(pc.all(mask).as_py())


def _all_codes(text: Cells) -> bool:
    """Digits of one width, some with a leading zero, as in postcodes. Two digits are months or hours."""
    widths = pc.min_max(pc.binary_length(text)).as_py()
    if widths["min"] != widths["max"] or widths["min"] <= 2:
        return False
    return _all(pc.ascii_is_decimal(text)) and cells.first(pc.starts_with(text, "0")) >= 0


def _nearly_all(fitting: pa.Array, weights: pa.Array) -> bool:
    total = pc.sum(weights).as_py()
    others = total - pc.sum(weights.filter(fitting), min_count=0).as_py()
    if others <= INVALID_SHARE * total or (others == 1 and total > 2):
        return True
    return fitting.false_count <= FEW_WORDS and fitting.true_count > HANDFUL


def _follows_format(probe: Cells, date_format: str | None) -> bool:
    dates = [cell for cell in probe.to_pylist() if date_format and cells.parse_date(cell, date_format)]
    return len(dates) > len(probe) / 2


def is_identifier(text: Cells) -> bool:
    return are_identifiers(pc.count_distinct(text).as_py(), len(text) - text.null_count, len(text))


def are_identifiers(n_distinct: float, n_present: int, n_rows: int) -> bool:
    """Too few rows share a value for a rule on it to hold for new rows."""
    if n_distinct >= FEWEST_IDENTIFIERS and n_distinct >= 0.95 * n_present:
        return True
    return n_distinct > MANY_VALUES and n_distinct > n_rows / 2
