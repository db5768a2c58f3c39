"""Parquet that only a cluster's workers read. This process decides on a sample how to take each column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

import gputree.dask
from gputree.arrays import Array
from gputree.cli.choosing import TrainingSet, labelled_rows, require_columns, resolve_column_flags
from gputree.cli.converting import column_of, in_order, kind_of_text_in
from gputree.cli.dialect import Dialect
from gputree.cli.features import UNNAMED, ColumnFlags, Feature, read_more_rows
from gputree.cli.reading import SCAN_OPTIONS, open_parquet, reading
from gputree.cli.source import SourceTable
from gputree.cli.target import MOST_LIKELY_CLASSES, Target, read_more_targets
from gputree.columns.kinds import (
    are_identifiers,
    are_whole_numbers,
    is_identifier,
    is_string,
    kind_of,
    kind_of_strings,
)
from gputree.dask.pool import compute

SAMPLED_ROWS = 100_000
# Not 0, whose numbers may be the very ones in a generated column.
SAMPLE_SEED = 0x67707574
# Row groups are read together up to about this many rows.
PARTITION_ROWS = 500_000


@dataclass(frozen=True)
class _Partition:
    """Consecutive row groups of one file."""

    path: Path
    dialect: Dialect
    schema: pa.Schema
    fragment: Any
    first_row: int
    n_rows: int

    def read(self) -> SourceTable:
        with reading(self.path):
            table = self.fragment.to_table(schema=self.schema, **SCAN_OPTIONS)
        return SourceTable(self.path, self.dialect, table, self.first_row + np.arange(self.n_rows))


class PartitionedTable:
    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.n_rows, self._partitions = 0, []
        with reading(path):
            # Workers have other working directories.
            dataset = open_parquet(path.absolute())
            for file in dataset.get_fragments():
                rows = np.array([group.num_rows for group in file.row_groups], np.int64)
                numbers = (np.cumsum(rows) - rows) // PARTITION_ROWS
                for number in np.unique(numbers[rows > 0]):
                    groups = np.flatnonzero(numbers == number)
                    fragment, n_rows = file.subset(row_group_ids=groups.tolist()), int(rows[groups].sum())
                    partition = _Partition(
                        path.absolute(), dialect, dataset.schema, fragment, self.n_rows, n_rows
                    )
                    self._partitions.append(dask.delayed(partition, traverse=False))
                    self.n_rows += n_rows
        self._share = min(1.0, SAMPLED_ROWS / max(self.n_rows, 1))
        self._empty = SourceTable(path, dialect, dataset.schema.empty_table())

    def sample(self, target: str) -> SourceTable:
        require_columns(self._empty, [target, *self._empty.table.column_names], "for --target")
        parts = compute(
            [dask.delayed(_sample)(partition, target, self._share) for partition in self._partitions]
        )
        if not parts:
            return self._empty
        tables, positions = zip(*parts, strict=True)
        return replace(self._empty, table=pa.concat_tables(tables), positions=np.concatenate(positions))

    def settle_text(self, sample: SourceTable, target: str, column_flags: ColumnFlags) -> ColumnFlags:
        """Flags for the columns of text that the sample misjudges, so that it reads as all rows do."""
        column_flags = resolve_column_flags(sample, target, column_flags)
        sample, _ = labelled_rows(sample, target)
        distinct, codes, whole = [], [], set()
        for name in sample.table.column_names if self._share < 1 else ():
            if name == target or column_flags.says(name) or name.startswith(UNNAMED):
                continue
            text = column_of(sample, name)
            if not is_string(text.type) or in_order(sample, name, text) is not None:
                continue
            if is_string(sample.table[name].type) and are_whole_numbers(text):
                whole.add(name)
            is_category = kind_of_text_in(sample, name, text) == "category"
            if is_identifier(text) if is_category else name in whole:
                distinct.append(name)
            elif name in whole:
                codes.append(name)
        return replace(
            column_flags,
            categorical=[*(column_flags.categorical or ()), *self._repeating(target, distinct, whole)],
            numeric=[*(column_flags.numeric or ()), *self._amounts(target, codes)],
        )

    def _repeating(self, target: str, names: list[str], whole: set[str]) -> Iterator[str]:
        """The columns whose values repeat in all rows, though they hardly do in the sample."""
        tasks = [dask.delayed(_sketch)(part, target, names, self._share) for part in self._partitions]
        for name, sketches in zip(names, zip(*compute(tasks) if names else (), strict=True), strict=True):
            hashes, n_present, n_rows = zip(*sketches, strict=True)
            n_distinct = len(np.unique(np.concatenate(hashes))) / self._share
            if not are_identifiers(n_distinct, sum(n_present), sum(n_present if name in whole else n_rows)):
                yield name

    def _amounts(self, target: str, names: list[str]) -> Iterator[str]:
        """The columns that all rows show to be numbers, though the sample has only repeating integers."""
        tasks = [dask.delayed(_counts)(part, target, names) for part in self._partitions]
        for name, parts in zip(names, zip(*compute(tasks) if names else (), strict=True), strict=True):
            counts = pa.concat_tables(parts).group_by("values").aggregate([("counts", "sum")])
            if (
                kind_of_strings(counts["values"], counts["counts_sum"], self._empty.dialect.text_format)
                == "number"
            ):
                yield name

    def fit(self, model: Any, training: TrainingSet) -> Any:
        """A model with the same parameters, fitted to all rows."""
        kept = [replace(feature, values=None) for feature in training.features if feature.kind]
        features = dask.delayed(kept, traverse=False)
        target = dask.delayed(replace(training.target, values=training.target.values[:0]), traverse=False)
        pairs = [dask.delayed(_read, nout=2)(partition, features, target) for partition in self._partitions]
        X, y = map(list, zip(*pairs, strict=True))
        return getattr(gputree.dask, type(model).__name__)(**model.get_params()).fit(X, y)


def _sample(partition: _Partition, target: str, share: float) -> tuple[pa.Table, Array]:
    """Random rows, and some that keep a rare class or a rarely filled column from being overlooked."""
    source = partition.read()
    chosen = np.random.default_rng([SAMPLE_SEED, partition.first_row]).random(partition.n_rows) < share
    for name in source.table.column_names:
        values = column_of(source, name)
        if values.null_count == len(values):
            continue
        chosen[pc.index(values.is_valid(), True).as_py()] = True
        if name == target and kind_of(values.type):
            labels = pc.unique(values).drop_null()[: MOST_LIKELY_CLASSES + 1]
            chosen[pc.index_in(labels, values).to_numpy()] = True
    return source.table.filter(chosen), partition.first_row + np.flatnonzero(chosen)


def _counts(partition: _Partition, target: str, names: list[str]) -> list[pa.Table]:
    """For each column: its distinct `values`, and the `counts` of their rows."""
    source, _ = labelled_rows(partition.read(), target)
    return [pa.table(pc.value_counts(column_of(source, name).drop_null())) for name in names]


def _sketch(
    partition: _Partition, target: str, names: list[str], share: float
) -> list[tuple[Array, int, int]]:
    """For each column: the lowest share of its values' hashes, its values and its rows.

    A value is kept in every partition or in none, so these hashes estimate the distinct values of all rows.
    """
    source, _ = labelled_rows(partition.read(), target)
    sketches = []
    for name in names:
        text = column_of(source, name).drop_null()
        hashes = hash_array(pc.unique(text).to_numpy(zero_copy_only=False), categorize=False)
        sketches.append((hashes[hashes < share * 2.0**64], len(text), source.table.num_rows))
    return sketches


def _read(partition: _Partition, features: Sequence[Feature], target: Target) -> tuple[pa.Table, Array]:
    source, labels = labelled_rows(partition.read(), target.name)
    table = pa.table({feature.name: read_more_rows(source, feature) for feature in features})
    return table, read_more_targets(source, target, labels)
