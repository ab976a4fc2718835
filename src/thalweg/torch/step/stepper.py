"""Keeps an optimizer's plan, makes a new one when it must, and has all ranks act alike."""

import threading
from typing import Any

import torch

from thalweg.errors import InputError
from thalweg.torch import shards
from thalweg.torch.cuda import driver
from thalweg.torch.layout import has_values
from thalweg.torch.step import capturable
from thalweg.torch.step.capturable import CapturablePlan
from thalweg.torch.step.members import listed, members_of
from thalweg.torch.step.plan import HostPlan, Plan


class Stepper:
    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.skipped: torch.Tensor | None = None  # counted on the GPU
        self._captured: list[Any] = []  # a graph does not say when it is done with its memory
        # A pass holds one step's addresses, and runs without the GIL.
        self._lock = threading.RLock()

    def step(self, optimizer: Any) -> None:
        with self._lock:
            if driver.is_capturing():
                return self._capture(optimizer)
            votes = optimizer.check_finite and not optimizer.capturable
            try:
                plan = self.plan
                if plan and plan.meshes:
                    shards.place_gradients(listed(optimizer))
                if plan is None or (grads := plan.prepare(optimizer)) is None:
                    plan, grads = self._start(optimizer)
            except Exception:
                if votes:
                    shards.agree(shards.meshes_of(listed(optimizer)), refusing=True)
                raise
            if votes and plan.meshes:
                shards.agree(plan.meshes, refusing=False)
            plan.take(optimizer, grads)
            self.plan = plan
            return None

    def _capture(self, optimizer: Any) -> None:
        """A graph gets a plan of its own, whose tables no later step will touch."""
        if not optimizer.capturable:
            raise InputError(
                "a CUDA graph is being captured; make the optimizer as"
                f" {type(optimizer).__name__}(..., capturable=True)"
            )
        plan, grads = self._start(optimizer)
        plan.take(optimizer, grads)
        if isinstance(plan, CapturablePlan):
            self._captured.append((plan, plan.storages(grads)))

    def _start(self, optimizer: Any) -> tuple[Plan, list[Any]]:
        shards.place_gradients(listed(optimizer))
        if optimizer.capturable:
            capturable.check_groups(optimizer)
        with driver.outside_capture():  # or each replay would set the state to zero again
            plan = self._new_plan(optimizer)
        if (grads := plan.prepare(optimizer)) is None:
            raise InputError(
                "a gradient cannot be copied into an ordinary tensor; step outside the mode that"
                " prevents it"
            )
        return plan, grads

    def _new_plan(self, optimizer: Any) -> Plan:
        members = members_of(optimizer, self.plan.members if self.plan else [])
        if not (optimizer.capturable and any(has_values(member.x) for member in members)):
            return HostPlan(optimizer, members, self.plan)
        device = capturable.device_for(members)
        with torch.inference_mode(False):  # the count outlives this plan
            if self.skipped is None:
                self.skipped = torch.zeros((), dtype=torch.int64, device=device)
            self.skipped = self.skipped.to(device)
        return CapturablePlan(optimizer, members, self.skipped)
