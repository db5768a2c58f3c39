"""Why a text file did not come out as the table that was expected, and which flag would mend it."""

import difflib
import re
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from gputree.cli.dialect import Dialect, numbered_rows, open_bytes
from gputree.cli.messages import CommandError, flag, listed, quoted
from gputree.cli.source import SourceTable
from gputree.export.wording import counted

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
ROWS_SEARCHED = 100
CHARACTERS_SEARCHED = 2**20
# No text has so many lines in a row with just the separators of a table's rows.
LINES_BEYOND_CHANCE = 10
LINE_END = r"\r\n?|\n"
NO_HEADER_ADVICE = "if the file has no header, add --no-header (its columns become column1, column2, ...)"
SIGNATURES = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text; add --encoding utf-16",
    (b"PAR1",): "is a Parquet file; give it a name that ends in .parquet",
    (b"\x1f\x8b",): "is compressed with gzip; give it a name that ends in .gz",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or an archive, not text; save the table as CSV",
}


def explain_signature(path: Path) -> str | None:
    """What the first bytes say that the file is, if that is not plain text."""
    with open_bytes(path) as stream:
        start = stream.read(4)
    if len(start) == 4 and not any(start[1::2]) and all(start[::2]):
        return "is UTF-16 text with no byte-order mark; add --encoding utf-16-le"
    return next((said for signatures, said in SIGNATURES.items() if start.startswith(signatures)), None)


def explain_encoding(path: Path, dialect: Dialect) -> str:
    line = 1
    # UTF-16 refuses a file with no byte-order mark outright.
    with suppress(UnicodeError):
        line = next((line for line, cells in numbered_rows(path, dialect) if "\ufffd" in "".join(cells)), 1)
    return explain_signature(path) or (
        f"row {line} is not {dialect.encoding} text; name the file's encoding, "
        "such as --encoding cp1252 for Western European Windows"
    )


def explain_misplaced_header(path: Path, dialect: Dialect, wanted: Collection[str]) -> str | None:
    """Look for the wanted column names under another separator or further down."""
    given = dialect.separator(path)
    first_line, first_cells = next(numbered_rows(path, dialect), (0, []))
    heads = {
        sep: _head(path, replace(dialect, sep=sep, skip_rows=0))
        for sep in dict.fromkeys([given, *SEPARATORS])
    }
    headers = [
        (sep, line, cells)
        for sep, rows in heads.items()
        for line, cells in rows
        if dialect.has_header and sep != " " and any(cell.strip(' "') in wanted for cell in cells)
    ]
    if headers:
        sep, line, _ = max(headers, key=lambda header: len(header[2]))
    else:
        # With no header to go by, decimal commas can split the rows of a file evenly.
        unsure = (";", "\t") if not dialect.has_header and dialect.sep is None else ()
        others = heads if len(first_cells) == 1 else unsure
        sep, line = next((sep for sep in others if _splits_evenly(heads[sep], first_line)), given), first_line
    causes, flags = [], []
    if sep != given:
        causes.append(f"the columns are separated by {SEPARATORS[sep]}")
        flags.append(flag("--sep", "tab" if sep == "\t" else sep))
    if line != first_line:
        causes.append(f"the column names are in row {line}")
        flags.append(flag("--skip-rows", line - 1))
    return f"{' and '.join(causes)}; add {' '.join(flags)}" if causes else None


def _head(path: Path, dialect: Dialect) -> list[tuple[int, list[str]]]:
    """The first rows, as far as they can be read with a separator that may be the wrong one."""
    rows, size = [], 0
    with suppress(CommandError):
        for row in islice(numbered_rows(path, dialect), ROWS_SEARCHED):
            rows.append(row)
            if (size := size + len(row[1]) + sum(map(len, row[1]))) > CHARACTERS_SEARCHED:
                break
    return rows


def _splits_evenly(rows: list[tuple[int, list[str]]], first_line: int) -> bool:
    widths = {len(cells) for line, cells in rows if line >= first_line}
    return len(widths) == 1 and widths != {1}


def explain_uneven_rows(path: Path, dialect: Dialect, wanted: Collection[str]) -> str | None:
    sep = dialect.separator(path)
    rows = numbered_rows(path, dialect)
    first_line, first_cells = next(rows, (0, []))
    if not first_cells:
        return "has no rows" + (f" after --skip-rows {dialect.skip_rows}" if dialect.skip_rows else "")
    place = None
    for place, (line, cells) in enumerate(rows):
        if len(cells) == len(first_cells):
            continue
        if any(re.match(r'\s+"', cell) for cell in cells):
            advice = "a space before an opening quote makes it plain text, so remove such spaces"
        elif any("\n" in cell for cell in cells):
            last = line + len(re.findall(LINE_END, sep.join(cells).rstrip()))
            advice = f"it opens a quote that is not closed before row {last}"
        elif place == 0 and len(cells) > len(first_cells) and not set(first_cells) & set(wanted):
            advice = f"if row {first_line} is a title, add --skip-rows {line - 1}"
        elif place == 0 and len(cells) > len(first_cells):
            advice = f"name every column in the header, and quote cells that hold {quoted(sep)}"
        elif len(cells) > len(first_cells):
            advice = f"quote cells that hold {quoted(sep)}, or name another separator with --sep"
        else:
            advice = "complete or delete the row"
        return (
            f"row {line} ({quoted(sep.join(cells))}) has {counted(len(cells), 'cell')} "
            f"where row {first_line} has {len(first_cells)}; {advice}"
        )
    return "has one line and no rows below it" if place is None else None


def absent_columns(source: SourceTable, absent: Sequence[str], purpose: str) -> CommandError:
    names = source.table.column_names
    by_lower_case = {name.lower(): name for name in names}
    close = difflib.get_close_matches(absent[0].lower(), by_lower_case, n=1, cutoff=0.75)
    if source.is_text and not source.dialect.has_header:
        advice = f"its columns are {listed(names)}; name them with --names"
    elif source.is_text and _header_looks_like_data(source):
        advice = f"its first row reads {listed(names, 5)}; {NO_HEADER_ADVICE}"
    elif close:
        advice = f"the nearest is {quoted(by_lower_case[close[0]])}"
    else:
        advice = f"its columns are {listed(names)}"
    return source.error(f"has no column {listed(absent)} {purpose}; {advice}")


def _header_looks_like_data(source: SourceTable) -> bool:
    head = source.table.slice(0, ROWS_SEARCHED)
    like_data = [
        bool(re.fullmatch(r"[-+]?[\d.,]+", name)) or name in map(str.strip, cells.to_pylist())
        for name, cells in zip(head.column_names, head.columns, strict=True)
    ]
    return sum(like_data) > len(like_data) / 2


def check_swallowed_rows(source: SourceTable) -> None:
    """A stray quote makes one cell of the rows below it, and the parser sees nothing wrong.

    Such a cell's lines complete its row to whole rows of the table. A real cell's may do so by chance, so
    they must also be many, or fill some column with its own sort of values.
    """
    table, sep = source.table, source.dialect.separator(source.path)

    def sort_of(cell: str) -> str:
        return re.sub(r"\d+", "0", cell.strip())

    @cache
    def sorts_in(place: int) -> set[str]:
        return set(map(sort_of, table[place][: 10 * ROWS_SEARCHED].to_pylist())) - {""}

    def are_rows(text: str, place: int) -> bool:
        lines = re.split(LINE_END, sep * place + text + sep * (table.num_columns - 1 - place))
        rows = [line.split(sep) for line in lines if line.strip()]
        if len(rows) < 2 or any(len(row) != table.num_columns for row in rows):
            return False
        return len(rows) >= LINES_BEYOND_CHANCE or any(
            2 * sum(sort_of(cell) in sorts_in(other) for cell in cells) >= len(rows)
            for other, cells in enumerate(zip(*rows, strict=True))
            if other != place or table.num_columns == 1
        )

    doubted = False
    for place, cells in enumerate(table.columns):
        broken = pc.match_substring_regex(cells, r"[\r\n]")
        if not pc.any(broken).as_py():
            continue
        separators = pc.count_substring(cells, sep).to_numpy()
        for index in np.flatnonzero(broken.to_numpy() & (separators >= table.num_columns - 1)).tolist():
            doubted, text = True, cells[index].as_py()
            if are_rows(text, place):
                first = source.row_number(index)
                last = first + len(re.findall(LINE_END, text.rstrip("\r\n")))
                raise source.error(
                    f"row {first} opens a quote that runs on to row {last}, and makes those rows one cell of "
                    f"column {quoted(table.column_names[place])}; delete the stray quotes, or double each "
                    'inside a quoted cell, as in "tv 55"""'
                )
    if doubted:
        # A strict pass raises where the quote is never properly closed.
        deque(numbered_rows(source.path, source.dialect, strict=True), maxlen=0)
