"""Mutable records that Python and compiled code share.

Compiled code receives a struct as one pointer and reads its array fields straight from the NumPy
objects, so a call converts nothing, and each side sees what the other has written.
"""

import ctypes
import inspect
import math
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, cast, dataclass_transform

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Holds:
    """What compiled code may assume of an array field, which is always in C order."""

    dtype: str
    ndim: int


Vector = Annotated[NDArray[np.float64], Holds("float64", 1)]
Matrix = Annotated[NDArray[np.float64], Holds("float64", 2)]
Integers = Annotated[NDArray[np.int64], Holds("int64", 1)]
IntegerTable = Annotated[NDArray[np.int64], Holds("int64", 2)]

DATA, SHAPE = object.__basicsize__, object.__basicsize__ + 16  # fields of NumPy's array object

_SCALARS: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}

T = TypeVar("T")


@dataclass_transform(kw_only_default=True)
def struct(declared: type[T]) -> type[T]:
    """Make a struct of a class whose fields are numbers, arrays or other structs.

    Fields that are not given start at zero, which is the only default that may be declared.
    """
    kinds = inspect.get_annotations(declared)
    fields = [
        (name, kind if is_struct(kind) else _SCALARS.get(kind, ctypes.py_object))
        for name, kind in kinds.items()
    ]
    body = {"_fields_": fields, "kinds": kinds, "__module__": declared.__module__}
    base: Any = ctypes.Structure
    return cast(
        type[T], type(base)(declared.__name__, (base,), body | {"__doc__": declared.__doc__})
    )


def is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, ctypes.Structure)


def address_of(record: Any) -> int:
    return ctypes.addressof(record)


def data_of(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, five times sooner."""
    return ctypes.c_int64.from_address(id(array) + DATA).value


def aligned(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Zeros that start on a cache line, so that no vector load spans two."""
    size = math.prod(shape)
    block = np.zeros(size + 7)
    start = -data_of(block) % 64 // 8
    return block[start : start + size].reshape(shape)
