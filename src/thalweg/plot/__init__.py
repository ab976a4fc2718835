"""Pictures of surfaces, paths and fits.

Each function takes what is to be drawn: a formula or function, or the `Result`, `Race` or `Runs`
that came from one. The window and the contour levels choose themselves.

>>> import thalweg as tw
>>> from matplotlib.figure import Figure
>>> race = tw.compare("x^2 + 10y^2", [3, 1], ["gd", "adam"])
>>> tw.plot.contour(race, ax=Figure().add_subplot()).get_xlabel()
'x'
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thalweg.plot.animation import animate as animate
    from thalweg.plot.curves import convergence as convergence
    from thalweg.plot.fits import fit as fit
    from thalweg.plot.fits import qq as qq
    from thalweg.plot.fits import residuals as residuals
    from thalweg.plot.landscape import basins as basins
    from thalweg.plot.landscape import contour as contour
    from thalweg.plot.landscape import field as field
    from thalweg.plot.page.document import report as report
    from thalweg.plot.relief import surface as surface
    from thalweg.plot.saving import save as save

_HOME_OF = {
    "animate": "animation",
    "basins": "landscape",
    "contour": "landscape",
    "convergence": "curves",
    "field": "landscape",
    "fit": "fits",
    "qq": "fits",
    "residuals": "fits",
    "report": "page.document",
    "save": "saving",
    "surface": "relief",
}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'thalweg.plot' has no attribute {name!r}")
    return getattr(importlib.import_module(f"thalweg.plot.{_HOME_OF[name]}"), name)
