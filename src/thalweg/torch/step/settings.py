"""The groups' rates and settings, as a row of scalars for each member."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.optimizers.rule import rescaling
from thalweg.optimizers.tracing import RATE, SCALE
from thalweg.rules import SMALLEST_EPS
from thalweg.torch.step.members import Member


class Settings:
    def __init__(self, optimizer: Any, members: Sequence[Member]) -> None:
        groups = optimizer.param_groups
        self._values = list(map(optimizer._settings, groups))
        self._traces = [optimizer._rule(group).traced for group in groups]
        self._groups = np.array([member.group for member in members], np.int64)
        width = max((len(trace.scalars) for trace in self._traces), default=SCALE + 1)
        self._by_group = np.zeros((len(groups), width))
        self._rates: list[float] = []
        self._constant = False  # no setting is a tensor, which could change in place
        self.scalars = np.zeros((len(members), width))
        self.largest_rate = 0.0
        self.without_eps: set[int] = set()  # groups whose steps may divide by zero
        self.norm_limits: dict[int, tuple[float, float]] = {}  # of the groups that have them

    def read(self, optimizer: Any, rates: list[float]) -> bool:
        """Bring `scalars` up to date. Return False if a group now needs other arithmetic."""
        values = list(map(optimizer._settings, optimizer.param_groups))
        if rates == self._rates and self._constant and values == self._values:
            return True
        for index, rate in enumerate(rates):
            if not math.isfinite(rate):
                raise InputError(f"the rate of group {index} is {rate}; nothing was changed")
        constant = _is_immutable(tuple(values))
        traces = list(self._traces)
        for index, group in enumerate(optimizer.param_groups):
            if not (constant and self._constant) or values[index] != self._values[index]:
                traces[index] = (rule := optimizer._rule(group)).traced
                self.without_eps.discard(index)
                eps = getattr(rule, "eps", None)
                if isinstance(eps, float | int) and eps < SMALLEST_EPS:
                    self.without_eps.add(index)
                self.norm_limits.pop(index, None)
                if limits := rule.norm_limits():
                    self.norm_limits[index] = limits
                if traces[index].arithmetic is not self._traces[index].arithmetic:
                    return False
            self._by_group[index, : len(traces[index].scalars)] = traces[index].scalars
        self._by_group[:, RATE] = rates
        self._by_group.take(self._groups, axis=0, out=self.scalars)
        self._values, self._traces, self._rates, self._constant = values, traces, rates, constant
        self.largest_rate = max(map(abs, rates), default=0.0)
        return True

    def rescale(self, norm: float) -> None:
        """Have the next step bring this norm, that of all gradients, into each group's limits."""
        for index, limits in self.norm_limits.items():
            self.scalars[self._groups == index, SCALE] = rescaling(norm, *limits)


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return value is None or isinstance(value, float | int | str)
