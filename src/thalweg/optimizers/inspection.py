"""Reads many arrays' addresses, types and shapes in one compiled call, and looks for overlaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.native.kernels import Kernel, compiled
from thalweg.native.objects import (
    DATA,
    DTYPE,
    DTYPE_CODE,
    DTYPE_SIZE,
    FLAGS,
    INT,
    ITEMS,
    NDIM,
    SHAPE,
    STRIDES,
    TYPE,
    WRITEABLE,
)
from thalweg.native.primitives import peek
from thalweg.native.structs import Integers, IntegerTable, struct
from thalweg.optimizers.sweep import GRADIENT, PARAMETER


@struct
class ArrayCheck:
    """What `inspect_arrays` learns of two tuples, the parameters and the gradients, by `id`."""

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


def check_for(rows: IntegerTable, models: Sequence[Sequence[NDArray[Any]]]) -> ArrayCheck:
    count = len(models)
    return ArrayCheck(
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
    ndim = peek(array + NDIM) & INT
    if ndim != peek(model + NDIM) & INT:
        return False
    if peek(peek(array + DTYPE) + DTYPE_CODE) != peek(peek(model + DTYPE) + DTYPE_CODE):
        return False
    for at in range(0, 8 * ndim, 8):
        length = peek(peek(array + SHAPE) + at)
        if length != peek(peek(model + SHAPE) + at):
            return False
        if length > 1 and peek(peek(array + STRIDES) + at) != peek(peek(model + STRIDES) + at):
            return False
    return True


@compiled
def _span(check: ArrayCheck, array: int) -> tuple[int, int]:
    """The range of addresses that an array touches: (0, 0) if it is empty, or no array."""
    if peek(array + TYPE) != check.ndarray:
        return 0, 0
    low = peek(array + DATA)
    high = low + peek(peek(array + DTYPE) + DTYPE_SIZE)
    for at in range(0, 8 * (peek(array + NDIM) & INT), 8):
        length = peek(peek(array + SHAPE) + at)
        if length == 0:
            return 0, 0
        reach = (length - 1) * peek(peek(array + STRIDES) + at)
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
def _spans_meet(check: ArrayCheck) -> bool:
    order, spans = check.order, check.spans
    _sort(order, spans)
    for i in range(1, len(order)):
        if spans[order[i], 0] < spans[order[i - 1], 1]:
            return True
    for leaf in range(len(order)):
        low, high = _span(check, peek(check.grads + ITEMS + 8 * leaf))
        before, count = 0, len(order)  # find the last parameter that starts below `high`
        while count > 1:
            before += count // 2 if spans[order[before + count // 2], 0] < high else 0
            count -= count // 2
        if spans[order[before], 0] < high and low < spans[order[before], 1]:
            return True
    return False


@Kernel
def inspect_arrays(check: ArrayCheck) -> None:
    check.any_odd = False
    for leaf in range(len(check.odd)):
        x = peek(check.params + ITEMS + 8 * leaf)
        g = peek(check.grads + ITEMS + 8 * leaf)
        check.spans[leaf, 0], check.spans[leaf, 1] = _span(check, x)
        usual = (
            peek(x + TYPE) == check.ndarray
            and peek(g + TYPE) == check.ndarray
            and peek(x + FLAGS) & WRITEABLE != 0
            and _is_like(x, check.models[leaf, 0])
            and _is_like(g, check.models[leaf, 1])
        )
        check.odd[leaf] = not usual
        if usual:
            check.rows[leaf, PARAMETER] = peek(x + DATA)
            check.rows[leaf, GRADIENT] = peek(g + DATA)
        else:
            check.any_odd = True
    check.may_overlap = _spans_meet(check)
