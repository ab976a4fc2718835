"""Data beside what was fitted to them, and the residuals."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from thalweg.display import shortened
from thalweg.fit.curves.results.groups import GroupFits
from thalweg.fit.digits import with_error
from thalweg.fit.result import Fit
from thalweg.plot.axes import axes_or_new, label, legend, literal
from thalweg.plot.style import COLOURS, LINES
from thalweg.plot.views import FITTED, View, scale_of, views_of

_FIT = COLOURS["nesterov"]
_VALUES = 8  # parameters
_OUTLYING, _SQUEEZED = 10, 3  # times the median residual; and times the other rows' range


def fit(result: Any, *, ax: Axes | None = None, xscale: str = "auto", yscale: str = "auto") -> Axes:
    """The data, the fit and its values, with a curve's 95% band where it has one input.

    A scale is "linear", "log", or "auto": logarithmic for values spread evenly over decades.
    """
    views = views_of(result)
    across = scale_of("xscale", xscale, np.concatenate([v.x for v in views.values()]))
    up = scale_of("yscale", yscale, np.concatenate([v.observed for v in views.values()]))
    title, x, y, _ = next(iter(views.values())).words
    if x == FITTED and xscale == "auto":  # so that equality is a straight line
        across = up
    ax = _scaled(axes_or_new(ax), across)
    ax.set_yscale(**up)
    for (name, view), colour in zip(views.items(), COLOURS.values(), strict=False):
        if view.sigma is not None and len(view.x) <= 200:
            ax.errorbar(view.x, view.observed, view.sigma, ls="", color=colour, lw=0.7, alpha=0.5)
        entry = None if name else "entry"
        ax.plot(view.x, view.observed, **_dots(view, colour), label="data", gid=entry)
    beyond = _keep_near_the_data(ax, list(views.values()))
    title += (
        f"\n{beyond:,} outlying {'row is' if beyond == 1 else 'rows are'} marked at the edge"
        * bool(beyond)
    )
    for (name, view), colour in zip(views.items(), COLOURS.values(), strict=False):
        ink, entry = (colour, None) if name else (_FIT, "entry")
        ax.plot(*view.line, color=ink, lw=1.8, label=literal(name or "fit"), gid="entry")
        if view.band is not None and np.isfinite(view.band).any():
            shade: dict[str, Any] = {"color": ink, "alpha": 0.2, "lw": 0, "gid": entry}
            ax.fill_between(view.line[0], *view.band, **shade, label="95% confidence")
    grouped = isinstance(result, GroupFits)
    if not grouped or result.shared:
        _write_values(ax, result.overall if grouped else result)
    if grouped and len(result) > len(views):
        title += f"\nthe first {len(views)} of {len(result):,} groups"
    label(ax, title, x, y)
    legend(ax)
    return ax


def residuals(result: Any, *, ax: Axes | None = None, xscale: str = "auto") -> Axes:
    """What the fit leaves unexplained. Any pattern here is a fault of the model."""
    views = views_of(result).values()
    across = scale_of("xscale", xscale, np.concatenate([view.x for view in views]))
    ax = _scaled(axes_or_new(ax), across)
    for view, colour in zip(views, COLOURS.values(), strict=False):
        ax.plot(view.x, view.residuals, **_dots(view, colour))
        label(ax, "Residuals", view.words.x, view.words.residuals)
    ax.axhline(0, color=LINES, lw=1)
    return ax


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
        label(ax, "Normal Q-Q", "normal quantile", view.words.residuals)
    return ax  # type: ignore[no-any-return]


def _dots(view: View, colour: str) -> dict[str, Any]:
    alpha = float(np.clip(8 / np.sqrt(len(view.x) + 1), 0.2, 0.85))
    return {"ls": "", "marker": "o", "ms": 3.5, "color": colour, "alpha": alpha}


def _scaled(ax: Axes, across: dict[str, Any]) -> Axes:
    """A narrow range far from zero gets few ticks, each written out."""
    ax.set_xscale(**across)
    if across["value"] == "linear":
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.locator_params(axis="x", nbins=6)
    return ax


def _keep_near_the_data(ax: Axes, views: list[View]) -> int:
    """A wide band, a curve's excursion or a far outlier must not squeeze the rows.

    Return how many rows are left outside.
    """
    ax.margins(y=0.12)
    ax.set_ylim(ax.get_ylim())
    if not views[0].resistant or ax.get_yscale() != "linear":
        return 0
    x, y, left = (
        np.concatenate([getattr(v, n) for v in views]) for n in ("x", "observed", "residuals")
    )
    usual = y[np.abs(left) <= _OUTLYING * np.median(np.abs(left))]
    if np.ptp(y) <= _SQUEEZED * np.ptp(usual) or not np.ptp(usual):
        return 0
    ax.set_ylim(low := usual.min() - np.ptp(usual) / 4, high := usual.max() + np.ptp(usual) / 4)
    for outside, edge, marker in ((y < low, low, "v"), (y > high, high, "^")):
        ax.plot(x[outside], [edge] * outside.sum(), marker, color=LINES, ms=5, clip_on=False)
    return int(np.count_nonzero((y < low) | (y > high)))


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
