"""From Dask's arrays and frames to the blocks of a regression, which stay on the workers."""

from typing import Any

import dask
import numpy as np

from thalweg.errors import InputError
from thalweg.fit.cluster import Cluster
from thalweg.fit.linear.data import arrays
from thalweg.fit.linear.data.design import Design
from thalweg.fit.linear.data.prepared import (
    Prepared,
    classes_of,
    least_values,
    rounding_of,
    two_classes,
)
from thalweg.fit.linear.data.request import Request, design_of
from thalweg.fit.linear.rows import Block
from thalweg.native.structs import Matrix
from thalweg.tables.columns import Account
from thalweg.tables.partitions import Partitioned, each, later, split_like


def from_arrays(x: Any, y: Any, others: dict[str, Any], *, binary: bool) -> Prepared:
    x = x.to_dask_array(lengths=True) if hasattr(x, "to_dask_array") else x
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2:
        raise InputError(f"X must have a row for each observation, but its shape is {x.shape}")
    x = (x.compute_chunk_sizes() if np.isnan(x.shape[0]) else x).rechunk({1: -1})
    ys = split_like("y", y, x.chunks[0])
    classes = None
    if binary:
        classes = two_classes(sorted({v for part in each(least_values, ys) for v in part}), "y")
    split = {name: split_like(name, column, x.chunks[0]) for name, column in others.items()}
    blocks = [
        dask.delayed(arrays.array_block)(part, ys[k], {n: s[k] for n, s in split.items()}, classes)
        for k, part in enumerate(x.to_delayed().ravel())
    ]
    return Prepared(
        Cluster(blocks), arrays.array_design(x.shape[1]), classes=classes, rounding=rounding_of(x)
    )


def from_table(table: Partitioned, request: Request) -> Prepared:
    chosen, selection = request.plan(table)
    read = table.read(selection)
    chosen, classes = design_of(request, chosen, selection, read.account), None
    if request.binary:
        at = chosen.roles["target"]
        values = each(lambda part: least_values(part[0][at]), read.parts)
        classes = classes_of(read.account.tallies[at], values)
    source = Cluster([later(_encode, part, chosen, classes) for part in read.parts])
    return Prepared(source, chosen, request.target, classes, read.account.report())


def _encode(part: tuple[Matrix, Account], chosen: Design, classes: Any) -> Block:
    return chosen.block(chosen.encode(part[0], part[1].tallies, classes))
