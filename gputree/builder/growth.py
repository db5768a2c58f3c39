"""The level loop: summarise every node, find splits for the frontier, apply them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends import ties
from gputree.backends.interface import NO_FEATURE, Backend, Frontier, Parted
from gputree.builder.best_first import BestFirst
from gputree.builder.draft import Draft
from gputree.builder.splitters import find_splits
from gputree.builder.summary import Summary, gains, summarise
from gputree.model.tree import Tree
from gputree.problem import Settings

# scikit-learn's allowance when a gain is held against min_impurity_decrease.
_EPSILON = np.finfo(np.float64).eps


class Level(NamedTuple):
    """What nodes inherit from above. Growth starts from any such list of roots."""

    n_rows: Array
    path: Array
    depth: Array
    lower: Array  # monotonic bounds on the value
    upper: Array

    @classmethod
    def root(cls, n_rows: int, seed: int) -> "Level":
        infinity = np.array([np.inf])
        return cls(np.array([n_rows]), ties.root_path(seed), np.zeros(1, np.intp), -infinity, infinity)

    def take(self, nodes: Array) -> "Level":
        return Level._make(field[nodes] for field in self)


def grow(
    backend: Backend,
    settings: Settings,
    level: Level,
    total_weight: float | None = None,
    on_level: Callable[[Array], None] = lambda count: None,
    hand_off: Callable[[Level, Array, int], Array] | None = None,
) -> Tree:
    """Grows the roots in ``level``, which become the first nodes of the result.

    ``total_weight`` is that of the whole tree's rows, if these roots are only part of it. ``on_level``
    is given the row counts of each level's nodes. ``hand_off`` is given a level, its nodes that may be split
    and the number of its first node, and returns a mask of those that it takes over; here they stay leaves.
    """
    draft = Draft(settings)
    best_first = None if settings.max_leaf_nodes is None else BestFirst(settings.max_leaf_nodes)
    parents = np.full(len(level.n_rows), -1)  # places in the level before
    directions = None  # the monotonic constraints of the splits that made this level
    while True:
        on_level(level.n_rows)
        summary = summarise(backend.rows, level.n_rows)
        if total_weight is None:
            total_weight = float(summary.weight.sum())
        if settings.monotonic is not None:
            level = _bound_values(level, summary, directions)
        parents_start = draft.level_start
        draft.add_level(summary.value, summary.impurity, level.n_rows, summary.weight)

        frontier = _frontier(settings, level, summary, parents, total_weight)
        if hand_off:
            frontier = frontier.take(~hand_off(level, frontier.nodes, draft.level_start))
        if not len(frontier.nodes):
            break
        splits = find_splits(backend, settings, frontier, summary.units)
        taken = np.flatnonzero(splits.feature != NO_FEATURE)
        if settings.min_impurity_decrease > 0 or best_first:
            nodes = frontier.nodes[taken]
            gain = gains(backend.rows.layout, summary.units, nodes, splits.score[taken], total_weight)
            enough = gain + _EPSILON >= settings.min_impurity_decrease
            taken, nodes, gain = taken[enough], nodes[enough], gain[enough]
            if best_first:
                taken = taken[
                    best_first.admit(draft.level_start + nodes, parents_start + parents[nodes], gain)
                ]
        if not len(taken):
            break

        nodes, splits = frontier.nodes[taken], splits.take(taken)
        parted = backend.rows.partition(nodes, splits)
        backend.search.next_level()
        draft.add_splits(nodes, splits, parted, level.n_rows[nodes])
        level, parents = _children(level, nodes, parted), nodes.repeat(2)
        if settings.monotonic is not None:
            directions = settings.monotonic[splits.feature]

    tree = draft.finish()
    return tree.collapse(~np.isin(np.arange(tree.node_count), best_first.nodes)) if best_first else tree


def _frontier(
    settings: Settings, level: Level, summary: Summary, parents: Array, total_weight: float
) -> Frontier:
    min_weight = settings.min_weight_fraction_leaf * total_weight
    may_split = ~summary.pure & (
        level.n_rows >= max(settings.min_samples_split, 2 * settings.min_samples_leaf)
    )
    if settings.max_depth is not None:
        may_split &= level.depth < settings.max_depth
    units = summary.units
    min_leaf_weight = np.zeros(len(may_split))
    if min_weight:
        with np.errstate(over="ignore"):
            min_leaf_weight = np.ldexp(min_weight, units.weight_shift)
        # Fractional weights are rounded by up to a unit a row, which must not refuse a leaf at the limit.
        min_leaf_weight -= summary.rounded * (level.n_rows + 1.0)
        may_split &= summary.fixed_weight >= 2 * min_leaf_weight
    nodes = np.flatnonzero(may_split)
    lower, upper = level.lower[nodes], level.upper[nodes]
    if settings.monotonic is not None and units.centre.size:
        with np.errstate(over="ignore"):
            lower, upper = np.ldexp(np.stack([lower, upper]) - units.centre[nodes, 0], units.shift[nodes])
    return Frontier(
        nodes=nodes,
        n_rows=level.n_rows[nodes],
        masses=summary.masses.take(nodes, axis=0),
        weight=summary.fixed_weight[nodes],
        min_leaf_weight=min_leaf_weight[nodes],
        lower=lower,
        upper=upper,
        path=level.path[nodes],
        parent=parents[nodes],
        sibling_count=level.n_rows.take(nodes ^ 1, mode="clip"),
        eligible=None,
    )


def _children(level: Level, nodes: Array, parted: Parted) -> Level:
    count = np.column_stack([parted.n_left, level.n_rows[nodes] - parted.n_left]).ravel()
    twice = nodes.repeat(2)
    paths = ties.child_paths(level.path[nodes])
    return Level(count, paths, level.depth[twice] + 1, level.lower[twice], level.upper[twice])


def _bound_values(level: Level, summary: Summary, directions: Array | None) -> Level:
    """Parts siblings' bounds at the middle of their values, and clips the values in ``summary`` to them."""
    value = summary.value[:, 0, -1]
    if directions is not None:
        middle = np.clip((value[0::2] / 2 + value[1::2] / 2).repeat(2), level.lower, level.upper)
        side = np.column_stack([-directions, directions]).ravel()
        lower, upper = np.where(side > 0, middle, level.lower), np.where(side < 0, middle, level.upper)
        level = level._replace(lower=lower, upper=upper)
    outside = (value < level.lower) | (value > level.upper)
    np.clip(value, level.lower, level.upper, out=value)
    if summary.value.shape[2] == 2:
        summary.value[outside, 0, 0] = 1.0 - value[outside]
    return level
