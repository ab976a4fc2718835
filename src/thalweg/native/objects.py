"""Where NumPy's and CPython's objects keep the fields that compiled code reads.

Asking from Python costs more than updating a small array does. The offsets are those of the two
C interfaces, and are tried against the public attributes before anything relies on them.
"""

import ctypes

import numpy as np

_HEAD = object.__basicsize__
TYPE, DATA, NDIM, SHAPE, STRIDES, DTYPE, FLAGS = (_HEAD + 8 * i for i in (-1, 0, 1, 2, 3, 5, 6))
DTYPE_CODE, DTYPE_SIZE = _HEAD + 8, _HEAD + 24  # the code is one word: kind, byte order and number
ITEMS = tuple.__basicsize__
C_CONTIGUOUS, WRITEABLE = 0x1, 0x400
INT = 0xFFFFFFFF  # `ndim` and `flags` fill only half a word


def word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def dtype_code(name: str) -> int:
    return word(id(np.dtype(name)) + DTYPE_CODE)


def self_test() -> None:
    if not (ctypes.sizeof(ctypes.c_void_p) == 8 and _offsets_hold()):
        raise RuntimeError(
            f"thalweg does not know how this Python and NumPy {np.__version__} lay out an array,"
            " so it cannot compile for them. Use a 64-bit CPython, with the NumPy that pip chooses"
        )


def _offsets_hold() -> bool:
    """Pointers are followed only once the plain numbers around them have been found."""
    array = np.zeros((3, 10), np.float32)[:, ::2]
    at, pair = id(array), (array, None)
    return (
        word(at + TYPE) == id(np.ndarray)
        and word(at + DATA) == array.ctypes.data
        and word(at + NDIM) & INT == array.ndim
        and word(at + DTYPE) == id(array.dtype)
        and word(at + FLAGS) & (C_CONTIGUOUS | WRITEABLE) == WRITEABLE
        and word(id(array.base) + FLAGS) & C_CONTIGUOUS == C_CONTIGUOUS
        and word(id(array.dtype) + DTYPE_SIZE) == array.itemsize
        and len({dtype_code(name) for name in ("f8", "f4", "i8", "i4")}) == 4
        and word(id(swapped := array.dtype.newbyteorder()) + DTYPE_CODE) != dtype_code(swapped.char)
        and (word(id(pair) + ITEMS), word(id(pair) + ITEMS + 8)) == (at, id(None))
        and abs(word(at + STRIDES) - word(at + SHAPE)) == 8 * array.ndim
        and word(word(at + SHAPE) + 8) == array.shape[1]
        and word(word(at + STRIDES) + 8) == array.strides[1]
    )


self_test()
