"""The arrays that every builder is given, and their cache on disk."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Rows:
    X: np.ndarray  # float32
    y: np.ndarray  # int32 class numbers, or float64 targets
    X_test: np.ndarray
    y_test: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def split(cls, X, y, training_rows: int, weights=None) -> "Rows":
        return cls(X[:training_rows], y[:training_rows], X[training_rows:], y[training_rows:], weights)

    @property
    def classes(self) -> int | None:
        """None for regression."""
        return None if self.y.dtype.kind == "f" else int(max(self.y.max(), self.y_test.max())) + 1


class Dataset(Protocol):
    @property
    def key(self) -> str:
        """A file name that no other rows have."""

    def make(self) -> Rows: ...


def store(dataset: Dataset, cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    rows = dataset.make()
    # Renamed once whole, so that an interrupted run leaves no half of a data set behind its name.
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        folder = Path(scratch, dataset.key)
        folder.mkdir()
        for name, array in vars(rows).items():
            if array is not None:
                np.save(folder / name, array)
        folder.rename(cache / dataset.key)


def read(folder: Path) -> Rows:
    return Rows(**{path.stem: np.load(path) for path in folder.glob("*.npy")})
