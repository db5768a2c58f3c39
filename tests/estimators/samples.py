"""Small seeded data sets."""

import numpy as np
import pandas as pd


def column(*values):
    return np.array(values).reshape(-1, 1)


def noisy_regression(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)).astype(np.float32)
    return X, 2 * X[:, 0] + np.sign(X[:, 1]) + rng.normal(size=rows)


def noisy_classes(rows=120, seed=0, classes=3):
    X, y = noisy_regression(rows, seed)
    return X, np.searchsorted(np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1] ** 2), y)


def customers(rows=80):
    """A table with a column of each kind, and a target that depends on all of them."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "spend": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "town": rng.choice(["Bern", "Graz", "Lyon", "Pisa"], rows),
            "member": rng.random(rows) < 0.5,
            "since": pd.Timestamp("2024-01-01", tz="Europe/Rome") + pd.to_timedelta(np.arange(rows), "D"),
        }
    )
    score = X.spend.fillna(2) + 3 * X.town.isin(["Bern", "Lyon"]) + X.member + 2 * (X.index > rows / 2)
    return X, score.to_numpy()


def rare_positives(seed):
    """y is 1 in 12% of the rows with x > 1, and in 1.3% of the rest."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=4000)
    return x[:, None], (rng.random(4000) < np.where(x > 1, 0.12, 0.013)).astype(int)
