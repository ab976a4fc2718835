"""The race as an animated GIF."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image, ImageColor

from thalweg import checks
from thalweg.errors import InputError
from thalweg.files import replacing
from thalweg.plot import framing
from thalweg.plot.axes import legend
from thalweg.plot.files import checked
from thalweg.plot.landscape import draw_ground, draw_marks, draw_track
from thalweg.plot.scene import Scene
from thalweg.plot.style import INK

_FRAME_MS, _PAUSE_MS = 80, 1500


def animate(
    runs: Any,
    path: str | os.PathLike[str],
    *,
    frames: int = 48,
    window: Any = None,
    variables: Sequence[Any] | None = None,
) -> Path:
    """Write a GIF of the paths growing. Early steps, where most happens, get most of the frames."""
    file, frames = checked(path, ("gif",)), checks.count("frames", frames, at_least=2)
    scene = Scene(runs, window=window, variables=variables)
    if not scene.tracks:
        raise InputError("animate draws what compare returned, or minimize with record=True")
    canvas = FigureCanvasAgg(Figure(figsize=(8, 6.6), dpi=100, layout="constrained"))
    ax = canvas.figure.add_subplot()
    limits = draw_ground(scene, ax)
    lines = [draw_track(scene, ax, track, limits) for track in scene.tracks]
    draw_marks(scene, ax)
    legend(ax)
    clock = ax.text(
        0.015,
        0.98,
        "",
        transform=ax.transAxes,
        va="top",
        bbox={"fc": "white", "ec": "none", "alpha": 0.8},
    )
    bar: Any = canvas.figure.add_artist(
        Line2D([0, 0], [0.003, 0.003], lw=3, color=INK)
    )  # no two frames are alike
    moving = [artist for pair in lines for artist in pair] + [clock, bar]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()  # type: ignore[no-untyped-call]
    backdrop = canvas.copy_from_bbox(canvas.figure.bbox)  # type: ignore[no-untyped-call]
    last = max(len(track.points) for track in scene.tracks) - 1
    moments = framing.spaced_steps(last, frames) if last >= frames else np.linspace(0, last, frames)
    pages = [scene.on_page(track) for track in scene.tracks]
    images = []
    for frame, moment in enumerate(moments):
        for (line, head), (steps, places) in zip(lines, pages, strict=True):
            now = [np.interp(moment, steps, column) for column in places.T]
            line.set_data(*np.vstack([places[steps < moment], now]).T)
            head.set(data=np.reshape(now, (2, 1)), clip_on=True, visible=True)
        clock.set_text(f"step {int(moment):,}")
        bar.set_xdata([0, frame / (frames - 1)])
        canvas.restore_region(backdrop)  # type: ignore[no-untyped-call]
        for artist in moving:
            canvas.figure.draw_artist(artist)
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))  # type: ignore[no-untyped-call]
    inks = [level for track in scene.tracks[:64] for level in ImageColor.getrgb(track.colour)]
    palette = images[-1].quantize(192)
    palette.putpalette([*(palette.getpalette() or [])[: 3 * 192], *inks])  # thin lines keep theirs
    first, *rest = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
    durations = [_FRAME_MS] * len(rest) + [_PAUSE_MS]
    with replacing(file) as stream:
        first.save(
            stream,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=durations,
            loop=0,
            optimize=False,
        )
    return file
