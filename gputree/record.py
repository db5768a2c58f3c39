"""A fitted model as plain data: all that storage and the exports read."""

from dataclasses import dataclass, field
from typing import Any

from gputree.arrays import Array
from gputree.columns.column import Column
from gputree.tree import Tree


@dataclass(frozen=True)
class Record:
    tree: Tree
    columns: tuple[Column, ...]
    # The sorted labels of each output; None for regression.
    classes: tuple[Array, ...] | None
    criterion: str
    # The estimator's class name, its get_params(), and fitted attributes that the rest does not imply.
    estimator: str
    parameters: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
