"""SciPy's compiled special functions, which machine code calls through a table of pointers.

The interpreter has every operation, so it must load without them: importing `scipy.special` takes
longer than most runs. The table is filled when a formula or a trace first needs it.
"""

import ctypes
import functools
import sys

from thalweg.native.machine import define_symbol

SYMBOL = "thalweg.special"

_REAL, _COMPLEX = "double", "__pyx_t_double_complex"
ROUTINES = {"gammaln": _REAL, "gamma": _REAL, "psi": _REAL, "erfcx": _REAL, "wofz": _COMPLEX}

_table = (ctypes.c_void_p * len(ROUTINES))()
define_symbol(SYMBOL, ctypes.addressof(_table))


@functools.cache
def bind(name: str) -> None:
    """Each takes its argument and then Cython's flag, 0. A capsule's name is its C type."""
    from scipy.special.cython_special import __pyx_capi__ as exported

    kind, api = ROUTINES[name], ctypes.pythonapi
    if kind == _COMPLEX and sys.platform == "win32":
        raise RuntimeError(f"SciPy's {name} cannot be called on Windows; pass a Python function")
    wanted = f"{kind} ({kind}, int __pyx_skip_dispatch)".encode()
    arguments = ctypes.py_object, ctypes.c_char_p
    has_type = ctypes.PYFUNCTYPE(ctypes.c_int, *arguments)(("PyCapsule_IsValid", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)(("PyCapsule_GetPointer", api))
    for spelling in (name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}"):
        if has_type(exported.get(spelling), wanted):
            _table[list(ROUTINES).index(name)] = pointer(exported[spelling], wanted)
            return
    raise RuntimeError(f"this version of SciPy exports no {name} of the type {wanted.decode()}")
