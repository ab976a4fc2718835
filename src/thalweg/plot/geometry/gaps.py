"""How far each run is from the best value, step by step."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thalweg.display import figure
from thalweg.native.structs import Integers, Vector
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.geometry.tracks import Track
from thalweg.status import Status

_BINS = 600
LONG = 5_000  # steps, beyond which they are drawn on a logarithmic axis


@dataclass(frozen=True)
class Gaps:
    """Each track's distance from the best value, at the steps worth drawing."""

    curves: list[tuple[Integers, Vector]]
    limits: tuple[float, float]
    words: str
    logarithmic: bool = True


def gaps(
    tracks: Sequence[Track], sign: float, best: float | None = None, constrained: bool = False
) -> Gaps:
    """`best` is a value known to be reachable. A run that went astray does not set the scale."""
    if best is None and not any(track.status is Status.CONVERGED for track in tracks):
        return _values(tracks, sign)
    sound = [track for track in tracks if not track.astray]
    lows = [(sign * t.values).min() for t in sound] or [
        (sign * t.values[:20]).min() for t in tracks
    ]
    bottom = min(*lows, np.inf if best is None else sign * best)
    words = "f − f*" if sign > 0 else "f* − f"
    if constrained and best is not None:  # an infeasible point may be better than the best
        bottom, words = sign * best, "|f − f*|"
    fold = np.abs if constrained else np.asarray
    first = max(float(fold(sign * track.values[0] - bottom)) for track in tracks) or 1.0
    floor = max(1e-16 * first, 4e-16 * abs(bottom))
    curves = []
    for track in tracks:
        gap = np.clip(fold(sign * track.values - bottom), floor, 1e9 * first)
        steps = _extremes(gap)
        curves.append((steps, gap[steps]))
    top = min(max(gap.max() for _, gap in curves), 1e3 * first)
    low = min(min(gap.min() for _, gap in curves), top / 10)
    reference = figure(sign * bottom * (abs(bottom) > 1e-14 * first), 6)
    return Gaps(curves, (low / 2, 2 * max(top, first)), f"{words}, where f* = {reference}")


def _values(tracks: Sequence[Track], sign: float) -> Gaps:
    """f itself, where no minimum is known: against its own end, a run would seem to plunge."""
    start, least = tracks[0].values[0], min(track.values.min() for track in tracks)
    early = np.concatenate([t.values[: max(20, len(t.values) // 20)] for t in tracks])
    typical = float(np.median(np.abs(early - start))) or 1.0
    fall = max((sign * (start - t.values)).max() for t in tracks) or typical
    fall = 10 * typical if fall > 100 * typical else fall  # with no bottom, show the beginning
    far = 1e3 * (fall + abs(start))
    parts = [np.clip(track.values, start - far, start + far) for track in tracks]
    curves = [(steps := _extremes(part), part[steps]) for part in parts]
    if sign > 0 and 0 < least < start / 100:
        return Gaps(curves, (least / 2, 2 * start), "f")
    low, high = sorted([start + 0.1 * sign * fall, start - 1.05 * sign * fall])
    return Gaps(curves, (low, high), "f", logarithmic=False)


def gaps_in(scene: Scene) -> Gaps:
    return gaps(scene.tracks, scene.sign, scene.best_value(), scene.task.constraints is not None)


def _extremes(values: Vector) -> Integers:
    """The highest and lowest step of each stretch, which look the same as all of them."""
    if len(values) <= 3 * _BINS:
        return np.arange(len(values))
    edges = np.unique(np.geomspace(1, len(values), 2 * _BINS).astype(int)).tolist()
    picks = [0, len(values) - 1]
    for start, stop in itertools.pairwise(edges):
        picks += [
            start + int(values[start:stop].argmin()),
            start + int(values[start:stop].argmax()),
        ]
    return np.unique(picks)
