"""Joins subtrees that were grown elsewhere to the leaves that stood for them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gputree.arrays import Array
from gputree.model.tree import LEAF, NODE_ARRAYS, Tree


def graft(top: Tree, stubs: Sequence[Array], forests: Sequence[Tree]) -> Tree:
    """Root i of each forest replaces the node ``stubs[forest][i]``. `in_level_order` must follow."""
    trees = [top, *forests]
    names = (*NODE_ARRAYS, "category_codes")
    joined = replace(top)
    for name in names:
        setattr(joined, name, np.concatenate([getattr(tree, name) for tree in trees]))
    sizes = np.concatenate([np.diff(tree.category_offsets) for tree in trees])
    joined.category_offsets = np.append(0, np.cumsum(sizes))
    first, first_set = top.node_count, top.n_category_sets
    for nodes, forest in zip(stubs, forests, strict=True):
        own = slice(first, first + forest.node_count)
        inner = forest.children_left != LEAF
        joined.children_left[own] += first * inner
        joined.children_right[own] += first * inner
        joined.category_set[own] += first_set * (forest.category_set >= 0)
        for name in NODE_ARRAYS:
            array = getattr(joined, name)
            array[nodes] = array[own][: len(nodes)]
        first, first_set = own.stop, first_set + forest.n_category_sets
    return joined


def in_level_order(tree: Tree) -> Tree:
    """Numbers the nodes as growth in one piece would, and drops the roots that grafting left over."""
    return tree.collapse(np.zeros(tree.node_count, bool))
