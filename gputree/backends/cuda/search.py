"""Finds a frontier's splits on the device: histograms for large nodes, sorting for small ones."""

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.bins import N_CODES
from gputree.backends.cuda.contest import SET_WORDS, Contest
from gputree.backends.cuda.grid import launch_warps
from gputree.backends.cuda.histogram import (
    Histograms,
    accumulate,
    line_bytes,
    sum_dtype,
    sum_rows,
    zeroed_lines,
)
from gputree.backends.cuda.launch import struct_dtype
from gputree.backends.cuda.refine import refine, scan_edges
from gputree.backends.cuda.rows import CudaRows
from gputree.backends.cuda.transfer import int32, upload
from gputree.backends.interface import Frontier, Splits
from gputree.backends.subtraction import Batch, CachePlan
from gputree.backends.sums import Units
from gputree.backends.tuning import Tuning, stretches
from gputree.problem import Settings


class CudaSearch:
    def __init__(self, rows: CudaRows, settings: Settings, tuning: Tuning) -> None:
        self._rows, self._settings, self._tuning = rows, settings, tuning
        self._node_bytes = rows.n_features * line_bytes(rows.layout)
        capacity = rows.layout.subtracts(settings) * tuning.cache_bytes // self._node_bytes
        self._plan = CachePlan(capacity, 4 * tuning.small_node_rows)
        self._parents: AnyArray | None = None
        self._kept: AnyArray | None = None
        features = np.arange(rows.n_features, dtype=np.int32)
        categorical = settings.n_categories > 0
        self._features = upload(
            all=features, numeric=features[~categorical], categorical=features[categorical]
        )

    def next_level(self) -> None:
        self._plan.next_level()
        self._parents, self._kept = self._kept, None

    def find_splits(self, frontier: Frontier, units: Units) -> Splits:
        contest = Contest(self._rows, self._settings, frontier, units)
        small = frontier.n_rows <= self._tuning.small_node_rows
        batch_size = max(1, self._tuning.histogram_bytes // self._node_bytes)
        for batch in self._plan.plan(frontier, np.flatnonzero(~small), batch_size):
            self._search_histograms(contest, batch)
        places = np.flatnonzero(small)
        if self._features["numeric"] is not None:
            self._sort_nodes(contest, places, self._features["numeric"])
        if self._features["categorical"] is not None:
            self._search_small_categories(contest, places, self._features["categorical"])
        return contest.winners()

    def _search_histograms(self, contest: Contest, batch: Batch) -> None:
        rows, exact = self._rows, self._settings.splitter == "best"
        n_lines = len(batch.searched) * rows.n_features
        sums = zeroed_lines(rows.layout, n_lines)
        sum_rows(rows, batch.built, contest.statistics, sums, self._tuning.shared_bytes)
        if self._kept is None and self._plan.n_kept:
            shape = self._plan.n_kept, rows.n_features, rows.layout.n_slots, N_CODES
            self._kept = cupy.empty(shape, sum_dtype(rows.layout))
        arrays = upload(
            places=int32(batch.searched), parent_entry=int32(batch.parents), kept_entry=int32(batch.kept)
        )
        low, high = rows.device_extents if exact else (None, None)
        histograms = Histograms(
            sums,
            arrays.pop("places"),
            self._features["all"],
            low,
            high,
            n_lines,
            rows.n_features,
            rows.n_features,
        )
        accumulate(
            rows.layout,
            histograms,
            len(batch.parents),
            arrays | {"parents": self._parents, "kept": self._kept},
        )
        if self._features["categorical"] is not None:
            self._scan_categories(contest, histograms)
        if self._features["numeric"] is not None:
            scan_edges(contest, histograms)
            if exact:
                refine(contest, histograms, self._tuning)

    def _scan_categories(self, contest: Contest, histograms: Histograms) -> None:
        contest.enter(
            "scan_categories",
            histograms.n_lines,
            sets=cupy.empty((histograms.n_lines, SET_WORDS), np.uint32),
            histograms=histograms,
            layout=self._rows.layout_struct,
            categorical=self._rows.categorical,
        )

    def _sort_nodes(self, contest: Contest, places: Array, features: AnyArray) -> None:
        rows = self._rows
        node_bytes = len(features) * struct_dtype("Candidate").itemsize
        for part in stretches(len(places), self._tuning.histogram_bytes // node_bytes):
            tiles, arrays = rows.segments.tiles(
                contest.frontier.nodes[places[part]], places=int32(places[part])
            )
            contest.enter(
                "sort_nodes",
                tiles["n_owners"] * len(features),
                tiles=tiles,
                features=features,
                n_listed=len(features),
                X=rows.X,
                codes=rows.codes,
                by_code=self._settings.splitter != "best",
                statistics=contest.statistics,
                **arrays,
            )

    def _search_small_categories(self, contest: Contest, places: Array, features: AnyArray) -> None:
        rows, n_listed = self._rows, len(features)
        for part in stretches(
            len(places), self._tuning.histogram_bytes // (n_listed * line_bytes(rows.layout))
        ):
            nodes = contest.frontier.nodes[places[part]]
            tiles, arrays = rows.segments.tiles(nodes, places=int32(places[part]), nodes=int32(nodes))
            n_lines = len(nodes) * n_listed
            sums = zeroed_lines(rows.layout, n_lines)
            histograms = Histograms(sums, arrays["places"], features, None, None, n_lines, n_listed, n_listed)
            launch_warps(
                "histogram_small_nodes",
                n_lines,
                counting=rows.layout.counting,
                tiles=tiles,
                nodes=arrays["nodes"],
                codes=rows.codes,
                statistics=contest.statistics,
                histograms=histograms,
            )
            accumulate(rows.layout, histograms)
            self._scan_categories(contest, histograms)
