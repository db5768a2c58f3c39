"""From a table to its Column records, in two steps, so that the parts of a split table can be merged."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.columns.column import Column, Kind
from gputree.columns.field import ColumnError, Field, describe, exceeds_exact_integers
from gputree.columns.table import Table
from gputree.tree import MAX_CATEGORIES


@dataclass(frozen=True)
class Survey:
    """What some rows show of one column."""

    name: str | None
    kind: Kind
    time_zone: str | None = None
    # Rows for each category.
    counts: Counter[Any] | None = None
    merges_in_float64: bool = False
    # A part with no value in a column says little about its kind.
    blank: bool = False


def categorical_mask(table: Table, categorical_features: Any) -> Array:
    """Which columns are categorical, from "from_dtype", None, names, positions or a mask."""
    n_features = table.shape[1]
    mask = np.zeros(n_features, bool)
    if isinstance(categorical_features, str):
        mask[: len(table.fields)] = [field.has_categorical_dtype for field in table.fields]
        return mask
    if isinstance(categorical_features, Mapping):
        raise ValueError(
            "categorical_features must be a list of names, positions or booleans, not a mapping."
        )
    chosen = [] if categorical_features is None else list(categorical_features)
    if chosen and all(isinstance(entry, bool | np.bool_) for entry in chosen):
        if len(chosen) != n_features:
            raise ValueError(
                f"The categorical_features mask has {len(chosen)} entries, but X has {n_features} columns."
            )
        return np.array(chosen)
    for entry in chosen:
        mask[_position(table, entry)] = True
    return mask


def survey_table(table: Table, categorical: Array, weights: Array | None = None) -> list[Survey]:
    """Survey a dense table. `weights`, on the host, matter only where a column is categorical."""
    plain = np.zeros(table.shape[1], bool)
    if table.matrix is not None and not exceeds_exact_integers(table.matrix):
        plain = ~categorical
    kind: Kind = "boolean" if table.matrix is not None and table.matrix.dtype == bool else "number"
    return [
        Survey(table.name(position), kind)
        if plain[position]
        else _survey(table.field(position), table.name(position), position, categorical[position], weights)
        for position in range(table.shape[1])
    ]


def merge_surveys(parts: Iterable[Sequence[Survey]]) -> list[Survey]:
    """The surveys of a whole table, from those of its parts."""
    return [_merge(surveys, position) for position, surveys in enumerate(zip(*parts, strict=True))]


def make_columns(surveys: Sequence[Survey]) -> tuple[Column, ...]:
    """Number the categories, and warn of whatever the numbers cannot keep apart."""
    return tuple(_column(survey, position) for position, survey in enumerate(surveys))


def _position(table: Table, entry: Any) -> int:
    if isinstance(entry, str):
        if table.names is None or entry not in table.names:
            raise ValueError(f"categorical_features names {entry!r}, but X has no column of that name.")
        return table.names.index(entry)
    if isinstance(entry, bool) or not isinstance(entry, int | np.integer) or not 0 <= entry < table.shape[1]:
        raise ValueError(
            f"categorical_features holds {entry!r}, which is neither a column's name nor a position "
            f"from 0 to {table.shape[1] - 1}."
        )
    return int(entry)


def _survey(
    field: Field, name: str | None, position: int, categorical: bool, weights: Array | None
) -> Survey:
    blank = not field.present.any()
    if not categorical:
        if field.kind == "category" and not blank:
            raise ColumnError(f"{describe(name, position)} holds text but is not among categorical_features.")
        kind: Kind = "number" if field.kind == "category" else field.kind
        return Survey(name, kind, field.time_zone, None, field.merges_in_float64(), blank)
    if field.kind in ("datetime", "duration"):
        raise ColumnError(f"{describe(name, position)} holds dates or durations, which cannot be categories.")
    labels, positions = field.factors
    # Whole numbers add up alike in any order, and an integer weight counts as repeated rows do.
    rows = np.bincount(positions + 1, None if weights is None else np.ceil(weights), len(labels) + 1)[1:]
    counts: Counter[Any] = Counter()
    for label, count in zip(labels, rows.tolist(), strict=True):
        if count:
            counts[label] += int(count)
    return Survey(name, "category", counts=counts, blank=blank)


def _merge(surveys: Sequence[Survey], position: int) -> Survey:
    seen = [survey for survey in surveys if not survey.blank] or [surveys[0]]
    counts: Counter[Any] = Counter()
    for survey in seen:
        counts.update(survey.counts)
    if len({survey.kind for survey in seen}) > 1 or len({isinstance(label, str) for label in counts}) > 1:
        raise ColumnError(f"{describe(seen[0].name, position)} is not of one kind in all parts of the table.")
    return replace(
        seen[0],
        counts=counts if seen[0].kind == "category" else None,
        merges_in_float64=any(survey.merges_in_float64 for survey in seen),
    )


def _column(survey: Survey, position: int) -> Column:
    if survey.merges_in_float64:
        warnings.warn(
            f"{describe(survey.name, position)} has distinct values that are equal in float64, so no split "
            "can part them. Subtract an offset from it, or list it in categorical_features.",
            stacklevel=2,
        )
    if not survey.counts:
        return Column(survey.name, survey.kind, time_zone=survey.time_zone)
    labels = sorted(survey.counts)
    if len(labels) <= MAX_CATEGORIES:
        return Column(survey.name, "category", tuple(labels))
    # The sort is stable, so among equally rare values the last in order are pooled.
    labels.sort(key=survey.counts.__getitem__, reverse=True)
    kept, pooled = sorted(labels[: MAX_CATEGORIES - 1]), sorted(labels[MAX_CATEGORIES - 1 :])
    warnings.warn(
        f"{describe(survey.name, position)} has {len(labels):,} categories and the cap is {MAX_CATEGORIES}: "
        f"the rarest {len(pooled):,} are pooled into one.",
        stacklevel=2,
    )
    return Column(survey.name, "category", tuple(kept), tuple(pooled))
