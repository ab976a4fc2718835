"""One HTML file that works offline."""

import dataclasses
import html
import json
import os
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from thalweg.display import Sheet
from thalweg.files import replacing
from thalweg.plot.geometry.basins import BY_NEAREST
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.page.data import page_data
from thalweg.plot.saving import checked

_SCRIPTS = (  # each may use those before it
    *("drawing", "gestures", "trail", "picture"),
    *("chart", "contours", "convergence", "surface"),
    *("legend", "player", "main"),
)


def report(
    subject: Any,
    path: str | os.PathLike[str],
    *,
    window: Any = None,
    variables: Sequence[Any] | None = None,
    at: Any = None,
) -> Path:
    """Write a page with contours, a surface to turn, and for runs their result and a player.

    It has the basins of what `multistart` returned, and for an objective alone its gradient.
    """
    file = checked(path, ("html",))
    return write_page(Scene(subject, window=window, variables=variables, at=at), file)


def write_page(scene: Scene, file: Path) -> Path:
    headline, sheet = _result(scene)
    data = json.dumps(page_data(scene), allow_nan=False, separators=(",", ":"))
    parts = {
        "title": html.escape(scene.title(longest=200) or "Descent").replace("\n", " — "),
        "headline": html.escape(headline),
        "table": sheet.html() if sheet else "",
        "data": data.replace("<", "\\u003c"),
        "style": _resource("page.css"),
        "script": "\n".join(_resource(f"scripts/{name}.js") for name in _SCRIPTS),
    }
    page = re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _resource("page.html"))
    with replacing(file) as stream:
        stream.write(page.encode())
    return file


def _result(scene: Scene) -> tuple[str, Sheet | None]:
    """The sentence that goes above the pictures, and the rest of what the terminal would print."""
    if scene.race:
        sheet, summary = scene.race.sheet(), scene.race.summary
        return summary, dataclasses.replace(sheet, notes=[n for n in sheet.notes if n != summary])
    if shown := scene.search or next(iter(scene.results.values()), None):
        sheet = shown.sheet()
        notes = [*sheet.notes, *[BY_NEAREST] * bool(scene.search)]
        return sheet.title, dataclasses.replace(sheet, title="", notes=notes)
    return "", None


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
