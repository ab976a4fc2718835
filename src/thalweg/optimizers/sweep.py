"""The two passes over all parameters: one measures the gradients and one takes the step."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thalweg.native.kernels import Kernel
from thalweg.native.pool import run_alone, run_together
from thalweg.native.primitives import call
from thalweg.native.structs import IntegerTable, Vector, struct
from thalweg.optimizers.kernels import FORMATS, squares_kernel, step_kernel
from thalweg.optimizers.tracing import Arithmetic

# A row of addresses for each parameter. Its state's arrays follow the gradient's.
# A parameter whose gradient's address is 0 is passed over.
_STEP, _SQUARES, SCALARS, PARAMETER, GRADIENT, STATE = range(6)

# A rule's arithmetic, the formats of a parameter and of its gradient, and their length.
Kind = tuple[Arithmetic, str, str, int]

_PIECE = 16_384  # numbers; fixed, so that sums are the same on any number of threads
_WORTH_THREADS = 50_000


@struct
class Pieces:
    rows: IntegerTable
    pieces: IntegerTable  # row, start, stop
    squares: Vector


@Kernel
def _measure(job: Pieces, index: int) -> None:
    row, start, stop = job.pieces[index, 0], job.pieces[index, 1], job.pieces[index, 2]
    job.squares[index] = 0.0
    if job.rows[row, GRADIENT]:
        job.squares[index] = call(job.rows[row, _SQUARES], start, stop, job.rows[row, PARAMETER:])


@Kernel
def _step(job: Pieces, index: int) -> None:
    row, start, stop = job.pieces[index, 0], job.pieces[index, 1], job.pieces[index, 2]
    if job.rows[row, GRADIENT]:
        call(job.rows[row, _STEP], start, stop, job.rows[row, PARAMETER:], job.rows[row, SCALARS])


def pieces_of(sizes: Sequence[int], most: int) -> IntegerTable:
    """Arrays cut into pieces: a row of array, start and stop for each."""
    lengths = np.array(sizes, np.int64)
    counts = -(-lengths // most)
    array = np.repeat(np.arange(len(sizes)), counts)
    start = most * (np.arange(len(array)) - (counts.cumsum() - counts)[array])
    return np.column_stack([array, start, np.minimum(start + most, lengths[array])])


class Sweep:
    """Passes over dense arrays, whose addresses the owner keeps current in `rows`."""

    def __init__(
        self,
        arrays: Sequence[Kind],
        together: Callable[[Kernel, Any, int], None] = run_together,
    ) -> None:
        slots = max((len(array[0].slots) for array in arrays), default=0)
        self.rows = np.zeros((len(arrays), STATE + slots), np.int64)
        self._code = [(step_kernel(*array[:3]), squares_kernel(array[2])) for array in arrays]
        for row, (step, squares) in zip(self.rows, self._code, strict=True):
            row[_STEP], row[_SQUARES] = step.value, squares.value
        pieces = pieces_of([array[3] for array in arrays], _PIECE)
        self._count = len(pieces)
        self._squares = np.zeros(self._count)
        self._job = Pieces(rows=self.rows, pieces=pieces, squares=self._squares)
        self._run = together if sum(array[3] for array in arrays) >= _WORTH_THREADS else run_alone
        formats = {FORMATS[array[1]] for array in arrays} | {FORMATS["float64"]}
        self._safe_gradient = min(kind.safe_gradient for kind in formats)
        self._safe_step = min(kind.safe_step for kind in formats)

    def norm(self) -> float:
        """The norm of all gradients together: NaN or infinite if any entry is."""
        self._run(_measure, self._job, self._count)
        return math.sqrt(sum(self._squares.tolist()))

    def surely_safe(self, norm: float, rate: float) -> bool:
        """Whether a step can be taken without first rehearsing it on copies."""
        return norm <= self._safe_gradient and norm * rate <= self._safe_step

    def step(self) -> None:
        self._run(_step, self._job, self._count)
