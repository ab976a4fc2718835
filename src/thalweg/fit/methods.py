"""A fit by any method of `minimize`, on all rows at each step."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Protocol

from thalweg.native.structs import Vector
from thalweg.problem.layout import Layout
from thalweg.problem.objective import Objective
from thalweg.problem.sizes import Box
from thalweg.problem.task import Start, Task
from thalweg.solve.methods import Limits, Method
from thalweg.solve.minimize import solve
from thalweg.solve.result import Result


class Summed(Protocol):
    """A family's loss over all rows."""

    @property
    def averaging(self) -> float: ...

    def at(self, θ: Vector, /) -> tuple[float, Vector]: ...


@dataclass
class MeanLoss[S: Summed](Objective):
    """The mean loss or its root, as a function of the parameters times their `effect`."""

    loss: S
    effect: Vector
    root: bool = False

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, slope = self.loss.at(x / self.effect)
        value, factor = value * self.loss.averaging, self.loss.averaging
        if self.root:
            value = math.sqrt(value)
            factor = factor / (2 * value) if value else 0.0
        g[:] = factor * slope / self.effect
        return value

    def task(self, θ: Vector, names: tuple[str, ...] | None = None, box: Box | None = None) -> Task:
        box = box and (box[0] * self.effect, box[1] * self.effect)
        return Task(self, Start(Layout(θ.shape, names), θ * self.effect, box))

    def minimise(self, task: Task, method: Method, limits: Limits, **options: Any) -> Result:
        """The result's `flat` and `path` hold parameters."""
        result = solve(task, method, limits, **options)
        path = None if result.path is None else result.path / self.effect
        return dataclasses.replace(result, flat=result.flat / self.effect, path=path)


def standardises(method: Method) -> bool:
    """A rule object sees the parameters as they are. Other methods see them with equal effects."""
    return method.rule is None or method.finds_rate
