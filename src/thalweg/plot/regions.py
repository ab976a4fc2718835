"""Basins of attraction: which minimum each start leads to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from thalweg.display import figure
from thalweg.errors import InputError
from thalweg.plot.axes import axes_or_new, legend
from thalweg.plot.landscape import draw_ground, draw_marks
from thalweg.plot.scene import Scene
from thalweg.plot.style import BLANK, REGIONS
from thalweg.solve.methods import Limits
from thalweg.solve.multistart import solve_all
from thalweg.solve.runs import Runs

_STEPS = 5_000


def basins(
    subject: Any,
    runs: Runs | None = None,
    *,
    ax: Axes | None = None,
    method: Any = None,
    window: Any = None,
    variables: Sequence[Any] | None = None,
) -> Axes:
    """Colour each start by the minimum that it reached. Starts that reached none are blank.

    Given what `multistart` returned, each place takes the colour of its nearest start. Given an
    objective, `method` (by default "auto") is run from a fine grid.
    """
    scene = Scene(subject, runs, window=window, variables=variables)
    if scene.runs and method is not None:
        raise InputError("these runs are already made; pass the objective to try another method")
    flat = len(scene.axes) == 1
    side = 400 if flat else 140 if scene.task.objective.formula else 30
    if scene.runs:
        from scipy.spatial import KDTree

        runs, span = scene.runs, np.diff(scene.window, axis=1)[:, 0]
        places = scene.points(np.meshgrid(*scene.grid(side := 400)))[:, scene.axes]
        basin = runs.basin[KDTree(runs.starts[:, scene.axes] / span).query(places / span)[1]]
    else:
        starts = scene.points(np.meshgrid(*scene.grid(side)))
        runs = solve_all(scene.task, starts, method or "auto", Limits(None, _STEPS))
        basin = runs.basin
        scene.minima = np.array([minimum.x for minimum in runs.minima[:30]]).reshape(
            -1, starts.shape[1]
        )
    limits = draw_ground(scene, ax := axes_or_new(ax), filled=False)
    palette = np.array([to_rgb(colour) for colour in (*REGIONS, BLANK)])
    # Colours go by place, so that a minimum has the same one under every method.
    shade = (
        np.argsort(np.lexsort(np.round([m.x for m in runs.minima], 3).T)) % len(REGIONS)
        if runs.minima
        else basin[:0]
    )
    image = palette[np.append(shade, -1)[basin]].reshape(-1, side, 3)
    options = {"origin": "lower", "interpolation": "nearest", "alpha": 0.75, "zorder": 0}
    ax.imshow(image, extent=tuple(limits.ravel()), aspect=ax.get_aspect(), **options)
    named = runs.minima if len(runs.minima) <= len(REGIONS) else []  # else colours repeat
    deepest = np.nanmax(np.abs(scene.heights), initial=0)
    for minimum, colour in zip(named, palette[shade], strict=False):
        at = ", ".join(figure(round(c, 9), 3) for c in minimum.x[scene.axes])
        value = figure(minimum.fun * (abs(minimum.fun) > 1e-12 * deepest), 3)
        ax.plot(
            [], [], ls="", marker="s", ms=9, color=colour, label=f"f({at}) = {value}", gid="entry"
        )
    draw_marks(scene, ax)
    legend(ax)
    return ax  # type: ignore[no-any-return]
