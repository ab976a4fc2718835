"""Learning rates that change as a run goes on.

A schedule is any function from the step, counted from 0, to the rate. These four can also be
stored in a checkpoint.

>>> rate = warmup(cosine(0.1, steps=100), steps=10)
>>> [round(rate(step), 3) for step in (0, 9, 60, 110)]
[0.01, 0.1, 0.05, 0.0]
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from thalweg import checks

Schedule = Callable[[int], float]


def _set(schedule: object, **checked: Any) -> None:
    vars(schedule).update(checked)


@dataclass(frozen=True)
class step:
    """`lr`, multiplied by `gamma` after every `step_size` steps."""

    lr: float
    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        _set(
            self,
            lr=checks.number("lr", self.lr, at_least=0),
            step_size=checks.count("step_size", self.step_size, at_least=1),
            gamma=checks.number("gamma", self.gamma, above=0, at_most=1),
        )

    def __call__(self, step: int) -> float:
        return self.lr * self.gamma ** (step // self.step_size)


@dataclass(frozen=True)
class exponential:
    """`lr`, multiplied by `gamma` after every step."""

    lr: float
    gamma: float

    def __post_init__(self) -> None:
        _set(
            self,
            lr=checks.number("lr", self.lr, at_least=0),
            gamma=checks.number("gamma", self.gamma, above=0, at_most=1),
        )

    def __call__(self, step: int) -> float:
        return self.lr * self.gamma**step


@dataclass(frozen=True)
class cosine:
    """From `lr` to `final` along half a cosine wave of `steps` steps, and `final` from then on."""

    lr: float
    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        _set(
            self,
            lr=checks.number("lr", self.lr, at_least=0),
            steps=checks.count("steps", self.steps, at_least=1),
            final=checks.number("final", self.final, at_least=0),
        )

    def __call__(self, step: int) -> float:
        angle = math.pi * min(step / self.steps, 1)
        return self.final + (self.lr - self.final) * (1 + math.cos(angle)) / 2


@dataclass(frozen=True)
class warmup:
    """Rises in a straight line for `steps` steps. Then `lr` takes over, from its own step 0."""

    lr: float | Schedule
    steps: int

    def __post_init__(self) -> None:
        _set(
            self,
            lr=self.lr if callable(self.lr) else checks.number("lr", self.lr, at_least=0),
            steps=checks.count("steps", self.steps, at_least=1),
        )

    def __call__(self, step: int) -> float:
        rate = self.lr(max(step - self.steps, 0)) if callable(self.lr) else self.lr
        return rate * min((step + 1) / self.steps, 1)
