"""Annotations are evaluated late, so reading a signature can fail where a call does not."""

import inspect

import numpy as np
import pytest

import thalweg as tw
import thalweg.plot


def members(thing):
    if not isinstance(thing, type):
        return [thing] if callable(thing) else []
    functions = inspect.getmembers(thing, inspect.isfunction)
    return [f for name, f in functions if name == "__init__" or name[0] != "_"]


@pytest.mark.parametrize("module", [tw, tw.plot, tw.schedules], ids=lambda module: module.__name__)
def test_an_editor_can_read_every_public_signature(module):
    names = getattr(module, "__all__", None) or [name for name in dir(module) if name[0] != "_"]
    things = [getattr(module, name) for name in names]
    ours = [thing for thing in things if getattr(thing, "__module__", "").startswith("thalweg")]
    assert [inspect.signature(function) for thing in ours for function in members(thing)]


def test_a_callers_annotations_need_not_be_defined():
    def line(t: Array, a: float = 1.0) -> Array:  # noqa: F821
        return a * t

    def callback(intermediate_result: OptimizeResult) -> bool:  # noqa: F821
        return intermediate_result.fun < 1

    table = {"t": np.arange(5.0), "y": 2 * np.arange(5.0)}
    assert tw.fit(line, table, target="y").params == pytest.approx({"a": 2})
    with pytest.warns(tw.ConvergenceWarning, match="callback stopped"):
        tw.minimize("x^4", [3], callback=callback)
