"""Refuses rows that a family or a formula cannot take."""

import numpy as np

from thalweg.fit.families import Family
from thalweg.fit.linear.data.design import Design
from thalweg.fit.linear.data.prepared import Prepared
from thalweg.fit.linear.rows import Block


def check_rows(prepared: Prepared, family: Family) -> None:
    if family.targets or prepared.design.has_formulas:
        faults = prepared.source.map(_first_fault, prepared.design, family, prepared.target)
        prepared.source.refuse(faults, prepared.report, first=bool(prepared.design.roles))


def _first_fault(
    block: Block, design: Design, family: Family, target: str
) -> tuple[int, str] | None:
    if fault := family.fault(block.y, target):
        return fault
    if design.has_formulas:
        columns = [*zip(design.owners, block.x.T, strict=True), ("the offset", block.offset)]
        for name, column in columns:
            if column is not None and not (sound := np.isfinite(column)).all():
                return int(sound.argmin()), f"{name} is not finite in \0; leave that row out"
    return None
