"""From a table to its Column records, in two steps, so that the parts of a split table can be merged."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.columns.field import EXACT_INTEGERS, ColumnError, Field, describe
from gputree.columns.table import Table
from gputree.model.category_sets import MAX_CATEGORIES
from gputree.model.column import Column, Kind

# Why a column is categorical: the user or its dtype says so, or it merely holds text.
_DECLARED, _TEXT = 1, 2
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class ColumnProfile:
    """What some rows show of one column."""

    name: str | None
    kind: Kind
    time_zone: str | None = None
    # Rows for each category.
    counts: Counter[Any] | None = None
    merges_in_float64: bool = False
    # A part with no value in a column says little about its kind.
    blank: bool = False
    # Categorical only because it holds text.
    undeclared: bool = False


def categorical_mask(table: Table, categorical_features: Any) -> Array:
    """Not 0 for the columns that are categorical, from "from_dtype", None, names, positions or a mask."""
    n_features = table.shape[1]
    mask = np.zeros(n_features, np.int8)
    if isinstance(categorical_features, str):
        for position, field in enumerate(table.fields):
            mask[position] = _DECLARED if field.has_categorical_dtype else _TEXT * (field.kind == "category")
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
        return np.array(chosen, np.int8)
    for entry in chosen:
        mask[_position(table, entry)] = _DECLARED
    return mask


def profile_table(table: Table, categorical: Array, weights: Array | None = None) -> list[ColumnProfile]:
    """Profile a dense table. `weights`, on the host, matter only where a column is categorical."""
    plain = np.zeros(table.shape[1], bool)
    if table.matrix is not None and not _exceeds_exact_integers(table.matrix):
        plain = categorical == 0
    kind: Kind = "boolean" if table.matrix is not None and table.matrix.dtype == bool else "number"
    return [
        ColumnProfile(table.name(position), kind)
        if plain[position]
        else _profile(table.field(position), table.name(position), position, categorical[position], weights)
        for position in range(table.shape[1])
    ]


def merge_profiles(parts: Iterable[Sequence[ColumnProfile]]) -> list[ColumnProfile]:
    """The profiles of a whole table, from those of its parts."""
    return [_merge(profiles, position) for position, profiles in enumerate(zip(*parts, strict=True))]


def make_columns(profiles: Sequence[ColumnProfile]) -> tuple[Column, ...]:
    """Number the categories, and warn of whatever the numbers cannot keep apart."""
    return tuple(_column(profile, position) for position, profile in enumerate(profiles))


def _position(table: Table, entry: Any) -> int:
    if isinstance(entry, str):
        if table.names is None:
            raise ValueError(
                f"categorical_features names {entry!r}, but X has no column names. Give positions instead, "
                "as within AdaBoost and Bagging, which turn a table into an array."
            )
        if entry not in table.names:
            raise ValueError(f"categorical_features names {entry!r}, but X has no column of that name.")
        return table.names.index(entry)
    if isinstance(entry, bool) or not isinstance(entry, int | np.integer) or not 0 <= entry < table.shape[1]:
        raise ValueError(
            f"categorical_features holds {entry!r}, which is neither a column's name nor a position "
            f"from 0 to {table.shape[1] - 1}."
        )
    return int(entry)


def _profile(
    field: Field, name: str | None, position: int, categorical: int, weights: Array | None
) -> ColumnProfile:
    blank = not field.present.any()
    if not categorical:
        if field.kind == "category" and not blank:
            raise ColumnError(f"{describe(name, position)} holds text but is not among categorical_features.")
        kind: Kind = "number" if field.kind == "category" else field.kind
        return ColumnProfile(name, kind, field.time_zone, None, _merges_in_float64(field), blank)
    if field.kind in ("datetime", "duration"):
        raise ColumnError(f"{describe(name, position)} holds dates or durations, which cannot be categories.")
    labels, positions = field.factors
    # Whole numbers add up alike in any order, and an integer weight counts as repeated rows do.
    rows = np.bincount(positions + 1, None if weights is None else np.ceil(weights), len(labels) + 1)[1:]
    counts: Counter[Any] = Counter()
    for label, count in zip(labels, rows.tolist(), strict=True):
        if count:
            counts[label] += int(count)
    return ColumnProfile(name, "category", counts=counts, blank=blank, undeclared=bool(categorical == _TEXT))


def _merges_in_float64(field: Field) -> bool:
    timed = field.values.dtype.kind in "mM"
    if not timed and not _exceeds_exact_integers(field.values):
        return field.merged
    present = field.present
    exact = field.values[present].view(np.int64) if timed else field.values[present]
    return _count_distinct(exact) > _count_distinct(field.numbers()[present].astype(np.float64))


def _exceeds_exact_integers(values: Any) -> bool:
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return False
    return max(values.max().item(), -values.min().item()) > EXACT_INTEGERS


def _count_distinct(values: Array) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1


def _merge(profiles: Sequence[ColumnProfile], position: int) -> ColumnProfile:
    seen = [profile for profile in profiles if not profile.blank] or [profiles[0]]
    counts: Counter[Any] = Counter()
    for profile in seen:
        counts.update(profile.counts)
    if len({profile.kind for profile in seen}) > 1 or len({isinstance(label, str) for label in counts}) > 1:
        raise ColumnError(f"{describe(seen[0].name, position)} is not of one kind in all parts of the table.")
    return replace(
        seen[0],
        counts=counts if seen[0].kind == "category" else None,
        merges_in_float64=any(profile.merges_in_float64 for profile in seen),
    )


def _column(profile: ColumnProfile, position: int) -> Column:
    if profile.merges_in_float64:
        warnings.warn(
            f"{describe(profile.name, position)} has distinct values that are equal in float64, so no split "
            "can part them. Subtract an offset from it, or list it in categorical_features.",
            stacklevel=2,
        )
    if not profile.counts:
        return Column(profile.name, profile.kind, time_zone=profile.time_zone)
    if profile.undeclared:
        _warn_of_numbers_as_text(profile.counts, describe(profile.name, position))
    if len(profile.counts) > MAX_CATEGORIES:
        raise ColumnError(
            f"{describe(profile.name, position)} has {len(profile.counts):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. If it is an id, leave it out."
        )
    return Column(profile.name, "category", tuple(sorted(profile.counts)))


def _warn_of_numbers_as_text(counts: Counter[Any], column: str) -> None:
    """One stray cell makes a file reader give a whole column of numbers as text."""
    words = [label for label in counts if not _NUMBER.fullmatch(label)]
    if 2 * sum(counts[label] for label in words) >= counts.total():
        return
    if not words and not any("." in label for label in counts):
        return  # whole numbers kept as text are codes, such as 007
    commonest = min(words, key=lambda label: (-counts[label], label), default=None)
    content = "numbers as text" if commonest is None else f"mostly numbers, but also {commonest!r}"
    warnings.warn(
        f"{column} holds {content}, so it is taken as categories, which have no order. Convert it to "
        "numbers; or, if categories are meant, give it a categorical dtype or list it in "
        "categorical_features.",
        stacklevel=2,
    )
