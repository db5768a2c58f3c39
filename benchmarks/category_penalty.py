"""Held-out scores under each `category_penalty`, beside those of category codes taken as numbers.

Run `python -m benchmarks.category_penalty FOLDER`, where the folder has the real data sets.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit, cross_val_score

import gputree
from benchmarks.files import real_sets

SPLITS = ShuffleSplit(5, test_size=0.25, random_state=0)
PENALTIES = (False, "auto", True)


class Trial(NamedTuple):
    name: str
    X: pd.DataFrame
    y: Any
    parameters: dict[str, Any]
    weights: Any = None


def postcodes(n_labels: int, rows_each: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    codes = np.arange(1000).repeat(rows_each)
    X = pd.DataFrame({"postcode": [f"p{code}" for code in codes], "noise": rng.random(len(codes))})
    return X, rng.integers(0, n_labels, 1000)[codes]


def addresses(rows_each: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng, codes = np.random.default_rng(0), np.arange(2000).repeat(rows_each)
    X = pd.DataFrame({"address": [f"a{code}" for code in codes], "x": rng.random(len(codes))})
    return X, (X.x.to_numpy() > 0.5) ^ (rng.random(len(codes)) < 0.05)


def generated_trials() -> Iterator[Trial]:
    for n_labels, rows_each in ((2, 10), (10, 10), (10, 5)):
        name = f"1,000 values x {rows_each} rows that determine one of {n_labels} labels"
        yield Trial(name, *postcodes(n_labels, rows_each), {"max_depth": 12})
    yield Trial(f"{name}, entropy", *postcodes(10, 5), {"max_depth": 12, "criterion": "entropy"})
    X, _ = postcodes(2, 10)
    labels = np.random.default_rng(1).integers(0, 2, (1000, 10)).repeat(10, axis=0)
    yield Trial("1,000 values x 10 rows that determine 10 binary outputs", X, labels, {"max_depth": 12})
    yield Trial("2,000 distinct addresses beside one useful number", *addresses(1), {"max_depth": 6})
    X, y = addresses(3)
    yield Trial("the same with 3 rows an address", X, y, {"max_depth": 6})
    yield Trial("the same, entropy", X, y, {"max_depth": 6, "criterion": "entropy"})
    weights = np.random.default_rng(1).lognormal(size=len(y))
    yield Trial("the same, Gini with log-normal weights", X, y, {"max_depth": 6}, weights)


def real_trials(folder: Path) -> Iterator[Trial]:
    def read(
        name: str, change: Callable[[pd.DataFrame], pd.DataFrame] = lambda table: table
    ) -> tuple[Any, Any]:
        file = real_sets(folder)[name]
        table = change(file.read().dropna(subset=[file.target]))
        return table.drop(columns=file.target), table[file.target]

    titanic = read("titanic", lambda table: table.drop(columns="PassengerId"))
    yield Trial("Titanic with names and tickets", *titanic, {"max_depth": 4})
    yield Trial("the same, entropy", *titanic, {"max_depth": 4, "criterion": "entropy"})
    yield Trial(
        "the same, Gini with balanced classes", *titanic, {"max_depth": 4, "class_weight": "balanced"}
    )
    leaks = list(real_sets(folder)["flights"].dropped)
    X, y = read(
        "flights", lambda table: table.drop(columns=[*leaks, "time_hour"]).sample(80_000, random_state=0)
    )
    for depth in (10, 6):
        parameters = {"criterion": "squared_error", "max_depth": depth, "min_samples_leaf": 50}
        yield Trial("80,000 flights with tail numbers, 50 rows a leaf (R²)", X, y, parameters)
    yield Trial(
        "the same, minutes late by Poisson (R²)", X, y.clip(lower=0), parameters | {"criterion": "poisson"}
    )
    yield Trial("Adult", *read("adult"), {"max_depth": 10})
    yield Trial("Bank", *read("bank"), {"max_depth": 8})


def scores(trial: Trial) -> list[float]:
    """With ordinal codes, and then under each of PENALTIES."""
    regression = trial.parameters.get("criterion") in ("squared_error", "poisson")
    kind = gputree.DecisionTreeRegressor if regression else gputree.DecisionTreeClassifier
    ordinal = trial.X.copy()
    for name in ordinal.select_dtypes(exclude="number"):
        ordinal[name] = ordinal[name].rank(method="dense")

    def score(X: pd.DataFrame, penalty: Any) -> float:
        model, weights = kind(category_penalty=penalty, **trial.parameters), {"sample_weight": trial.weights}
        return cross_val_score(model, X, trial.y, cv=SPLITS, params=weights, error_score="raise").mean()

    return [score(ordinal, False), *(score(trial.X, penalty) for penalty in PENALTIES)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # held-out rows have new names and addresses
    print('| data | depth | ordinal codes | `False` | `"auto"` | `True` |\n' + "|---" * 6 + "|")
    for trial in (*generated_trials(), *(real_trials(Path(sys.argv[1])) if sys.argv[1:] else ())):
        cells = [trial.name, str(trial.parameters["max_depth"]), *(f"{score:.3f}" for score in scores(trial))]
        print(f"| {' | '.join(cells)} |", flush=True)
