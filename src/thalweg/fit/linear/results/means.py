"""A regression's predictions on new rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.families import Family
from thalweg.fit.inverse import Inverse, lengths
from thalweg.fit.linear.data.arrays import read_matrix
from thalweg.fit.linear.data.design import Design
from thalweg.fit.linear.rows import Block, is_native
from thalweg.native.structs import Vector
from thalweg.tables.cells import name_key
from thalweg.tables.columns import read_columns
from thalweg.tables.table import BATCH_CELLS, Selection, Table


@dataclass(frozen=True)
class Mean:
    """All that a worker needs to predict. With a `covariance`, it gives z's standard error."""

    design: Design
    coef: Vector
    intercept: float
    family: Family
    covariance: Inverse | None = None

    @property
    def columns(self) -> list[str]:
        return self.design.columns or self.design.features

    def selection(self, table: Table) -> Selection:
        texts = [name for name in self.columns if name_key(name) in self.design.levels]
        numeric = [name for name in self.columns if name not in texts]
        names = self.columns or [next(filter(None, table.names))]
        return Selection(names, texts, numeric, keep_missing=True, every_row=True)

    def on_table(self, table: Table) -> Vector:
        columns, parts = read_columns(table, self.selection(table)), [np.empty(0)]
        design = dataclasses.replace(self.design, columns=self.columns, roles={})
        for (read,) in columns.store:
            block = design.block(x := design.encode(read, columns.account.tallies))
            parts.append(np.where(np.isfinite(x).all(axis=0), self._on(block), np.nan))
        return self._mean(np.concatenate(parts))

    def on_array(self, data: Any) -> Vector:
        x = read_matrix(data)
        if x.shape[1] != len(self.coef):
            raise InputError(
                f"X must have {len(self.coef)} columns, as the fit had, but its shape is {x.shape}"
            )
        block, step = Block(x, np.empty(x.shape[0])), BATCH_CELLS // max(x.shape[1], 1) + 1
        if block.sparse or is_native(x):
            z = self._on(block)
        else:  # in parts, or it would all be copied
            parts = (block.take(slice(at, at + step)) for at in range(0, len(x), step))
            z = np.concatenate([[], *map(self._on, parts)])
        if not (self.covariance or np.isfinite(z).all()):
            raise InputError(f"row {np.argmin(np.isfinite(z))} of X holds NaN or an infinity")
        return self._mean(z)

    def _on(self, block: Block) -> Vector:
        zeros, covariance = 0 * self.coef, self.covariance
        if covariance is None:
            return block.shifted(block.times(zeros, self.coef))
        root, own = covariance.root, covariance.diagonal
        errors = np.concatenate(
            [lengths(part[:, : len(root)] @ root) for _, part in block.parts(zeros)]
        )
        if own is None:
            return errors
        return np.asarray(
            np.hypot(errors, block.times(zeros, own[: len(zeros)], squared=True) ** 0.5)
        )

    def _mean(self, z: Vector) -> Vector:
        with np.errstate(over="ignore"):
            return z if self.covariance else self.family.mean(np.add(z, self.intercept, out=z))
