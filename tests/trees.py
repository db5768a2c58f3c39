"""Comparing fitted trees."""

from dataclasses import fields

import numpy as np

from gputree.model.tree import Tree


def assert_same_tree(a: Tree, b: Tree) -> None:
    """Every array has the same type, shape and bits, so that even 0.0 and -0.0 differ."""
    for field in fields(Tree):
        first, second = np.asarray(getattr(a, field.name)), np.asarray(getattr(b, field.name))
        assert first.dtype == second.dtype, f"{field.name}: {first.dtype} against {second.dtype}"
        assert first.shape == second.shape, f"{field.name}: shape {first.shape} against {second.shape}"
        bits = f"u{first.itemsize}"
        differing = np.argwhere(first.view(bits) != second.view(bits))
        if len(differing):
            at = tuple(differing[0].tolist())
            raise AssertionError(
                f"{field.name} differs in {len(differing)} places, first at {at}: "
                f"{first[at]!r} against {second[at]!r}"
            )
