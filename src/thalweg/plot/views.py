"""What the pictures of a fit show: a sample of its rows, its curve, and their scales."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thalweg import checks
from thalweg.display import shortened
from thalweg.errors import InputError
from thalweg.fit.curves.models.model import CurveModel, Weighting
from thalweg.fit.curves.results.groups import AllGroups, GroupFits
from thalweg.fit.curves.results.predictor import Curve
from thalweg.fit.families import Family
from thalweg.fit.linear.results.predictor import Linear
from thalweg.fit.result import Fit
from thalweg.formula.notation.pasted import is_latex
from thalweg.native.structs import Vector
from thalweg.plot.words import in_plain_text

SCALES = ("auto", "linear", "log")
_POINTS = 3_000
_GROUPS = 7
_DECADES = 2  # fewer are easily read on a linear axis
_EVENER = 0.8  # a logarithmic axis must spread them this much better
_SAME_CURVE = 0.01  # of its range, which is about the width of its line
FITTED = "fitted"
_PLAIN = "observed − fitted"


class Words(NamedTuple):
    title: str
    x: str
    y: str
    residuals: str  # their kind


@dataclass(frozen=True)
class View:
    """Rows against the one input that varies, or against the fitted value if there are several."""

    x: Vector
    observed: Vector
    residuals: Vector
    line: tuple[Vector, Vector]
    band: tuple[Vector, Vector] | None
    words: Words
    sigma: Vector | None = None
    resistant: bool = False  # the fit has let outliers be, and so does the picture


def scale_of(option: str, asked: str, values: Vector) -> dict[str, Any]:
    """Arguments for `set_xscale`. Zeros, such as a control's dose, get a linear stretch."""
    checks.choice(option, asked, SCALES)
    positive = values[(values > 0) & (values < np.inf)]
    if asked == "log" and not len(positive):
        raise InputError(f'{option}="log" needs positive values, and there are none')
    if asked == "linear" or (asked == "auto" and ((values < 0).any() or not _is_spread(positive))):
        return {"value": "linear"}
    if values.min() > 0:
        return {"value": "log"}
    return {
        "value": "symlog",
        "linthresh": 10 ** np.floor(np.log10(positive.min())),
        "linscale": 0.6,
    }


def _is_spread(values: Vector) -> bool:
    """Over decades, and more evenly so than on a linear axis."""
    if len(values) < 3 or np.ptp(logs := np.log10(values := np.sort(values))) < _DECADES:
        return False
    even = np.linspace(0, 1, len(logs))
    linear, log = (np.abs((v - v[0]) / np.ptp(v) - even).mean() for v in (values, logs))
    return bool(log < _EVENER * linear)


def views_of(result: Any) -> dict[str, View]:
    if isinstance(result, GroupFits):
        drawn = result.groups[result.nobs > 0][:_GROUPS]
        return _of_curves({shortened(str(group), 20): result[group] for group in drawn})
    if not isinstance(result, Fit) or type(result.predictor) is AllGroups:
        raise InputError("this draws what fit or regress returned")
    if type(predictor := result.predictor) is Curve and predictor.source:
        return _of_curves({"": result})
    if isinstance(predictor, Linear) and predictor.loss.source:
        return {"": _of_regression(result, predictor)}
    raise InputError("a fit that has been pickled no longer has its data to draw")


def _of_curves(fits: dict[str, Any]) -> dict[str, View]:
    """An input may be a setting that each group has one value of, as a concentration is."""
    model = next(iter(fits.values())).predictor.settings.model
    sources = [fit.predictor.source for fit in fits.values()]
    samples = [(s.sample(_POINTS) if model.rowwise else s[0]).columns for s in sources]
    varying = [j for j in range(len(model.inputs)) if any(np.ptp(rows[j]) for rows in samples)]
    along = 0 if len(model.inputs) == 1 else None
    along = varying[0] if len(varying) == 1 and model.rowwise else along
    pairs = zip(fits.items(), samples, strict=True)
    return {name: _of_curve(fit, fit.predictor, rows, along) for (name, fit), rows in pairs}


def _of_curve(result: Fit, curve: Curve, rows: Any, along: int | None) -> View:
    model = curve.settings.model
    observed, fitted = model.observed(rows), model.curve(rows, curve.θ)
    sigma = rows[-1] if model.noise.weighting is Weighting.SIGMA else None
    title, y = shortened(_title(model), 64), shortened(in_plain_text(model.measured).strip("`"), 40)
    left, kind = observed - fitted, _PLAIN
    if sigma is not None:
        left, kind = left / sigma, f"{_PLAIN}, in sigmas"
    elif model.family.distribution and (model.family.of_mean or model.noise.weighting):
        left, kind = _by_deviance(left, model.scoring(rows, fitted, 0.0).loss, model.family)
    others = sigma, not model.family.distribution
    if along is None:
        words = Words(title, FITTED, y, kind)
        return View(fitted, observed, left, (np.sort(fitted),) * 2, None, words, *others)
    x, words, fine = rows[along], Words(title, model.inputs[along], y, kind), _grid(rows[along])
    grid = {name: np.full_like(fine, rows[j][0]) for j, name in enumerate(model.inputs)}
    grid[words.x] = fine
    if not (model.rowwise or _holds_between_rows(curve, fine, x, fitted)):
        return View(x, observed, left, (np.sort(x), fitted[x.argsort()]), None, words, *others)
    line = fine, result.predict(grid)
    return View(x, observed, left, line, result.interval(grid), words, *others)


def _title(model: CurveModel) -> str:
    if model.formula is None or not is_latex(model.text):
        return model.text
    return f"{in_plain_text(model.measured)} ~ {in_plain_text(model.formula)}"


def _holds_between_rows(curve: Curve, grid: Vector, x: Vector, fitted: Vector) -> bool:
    """An ODE's solution does, but not a convolution, which goes by the rows themselves."""
    try:
        again = curve.settings.model.curve([grid], curve.θ)[grid.searchsorted(x)]
    except Exception:  # the function was written for its own rows
        return False
    return bool(np.abs(again - fitted).max() <= _SAME_CURVE * np.ptp(fitted))


def _by_deviance(left: Vector, losses: Vector, family: Family) -> tuple[Vector, str]:
    kind = "weighted residual" if family.quadratic else "deviance residual"
    return np.sign(left) * np.sqrt(2 * np.maximum(losses, 0)), kind


def _grid(x: Vector) -> Vector:
    """Fine on a linear axis and on a logarithmic one."""
    spaced = [x, np.linspace(x.min(), x.max(), 600)]
    if x.max() > 0:
        spaced.append(np.geomspace(x[x > 0].min(), x.max(), 300))
    return np.unique(np.concatenate(spaced))


def _of_regression(result: Fit, linear: Linear) -> View:
    block, mean = linear.loss.source.sample(_POINTS), linear.family.mean
    z = block.shifted(bare := block.times(0 * linear.coef, linear.coef) + linear.intercept)
    names = linear.design.names
    y = shortened(linear.target, 40) + (f" = {linear.classes[1]}" if linear.classes else "")
    share = f", {'R²' if linear.family.quadratic else 'pseudo-R²'} {result.r2:.3f}"
    title = f"{shortened(result.family, 40).capitalize()} regression" + share * (result.r2 <= 1)
    with np.errstate(over="ignore"):
        fitted, order = mean(z), np.argsort(z)
    left, kind, resistant = block.y - fitted, _PLAIN, not linear.family.distribution
    if linear.family.distribution and (block.weights is not None or not linear.family.quadratic):
        left, kind = _by_deviance(left, linear.loss.terms.expansion(block, bare)[0], linear.family)
    if len(names) == 1 and block.offset is None:
        grid = _grid(x := block.times(np.zeros(1), np.ones(1)))
        line = grid, mean(grid * linear.coef + linear.intercept)
        return View(x, block.y, left, line, None, Words(title, names[0], y, kind), None, resistant)
    x, axis = (z, "fitted log odds") if linear.family.binary else (fitted, FITTED)
    line, words = (x[order], fitted[order]), Words(title, axis, y, kind)
    return View(x, block.y, left, line, None, words, None, resistant)
