"""Wide columns: those with more categories than a byte can number.

They have no codes, since X holds them, and a single bin in a node's histogram. `Backend.category_histogram`
sums them apart, in no more bins than a node has rows.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from gputree.arrays import Array
from gputree.backends.histogram import Histogram
from gputree.backends.interface import Backend, Frontier, Splits, best_splits
from gputree.backends.keys import MISSING_KEY
from gputree.backends.plan import SORTING_BYTES, slices_by_cost
from gputree.criteria import Criterion
from gputree.model.category_sets import is_wide
from gputree.problem import Settings


def wide_batches(
    criterion: Criterion, settings: Settings, frontier: Frontier, batch_bytes: int
) -> Iterator[tuple[Array, Array]]:
    """Pairs of a place in the frontier and a wide feature that it tries, a batch at a time.

    In one batch all nodes have at least as many rows as their feature has categories, or none has.
    """
    if not (wide := is_wide(settings.n_categories)).any():
        return
    if frontier.features is None:
        places, features = np.divmod(np.arange(len(frontier.nodes) * wide.sum()), wide.sum())
        features = np.flatnonzero(wide)[features]
    else:
        places, drawn = np.nonzero(wide[frontier.features])
        features = frontier.features[places, drawn]
    n_rows, n_categories = frontier.n_rows[places], settings.n_categories[features]
    costs = (np.minimum(n_rows, n_categories) + 2) * (criterion.bin_bytes + SORTING_BYTES)
    for alike in map(np.flatnonzero, (n_rows >= n_categories, n_rows < n_categories)):
        for part in slices_by_cost(costs[alike], batch_bytes):
            yield places[alike[part]], features[alike[part]]


def search_wide(backend: Backend, frontier: Frontier, places: Array, features: Array) -> tuple[Array, Splits]:
    """The distinct places of one batch, and the best split of each."""
    distinct, node = np.unique(places, return_inverse=True)
    histogram = backend.category_histogram(frontier.take(places), features)._replace(node=node)
    return distinct, backend.scan(frontier.take(distinct), histogram, Splits.none(len(distinct)))[0]


def keep_wide(frontier: Frontier, best: Splits, found: Iterable[tuple[Array, Splits]]) -> Splits:
    """``best`` improved by some splits, each with its node's place."""
    if not (found := list(found)):
        return best
    places, splits = zip(*found, strict=True)
    return best_splits(frontier.path, best, np.concatenate(places), Splits.joined(splits))


def merge_categories(criterion: Criterion, first: Histogram, second: Histogram) -> Histogram:
    """The category histogram of two shards' rows, whose bins may be for different categories."""
    n_pairs = len(first.node)
    pair = np.concatenate([np.arange(n_pairs).repeat(np.diff(part.offsets)) for part in (first, second)])
    keys, sums = np.concatenate([first.high, second.high]), np.hstack([first.sums, second.sums])
    kept = criterion.unpack(sums).n_rows > 0
    # Each pair keeps a bin for missing values.
    keys[first.offsets[1:] - 1], kept[first.offsets[1:] - 1] = MISSING_KEY, True
    order = np.flatnonzero(kept)[np.lexsort((keys[kept], pair[kept]))]
    pair, keys = pair[order], keys[order]
    starts = np.flatnonzero(np.append(True, (pair[1:] != pair[:-1]) | (keys[1:] != keys[:-1])))
    offsets = pair[starts].searchsorted(np.arange(n_pairs + 1))
    sums = np.add.reduceat(sums.take(order, axis=1), starts, axis=1, dtype=sums.dtype)
    return Histogram(first.node, first.feature, offsets, sums, offsets[:-1], keys[starts], keys[starts])
