"""Draws the pictures of docs/gallery.md into the folder given."""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import thalweg as tw

FIXED = {"gtol": 0}  # take every step, with no verdict


def zigzag(left, right):
    race = tw.compare("x^2 + 10y^2", [10, 1], ["steepest", "cg"], gtol=1e-3)
    tw.plot.contour(race, ax=left)
    tw.plot.convergence(race, ax=right)


def plateau(left, right):
    race = tw.compare("-exp(-x^2)", [2.5], [tw.GD(lr=0.1), tw.Momentum(lr=0.1)], maxiter=400)
    tw.plot.contour(race, ax=left)
    tw.plot.convergence(race, ax=right)


def overshoot(left, right):
    race = tw.compare(
        "x^2 + 4y^2", [-4, 2], [tw.Momentum(lr=0.03), tw.Nesterov(lr=0.03)], gtol=1e-3
    )
    tw.plot.contour(race, ax=left)
    tw.plot.convergence(race, ax=right)


def stall(left, right):
    rules = [tw.RMSProp(lr=0.03), tw.Adagrad(lr=0.03)]
    race = tw.compare("(x - 4)^2 + 2(y - 2)^2", [0, 0], rules, maxiter=250, **FIXED)
    tw.plot.contour(race, ax=left)
    tw.plot.convergence(race, ax=right)


def saddle(left, right):
    race = tw.compare("x^2 - y^2 + y^4/2", [1.5, 0], [tw.GD(lr=0.1), "auto"])
    window = [(-1.8, 1.8), (-1.35, 1.35)]
    tw.plot.field(race, ax=left, downhill=True, window=window)
    tw.plot.surface(race, ax=right, window=window)


def basins(left, right):
    himmelblau, window = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2", [(-6, 6), (-4.5, 4.5)]
    for ax, rule in ((left, tw.GD(lr=0.002)), (right, tw.Momentum(lr=0.002))):
        tw.plot.basins(himmelblau, method=rule, window=window, ax=ax)
        ax.set_title(type(rule).__name__)


def wells(left, right):
    rules = [tw.GD(lr=0.001), tw.Momentum(lr=0.001)]
    rastrigin = "20 + x^2 + y^2 - 10cos(2pi*x) - 10cos(2pi*y)"
    tw.plot.contour(tw.compare(rastrigin, [2.15, 1.9], rules), ax=left)
    entropy = "x ln(x) + y ln(y) + (1 - x - y) ln(1 - x - y)"
    tw.plot.contour(tw.compare(entropy, [0.8, 0.05], [tw.GD(lr=0.02)]), ax=right)


def race(left, right):
    runs = tw.compare("(1 - x)^2 + 100(y - x^2)^2", [-1.2, 1])
    tw.plot.contour(runs, ax=left)
    tw.plot.convergence(runs, ax=right).get_legend().remove()


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for draw in (race, zigzag, plateau, overshoot, stall, saddle, basins, wells):
        figure = Figure(figsize=(11, 5), dpi=90, layout="constrained")
        left = figure.add_subplot(121)
        draw(left, figure.add_subplot(122, projection="3d" if draw is saddle else None))
        figure.savefig(path := folder / f"{draw.__name__}.png")
        small = Image.open(path).convert("RGB").quantize(256, kmeans=2)
        small.save(path, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
