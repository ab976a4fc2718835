"""Reads many arrays' addresses, types and shapes in one compiled call, and looks for overlaps.

Asking NumPy for the same from Python costs more than a microsecond an array, which is more than
updating a small one. The offsets below are those of NumPy's C interface, fixed across versions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.native.kernels import Kernel, compiled
from thalweg.native.primitives import peek
from thalweg.native.structs import Integers, IntegerTable, struct
from thalweg.optimizers.sweep import GRADIENT, PARAMETER

_HEAD, _ITEMS = object.__basicsize__, tuple.__basicsize__
_TYPE, _DATA, _NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (
    _HEAD + 8 * i for i in (-1, 0, 1, 2, 3, 5, 6)
)
_DTYPE_CODE, _DTYPE_SIZE = _HEAD + 8, _HEAD + 24
_WRITEABLE, _INT = 0x400, 0xFFFFFFFF


@struct
class Findings:
    """What `survey` learns of two tuples, the parameters and the gradients, given by `id`."""

    rows: IntegerTable
    ndarray: int
    models: IntegerTable  # for each leaf, the ids of arrays like its parameter and its gradient
    spans: IntegerTable  # the first and last byte of each parameter
    order: Integers  # parameters by address
    odd: Integers  # 1 where a leaf is not as its models are
    params: int = 0
    grads: int = 0
    any_odd: bool = False
    may_overlap: bool = False


def findings_for(rows: IntegerTable, models: Sequence[Sequence[NDArray[Any]]]) -> Findings:
    count = len(models)
    return Findings(
        rows=rows,
        ndarray=id(np.ndarray),
        models=np.array([[id(model) for model in pair] for pair in models], np.int64),
        spans=np.zeros((count, 2), np.int64),
        order=np.arange(count, dtype=np.int64),
        odd=np.zeros(count, np.int64),
    )


@compiled
def _is_like(array: int, model: int) -> bool:
    """Whether two arrays have the same type and shape, and their elements in the same order."""
    ndim = peek(array + _NDIM) & _INT
    if ndim != peek(model + _NDIM) & _INT:
        return False
    if peek(peek(array + _DTYPE) + _DTYPE_CODE) != peek(peek(model + _DTYPE) + _DTYPE_CODE):
        return False
    for at in range(0, 8 * ndim, 8):
        length = peek(peek(array + _SHAPE) + at)
        if length != peek(peek(model + _SHAPE) + at):
            return False
        if length > 1 and peek(peek(array + _STRIDES) + at) != peek(peek(model + _STRIDES) + at):
            return False
    return True


@compiled
def _span(findings: Findings, array: int) -> tuple[int, int]:
    """The range of addresses that an array touches: (0, 0) if it is empty, or no array."""
    if peek(array + _TYPE) != findings.ndarray:
        return 0, 0
    low = peek(array + _DATA)
    high = low + peek(peek(array + _DTYPE) + _DTYPE_SIZE)
    for at in range(0, 8 * (peek(array + _NDIM) & _INT), 8):
        length = peek(peek(array + _SHAPE) + at)
        if length == 0:
            return 0, 0
        reach = (length - 1) * peek(peek(array + _STRIDES) + at)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@compiled
def _sort(order: Integers, spans: IntegerTable) -> None:
    """Shell sort, whose last round alone is run when the last step's order still holds."""
    gap = 0
    for i in range(1, len(order)):
        if spans[order[i - 1], 0] > spans[order[i], 0]:
            gap = len(order) // 3 + 1
    while gap:
        for i in range(gap, len(order)):
            moved, j = order[i], i
            while j >= gap and spans[order[j - gap], 0] > spans[moved, 0]:
                order[j] = order[j - gap]
                j -= gap
            order[j] = moved
        gap = (gap + 1) // 3 if gap > 1 else 0


@compiled
def _spans_meet(findings: Findings) -> bool:
    order, spans = findings.order, findings.spans
    _sort(order, spans)
    for i in range(1, len(order)):
        if spans[order[i], 0] < spans[order[i - 1], 1]:
            return True
    for leaf in range(len(order)):
        low, high = _span(findings, peek(findings.grads + _ITEMS + 8 * leaf))
        before, count = 0, len(order)  # find the last parameter that starts below `high`
        while count > 1:
            before += count // 2 if spans[order[before + count // 2], 0] < high else 0
            count -= count // 2
        if spans[order[before], 0] < high and low < spans[order[before], 1]:
            return True
    return False


@Kernel
def survey(findings: Findings) -> None:
    findings.any_odd = False
    for leaf in range(len(findings.odd)):
        x = peek(findings.params + _ITEMS + 8 * leaf)
        g = peek(findings.grads + _ITEMS + 8 * leaf)
        findings.spans[leaf, 0], findings.spans[leaf, 1] = _span(findings, x)
        usual = (
            peek(x + _TYPE) == findings.ndarray
            and peek(g + _TYPE) == findings.ndarray
            and peek(x + _FLAGS) & _WRITEABLE != 0
            and _is_like(x, findings.models[leaf, 0])
            and _is_like(g, findings.models[leaf, 1])
        )
        findings.odd[leaf] = not usual
        if usual:
            findings.rows[leaf, PARAMETER] = peek(x + _DATA)
            findings.rows[leaf, GRADIENT] = peek(g + _DATA)
        else:
            findings.any_odd = True
    findings.may_overlap = _spans_meet(findings)
