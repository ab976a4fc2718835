"""X·β and Xᵀ·r over a range of rows, for each way in which a matrix is stored.

Dense products act on the columns less their `centre`; sparse ones leave that to the caller.
"""

import functools
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from thalweg.native.kernels import Kernel, compiled, vectorised
from thalweg.native.primitives import address_in, call, offset, peek, prefetch, vector_at
from thalweg.native.structs import Address, Holds, Integers, Vector, struct

TIMES, TRANSPOSED, SQUARED = range(3)  # rows = X·columns; columns += Xᵀ·rows; the same with X²


@compiled
def multiply(
    kernel: Address,
    matrix: Address,
    request: Integers,
    kind: int,
    start: int,
    rows: Vector,
    columns: Vector,
) -> None:
    """Run a product kernel. `request` is five numbers of scratch, so threads can share a matrix."""
    request[0], request[1], request[2] = kind, start, len(rows)
    request[3], request[4] = address_in(rows), address_in(columns)
    call(kernel, matrix, address_in(request))


@functools.cache
def matrix_struct(values: str, indices: str | None) -> Any:
    def array(dtype: str) -> Any:
        return Annotated[NDArray[Any], Holds(dtype, 1)]

    fields = {"values": array(values), "centre": Vector}
    if indices:
        fields |= {"indices": array(indices), "starts": array(indices)}
    else:
        fields |= {"stride": int, "by_rows": bool}  # between one row, or column, and the next
    body = {"__annotations__": fields, "__module__": __name__}
    return struct(type(f"Matrix_{values}_{indices}", (), body))


@Kernel
def dense_product(matrix: Any, address: int) -> None:
    kind, start, count, per_row, per_column = _request(address)
    rows, columns = vector_at(per_row, count), vector_at(per_column, len(matrix.centre))
    if not matrix.by_rows:
        _by_columns(matrix, kind, start, rows, columns)
    elif kind == TIMES:
        _row_dots(matrix, start, rows, columns)
    else:
        _row_sums(matrix, kind, start, rows, columns)


@Kernel
def sparse_product(matrix: Any, address: int) -> None:
    kind, start, count, per_row, per_column = _request(address)
    rows, columns = vector_at(per_row, count), vector_at(per_column, len(matrix.centre))
    for i in range(len(rows)):
        first, last = matrix.starts[start + i], matrix.starts[start + i + 1]
        values, indices = matrix.values[first:last], matrix.indices[first:last]
        total, weight = 0.0, rows[i]
        if kind == TIMES:
            for k in range(len(values)):
                total += values[k] * columns[np.uint64(indices[k])]
            rows[i] = total
        elif kind == TRANSPOSED:
            for k in range(len(values)):
                columns[np.uint64(indices[k])] += weight * values[k]
        else:
            for k in range(len(values)):
                columns[np.uint64(indices[k])] += weight * values[k] * values[k]


@vectorised
def _request(address: int) -> tuple[int, int, int, int, int]:
    return (
        peek(address),
        peek(address + 8),
        peek(address + 16),
        peek(address + 24),
        peek(address + 32),
    )


@vectorised
def _row_dots(matrix: Any, start: int, out: Vector, β: Vector) -> None:
    """Four rows at a time, which share their loads of β and of the centre."""
    values, stride, centre, whole = matrix.values, matrix.stride, matrix.centre, len(out) // 4 * 4
    for i in range(0, whole, 4):
        at = (start + i) * stride
        a, b, c, d = (
            values[at:],
            values[at + stride :],
            values[at + 2 * stride :],
            values[at + 3 * stride :],
        )
        sa = sb = sc = sd = 0.0
        for j in range(len(β)):
            sa += offset(a[j], centre[j]) * β[j]
            sb += offset(b[j], centre[j]) * β[j]
            sc += offset(c[j], centre[j]) * β[j]
            sd += offset(d[j], centre[j]) * β[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = sa, sb, sc, sd
    for i in range(whole, len(out)):
        a, sa = values[(start + i) * stride :], 0.0
        for j in range(len(β)):
            sa += offset(a[j], centre[j]) * β[j]
        out[i] = sa


@vectorised
def _row_sums(matrix: Any, kind: int, start: int, r: Vector, out: Vector) -> None:
    values, stride, centre = matrix.values, matrix.stride, matrix.centre
    whole = len(r) // 4 * 4
    for i in range(0, whole, 4):
        at = (start + i) * stride
        a, b, c, d = (
            values[at:],
            values[at + stride :],
            values[at + 2 * stride :],
            values[at + 3 * stride :],
        )
        # These rows are in the cache, so memory is free to bring the next stretch.
        ahead = address_in(a) + len(r) * stride * values.itemsize
        for line in range(0, 4 * len(out) * values.itemsize if len(out) < 400 else 0, 64):
            prefetch(ahead + line)
        ra, rb, rc, rd = r[i], r[i + 1], r[i + 2], r[i + 3]
        for j in range(len(out)):
            m = centre[j]
            xa, xb, xc, xd = offset(a[j], m), offset(b[j], m), offset(c[j], m), offset(d[j], m)
            if kind == SQUARED:
                xa, xb, xc, xd = xa * xa, xb * xb, xc * xc, xd * xd
            out[j] += ra * xa + rb * xb + rc * xc + rd * xd
    for i in range(whole, len(r)):
        a, ra = values[(start + i) * stride :], r[i]
        for j in range(len(out)):
            x = offset(a[j], centre[j])
            out[j] += ra * x * (x if kind == SQUARED else 1.0)


@vectorised
def _by_columns(matrix: Any, kind: int, start: int, rows: Vector, columns: Vector) -> None:
    for i in range(len(rows) if kind == TIMES else 0):
        rows[i] = 0.0
    for j in range(len(columns)):
        column, m, total = matrix.values[j * matrix.stride + start :], matrix.centre[j], 0.0
        if kind == TIMES:
            weight = columns[j]
            for i in range(len(rows)):
                rows[i] += offset(column[i], m) * weight
        else:
            for i in range(len(rows)):
                x = offset(column[i], m)
                total += rows[i] * x * (x if kind == SQUARED else 1.0)
            columns[j] += total
