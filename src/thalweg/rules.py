"""The update rules, each as in its paper and in PyTorch's arrangement.

`g` is the gradient, `t` counts steps from 1, and every attribute of `state` starts at zero.
"""

import os
from dataclasses import field
from typing import Any

from thalweg import checks
from thalweg.errors import InputError
from thalweg.graph.nodes import Node
from thalweg.optimizers import checkpoint
from thalweg.optimizers.optimizer import Optimizer
from thalweg.optimizers.tracing import State
from thalweg.schedules import Schedule

SMALLEST_EPS = 1e-37  # anything smaller is 0 in float32


def sqrt(a: Node) -> Node:
    return a.graph.apply("sqrt", a)


def sign(a: Node) -> Node:
    return a.graph.apply("sign", a)


def maximum(a: Node, b: Node | float) -> Node:
    return a.graph.apply("max", a, b)


def minimum(a: Node, b: Node | float) -> Node:
    return a.graph.apply("min", a, b)


def _decay(name: str, value: float) -> float:
    return checks.number(name, value, at_least=0, below=1)


def _epsilon(value: float) -> float:
    return checks.number("eps", value, at_least=SMALLEST_EPS)


class GD(Optimizer):
    """Gradient descent (Cauchy, 1847). With `normalize`, every step has the length `lr`.

    >>> params = {"x": 1.0}
    >>> GD(lr=0.1).update(params, {"x": 2.0})
    >>> params
    {'x': 0.8}
    """

    normalize: bool = False

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        return -lr * g

    def norm_limits(self) -> tuple[float, float] | None:
        return (1.0, 1.0) if self.normalize else super().norm_limits()

    def check(self) -> None:
        super().check()
        self.normalize = checks.flag("normalize", self.normalize)
        if self.normalize and self.clip_norm is not None:
            raise InputError("normalize already fixes the gradient's norm; leave out clip_norm")


class Momentum(Optimizer):
    """The heavy ball (Polyak, 1964). The rate stays outside the velocity, unlike in Keras."""

    beta: float = 0.9

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        state.b = b = self.beta * state.b + g
        return -lr * b

    def check(self) -> None:
        super().check()
        self.beta = _decay("beta", self.beta)


class Nesterov(Momentum):
    """Nesterov's momentum (1983), as Sutskever et al. (2013) use it.

    The textbook takes its gradient at a point ahead of the iterate. `update` cannot ask for that,
    so the parameters are the point ahead, and `iterate` gives the textbook's.
    """

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        super().step(g, state, lr, t)
        return -lr * (g + self.beta * state.b)

    def iterate(self, params: Any) -> Any:
        """A copy of `params`, moved back to the textbook iterate that they look ahead from.

        >>> opt, params = Nesterov(lr=0.1), {"x": 1.0}
        >>> for _ in range(20):
        ...     opt.update(params, {"x": 2 * params["x"]})
        >>> round(params["x"], 6), round(opt.iterate(params)["x"], 6)
        (-0.039497, -0.035818)
        """
        return self._shifted(params, "b", self.beta * self.rate(max(self._steps - 1, 0)))


class Adagrad(Optimizer):
    """Duchi, Hazan and Singer (2011). optax and Keras put ε under the root and start `s` at 0.1."""

    eps: float = 1e-10

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        state.s = state.s + g * g
        return -lr * g / (sqrt(state.s) + self.eps)

    def check(self) -> None:
        super().check()
        self.eps = _epsilon(self.eps)


class RMSProp(Optimizer):
    """Tieleman and Hinton (2012). PyTorch's default decay is 0.99; optax puts ε under the root."""

    decay: float = 0.9
    eps: float = 1e-8

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        state.s = self.decay * state.s + (1 - self.decay) * g * g
        return -lr * g / (sqrt(self.variance(g, state)) + self.eps)

    def variance(self, g: Node, state: State) -> Node:
        return state.s

    def check(self) -> None:
        super().check()
        self.decay, self.eps = _decay("decay", self.decay), _epsilon(self.eps)


class Adadelta(Optimizer):
    """Zeiler (2012). `step_decay` averages the squared steps, and by default equals `decay`."""

    lr: float | Schedule = 1.0
    decay: float = 0.9
    eps: float = 1e-6
    step_decay: float | None = None

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        γ1, γ2 = self.decay, self.decay if self.step_decay is None else self.step_decay
        state.s = γ1 * state.s + (1 - γ1) * g * g
        Δ = g * sqrt(state.u + self.eps) / sqrt(state.s + self.eps)
        state.u = γ2 * state.u + (1 - γ2) * Δ * Δ
        return -lr * Δ

    def check(self) -> None:
        super().check()
        self.decay, self.eps = _decay("decay", self.decay), _epsilon(self.eps)
        if self.step_decay is not None:
            self.step_decay = _decay("step_decay", self.step_decay)


class Adam(Optimizer):
    """Kingma and Ba (2015).

    >>> params = {"x": 1.0}
    >>> Adam(lr=0.1).update(params, {"x": 1234.5})
    >>> round(params["x"], 9)
    0.9
    """

    lr: float | Schedule = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    bias_correction: bool = True

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        β1, β2 = self.betas
        state.m = β1 * state.m + (1 - β1) * g
        state.v = β2 * state.v + (1 - β2) * g * g
        # The paper's m̂/(√v̂ + ε), with both corrections moved onto the scalars.
        c1, c2 = (1 - β1**t, sqrt(1 - β2**t)) if self.bias_correction else (1.0, 1.0)
        return -lr * c2 / c1 * state.m / (sqrt(self.second_moment(state)) + self.eps * c2)

    def second_moment(self, state: State) -> Node:
        return state.v

    def check(self) -> None:
        super().check()
        if not hasattr(self.betas, "__len__") or len(self.betas) != 2:
            raise InputError(f"betas must be two numbers, such as (0.9, 0.999), not {self.betas!r}")
        self.betas = _decay("betas[0]", self.betas[0]), _decay("betas[1]", self.betas[1])
        self.eps = _epsilon(self.eps)
        self.bias_correction = checks.flag("bias_correction", self.bias_correction)


class AdamW(Adam):
    """Adam with weight decay kept out of the moments (Loshchilov and Hutter, 2019)."""

    weight_decay: float = field(default=0.01, kw_only=True)

    def advance(self, x: Node, g: Node, state: State, lr: Node, t: Node) -> Node:
        return x * (1 - lr * self.weight_decay) + self.step(g, state, lr, t)


RULES: dict[str, type[Optimizer]] = {
    rule.__name__.lower(): rule
    for rule in (GD, Momentum, Nesterov, Adagrad, RMSProp, Adadelta, Adam, AdamW)
}


def load(
    path: str | os.PathLike[str],
    *,
    lr: float | Schedule | None = None,
    rule: type[Optimizer] | None = None,
) -> Optimizer:
    """The optimizer that `save` wrote, ready to take its next step.

    Code is never stored: pass a schedule of your own again as `lr`, and a rule of your own as
    `rule`.
    """
    saved = checkpoint.read(path)
    rule = rule or (RULES.get(saved.rule.lower()) if saved.built_in else None)
    if rule is None:
        raise InputError(f"{path} holds a rule of your own; pass it again: rule={saved.rule}")
    if lr is None and saved.settings["lr"] is None:
        raise InputError(f"{path} was saved with a schedule of your own; pass it again as lr=")
    settings: dict[str, Any] = saved.settings | ({} if lr is None else {"lr": lr})
    optimizer = rule(**settings)
    optimizer.load_state_dict({"rule": saved.rule, "step": saved.step, "state": saved.state})
    return optimizer
