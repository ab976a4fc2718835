"""Where a loop's operands lie, and how a block of them comes into a row and goes back."""

import numpy as np

from thalweg.native.kernels import compiled, vectorised
from thalweg.native.primitives import peek, vector_at
from thalweg.native.structs import Integers, Vector
from thalweg.native.vectors import add, assign, dot, fill

_SHORT = 16  # elements: too few for SIMD lanes

# A place: the addresses of its values and adjoints, how many there are, and where it begins among
# them; then an `Access`; and the address of each slab's own sums, if threads would collide.
VALUES, ADJOINTS, EXTENT, ORIGIN, INDEX, MATRIX, MIDDLE, INNER, STRIDES = range(9)
OWN = STRIDES + 3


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
    if inner < _SHORT and j + (k + count - 1) // inner < middle:  # go down the columns instead
        for i in range(min(inner, count)):
            first = base + (j + (k + i) // inner) * place[STRIDES + 1] + (k + i) % inner * step
            _strided(data, first, place[STRIDES + 1], row[i:], inner, reads)
        return
    while done < count:
        length, first = min(inner - k, count - done), base + j * place[STRIDES + 1] + k * step
        if length < _SHORT or not 0 <= step <= 1:
            _strided(data, first, step, row[done : done + length], 1, reads)
        else:
            _run_of(data[first:], row[done : done + length], step, reads)
        done, k, j = done + length, 0, j + 1
        if j == middle:
            j, base = 0, base + place[STRIDES]


@compiled
def _product(place: Integers, v: Vector, start: int, row: Vector, reads: bool) -> None:
    """Rows of a constant matrix times v, or their transpose times the row."""
    down, across, count = place[STRIDES], place[STRIDES + 1], len(row)
    first = place[MATRIX] + 8 * start * down
    if across == 1:
        whole = count - count % 4
        for i in range(0, whole, 4):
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
    for i in range(count if reads else 0):
        row[np.uint64(i * apart)] = data[np.uint64(first + i * step)]
    for i in range(count if step and not reads else 0):
        data[np.uint64(first + i * step)] += row[np.uint64(i * apart)]
    if not (step or reads):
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
        total = 0.0
        for i in range(len(row)):
            total += row[i]
        data[0] += total


@compiled
def target(place: Integers, field: int, slab: int) -> int:
    return int(place[OWN] + 8 * (place[EXTENT] + 8) * slab if place[OWN] else place[field])
