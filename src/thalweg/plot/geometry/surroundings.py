"""Looks around a window, for other minima and for the edge of the domain."""

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.plot.geometry import framing
from thalweg.plot.geometry.plane import Plane, neighbours
from thalweg.problem.points import Derivatives
from thalweg.problem.task import Task
from thalweg.solve.driver.runner import Runner
from thalweg.solve.messages import status_of
from thalweg.solve.methods import Limits, read_method
from thalweg.solve.multistart import solve_all
from thalweg.solve.starts.minima import Minimum
from thalweg.status import Status
from thalweg.verdict.endings import Ending

_WIDE, _WIDEST = 16, 1000  # times the paths' own window: how far to look
_RING = 1.8  # times the nearest well's distance: a lattice's diagonal, but not its second row
_DEEPEST = 3.2  # the same, for the deepest well
_OWN, _FARTHEST = 0.003, 0.4  # of the region looked at: the distances of a neighbouring well
_IN_THE_PLANE = 1e-4  # of the window: a minimum farther from the slice is not one of its wells
_MOST_VARIABLES = 20  # beyond these a descent is too dear to make one for each pit
_STEPS = Limits(None, 1000)


def minimum_below(task: Task, x: Vector, *, isolated: bool = False) -> list[Minimum]:
    """The minimum that descent reaches from a point, if there is one."""
    if task.constraints:
        return solve_all(task, x[None], "auto", _STEPS).minima
    try:
        with Runner(task.starting_at(x), read_method("auto", len(x)), _STEPS) as runner:
            run = runner.go()
    except ValueError, ArithmeticError:  # as math.log's, outside the domain
        return []
    if isinstance(runner.error, KeyboardInterrupt):
        raise runner.error
    found = run.ending == Ending.MINIMUM if isolated else status_of(run.ending) is Status.CONVERGED
    return [Minimum(run.here.x.copy(), -run.here.f if task.maximize else run.here.f, 1)] * found


def descends_cheaply(task: Task) -> bool:
    """Whether a picture may add descents of its own to the runs that it was given."""
    exact = task.objective.derivatives is not Derivatives.DIFFERENCES
    small = len(task.start.x) <= _MOST_VARIABLES
    return bool(task.objective.formula) or (exact and small and not task.constraints)


def has_wells(plane: Plane) -> bool:
    """Whether a grid's pits lead to minima. Under constraints the minima lie elsewhere."""
    few = len(plane.anchor) <= _MOST_VARIABLES
    return few and descends_cheaply(plane.task) and not plane.task.constraints


def wells(plane: Plane, grid: list[Vector], heights: Matrix, most: int) -> list[Minimum]:
    """The minima in the plane below a grid's pits: the lowest pit, and those nearest the anchor."""
    task, window = plane.task, np.array([axis[[0, -1]] for axis in grid])
    depths = -heights if task.maximize else heights
    around = neighbours(depths)
    pits = np.isfinite(depths) & ~(around < depths).any(axis=0) & (around > depths).any(axis=0)
    places = np.column_stack([c[pits] for c in np.meshgrid(*grid)])
    distances = np.abs((places - plane.anchor[plane.axes]) / framing.spans(window)).max(axis=1)
    chosen = np.union1d(np.argsort(distances)[:most], np.argsort(depths[pits])[:1])
    close = _IN_THE_PLANE * framing.spans(window).max()
    return [
        well
        for x in plane.points(places[chosen].T)
        for well in minimum_below(task, x, isolated=True)
        if (np.abs(well.x - plane.anchor)[plane.held] <= close).all()
    ]


def wells_around(plane: Plane, focus: Matrix) -> tuple[list[Minimum], Matrix]:
    """The wells around the paths' window, and the places of those that belong in their picture.

    A start close to its minimum makes that window tiny, so the second look is at the scale of x.
    """
    size = max(np.abs(plane.anchor[plane.axes]).max(), 1)
    farther = min(4 * size / framing.spans(focus)[-1], _WIDEST)
    for factor in (_WIDE, *[farther] * int(farther > _WIDE)):
        region = framing.enlarged(focus, factor)
        grid = plane.grid(region, None if plane.task.objective.formula else 61)
        found = wells(plane, grid, plane.heights(grid), 24)
        if len(places := _neighbouring(plane, found, region)) > 1:
            break
    return found, places


def _neighbouring(plane: Plane, found: list[Minimum], region: Matrix) -> Matrix:
    """The anchor's well, the ring next to it, and the deepest if that is not much farther."""
    sign = -1 if plane.task.maximize else 1
    found = sorted(found, key=lambda well: sign * well.fun)
    places = np.reshape([well.x[plane.axes] for well in found], (-1, len(plane.axes)))
    units = framing.spans(region) / [framing.ASPECT, 1][-len(region) :]
    distances = np.linalg.norm((places - plane.anchor[plane.axes]) / units, axis=1)
    nearest = distances.min(where=distances > _OWN, initial=np.inf)
    reach = np.where(np.arange(len(found)) == 0, _DEEPEST, _RING) * nearest
    return np.asarray(places[distances <= np.minimum(reach, _FARTHEST)])


def up_to_domain(plane: Plane, window: Matrix, focus: Matrix) -> Matrix:
    """The window, with the whole of a bounded domain or a nearby edge, and little beyond."""
    walls = _walls(plane, framing.enlarged(focus, _WIDE))
    if np.isinf(walls).all():
        return window
    window = framing.up_to(walls, window, np.inf if np.isfinite(walls).all() else 0.5)
    return framing.up_to(_walls(plane, framing.enlarged(window, 1.2)), window, 0)  # more exactly


def _walls(plane: Plane, region: Matrix) -> Matrix:
    """A box about the part of a region where f has values. Where that goes on, a side is infinite.

    The grid closes in on the box twice, since the domain may be a speck in the region.
    """
    walls = np.tile([-np.inf, np.inf], (len(region), 1))
    count = None if plane.task.objective.formula else 41
    for _ in range(3):
        lines = zip(plane.grid(region, count), plane.anchor[plane.axes], region, strict=True)
        grid = [np.union1d(axis, np.clip(anchor, *ends)) for axis, anchor, ends in lines]
        known = np.nonzero(np.isfinite(plane.heights(grid)).T)
        if not len(known[0]):
            break
        for wall, axis, cells in zip(walls, grid, known, strict=True):
            wall[:] = np.r_[-np.inf, axis, np.inf][[cells.min(), cells.max() + 2]]
        if np.isinf(walls).all():
            break
        # With room to spare, as a coarse grid misses the tips of a domain's corners.
        closer = framing.enlarged(framing.up_to(walls, region, 0), 2)
        region = np.clip(closer, region[:, :1], region[:, 1:])
    if box := plane.task.start.box:  # a variable that its bounds fix keeps the room around it
        walls[(box[0] == box[1])[plane.axes]] = -np.inf, np.inf
    return walls
