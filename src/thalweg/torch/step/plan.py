"""All that a step can work out once, and the step itself in two halves.

`prepare` checks everything and changes nothing, so that ranks can agree before `take` begins.
"""

import abc
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from thalweg.errors import InputError
from thalweg.optimizers.sweep import PARAMETER, STATE, Kind
from thalweg.optimizers.tracing import STEP
from thalweg.torch import shards, tensors
from thalweg.torch.cpu import OnCpu
from thalweg.torch.cuda.passes import OnCuda
from thalweg.torch.step import finite
from thalweg.torch.step.gradients import Gradients
from thalweg.torch.step.members import Member, listed
from thalweg.torch.step.settings import Settings
from thalweg.torch.step.snapshot import Snapshot
from thalweg.torch.step.tallies import Tallies


class Plan(abc.ABC):
    """The members keep alive every tensor whose address is in a pass."""

    def __init__(self, optimizer: Any, members: list[Member]) -> None:
        self.members = members
        self.meshes = shards.meshes_of(listed(optimizer))
        self._settings = Settings(optimizer, members)
        self._gradients = Gradients(members)
        self._snapshot: Snapshot | None = None  # until the first step is taken
        self._fused = 0
        self._passes: list[tuple[Any, slice]] = []
        for place, together in itertools.groupby(members, lambda member: member.place):
            if place:
                self._add_pass(place, list(together))

    def _add_pass(self, place: Any, members: Sequence[Member]) -> None:
        part = slice(self._fused, self._fused + len(members))
        kinds = [(*m.kind, m.x.numel() * (1 + m.x.is_complex())) for m in members]
        pass_ = self._make_pass(place, kinds, self._settings.scalars[part])
        for row, member in zip(pass_.rows, members, strict=True):
            row[PARAMETER] = member.x.data_ptr()
            row[STATE : STATE + len(member.slots)] = [slot.data_ptr() for slot in member.slots]
        self._passes.append((pass_, part))
        self._fused = part.stop

    def _gather(self, optimizer: Any) -> list[Any] | None:
        """The gradients, with the settings read; or None if a new plan is needed."""
        if self._snapshot and not self._snapshot.holds(optimizer):
            return None
        if not self._settings.read(optimizer, self._rates(optimizer.param_groups)):
            return None
        if self._settings.norm_limits and (self.meshes or optimizer.capturable):
            raise InputError(
                "clip_norm and normalize need the gradient's norm on the host, so they work neither"
                " with capturable=True nor on sharded parameters; call clip_grad_norm_ instead"
            )
        return self._gradients.gather()

    def _commit(
        self,
        optimizer: Any,
        counts: Sequence[torch.Tensor],
        tallies: Sequence[dict[str, torch.Tensor]],
    ) -> None:
        """Put the state where PyTorch keeps it."""
        numbers = [
            ({"step": count} if optimizer._counts_steps else {}) | own
            for count, own in zip(counts, tallies, strict=True)
        ]
        for member, own in zip(self.members, numbers, strict=True):
            if entry := own | member.state:
                optimizer.state[member.p].update(entry)
        self._snapshot = Snapshot(optimizer, self.members, numbers)

    @abc.abstractmethod
    def _make_pass(self, place: Any, kinds: Sequence[Kind], scalars: Any) -> Any: ...

    @abc.abstractmethod
    def _rates(self, groups: Sequence[Any]) -> list[float]: ...

    @abc.abstractmethod
    def prepare(self, optimizer: Any) -> list[Any] | None:
        """The gradients for `take`, or None if a new plan is needed. It may refuse the step."""

    @abc.abstractmethod
    def take(self, optimizer: Any, grads: list[Any]) -> None: ...


class HostPlan(Plan):
    """Steps are counted on the host, and a bad one raises an error."""

    def __init__(self, optimizer: Any, members: list[Member], earlier: Plan | None) -> None:
        super().__init__(optimizer, members)
        # The ids of parameters whose steps are rehearsed even if the gradient is small.
        self._unsettled: set[int] = set()
        known = set()
        if isinstance(earlier, HostPlan):
            known = {id(member.p) for member in earlier.members}
            self._unsettled = earlier._unsettled & {id(member.p) for member in members}
        if optimizer.check_finite:
            new = [member for member in members if id(member.p) not in known]
            self._unsettled |= finite.starting_large(new, optimizer.param_groups)
        self._next_unsettled = self._unsettled
        self._steps = np.array([float(member.steps) for member in members], np.float32)
        self._next = self._steps.copy()
        self._step_column = self._settings.scalars[:, STEP]
        tallied = any(member.tallies for member in members)
        self._tallies = Tallies(members, self._settings.scalars) if tallied else None
        self._repeated = [i for i, member in enumerate(members) if member.listings > 1]

    def _make_pass(self, place: Any, kinds: Sequence[Kind], scalars: Any) -> OnCpu | OnCuda:
        return OnCpu(kinds, scalars) if place == "cpu" else OnCuda(kinds, scalars, place[0])

    def _rates(self, groups: Sequence[Any]) -> list[float]:
        return [float(group["lr"]) for group in groups]

    def prepare(self, optimizer: Any) -> list[Any] | None:
        if (grads := self._gather(optimizer)) is None:
            return None
        self._step_column[...] = self._next = self._steps + self._gradients.active
        if self._tallies:
            self._tallies.read()
        if self._settings.norm_limits:
            self._settings.rescale(tensors.norm(grads))
        for pass_, part in self._passes:
            pass_.aim(self._gradients.addresses[part])
        self._next_unsettled = self._unsettled
        if optimizer.check_finite:
            small = self._surely_safe(grads)
            if not small or self._unsettled or self._settings.without_eps:
                self._rehearse(optimizer, self._doubtful(grads) if small else grads)
        return grads

    def _doubtful(self, grads: list[Any]) -> list[Any]:
        """The gradients of members that even a small one may overflow, and None for the others."""
        return [
            g if id(m.p) in self._unsettled or m.group in self._settings.without_eps else None
            for m, g in zip(self.members, grads, strict=True)
        ]

    def _rehearse(self, optimizer: Any, grads: list[Any]) -> None:
        found = finite.rehearse(self.members, grads, self._settings, optimizer.param_groups)
        idle = {id(m.p) for m, g in zip(self.members, grads, strict=True) if g is None}
        self._next_unsettled = found | (self._unsettled & idle)

    def _surely_safe(self, grads: list[Any]) -> bool:
        rate, fused = self._settings.largest_rate, self._fused
        for pass_, _ in self._passes:
            if not pass_.surely_safe(rate):
                return False
        return fused == len(grads) or finite.surely_safe(self.members[fused:], grads[fused:], rate)

    def take(self, optimizer: Any, grads: list[Any]) -> None:
        self._steps[...], self._unsettled = self._next, self._next_unsettled
        if not self._snapshot:  # each count and tally in the state is a view of ours
            counts = [torch.from_numpy(self._steps[i, ...]) for i in range(len(grads))]
            views = self._tallies.views() if self._tallies else [{} for _ in counts]
            self._commit(optimizer, counts, views)
        if self._tallies:
            self._tallies.advance(self._gradients.active)
        for pass_, _ in self._passes:
            pass_.step()
        if self._fused < len(grads) or self._repeated:
            self._step_the_rest(optimizer, grads)
        torch.autograd.graph.increment_version(self._gradients.changed)

    @torch.no_grad()
    def _step_the_rest(self, optimizer: Any, grads: list[Any]) -> None:
        for i in range(self._fused, len(grads)):
            if grads[i] is not None:
                self._step_one(optimizer, i, grads[i])
        for i in self._repeated:
            if grads[i] is None:
                continue
            for _ in range(self.members[i].listings - 1):
                if self._steps[i] == 1 and not optimizer._counts_steps:
                    for slot in self.members[i].slots:  # SGD begins its momentum at each listing
                        slot.zero_()
                else:
                    self._steps[i] += 1
                self._step_column[i] = self._steps[i]
                if self._tallies:
                    self._tallies.read()
                    self._tallies.advance(np.arange(len(grads)) == i)
                self._step_one(optimizer, i, grads[i])

    def _step_one(self, optimizer: Any, index: int, g: torch.Tensor) -> None:
        member = self.members[index]
        by_rows = member.steps_by_rows(optimizer.param_groups)
        scalars = self._settings.scalars[index].tolist()
        tensors.step(member.arithmetic, scalars, [member.x, g, *member.slots], by_rows)
