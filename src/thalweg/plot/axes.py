"""What all Matplotlib pictures share: their axes, labels and legend."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from thalweg.display import printable
from thalweg.plot.style import GROUND

GROUND_MAP = LinearSegmentedColormap.from_list("ground", GROUND)


def axes_or_new(ax: Axes | None, **options: Any) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(8, 6.4), dpi=110, layout="compressed").add_subplot(**options)


def literal(text: str) -> str:
    """Users' text, which Matplotlib must not read as mathematics between dollar signs."""
    return "\n".join(map(printable, text.split("\n"))).replace("$", r"\$")


def label(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(
        literal(title), fontsize=11 if max(map(len, title.split("\n"))) < 50 else 9.5, pad=9
    )
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y))


def entries(ax: Axes) -> tuple[list[Any], list[str]]:
    """What an Axes has for a legend. Matplotlib's own search drops labels that begin with `_`."""
    named = [artist for artist in ax.get_children() if artist.get_gid() == "entry"]
    return named, [str(artist.get_label()) for artist in named]


def legend(ax: Axes) -> None:
    """Below the axes, where it can cover no path."""
    handles, labels = entries(ax)
    if handles:
        columns = _columns(labels, room=72)
        options = {"frameon": False, "fontsize": 9, "columnspacing": 1.4, "borderaxespad": 4.2}
        ax.legend(
            handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, **options
        )


def figure_legend(figure: Figure, ax: Axes) -> None:
    """The legend of one Axes, below the whole figure."""
    handles, labels = entries(ax)
    if handles:
        columns = _columns(labels, room=10.5 * figure.get_figwidth())
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def fix_layout(figure: Figure) -> None:
    """Find the margins while each Axes fills its cell. Matplotlib counts on the space that equal
    scales leave over, then takes that space away, and so cuts off titles.
    """
    aspects = {ax: ax.get_aspect() for ax in figure.axes}
    for ax in aspects:
        ax.set_aspect("auto")
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    for ax, aspect in aspects.items():
        ax.set_aspect(aspect)


def _columns(labels: list[str], room: float) -> int:
    """The fewest rows whose columns fit in so many characters."""
    for rows in range(1, len(labels)):
        columns = np.array_split([len(text) + 6 for text in labels], math.ceil(len(labels) / rows))
        if sum(map(max, columns)) <= room:
            return len(columns)
    return 1
