"""Convolutions and linear recursions of vectors."""

from typing import Any

import numpy as np

from thalweg.tracing.operations import call
from thalweg.tracing.trace import Primitive
from thalweg.tracing.values import operand


def _vectors(*given: Any) -> list[Any]:
    vectors = [np.atleast_1d(operand(thing)) for thing in given]
    if any(vector.ndim > 1 or not vector.size for vector in vectors):
        raise TypeError("a filter has a derivative here only along one axis")
    return vectors


def _by_shifts(a: Any, b: Any) -> Any:
    short, long = sorted((a, b), key=len)
    return sum(np.pad(short[k] * long, (k, len(short) - 1 - k)) for k in range(len(short)))


_CONVOLUTION = Primitive(
    np.convolve,
    [lambda s, _, a, b: np.correlate(s, b), lambda s, _, a, b: np.correlate(s, a)],
    _by_shifts,
)


def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = _vectors(a, v)
    short, long = sorted((len(a), len(v)))
    part = {"full": slice(None), "valid": slice(short - 1, long)}
    part["same"] = slice((short - 1) // 2, (short - 1) // 2 + long)
    return call(_CONVOLUTION, a, v)[part[mode]]


def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = _vectors(a, v)
    if len(a) < len(v):  # NumPy's "same" then leans the other way
        return _correlate(v, a, mode)[::-1]
    return _convolve(a, v[::-1], mode)


def _recursion(a: Any, x: Any) -> Any:
    """The y whose convolution with a begins with x."""
    from scipy.signal import lfilter

    return lfilter([1.0], a, x)


def _share_of_input(seed: Any, _: Any, a: Any, __: Any) -> Any:
    return call(_RECURSION, a, seed[::-1])[::-1]


def _share_of_feedback(seed: Any, y: Any, a: Any, x: Any) -> Any:
    ahead = np.concatenate([_share_of_input(seed, y, a, x), np.zeros(len(a) - 1)])
    return -np.correlate(ahead, y)


_RECURSION = Primitive(_recursion, [_share_of_feedback, _share_of_input])


def linear_filter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """SciPy's `lfilter`, whose state is what the two convolutions leave beyond the end."""
    b, a, x = _vectors(b, a, x)
    length = len(x) + max(len(a), len(b)) - 1

    def padded(values: Any) -> Any:
        return np.concatenate([values, np.zeros(length - len(values))])

    driving = padded(np.convolve(b, x))
    if zi is None:
        return call(_RECURSION, a, driving[: len(x)])
    driving = driving + a[0] * padded(operand(zi))
    y = call(_RECURSION, a, driving[: len(x)])
    return y, (driving - padded(np.convolve(a, y)))[len(x) :] / a[0]


FUNCTIONS: dict[Any, Any] = {np.convolve: _convolve, np.correlate: _correlate}
