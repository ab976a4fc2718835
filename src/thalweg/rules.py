"""The update rules, each as in its paper and in PyTorch's arrangement.

`g` is the gradient, `t` counts steps from 1, and every attribute of `state` starts at zero.
"""

import os
from dataclasses import field
from typing import Any

from thalweg import checks
from thalweg.errors import InputError
from thalweg.graph.nodes import Node
from thalweg.graph.special import either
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


def greater(a: Node, b: Node | float) -> Node:
    """1 where a > b, and 0 elsewhere: a condition for `where`."""
    return a.graph.apply("less", b, a)


def where(condition: Node, a: Node | float, b: Node | float) -> Node:
    """a where the condition is 1, and b where it is 0. The one not chosen may be NaN."""
    return either(condition, a, b)


def _decay(name: str, value: float) -> float:
    return checks.number(name, value, at_least=0, below=1)


def _betas(pair: Any) -> tuple[float, float]:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise InputError(f"betas must be two numbers, such as (0.9, 0.999), not {pair!r}")
    return _decay("betas[0]", pair[0]), _decay("betas[1]", pair[1])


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


class _Moments(Optimizer):
    """What Adam and its relatives share."""

    lr: float | Schedule = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def update_moments(self, g: Node, state: State) -> None:
        β1, β2 = self.betas
        state.m = β1 * state.m + (1 - β1) * g
        state.v = β2 * state.v + (1 - β2) * g * g

    def check(self) -> None:
        super().check()
        self.betas, self.eps = _betas(self.betas), _epsilon(self.eps)


class Adam(_Moments):
    """Kingma and Ba (2015).

    >>> params = {"x": 1.0}
    >>> Adam(lr=0.1).update(params, {"x": 1234.5})
    >>> round(params["x"], 9)
    0.9
    """

    bias_correction: bool = True

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        β1, β2 = self.betas
        self.update_moments(g, state)
        # The paper's m̂/(√v̂ + ε), with both corrections moved onto the scalars.
        c1, c2 = (1 - β1**t, sqrt(1 - β2**t)) if self.bias_correction else (1.0, 1.0)
        return -lr * c2 / c1 * state.m / (sqrt(self.second_moment(state)) + self.eps * c2)

    def second_moment(self, state: State) -> Node:
        return state.v

    def check(self) -> None:
        super().check()
        self.bias_correction = checks.flag("bias_correction", self.bias_correction)


class AdamW(Adam):
    """Adam with weight decay kept out of the moments (Loshchilov and Hutter, 2019)."""

    weight_decay: float = field(default=0.01, kw_only=True)

    def decouples_decay(self) -> bool:
        return True


class Adamax(_Moments):
    """Adam under the infinity norm (Kingma and Ba, 2015, section 7.1). ε keeps `u` above zero.

    >>> params = {"x": 1.0}
    >>> Adamax(lr=0.1).update(params, {"x": 1234.5})
    >>> round(params["x"], 9)
    0.9
    """

    lr: float | Schedule = 2e-3

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        β1, β2 = self.betas
        state.m = β1 * state.m + (1 - β1) * g
        state.u = maximum(β2 * state.u, abs(g) + self.eps)
        return -lr / (1 - β1**t) * state.m / state.u


class _Decouplable(_Moments):
    decoupled_weight_decay: bool = field(default=False, kw_only=True)

    def decouples_decay(self) -> bool:
        return self.decoupled_weight_decay

    def check(self) -> None:
        super().check()
        self.decoupled_weight_decay = checks.flag(
            "decoupled_weight_decay", self.decoupled_weight_decay
        )


class NAdam(_Decouplable):
    """Adam with Nesterov's momentum (Dozat, 2016), which rises from β₁/2 at `momentum_decay`.

    >>> params = {"x": 1.0}
    >>> NAdam(lr=0.1).update(params, {"x": 1234.5})
    >>> round(params["x"], 4)
    0.8944
    """

    lr: float | Schedule = 2e-3
    momentum_decay: float = 4e-3

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        β1, β2 = self.betas
        q: float = 0.96**self.momentum_decay
        self.update_moments(g, state)
        μ, μ_next = β1 * (1 - q**t / 2), β1 * (1 - q * q**t / 2)
        state.product = Π = μ * where(greater(t, 1), state.product, 1)
        ahead = μ_next / (1 - Π * μ_next) * state.m + (1 - μ) / (1 - Π) * g
        c2 = sqrt(1 - β2**t)
        return -lr * c2 * ahead / (sqrt(state.v) + self.eps * c2)

    def check(self) -> None:
        super().check()
        self.momentum_decay = checks.number("momentum_decay", self.momentum_decay, at_least=0)


class RAdam(_Decouplable):
    """Rectified Adam (Liu et al., 2020): plain momentum, until `v` rests on enough gradients.

    That is when ρ passes `threshold`, which is 4 in the paper's algorithm and 5 in PyTorch.

    >>> params = {"x": 1.0}
    >>> RAdam(lr=0.1).update(params, {"x": 2.0})
    >>> round(params["x"], 9)
    0.8
    """

    threshold: float = 5.0

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        β1, β2 = self.betas
        self.update_moments(g, state)
        ρ_max = 2 / (1 - β2) - 1
        ρ = ρ_max - 2 * t * β2**t / (1 - β2**t)
        r = sqrt((ρ - 4) * (ρ - 2) * ρ_max / ((ρ_max - 4) * (ρ_max - 2) * ρ))
        adaptive = r * sqrt(1 - β2**t) / (sqrt(state.v) + self.eps)
        return -lr / (1 - β1**t) * state.m * where(greater(ρ, self.threshold), adaptive, 1)

    def check(self) -> None:
        super().check()
        self.threshold = checks.number("threshold", self.threshold, at_least=4)


class Lion(Optimizer):
    """The sign of a momentum (Chen et al., 2023). Its weight decay is decoupled, as in AdamW.

    >>> params = {"x": 1.0}
    >>> Lion(lr=0.25).update(params, {"x": 1234.5})
    >>> params
    {'x': 0.75}
    """

    lr: float | Schedule = 1e-4
    betas: tuple[float, float] = (0.9, 0.99)

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        β1, β2 = self.betas
        c = β1 * state.m + (1 - β1) * g
        state.m = β2 * state.m + (1 - β2) * g
        return -lr * sign(c)

    def decouples_decay(self) -> bool:
        return True

    def check(self) -> None:
        super().check()
        self.betas = _betas(self.betas)


RULES: dict[str, type[Optimizer]] = {
    rule.__name__.lower(): rule
    for rule in (
        *(GD, Momentum, Nesterov, Adagrad, RMSProp, Adadelta),
        *(Adam, AdamW, Adamax, NAdam, RAdam, Lion),
    )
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
    optimizer._load({"rule": saved.rule, "step": saved.step, "state": saved.state}, copy=False)
    return optimizer
