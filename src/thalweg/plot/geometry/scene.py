"""What a picture shows: a window on a plane of the objective, with its minima and the paths."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.display import point_text, shortened
from thalweg.native.structs import Matrix, Vector
from thalweg.plot.geometry import framing, regions, surroundings
from thalweg.plot.geometry.plane import Plane
from thalweg.plot.geometry.shading import Shading, shading
from thalweg.plot.geometry.subject import point_of, task_of, view_of
from thalweg.plot.geometry.tracks import Track, read_results, read_tracks
from thalweg.plot.geometry.trails import Trail
from thalweg.plot.words import in_plain_text
from thalweg.solve.compare import Race
from thalweg.solve.methods import Limits
from thalweg.solve.multistart import scatter, solve_all
from thalweg.solve.ranking import is_astray
from thalweg.solve.result import Result
from thalweg.solve.starts.minima import Minimum, Runs
from thalweg.status import Status
from thalweg.verdict.endings import Ending

if TYPE_CHECKING:
    from thalweg.plot.geometry.feasible import Feasible

_MOST_FRAMED = 30  # minima
_MOST_TITLED = 2000  # operations; a longer formula would take long to print, only to be cut off
_AS_ZERO = 1e-7  # of the window: what a descent leaves of a coordinate that should be 0


class Scene:
    """`subject` is an objective, or runs that carry theirs. `runs` adds paths to either."""

    def __init__(
        self,
        subject: Any,
        runs: Any = None,
        *,
        window: Any = None,
        variables: Sequence[Any] | None = None,
        at: Any = None,
    ) -> None:
        self.search = next((given for given in (subject, runs) if isinstance(given, Runs)), None)
        if isinstance(subject, Result | Runs | Mapping | list | tuple):
            subject, runs = None, subject if runs is None else runs
        self.results = read_results(runs)
        self.tracks = read_tracks(self.results, on_basins=bool(self.search))
        self.race = None
        if len(self.results) > 1 and not self.search:
            self.race = runs if isinstance(runs, Race) else Race(self.results)
        ends = [self.search.best] if self.search else [*self.results.values()]
        self.task = task_of(subject, ends, at, window)
        self.sign = -1.0 if self.task.maximize else 1.0
        self.at = None if at is None else point_of(self.task, at)
        self.minima = self._find_minima()
        self.axes, self._ranges = view_of(self.task, variables, window)
        self.plane = Plane(self.task, self._best_point(), self.axes)
        self.names = [shortened(self.task.start.layout.name(j), 30) for j in self.axes]

    def title(self, longest: int = 64) -> str:
        formula, anchor, held = self.task.objective.formula, self.plane.anchor, self.plane.held
        short = formula and formula.with_gradient.point.size < _MOST_TITLED
        lines = [shortened(in_plain_text(formula), longest)] if formula and short else []
        if held:
            rounded = np.where(np.abs(anchor) < _AS_ZERO * np.ptp(self.window), 0, anchor)
            where = point_text(rounded[held], lambda j: self.task.start.layout.name(held[j]), 4)
            through = "the best point, " * (self.at is None)
            lines.append(shortened(f"slice through {through}{where}", longest + 8))
        return "\n".join(lines + ["no step of any path is inside this window"] * self.misses_paths)

    @property
    def misses_paths(self) -> bool:
        """Whether the window that was given leaves out every step."""
        if not (self._ranges and self.tracks):
            return False
        places = (track.points[:, self.axes] for track in self.tracks)
        return not any(framing.is_inside(path, self.window).any() for path in places)

    def best_value(self) -> float | None:
        """The value at the best minimum that the runs reached, more exact than any rule's."""
        polished = self._polished(self.minima[0].x) if self.minima else []
        return polished[0].fun if polished else None

    @functools.cached_property
    def window(self) -> Matrix:
        """As given, or else wide enough for the neighbouring wells, and up to the domain's edge."""
        if len(self._ranges) == len(self.axes):
            return np.array([self._ranges[j] for j in self.axes])
        window = surroundings.up_to_domain(
            self.plane, self._frame(self._wells_around[1]), self.focus
        )
        return np.array(
            [self._ranges.get(j, own) for j, own in zip(self.axes, window, strict=True)]
        )

    @functools.cached_property
    def focus(self) -> Matrix:
        """The window of the paths alone, with their start and the minima that they reached."""
        return self._frame(np.empty((0, len(self.axes))))

    def close_up(self, dwarfed: float = 3) -> Scene | None:
        """The scene of the paths alone, if the landscape is so many times as wide as they are."""
        if self._ranges or self.search or not self.tracks:
            return None
        if (framing.spans(self.window) < dwarfed * framing.spans(self.focus)).any():
            return None
        close = Scene(self.results, window=self.focus, variables=self.axes)
        close.known_minima = self.known_minima  # so that a local minimum is still marked as one
        return close

    @functools.cached_property
    def grid(self) -> list[Vector]:
        return self.plane.grid(self.window)

    @functools.cached_property
    def heights(self) -> Matrix:
        return self.plane.heights(self.grid)

    @functools.cached_property
    def shading(self) -> Shading:
        start = max((self.sign * track.values[0] for track in self.tracks), default=np.inf)
        return shading(self.sign * self.heights, start)

    @functools.cached_property
    def shades(self) -> Matrix:
        """From 0 on the best ground to 1 on the worst."""
        return np.clip(self.shading(self.sign * regions.extended(self.heights)), 0, 1)

    @functools.cached_property
    def limits(self) -> Matrix:
        """The window, with the range of heights as its second axis if there is one variable."""
        if not self.plane.is_line:
            return self.window
        low, high, depths = self.shading.low, self.shading.high, self.sign * self.heights
        peaks = depths[1:-1][(depths[1:-1] > depths[:-2]) & (depths[1:-1] > depths[2:])]
        if len(peaks):  # steep walls must not flatten the wells between them
            given = [] if self.at is None else self.plane.sample(self.at[None, self.axes].T)[0]
            starts = self.sign * np.array([*(track.values[0] for track in self.tracks), *given])
            top = max(low + 2 * (peaks.max() - low), low + 1.25 * (starts.max(initial=low) - low))
            high = top if low < top < high else high
        ends = self.sign * (low + (high - low) * np.array([-0.08, 1.05]))
        return np.array([self.window[0], np.sort(ends)])

    @property
    def is_to_scale(self) -> bool:
        """Whether a unit is as long on both axes, so that right angles look right."""
        return not self.plane.is_line and 0.6 < np.divide(*framing.spans(self.window)) < 2.1

    @property
    def aspect(self) -> float:
        return float(np.divide(*framing.spans(self.window))) if self.is_to_scale else framing.ASPECT

    def curve(self) -> Matrix:
        """The graph of a function of one variable, broken at its poles."""
        jumps = np.abs(np.diff(self.heights, prepend=np.nan)) > 0.8 * np.ptp(self.limits[1])
        return np.column_stack([self.grid[0], np.where(jumps, np.nan, self.heights)])

    def trail(self, track: Track) -> Trail:
        places = track.points[:, self.axes]
        places = np.column_stack([places, track.values]) if self.plane.is_line else places
        best = int(np.argmin(self.sign * track.values))
        return Trail.of(places, self.limits, best if track.astray else None)

    @functools.cached_property
    def feasible(self) -> Feasible | None:
        if not self.task.constraints:
            return None
        from thalweg.plot.geometry.feasible import Feasible

        return Feasible.of(self.task.constraints, self.plane, self.window)

    @functools.cached_property
    def infeasible(self) -> regions.Region | None:
        return self.feasible.region(self.limits) if self.feasible else None

    @functools.cached_property
    def outside(self) -> regions.Region | None:
        return regions.outside(self.plane, self.heights, self.limits)

    @functools.cached_property
    def known_minima(self) -> list[Minimum]:
        """Those that the runs reached, and any others in and around the window."""
        if self.search or not surroundings.has_wells(self.plane):
            return self.minima
        most = 150 if self.task.objective.formula else 25
        around = [] if len(self._ranges) == len(self.axes) else self._wells_around[0]
        return [
            *self.minima,
            *around,
            *surroundings.wells(self.plane, self.grid, self.heights, most),
        ]

    @functools.cached_property
    def _wells_around(self) -> tuple[list[Minimum], Matrix]:
        if self.tracks and not self.search and surroundings.has_wells(self.plane):
            return surroundings.wells_around(self.plane, self.focus)
        return [], np.empty((0, len(self.axes)))

    def _frame(self, wells: Matrix) -> Matrix:
        starts, minima = [track.points[0] for track in self.tracks], self.minima[:_MOST_FRAMED]
        if self.search:
            starts += [*framing.bulk(self.search.starts)]
        elif not starts:  # of a surface that may have minima without end, the nearest few
            starts = [self.task.start.x]
            minima = sorted(minima, key=lambda m: np.abs(m.x - starts[0]).max())[:4]
        landmarks = np.array([*starts, *(minimum.x for minimum in minima)])[:, self.axes]
        paths = [(track.points[:, self.axes], track.astray) for track in self.tracks]
        roomy = not (paths or self.search)
        window = framing.around(np.vstack([landmarks, wells]), paths, roomy=roomy)
        if not (box := self.task.start.box):
            return window
        return framing.up_to(np.transpose(box)[self.axes], window, np.inf if roomy else 0)

    def _find_minima(self) -> list[Minimum]:
        """Those that the runs reached or were heading for, the best first."""
        task = self.task
        if self.search:
            return self.search.minima
        if not self.results and task.objective.formula:
            starts = scatter(task, 40, keep_start=self.at is not None)
            return solve_all(task, starts, "auto", Limits(None, 300)).minima
        found = []
        for result in self.results.values():
            settled = result.success and result.ending is not Ending.GTOL_MET
            ahead = [] if settled or is_astray(result) else self._polished(result.flat)
            found += ahead or [Minimum(result.flat, result.fun, 1)] * result.success
        return sorted(found or self._polished(task.start.x), key=lambda m: self.sign * m.fun)

    def _polished(self, x: Vector) -> list[Minimum]:
        return (
            surroundings.minimum_below(self.task, x)
            if surroundings.descends_cheaply(self.task)
            else []
        )

    def _best_point(self) -> Vector:
        if self.at is not None:
            return self.at
        ends = [
            r for r in self.results.values() if r.status not in (Status.UNBOUNDED, Status.PLATEAU)
        ]
        if ends and not any(r.success for r in ends):
            return min(ends, key=lambda r: self.sign * r.fun).flat
        return self.minima[0].x if self.minima else self.task.start.x
