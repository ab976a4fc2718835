"""From prepared blocks to a loss that is ready to minimise."""

import dataclasses
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fitting.blocks import Block, Source
from thalweg.fitting.design import Prepared
from thalweg.fitting.loss import Loss
from thalweg.fitting.passes import Model, column_sums
from thalweg.fitting.solver import sample_size


def losses(prepared: Prepared, family: str, intercept: bool, l2: float) -> tuple[Loss, Loss | None]:
    """The loss, on columns centred well enough, and that of a sample if one is worth taking."""
    source, width = prepared.source, len(prepared.design.names)
    if not width + intercept:
        raise InputError("there is nothing to fit: no feature, and no intercept")
    if intercept and "intercept" in prepared.design.features:
        raise InputError(
            'a column is named "intercept"; rename it, leave it out or pass intercept=False'
        )
    whole = Loss(source, Model(family, np.zeros(width)), intercept, l2, prepared.rounding)
    size, part = sample_size(source.rows, width), None
    if not (source.remote or whole.is_wide) and source.rows > 2 * size:
        part = Source.of([source.sample(size)])
    sums: Any = sum((part or source).map(column_sums))
    if not sums[-1] > 0 and part:
        part, sums = None, sum(source.map(column_sums))
    if not sums[-1] > 0:
        raise InputError("every weight is zero")
    whole = dataclasses.replace(whole, model=Model(family, sums[:-1] / sums[-1] * intercept))
    if part is None:
        return whole, None
    return whole, dataclasses.replace(whole, source=part, l2=l2 * size / source.rows)


def not_finite(prepared: Prepared) -> str:
    first = 0
    for size, place in zip(prepared.source.sizes, prepared.source.map(_first_bad), strict=True):
        if place:
            cell = f"X[{first + place[0]}, {place[1]}]"
            return f"{cell} is NaN or infinite; remove that row, or pass a table to leave it out"
        first += size
    return (
        "the data or the start are too large: their squares overflow. Divide them by a power of ten"
    )


def _first_bad(block: Block) -> tuple[int, int] | None:
    for rows, x in block.dense_parts():
        if len(bad := np.argwhere(~np.isfinite(x))):
            return rows.start + int(bad[0, 0]), int(bad[0, 1])
    return None
