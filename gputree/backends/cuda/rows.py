"""The CUDA backend's steps that touch rows."""

from functools import cached_property
from typing import Any

import cupy
import numpy as np

from gputree.arrays import Array
from gputree.backends import to_host
from gputree.backends.bins import Bins, Extents
from gputree.backends.cuda.arguments import Constant
from gputree.backends.cuda.bin import encode
from gputree.backends.cuda.grid import Segments, launch_warps
from gputree.backends.cuda.transfer import download_structs, host_structs, int32, matrix, upload
from gputree.backends.interface import Parted, Ranges, Splits
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW, values_of
from gputree.backends.sums import Extremes, Layout, Units
from gputree.problem import Data, Settings

_EVERY_NODE = slice(None)


class CudaRows:
    """``data`` is on the device, with contiguous targets and weights."""

    def __init__(
        self, data: Data, settings: Settings, layout: Layout, bins: Bins, segments: Segments
    ) -> None:
        self.layout = layout
        self.segments = segments
        self.X = matrix(data.X)
        self.codes, self.device_extents = encode(data.X, bins)
        self.n_features = settings.n_features
        tables = upload(
            categorical=settings.n_categories > 0,
            first_mass=int32(layout.first_mass),
            output_of_mass=np.arange(layout.n_outputs, dtype=np.int32).repeat(layout.n_classes),
        )
        self.categorical = tables.pop("categorical")
        flags = ("n_outputs", "n_masses", "n_slots", "regression", "deviance", "weighted", "whole")
        self.layout_struct = Constant(
            **{name: getattr(layout, name) for name in flags}, n_first_classes=layout.n_classes[0]
        )
        self._statistics = {
            "labels": None if layout.regression else data.targets,
            "targets": data.targets if layout.regression else None,
            "weights": data.weights,
            "layout": self.layout_struct,
            **tables,
        }

    @cached_property
    def extents(self) -> Extents:
        return Extents(*(to_host(ends) for ends in self.device_extents))

    def statistics(self, units: Units | None) -> dict[str, Any]:
        """The Statistics struct. Only regression and fractional weights have a fixed point to upload."""
        needed = units is not None and (self.layout.regression or not self.layout.whole)
        on_device = upload(**units._asdict()) if units and needed else dict.fromkeys(Units._fields)
        return Constant(**self._statistics, units=on_device)

    def _launch_tiles(self, name: str, tiles: dict[str, Any], **arguments: Any) -> None:
        launch_warps(name, tiles["n_tiles"], counting=self.layout.counting, tiles=tiles, **arguments)

    def extremes(self) -> Extremes:
        layout, n_nodes = self.layout, len(self.segments.n_rows)
        shape = n_nodes, layout.n_outputs * layout.regression
        # One buffer, so that one transfer brings all three back.
        size = shape[0] * shape[1]
        start = np.repeat([EMPTY_LOW, EMPTY_HIGH, 0], [size, size, n_nodes])
        tiles, arrays = self.segments.tiles(_EVERY_NODE, found=start)
        found = arrays["found"]
        low, high, weight = found[:size], found[size : 2 * size], found[2 * size :].view(np.uint64)
        self._launch_tiles(
            "extremes", tiles, statistics=self.statistics(None), low=low, high=high, weight=weight
        )
        low, high, weight = np.split(found.get(), [size, 2 * size])
        weight = weight.astype(np.float64) if layout.whole else values_of(weight)
        return Extremes(low.reshape(shape), high.reshape(shape), weight)

    def moments(self, units: Units) -> Array:
        layout = self.layout
        sums = cupy.zeros((len(self.segments.n_rows), layout.n_words, layout.n_moments), np.int64)
        tiles, _ = self.segments.tiles(_EVERY_NODE)
        self._launch_tiles(
            "moments", tiles, statistics=self.statistics(units), n_moments=layout.n_moments, sums=sums
        )
        return sums.get()

    def ranges(self, nodes: Array) -> Ranges:
        shape = len(nodes), self.n_features
        low, high = cupy.full(shape, EMPTY_LOW, np.int64), cupy.full(shape, EMPTY_HIGH, np.int64)
        has_missing = cupy.zeros(shape, np.int32)
        tiles, _ = self.segments.tiles(nodes)
        self._launch_tiles(
            "ranges", tiles, X=self.X, n_features=self.n_features, low=low, high=high, has_missing=has_missing
        )
        return Ranges(low.get(), high.get(), has_missing.get() > 0)

    def recode(self, nodes: Array, cuts: Array) -> None:
        tiles, arrays = self.segments.tiles(nodes, cuts=cuts)
        self._launch_tiles(
            "recode", tiles, X=self.X, categorical=self.categorical, codes=self.codes, **arrays
        )

    def partition(self, nodes: Array, splits: Splits) -> Parted:
        tiles, arrays = self.segments.tiles(
            nodes,
            feature=int32(splits.feature),
            cut=splits.cut,
            missing_left=splits.missing_left,
            left_set=splits.left_set.reshape(-1).view(np.uint32),
            parted=host_structs("Parted", len(nodes), below=EMPTY_HIGH, above=EMPTY_LOW),
        )
        order, parted = cupy.empty(self.segments.order.shape, np.int32), arrays.pop("parted")
        self._launch_tiles(
            "partition",
            tiles,
            X=self.X,
            categorical=self.categorical,
            splits=arrays,
            new_order=order,
            parted=parted,
        )
        found = download_structs("Parted", parted)
        n_left, start = found["n_left"].astype(np.intp), self.segments.start[nodes]
        count = np.column_stack([n_left, self.segments.n_rows[nodes] - n_left]).ravel()
        self.segments = Segments(order, np.column_stack([start, start + n_left]).ravel(), count)
        return Parted(n_left, found["n_missing"], found["below"].copy(), found["above"].copy())
