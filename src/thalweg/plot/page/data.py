"""A scene as the JSON that the page's scripts draw.

Places are shares of their picture, from 0 to 1 along each axis, and what is unknown is null.
"""

import math
from typing import Any

import numpy as np

from thalweg.native.structs import Matrix
from thalweg.plot import style
from thalweg.plot.geometry import framing, shading
from thalweg.plot.geometry.basins import Basins
from thalweg.plot.geometry.gaps import LONG, gaps_in
from thalweg.plot.geometry.marks import ARROW, Arrows, Mark, marks
from thalweg.plot.geometry.regions import Contours
from thalweg.plot.geometry.relief import ELEVATION, HEIGHT, Relief, coarse
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.geometry.tracks import Track
from thalweg.plot.geometry.trails import Trail, spaced_steps

Json = dict[str, Any]

_MOMENTS = 400  # positions of the slider
_OUTLINE, _PATH = 4, 6  # decimals of a share: a path has more, as one zooms in on its end
_DIGITS = 7  # of a value


def page_data(scene: Scene) -> Json:
    basins = Basins.searched(scene)
    last = max((len(track.points) - 1 for track in scene.tracks), default=0)
    ranked = list(scene.race.ranking) if scene.race else []
    return {
        "runs": [
            {
                "label": track.label,
                "colour": track.colour,
                "astray": track.astray,
                "dotted": track.dotted,
                "row": ranked.index(track.name) if ranked else None,
            }
            for track in scene.tracks
        ],
        "moments": np.unique(spaced_steps(last, _MOMENTS)).tolist(),
        "keys": _keys(scene, basins),
        **_maps(scene, basins),
        "closeUp": _maps(close, None) if (close := scene.close_up()) else None,
        "convergence": _convergence(scene) if scene.tracks else None,
    }


def _maps(scene: Scene, basins: Basins | None) -> Json:
    surface = None if scene.plane.is_line else _surface(Relief(scene, basins))
    return {"contours": _contours(scene, basins), "surface": surface}


def _keys(scene: Scene, basins: Basins | None) -> list[Json]:
    """The legend's entries, but for the runs."""
    keys = [(words, "patch", colour) for words, colour in basins.keys] if basins else []
    if region := scene.infeasible:
        tint = _translucent(style.FORBIDDEN, style.FORBIDDEN_OPACITY)
        keys += [("constraint", "line", style.FORBIDDEN)] * bool(region.edges)
        keys += [(region.name, "patch", tint)] * bool(region.rings)
    if scene.outside:
        keys.append((scene.outside.name, "hatch", style.HATCH))
    keys += [(mark.name, mark.symbol, style.INK) for mark in marks(scene)]
    return [{"name": name, "symbol": symbol, "colour": colour} for name, symbol, colour in keys]


def _contours(scene: Scene, basins: Basins | None) -> Json:
    limits, line = scene.limits, scene.plane.is_line
    arrows = Arrows.of(scene)
    return {
        "axes": [_axis(*pair) for pair in zip([*scene.names, "f"], limits, strict=False)],
        "aspect": scene.aspect,
        "layers": _layers(scene, basins),
        "bar": None if line or basins else _bar(scene),
        "values": _values(scene.heights[None] if line else coarse(scene.heights)),
        "marks": [_mark(mark, limits) for mark in marks(scene)],
        "trails": [_trail(track, scene.trail(track), limits) for track in scene.tracks],
        "arrows": {
            "name": arrows.name,
            "shown": not (scene.tracks or basins),
            "colour": style.ARROWS,
            "places": _places(arrows.places, limits),
            "vectors": _listed((ARROW * arrows.vectors).round(_PATH)),
        },
    }


def _layers(scene: Scene, basins: Basins | None) -> list[Json]:
    """The ground, from the bottom up. Each layer is lines to fill, to hatch or to stroke."""
    layers: list[tuple[list[Matrix], Json]] = []
    for index, colour in enumerate(style.REGIONS):
        if basins and (cells := basins.cells == index).any():
            fill = _translucent(colour, style.REGION_OPACITY)
            layers.append((Contours(cells, scene.limits).rings(0.5), {"fill": fill}))
    if scene.plane.is_line:
        layers.append(([scene.curve()], {"stroke": style.LINES, "width": 3}))
    else:
        ground = Contours(scene.shades, scene.limits)
        # Each band is painted over all the ground from its level up, which leaves no seams.
        for low, colour in zip([-1, *shading.LEVELS[1:-1]], _band_colours(), strict=True):
            look = {"fill": None if basins else colour, "stroke": f"{style.LINES}a0", "width": 0.6}
            layers.append((ground.rings(low), look))
    if region := scene.infeasible:
        tint = _translucent(style.FORBIDDEN, style.FORBIDDEN_OPACITY)
        layers += [(region.rings, {"fill": tint}), (region.edges, _edge(style.FORBIDDEN))]
    if region := scene.outside:
        blank = {"fill": style.BLANK, "hatch": style.HATCH}
        layers += [(region.rings, blank), (region.edges, _edge(style.INK))]
    return [
        {"lines": [_places(line, scene.limits) for line in lines], **look} for lines, look in layers
    ]


def _bar(scene: Scene) -> Json:
    """The key to the shades, from the lowest value of f up."""
    upwards = slice(None, None, int(scene.sign))
    labels = shading.ticks(scene.shading, scene.sign)[1]
    return {"colours": _band_colours()[upwards], "labels": labels[upwards]}


def _surface(relief: Relief) -> Json:
    scene = relief.scene
    box, (nodes, colours) = np.vstack([scene.window, [0, 1]]), relief.mesh()
    edges = [_places(edge, box) for edge in relief.edges()]
    return {
        "axes": [_axis(*pair) for pair in zip(scene.names, scene.window, strict=True)],
        "size": [scene.aspect, 1, HEIGHT],
        "view": {"azimuth": relief.azimuth(), "elevation": ELEVATION},
        "ticks": list(zip(*relief.ticks(), strict=True)),
        "nodes": [_places(row, box) for row in nodes],
        "colours": [_hex(row) for row in colours],
        "values": _values(coarse(scene.heights)),
        "layers": [{"lines": edges, **_edge(style.FORBIDDEN)}],
        "marks": [_mark(mark, box) for mark in relief.marks],
        "trails": [_trail(*pair, box) for pair in zip(scene.tracks, relief.trails, strict=True)],
    }


def _convergence(scene: Scene) -> Json:
    found, last = gaps_in(scene), max(len(track.values) for track in scene.tracks) - 1
    long = last >= LONG

    def scaled(steps: Any, gaps: Any) -> Matrix:
        across = np.log10(np.add(steps, 1)) if long else steps
        return np.column_stack([across, np.log10(gaps) if found.logarithmic else gaps])

    limits = scaled([0, max(last, 1)], found.limits).T
    limits[0] = framing.enlarged(limits, 1.04)[0]
    return {
        "axes": [
            _axis("step", limits[0], "longCount" if long else "count"),
            _axis(found.words, limits[1], "log" if found.logarithmic else "linear"),
        ],
        "trails": [
            _trail(track, Trail(steps.astype(float), scaled(steps, gaps)), limits)
            for track, (steps, gaps) in zip(scene.tracks, found.curves, strict=True)
        ],
    }


def _axis(name: str, limits: Any, scale: str = "linear") -> Json:
    return {"name": name, "range": _listed(limits), "scale": scale}


def _trail(track: Track, trail: Trail, limits: Matrix) -> Json:
    """A place between two steps has no value, and nor has one where the path was cut short."""
    values = np.where(trail.steps % 1 == 0, track.values[trail.steps.astype(int)], np.nan)
    values[-1] = np.nan if track.astray else values[-1]
    return {
        "steps": _listed(trail.steps.round(3)),
        "places": _places(trail.places, limits, _PATH),
        "values": _values(values),
    }


def _mark(mark: Mark, limits: Matrix) -> Json:
    places, values = _places(mark.places, limits, _PATH), _values(mark.values)
    return {"name": mark.name, "symbol": mark.symbol, "places": places, "values": values}


def _edge(colour: str) -> Json:
    return {"stroke": colour, "width": 2}


def _band_colours() -> list[str]:
    return _hex(style.ground_colours((shading.LEVELS[1:] + shading.LEVELS[:-1]) / 2))


def _hex(colours: Matrix) -> list[str]:
    return ["#" + row.tobytes().hex() for row in np.rint(255 * colours).astype(np.uint8)]


def _translucent(colour: str, opacity: float) -> str:
    return f"{colour}{round(255 * opacity):02x}"


def _places(places: Matrix, limits: Matrix, decimals: int = _OUTLINE) -> list[Any]:
    shares = np.clip(framing.shares(places, limits), -1e6, 1e6).round(decimals)
    return [None if math.isnan(sum(place)) else place for place in shares.tolist()]


def _values(values: Matrix) -> Any:
    short = [float(f"{value:.{_DIGITS}g}") for value in values.ravel().tolist()]
    return _listed(np.reshape(short, values.shape))


def _listed(array: Any) -> Any:
    return np.where(np.isfinite(array), array, np.array(None)).tolist()
