"""Which features and thresholds a node may try: max_features, and the "hist" and "random" splitters."""

import numpy as np

from gputree.arrays import Array
from gputree.backends import ties
from gputree.backends.interface import NO_FEATURE, Backend, Frontier, Splits
from gputree.backends.keys import keys_of, values_of
from gputree.backends.sums import Units
from gputree.backends.tuning import stretches
from gputree.problem import Settings

# Bounds the tables of nodes by features that this module makes.
_TABLE_CELLS = 1 << 21
_LAST = np.iinfo(np.uint64).max


def find_splits(backend: Backend, settings: Settings, frontier: Frontier, units: Units) -> Splits:
    """The split of each frontier node, with its cut as a key."""
    if settings.max_features is None or settings.max_features >= settings.n_features:
        return _search(backend, settings, frontier, units)
    eligible = np.empty((len(frontier.nodes), settings.n_features), bool)
    last = settings.max_features - 1
    for part in _parts(len(frontier.nodes), settings):
        order = _priorities(frontier.path[part], settings)
        eligible[part] = order <= np.partition(order, last, axis=1)[:, last, None]
    frontier = frontier._replace(eligible=eligible)
    splits = _search(backend, settings, frontier, units)

    failed = np.flatnonzero(splits.feature == NO_FEATURE)
    for part in _parts(len(failed), settings):
        places = failed[part]
        ranges = backend.rows.ranges(frontier.nodes[places])
        varies = (ranges.low < ranges.high) | (ranges.has_missing & (ranges.low == ranges.high))
        order = np.where(varies, _priorities(frontier.path[places], settings), _LAST)
        first = varies & (order == order.min(axis=1, keepdims=True))
        again = (first & ~eligible[places]).any(axis=1)
        if again.any():
            retry = frontier.take(places[again])._replace(eligible=first[again])
            for field, found in zip(splits, _search(backend, settings, retry, units), strict=True):
                field[places[again]] = found
    return splits


def _parts(n_nodes: int, settings: Settings) -> list[slice]:
    return stretches(n_nodes, _TABLE_CELLS // settings.n_features)


def _priorities(paths: Array, settings: Settings) -> Array:
    return ties.priority(paths[:, None], np.arange(settings.n_features))


def _search(backend: Backend, settings: Settings, frontier: Frontier, units: Units) -> Splits:
    if settings.splitter == "random":
        parts = _parts(len(frontier.nodes), settings)
        found = [_search_random(backend, settings, frontier.take(part), units) for part in parts]
        return Splits._make(np.concatenate(field) for field in zip(*found, strict=True))
    splits = backend.search.find_splits(frontier, units)
    if settings.splitter == "hist":
        return splits._replace(cut=backend.rows.extents.high[splits.feature, splits.cut])
    return splits


def _search_random(backend: Backend, settings: Settings, frontier: Frontier, units: Units) -> Splits:
    """Draws one threshold a feature, uniform over its range in the node."""
    ranges = backend.rows.ranges(frontier.nodes)
    low, high = values_of(ranges.low), values_of(ranges.high)
    draws = ties.mix(ties.feature_hash(frontier.path[:, None], np.arange(settings.n_features)))
    fraction = (draws >> np.uint64(11)) * 2.0**-53
    with np.errstate(invalid="ignore", over="ignore"):
        drawn = low * (1.0 - fraction) + high * fraction
    cuts = keys_of(np.where((low <= drawn) & (drawn < high), drawn, low))
    backend.rows.recode(frontier.nodes, cuts)
    splits = backend.search.find_splits(frontier, units)
    chosen = np.arange(len(cuts)), splits.feature
    # A cut after code 1 parts present from missing.
    return splits._replace(cut=np.where(splits.cut == 0, cuts[chosen], ranges.high[chosen]))
