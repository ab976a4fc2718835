"""What compiled code can do and Python cannot. `lowering` gives each its machine instructions."""

from typing import Any

from thalweg.native.structs import Integers, Vector


def call(address: int, *arguments: Any) -> float:
    """Call a C function that returns a float64. Arrays and structs are passed as pointers."""
    raise NotImplementedError


def peek(address: int) -> int:
    """The 64-bit word at an address."""
    raise NotImplementedError


def atomic_add(counters: Integers, index: int, amount: int) -> int:
    """Add to a counter that threads share, and return what it held before."""
    raise NotImplementedError


def atomic_read(counters: Integers, index: int) -> int:
    """Read a counter that threads share."""
    raise NotImplementedError


def relax() -> None:
    """Tell the processor that this thread is only waiting."""
    raise NotImplementedError


def fused(a: float, b: float, c: float) -> float:
    """a*b + c, rounded once."""
    raise NotImplementedError


def rank(size: float) -> int:
    """A size's bits as an integer, in the same order. Maxima of integers run in SIMD lanes."""
    raise NotImplementedError


def unrank(bits: int) -> float:
    raise NotImplementedError


def offset(a: float, b: float) -> float:
    """a − b in float64, which the compiler may not merge with the sums around it."""
    raise NotImplementedError


def address_in(array: Any) -> int:
    """The address of an array's first element."""
    raise NotImplementedError


def vector_at(address: int, length: int) -> Vector:
    raise NotImplementedError


def prefetch(address: int) -> None:
    """Ask for the cache line at an address, which need not be valid."""
    raise NotImplementedError
