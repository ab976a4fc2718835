"""The members' tallies on the host: state that is one number for a whole parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from thalweg.native.kernels import Kernel
from thalweg.native.pool import run_alone
from thalweg.native.primitives import call
from thalweg.native.structs import Integers, Matrix, struct
from thalweg.optimizers.kernels import tallies_kernel
from thalweg.optimizers.tracing import TALLIES
from thalweg.torch.step.members import Member


@struct
class _Rows:
    kernels: Integers
    active: Integers
    scalars: Matrix
    values: Matrix


@Kernel
def _advance(rows: _Rows, index: int) -> None:
    if rows.active[index]:
        call(rows.kernels[index], rows.scalars[index], rows.values[index])


class Tallies:
    def __init__(self, members: Sequence[Member], scalars: Matrix) -> None:
        counts = np.array([len(member.tallies) for member in members])
        self._members = members
        self._values = np.zeros((len(members), counts.max()))
        for row, member in zip(self._values, members, strict=True):
            row[: len(member.tallies)] = [float(value) for value in member.tallies.values()]
        self._columns = scalars[:, TALLIES : TALLIES + counts.max()]
        self._used = np.arange(counts.max()) < counts[:, None]  # constants follow in other rows
        self._code = [tallies_kernel(member.arithmetic) for member in members]
        self._active = np.zeros(len(members), np.int64)
        self._rows = _Rows(
            kernels=np.array([code.value for code in self._code], np.int64),
            active=self._active,
            scalars=scalars,
            values=self._values,
        )

    def views(self) -> list[dict[str, torch.Tensor]]:
        return [
            {key: torch.from_numpy(row[i, ...]) for i, key in enumerate(member.tallies)}
            for row, member in zip(self._values, self._members, strict=True)
        ]

    def read(self) -> None:
        """Put them among the scalars, for the next step."""
        np.copyto(self._columns, self._values, where=self._used)

    def advance(self, active: Any) -> None:
        """Carry those of the active members past that step. The scalars stay as they are."""
        self._active[...] = active
        run_alone(_advance, self._rows, len(self._active))
