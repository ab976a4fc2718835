"""Sends each kind of data that `regress` takes to the reader for it."""

import dataclasses
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.linear.data import arrays, prepared
from thalweg.fit.linear.data.prepared import Prepared
from thalweg.fit.linear.data.request import Request
from thalweg.tables.cells import tidy
from thalweg.tables.columns import is_table, open_table
from thalweg.tables.frames import is_frame
from thalweg.tables.paths import matching


@dataclasses.dataclass(frozen=True)
class OnWorkers:
    """Files for the workers of the current Dask cluster to read, one partition each."""

    pattern: str


def prepare(data: Any, target: Any, others: dict[str, Any], request: Request) -> Prepared:
    """`target` and the `others` are names or columns, and take their places in `request`."""
    if isinstance(data, str) and "~" in data[1:] and is_frame(target):
        raise InputError("regress takes a table, its target and features=; a model is for fit")
    others = {role: given for role, given in others.items() if given is not None}
    if np.ndim(others.get("clusters", 0)) > 0 and not hasattr(others["clusters"], "dask"):
        others["clusters"] = arrays.numbered(others["clusters"])
        request = dataclasses.replace(request, numbered=True)
    read = _from_table if is_table(data) or isinstance(data, OnWorkers) else _from_arrays
    found = read(data, target, others, request)
    given = others.get("offset")
    found.has_offset = given is not None and not isinstance(given, str)
    return found


def _from_arrays(data: Any, target: Any, others: dict[str, Any], request: Request) -> Prepared:
    if (
        request.features is not None
        or request.categorical
        or str in map(type, [target, *others.values()])
    ):
        raise InputError(
            "column names need a table, and X is an array; pass y itself, and no features"
        )
    request.options.refuse("an array", "decimal", "sheet", "encoding")
    if hasattr(data, "dask"):
        from thalweg.fit.linear.data import partitions

        return partitions.from_arrays(data, target, others, binary=request.binary)
    return arrays.from_arrays(data, target, others, binary=request.binary)


def column_names(option: str, names: Any) -> list[str] | None:
    if isinstance(names, str):
        return [tidy(names)]
    if names is not None and not np.iterable(names):
        raise InputError(f"{option} must be a list of column names, not {names!r}")
    return None if names is None else [tidy(str(name)) for name in names]


def _from_table(data: Any, target: Any, others: dict[str, Any], request: Request) -> Prepared:
    added: dict[str, Any] = {}
    names: Any = {}
    for role, given in {"target": target, **others}.items():
        if hasattr(given, "dask") or np.ndim(given) > 0:
            added[name := "(y)" if role == "target" else f"({role})"] = given
            names[role] = name
        else:
            names[role] = tidy(str(given))
    request = dataclasses.replace(request, **names)
    if isinstance(data, OnWorkers):
        from thalweg.tables.partitions import of_files

        table: Any = of_files(matching(data.pattern), request.sought, request.options)
    else:
        table = open_table(data, request.sought, request.options, added)
    if table.remote:
        from thalweg.fit.linear.data import partitions

        return partitions.from_table(table, request)
    return prepared.from_table(table, request)
