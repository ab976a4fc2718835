"""Runs as pictures need them: each with a label, a colour and a path."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from thalweg.display import shortened
from thalweg.errors import InputError
from thalweg.native.structs import Matrix, Vector
from thalweg.plot.style import ON_REGIONS, colours
from thalweg.solve.ranking import is_astray, why_unranked
from thalweg.solve.result import Result
from thalweg.solve.starts.minima import Runs
from thalweg.status import Status

_DOTTED = 60


@dataclass(frozen=True)
class Track:
    """One run. `points` has a column for each variable."""

    name: str
    colour: str
    points: Matrix
    values: Vector
    status: Status
    astray: bool
    unranked: str | None  # why, if it is

    @property
    def dotted(self) -> bool:
        """Whether its steps are few enough for each to get a dot."""
        return len(self.points) <= _DOTTED

    @property
    def label(self) -> str:
        ordinary = self.status in (Status.CONVERGED, Status.MAXITER)
        remark = self.unranked if ordinary else self.status
        return shortened(self.name, 24) + (f" ({remark})" if remark else "")


def read_results(runs: Any) -> dict[str, Result]:
    """Results by label, from one, a list, a `Race` or another mapping."""
    if runs is None or isinstance(runs, Runs):
        return {}
    several = runs if isinstance(runs, list | tuple) else [runs]
    listed = runs.values() if isinstance(runs, Mapping) else several
    if not all(isinstance(result, Result) for result in listed):
        raise InputError("runs must be what minimize, compare or multistart returned")
    if isinstance(runs, Mapping):
        return {str(name): result for name, result in runs.items()}
    names = [result.method for result in listed]
    return {
        n if names.count(n) == 1 else f"{n} #{i + 1}": r
        for i, (n, r) in enumerate(zip(names, listed, strict=True))
    }


def read_tracks(results: Mapping[str, Result], *, on_basins: bool = False) -> list[Track]:
    tracks = []
    inks = itertools.cycle(ON_REGIONS) if on_basins else colours(r.method for r in results.values())
    for (name, result), colour in zip(results.items(), inks, strict=False):
        if result.path is None or result.values is None:
            raise InputError(f"the run {name!r} has no path to draw; run it with record=True")
        ending = result.status, is_astray(result), why_unranked(result)
        tracks.append(Track(name, colour, result.path, result.values, *ending))
    return tracks
