"""Blocks on a Dask cluster. A pass runs the same functions there, and only sums travel."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from thalweg.fit.blocks import Source
from thalweg.tables.partitions import each, persisted


class Cluster(Source):
    """Dask keeps each partition's recipe, so a lost worker's share is simply made again."""

    remote = True

    def __init__(self, partitions: Sequence[Any]) -> None:
        sizes = each(len, kept := persisted(partitions))
        self._partitions = [part for part, rows in zip(kept, sizes, strict=True) if rows]
        super().__init__(lambda index: self._partitions[index].compute(), [*filter(None, sizes)])

    def map[R](self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        return iter(each(function, self._partitions, *args))
