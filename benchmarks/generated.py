"""Data sets that need no file."""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_iris, make_classification

from benchmarks.rows import Rows

MAX_TEST_ROWS = 200_000
CATEGORICAL_FEATURES = (0, 1, 2, 3)


def _reference(rows, features, classes, rng):
    informative = features // 2
    X, y = make_classification(
        rows,
        features,
        n_informative=informative,
        n_redundant=features // 4,
        n_classes=classes,
        n_clusters_per_class=min(8, 2**informative // classes),
        flip_y=0.1,
        class_sep=0.7,
        random_state=0,
    )
    return X.astype(np.float32), y.astype(np.int32)


def _regression(rows, features, classes, rng):
    X, labels = _reference(rows, features, classes, rng)
    return X, 4.0 * labels + np.sin(X[:, 0]) + 0.1 * X[:, 1] * X[:, 2] + rng.standard_normal(rows)


def _missing(rows, features, classes, rng):
    X, y = _reference(rows, features, classes, rng)
    X[rng.random(X.shape, np.float32) < 0.1] = np.nan
    return X, y


def _categories(rows, features, classes, rng):
    X, y = _reference(rows, features, classes, rng)
    for feature, count in zip(CATEGORICAL_FEATURES, (3, 12, 60, 250), strict=True):
        edges = np.quantile(X[:, feature], np.arange(1, count) / count)
        X[:, feature] = rng.permutation(count)[np.searchsorted(edges, X[:, feature])]
    return X, y


def _rare_tail(rows, features, classes, rng):
    """The rule holds for the top 0.1% of a skewed column, which is less than one of 256 quantile bins."""
    X = np.exp(2 * rng.standard_normal((rows, features), np.float32))
    return X, (X[:, 0] > np.quantile(X[:, 0], 0.999)).astype(np.int32)


def _noise(rows, features, classes, rng):
    return rng.standard_normal((rows, features), np.float32), rng.integers(classes, size=rows, dtype=np.int32)


def _wave(rows, features, classes, rng):
    X = rng.standard_normal((rows, features), np.float32)
    return X, (np.sin(3 * X[:, 0]) + 0.5 * rng.standard_normal(rows) > 0).astype(np.int32)


def _levels(rows, features, classes, rng):
    """Some reference features, each cut into 50 categories whose codes have no order."""
    X, y = _reference(rows, 28, classes, rng)
    levels = X[:, :features].argsort(axis=0).argsort(axis=0) * 50 // rows
    return rng.permutation(50)[levels].astype(np.float32), y


def _plane(rows, features, classes, rng):
    X = rng.standard_normal((rows, features), np.float32)
    return X, (X[:, :5].sum(axis=1) + rng.standard_normal(rows) > 0).astype(np.int32)


def _in_turn(rows, features, classes, rng):
    return rng.standard_normal((rows, features), np.float32), np.arange(rows, dtype=np.int32) % classes


def _outputs(rows, features, outputs, rng):
    X = rng.standard_normal((rows, features), np.float32)
    return X, X @ rng.standard_normal((features, outputs)) + rng.standard_normal((rows, outputs))


def _chain(rows, features, classes, rng):
    """Labels alternate along the feature, so each split takes off one row."""
    numbers = np.arange(rows, dtype=np.int32)
    return numbers[:, None].repeat(features, axis=1).astype(np.float32), numbers % classes


_MAKERS = {
    "reference": _reference,
    "weighted": _reference,
    "regression": _regression,
    "missing": _missing,
    "categories": _categories,
    "rare-tail": _rare_tail,
    "noise": _noise,
    "wave": _wave,
    "levels": _levels,
    "plane": _plane,
    "in-turn": _in_turn,
    "outputs": _outputs,
    "chain": _chain,
}


@dataclass(frozen=True)
class Generated:
    kind: str
    rows: int  # to train on; the unseen rows come on top
    features: int = 28
    classes: int = 2  # or outputs

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.rows}x{self.features}x{self.classes}"

    def make(self) -> Rows:
        rng = np.random.default_rng(0)
        total = self.rows + min(self.rows // 4, MAX_TEST_ROWS)
        X, y = _MAKERS[self.kind](total, self.features, self.classes, rng)
        weights = rng.lognormal(size=self.rows) if self.kind == "weighted" else None
        return Rows.split(X, y, self.rows, weights)


@dataclass(frozen=True)
class Iris:
    """All 150 rows, for the cost of a tiny fit. Its score is on the same rows."""

    key = "iris"

    def make(self) -> Rows:
        X, y = load_iris(return_X_y=True)
        X, y = X.astype(np.float32), y.astype(np.int32)
        return Rows(X, y, X, y)
