"""Scores over all partitions, from a few sums of each."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from gputree.arrays import Array
from gputree.backends import to_host
from gputree.dask.encoding import is_empty, no_rows_error, read_labelled
from gputree.dask.partitions import Partition, match_partitions
from gputree.dask.pool import compute
from gputree.estimators.inputs import as_bounded_floats, no_weight_error


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    weights, scores = _means(_accuracy, model, X, y, sample_weight)
    return float(np.average(scores, weights=weights))


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    weights, moments = _means(_moments, model, X, y, sample_weight)
    mean, within, error = np.average(moments, axis=0, weights=weights)
    means = moments[:, 0]
    between = np.average((means - mean) ** 2, axis=0, weights=weights) * (np.ptp(means, axis=0) > 0)
    variance = within + between
    # As in scikit-learn, a constant target scores 1 if it is met, else 0.
    unexplained = np.divide(error, variance, out=(error > 0).astype(float), where=variance > 0)
    return float(np.mean(1 - unexplained))


def _means(measure: Callable[..., Any], model: Any, *rows: Any) -> tuple[Array, Array]:
    """The weight and the measure of each partition that has weight."""
    shared = dask.delayed(model, traverse=False)
    tasks = [dask.delayed(_weigh)(measure, shared, partition) for partition in match_partitions(*rows)]
    found = [pair for pair in compute(tasks) if pair]
    if not found:
        raise no_rows_error()
    weighed = [pair for pair in found if pair[0]]
    if not weighed:
        raise no_weight_error("sample_weight")
    weights, means = zip(*weighed, strict=True)
    return np.array(weights), np.array(means)


def _weigh(measure: Callable[..., Any], model: Any, partition: Partition) -> tuple[float, Any] | None:
    if is_empty(partition):
        return None
    y, weights = read_labelled(partition)
    total = len(y) if weights is None else weights.sum()
    return total, measure(model, partition.X, y, weights) if total else None


def _accuracy(model: Any, X: Any, y: Array, weights: Array | None) -> float:
    return model.score(X, y, weights)


def _moments(model: Any, X: Any, y: Array, weights: Array | None) -> list[Array]:
    """For each output: the mean, the variance and the mean squared error."""
    y = as_bounded_floats(y, "y")
    predictions = to_host(model.predict(X)).reshape(len(y), -1)
    if predictions.shape != y.shape:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model has {predictions.shape[1]}.")
    # Centred on a value that occurs, so that a constant target has a variance of exactly zero.
    mean = y[0] + np.average(y - y[0], axis=0, weights=weights)
    return [mean, *(np.average((y - centre) ** 2, axis=0, weights=weights) for centre in (mean, predictions))]
