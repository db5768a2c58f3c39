"""What the search of a level finds, in one buffer, so that one download brings it all."""

import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.cuda.transfer import to_device

_ALIGNMENT = 16


class Findings:
    """Named arrays on the device, flat and with structs as bytes. They start as the given ones."""

    def __init__(self, **arrays: Array | None) -> None:
        given = {name: array for name, array in arrays.items() if array is not None}
        self._places, size = {}, 0
        for name, array in given.items():
            self._places[name] = slice(size, size + array.nbytes), array.dtype
            size += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        packed = np.zeros(size, np.uint8)
        for name, array in given.items():
            packed[self._places[name][0]] = array.view(np.uint8)
        self._buffer, self._arrays = to_device(packed, size), dict.fromkeys(arrays)
        for name, (place, dtype) in self._places.items():
            self._arrays[name] = self._buffer[place] if dtype.names else self._buffer[place].view(dtype)

    def __getitem__(self, name: str) -> AnyArray:
        return self._arrays[name]

    def download(self) -> dict[str, Array]:
        packed = self._buffer.get()
        return {name: packed[place].view(dtype) for name, (place, dtype) in self._places.items()}
