"""The features that a node draws under max_features, and the thresholds that the "random" splitter draws."""

import numpy as np

from gputree.arrays import Array
from gputree.backends.hashing import feature_hash, mix, shuffled_features
from gputree.backends.interface import NO_FEATURE, Backend, Frontier, Splits
from gputree.backends.keys import keys_of, values_of
from gputree.backends.plan import slices
from gputree.problem import Settings

# Bounds the tables of nodes by features that this module makes.
_TABLE_CELLS = 1 << 18


def find_drawn_splits(backend: Backend, settings: Settings, frontier: Frontier) -> Splits:
    n_features = len(settings.n_categories)
    n_drawn = min(settings.max_features or n_features, n_features)
    if n_drawn == n_features and settings.splitter != "random":
        return backend.find_splits(frontier)
    parts = []
    for part in slices(len(frontier.nodes), _TABLE_CELLS // n_drawn):
        nodes = frontier.take(part)
        if n_drawn < n_features:
            features = shuffled_features(nodes.path, n_drawn, n_features)
        else:
            features = np.tile(np.arange(n_features), (len(nodes.path), 1))
        parts.append(_search(backend, settings, nodes, features))
    splits = Splits.joined(parts)
    if n_drawn < n_features:
        # As in scikit-learn, a node whose features were all constant draws on until one is not.
        failed = np.flatnonzero(splits.feature == NO_FEATURE)
        feature, place = _first_varying(backend, frontier.take(failed), n_drawn, n_features)
        if (again := place >= n_drawn).any():
            found = _search(backend, settings, frontier.take(failed[again]), feature[again, None])
            splits = splits.updated([(failed[again], found)])
    return splits


def _first_varying(
    backend: Backend, frontier: Frontier, n_drawn: int, n_features: int
) -> tuple[Array, Array]:
    """Each node's first feature that is not constant, and its place in the draw; -1 if there is none."""
    feature, place = np.full((2, len(frontier.nodes)), -1)
    first, end = 0, n_drawn
    while first < n_features and len(waiting := np.flatnonzero(place < 0)):
        for part in slices(len(waiting), _TABLE_CELLS // end):
            nodes = waiting[part]
            drawn = shuffled_features(frontier.path[nodes], end, n_features)[:, first:]
            low, high, has_missing = backend.feature_ranges(frontier.nodes[nodes], drawn)
            varies = (low < high) | (has_missing & (low == high))
            found = np.flatnonzero(varies.any(axis=1))
            column = varies[found].argmax(axis=1)
            feature[nodes[found]], place[nodes[found]] = drawn[found, column], first + column
        first, end = end, min(4 * end, n_features)
    return feature, place


def _search(backend: Backend, settings: Settings, frontier: Frontier, features: Array) -> Splits:
    """The random splitter draws one threshold a feature, uniform over its range in the node."""
    thresholds = None
    if settings.splitter == "random":
        low, high = map(values_of, backend.feature_ranges(frontier.nodes, features)[:2])
        fraction = (mix(feature_hash(frontier.path[:, None], features)) >> np.uint64(11)) * 2.0**-53
        with np.errstate(invalid="ignore", over="ignore"):
            drawn = low * (1.0 - fraction) + high * fraction
        thresholds = keys_of(np.where((low <= drawn) & (drawn < high), drawn, low))
    return backend.find_splits(frontier._replace(features=features, thresholds=thresholds))
