"""A file or a folder to a table: one pyarrow call, driven by the flags."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet

from gputree.cli import layout
from gputree.cli.dialect import MAX_ROW_BYTES, Dialect, is_parquet, numbered_rows, open_bytes
from gputree.cli.messages import CommandError, listed
from gputree.cli.source import SourceTable
from gputree.columns.cells import trimmed
from gputree.export.wording import counted

# Whole row groups: pyarrow's smaller batches are slower to read and must be joined again.
SCAN_OPTIONS = {
    "batch_size": 2**20,
    "fragment_scan_options": pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=False),
}


def read_source(path: Path, dialect: Dialect, wanted: Collection[str] = ()) -> SourceTable:
    """Read all of a table. The wanted column names only help to say what is wrong with it."""
    with reading(path):
        if is_parquet(path):
            return SourceTable(path, dialect, open_parquet(path).to_table(**SCAN_OPTIONS))
        source = _read_text(path, dialect, wanted)
    layout.check_swallowed_rows(source)
    return source


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Failures inside name the file."""
    if not path.exists():
        raise CommandError(f"{path}: no such file or folder")
    if not (path.is_file() or path.is_dir()):
        raise CommandError(f"{path}: is a pipe or a device; save the table to a file first")
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise CommandError(f"{path}: cannot be read: {error}") from error


def parquet_files(folder: Path) -> list[Path]:
    """The data files under a folder, with part.2 before part.10. Names such as _SUCCESS are not data."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise CommandError(f"{folder}: the folder holds no Parquet files")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def open_parquet(path: Path) -> pyarrow.dataset.Dataset:
    """Only the schemas are read."""
    files = parquet_files(path) if path.is_dir() else [path]
    schemas = [_parquet_schema(file) for file in files]
    for file, schema in zip(files, schemas, strict=True):
        if unshared := sorted(set(schema.names) ^ set(schemas[0].names)):
            raise CommandError(f"{path}: only one of {files[0].name} and {file.name} has {listed(unshared)}")
    partitioning = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
    # Left alone, pyarrow would force every file into the types of the first.
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    names = [str(file) for file in files]
    for field in pyarrow.dataset.dataset(names, **partitioning).schema:
        if field.name not in schema.names:
            # A partition such as code=007 must keep its zeros.
            padded = any(re.search(rf"{re.escape(field.name)}=0\d", name) for name in names)
            schema = schema.append(field.with_type(pa.string()) if padded else field)
    # Mapped and not buffered, a file is never copied whole, which was most of the time of reading it.
    mapped = pyarrow.fs.LocalFileSystem(use_mmap=True)
    return pyarrow.dataset.dataset(names, schema=schema, filesystem=mapped, **partitioning)


def _parquet_schema(file: Path) -> pa.Schema:
    try:
        return pyarrow.parquet.read_schema(file)
    except pa.ArrowInvalid as error:
        raise CommandError(f"{file}: is not a Parquet file, or is damaged or cut short") from error


def _read_text(path: Path, dialect: Dialect, wanted: Collection[str]) -> SourceTable:
    try:
        table = _parse(path, dialect, skip_blank_lines=True)
        if table.num_columns == 1 and table.column_names[0].strip() in (*wanted, "f0"):
            # With one column, a blank line is how a row with a missing value is written.
            table = _parse(path, dialect, skip_blank_lines=False)
    except UnicodeError as error:
        raise CommandError(f"{path}: {layout.explain_encoding(path, dialect)}") from error
    except pa.ArrowInvalid as error:
        cause = (
            layout.explain_misplaced_header(path, dialect, wanted)
            or (dialect.codec == Dialect().codec and layout.explain_signature(path))
            or layout.explain_uneven_rows(path, dialect, wanted)
        )
        raise CommandError(f"{path}: {cause or error}") from error
    names = _column_names(table, dialect)
    misplaced = len(names) == 1 or not dialect.has_header or not set(names) & set(wanted)
    if misplaced and (cause := layout.explain_misplaced_header(path, dialect, wanted)):
        raise CommandError(f"{path}: {cause}")
    if len(names) != table.num_columns:
        raise CommandError(
            f"{path}: has {counted(table.num_columns, 'column')}, but --names gives {len(names)}"
        )
    return SourceTable(path, dialect, table.rename_columns(names))


def _parse(path: Path, dialect: Dialect, skip_blank_lines: bool) -> pa.Table:
    """Every cell as text: typed here, "007" would lose its zeros and a stray cell would pass unseen."""
    _, first_row = next(numbered_rows(path, dialect), (0, []))
    # Arrow takes types by column name, so the columns go by its own names and the header is read as a row.
    as_text = {f"f{place}": pa.string() for place in range(len(first_row))}
    with open_bytes(path) as stream:
        table = pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(
                block_size=MAX_ROW_BYTES,
                skip_rows=dialect.skip_rows,
                autogenerate_column_names=True,
                encoding=dialect.codec,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator(path),
                newlines_in_values=True,
                ignore_empty_lines=skip_blank_lines,
                invalid_row_handler=lambda row: "skip" if _is_blank(row) else "error",
            ),
            pyarrow.csv.ConvertOptions(column_types=as_text),
        )
    if not dialect.has_header:
        return table
    return table.slice(1).rename_columns([column[0].as_py() for column in table.columns])


def _is_blank(row: pyarrow.csv.InvalidRow) -> bool:
    return row.actual_columns == 1 and not row.text.strip()


def _column_names(table: pa.Table, dialect: Dialect) -> list[str]:
    if dialect.no_header and not dialect.names:
        return [f"column{place}" for place in range(1, table.num_columns + 1)]
    written = dialect.names.split(",") if dialect.names else table.column_names
    names = trimmed(pa.chunked_array([written])).to_pylist()
    # Unnamed columns get the names that pandas gives them, so that its files match too.
    return [name or f"Unnamed: {place}" for place, name in enumerate(names)]
