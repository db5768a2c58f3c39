"""From partitions to the builder's Data, in the numbers that the whole table would get.

Each partition is profiled where it lies, the client merges the profiles, and each is then encoded.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed import Future
from sklearn.base import is_classifier

from gputree.arrays import Array
from gputree.backends import to_host
from gputree.columns.encode import encode
from gputree.columns.profile import (
    ColumnProfile,
    categorical_mask,
    make_columns,
    merge_profiles,
    profile_table,
)
from gputree.dask.partitions import Partition
from gputree.dask.pool import DaskPool
from gputree.estimators import inputs, parameters
from gputree.estimators.class_weights import apply_class_weights, class_weight_tables
from gputree.estimators.targets import encode_labels, read_targets, regression_targets, warn_of_many_classes
from gputree.model.column import Column
from gputree.problem import Data, Settings


class Encoded(NamedTuple):
    parts: list[Future]  # the Data of each partition that has rows, in order
    columns: tuple[Column, ...]
    classes: tuple[Array, ...] | None
    settings: Settings


class _Findings(NamedTuple):
    n_rows: int
    n_outputs: int
    profiles: list[ColumnProfile]
    # For each output of a classifier: the labels that occur here, and the rows of each.
    labels: tuple[Array, ...]
    counts: list[Array]


class _Labelling(NamedTuple):
    """For each output."""

    numbers: list[Array]  # the class number of each of one partition's labels
    class_weights: list[Array] | None


def encode_partitions(pool: DaskPool, partitions: Sequence[Future], model: Any) -> Encoded:
    classifies = is_classifier(model)
    profiles = [pool.submit(_profile, part, model.categorical_features, classifies) for part in partitions]
    filled = [pair for pair in zip(partitions, pool.fetch(profiles), strict=True) if pair[1]]
    findings = [found for _, found in filled]
    _check_alike(findings)
    n_rows = sum(found.n_rows for found in findings)
    inputs.check_row_limit(n_rows)
    classes, labellings = None, [None] * len(findings)
    if classifies:
        classes, labellings = _number_classes(findings, model.class_weight)
        warn_of_many_classes(classes, n_rows)
    columns = make_columns(merge_profiles(found.profiles for found in findings))
    settings = parameters.make_settings(model, n_rows, columns, classes, findings[0].n_outputs)
    parts = [
        pool.submit(_encode, partition, columns, labelling, settings.criterion)
        for (partition, _), labelling in zip(filled, labellings, strict=True)
    ]
    return Encoded(parts, columns, classes, settings)


def read_labelled(partition: Partition) -> tuple[Array, Array | None]:
    """y as [rows, outputs], and the weights, on the host."""
    n_rows = partition.X.shape[0]
    weights = inputs.read_weights(partition.sample_weight, n_rows, may_all_be_zero=True)
    return to_host(read_targets(partition.y, n_rows)), None if weights is None else to_host(weights)


def is_empty(partition: Partition) -> bool:
    n_rows, n_targets = partition.X.shape[0], len(partition.y)
    if n_rows != n_targets:
        raise ValueError(
            f"A partition of X has {n_rows} rows but that of y has {n_targets}. Take both from one "
            "dataframe, after any persist or repartition; or call compute_chunk_sizes on both arrays."
        )
    return not n_rows


def no_rows_error() -> ValueError:
    return ValueError("X is empty: none of its partitions has a row.")


def _profile(partition: Partition, categorical_features: Any, classifies: bool) -> _Findings | None:
    if is_empty(partition):
        return None
    table = inputs.read_input(partition.X).dense()
    y, weights = read_labelled(partition)
    profiles = profile_table(table, categorical_mask(table, categorical_features), weights)
    labels, numbers = encode_labels(y) if classifies else ((), y[:, :0])
    return _Findings(len(y), y.shape[1], profiles, labels, [np.bincount(output) for output in numbers.T])


def _check_alike(findings: Sequence[_Findings]) -> None:
    if not findings:
        raise no_rows_error()
    if len({(found.n_outputs, *(profile.name for profile in found.profiles)) for found in findings}) > 1:
        raise ValueError("The partitions do not all have the same columns, in the same order.")


def _number_classes(findings: Sequence[_Findings], class_weight: Any) -> tuple[tuple[Array, ...], list[Any]]:
    classes, counts, numbers = [], [], []
    for output in range(findings[0].n_outputs):
        seen = [found.labels[output] for found in findings]
        # NumPy would turn numbers into text to join them.
        mixed = len({labels.dtype.kind in "biuf" for labels in seen}) > 1
        (labels,), joined = encode_labels(np.concatenate(seen, dtype=object if mixed else None)[:, None])
        rows = np.concatenate([found.counts[output] for found in findings])
        classes.append(labels)
        counts.append(np.bincount(joined[:, 0], rows).astype(np.intp))
        numbers.append(np.split(joined[:, 0], np.cumsum([len(own) for own in seen])[:-1]))
    tables = None if class_weight is None else class_weight_tables(class_weight, classes, counts)
    return tuple(classes), [_Labelling(list(own), tables) for own in zip(*numbers, strict=True)]


def _encode(
    partition: Partition, columns: Sequence[Column], labelling: _Labelling | None, criterion: str
) -> Data:
    X = to_host(encode(inputs.read_input(partition.X).dense(), columns))
    y, weights = read_labelled(partition)
    if labelling is None:
        return Data(X, regression_targets(y, criterion), weights)
    own = encode_labels(y)[1].T
    targets = np.column_stack([table[output] for table, output in zip(labelling.numbers, own, strict=True)])
    if labelling.class_weights is not None:
        weights = apply_class_weights(labelling.class_weights, targets, weights, may_all_be_zero=True)
    return Data(X, targets, weights)
