"""A regression's progress towards its coefficients."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.fit.convergence import has_converged
from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.metric import Metric
from thalweg.native.structs import Vector
from thalweg.status import Status


@dataclass
class Solution:
    """`raw` holds the coefficients for the data as they are, with any intercept last."""

    gtol: float | None = None
    maxiter: int | None = None
    keep_path: bool = False
    raw: Vector = field(default_factory=lambda: np.empty(0))
    status: Status = Status.MAXITER
    message: str = ""  # only from a method that has its own words
    path: list[Vector] = field(default_factory=list)
    values: list[float] = field(default_factory=list)  # of the loss that was minimised
    deviance: float | None = None  # if the last of those gives it
    metric: Metric | None = None  # of all rows at the end, if that was needed
    culprits: Any = None  # a mask of the coefficients that the status is about
    lr: float | None = None
    nit: int = 0

    def visit(self, raw: Vector, value: float, *, again: bool = False) -> None:
        """Record a point, by default only if it is a new one. A loss that is not finite raises."""
        if not math.isfinite(value):
            raise FloatingPointError
        if self.values and not again and value == self.values[-1] and (raw == self.raw).all():
            return
        self.raw, self.nit = raw, len(self.values)
        self.values.append(value)
        if self.keep_path:
            self.path.append(raw)

    def steps_left(self, most: int) -> int:
        return most if self.maxiter is None else min(most, self.maxiter - self.nit)

    def has_arrived(self, loss: Loss, g: Vector, decrement: float, terms: float = 0.0) -> bool:
        if self.gtol is not None:
            return bool(np.linalg.norm(loss.raw_gradient(g)) * loss.averaging <= self.gtol > 0)
        return has_converged(decrement, 2 * self.values[-1], loss.source.rows, loss.free, terms)
