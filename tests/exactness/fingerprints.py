"""Seeded fits through the public estimators, and a hash of every bit of each tree.

`python -m tests.exactness.fingerprints` prints the hashes of the gputree that it imports.
"""

import hashlib
import json
from itertools import product

import numpy as np

import gputree

ARRAYS = (
    "children_left",
    "children_right",
    "feature",
    "threshold",
    "missing_go_to_left",
    "category_set",
    "left_categories",
    "value",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
)
CRITERIA = ("gini", "entropy", "squared_error", "poisson")
TRAITS = {
    "plain": {},
    "float32": {"dtype": "f4"},
    "whole weights": {"weights": "whole"},
    "fractional weights": {"weights": "fractions"},
    "wild weights": {"weights": "wild"},
    "gaps": {"gaps": 0.15},
    "categories": {"categories": (2, 6, 30, 255)},
    "categories and gaps": {"categories": (7, 40), "gaps": 0.1, "classes": 2, "min_samples_leaf": 3},
    "outputs": {"outputs": 3, "categories": (12,)},
    "many classes": {"classes": 25, "max_bins": 16},
    "monotonic": {"classes": 2, "gaps": 0.05, "monotonic_cst": [1, 0, -1, 0, 1, 0]},
    "leaf sizes": {"weights": "fractions", "min_samples_split": 30, "min_weight_fraction_leaf": 0.02},
    "best first": {"max_leaf_nodes": 24, "min_impurity_decrease": 1e-4, "categories": (9,)},
    "pruned": {"ccp_alpha": 2e-3, "categories": (20,)},
    "everything": {"outputs": 2, "weights": "wild", "gaps": 0.2, "categories": (5, 90), "max_depth": 7},
    "sampled bins": {"rows": 20_000, "weights": "whole", "max_depth": 3},
}
CASES = {
    f"{criterion}, {splitter}, {name}": {"criterion": criterion, "splitter": splitter, **traits}
    for criterion, splitter, (name, traits) in product(CRITERIA, ("best", "hist", "random"), TRAITS.items())
}


def fingerprint(tree):
    digest = hashlib.sha256()
    for name in ARRAYS:
        array = np.ascontiguousarray(getattr(tree, name))
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]


def fit(case, **resources):
    seed = int.from_bytes(hashlib.sha256(case.encode()).digest()[:4], "little")
    return _fit(seed, **CASES[case], **resources)


def _fit(seed, rows=700, dtype="f8", gaps=0, categories=(), classes=3, outputs=1, weights=None, **parameters):
    # A frozen generator and the four operations only, so that the rows have the same bits on any machine.
    rng = np.random.RandomState(seed)
    u = rng.random_sample((6, rows))
    numeric = [u[0], np.floor(9 * u[1]), 1 / u[2], np.where(u[3] < 0.6, 0.25, u[3] - 0.8), u[4] < 0.3, u[0]]
    codes = [np.floor(count * rng.random_sample(rows) * u[5]) for count in categories]
    X = np.column_stack(numeric + codes).astype(dtype)
    signal = u[0] * u[1] + u[2] * u[3] + sum(column * 7 % 5 / 8 for column in codes)
    y = signal[:, None] + rng.random_sample((rows, outputs)) * 0.6
    X[rng.random_sample(X.shape) < gaps] = np.nan
    if parameters["criterion"] in ("gini", "entropy"):
        kind, y = gputree.DecisionTreeClassifier, np.floor(y / y.max() * classes * 0.999)
    else:
        kind, y = gputree.DecisionTreeRegressor, y * y * (y > 0.5)
    w = rng.random_sample(rows)
    wild = np.ldexp(w, rng.randint(-60, 60, rows))
    weights = {None: None, "whole": np.floor(4 * w), "fractions": w, "wild": wild}[weights]
    model = kind(categorical_features=list(range(6, X.shape[1])), random_state=seed, **parameters)
    return model.fit(X, y, weights).tree_


if __name__ == "__main__":
    print(json.dumps({case: fingerprint(fit(case, backend="numpy")) for case in CASES}, indent=1))
