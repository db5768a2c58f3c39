"""Placing boxes of different widths as a tidy tree, and choosing which splits fit a picture."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

from gputree.export.conditions import ROOT, Branch, children
from gputree.model.record import Record


class Layout(NamedTuple):
    branches: dict[int, Branch]
    opened: dict[int, tuple[int, int]]  # the children of each split that is shown
    centres: dict[int, float]  # from the left edge of the picture
    width: float

    @property
    def levels(self) -> int:
        return 1 + max(branch.depth for branch in self.branches.values())


def fit_layout(
    record: Record, box_width: Callable[[Branch, bool], float], width: float, levels: int, gap: float
) -> Layout:
    """Open splits, the most important first, while the tree fits. `box_width(branch, is_open)`."""
    layout = _place({0: ROOT}, {}, box_width, gap)
    importances = record.tree.compute_node_importances()
    waiting = [(0.0, 0)]
    while waiting:
        _, node = heapq.heappop(waiting)
        branch = layout.branches[node]
        sides = children(record, branch)
        if not sides or branch.depth + 2 > levels:
            continue
        branches = layout.branches | {side.node: side for side in sides}
        trial = _place(branches, layout.opened | {node: (sides[0].node, sides[1].node)}, box_width, gap)
        if trial.width <= width or node == 0:
            layout = trial
            for side in sides:
                heapq.heappush(waiting, (-importances[side.node], side.node))
    return layout


def _place(
    branches: dict[int, Branch],
    opened: dict[int, tuple[int, int]],
    box_width: Callable[[Branch, bool], float],
    gap: float,
) -> Layout:
    """Push each pair of subtrees as close as their outlines allow, with the parent midway."""
    # For each subtree, the left and right edge of each of its levels, measured from its root.
    outlines: dict[int, list[tuple[float, float]]] = {}
    reach = {}
    for node in sorted(branches, reverse=True):
        half = box_width(branches[node], node in opened) / 2
        outlines[node] = [(-half, half)]
        if node in opened:
            left, right = (outlines.pop(child) for child in opened[node])
            shift = reach[node] = (gap + max(a[1] - b[0] for a, b in zip(left, right, strict=False))) / 2
            for level in range(max(len(left), len(right))):
                start = left[level][0] - shift if level < len(left) else right[level][0] + shift
                end = right[level][1] + shift if level < len(right) else left[level][1] - shift
                outlines[node].append((start, end))
    centres = {0: -min(start for start, _ in outlines[0])}
    for node, (left_child, right_child) in sorted(opened.items()):
        centres[left_child], centres[right_child] = centres[node] - reach[node], centres[node] + reach[node]
    return Layout(branches, opened, centres, centres[0] + max(end for _, end in outlines[0]))
