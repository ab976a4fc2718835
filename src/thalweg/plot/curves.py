"""How fast each run gets there."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from thalweg.errors import InputError
from thalweg.plot.axes import axes_or_new, label, legend, literal
from thalweg.plot.geometry.gaps import LONG, Gaps, gaps, gaps_in
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.geometry.tracks import Track, read_results, read_tracks


def convergence(runs: Any, *, ax: Axes | None = None) -> Axes:
    """Each run's distance from the best value found, step by step, on a logarithmic scale."""
    results = read_results(runs)
    if not results:
        raise InputError("convergence draws what compare returned, or minimize with record=True")
    task = next(iter(results.values())).task
    tracks = read_tracks(results)
    found = gaps_in(Scene(results)) if task else gaps(tracks, 1.0)
    draw_convergence(tracks, found, ax := axes_or_new(ax))
    legend(ax)
    return ax  # type: ignore[no-any-return]


def draw_convergence(tracks: Sequence[Track], found: Gaps, ax: Axes) -> None:
    # Matplotlib's own formatter loads its slow TeX parser.
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    ax.set_yscale("log" if found.logarithmic else "linear")
    ax.yaxis.set_major_formatter(plain)
    ax.yaxis.set_minor_locator(NullLocator())
    if max(len(track.values) for track in tracks) > LONG:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter(plain)
    else:
        ax.locator_params(axis="x", integer=True)
    for track, (steps, gap) in zip(tracks, found.curves, strict=True):
        style = {"color": track.colour, "lw": 1.3, "marker": "o", "ms": 4, "markevery": [-1]}
        ax.plot(steps, gap, label=literal(track.label), gid="entry", **style)  # type: ignore[arg-type]
    ax.set_ylim(found.limits)
    ax.grid(alpha=0.25)
    label(ax, "Convergence", "step", found.words)
