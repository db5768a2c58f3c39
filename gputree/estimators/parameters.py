"""From an estimator's parameters to the builder's Settings and Resources."""

import math
from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, InvalidParameterError, RealNotInt, StrOptions

from gputree.arrays import Array
from gputree.backends import choose_backend, gpu_status
from gputree.columns.field import describe
from gputree.model.column import Column
from gputree.problem import MAX_ROWS, Resources, Settings

# More threads than this contend for memory and the interpreter lock.
MAX_DEFAULT_THREADS = 8
_CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}

NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]
CONSTRAINTS: dict[str, Any] = {
    "splitter": [StrOptions({"best", "hist", "random"})],
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "min_samples_split": [
        Interval(Integral, 2, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
    ],
    "min_samples_leaf": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="neither"),
    ],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "max_features": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
    "random_state": ["random_state"],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": NOT_NEGATIVE,
    "ccp_alpha": NOT_NEGATIVE,
    "monotonic_cst": ["array-like", None],
    "categorical_features": [StrOptions({"from_dtype"}), "array-like", None],
    "max_bins": [Interval(Integral, 2, 255, closed="both")],
    "backend": [StrOptions({"auto", "cuda", "numpy"})],
    "n_jobs": [
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
        None,
    ],
    "memory_limit": [Interval(Real, 1, None, closed="left"), None],
    "verbose": ["verbose"],
    "class_weight": [dict, list, StrOptions({"balanced"}), None],
    "ccp_alphas": ["array-like", None],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
}


def check_parameters(model: Any) -> None:
    """The checks that need no data."""
    if isinstance(model.criterion, str) and model.criterion == "absolute_error":
        raise InvalidParameterError(
            'criterion="absolute_error" is not supported. For regression, use "squared_error" or "poisson".'
        )
    model._validate_params()


def canonical_criterion(model: Any) -> str:
    return _CRITERION_ALIASES.get(model.criterion, model.criterion)


def make_settings(
    model: Any, n_rows: int, columns: Sequence[Column], classes: Sequence[Array] | None, n_outputs: int
) -> Settings:
    """`classes` is None for regression."""
    max_features = count_max_features(model.max_features, len(columns))
    samples_features = max_features < len(columns)
    n_classes = (1,) * n_outputs if classes is None else tuple(len(labels) for labels in classes)
    return Settings(
        criterion=canonical_criterion(model),
        n_classes=n_classes,
        n_categories=np.array([column.n_codes for column in columns], np.intp),
        splitter=model.splitter,
        max_bins=int(model.max_bins),
        max_depth=_capped(model.max_depth),
        min_samples_split=max(2, _count_rows(model.min_samples_split, n_rows)),
        min_samples_leaf=_count_rows(model.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=float(model.min_weight_fraction_leaf),
        min_impurity_decrease=float(model.min_impurity_decrease),
        max_features=max_features if samples_features else None,
        max_leaf_nodes=_capped(model.max_leaf_nodes),
        monotonic=_monotonic(model.monotonic_cst, columns, n_classes),
        seed=_seed(model.random_state, samples_features or model.splitter == "random"),
    )


def fit_resources(model: Any) -> Resources:
    return _resources(model, choose_backend(model.backend))


def predict_resources(model: Any) -> Resources:
    """A fitted model goes to other machines, so it predicts without the GPU that its parameters ask for."""
    lacks_gpu = model.backend == "cuda" and not gpu_status().usable
    return _resources(model, "numpy" if lacks_gpu else choose_backend(model.backend))


def count_max_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, math.isqrt(n_features) if max_features == "sqrt" else n_features.bit_length() - 1)
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int(max_features * n_features))


def _resources(model: Any, backend: str) -> Resources:
    memory_limit = None if model.memory_limit is None else int(model.memory_limit)
    return Resources(backend, count_threads(model.n_jobs), memory_limit, bool(model.verbose))


_count_cores = cache(joblib.cpu_count)


def count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        return min(_count_cores(), MAX_DEFAULT_THREADS)
    return int(n_jobs if n_jobs > 0 else max(1, _count_cores() + 1 + n_jobs))


def _capped(limit: int | None) -> int | None:
    """No tree is deeper than its rows or has more leaves, so a larger limit is none."""
    return None if limit is None or limit >= MAX_ROWS else int(limit)


def _count_rows(count_or_share: Any, n_rows: int) -> int:
    if isinstance(count_or_share, Integral):
        return min(int(count_or_share), n_rows + 1)
    return math.ceil(count_or_share * n_rows)


def _seed(random_state: Any, wants_randomness: bool) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if random_state is None and not wants_randomness:
        return 0
    return int(check_random_state(random_state).randint(2**64, dtype=np.uint64))


def _monotonic(monotonic_cst: Any, columns: Sequence[Column], n_classes: tuple[int, ...]) -> Array | None:
    if monotonic_cst is None:
        return None
    if len(n_classes) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if n_classes[0] > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    signs = np.asarray(monotonic_cst)
    if signs.shape != (len(columns),):
        shape = signs.shape[0] if signs.ndim == 1 else signs.shape
        raise ValueError(f"monotonic_cst has shape {shape} but the input data X has {len(columns)} features.")
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {signs}.")
    for position in np.flatnonzero(signs).tolist():
        if columns[position].kind == "category":
            raise ValueError(
                f"{describe(columns[position].name, position)} is categorical and has no order: "
                "its monotonic_cst must be 0."
            )
    return signs.astype(np.int8) if signs.any() else None
