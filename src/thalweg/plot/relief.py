"""The objective as a surface in three dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from thalweg.errors import InputError
from thalweg.native.structs import Matrix
from thalweg.plot.axes import axes_or_new, label, legend, literal
from thalweg.plot.geometry.basins import Basins
from thalweg.plot.geometry.relief import ELEVATION, HEIGHT, Relief
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.landscape import CROSS, HEAD, MARKERS, draw_landscape
from thalweg.plot.style import FORBIDDEN, LINES

_MESH = 4  # a line is drawn along every so many rows of cells


def surface(
    subject: Any,
    runs: Any = None,
    *,
    ax: Axes | None = None,
    window: Any = None,
    variables: Sequence[Any] | None = None,
    at: Any = None,
) -> Axes:
    """The surface with the runs' paths on it. `ax` must have `projection="3d"`."""
    scene = Scene(subject, runs, window=window, variables=variables, at=at)
    if scene.plane.is_line:
        if ax is not None and ax.name == "3d":
            raise InputError("one variable gives a curve; pass plain axes, not 3d ones")
        draw_landscape(scene, ax := axes_or_new(ax))
    elif ax is None or ax.name == "3d":
        _draw(Relief(scene, Basins.searched(scene)), ax := axes_or_new(ax, projection="3d"))
    else:
        raise InputError('a surface needs 3d axes: figure.add_subplot(projection="3d")')
    legend(ax)
    return ax  # type: ignore[no-any-return]


def _draw(relief: Relief, ax: Any) -> None:
    scene = relief.scene
    ax.computed_zorder = False  # paths stay on top, even behind a ridge
    _draw_ground(ax, *relief.mesh())
    for edge in relief.edges():
        ax.plot(*edge.T, color=FORBIDDEN, lw=1.3, zorder=2.5)
    for track, trail in zip(scene.tracks, relief.trails, strict=True):
        name = literal(track.label)
        ax.plot(*trail.places.T, color=track.colour, lw=1.4, zorder=3, label=name, gid="entry")
        ax.plot(*trail.places[-1:].T, color=track.colour, **(CROSS if track.astray else HEAD))
    for mark in relief.marks:
        ax.plot(*mark.places.T, label=mark.name, gid="entry", **MARKERS[mark.symbol])
    ax.set_zticks(*relief.ticks())
    ax.set(xlim=scene.window[0], ylim=scene.window[1], zlim=(0, 1))
    ax.set_zlabel("f", labelpad=16)
    ax.tick_params(axis="z", pad=9, labelsize=8)
    ax.set_box_aspect((scene.aspect, 1, HEIGHT), zoom=0.95)
    ax.locator_params(axis="x", nbins=5)
    ax.locator_params(axis="y", nbins=5)
    ax.view_init(elev=ELEVATION, azim=relief.azimuth())
    label(ax, scene.title(), *scene.names)


def _draw_ground(ax: Any, nodes: Matrix, colours: Matrix) -> None:
    corners = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=2)
    whole = np.isfinite(corners).all(axis=(2, 3))
    if whole.any():
        faces = colours[:-1, :-1][whole]
        ground = Poly3DCollection(corners[whole], facecolors=faces, edgecolors=faces, lw=0.3)
        ax.add_collection3d(ground)
        mesh = [*nodes[::_MESH], *nodes.swapaxes(0, 1)[::_MESH]]
        ax.add_collection3d(Line3DCollection(mesh, colors=LINES, lw=0.3, alpha=0.5, zorder=2))
