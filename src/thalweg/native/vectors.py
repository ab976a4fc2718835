"""Vector arithmetic for kernels, as loops: NumPy's expressions would allocate."""

import math

from thalweg.native.kernels import compiled, reduction
from thalweg.native.primitives import rank, sqrt, squared, unrank
from thalweg.native.structs import Vector


@reduction
def dot(a: Vector, b: Vector) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@reduction
def total(values: Vector) -> float:
    result = 0.0
    for j in range(len(values)):
        result += values[j]
    return result


@compiled
def assign(target: Vector, factor: float, source: Vector) -> None:
    for j in range(len(target)):
        target[j] = factor * source[j]


@compiled
def add(target: Vector, factor: float, source: Vector) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@compiled
def subtract(target: Vector, a: Vector, b: Vector) -> None:
    for j in range(len(target)):
        target[j] = a[j] - b[j]


@compiled
def fill(target: Vector, value: float) -> None:
    for j in range(len(target)):
        target[j] = value


@reduction
def add_then_dot(target: Vector, factor: float, source: Vector, other: Vector) -> float:
    total = 0.0
    for j in range(len(target)):
        target[j] = value = target[j] + factor * source[j]
        total += value * other[j]
    return total


@compiled
def largest(a: Vector) -> float:
    most = 0
    for j in range(len(a)):
        most = max(most, rank(abs(a[j])))
    return unrank(most)


@compiled
def length(a: Vector) -> float:
    """The Euclidean norm, also where its square does not fit a float. NaN if any entry is."""
    square = dot(a, a)
    if 1e-280 < square < 1e280 or math.isnan(square):
        return sqrt(square)
    peak, square = largest(a), 0.0
    for j in range(len(a)):
        square += squared(a[j] / peak)
    return peak * sqrt(square) if 0 < peak < math.inf else peak


@compiled
def in_units(a: Vector, unit: Vector) -> float:
    """The largest entry of `a`, each measured in its own unit. Zero is zero in any."""
    most = 0
    for j in range(len(a)):
        most = max(most, rank(abs(a[j]) / unit[j]) if a[j] else 0)
    return unrank(most)


@compiled
def scatter(target: Vector) -> None:
    """Numbers of either sign and of sizes from 0.5 to 1, in no pattern, but the same every time."""
    seed = 88172645 + len(target)
    for j in range(len(target)):
        seed = seed * 48271 % 2147483647  # Park and Miller's generator
        draw = seed / 2147483647 - 0.5
        target[j] = draw + math.copysign(0.5, draw)
