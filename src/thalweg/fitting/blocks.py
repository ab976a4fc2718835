"""A block of rows of a regression, and the sources that hold many: memory, disk or a cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from thalweg.fitting.products import dense_product, matrix_struct, sparse_product
from thalweg.native.structs import Address, Matrix, Vector

R = TypeVar("R")

_DENSE_CELLS = 1 << 20


@dataclass(frozen=True)
class Block:
    """`x` is an array or a CSR matrix, and is never copied whole. A logistic `y` is 0 or 1."""

    x: Any
    y: Vector
    weights: Vector | None = None

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)

    def take(self, rows: Any) -> "Block":
        return Block(
            self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )

    def dense_parts(self) -> Iterator[tuple[slice, Matrix]]:
        """Rows as float64 arrays of moderate size."""
        step = max(_DENSE_CELLS // max(self.x.shape[1], 1), min(2 * self.x.shape[1], 2048))
        for start in range(0, len(self.y), step):
            rows = slice(start, start + step)
            part = self.x[rows] if len(self.y) > step else self.x
            yield rows, np.asarray(part.toarray() if self.sparse else part, np.float64)

    def native(self, centre: Vector) -> tuple[Address, Any]:
        """The product kernel's address, and the struct that it takes."""
        x = self.x
        if self.sparse:
            kind = matrix_struct(x.dtype.type.__name__, x.indices.dtype.name)
            matrix = kind(values=x.data, centre=centre, indices=x.indices, starts=x.indptr)
            return sparse_product.address(matrix), matrix
        if not is_native(x):
            x = np.ascontiguousarray(x, np.float64)
        by_rows = x.strides[1] == x.itemsize and (x.shape[1] > 1 or x.strides[0] != x.itemsize)
        stride = x.strides[0 if by_rows else 1] // x.itemsize
        lines, length = x.shape if by_rows else x.shape[::-1]
        values = (
            x.ravel("K")
            if x.flags.forc
            else as_strided(x, ((lines - 1) * stride + length,), (x.itemsize,))
        )
        matrix = matrix_struct(x.dtype.type.__name__, None)(
            values=values, centre=centre, stride=stride, by_rows=by_rows
        )
        return dense_product.address(matrix), matrix


def is_native(x: Any) -> bool:
    """Whether kernels can read an array where it lies."""
    return (
        x.dtype in (np.float32, np.float64)
        and x.flags.aligned
        and x.itemsize in x.strides
        and min(x.strides) > 0
    )


class Source(Sequence[Any]):
    """Blocks that this process can read, one at a time."""

    remote = False

    def __init__(self, block: Callable[[int], Any], sizes: Sequence[int]) -> None:
        self._block, self.sizes, self.rows = block, sizes, sum(sizes)

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Source":
        return cls(blocks.__getitem__, [len(block.y) for block in blocks])

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        return self._block(range(len(self.sizes))[index])

    def map(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        """`function(block, *args)` for each block, in order."""
        return (function(self._block(index), *args) for index in range(len(self.sizes)))

    def sample(self, count: int) -> Block:
        """One row drawn from each of `count` equal stretches, so sorted rows cannot fool it."""
        shares = np.arange(count) + np.random.default_rng(0).random(count)
        rows = np.minimum((shares * (self.rows / count)).astype(np.int64), self.rows - 1)
        ends = np.cumsum([0, *self.sizes])
        cuts = np.searchsorted(rows, ends)
        parts = [self[i].take(rows[cuts[i] : cuts[i + 1]] - ends[i]) for i in range(len(self))]
        if len(parts) == 1:
            return parts[0]  # type: ignore[no-any-return]
        stack = sys.modules["scipy.sparse"].vstack if parts[0].sparse else np.vstack
        weights = None if parts[0].weights is None else np.concatenate([p.weights for p in parts])
        return Block(stack([p.x for p in parts]), np.concatenate([p.y for p in parts]), weights)
