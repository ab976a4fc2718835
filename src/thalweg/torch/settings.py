"""The groups' rates and settings, as a row of scalars for each member."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.optimizers.tracing import RATE, SCALE
from thalweg.rules import SMALLEST_EPS
from thalweg.torch.members import Member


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

    def read(self, optimizer: Any, rates: list[float]) -> bool:
        """Bring `scalars` up to date. Return False if a group now needs other arithmetic."""
        values = list(map(optimizer._settings, optimizer.param_groups))
        if rates == self._rates and self._constant and values == self._values:
            return True
        for index, rate in enumerate(rates):
            if not math.isfinite(rate):
                raise InputError(f"the rate of group {index} is {rate}; nothing was changed")
        constant = all(
            type(v) in (float, int, bool) or (type(v) is tuple and all(type(b) is float for b in v))
            for v in itertools.chain.from_iterable(values)
        )
        traces = list(self._traces)
        for index, group in enumerate(optimizer.param_groups):
            if not (constant and self._constant) or values[index] != self._values[index]:
                traces[index] = (rule := optimizer._rule(group)).traced
                self.without_eps.discard(index)
                if getattr(rule, "eps", math.inf) < SMALLEST_EPS:
                    self.without_eps.add(index)
                if traces[index].arithmetic is not self._traces[index].arithmetic:
                    return False
            self._by_group[index, : len(traces[index].scalars)] = traces[index].scalars
        self._by_group[:, RATE] = rates
        self._by_group.take(self._groups, axis=0, out=self.scalars)
        self._values, self._traces, self._rates, self._constant = values, traces, rates, constant
        self.largest_rate = max(map(abs, rates), default=0.0)
        return True
