"""PyTorch's options, each as the few lines that it adds to one of the rules."""

from dataclasses import field

from thalweg import rules
from thalweg.graph.nodes import Node
from thalweg.optimizers.rule import Rule
from thalweg.optimizers.tracing import State
from thalweg.rules import maximum, minimum


class InTorch(Rule):
    """What any rule gains here."""

    maximize: bool = field(default=False, kw_only=True)

    _keeps_tallies = True

    def advance(self, x: Node, g: Node, state: State, lr: Node, t: Node) -> Node:
        return super().advance(x, -g if self.maximize else g, state, lr, t)


class _Options(InTorch):
    def check(self) -> None:
        """PyTorch's own ranges hold, and its constructors have checked them."""


class GD(_Options, rules.GD):
    pass


class Momentum(_Options, rules.Momentum):
    dampening: float = 0.0

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        share = 1 - self.dampening * minimum(t - 1, 1) if self.dampening else 1  # not on the first
        return super().step(share * g, state, lr, t)


class Nesterov(rules.Nesterov, Momentum):
    """Only a group can have both this and dampening, which then acts on the velocity alone."""


class Adagrad(_Options, rules.Adagrad):
    lr_decay: float = 0.0

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        return super().step(
            g, state, lr / (1 + (t - 1) * self.lr_decay) if self.lr_decay else lr, t
        )


class RMSProp(_Options, rules.RMSProp):
    centered: bool = False
    momentum: float = 0.0

    def variance(self, g: Node, state: State) -> Node:
        if not self.centered:
            return state.s
        state.mean = mean = self.decay * state.mean + (1 - self.decay) * g
        return maximum(state.s - mean * mean, 0)  # rounding can leave it a little below

    def step(self, g: Node, state: State, lr: Node, t: Node) -> Node:
        if not self.momentum:
            return super().step(g, state, lr, t)
        state.b = b = self.momentum * state.b - super().step(g, state, lr.graph.number(1), t)
        return -lr * b


class Adadelta(_Options, rules.Adadelta):
    pass


class Adam(_Options, rules.Adam):
    amsgrad: bool = False

    def second_moment(self, state: State) -> Node:
        if not self.amsgrad:
            return state.v
        state.peak = peak = maximum(state.peak, state.v)  # Reddi, Kale and Kumar (2018)
        return peak


class AdamW(Adam, rules.AdamW):
    pass


class Adamax(_Options, rules.Adamax):
    pass


class NAdam(_Options, rules.NAdam):
    pass


class RAdam(_Options, rules.RAdam):
    pass
