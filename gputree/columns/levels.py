"""The levels of an ordered categorical: one order for all parts of a table, and a place for new levels."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from gputree.columns.field import ColumnError

_JUST_BELOW = 2.0**-24


def merge_orders(orders: Iterable[tuple[Any, ...]], column: str) -> tuple[Any, ...]:
    """The one order of which each is a part. Parts that sorted their own levels give the sorted order."""
    distinct = set(orders)
    if len(distinct) == 1:
        return distinct.pop()
    if all(map(is_rising, distinct)):
        return tuple(sorted(set().union(*distinct)))
    neighbours = {pair for order in distinct for pair in pairwise(order)}
    sorter: TopologicalSorter[Any] = TopologicalSorter({level: () for order in distinct for level in order})
    for lower, higher in neighbours:
        sorter.add(higher, lower)
    try:
        merged = tuple(sorter.static_order())
        if neighbours.issuperset(pairwise(merged)):
            return merged
    except CycleError:
        pass
    raise ColumnError(
        f"{column} is ordered, but the parts of the table do not settle one order of its levels. Give every "
        "part the same levels, or name the column as categorical to split it by sets."
    )


def is_rising(levels: Sequence[Any]) -> bool:
    return all(lower < higher for lower, higher in pairwise(levels))


def place_new_levels(levels: Sequence[Any], known: Mapping[Any, int]) -> dict[Any, float]:
    """A number for each new level that lies between two neighbours among the known ones, or past an end.

    It is just below the next known level's, so `size <= medium` is true of exactly the levels that go left.
    """
    codes = {**known, None: len(known)}
    places: dict[Any, float] = {}
    lower, pending = -1, []
    for level in [*levels, None]:
        if level not in codes:
            pending.append(level)
            continue
        if codes[level] == lower + 1:
            places |= dict.fromkeys(pending, codes[level] - _JUST_BELOW)
        lower, pending = codes[level], []
    return places
