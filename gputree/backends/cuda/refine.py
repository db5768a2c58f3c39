"""Settles the open bins of some histograms: small ones are sorted, large ones histogrammed again."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.bins import N_CODES
from gputree.backends.cuda.contest import SET_WORDS, Contest
from gputree.backends.cuda.grid import launch_warps
from gputree.backends.cuda.histogram import Histograms, accumulate, line_bytes, zeroed_lines
from gputree.backends.cuda.launch import struct_dtype
from gputree.backends.cuda.rows import CudaRows
from gputree.backends.cuda.transfer import download_structs, empty_structs, host_structs
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW
from gputree.backends.sums import RELATIVE_MARGIN, Layout
from gputree.backends.tuning import Tuning


def scan_edges(contest: Contest, histograms: Histograms) -> None:
    rows = contest.rows
    contest.enter(
        "scan_edges",
        histograms.n_lines,
        histograms=histograms,
        layout=rows.layout_struct,
        categorical=rows.categorical,
    )


def refine(contest: Contest, histograms: Histograms, tuning: Tuning) -> None:
    """``histograms`` have been scanned. Each round narrows a span at least 127 times, so ten end it."""
    rounds = [_second_histograms(contest, histograms, tuning)]
    while rounds:
        second = next(rounds[-1], None)
        if second is None:
            rounds.pop()
        else:
            accumulate(contest.rows.layout, second)
            scan_edges(contest, second)
            rounds.append(_second_histograms(contest, second, tuning))


def _second_histograms(contest: Contest, histograms: Histograms, tuning: Tuning) -> Iterator[Histograms]:
    """Sorts the small open bins, batch by batch, and yields the large ones' histograms."""
    open_sets = cupy.empty((histograms.n_lines, SET_WORDS), np.uint32)
    listed, n_listed = empty_structs("OpenLine", histograms.n_lines), cupy.zeros(1, np.int32)
    contest.launch(
        "open_bins",
        histograms.n_lines,
        histograms=histograms,
        statistics=contest.statistics,
        best=contest.best,
        margins=contest.margins,
        kept_share=1.0 - RELATIVE_MARGIN,
        sorted_rows=tuning.sorted_span_rows,
        open_sets=open_sets,
        open_lines=listed,
        n_open_lines=n_listed,
    )
    n_open = int(n_listed.get()[0])
    if not n_open:
        return
    lines = download_structs("OpenLine", listed, n_open)
    # In this order the spans of one feature in one node are together and rising, in every round.
    lines = lines.take(np.argsort(lines["line"]))
    # A span's records count as the rows that would fill them.
    span_rows = (struct_dtype("Span").itemsize + struct_dtype("Candidate").itemsize) // 4
    large_bytes = line_bytes(contest.rows.layout) + 2 * N_CODES * 8
    load = (lines["small_rows"] + span_rows * lines["n_spans"]) / max(tuning.refine_rows, 1)
    load += lines["n_large"] * (2.0 * large_bytes / max(tuning.histogram_bytes, 1))
    for batch in np.split(lines, np.flatnonzero(np.diff(np.cumsum(load) // 1)) + 1):
        second = _settle(contest, histograms, batch, open_sets, tuning.sorted_span_rows)
        if second.n_lines:
            yield second


def _settle(
    contest: Contest, histograms: Histograms, lines: Array, open_sets: AnyArray, sorted_rows: int
) -> Histograms:
    rows = contest.rows
    firsts = {"first_span": "n_spans", "first_large": "n_large", "first_member": "small_rows"}
    starts = host_structs(
        "LineStart",
        len(lines),
        line=lines["line"],
        **{first: np.cumsum(lines[size]) - lines[size] for first, size in firsts.items()},
    )
    n_spans, n_large, n_members = (int(lines[size].sum()) for size in firsts.values())
    routes = plan_routes(
        contest.frontier.nodes[lines["place"]], lines["feature"], starts["first_span"], n_spans
    )
    tiles, arrays = rows.segments.tiles(routes["node"], routes=routes, starts=starts)
    spans, second = empty_structs("Span", n_spans), empty_second_histograms(rows.layout, n_large)
    launch_warps(
        "list_spans",
        len(lines),
        counting=rows.layout.counting,
        starts=arrays.pop("starts"),
        n_starts=len(lines),
        histograms=histograms,
        layout=rows.layout_struct,
        open_sets=open_sets,
        sorted_rows=sorted_rows,
        spans=spans,
        second_sums=second.sums,
        second_places=second.places,
        second_features=second.features,
    )
    members = cupy.empty(n_members, np.int32)
    lists = {"members": members, "n_members": cupy.zeros(n_spans, np.int32)}
    collect(rows, tiles, second, spans=spans, statistics=contest.statistics, **arrays, **lists)
    if n_members:
        contest.enter(
            "sort_spans",
            n_spans,
            spans=spans,
            n_spans=n_spans,
            members=members,
            histograms=histograms,
            X=rows.X,
            statistics=contest.statistics,
        )
    return second


def plan_routes(nodes: Array, features: Array, first_spans: Array, n_spans: int) -> Array:
    """Joins neighbouring runs of spans of one node and feature, since a route reads all its node's rows."""
    first = np.flatnonzero(np.append(True, (np.diff(nodes) != 0) | (np.diff(features) != 0)))
    return host_structs(
        "Route",
        len(first),
        node=nodes[first],
        feature=features[first],
        first_span=first_spans[first],
        n_spans=np.diff(first_spans[first], append=n_spans),
    )


def empty_second_histograms(layout: Layout, n_spans: int) -> Histograms:
    low, high = (cupy.full((n_spans, N_CODES), empty, np.int64) for empty in (EMPTY_LOW, EMPTY_HIGH))
    places, features = cupy.empty(n_spans, np.int32), cupy.empty(n_spans, np.int32)
    return Histograms(zeroed_lines(layout, n_spans), places, features, low, high, n_spans, 1, n_spans)


def collect(rows: CudaRows, tiles: dict[str, Any], second: Histograms, **arguments: Any) -> None:
    launch_warps(
        "collect",
        tiles["n_tiles"],
        counting=rows.layout.counting,
        tiles=tiles,
        X=rows.X,
        second=second,
        **arguments,
    )
