"""A fitted model as plain data: what an estimator keeps, and all that storage and the exports read."""

from dataclasses import dataclass, field
from typing import Any

from gputree.arrays import Array
from gputree.model.column import Column
from gputree.model.tree import Tree


@dataclass(frozen=True)
class Notation:
    """The flags of `gputree fit` that gave the cells of the training file their meaning."""

    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    no_default_missing: bool = False


@dataclass(frozen=True)
class Record:
    tree: Tree
    columns: tuple[Column, ...]
    # The sorted labels of each output; None for regression.
    classes: tuple[Array, ...] | None
    criterion: str
    # The estimator's fitted attributes that the rest does not imply, by name.
    attributes: dict[str, Any] = field(default_factory=dict)
    # The alpha that the tree was cut at. The parameter may have been set to another since.
    pruned_at: float = 0.0
    notation: Notation = field(default_factory=Notation)
    # The estimator's class name and parameters. It adds them as it hands the record out, since they may be
    # set after the fit.
    estimator: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
