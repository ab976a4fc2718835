"""Whether an optimizer still has the parameters and state that a plan was made for."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from thalweg.torch import internals, shards
from thalweg.torch.addresses import Addresses
from thalweg.torch.layout import describe, is_backed, is_plain
from thalweg.torch.step.members import Member, listed

_PARAMS, _flat = operator.itemgetter("params"), itertools.chain.from_iterable


class Snapshot:
    """Taken when the members' state is in the optimizer. Other values there are free to change."""

    def __init__(
        self, optimizer: Any, members: Sequence[Member], numbers: Sequence[dict[str, torch.Tensor]]
    ) -> None:
        state, taken = optimizer.state, {id(member.p) for member in members}
        used = [
            (m.p, name) for m, own in zip(members, numbers, strict=True) for name in m.state | own
        ]
        self._entries, self._names = [state[p] for p, _ in used], [name for _, name in used]
        self._ours = [id(key) in taken for key in state]
        self._sizes, self._objects = self._contents(optimizer)
        self._idle = [p for p in listed(optimizer) if id(p) not in taken]
        self._intercepted = internals.is_intercepted()

        self._sharded = any(shards.is_sharded(member.p) for member in members)
        self._fused = [t for m in members if m.place for t in (m.p, *m.state.values())]
        self._fused += [t for own in numbers for t in own.values() if is_plain(t)]
        self._addresses = Addresses(fused := self._local(self._fused))
        self._where = np.array([t.data_ptr() for t in fused], np.int64).tobytes()
        self._rest = [t for m in members if not m.place for t in (m.p, *m.state.values())]
        self._rest_local = self._local(self._rest)
        self._rest_layouts = list(map(describe, self._rest_local))

    def holds(self, optimizer: Any) -> bool:
        """Whether all are the same objects, on the same memory, laid out in the same way."""
        sizes, objects = self._contents(optimizer)
        return (
            sizes == self._sizes
            and all(map(operator.is_, objects, self._objects, strict=True))
            and internals.is_intercepted() == self._intercepted
            and self._addresses.locate(self._local(self._fused) if self._sharded else self._fused)
            and self._addresses.found.tobytes() == self._where
            and (not self._rest or self._rest_holds())
            and (not self._idle or all(p.grad is None for p in self._idle))
        )

    def _contents(self, optimizer: Any) -> tuple[list[int], list[Any]]:
        lists, state = list(map(_PARAMS, optimizer.param_groups)), optimizer.state
        return [*map(len, lists), len(state)], [
            *_flat(lists),
            *state,
            *itertools.compress(state.values(), self._ours),
            *map(dict.get, self._entries, self._names, strict=True),
        ]

    def _rest_holds(self) -> bool:
        rest = self._local(self._rest)
        return (
            all(map(operator.is_, rest, self._rest_local, strict=True))
            and list(map(describe, rest)) == self._rest_layouts
            and all(map(is_backed, rest))
        )

    @staticmethod
    @torch.no_grad()
    def _local(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        return list(map(shards.local, tensors))
