"""Checks on single arguments, shared by the public functions."""

import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

from thalweg.errors import InputError

if TYPE_CHECKING:
    from inspect import Signature

    import numpy as np
    from numpy.typing import NDArray

_LISTED = 8


def number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> float:
    """Return `value` as a float, if it is a finite real number within the limits."""
    if (
        (type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool)))
        and math.isfinite(real := float(value))
        and (above is None or real > above)
        and (at_least is None or real >= at_least)
        and (below is None or real < below)
        and (at_most is None or real <= at_most)
    ):
        return real
    limits = {"above": above, "at least": at_least, "below": below, "at most": at_most}
    wanted = " and ".join(f"{word} {at:g}" for word, at in limits.items() if at is not None)
    raise InputError(f"{name} must be a finite number{wanted and ' '}{wanted}, not {value!r}")


def count(name: str, value: Any, *, at_least: int = 0) -> int:
    """Return `value` as an int, if it is a whole number; 1e4 is one."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or not at_least <= int(value) < 2**62:
        raise InputError(f"{name} must be a whole number, at least {at_least}, not {value!r}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """Return `value` as a bool, if it is true or false and not merely truthy."""
    if not isinstance(value, str) and getattr(value, "ndim", 0) == 0 and value in (True, False):
        return bool(value)
    raise InputError(f"{name} must be True or False, not {value!r}")


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, if it is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    hint = suggestion(str(value), choices)
    raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}{hint}")


def signature(function: Callable[..., Any]) -> Signature:
    """Of a caller's function, whose annotations may name what is imported only for type checks."""
    import annotationlib
    import inspect

    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def no_others(unknown: Collection[str], function: Callable[..., Any], known_as: str = "") -> None:
    """Refuse the keyword arguments that `function` collected in `**unknown`."""
    for name in unknown:
        code = function.__code__
        known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        hint = (
            "; pass a rule such as method=Adam(lr=0.01)"
            if name == "lr"
            else suggestion(name, known)
        )
        raise InputError(f"{known_as or function.__name__} has no option {name!r}{hint}")


def real_array(name: str, value: Any) -> NDArray[np.float64]:
    """Return `value` as a float64 array, if it holds real numbers and nothing else."""
    import numpy as np

    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf" or (
            array.dtype.kind == "O" and all(hasattr(item, "__float__") for item in array.flat)
        ):
            return array.astype(np.float64, copy=False)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"{name} must be a real number or an array of them, not {reprlib.repr(value)}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that offers the known words nearest to `word`, or nothing."""
    import difflib

    by_lower = {name.lower(): name for name in known if name != word}
    near = difflib.get_close_matches(word[:100].lower(), by_lower, n=3)
    return f"; did you mean {' or '.join(repr(by_lower[n]) for n in near)}?" if near else ""


def listing(names: Iterable[object]) -> str:
    """Names for a message, cut short when they are many."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - _LISTED} more" if len(words) > _LISTED else ""
    return ", ".join(words[:_LISTED]) + rest
