"""The epigraph form of a flat graph (Boyd and Vandenberghe, 2004, section 4.1.3).

Where a smaller `max(a, b)` or `abs(a)` can only help, a new variable t with t ≥ a and t ≥ b may
take its place. So may one for `min`, where a larger can only help. The problem is then smooth.
On request, a `sqrt(a)` becomes t > 0 with t ≥ a/t, which is smooth at the tip of a cone too.
"""

from typing import NamedTuple

import numpy as np

from thalweg.graph.flat import CONSTANT, Flat
from thalweg.graph.interpreter import CODES
from thalweg.native.kernels import Kernel, compiled
from thalweg.native.structs import Integers, IntegerTable, Vector, struct

LOW, HIGH, BOTH = 1, 2, 3  # which way it helps for a value to move
_ADD, _SUB, _NEG, _MUL, _DIV = (CODES[name] for name in ("add", "sub", "neg", "mul", "div"))
_ABS, _MAX, _MIN, _SQRT = (CODES[name] for name in ("abs", "max", "min", "sqrt"))
_RISING = ("add", "max", "min", "exp", "expm1", "log", "log1p", "sqrt", "logaddexp", "sigmoid")


@struct
class _Wishes:
    steps: IntegerTable
    values: Vector
    rises: Integers  # for each code
    wishes: Integers  # by place


@compiled
def _trend(w: _Wishes, k: int, i: int) -> float:
    """The sign of a step's slope by one argument, or 0 if that may change."""
    code, other = w.steps[k, 0], w.steps[k, 2 - i] - (len(w.wishes) - len(w.steps))
    if w.rises[code] or (code == _SUB and i == 0):
        return 1.0
    if code == _SUB or code == _NEG:
        return -1.0
    scaled = code == _MUL or (code == _DIV and i == 0)
    if scaled and other >= 0 and w.steps[other, 0] == CONSTANT:
        return 1.0 if w.values[other] >= 0 else -1.0
    return 0.0


@Kernel
def _spread(w: _Wishes) -> None:
    count = len(w.wishes) - len(w.steps)
    for k in range(len(w.steps) - 1, -1, -1):
        wish = w.wishes[count + k]
        for i in range(2 if wish and w.steps[k, 0] != CONSTANT else 0):
            trend = _trend(w, k, i)
            turned = wish if trend > 0 else BOTH - wish
            w.wishes[w.steps[k, 1 + i]] |= BOTH if wish == BOTH or not trend else turned


class Epigraph(NamedTuple):
    """Its further outputs, two for each new variable, must not be negative."""

    flat: Flat
    kinks: Integers  # the places, in the first graph, whose values the new variables have
    floors: Vector  # the least that each may be


def operations_in(flat: Flat) -> set[str]:
    counts = np.bincount(flat.steps[:, 0] + 1).tolist()[1:]
    return {name for name, count in zip(CODES, counts, strict=False) if count}


def epigraph(flat: Flat, wishes: Integers, *, cones: bool) -> Epigraph:
    """`wishes` has one for each output."""
    count, codes = flat.count, flat.steps[:, 0]
    everywhere = np.zeros(count + len(codes), np.int64)
    np.bitwise_or.at(everywhere, flat.outputs, wishes)
    rises = np.array([name in _RISING for name in CODES], np.int64)
    _spread(_Wishes(steps=flat.steps, values=flat.values, rises=rises, wishes=everywhere))
    low, high = everywhere[count:] == LOW, everywhere[count:] == HIGH
    convex = (codes == _ABS) | (codes == _MAX) | (cones & (codes == _SQRT))
    kinks = np.flatnonzero(low & convex | high & (codes == _MIN))
    t, places = count + np.arange(len(kinks)), np.arange(len(everywhere))
    places[count:] += len(kinks)
    places[count + kinks] = t
    steps = np.column_stack([codes, places[flat.steps[:, 1:]]])
    code, a, b = steps[kinks].T
    first, cone = len(places) + len(t), code == _SQRT
    ratios = np.where(cone, _DIV, CONSTANT), a, t
    a, b = np.where(cone, first + np.arange(len(t)), [a, b])
    sides = [
        [np.where((code == _ABS) & second, _ADD, _SUB), *np.where(code == _MIN, [c, t], [t, c])]
        for second, c in ((False, a), (True, b))
    ]
    steps[kinks] = CONSTANT, 0, 0
    steps = np.concatenate([steps, *map(np.column_stack, [ratios, *sides])])
    outputs = np.append(places[flat.outputs], first + len(t) + np.arange(2 * len(t)))
    smooth = Flat(count + len(t), steps, np.append(flat.values, np.zeros(3 * len(t))), outputs)
    return Epigraph(smooth, count + kinks, np.where(cone, 0.0, -np.inf))
