"""Arrays kept for many passes: in memory at first, and past a limit in a temporary file."""

import mmap
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

MEMORY_BYTES = 256 * 2**20

Arrays = tuple[NDArray[Any], ...]


class BlockStore:
    """A list of tuples of arrays. Those on disk are mapped only while they are in use."""

    def __init__(self, *, in_memory: bool = False) -> None:
        self._room = float("inf") if in_memory else MEMORY_BYTES
        self._items: list[Arrays | list[tuple[int, tuple[int, ...], np.dtype[Any]]]] = []
        self._file: IO[bytes] | None = None

    @property
    def in_memory(self) -> bool:
        return self._file is None

    def append(self, *arrays: NDArray[Any]) -> None:
        self._room -= sum(array.nbytes for array in arrays)
        if self._room >= 0:
            self._items.append(arrays)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="thalweg")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        places = []
        for array in arrays:
            start = self._file.seek(
                -(-self._file.tell() // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
            )
            self._file.write(np.ascontiguousarray(array).data)
            places.append((start, array.shape, array.dtype))
        self._file.flush()
        self._items.append(places)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Arrays:
        item = self._items[index]
        return item if isinstance(item, tuple) else tuple(self._mapped(*place) for place in item)

    def __iter__(self) -> Iterator[Arrays]:
        return map(self.__getitem__, range(len(self)))

    def _mapped(self, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = int(np.prod(shape)) * dtype.itemsize
        if not size or self._file is None:
            return np.empty(shape, dtype)
        memory = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=start)
        return np.frombuffer(memory, dtype).reshape(shape)
