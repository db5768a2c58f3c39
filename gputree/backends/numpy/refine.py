"""Searches by sorting: every cut of a small node, or every cut inside a small open bin."""

from collections.abc import Iterator

import numpy as np

from gputree.arrays import Array
from gputree.backends.keys import MISSING_KEY, keys_of
from gputree.backends.numpy.contest import Contest
from gputree.backends.numpy.criteria import Sums
from gputree.backends.numpy.edges import OpenBins, running_sums
from gputree.backends.numpy.rows import NumpyRows
from gputree.backends.numpy.scan import Scan
from gputree.backends.numpy.statistics import Statistics

_PADDING_KEY = MISSING_KEY + (1 << 48)
# Keys of values that float32 holds have this many low bits free.
_PAYLOAD = (1 << 29) - 1
# A batch this small costs its calls, not its cells, so it takes owners of any size.
_FREE_CELLS = 16384


def plan_batches(count: Array, n_present: Array, n_features: int, max_cells: int) -> Iterator[Array]:
    """Groups owners of like size and like number of masses, as each batch is padded to its largest."""
    if len(count) * int(count.max()) * n_features * int(n_present.max()) <= 2 * _FREE_CELLS <= max_cells:
        yield np.arange(len(count))
        return
    kinds = np.frexp(n_present - 1.0)[1]
    order = np.lexsort((-count, kinds))
    for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        falling = -count[members]
        depth = max(1, int(n_present[members].max()) // 2)
        first = 0
        while first < len(members):
            cells = -int(falling[first]) * n_features * depth
            alike = falling.searchsorted(falling[first] * 0.75, "right") - first
            size = max(1, min(max(alike, _FREE_CELLS // cells), max_cells // cells))
            yield members[first : first + size]
            first += size


def pad_rows(order: Array, start: Array, count: Array) -> Array:
    """[owners, the largest count]; an owner's last row fills its padding."""
    return order.take(start[:, None] + np.minimum(np.arange(count.max()), count[:, None] - 1)).astype(np.intp)


def sort_nodes(
    contest: Contest, rows: NumpyRows, places: Array, features: Array, panel_number: int | None
) -> None:
    """Sorts raw values, or the codes of a panel if one is named."""
    nodes, count = contest.frontier.nodes[places], contest.frontier.n_rows[places]
    members = pad_rows(rows.segments.order, rows.segments.start[nodes], count)
    may_be_missing = bool(rows.extents.has_missing[features].any())
    if panel_number is None:
        values = rows.X.rows(members, features)
        keys = keys_of(values.transpose(0, 2, 1), may_be_missing)
    else:
        values = rows.codes[panel_number].take(members, axis=0)
        keys = values.transpose(0, 2, 1).astype(np.int64, order="C")
        missing = keys == rows.panels[panel_number].width - 1
        keys <<= 32
        keys[missing] = MISSING_KEY
    scan = Scan(contest, places, features[None])
    statistics = rows.statistics(members, contest.units, nodes[:, None])
    keys, left = _sort(scan, keys, count, statistics, _has_room(values))
    valid = _steps(keys)
    cuts = keys if panel_number is None else keys >> 32
    scan.enter_cuts(scan.sweep(left), valid, cuts, None)

    if may_be_missing:
        n_present = np.count_nonzero(keys < MISSING_KEY, axis=2, keepdims=True)
        has_missing = n_present < count[:, None, None]
        if has_missing.any():
            owners, columns = np.arange(len(places))[:, None, None], np.arange(len(features))[:, None]
            left = Sums(*(np.broadcast_to(field, (*field.shape[:-3], *keys.shape)) for field in left))
            present, total = left.at(owners, columns, n_present - 1), scan.total.at(slice(None), None, None)
            total = total._replace(masses=total.masses[scan.stored])
            missing = Sums(*(whole - part for whole, part in zip(total, present, strict=True)))
            valid &= has_missing & (keys < MISSING_KEY)
            scan.enter_cuts(scan.sweep(left.plus(missing)), valid, cuts, missing.n_rows)


def sort_bins(contest: Contest, rows: NumpyRows, bins: OpenBins, members: Array) -> None:
    """``members`` holds each bin's padded rows."""
    scan = Scan(contest, bins.place, bins.feature[:, None])
    values = rows.X.cells(members, bins.feature[:, None])
    statistics = rows.statistics(members, contest.units, contest.frontier.nodes[bins.place, None])
    keys = keys_of(values[:, None], may_be_missing=False)
    keys, left = _sort(scan, keys, bins.n_rows, statistics, _has_room(values))
    before, missing = bins.surroundings(scan)
    left, valid = left.plus(before), _steps(keys) & (keys < MISSING_KEY)
    scan.enter_cuts(scan.sweep(left), valid, keys, None)
    if missing is not None:
        scan.enter_cuts(scan.sweep(left.plus(missing)), valid & (missing.n_rows > 0), keys, missing.n_rows)


def _has_room(values: Array) -> bool:
    return bool(np.can_cast(values.dtype, np.float32))


def _steps(keys: Array) -> Array:
    """Where a sorted line's next key differs."""
    steps = np.empty(keys.shape, bool)
    np.not_equal(keys.ravel()[:-1], keys.ravel()[1:], out=steps.ravel()[:-1])
    steps[..., -1] = False
    return steps


def _sort(
    scan: Scan, keys: Array, count: Array, statistics: Statistics, has_room: bool
) -> tuple[Array, Sums]:
    """Sorts each line of ``keys``, and gives the running sums in that order."""
    layout = scan.contest.layout
    n_owners, _, length = keys.shape
    positions = np.arange(length)
    if count.min() < length:
        np.copyto(keys, _PADDING_KEY, where=(positions >= count[:, None])[:, None])
    cells = np.arange(n_owners * length).reshape(n_owners, 1, length)
    # A plain sort with the payload in the spare bits takes a third of the time of an argsort.
    carries_labels = layout.counting and layout.n_outputs == 1
    if has_room or not (keys & _PAYLOAD).any():
        keys |= statistics.targets[:, None, :, 0] if carries_labels else cells
        keys.sort(axis=2)
        payload = keys & _PAYLOAD
        keys ^= payload
    else:
        ranks = keys.argsort(axis=2)
        payload = ranks + cells[:, :, :1]
        ranks += np.arange(0, keys.size, length).reshape(n_owners, -1, 1)
        keys = keys.take(ranks)
        if carries_labels:
            payload = statistics.targets.take(payload)

    rows_so_far = (positions + 1.0)[None, None]
    weights = None if statistics.weight is None else statistics.weight.astype(np.int64)
    slots = scan.slots[:, :, None]
    if carries_labels:
        masses = payload == slots[..., None]
    else:
        if layout.regression:
            masses = np.stack([statistics.mass(output) for output in range(layout.n_outputs)]).astype(
                np.int64
            )
        else:
            masses = (statistics.targets + layout.first_mass == slots[..., None]).any(axis=-1)
            masses = masses if weights is None else masses * weights
        masses = masses.reshape(len(masses), -1).take(payload, axis=1)
    weight = rows_so_far if weights is None else running_sums(weights.take(payload))
    return keys, Sums(running_sums(masses), weight, rows_so_far)
