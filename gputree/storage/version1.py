"""Models that gputree 0.1.0 stored: version 1 of the model file, and pickles that name its modules."""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from gputree.model.column import Column
from gputree.model.record import Notation, Record
from gputree.model.tree import TIES_UNKNOWN, Tree, category_sets
from gputree.storage.checks import TREE_DTYPES, require

_ADDED = ("category_offsets", "category_codes", "float32_ties")
VERSION_1_DTYPES = {name: dtype for name, dtype in TREE_DTYPES.items() if name not in _ADDED}
VERSION_1_DTYPES["left_categories"] = "?"


def upgrade_tree_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has a row of 255 booleans for each categorical split: the codes that go left."""
    arrays = dict(arrays)
    left, numbers, missing_left = (
        arrays.pop("left_categories"),
        arrays["category_set"],
        arrays["missing_go_to_left"],
    )
    require(numbers.shape == missing_left.shape, "category_set has the wrong shape")
    require(left.shape == (np.sum(numbers >= 0), 255), "left_categories has the wrong shape")
    require(np.all(left.view(np.uint8) <= 1), "left_categories is not 0 or 1")
    offsets, codes = category_sets(left, missing_left[numbers >= 0])
    require(arrays["threshold"].shape == arrays["feature"].shape, "threshold has the wrong shape")
    ties = np.uint8(TIES_UNKNOWN) * ((arrays["feature"] >= 0) & (arrays["threshold"] < np.inf))
    return arrays | {"category_offsets": offsets, "category_codes": codes, "float32_ties": ties}


class _PickledTree:
    """Becomes a Tree once the unpickler hands it its state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        _become(
            self,
            Tree(**upgrade_tree_arrays({name: state[name] for name in ("n_features", *VERSION_1_DTYPES)})),
        )


class _PickledFitted:
    """Becomes a Record in the same way."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        _become(self, Record(**state))


def _become(unpickled: Any, value: Any) -> None:
    """In place, since the pickle's other objects already refer to it."""
    vars(unpickled).update(vars(value))
    unpickled.__class__ = type(value)


# The estimators' own modules are still where those pickles name them. If one moves, it is added here.
_MOVED: dict[str, dict[str, type]] = {
    "gputree.columns.column": {"Column": Column},
    "gputree.estimators.fitted": {"Fitted": _PickledFitted},
    "gputree.estimators.public_tree": {"PublicTree": _PickledTree},
    "gputree.record": {"Notation": Notation},
    "gputree.tree": {"Tree": _PickledTree},
}


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MOVED[module.__name__])


def open_old_pickles() -> None:
    """Answer for the moved modules. `pickle.load` takes no hook, so the import system has to."""
    sys.meta_path.append(_MovedModules())
