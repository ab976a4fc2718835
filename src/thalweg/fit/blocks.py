"""Blocks of rows in memory or on disk, and samples of them.

A block has a length, `take(rows)` and `join(blocks)`. What else it holds is its predictor's affair.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Integers, Matrix
from thalweg.tables.report import Report

_GOLDEN = (math.sqrt(5) - 1) / 2


class Source(Sequence[Any]):
    """Blocks that this process can read, one at a time."""

    remote = False

    def __init__(self, block: Callable[[int], Any], sizes: Sequence[int]) -> None:
        self._block, self.sizes, self.rows = block, sizes, sum(sizes)

    @classmethod
    def of(cls, blocks: Sequence[Any]) -> Source:
        return cls(blocks.__getitem__, list(map(len, blocks)))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        return self._block(range(len(self.sizes))[index])

    def map[R](self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        """`function(block, *args)` for each block, in order."""
        return (function(self._block(index), *args) for index in range(len(self.sizes)))

    def joined(self, choose: Callable[..., Any], *args: Any) -> Any:
        """One block, of what `choose(block, *args)` takes from each."""
        parts = list(self.map(choose, *args))
        return parts[0] if len(parts) == 1 else parts[0].join(parts)

    def refuse(self, faults: Iterable[tuple[int, str] | None], report: Report, first: int) -> None:
        """Raise the first of each block's fault: a row, and words in which \\0 stands for it."""
        for size, fault in zip(self.sizes, faults, strict=True):
            if fault:
                kept = " of those in use" * any(report.counts.values())
                raise InputError(fault[1].replace("\0", f"row {first + fault[0]:,}{kept}"))
            first += size

    def sample(self, count: int) -> Any:
        whole = count >= self.rows and len(self.sizes) == 1
        return self._block(0) if whole else self.joined(_thinned, count / self.rows)


def _thinned(block: Any, share: float) -> Any:
    return block if share >= 1 else block.take(stratified(len(block), share))


def stratified(rows: int, share: float) -> Integers:
    """A row from each of some equal stretches, so that neither order nor a period can fool it."""
    turn = np.arange((count := math.ceil(share * rows)) + 1)
    edges = turn * rows // count
    return edges[:-1] + (turn[1:] ** 2 * _GOLDEN % 1 * (edges[1:] - edges[:-1])).astype(np.int64)


def stacked(top: Matrix, bottom: Matrix) -> Matrix:
    """A triangular factor of two matrices, one above the other."""
    return np.asarray(np.linalg.qr(np.vstack([top, bottom]), mode="r"))
