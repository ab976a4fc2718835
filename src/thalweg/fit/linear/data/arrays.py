"""From X and y to the blocks of a regression, with no copy of X."""

import copy
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fit.blocks import Source
from thalweg.fit.linear.data.design import Design, check_weights
from thalweg.fit.linear.data.prepared import Prepared, least_values, rounding_of, two_classes
from thalweg.fit.linear.data.terms import Factor
from thalweg.fit.linear.rows import Block, is_native
from thalweg.tables.table import BATCH_CELLS, EXACT_INTEGERS

_IN_PLACE_CELLS = 1 << 28  # in a block: a pass over one is too short to keep Ctrl-C waiting


def read_matrix(given: Any) -> Any:
    """X as a two-dimensional array or a CSR matrix, copied only if it is neither."""
    if hasattr(given, "tocsr"):
        return _read_sparse(given)
    if np.ma.is_masked(given):
        raise InputError("X has masked entries; remove those rows, or pass a table")
    usable = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    x = np.asarray(given) if usable else checks.real_array("X", given)
    if x.ndim not in (1, 2):
        raise InputError(f"X must have a row for each observation, but its shape is {x.shape}")
    return x[:, None] if x.ndim == 1 else x


def _read_sparse(given: Any) -> Any:
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise InputError("a sparse X must have two dimensions and real values")
    x = checked_csr(given)
    x.data = np.ascontiguousarray(x.data, np.float32 if x.dtype == np.float32 else np.float64)
    x.indices, x.indptr = map(np.ascontiguousarray, (x.indices, x.indptr))
    return x


def checked_csr(given: Any) -> Any:
    """A sparse matrix as CSR. SciPy's conversions and products follow indices without a look."""
    x = copy.copy(given)  # checking it may put other arrays in it
    try:
        if hasattr(x, "check_format"):
            x.check_format(full_check=True)
        elif x.format == "coo":  # this constructor and the next check what they are given
            x = type(x)((x.data, (x.row, x.col)), shape=x.shape)
        elif x.format == "dia":
            x = type(x)((x.data, x.offsets), shape=x.shape)
        elif x.format == "lil":
            lengths = list(map(len, x.rows))
            if len(lengths) != x.shape[0] or lengths != list(map(len, x.data)):
                raise ValueError("its rows and data differ in length")
        if x.format != "csr":
            (x := x.tocsr()).check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"the sparse X is malformed: {error}") from None
    return x


def read_column(name: str, given: Any, rows: int, *, real: bool = True) -> Any:
    column = checks.real_array(name, given) if real else np.asarray(given)
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} must have one value for each of X's {rows:,} rows, but its shape is"
            f" {column.shape}"
        )
    if np.ma.is_masked(given) or (column.dtype.kind == "f" and not np.isfinite(column).all()):
        row = np.argmin(np.isfinite(column.ravel()) & ~np.ma.getmaskarray(given).ravel())
        raise InputError(f"{name}[{row}] is NaN or infinite; remove that row")
    return np.ascontiguousarray(column.reshape(-1))


def array_block(x: Any, y: Any, others: dict[str, Any], classes: Any) -> Block:
    """`others` has any weights, offset and clusters."""
    x = read_matrix(x)
    y = read_column("y", y, x.shape[0], real=not classes)
    columns: Any = {name: read_column(name, column, len(y)) for name, column in others.items()}
    check_weights(columns.get("weights"))
    return Block(x, (y == classes[1]).astype(float) if classes else y, **columns)


def numbered(labels: Any) -> Any:
    """The clusters of an array in memory, which may be text or long ids."""
    labels = np.asarray(labels)
    kind = labels.dtype.kind
    if kind == "f" or (kind in "iu" and np.abs(labels).max(initial=0) < EXACT_INTEGERS):
        return labels  # as floats they stay apart
    try:
        return np.unique(labels, return_inverse=True)[1]
    except TypeError:
        raise InputError(
            "cluster mixes values that cannot be compared, or has missing ones"
        ) from None


def array_design(width: int) -> Design:
    return Design({(name := f"x{j}"): (Factor(name, (name,)),) for j in range(width)})


def from_arrays(x: Any, y: Any, others: dict[str, Any], *, binary: bool) -> Prepared:
    x, classes = read_matrix(x), None
    rows, width = x.shape
    if not rows:
        raise InputError("X has no rows")
    if binary:
        try:
            classes = two_classes(least_values(read_column("y", y, rows, real=False)), "y")
        except TypeError:
            raise InputError(
                "y mixes values that cannot be compared, or has missing ones"
            ) from None
    whole = array_block(x, y, others, classes)
    step = max(
        1, (_IN_PLACE_CELLS if whole.sparse or is_native(x) else BATCH_CELLS) // max(width, 1)
    )
    starts = range(0, rows, rows if whole.sparse else step)
    blocks = [whole] if len(starts) == 1 else [whole.take(slice(at, at + step)) for at in starts]
    return Prepared(
        Source.of(blocks), array_design(width), classes=classes, rounding=rounding_of(x)
    )


def not_finite(source: Source) -> str:
    """Why a pass gave NaN or an infinity."""
    first = 0
    for size, place in zip(source.sizes, source.map(_first_bad), strict=True):
        if place:
            cell = f"X[{first + place[0]}, {place[1]}]"
            return f"{cell} is NaN or infinite; remove that row, or pass a table to leave it out"
        first += size
    return (
        "the data or the start are too large: their squares overflow. Divide them by a power of 10"
    )


def _first_bad(block: Block) -> tuple[int, int] | None:
    for row in np.flatnonzero(~np.isfinite(block.times(*np.zeros((2, block.width)))))[:1]:
        x = block.x[[row]]
        return int(row), int(np.argmin(np.isfinite(x.toarray() if block.sparse else x)))
    return None
