"""From a memory limit to the sizes in which a backend works."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from gputree.backends import is_device_array
from gputree.backends.bins import N_CODES, SAMPLE_ROWS
from gputree.backends.numpy.backend import TUNING as HOST_TUNING
from gputree.backends.sums import Layout
from gputree.backends.tuning import Tuning, tuned
from gputree.problem import Data, Resources, Settings
from gputree.shards.loads import label_bytes, row_bytes

Result = TypeVar("Result")

# With fewer rows at a time, a streamed fit would do little but start batches.
_FEWEST_ROWS = 1024
_FEWEST_BLOCK_CELLS = 1 << 13
_FEWEST_REFINED_ROWS = 1 << 11
# A pass over streamed rows should serve a few dozen open bins.
_FEWEST_HISTOGRAM_BYTES = 1 << 18
# Threads contend for the interpreter lock in smaller blocks.
_THREAD_BLOCK_CELLS = 1 << 16
# Peaks of the NumPy backend, from tracemalloc: for a cell of a block, and for a row of an open bin.
_BYTES_PER_BLOCK_CELL = 64
_BYTES_PER_REFINED_ROW = 40
# The order of rows takes 4 bytes each, and three times that while it is partitioned on the host.
_ORDER_BYTES = 4
# The widest level of a full tree rarely has more nodes than this for each row.
_NODES_PER_ROW = 1 / 8


class Exhausted(MemoryError):
    """Even the smallest batches failed."""


@dataclass(frozen=True)
class Budget:
    backend: str
    threads: int
    tuning: Tuning
    device_limit: int | None = None  # enforced by the allocator

    @property
    def host_tuning(self) -> Tuning:
        return self.tuning if self.backend == "numpy" else tuned(HOST_TUNING)

    def smaller(self, n_rows: int) -> "Budget":
        """The next budget to try for so many rows; at the floor, an equal one."""

        def quartered(size: int, floor: int) -> int:
            return min(size, max(size // 4, floor))

        tuning = self.tuning
        sizes = replace(
            tuning,
            load_rows=quartered(min(tuning.load_rows, n_rows), _FEWEST_ROWS // 4),
            histogram_bytes=tuning.histogram_bytes // 4 if tuning.histogram_bytes > 1 << 16 else 1,
            cache_bytes=tuning.cache_bytes // 4 if tuning.cache_bytes > 1 << 16 else 0,
            refine_rows=quartered(tuning.refine_rows, _FEWEST_REFINED_ROWS),
            block_cells=quartered(tuning.block_cells, _FEWEST_BLOCK_CELLS),
        )
        return replace(self, tuning=sizes)


def shrinking(attempt: Callable[[Budget], Result], budget: Budget, n_rows: int) -> Result:
    """Tries again with smaller batches for as long as an allocation fails."""
    while True:
        try:
            return attempt(budget)
        except Exhausted:
            raise
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)
            if budget.smaller(n_rows) == budget:
                raise Exhausted(f"Even the smallest batches did not fit. {error}") from None
        budget = budget.smaller(n_rows)


def plan_budget(data: Data, settings: Settings, resources: Resources) -> Budget:
    """Raises ValueError if the limit is too small for any plan."""
    limit, n_rows = resources.memory_limit, data.X.shape[0]
    if resources.backend == "cuda":
        from gputree.backends.cuda.backend import device_tuning, free_bytes

        costs, free = _device_costs(data, settings), free_bytes(data.X)
        costs.check(limit)
        scratch, load_rows = costs.divide(max(min(free, limit or free), costs.least), n_rows)
        return Budget("cuda", resources.threads, _device_sizes(device_tuning(), scratch, load_rows), limit)
    tuning = tuned(HOST_TUNING)
    if limit is None:
        return Budget("numpy", resources.threads, tuning)
    costs = _host_costs(data, settings)
    costs.check(limit)
    scratch, load_rows = costs.divide(limit, n_rows)
    each_thread = max(costs.least_scratch, 2 * _THREAD_BLOCK_CELLS * _BYTES_PER_BLOCK_CELL)
    threads = max(1, min(resources.threads, scratch // each_thread))
    return Budget("numpy", threads, _host_sizes(tuning, scratch - costs.least_scratch, threads, load_rows))


def refuse_below(least: int, limit: int | None, work: str) -> None:
    if limit is not None and limit < least:
        raise ValueError(f"memory_limit is {limit:,} bytes, and {work} needs at least {least:,}.")


class _Costs(NamedTuple):
    """In bytes."""

    whole: int  # all rows in one piece
    standing: int  # what streaming holds throughout
    loaded_row: int
    least_load: int
    least_scratch: int

    @property
    def least(self) -> int:
        return min(self.whole, self.standing + self.least_load) + self.least_scratch

    def check(self, limit: int | None) -> None:
        refuse_below(self.least, limit, "this fit")

    def divide(self, limit: int, n_rows: int) -> tuple[int, int]:
        """The bytes for scratch, and the most rows in one place."""
        if self.whole + self.least_scratch <= limit:
            return limit - self.whole, n_rows
        room = limit - self.standing
        scratch = self.least_scratch + 2 * (room - self.least_scratch - self.least_load) // 5
        return scratch, min((room - scratch) // self.loaded_row, n_rows - 1)


class _Shape(NamedTuple):
    n_rows: int
    n_features: int
    line_bytes: int  # one feature's histogram in one node
    n_moments: int
    nodes_per_row: float

    @classmethod
    def of(cls, data: Data, settings: Settings) -> "_Shape":
        layout = Layout.of(settings, data.weights is not None, whole=False)
        n_rows = data.X.shape[0]
        widest = min(2 ** min(settings.max_depth or 32, 32), 2 * (settings.max_leaf_nodes or n_rows))
        line_bytes = N_CODES * layout.bin_bytes
        nodes_per_row = min(widest / n_rows, _NODES_PER_ROW)
        return cls(n_rows, settings.n_features, line_bytes, layout.n_moments * layout.n_words, nodes_per_row)


def _host_costs(data: Data, settings: Settings) -> _Costs:
    """X is not counted. Targets and weights are, because the estimator may have had to convert them."""
    shape = _Shape.of(data, settings)
    # Codes are kept by row and by feature.
    work = 2 * shape.n_features + 3 * _ORDER_BYTES + round(shape.nodes_per_row * (400 + 64 * shape.n_moments))
    loaded_row = row_bytes(data) + work
    # Binning and scanning take up to 32 features at a time.
    panel = min(shape.n_features, 32) * ((64 << 10) + 24 * shape.line_bytes)
    return _Costs(
        whole=shape.n_rows * (label_bytes(data) + work),
        standing=shape.n_rows * (label_bytes(data) + _ORDER_BYTES),
        loaded_row=loaded_row,
        # The order is partitioned while no rows are loaded, in the same room.
        least_load=max(_FEWEST_ROWS * loaded_row, shape.n_rows * 2 * _ORDER_BYTES),
        least_scratch=(2 << 20) + panel + shape.n_features * (6 * shape.line_bytes + 64 * N_CODES),
    )


def _host_sizes(tuning: Tuning, spare: int, threads: int, load_rows: int) -> Tuning:
    """Half of the spare bytes go to blocks, whose size decides the speed."""
    block_cells = _FEWEST_BLOCK_CELLS + spare // (2 * threads * _BYTES_PER_BLOCK_CELL)
    return _at_most(
        tuning,
        load_rows=load_rows,
        block_cells=block_cells,
        histogram_bytes=_FEWEST_HISTOGRAM_BYTES + spare // 20,
        cache_bytes=spare // 16,
        refine_rows=_FEWEST_REFINED_ROWS + spare // (8 * _BYTES_PER_REFINED_ROW),
    )


def _device_costs(data: Data, settings: Settings) -> _Costs:
    """Estimates: where one is too low, the allocator refuses and batches shrink."""
    shape = _Shape.of(data, settings)
    codes = -(-shape.n_features // 16) * 16
    work = codes + 2 * _ORDER_BYTES + round(shape.nodes_per_row * (200 + 16 * shape.n_moments))
    loaded_row = row_bytes(data) + work
    uploaded = label_bytes(data) if is_device_array(data.X) else row_bytes(data)
    # The sample is gone before the codes are made.
    sample = min(shape.n_rows, SAMPLE_ROWS) * shape.n_features * 8
    return _Costs(
        whole=shape.n_rows * uploaded + max(shape.n_rows * work, sample),
        standing=0,
        loaded_row=loaded_row,
        least_load=_FEWEST_ROWS * loaded_row,
        least_scratch=(128 << 10) + (shape.n_features + 8) * (4 * shape.line_bytes + 24 * N_CODES),
    )


def _device_sizes(tuning: Tuning, scratch: int, load_rows: int) -> Tuning:
    return _at_most(
        tuning,
        load_rows=load_rows,
        histogram_bytes=scratch // 5,
        cache_bytes=scratch // 8,
        refine_rows=scratch // 32,
    )


def _at_most(tuning: Tuning, **sizes: int) -> Tuning:
    return replace(tuning, **{name: min(size, getattr(tuning, name)) for name, size in sizes.items()})
