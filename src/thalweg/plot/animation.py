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
from thalweg.display import point_text
from thalweg.errors import InputError
from thalweg.files import replacing
from thalweg.plot.axes import figure_legend, fix_layout
from thalweg.plot.geometry.basins import Basins
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.geometry.trails import spaced_steps
from thalweg.plot.landscape import HEAD, draw_close_up, draw_landscape
from thalweg.plot.saving import checked
from thalweg.plot.style import INK

_FRAMES, _FRAME_MS, _PAUSE_MS = 48, 80, 1500


def animate(
    runs: Any,
    path: str | os.PathLike[str],
    *,
    frames: int = _FRAMES,
    window: Any = None,
    variables: Sequence[Any] | None = None,
) -> Path:
    """Write a GIF of the paths growing. Early steps, where most happens, get most of the frames."""
    file, frames = checked(path, ("gif",)), checks.count("frames", frames, at_least=2)
    return write_animation(Scene(runs, window=window, variables=variables), file, frames)


def write_animation(scene: Scene, file: Path, frames: int = _FRAMES) -> Path:
    if not scene.tracks:
        raise InputError("animate draws what compare returned, or minimize with record=True")
    if scene.misses_paths:
        start = point_text(scene.tracks[0].points[0, scene.axes], scene.names.__getitem__, 4)
        raise InputError(
            "no step of any path is inside the window, so nothing would move;"
            f" widen it towards the start, {start}"
        )
    _write(_images(scene, frames), [track.colour for track in scene.tracks], file)
    return file


def _images(scene: Scene, frames: int) -> list[Image.Image]:
    close = scene.close_up()
    figure = Figure(
        figsize=(12, 5.4) if close else (8, 6.6),
        dpi=100,
        layout="constrained",
    )
    canvas: Any = FigureCanvasAgg(figure)
    ax = figure.add_subplot(121 if close else 111)
    artists = draw_landscape(scene, ax, Basins.searched(scene))
    trails = [scene.trail(track) for track in scene.tracks]
    if close:
        artists += draw_close_up(close, figure.add_subplot(122), ax)
        trails += [close.trail(track) for track in close.tracks]
    figure_legend(figure, ax)
    fix_layout(figure)
    box = {"fc": "white", "ec": "none", "alpha": 0.8}
    clock = ax.text(0.015, 0.98, "", transform=ax.transAxes, va="top", bbox=box)
    bar = Line2D([0, 0], [0.003, 0.003], lw=3, color=INK)  # so that no two frames are alike
    lines, heads = zip(*artists, strict=True)
    moving = [*lines, *heads, clock, figure.add_artist(bar)]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()
    backdrop = canvas.copy_from_bbox(figure.bbox)
    endings = [
        {"marker": h.get_marker(), "ms": h.get_ms(), "clip_on": h.get_clip_on()} for h in heads
    ]
    last = int(max(trail.steps[-1] for trail in trails))
    moments = spaced_steps(last, frames) if last >= frames else np.linspace(0, last, frames)
    images = []
    for frame, moment in enumerate(moments):
        for line, head, trail, ending in zip(lines, heads, trails, endings, strict=True):
            line.set_data(*(places := trail.until(moment)).T)
            look = ending if moment >= trail.steps[-1] else HEAD | {"clip_on": True}
            head.set(data=places[-1:].T, **look)
        clock.set_text(f"step {int(moment):,}")
        bar.set_xdata([0, frame / (frames - 1)])
        canvas.restore_region(backdrop)
        for artist in moving:
            figure.draw_artist(artist)
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return images


def _write(images: list[Image.Image], colours: list[str], file: Path) -> None:
    inks = [level for colour in colours[:64] for level in ImageColor.getrgb(colour)]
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
