"""How work is laid over the grid: a warp a task, a thread an item, and tiles of rows."""

from typing import Any, NamedTuple

import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.cuda.launch import launch
from gputree.backends.cuda.transfer import int32, upload

# As in kernels/warp.cuh and kernels/tiles.cuh.
_WARPS_PER_BLOCK = 4
WARP_TILE_ROWS = 256
_ITEM_THREADS = 256


def divide_up(amount: Any, size: int) -> Any:
    return -(-amount // size)


def launch_warps(name: str, n_tasks: int, /, **arguments: Any) -> None:
    launch(name, divide_up(n_tasks, _WARPS_PER_BLOCK), 32 * _WARPS_PER_BLOCK, **arguments)


def launch_threads(name: str, n_items: int, /, **arguments: Any) -> None:
    launch(name, divide_up(n_items, _ITEM_THREADS), _ITEM_THREADS, **arguments)


class Segments(NamedTuple):
    """Node i holds the rows ``order[start[i]:][:n_rows[i]]``. Only the order is on the device."""

    order: AnyArray
    start: Array
    n_rows: Array

    def tiles(
        self, owners: Array | slice, tile_rows: int = WARP_TILE_ROWS, **companions: Array | None
    ) -> tuple[dict[str, Any], dict[str, AnyArray]]:
        """The Tiles struct for some nodes, and other arrays that travel in the same transfer."""
        count = self.n_rows[owners]
        first_tile = np.zeros(len(count) + 1, np.int64)
        np.cumsum(divide_up(count, tile_rows), out=first_tile[1:])
        arrays = upload(
            start=int32(self.start[owners]), count=int32(count), first_tile=first_tile, **companions
        )
        tiles = {name: arrays.pop(name) for name in ("start", "count", "first_tile")}
        tiles.update(order=self.order, n_tiles=int(first_tile[-1]), n_owners=len(count), tile_rows=tile_rows)
        return tiles, arrays
