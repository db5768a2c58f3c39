"""One builder on one data set: what is measured, inside the case's own process."""

import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sklearn.metrics import accuracy_score, f1_score, r2_score

from benchmarks.builders import BUILDERS
from benchmarks.meters import HostPeak, cupy, device_peak, median_time, timed, warm_times
from benchmarks.rows import Dataset, read
from gputree.backends import to_host


@dataclass(frozen=True)
class Case:
    builder: str
    dataset: Dataset
    max_depth: int | None = 12
    on_device: bool = False  # the rows are there before the clock starts
    cold: bool = False  # the first fit finds no compiled kernels on disk
    repeat_seconds: float = 12.0  # fits are repeated while they fit in this time


def measure_case(folder: Path, case: Case, repeats: int) -> dict:
    with tempfile.TemporaryDirectory() as empty:
        if case.cold:
            os.environ["CUPY_CACHE_DIR"] = empty
        return _measure(folder, case, repeats)


def _measure(folder: Path, case: Case, repeats: int) -> dict:
    builder, rows = BUILDERS[case.builder], read(folder)
    X, y, weights = rows.X, rows.y, rows.weights
    if case.on_device:
        X, y, weights = (None if array is None else cupy().asarray(array) for array in (X, y, weights))
    tree = builder.new_tree(rows.classes, case.max_depth)

    def fit():
        tree.fit(X, y, weights)

    with HostPeak() as host:
        first = timed(fit, builder.gpu)
    warm = warm_times(fit, first, repeats, case.repeat_seconds, builder.gpu)
    predicted = to_host(tree.predict(rows.X_test))
    if rows.classes:
        predicted = predicted.astype(rows.y_test.dtype)
    return {
        "rows": len(rows.X),
        "features": rows.X.shape[1],
        "classes": rows.classes,
        "input_bytes": rows.X.nbytes,
        "first_fit_seconds": first,
        "warm_fit_seconds": warm,
        "fit_seconds": statistics.median(warm or [first]),
        "predict_seconds": median_time(
            lambda: tree.predict(X), repeats, case.repeat_seconds / 8, builder.gpu
        ),
        "host_bytes": host.bytes,
        "device_bytes": device_peak(fit) if builder.gpu else None,
        "score": (accuracy_score if rows.classes else r2_score)(rows.y_test, predicted),
        "macro_f1": f1_score(rows.y_test, predicted, average="macro") if rows.classes else None,
        "leaves": tree.leaves(),
    }
