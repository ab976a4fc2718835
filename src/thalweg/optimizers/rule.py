"""What a rule is: its settings, and the arithmetic of one step on one number."""

import dataclasses
import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any, dataclass_transform

from thalweg import checks
from thalweg.errors import InputError
from thalweg.graph.nodes import Node
from thalweg.native.kernels import compiled
from thalweg.optimizers.tracing import State, TracedRule, trace
from thalweg.schedules import Schedule


@dataclass_transform()
class _Settings(type):
    """Makes every rule a dataclass whose settings are checked when it is made."""

    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        try:
            dataclass(eq=False)(cls)  # type: ignore[arg-type]
        except TypeError as error:
            raise InputError(
                f"each setting of {cls.__name__} needs a default, as in `beta: float = 0.9`, and"
                " the class needs no decorator"
            ) from error

    def __call__(cls, *args: Any, **settings: Any) -> Any:
        known = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
        for name in settings:
            checks.choice(f"a setting of {cls.__name__}", name, known)
        rule = super().__call__(*args, **settings)
        rule.check()
        vars(rule)["_checked"] = True
        return rule


class Rule(metaclass=_Settings):
    """The settings that all rules share, and the order in which they act on a gradient."""

    lr: float | Schedule = 0.01
    _: KW_ONLY
    weight_decay: float = 0.0
    clip_norm: float | None = None
    check_finite: bool = True

    _keeps_tallies = False  # whether what runs the rule can: see `Arithmetic`

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        """How far a parameter moves at step `t`, counted from 1, under the gradient `g`."""
        raise InputError(f"{type(self).__name__} must define step(self, g, state, lr, t)")

    def advance(self, x: Node, g: Node, state: State, lr: Node, t: Node) -> Node:
        """The parameter's next value. Override this where a rule needs `x` itself."""
        if self.decouples_decay():
            x = x * (1 - lr * self.weight_decay)
        elif self.weight_decay:
            g = g + self.weight_decay * x
        if (move := self.step(g, state, lr, t)) is None:
            raise InputError(f"{type(self).__name__}.step must return how far the parameter moves")
        return x + move

    def decouples_decay(self) -> bool:
        """Whether weight decay shrinks the parameter itself, and stays out of the gradient."""
        return False

    def check(self) -> None:
        """Refuse settings that make no sense. A rule with more of them extends this."""
        if not callable(self.lr):
            self.lr = checks.number("lr", self.lr, at_least=0)
        self.weight_decay = checks.number("weight_decay", self.weight_decay, at_least=0)
        if self.clip_norm is not None:
            self.clip_norm = checks.number("clip_norm", self.clip_norm, above=0)
        self.check_finite = checks.flag("check_finite", self.check_finite)

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def rate(self, step: int) -> float:
        """The learning rate at a step counted from 0."""
        if not callable(self.lr):
            return self.lr
        rate = self.lr(step)
        rate = rate.item() if getattr(rate, "ndim", None) == 0 else rate  # type: ignore[attr-defined]
        return checks.number(f"the schedule's rate at step {step}", rate, at_least=0)

    def norm_limits(self) -> tuple[float, float] | None:
        """The range into which the whole gradient's norm is brought before a step, if any."""
        return None if self.clip_norm is None else (0.0, self.clip_norm)

    @functools.cached_property
    def traced(self) -> TracedRule:
        if not type(self).__module__.startswith("thalweg."):  # it may read more than its settings
            return _trace(self)
        return _trace_of(type(self), tuple((self.settings() | {"lr": 0.0}).items()))

    def __setattr__(self, name: str, value: Any) -> None:
        if "_checked" in vars(self) and not name.startswith("_"):
            value = getattr(type(self)(**self.settings() | {name: value}), name)
            vars(self).pop("traced", None)
        super().__setattr__(name, value)


def _trace(rule: Rule) -> TracedRule:
    return trace(rule.advance, rescaled=rule.norm_limits() is not None, tallied=rule._keeps_tallies)


@functools.lru_cache(maxsize=256)
def _trace_of(kind: type[Rule], settings: tuple[tuple[str, Any], ...]) -> TracedRule:
    return _trace(kind(**dict(settings)))


@compiled
def rescaling(norm: float, low: float, high: float) -> float:
    """The factor that brings a norm between `low` and `high`. Zero has no direction, and stays."""
    return min(max(norm, low), high) / norm if norm != 0 else 1.0
