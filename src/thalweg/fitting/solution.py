"""A regression's progress towards its coefficients, and the test of whether it has arrived."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.fitting.loss import Loss
from thalweg.fitting.metric import Metric
from thalweg.native.structs import Vector
from thalweg.status import Status

_OF_COEFFICIENT, _OF_ERROR = 1e-9, 1e-7  # the accuracy sought: whichever is looser


@dataclass
class Solution:
    """`raw` holds the coefficients for the data as they are, with the intercept last."""

    gtol: float | None = None
    maxiter: int | None = None
    keep_path: bool = False
    raw: Vector = field(default_factory=lambda: np.empty(0))
    status: Status = Status.MAXITER
    message: str = ""  # only from a method that has its own words
    path: list[Vector] = field(default_factory=list)
    values: list[float] = field(default_factory=list)  # of the loss that was minimised
    metric: Metric | None = None  # of all rows at the end, if that was needed
    culprits: Any = None  # a mask of the coefficients that the status is about
    lr: float | None = None
    nit: int = 0

    def visit(self, raw: Vector, value: float, *, again: bool = False) -> None:
        """Record a point, by default only if it is a new one. A loss that is not finite raises."""
        if not math.isfinite(value):
            raise FloatingPointError
        if self.values and not again and np.array_equal(raw, self.raw):
            return
        self.raw, self.nit = raw, len(self.values)
        self.values.append(value)
        if self.keep_path:
            self.path.append(raw)

    def steps_left(self, most: int) -> int:
        return most if self.maxiter is None else min(most, self.maxiter - self.nit)

    def has_arrived(self, loss: Loss, g: Vector, left: Vector, errors: Vector) -> bool:
        """`left` is about the raw way still to go, and `errors` the errors at unit noise."""
        if self.gtol is not None:
            return bool(np.linalg.norm(loss.raw_gradient(g)) * loss.averaging <= self.gtol > 0)
        size = np.abs(self.raw)
        noise = math.sqrt(2 * self.values[-1] / loss.source.rows)
        rounding = 1e-15 * (size / np.where(errors, errors, np.inf)).max()
        return bool(
            (np.abs(left) <= _OF_COEFFICIENT * size + errors * (_OF_ERROR * noise + rounding)).all()
        )
