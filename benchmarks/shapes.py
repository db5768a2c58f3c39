"""Awkward shapes: one size is far larger than usual. Each also comes at a tenth of that size."""

from dataclasses import replace
from typing import NamedTuple

from benchmarks.case import Case
from benchmarks.generated import Generated

FULL_ROWS = 1_000_000


class Shape(NamedTuple):
    name: str
    what: str
    large: Case
    small: Case
    # How much more there is to do for each row of each node: ten times, or the same if rows are the size.
    width: int


def shapes(builder: str, rows: int) -> list[Shape]:
    """At fewer reference rows than FULL_ROWS, the sizes shrink in proportion."""

    def size(full: int, least: int = 20) -> int:
        return max(least, full * min(rows, FULL_ROWS) // FULL_ROWS)

    def shape(name, what, dataset, varied, max_depth=None, **parameters) -> Shape:
        large = Case(builder, dataset, max_depth, parameters=tuple(parameters.items()), repeat_seconds=3)
        tenth = replace(dataset, **{field: getattr(dataset, field) // 10 for field in varied})
        return Shape(name, what, large, replace(large, dataset=tenth), 1 if "rows" in varied else 10)

    own, many = size(500, 100), size(10_000, 200)
    return [
        shape("wide", "500 x 20,000", Generated("plane", size(500, 50), size(20_000)), ["features"]),
        shape(
            "classes",
            "1,000 classes, 10,000 x 28, depth 12",
            Generated("reference", many, classes=size(1000)),
            ["classes"],
            max_depth=12,
        ),
        shape(
            "own-class",
            "500 x 10, each row its own class",
            Generated("in-turn", own, 10, classes=own),
            ["rows", "classes"],
        ),
        shape(
            "outputs",
            "100 outputs, 10,000 x 28",
            Generated("outputs", many, classes=size(100)),
            ["classes"],
        ),
        shape("chain", "depth 5,000", Generated("chain", size(5001, 100), 1), ["rows"]),
        shape(
            "random",
            '`splitter="random"`, 100,000 x 28',
            Generated("reference", size(100_000, 1000)),
            ["rows"],
            splitter="random",
        ),
        shape(
            "sqrt",
            '`max_features="sqrt"`, 2,000 x 5,000',
            Generated("plane", size(2000, 50), size(5000)),
            ["features"],
            max_features="sqrt",
        ),
    ]
