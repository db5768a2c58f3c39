"""What a column of text holds: numbers, booleans, dates, categories or identifiers."""

import re
import unicodedata
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli import cells
from gputree.cli.cells import Cells
from gputree.cli.converting import AMOUNT, ANY_DATE, NUMBER_STYLES, WITH_UNIT
from gputree.cli.dialect import Dialect
from gputree.model.column import Kind

PROBE_ROWS = 200
# Up to this share of a column, cells of another kind are strays and not categories.
STRAY_SHARE = 0.1
# So are a few words in any share, such as "unknown", among more than a handful of distinct values.
FEW_WORDS = 3
HANDFUL = 5
FEWEST_IDENTIFIERS = 10
MANY_VALUES = 20
ANY_NUMBER = "|".join([*(cells.number_pattern(*style) for style in NUMBER_STYLES), AMOUNT])


def guess_kind(text: Cells, dialect: Dialect) -> Kind:
    """The kind that the column was meant to have. Converting it then finds any cell that strays."""
    present = text.drop_null()
    probe = present.slice(0, PROBE_ROWS)
    if _all(cells.number_mask(probe, dialect)) and cells.plain_numbers(present) is not None:
        return "category" if _all_codes(present) else "number"
    counts = pc.value_counts(present)
    distinct, weights = counts.field("values"), counts.field("counts")
    if _all(cells.matches(distinct, cells.TRUE_OR_FALSE)):
        return "boolean"
    # A leading zero marks a code, such as 007.
    numbers = pc.and_not(cells.matches(distinct, ANY_NUMBER), cells.matches(distinct, r"0\d\d+"))
    if len(distinct) > MANY_VALUES:
        numbers = pc.or_(numbers, cells.matches(distinct, WITH_UNIT))
    if _prevails(numbers, weights):
        return "number"
    if _prevails(cells.matches(distinct, ANY_DATE), weights) or _follows_format(probe, dialect.date_format):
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


def _prevails(fitting: pa.Array, weights: pa.Array) -> bool:
    total = pc.sum(weights).as_py()
    strays = total - pc.sum(weights.filter(fitting), min_count=0).as_py()
    if strays <= STRAY_SHARE * total or (strays == 1 and total > 2):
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


def look_alikes(values: list[str]) -> list[str]:
    """The first group of values that differ only in case, spacing, width or a final full stop."""
    groups = defaultdict(list)
    for value in values:
        key = re.sub(r"\s+", " ", unicodedata.normalize("NFKC", value).casefold()).strip().removesuffix(".")
        # Single letters are often codes in which case matters.
        groups[key if len(key) > 1 else value].append(value)
    return next((group for group in groups.values() if len(group) > 1), [])
