"""Colours, the same in every picture."""

import itertools
from collections.abc import Iterable

import numpy as np

from thalweg.native.structs import Matrix

# Okabe and Ito's colours for the race's seven, and Paul Tol's for the rest: both sets stay
# distinct for colour-blind readers.
COLOURS = {
    "gd": "#0072B2",
    "momentum": "#E69F00",
    "nesterov": "#D55E00",
    "adagrad": "#009E73",
    "rmsprop": "#CC79A7",
    "adadelta": "#56B4E9",
    "adam": "#000000",
    "auto": "#332288",
    "lbfgs": "#882255",
    "bfgs": "#AA4499",
    "cg": "#117733",
    "steepest": "#CC6677",
    "adamax": "#004488",
    "nadam": "#EE3377",
    "radam": "#225555",
    "lion": "#997700",
}
SPARE = ("#999933", "#44AA99", "#661100", "#6699CC", "#888888")
ON_REGIONS = ("#000000", "#332288", "#882255", "#117733", "#661100", "#004488")  # dark, to be seen
REGIONS = ("#77AADD", "#EE8866", "#44BB99", "#EEDD88", "#FFAABB", "#99DDFF", "#BBCC33", "#BB99DD")
GROUND = ("#A9A293", "#DDD8CC", "#FBFAF7")  # from low to high: quiet, so that paths stand out
FORBIDDEN, ARROWS = "#8E2F3C", "#44586B"
FORBIDDEN_OPACITY, REGION_OPACITY = 0.25, 0.75
LINES, HATCH, INK, BLANK = "#857F72", "#C9C5BC", "#222222", "#FFFFFF"


def rgb(*colours: str) -> Matrix:
    """A row of red, green and blue, from 0 to 1, for each colour."""
    return np.array([[level / 255 for level in bytes.fromhex(colour[1:])] for colour in colours])


def ground_colours(shades: Matrix) -> Matrix:
    stops = np.linspace(0, 1, len(GROUND))
    return np.stack([np.interp(shades, stops, channel) for channel in rgb(*GROUND).T], axis=-1)


def colours(methods: Iterable[str]) -> list[str]:
    """Each method's own colour, or a spare one if it has none or runs twice."""
    chosen: list[str] = []
    spare = itertools.cycle(SPARE)
    for method in methods:
        own = COLOURS.get(method)
        chosen.append(own if own and own not in chosen else next(spare))
    return chosen
