"""Data beside what was fitted to them, and the residuals."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from thalweg.display import shortened
from thalweg.fit.curves.results.groups import GroupFits
from thalweg.fit.result import Fit, with_error
from thalweg.plot.axes import axes_or_new, label, legend, literal
from thalweg.plot.style import COLOURS, LINES
from thalweg.plot.views import View, scale_of, views_of

_FIT = COLOURS["nesterov"]
_VALUES = 8  # parameters


def fit(result: Any, *, ax: Axes | None = None, xscale: str = "auto", yscale: str = "auto") -> Axes:
    """The data, the fit and its values, with a curve's 95% band where it has one input.

    A scale is "linear", "log", or "auto": logarithmic for values spread evenly over decades.
    """
    views = views_of(result)
    across = scale_of("xscale", xscale, np.concatenate([v.x for v in views.values()]))
    up = scale_of("yscale", yscale, np.concatenate([v.observed for v in views.values()]))
    ax = axes_or_new(ax)
    ax.set_xscale(**across)
    ax.set_yscale(**up)
    for (name, view), colour in zip(views.items(), COLOURS.values(), strict=False):
        if view.sigma is not None and len(view.x) <= 200:
            ax.errorbar(view.x, view.observed, view.sigma, ls="", color=colour, lw=0.7, alpha=0.5)
        entry = None if name else "entry"
        ax.plot(view.x, view.observed, **_dots(view, colour), label="data", gid=entry)
    _keep_near_the_data(ax)
    for (name, view), colour in zip(views.items(), COLOURS.values(), strict=False):
        ink, entry = (colour, None) if name else (_FIT, "entry")
        ax.plot(*view.line, color=ink, lw=1.8, label=literal(name or "fit"), gid="entry")
        if view.band is not None and np.isfinite(view.band).any():
            shade: dict[str, Any] = {"color": ink, "alpha": 0.2, "lw": 0, "gid": entry}
            ax.fill_between(view.line[0], *view.band, **shade, label="95% confidence")
    title, x, y, _ = next(iter(views.values())).words
    if not isinstance(result, GroupFits):
        _write_values(ax, result)
    elif len(result) > len(views):
        title += f"\nthe first {len(views)} of {len(result):,} groups"
    label(ax, title, x, y)
    legend(ax)
    return ax  # type: ignore[no-any-return]


def residuals(result: Any, *, ax: Axes | None = None, xscale: str = "auto") -> Axes:
    """What the fit leaves unexplained. Any pattern here is a fault of the model."""
    views = views_of(result).values()
    across = scale_of("xscale", xscale, np.concatenate([view.x for view in views]))
    ax = axes_or_new(ax)
    ax.set_xscale(**across)
    for view, colour in zip(views, COLOURS.values(), strict=False):
        ax.plot(view.x, view.residuals, **_dots(view, colour))
        label(ax, "Residuals", view.words[1], view.words[3])
    ax.axhline(0, color=LINES, lw=1)
    return ax  # type: ignore[no-any-return]


def qq(result: Any, *, ax: Axes | None = None) -> Axes:
    """The sorted residuals against a normal's. Normal noise lies on the line of the quartiles."""
    views, normal = views_of(result).values(), NormalDist().inv_cdf
    ax = axes_or_new(ax)
    for view, colour in zip(views, COLOURS.values(), strict=False):
        count = len(left := np.sort(view.residuals))
        ax.plot([normal((k + 0.5) / count) for k in range(count)], left, **_dots(view, colour))
        low, high = np.quantile(left, [0.25, 0.75])
        ends = np.array([-1, 1]) * normal(1 - 0.5 / count)
        ax.plot(ends, (low + high + (high - low) * ends / normal(0.75)) / 2, color=LINES, lw=1)
        label(ax, "Normal Q-Q", "normal quantile", view.words[3])
    return ax  # type: ignore[no-any-return]


def _dots(view: View, colour: str) -> dict[str, Any]:
    alpha = float(np.clip(8 / np.sqrt(len(view.x) + 1), 0.2, 0.85))
    return {"ls": "", "marker": "o", "ms": 3.5, "color": colour, "alpha": alpha}


def _keep_near_the_data(ax: Axes) -> None:
    """A wide band, or a curve's excursion between two rows, must not squeeze the rows."""
    ax.margins(y=0.12)
    ax.set_ylim(ax.get_ylim())


def _write_values(ax: Axes, result: Fit) -> None:
    """As a second legend, since that finds the corner where it covers least."""
    lines = [
        f"{shortened(name, 24)} = {with_error(value, result.stderr[name])}"
        for name, value in list(result.params.items())[:_VALUES]
    ]
    more = len(result.params) - _VALUES
    lines += [f"and {more:,} more"] * (more > 0) + [str(result.status)] * (not result.success)
    look: dict[str, Any] = {
        "handlelength": 0,
        "handletextpad": 0,
        "fontsize": 8.5,
        "edgecolor": "none",
    }
    blanks = [Line2D([], [], ls="")] * len(lines)
    ax.add_artist(Legend(ax, blanks, [f" {literal(line)}" for line in lines], loc="best", **look))
