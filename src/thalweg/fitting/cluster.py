"""Blocks on a Dask cluster. A pass runs the same functions there, and only sums travel."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import dask
import numpy as np

from thalweg.errors import InputError
from thalweg.fitting import arrays, design
from thalweg.fitting.blocks import Block, Source
from thalweg.fitting.design import Design, Prepared, Request
from thalweg.native.structs import Matrix
from thalweg.tables.columns import Tally, refuse_empty

R = TypeVar("R")


class Cluster(Source):
    """Dask keeps each partition's recipe, so a lost worker's share is simply made again."""

    remote = True

    def __init__(
        self, partitions: Sequence[Any], size: Callable[[Any], int] = lambda b: len(b.y)
    ) -> None:
        self._partitions = _persisted(partitions)
        sizes = _each(size, self._partitions)
        self._partitions = [
            part for part, rows in zip(self._partitions, sizes, strict=True) if rows
        ]
        super().__init__(
            lambda index: self._partitions[index].compute(), [rows for rows in sizes if rows]
        )

    def map(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        return iter(_each(function, self._partitions, *args))


def later(function: Callable[..., Any], part: Any, *args: Any) -> Any:
    """The arguments are sealed in a closure, where Dask will not take them apart."""
    return dask.delayed(lambda held: function(held, *args), pure=False)(part)


def _each(function: Callable[..., R], partitions: Sequence[Any], *args: Any) -> list[R]:
    return list(dask.compute(*[later(function, part, *args) for part in partitions]))


def _persisted(partitions: Sequence[Any]) -> list[Any]:
    """Kept by the workers, which spill to disk. With no cluster, each pass makes them anew."""
    clustered = dask.config.get("scheduler", None) in ("dask.distributed", "distributed")
    return list(dask.persist(*partitions) if clustered else partitions)


def from_arrays(x: Any, y: Any, weights: Any, *, logistic: bool) -> Prepared:
    import dask.array

    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2:
        raise InputError(f"X must have a row for each observation, but its shape is {x.shape}")
    x = (x.compute_chunk_sizes() if np.isnan(x.shape[0]) else x).rechunk({1: -1})

    def aligned(name: str, column: Any) -> Any:
        column = (
            column.to_dask_array(lengths=True)
            if hasattr(column, "to_dask_array")
            else dask.array.asarray(column)
        )
        column = column.compute_chunk_sizes() if np.isnan(column.size) else column
        if column.size != len(x):
            raise InputError(f"{name} must have one value for each of X's {len(x):,} rows")
        return column.reshape(-1).rechunk(x.chunks[:1]).to_delayed()

    ys = aligned("y", y)
    classes = None
    if logistic:
        classes = design.two_classes(
            sorted({v for part in _each(lambda y: design.distinct(y)[:5], ys) for v in part}), "y"
        )
    columns = zip(
        x.to_delayed().ravel(),
        ys,
        [None] * len(ys) if weights is None else aligned("weights", weights),
        strict=True,
    )
    blocks = [dask.delayed(arrays.array_block)(*parts, classes) for parts in columns]
    rounding = 1e-7 if x.dtype == np.float32 else 1e-13
    return Prepared(
        Cluster(blocks), arrays.array_design(x.shape[1]), classes=classes, rounding=rounding
    )


@dataclasses.dataclass(frozen=True)
class _Part:
    """A partition after `read_columns`, and apart from it what the client needs to know."""

    block: Matrix
    tallies: list[Tally]
    dropped: int
    targets: list[Any]


def _read(data: Any, request: Request, names: list[str]) -> _Part:
    columns = request.read(request.open(data), names)
    targets = design.target_values(columns, names.index(request.target)) if request.logistic else []
    return _Part(columns.whole(), columns.tallies, columns.dropped, targets[:5])


def _encode(part: _Part, chosen: Design, classes: Any) -> Block:
    return design.block_of(part.block, part.tallies, chosen, classes)


def from_table(partitions: Sequence[Any], available: Sequence[str], request: Request) -> Prepared:
    """Each partition is a frame or a path, or a delayed one."""
    names = request.chosen(available)
    parts = _persisted([later(_read, partition, request, names) for partition in partitions])
    found = _each(
        lambda p: (p.block.shape[1], dataclasses.replace(p, block=p.block[:, :0].copy())), parts
    )
    tallies = list(zip(*[part.tallies for _, part in found], strict=True))
    rows, dropped = sum(count for count, _ in found), sum(part.dropped for _, part in found)
    refuse_empty([column[0] for column in tallies], rows, dropped)
    levels = {}
    for column in tallies:
        if worded := next((tally for tally in column if tally.texts), None):
            if any(tally.numbers for tally in column):
                raise InputError(
                    f"in one partition {worded.first_word}, while others hold numbers; correct it"
                )
            levels[worded.name] = sorted({word for tally in column for word in tally.levels()})
    chosen, classes = design.design_of(request, names, levels, rows), None
    if request.logistic:
        classes = design.two_classes(
            sorted({v for _, part in found for v in part.targets}), repr(request.target)
        )
    source = Cluster([later(_encode, part, chosen, classes) for part in parts])
    return Prepared(source, chosen, request.target, classes, dropped)
