"""X·β, Xᵀ·r and copies of X over a range of rows, for each way in which a matrix is stored.

They act on the columns less their `centre`, but sparse products leave that to the caller.
"""

import functools
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from thalweg.native.kernels import Kernel, compiled, vectorised
from thalweg.native.primitives import address_in, call, offset, peek, prefetch, vector_at
from thalweg.native.structs import Address, Holds, Integers, IntegerTable, Matrix, Vector, struct
from thalweg.native.vectors import fill

TIMES, TRANSPOSED = 0, 1  # rows = X·columns; columns += Xᵀ·rows
SQUARED = 2  # added to either, for X's entries squared
_GATHER = 4
SLABS = 16  # of rows; fixed, so that sums are the same on any number of threads


@struct
class Operand:
    kernel: Address
    matrix: Address


def requests_for(slabs: int) -> IntegerTable:
    """Scratch for each slab's products, with room to keep threads off each other's cache lines."""
    return np.empty((slabs, 16), np.int64)


@compiled
def multiply(
    x: Operand, request: Integers, kind: int, start: int, rows: Vector, columns: Vector
) -> None:
    """`request` is five numbers of scratch, so that threads can share a matrix."""
    request[0], request[1], request[2] = kind, start, len(rows)
    request[3], request[4] = address_in(rows), address_in(columns)
    call(x.kernel, x.matrix, address_in(request))


@compiled
def gather(x: Operand, request: Integers, start: int, count: int, out: Matrix) -> None:
    """Copy each column to a row of `out`."""
    request[0], request[1], request[2] = _GATHER, start, count
    request[3], request[4] = address_in(out), out.shape[1]
    call(x.kernel, x.matrix, address_in(request))


@struct
class RowProducts:
    x: Operand
    kind: int
    rows: Vector
    columns: Vector
    requests: IntegerTable


@Kernel
def row_products(job: RowProducts, slab: int) -> None:
    size, slabs = len(job.rows), len(job.requests)
    for start in range(size * slab // slabs, size * (slab + 1) // slabs, 2048):
        rows = job.rows[start : min(start + 2048, size * (slab + 1) // slabs)]
        multiply(job.x, job.requests[slab], job.kind, start, rows, job.columns)


@struct
class Part:
    x: Operand
    out: Matrix
    request: Integers


@Kernel
def gather_part(part: Part, start: int) -> None:
    gather(part.x, part.request, start, part.out.shape[1], part.out)


@struct
class ClusterSums:
    """For each cluster, the sum of its rows times their scores; and last, that of the scores.

    Each slab has its own share of the rows of `sums`, `parts` and `requests`.
    """

    x: Operand
    scores: Vector
    places: Integers
    sums: Matrix
    parts: Matrix
    requests: IntegerTable


@Kernel
def sum_by_cluster(job: ClusterSums, slab: int) -> None:
    size, slabs, width = len(job.scores), len(job.requests), job.sums.shape[1] - 1
    part, first = job.parts[slab * width : (slab + 1) * width], slab * len(job.sums) // slabs
    stop = size * (slab + 1) // slabs
    for start in range(size * slab // slabs, stop, part.shape[1]):
        count = min(part.shape[1], stop - start)
        gather(job.x, job.requests[slab], start, count, part)
        for i in range(count):
            total, score = job.sums[first + job.places[start + i]], job.scores[start + i]
            for j in range(width):
                total[j] += score * part[j, i]
            total[width] += score


@functools.cache
def matrix_struct(values: str, indices: str | None) -> Any:
    def array(dtype: str) -> Any:
        return Annotated[NDArray[Any], Holds(dtype, 1)]

    fields = {"values": array(values), "centre": Vector}
    if indices:
        fields |= {"indices": array(indices), "starts": array(indices)}
    else:  # the stride is from one row, or column, to the next
        fields |= {"stride": int, "by_rows": bool, "levels": Integers}
    body = {"__annotations__": fields, "__module__": __name__}
    return struct(type(f"Matrix_{values}_{indices}", (), body))


@compiled
def _request(address: int) -> tuple[int, int, int, int, int]:
    kind, start, count = peek(address), peek(address + 8), peek(address + 16)
    return kind, start, count, peek(address + 24), peek(address + 32)


@Kernel
def dense(matrix: Any, address: int) -> None:
    kind, start, count, first, second = _request(address)
    width, levels = len(matrix.centre), matrix.levels
    if kind == _GATHER and matrix.by_rows:
        _transpose(matrix, start, count, vector_at(first, width * second), second)
    elif matrix.by_rows and kind & TRANSPOSED:
        _row_sums(matrix, kind, start, vector_at(first, count), vector_at(second, width))
    elif matrix.by_rows:
        _row_dots(matrix, kind, start, vector_at(first, count), vector_at(second, width))
    else:
        if kind & ~SQUARED == TIMES:
            fill(vector_at(first, count), 0.0)
        j = 0
        for stored in range(len(levels) if len(levels) else width):
            column = matrix.values[stored * matrix.stride + start :][:count]
            size = levels[stored] if len(levels) else -1
            rows = first + 8 * j * second if kind == _GATHER else first
            columns = second if kind == _GATHER else second + 8 * j
            if size < 0:
                _numbers(kind, column, matrix.centre[j], vector_at(rows, count), columns)
            elif size:
                _indicators(kind, column, size, rows, columns)
            j += abs(size)


@vectorised
def _numbers(kind: int, column: Any, centre: float, rows: Vector, address: int) -> None:
    if kind == _GATHER:
        for i in range(len(rows)):
            rows[i] = offset(column[i], centre)
        return
    entry, squared = vector_at(address, 1), kind >= SQUARED
    weight, total = entry[0], 0.0
    if kind & TRANSPOSED:
        for i in range(len(rows)):
            x = offset(column[i], centre)
            total += rows[i] * x * (x if squared else 1.0)
        entry[0] += total
    else:
        for i in range(len(rows)):
            x = offset(column[i], centre)
            rows[i] += weight * x * (x if squared else 1.0)


@compiled
def _indicators(kind: int, column: Any, size: int, first: int, second: int) -> None:
    if kind == _GATHER:
        out = vector_at(first, size * second)
        fill(out, 0.0)
        for i in range(len(column)):
            if 0 <= column[i] < size:
                out[int(column[i]) * second + i] = 1.0
        return
    rows, columns = vector_at(first, len(column)), vector_at(second, size)
    for i in range(len(column)):
        if 0 <= column[i] < size and kind & TRANSPOSED:
            columns[int(column[i])] += rows[i]
        elif 0 <= column[i] < size:
            rows[i] += columns[int(column[i])]


@Kernel
def sparse(matrix: Any, address: int) -> None:
    kind, start, count, first, second = _request(address)
    width, squared = len(matrix.centre), kind >= SQUARED
    rows = vector_at(first, width * second if kind == _GATHER else count)
    columns = rows if kind == _GATHER else vector_at(second, width)
    if kind == _GATHER:
        for j in range(width):
            fill(rows[j * second :][:count], 0.0)
    for i in range(count):
        begin, end = matrix.starts[start + i], matrix.starts[start + i + 1]
        values, indices, total = matrix.values[begin:end], matrix.indices[begin:end], 0.0
        if kind == _GATHER:
            for k in range(len(values)):
                rows[indices[k] * second + i] += values[k]
            for j in range(width):
                rows[j * second + i] -= matrix.centre[j]
        elif kind & TRANSPOSED:
            weight = rows[i]
            for k in range(len(values)):
                columns[np.uint64(indices[k])] += weight * values[k] * (values[k] if squared else 1)
        else:
            for k in range(len(values)):
                total += columns[np.uint64(indices[k])] * values[k] * (values[k] if squared else 1)
            rows[i] = total


@compiled
def _four_rows(matrix: Any, row: int, last: int) -> tuple[Any, Any, Any, Any]:
    """Rows that will share their loads of other vectors. The last stands in for any beyond it."""
    values, stride = matrix.values, matrix.stride
    a, b = values[row * stride :], values[min(row + 1, last) * stride :]
    return a, b, values[min(row + 2, last) * stride :], values[min(row + 3, last) * stride :]


@vectorised
def _row_dots(matrix: Any, kind: int, start: int, out: Vector, β: Vector) -> None:
    centre, last = matrix.centre, len(out) - 1
    for i in range(0, len(out), 4):
        a, b, c, d = _four_rows(matrix, start + i, start + last)
        sa = sb = sc = sd = 0.0
        for j in range(len(β)):
            m = centre[j]
            xa, xb, xc, xd = offset(a[j], m), offset(b[j], m), offset(c[j], m), offset(d[j], m)
            if kind >= SQUARED:
                xa, xb, xc, xd = xa * xa, xb * xb, xc * xc, xd * xd
            sa, sb, sc, sd = sa + xa * β[j], sb + xb * β[j], sc + xc * β[j], sd + xd * β[j]
        out[i], out[min(i + 1, last)] = sa, sb
        out[min(i + 2, last)], out[min(i + 3, last)] = sc, sd


@vectorised
def _row_sums(matrix: Any, kind: int, start: int, r: Vector, out: Vector) -> None:
    centre, last, size = matrix.centre, len(r) - 1, matrix.values.itemsize
    for i in range(0, len(r), 4):
        a, b, c, d = _four_rows(matrix, start + i, start + last)
        # These rows are in the cache, so memory is free to bring the next stretch.
        ahead = address_in(a) + len(r) * matrix.stride * size
        for line in range(0, 4 * len(out) * size if len(out) < 400 else 0, 64):
            prefetch(ahead + line)
        ra, rb = r[i], r[i + 1] if i < last else 0.0
        rc, rd = r[i + 2] if i + 1 < last else 0.0, r[i + 3] if i + 2 < last else 0.0
        for j in range(len(out)):
            m = centre[j]
            xa, xb, xc, xd = offset(a[j], m), offset(b[j], m), offset(c[j], m), offset(d[j], m)
            if kind >= SQUARED:
                xa, xb, xc, xd = xa * xa, xb * xb, xc * xc, xd * xd
            out[j] += ra * xa + rb * xb + rc * xc + rd * xd


@compiled
def _transpose(matrix: Any, start: int, count: int, out: Vector, stride: int) -> None:
    values, step = matrix.values, matrix.stride
    for first in range(0, count, 32):  # few enough rows to stay in the cache
        size = min(32, count - first)
        for j in range(len(matrix.centre)):
            line, column = out[j * stride + first :], values[(start + first) * step + j :]
            m = matrix.centre[j]
            for i in range(size):
                line[i] = offset(column[np.uint64(i * step)], m)
