"""Where a loop's operands lie, and how a block of them comes into a row and goes back."""

import numpy as np

from thalweg.native import vectors
from thalweg.native.kernels import compiled, vectorised
from thalweg.native.primitives import peek, prefetch, vector_at
from thalweg.native.structs import Integers, Vector
from thalweg.native.vectors import add, assign, dot, fill

_SHORT = 16  # elements: too few for SIMD lanes

# A place: the addresses of its values and adjoints, how many there are, and where it begins among
# them; then an `Access`; and the address of each slab's own sums, if threads would collide.
VALUES, ADJOINTS, EXTENT, ORIGIN, INDEX, MATRIX, MIDDLE, INNER, STRIDES = range(9)
OWN = STRIDES + 3
COLUMNS = OWN + 1
APART = 8  # numbers between two slabs' own sums, so that they share no line of the cache


@vectorised
def move(place: Integers, at: int, start: int, row: Vector, reads: bool) -> None:
    """Read a range of a place's elements into a row, or add the row to them."""
    data, count, done = vector_at(at, place[EXTENT]), len(row), 0
    if place[MATRIX]:
        _product(place, data, start, row, reads)
        return
    if place[INDEX]:
        for i in range(count):
            where = np.uint64(place[ORIGIN] + peek(place[INDEX] + 8 * (start + i)))
            if reads:
                row[i] = data[where]
            else:
                data[where] += row[i]
        return
    inner, middle, step = place[INNER], place[MIDDLE], place[STRIDES + 2]
    k, line = start % inner, start // inner
    j, base = line % middle, place[ORIGIN] + line // middle * place[STRIDES]
    across = place[STRIDES + 1]
    while done < count:
        first, lines = base + j * across + k * step, min((count - done) // inner, middle - j)
        if inner < _SHORT and lines > 1 and not k:
            length = lines * inner
            _short_lines(data, first, across, step, row[done : done + length], inner, reads)
        else:
            length, lines = min(inner - k, count - done), 1
            if length < _SHORT or not 0 <= step <= 1:
                _strided(data, first, step, row[done : done + length], 1, reads)
            else:
                _run_of(data[first:], row[done : done + length], step, reads)
        done, k, j = done + length, 0, j + lines
        if j == middle:
            j, base = 0, base + place[STRIDES]


@vectorised
def _short_lines(
    data: Vector, first: int, across: int, step: int, row: Vector, inner: int, reads: bool
) -> None:
    """The usual lengths are spelt out, so that the compiler can shuffle whole registers."""
    if inner > 4 or across + step != 1 or across * step:
        for i in range(inner):
            _strided(data, first + i * step, across, row[i:], inner, reads)
    elif inner == 2:
        _broadcast(data[first:], across, row, 2, reads)
    elif inner == 3:
        _broadcast(data[first:], across, row, 3, reads)
    else:
        _broadcast(data[first:], across, row, 4, reads)


@vectorised
def _broadcast(data: Vector, across: int, row: Vector, inner: int, reads: bool) -> None:
    """A column along each line, or one line down all of them."""
    lines = len(row) // inner
    if across and reads:
        for line in range(lines):
            value = data[line]
            for i in range(inner):
                row[np.uint64(line * inner + i)] = value
    elif across:
        for line in range(lines):
            total = 0.0
            for i in range(inner):
                total += row[np.uint64(line * inner + i)]
            data[line] += total
    elif reads:
        a, b, c, d = data[0], data[1], data[min(2, inner - 1)], data[inner - 1]
        for line in range(lines):
            for i in range(inner):
                value = a if i == 0 else b if i == 1 else c if i == 2 else d
                row[np.uint64(line * inner + i)] = value
    else:
        for i in range(inner):
            _strided(data, i, 0, row[i:], inner, False)


@compiled
def _product(place: Integers, v: Vector, start: int, row: Vector, reads: bool) -> None:
    """Rows of a constant matrix times v, or their transpose times the row."""
    down, across, count = place[STRIDES], place[STRIDES + 1], len(row)
    first = place[MATRIX] + 8 * start * down
    if across == 1:
        whole = count - count % 4
        ahead = first + (8 if reads else 12) * count * down  # each way fetches half the next block
        for i in range(0, whole, 4):
            for line in range(0, 16 * down, 64):
                prefetch(ahead + 4 * i * down + line)
            _four_rows(first + 8 * i * down, down, v, row[i:], reads)
        for i in range(whole, count):
            if reads:
                row[i] = dot(vector_at(first + 8 * i * down, len(v)), v)
            else:
                add(v, row[i], vector_at(first + 8 * i * down, len(v)))
        return
    if reads:
        fill(row, 0.0)
    for j in range(len(v)):
        if reads:
            add(row, v[j], vector_at(first + 8 * j * across, count))
        else:
            v[j] += dot(row, vector_at(first + 8 * j * across, count))


@vectorised
def _four_rows(at: int, down: int, v: Vector, row: Vector, reads: bool) -> None:
    a, b = vector_at(at, len(v)), vector_at(at + 8 * down, len(v))
    c, d = vector_at(at + 16 * down, len(v)), vector_at(at + 24 * down, len(v))
    if reads:
        p = q = r = s = 0.0
        for j in range(len(v)):
            p, q, r, s = p + a[j] * v[j], q + b[j] * v[j], r + c[j] * v[j], s + d[j] * v[j]
        row[0], row[1], row[2], row[3] = p, q, r, s
    else:
        p, q, r, s = row[0], row[1], row[2], row[3]
        for j in range(len(v)):
            v[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]


@vectorised
def _strided(data: Vector, first: int, step: int, row: Vector, apart: int, reads: bool) -> None:
    count, total = (len(row) + apart - 1) // apart, 0.0
    if reads:
        for i in range(count):
            row[np.uint64(i * apart)] = data[np.uint64(first + i * step)]
    elif step:
        for i in range(count):
            data[np.uint64(first + i * step)] += row[np.uint64(i * apart)]
    else:
        for i in range(count):
            total += row[np.uint64(i * apart)]
        data[first] += total


@vectorised
def _run_of(data: Vector, row: Vector, step: int, reads: bool) -> None:
    if step and reads:
        assign(row, 1.0, data)
    elif step:
        add(data[: len(row)], 1.0, row)
    elif reads:
        fill(row, data[0])
    else:
        data[0] += vectors.total(row)


@compiled
def target(place: Integers, field: int, slab: int) -> int:
    return int(place[OWN] + 8 * (place[EXTENT] + APART) * slab if place[OWN] else place[field])
