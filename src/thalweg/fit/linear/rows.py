"""A block of a regression's rows, and its products with vectors."""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from thalweg.fit.linear import products
from thalweg.fit.linear.products import SQUARED, TIMES, Operand, matrix_struct, requests_for
from thalweg.native.pool import run_together
from thalweg.native.structs import Integers, Matrix, Vector, address_of

NUMBERS = -1
WORTH_THREADS = 100_000  # cells
_NO_LEVELS = np.empty(0, np.int64)
_DENSE_CELLS = 1 << 20


@dataclass(frozen=True)
class Block:
    """`x` is an array or a CSR matrix, and is never copied whole.

    If there are `levels`, each column of x holds NUMBERS or stands for that many indicator columns.
    It then holds the place of each row's 1 among those, or −1.
    """

    x: Any
    y: Vector
    weights: Vector | None = None
    levels: Integers = field(default_factory=lambda: _NO_LEVELS)
    offset: Vector | None = None
    clusters: Vector | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)

    @property
    def width(self) -> int:
        return int(np.abs(self.levels).sum() if len(self.levels) else self.x.shape[1])

    @property
    def cells(self) -> int:
        return int(self.x.nnz if self.sparse else self.x.size)

    def weights_or_ones(self) -> Vector:
        return np.ones(len(self)) if self.weights is None else self.weights

    def shifted(self, z: Vector) -> Vector:
        return z if self.offset is None else z + self.offset

    def _columns(self) -> dict[str, Vector]:
        names = ("y", "weights", "offset", "clusters")
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    def take(self, rows: Any) -> Block:
        columns: Any = {name: column[rows] for name, column in self._columns().items()}
        return Block(self.x[rows], levels=self.levels, **columns)

    def join(self, parts: Sequence[Block]) -> Block:
        stack = sys.modules["scipy.sparse"].vstack if self.sparse else np.vstack
        columns: Any = {n: np.concatenate([getattr(p, n) for p in parts]) for n in self._columns()}
        return Block(stack([part.x for part in parts]), levels=self.levels, **columns)

    def without(self, column: int) -> Block:
        """As if this column of levels stood for no indicator."""
        levels = self.levels.copy()
        levels[column] = 0
        return dataclasses.replace(self, levels=levels)

    def operand(self, centre: Vector) -> Operand:
        """X less its `centre`, as kernels take it."""
        x = self.x
        if self.sparse:
            kind = matrix_struct(x.dtype.type.__name__, x.indices.dtype.name)
            matrix = kind(values=x.data, centre=centre, indices=x.indices, starts=x.indptr)
            return Operand(kernel=products.sparse.address(matrix), matrix=address_of(matrix))
        if len(self.levels) or not is_native(x):
            x = (np.asfortranarray if len(self.levels) else np.ascontiguousarray)(x, np.float64)
        by_rows = x.strides[1] == x.itemsize and x.shape[1] > 1 and not len(self.levels)
        by_rows |= x.strides[0] != x.itemsize and len(x) > 1
        lines, length = x.shape if by_rows else x.shape[::-1]
        if x.flags.forc:
            values, stride = x.ravel("K"), length
        else:
            stride = x.strides[0 if by_rows else 1] // x.itemsize
            values = as_strided(x, ((lines - 1) * stride + length,), (x.itemsize,))
        matrix = matrix_struct(x.dtype.type.__name__, None)(
            values=values, centre=centre, stride=stride, by_rows=by_rows, levels=self.levels
        )
        return Operand(kernel=products.dense.address(matrix), matrix=address_of(matrix))

    def times(self, centre: Vector, β: Vector, *, squared: bool = False) -> Vector:
        """(X − centre)·β. If `squared`, with X's entries squared, and a sparse X is not centred."""
        slabs = 1 if self.cells < WORTH_THREADS else products.SLABS
        job = products.RowProducts(
            x=self.operand(centre),
            kind=TIMES + SQUARED * squared,
            rows=np.empty(len(self)),
            columns=np.ascontiguousarray(β),
            requests=requests_for(slabs),
        )
        run_together(products.row_products, job, slabs)
        return job.rows - centre @ β if self.sparse and not squared else job.rows

    def parts(self, centre: Vector) -> Iterator[tuple[slice, Matrix]]:
        """A moderate number of rows at a time: those of X − centre, and then a column of ones."""
        x, width = self.operand(centre), len(centre)
        step = max(_DENSE_CELLS // (width + 1), min(2 * width, 2040))
        for start in range(0, len(self), step):
            out = np.empty((width + 1, min(step, len(self) - start)))
            products.gather_part(products.Part(x=x, out=out, request=np.empty(5, np.int64)), start)
            out[width] = 1
            yield slice(start, start + step), out.T


def is_native(x: Any) -> bool:
    """Whether kernels can read an array where it lies."""
    usable = x.dtype in (np.float32, np.float64) and x.flags.aligned
    return bool(usable and x.itemsize in x.strides and min(x.strides) > 0)
