"""New rows as a model's columns: found by name, and read as the kinds that the model holds."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.choosing import require_columns
from gputree.cli.converting import as_measures, column_of, convert, in_order
from gputree.cli.messages import quoted, warn
from gputree.cli.source import SourceTable
from gputree.columns import cells
from gputree.columns.cells import PLURALS, Cells
from gputree.columns.kinds import is_string, kind_of
from gputree.export.wording import counted
from gputree.model.column import Column
from gputree.model.record import Record

EMPTY_TYPES = {
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "duration": pa.duration("us"),
    "category": pa.string(),
}


def as_read(text: str) -> str:
    """What reading a text file makes of a name or a category."""
    return unicodedata.normalize("NFC", text.strip())


def match_columns(source: SourceTable, record: Record) -> pa.Table:
    columns, blank = record.columns, pa.nulls(source.table.num_rows, pa.float32())
    names = _find_names(source, columns)
    values = [
        blank if at in record.unused else _read_as(source, name, columns[at]) for at, name in enumerate(names)
    ]
    return pa.table(values, [column.name or name for name, column in zip(names, columns, strict=True)])


def _find_names(source: SourceTable, columns: Sequence[Column]) -> list[str]:
    present = source.table.column_names
    wanted = [column.name for column in columns if column.name is not None]
    if wanted:
        names = [as_read(name) if source.is_text else name for name in wanted]
        require_columns(source, names, "for the model")
        return names
    if len(present) != len(columns):
        raise source.error(
            f"has {counted(len(present), 'column')}, but the model was fitted without column names, "
            f"so it needs exactly its {len(columns)}, in order"
        )
    require_columns(source, present, "for the model")
    return present


def _read_as(source: SourceTable, name: str, column: Column) -> Cells:
    known = column.categories
    values = column_of(source, name, kept_words=known)
    if values.null_count == len(values):
        kind = pa.timestamp("us", column.time_zone) if column.kind == "datetime" else EMPTY_TYPES[column.kind]
        return pa.chunked_array([pa.nulls(len(values), kind)])
    found = kind_of(values.type)
    if column.ordered and (ordered := in_order(source, name, values)) is not None:
        return ordered
    if column.kind == "category" and found:
        return _categories(source, name, values, known)
    if found == "category" and column.kind != "duration":
        return _convert(source, name, as_measures(source, values), column.kind)
    if found == column.kind or {found, column.kind} == {"number", "boolean"}:
        return values
    raise source.error(
        f"column {quoted(name)} holds {'text' if found == 'category' else values.type}, "
        f"but the model was fitted on {PLURALS.get(column.kind, 'categories')}"
        + ("; give those in a Parquet file" if column.kind == "duration" else "")
    )


def _convert(source: SourceTable, name: str, text: Cells, kind: str) -> Cells:
    """Warn if the column would also pass without the flags of the fit, but with other values."""
    values, recalled = convert(source, name, text, kind), source.recalled
    plain = None
    with suppress(cells.InvalidCell):
        if kind == "number" and (recalled.decimal or recalled.thousands):
            plain = cells.to_numbers(text, cells.TextFormat())
        elif kind == "datetime" and recalled.date_format:
            plain = cells.to_dates(text, None)
    if plain is not None and plain.type == values.type:
        differs = pc.and_(pc.not_equal(plain, values), pc.invert(pc.is_null(values, nan_is_null=True)))
        if (index := cells.first(differs)) >= 0:
            warn(
                f"{source.path}: in column {quoted(name)}, {source.cell(name, index)}, which the flags of "
                f"the fit read as {values[index]}; if it means {plain[index]}, add --ignore-fit-flags"
            )
    return values


def _categories(source: SourceTable, name: str, values: Cells, known: tuple) -> Cells:
    """Each cell as the model's own value for it; null if the model has none."""
    spellings = {value: value for value in known}
    if not known or isinstance(known[0], str):
        values = values.cast(pa.string())
        if source.is_text:
            spellings = {as_read(value): value for value in known} | spellings
    elif is_string(values.type):
        values = _convert(source, name, values, "boolean" if isinstance(known[0], bool) else "number")
    matched = cells.map_distinct(values, spellings.get, pa.array(known).type)
    unseen = pc.and_not(pc.is_null(matched), pc.is_null(values, nan_is_null=True))
    if (index := cells.first(unseen)) >= 0:
        warn(
            f"{source.path}: column {quoted(name)} has values that the model has not seen in "
            f"{counted(pc.sum(unseen).as_py(), 'row')} ({source.cell(name, index)}); they count as missing"
        )
    return matched
