"""What a fit learns, and the public attributes that show it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.model.column import Column
from gputree.model.record import Notation
from gputree.model.tree import Tree

PLAIN_ATTRIBUTES = ("backend_", "max_features_")


@dataclass(frozen=True)
class Fitted:
    """A model takes this in one step, so a fit that fails changes nothing."""

    tree: Tree
    columns: tuple[Column, ...]
    # The sorted labels of each output; None for regression.
    classes: tuple[Array, ...] | None
    criterion: str
    # Public attributes that the rest does not imply: PLAIN_ATTRIBUTES, and those of cross-validation.
    attributes: dict[str, Any]
    pruned_at: float = 0.0
    notation: Notation = field(default_factory=Notation)

    def with_pruned_tree(self, tree: Tree, alpha: float) -> "Fitted":
        """The same with a tree cut at alpha, for which the findings of a cross-validation do not hold."""
        attributes = {name: value for name, value in self.attributes.items() if name in PLAIN_ATTRIBUTES}
        return replace(self, tree=tree, attributes=attributes, pruned_at=float(alpha))

    def public_attributes(self) -> dict[str, Any]:
        public = {
            "tree_": self.tree,
            "n_features_in_": len(self.columns),
            "n_outputs_": self.tree.n_outputs,
            **self.attributes,
        }
        if self.columns[0].name is not None:
            public["feature_names_in_"] = np.array([column.name for column in self.columns], object)
        if self.classes is not None:
            single = len(self.classes) == 1
            public["classes_"] = self.classes[0] if single else list(self.classes)
            public["n_classes_"] = self.tree.n_classes[0] if single else self.tree.n_classes
        return public
