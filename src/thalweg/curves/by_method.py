"""A curve by any method of `minimize`. Also the second opinion where Levenberg-Marquardt sticks."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from thalweg.curves.fitter import Setup
from thalweg.curves.large import triangles
from thalweg.fitting.blocks import Source
from thalweg.native.structs import Vector
from thalweg.problem.layout import Layout
from thalweg.problem.objective import Objective
from thalweg.problem.task import Start, Task
from thalweg.solve.methods import Limits, Method
from thalweg.solve.minimize import solve
from thalweg.solve.result import Result


@dataclass
class _MeanSquare(Objective):
    source: Source
    setup: Setup
    unit: Vector

    def evaluate(self, x: Vector, g: Vector) -> float:
        triangle = triangles(self.source, self.setup, x * self.unit)[0]
        residuals = triangle[:, -1]
        with np.errstate(all="ignore"):
            g[:] = -2 * self.unit * (residuals @ triangle[:, :-1]) / self.source.rows
            return float(residuals @ residuals) / self.source.rows


def solve_by(source: Source, setup: Setup, θ: Vector, method: Method, limits: Limits) -> Result:
    """A rule object sees the parameters as they are; other methods, in units of equal effect."""
    unit = np.ones_like(θ)
    if method.rule is None or method.finds_rate:
        effect = np.linalg.norm(triangles(source, setup, θ)[0][:, :-1], axis=0)
        sound = np.isfinite(effect) & (effect > 0)
        unit[sound] = 2.0 ** -np.round(
            np.log2(effect[sound])
        )  # a power of two, so bounds stay exact
    bounded = np.isfinite(setup.lower).any() or np.isfinite(setup.upper).any()
    start = Start(
        Layout(θ.shape, tuple(setup.model.parameters)),
        θ / unit,
        (setup.lower / unit, setup.upper / unit) if bounded else None,
    )
    result = solve(Task(_MeanSquare(source, setup, unit), start), method, limits)
    return dataclasses.replace(result, flat=result.flat * unit, message=result.verdict)
