"""Blocks on a Dask cluster. A pass runs the same functions there, and only sums travel."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import dask
import numpy as np

from thalweg.errors import InputError
from thalweg.fitting import arrays, design
from thalweg.fitting.blocks import Block, Source
from thalweg.fitting.design import Design, Prepared, Request
from thalweg.native.structs import Matrix
from thalweg.tables.columns import Account
from thalweg.tables.partitions import Partitioned, each, later, persisted, split_like

R = TypeVar("R")


class Cluster(Source):
    """Dask keeps each partition's recipe, so a lost worker's share is simply made again."""

    remote = True

    def __init__(
        self, partitions: Sequence[Any], size: Callable[[Any], int] = lambda b: len(b.y)
    ) -> None:
        self._partitions = persisted(partitions)
        sizes = each(size, self._partitions)
        self._partitions = [
            part for part, rows in zip(self._partitions, sizes, strict=True) if rows
        ]
        super().__init__(
            lambda index: self._partitions[index].compute(), [rows for rows in sizes if rows]
        )

    def map(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        return iter(each(function, self._partitions, *args))


def from_arrays(x: Any, y: Any, weights: Any, *, logistic: bool) -> Prepared:
    x = x.to_dask_array(lengths=True) if hasattr(x, "to_dask_array") else x
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2:
        raise InputError(f"X must have a row for each observation, but its shape is {x.shape}")
    x = (x.compute_chunk_sizes() if np.isnan(x.shape[0]) else x).rechunk({1: -1})
    ys = split_like("y", y, x.chunks[0])
    classes = None
    if logistic:
        classes = design.two_classes(
            sorted({v for part in each(lambda y: design.distinct(y)[:5], ys) for v in part}), "y"
        )
    columns = zip(
        x.to_delayed().ravel(),
        ys,
        [None] * len(ys) if weights is None else split_like("weights", weights, x.chunks[0]),
        strict=True,
    )
    blocks = [dask.delayed(arrays.array_block)(*parts, classes) for parts in columns]
    rounding = 1e-7 if x.dtype == np.float32 else 1e-13
    return Prepared(
        Cluster(blocks), arrays.array_design(x.shape[1]), classes=classes, rounding=rounding
    )


def from_table(table: Partitioned, request: Request) -> Prepared:
    selection = request.selection(table)
    read = table.read(selection)
    chosen, classes = design.design_of(request, selection, read.account), None
    if request.logistic:
        at = len(chosen.features)
        values = each(lambda part: design.distinct(part[0][at])[:5], read.parts)
        classes = design.classes_of(read.account.tallies[at], values)
    source = Cluster([later(_encode, part, chosen, classes) for part in read.parts])
    return Prepared(source, chosen, request.target, classes, read.account.report())


def _encode(part: tuple[Matrix, Account], chosen: Design, classes: Any) -> Block:
    return design.block_of(part[0], part[1].tallies, chosen, classes)
