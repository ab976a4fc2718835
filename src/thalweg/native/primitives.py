"""What kernels need beyond arithmetic. `lowering` gives each its machine instructions, and the
bodies here serve when kernels run as plain Python.
"""

import ctypes
import math
from fractions import Fraction
from typing import Any

import numpy as np

from thalweg.native import objects
from thalweg.native.structs import Address, Integers, Interpreted, Vector, data_of


def call(address: Address | int, *arguments: Any) -> float:
    """Call a kernel, or a C function that returns a float64. Arrays and structs are pointers."""
    if isinstance(address, Address) and hasattr(address.owner, "interpret"):
        record, index = arguments
        record = record.owner if isinstance(record, Address) else record.struct_
        return float(not address.owner.interpret(record, index))
    values = [_for_c(argument) for argument in arguments]
    function = ctypes.CFUNCTYPE(ctypes.c_double, *map(type, values))(_for_c(address).value)
    return np.float64(function(*values))


def _for_c(value: Any) -> Any:
    if isinstance(value, Interpreted):
        value = value.struct_
    if isinstance(value, float):
        return ctypes.c_double(value)
    if isinstance(value, np.ndarray):
        return ctypes.c_int64(data_of(value))
    if isinstance(value, ctypes.Structure):
        return ctypes.c_int64(value.value if type(value) is Address else ctypes.addressof(value))
    return ctypes.c_int64(value)


def peek(address: int) -> int:
    """The 64-bit word at an address."""
    return objects.word(int(address))


def atomic_add(counters: Integers, index: int, amount: int) -> int:
    """Add to a counter that threads share, and return what it held before."""
    counters[index] += amount
    return int(counters[index] - amount)


def atomic_read(counters: Integers, index: int) -> int:
    """Read a counter that threads share."""
    return int(counters[index])


def relax() -> None:
    """Tell the processor that this thread is only waiting."""


def sqrt(a: float) -> float:
    """NaN below zero, where `math.sqrt` would raise."""
    return np.float64(np.sqrt(a))


def squared(a: float) -> float:
    """`a**2` is this product when compiled, but as Python it is `pow`, which can be a bit off."""
    return a * a


def fused(a: float, b: float, c: float) -> float:
    """a*b + c, rounded once."""
    if not math.isfinite(rough := a * b + c):
        return rough
    return np.float64(Fraction(a) * Fraction(b) + Fraction(c))


def rank(size: float) -> int:
    """A size's bits as an integer, in the same order. Maxima of integers run in SIMD lanes."""
    return int(np.float64(size).view(np.int64))


def unrank(bits: int) -> float:
    return np.int64(bits).view(np.float64)


def offset(a: float, b: float) -> float:
    """a − b in float64, which the compiler may not merge with the sums around it."""
    return np.float64(a) - b


def address_in(array: Any) -> int:
    """The address of an array's first element."""
    return data_of(array)


def vector_at(address: int, length: int) -> Vector:
    return np.frombuffer(memoryview((ctypes.c_double * int(length)).from_address(int(address))))


def prefetch(address: int) -> None:
    """Ask for the cache line at an address, which need not be valid."""
