"""The objective from above, with paths or with its gradient field. One variable gives a curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.path import Path

from thalweg import checks
from thalweg.errors import InputError
from thalweg.plot import style
from thalweg.plot.axes import GROUND_MAP, axes_or_new, label, legend, literal
from thalweg.plot.geometry import framing, shading
from thalweg.plot.geometry.basins import Basins
from thalweg.plot.geometry.marks import ARROW, Arrows, Symbol, marks
from thalweg.plot.geometry.regions import Region
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.geometry.tracks import Track
from thalweg.solve.starts.minima import Runs

_DOT = 8  # times the paths' width: in so wide a landscape they are little more than a dot
_WHITE = {"ls": "", "mfc": "white", "mec": style.INK, "zorder": 5}
MARKERS: dict[Symbol, dict[str, Any]] = {
    Symbol.SQUARE: _WHITE | {"marker": "s", "ms": 7},
    Symbol.STAR: _WHITE | {"marker": "*", "ms": 13},
    Symbol.DIAMOND: _WHITE | {"marker": "D", "ms": 5},
    Symbol.CIRCLE: _WHITE | {"marker": "o", "ms": 7},
    Symbol.DOT: {"ls": "", "marker": ".", "ms": 2.5, "color": style.INK, "zorder": 2.6},
}
HEAD: dict[str, Any] = {"marker": "o", "ms": 6.5, "mec": "white", "zorder": 4}
CROSS: dict[str, Any] = HEAD | {"marker": "X", "ms": 10}  # where a run went astray


def contour(
    subject: Any,
    runs: Any = None,
    *,
    ax: Axes | None = None,
    window: Any = None,
    variables: Sequence[Any] | None = None,
    at: Any = None,
) -> Axes:
    """Contours with the runs' paths, their start and the minima.

    window: `{"x": (low, high)}` for either variable or both, or such a pair for each axis.
    variables: the two to draw when there are more; the rest are held at the best point, or `at`.
    """
    scene = Scene(subject, runs, window=window, variables=variables, at=at)
    draw_landscape(scene, ax := axes_or_new(ax))
    if close := scene.close_up(dwarfed=_DOT):
        _draw_inset(scene, close, ax)
    legend(ax)
    return ax  # type: ignore[no-any-return]


def field(
    subject: Any,
    runs: Any = None,
    *,
    ax: Axes | None = None,
    downhill: bool = False,
    window: Any = None,
    variables: Sequence[Any] | None = None,
    at: Any = None,
) -> Axes:
    """The gradient as arrows over the contours; `downhill` reverses them. Steeper is longer."""
    scene = Scene(subject, runs, window=window, variables=variables, at=at)
    arrows = Arrows.of(scene, downhill=checks.flag("downhill", downhill))
    draw_landscape(scene, ax := axes_or_new(ax))
    if len(arrows.places):
        look: dict[str, Any] = {"pivot": "mid", "width": 0.0032, "color": style.ARROWS}
        length: dict[str, Any] = {"scale": 1 / ARROW, "scale_units": "width"}
        ax.quiver(*arrows.places.T, *arrows.vectors.T, zorder=2.5, **look, **length)
    ax.plot([], [], ls="", marker=">", color=style.ARROWS, label=arrows.name, gid="entry")
    legend(ax)
    return ax  # type: ignore[no-any-return]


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

    Given what `multistart` returned, each place takes the colour of its nearest start or
    minimum. Given an objective, `method` (by default "auto") is run from a fine grid.
    """
    scene = Scene(subject, runs, window=window, variables=variables)
    if scene.search and method is not None:
        raise InputError("these runs are already made; pass the objective to try another method")
    found = Basins.searched(scene) or Basins.solved(scene, method or "auto")
    draw_landscape(scene, ax := axes_or_new(ax), found)
    legend(ax)
    return ax  # type: ignore[no-any-return]


def draw_landscape(
    scene: Scene, ax: Axes, basins: Basins | None = None
) -> list[tuple[Line2D, Line2D]]:
    """The whole picture but its legend. Return each run's path, and the marker at its end."""
    if basins:
        _draw_basins(scene, ax, basins)
    if scene.plane.is_line:
        ax.plot(*scene.curve().T, color=style.LINES, lw=2.2)
    else:
        _draw_contours(scene, ax, filled=not basins)
    if scene.infeasible:
        _draw_constraints(ax, scene.infeasible)
    if scene.outside:
        _draw_outside(ax, scene.outside)
    title = "\n".join(filter(None, [scene.title(), basins.note if basins else None]))
    label(ax, title, *[*scene.names, "f"][:2])
    ax.set(xlim=scene.limits[0], ylim=scene.limits[1])
    ax.set_aspect("equal" if scene.is_to_scale else "auto")
    ax.locator_params(axis="x", nbins=7)
    runs = [_draw_track(scene, ax, track) for track in scene.tracks]
    for mark in marks(scene, basins.minima if basins else None):
        ax.plot(*mark.places.T, label=mark.name, gid="entry", **MARKERS[mark.symbol])
    return runs


def draw_close_up(close: Scene, ax: Axes, wide: Axes) -> list[tuple[Line2D, Line2D]]:
    """The paths at a larger scale, and a frame about that part of the wide picture."""
    (left, bottom), (width, height) = close.limits[:, 0], framing.spans(close.limits)
    wide.add_patch(Rectangle((left, bottom), width, height, fill=False, ls="--", lw=0.8, zorder=6))
    runs = draw_landscape(close, ax)
    ax.set_title("Close-up", fontsize=11, pad=9)
    return runs


def _draw_inset(scene: Scene, close: Scene, ax: Axes) -> None:
    """The close-up, in the corner farthest from what it shows."""
    x, y = np.where(framing.shares(close.limits.mean(axis=1), scene.limits) < 0.5, 0.63, 0.01)
    draw_close_up(close, inset := ax.inset_axes((x, y, 0.36, 0.36), zorder=7), ax)
    inset.set(title="", xlabel="", ylabel="", xticks=[], yticks=[])
    for bar in inset.child_axes:
        bar.set_visible(False)


def _draw_contours(scene: Scene, ax: Axes, *, filled: bool) -> None:
    shades = np.ma.masked_invalid(scene.shades)
    if filled and shades.count():
        bands = ax.contourf(*scene.grid, shades, shading.LEVELS, cmap=GROUND_MAP)
        bar = ax.figure.colorbar(bands, cax=ax.inset_axes((1.02, 0, 0.03, 1)))
        shades_at, words = shading.ticks(scene.shading, scene.sign)
        bar.set_ticks(shades_at, labels=words, fontsize=8)
        bar.ax.set_ylim(*(0, 1)[:: int(scene.sign)])
    if shades.count() and shades.max() > shades.min():
        levels = shading.LEVELS[1:-1]
        ax.contour(*scene.grid, shades, levels, colors=style.LINES, linewidths=0.45, alpha=0.7)


def _draw_basins(scene: Scene, ax: Axes, basins: Basins) -> None:
    look: dict[str, Any] = {"interpolation": "nearest", "alpha": style.REGION_OPACITY, "zorder": 0}
    left, right, bottom, top = scene.limits.flat
    ax.imshow(basins.image(), origin="lower", extent=(left, right, bottom, top), **look)
    for words, colour in basins.keys:
        ax.plot([], [], "s", ms=9, mfc=colour, mec=style.LINES, mew=0.5, label=words, gid="entry")


def _draw_constraints(ax: Axes, region: Region) -> None:
    colour, opacity = style.FORBIDDEN, style.FORBIDDEN_OPACITY
    ax.add_collection(_filled(region, facecolors=colour, alpha=opacity, zorder=2))
    ax.add_collection(LineCollection(region.edges, colors=colour, lw=1.6, zorder=2.2))
    if region.edges:
        ax.plot([], [], color=colour, lw=1.6, label="constraint", gid="entry")
    if region.rings:
        ax.plot([], [], "s", ms=9, color=colour, alpha=opacity, label=region.name, gid="entry")


def _draw_outside(ax: Axes, region: Region) -> None:
    look: dict[str, Any] = {"facecolor": style.BLANK, "edgecolor": style.HATCH, "hatch": "///"}
    ax.add_collection(_filled(region, zorder=2.3, **look))
    ax.add_collection(LineCollection(region.edges, colors=style.INK, lw=1.1, zorder=2.4))
    ax.add_artist(Rectangle((0, 0), 0, 0, label=region.name, gid="entry", in_layout=False, **look))


def _filled(region: Region, **look: Any) -> PathCollection:
    rings = [Path(ring, closed=True) for ring in region.rings]
    return PathCollection([Path.make_compound_path(*rings)], linewidths=0, **look)


def _draw_track(scene: Scene, ax: Axes, track: Track) -> tuple[Line2D, Line2D]:
    places = scene.trail(track).places
    dots = "o" if track.dotted or scene.plane.is_line else ""
    look: dict[str, Any] = {"color": track.colour, "lw": 1.3, "marker": dots, "ms": 2.8}
    (path,) = ax.plot(*places.T, label=literal(track.label), gid="entry", zorder=3, **look)
    (head,) = ax.plot(*places[-1], color=track.colour, **(CROSS if track.astray else HEAD))
    head.set(clip_on=not framing.is_inside(places[-1], scene.limits), in_layout=False)
    return path, head
