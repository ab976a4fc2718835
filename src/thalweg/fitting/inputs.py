"""Sends each kind of data that `regress` takes to the reader for it."""

import dataclasses
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fitting import arrays, design
from thalweg.fitting.design import Prepared, Request
from thalweg.tables.cells import tidy
from thalweg.tables.columns import is_table
from thalweg.tables.frames import Frame, is_frame


@dataclasses.dataclass(frozen=True)
class OnWorkers:
    """Files for the workers of the current Dask cluster to read, one partition each."""

    pattern: str


def prepare(data: Any, target: Any, weights: Any, request: Request) -> Prepared:
    """`target` and `weights` are names or columns, and take their places in `request`."""
    if is_table(data) or isinstance(data, OnWorkers):
        return _from_table(data, target, weights, request)
    named = request.features is not None or request.categorical or isinstance(target, str)
    if named or request.decimal:
        raise InputError(
            "column names need a table, and X is an array; pass y itself, and no features"
        )
    if hasattr(data, "dask"):
        from thalweg.fitting import cluster

        return cluster.from_arrays(data, target, weights, logistic=request.logistic)
    return arrays.from_arrays(data, target, weights, logistic=request.logistic)


def column_names(option: str, names: Any) -> list[str] | None:
    if isinstance(names, str):
        return [tidy(names)]
    if names is not None and not np.iterable(names):
        raise InputError(f"{option} must be a list of column names, not {names!r}")
    return None if names is None else [tidy(str(name)) for name in names]


def _from_table(data: Any, target: Any, weights: Any, request: Request) -> Prepared:
    loose = {
        name: column
        for name, column in (("(y)", target), ("(weights)", weights))
        if np.ndim(column) > 0 or hasattr(column, "dask")
    }
    target = "(y)" if "(y)" in loose else tidy(str(target))
    if weights is not None:
        weights = "(weights)" if "(weights)" in loose else tidy(str(weights))
    request = dataclasses.replace(request, target=target, weights=weights)
    if hasattr(data, "dask") or isinstance(data, OnWorkers):
        from thalweg.fitting import cluster
        from thalweg.tables.files import matching

        if isinstance(data, OnWorkers):
            paths = [str(path.resolve()) for path in matching(data.pattern)]
            return cluster.from_table(paths, request.open(paths[0]).names, request)
        data = data.assign(**loose) if loose else data
        return cluster.from_table(
            data.to_delayed(), [tidy(str(name)) for name in data.columns], request
        )
    if loose and not is_frame(data):
        raise InputError("with a file, the target and the weights must be names of its columns")
    return design.from_table(Frame(data).columns() | loose if loose else data, request)
