"""How a file is written, as its name and the flags say. Nothing here is guessed from its content."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

import pyarrow as pa

from gputree.cli.flags import help_panel
from gputree.cli.messages import CommandError, quoted
from gputree.columns.cells import DEFAULT_MISSING, TextFormat
from gputree.model.record import Notation
from gputree.problem import MAX_ROWS

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
TAB_SUFFIXES = (".tsv", ".tab")
MAX_ROW_BYTES = 16 * 2**20
# pyarrow takes 10 kB for each, whatever they hold.
MAX_COLUMNS = 100_000
NOT_A_TABLE = "if the file is JSON or has lost its line ends, save it as CSV; Parquet has no such limit"
option = help_panel("Reading a text file")


@dataclass(frozen=True)
class Dialect:
    sep: Annotated[
        str | None,
        option(metavar="CHAR", help="Separator, such as ';' or tab. By default a comma, or a tab in .tsv."),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, option(metavar="CHAR", help="Decimal mark: . or ,")] = None
    thousands: Annotated[str | None, option(metavar="CHAR", help="Mark between groups of digits.")] = None
    date_format: Annotated[
        str | None, option(metavar="FORMAT", help="For dates that are not ISO 8601, such as %d/%m/%Y.")
    ] = None
    encoding: Annotated[str, option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8"
    skip_rows: Annotated[int, option(metavar="N", min=0, help="Lines above the table.")] = 0
    no_header: Annotated[
        bool, option("--no-header", help="The first row is data; columns become column1, column2, ...")
    ] = False
    names: Annotated[
        str | None, option(metavar="A,B,...", help="Names for the columns of a file that has no header.")
    ] = None
    missing: Annotated[
        list[str] | None, option(metavar="WORD", help="One more word for a missing value. Repeatable.")
    ] = None
    no_default_missing: Annotated[
        bool,
        option(
            "--no-default-missing",
            help=f"Among words and labels, these are values: {' '.join(DEFAULT_MISSING)}",
        ),
    ] = False

    def __post_init__(self) -> None:
        if self.sep not in (None, "tab", r"\t") and not _is_mark(self.sep):
            raise CommandError(f"--sep takes one ASCII character or the word tab, not {quoted(self.sep)}")
        if self.thousands is not None and (len(self.thousands) != 1 or self.thousands.isalnum()):
            raise CommandError(f"--thousands takes one mark, such as a comma, not {quoted(self.thousands)}")
        if self.skip_rows > MAX_ROWS:
            raise CommandError(f"--skip-rows takes at most {MAX_ROWS:,}")
        if self.thousands == self.point:
            raise CommandError("--thousands and --decimal must differ")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise CommandError(f"unknown --encoding {quoted(self.encoding)}; try cp1252 or utf-16") from None

    @property
    def point(self) -> str:
        return self.decimal or "."

    @property
    def notation(self) -> Notation:
        words, mark = tuple(dict.fromkeys(self.missing or ())), None if self.point == "." else self.point
        return Notation(mark, self.thousands, self.date_format, words, self.no_default_missing)

    @property
    def text_format(self) -> TextFormat:
        return TextFormat.of(self.notation)

    @property
    def has_header(self) -> bool:
        return not (self.no_header or self.names)

    @property
    def codec(self) -> str:
        # This codec drops a byte-order mark, and rejects bad bytes before any row is parsed.
        return "utf-8-sig" if self.encoding.lower() in ("utf-8", "utf8") else self.encoding

    def separator(self, path: Path) -> str:
        if self.sep is None:
            return "\t" if suffix_of(path) in TAB_SUFFIXES else ","
        return self.sep if len(self.sep) == 1 else "\t"


def _is_mark(text: str | None) -> bool:
    return text is not None and len(text) == 1 and text.isascii() and text not in '"\r\n'


def compression_of(path: Path) -> str | None:
    return "gzip" if path.suffix.lower() == ".gz" else None


def suffix_of(path: Path) -> str:
    """The suffix that names the format: .tsv for data.TSV.gz."""
    return (Path(path.stem) if compression_of(path) else path).suffix.lower()


def is_parquet(path: Path) -> bool:
    return path.is_dir() or suffix_of(path) in PARQUET_SUFFIXES


def open_bytes(path: Path) -> pa.NativeFile:
    # The bytes of the name, which pyarrow would otherwise insist on encoding as UTF-8.
    return pa.input_stream(pa.OSFile(bytes(path)), compression=compression_of(path))


def numbered_rows(
    path: Path, dialect: Dialect, *, strict: bool = False, blank: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells. pyarrow keeps no line numbers, and cannot read just one row."""
    csv.field_size_limit(MAX_ROW_BYTES)
    line, size, sep = 1, 0, dialect.separator(path)

    def check_width(n_cells: int) -> None:
        if n_cells > MAX_COLUMNS:
            raise CommandError(
                f"{path}: row {line} has more than {MAX_COLUMNS:,} cells, the limit on columns; "
                + NOT_A_TABLE
            )

    def lines(text: io.TextIOWrapper) -> Iterator[str]:
        nonlocal line, size
        for number in count(1):
            if not (written := text.readline(MAX_ROW_BYTES + 1)):
                return
            if (size := size + len(written.encode())) > MAX_ROW_BYTES:
                fault = "opens a quote that is not closed within" if number > line else "is longer than"
                advice = "mend the row" if number > line else NOT_A_TABLE
                raise CommandError(
                    f"{path}: row {line} {fault} {MAX_ROW_BYTES >> 20} MiB, the limit on a row; {advice}"
                )
            if number <= dialect.skip_rows:
                line, size = number + 1, 0
                continue
            if size > MAX_COLUMNS and number == line:
                check_width(written.partition('"')[0].count(sep) + 1)  # before millions of cells are made
            # pyarrow drops a byte-order mark that the codec has left.
            yield written.removeprefix("\ufeff") if number == 1 else written

    with io.TextIOWrapper(open_bytes(path), dialect.codec, errors="replace", newline="") as text:
        reader = csv.reader(lines(text), delimiter=sep, strict=strict)
        try:
            for cells in reader:
                check_width(len(cells))
                if blank or len(cells) > 1 or "".join(cells).strip():
                    yield line, cells
                line, size = dialect.skip_rows + reader.line_num + 1, 0
        except csv.Error:
            raise CommandError(f"{path}: row {line} opens a quote that is not closed; mend the row") from None
