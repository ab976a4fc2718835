import io
import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
from problems import HIMMELBLAU, ROSENBROCK

import thalweg as tw


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def labelled(ax):
    ax.figure.savefig(io.BytesIO())
    return {line.get_label(): line for line in ax.lines}


def test_the_window_holds_start_and_minimum_but_not_a_divergence():
    race = tw.compare(ROSENBROCK, [-1.2, 1], ["adam", tw.GD(lr=0.1)])
    ax = tw.plot.contour(race)
    (left, right), (low, high) = ax.get_xlim(), ax.get_ylim()
    assert -6 < left < -1.2 < 1 < right < 6
    assert -6 < low < 1 < high < 6
    assert {"adam", "gd (diverged)", "start", "minimum"} <= labelled(ax).keys()
    assert ax.get_legend().get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0
    assert tw.plot.convergence(race).get_ylim()[1] < 1e6


def test_a_rule_keeps_its_colour():
    one, other = (
        tw.compare("x^2 + y^2", [1, 2], methods) for methods in (["gd", "adam"], ["adam"])
    )
    pictures = [tw.plot.contour(one), tw.plot.convergence(other), tw.plot.surface(other)]
    assert len({labelled(ax)["adam"].get_color() for ax in pictures}) == 1


@pytest.mark.parametrize(
    "objective", ["x - log(x) + y^2", lambda p: p[0] - math.log(p[0]) + p[1] ** 2]
)
def test_outside_the_domain_is_blank(objective):
    ax = tw.plot.contour(objective, window=[(-1, 3), (-1, 1)])
    assert min(path.vertices[:, 0].min(initial=9) for path in ax.collections[0].get_paths()) >= 0


@pytest.mark.parametrize("downhill", [False, True])
def test_arrows_follow_the_gradient(downhill):
    arrows = tw.plot.field("x^2 + 3y^2", downhill=downhill).collections[-1]
    np.testing.assert_allclose(arrows.U * 3 * arrows.Y, arrows.V * arrows.X, atol=1e-12)
    assert ((arrows.U * arrows.X > 0) != downhill).all()


@pytest.mark.parametrize("draw", ["contour", "surface", "field", "basins"])
@pytest.mark.parametrize(
    "text", ["x^4 - x^2", "x^2 + y^2 + (z - 2)^2", "0x + 0y", "sqrt(-1 - x^2) + y"]
)
def test_any_formula_draws(draw, text):
    ax = getattr(tw.plot, draw)(text)
    labelled(ax)
    assert ax.get_xlabel() == "x"
    assert ("slice through the best point, z = 2" in ax.get_title()) == ("z" in text)


def test_basins_have_a_colour_for_each_minimum():
    for subject in (HIMMELBLAU, tw.multistart(HIMMELBLAU, 500, bounds=[(-5, 5)] * 2)):
        image = tw.plot.basins(subject).images[0].get_array()
        assert len(np.unique(image.reshape(-1, 3), axis=0)) == 4


def test_a_million_steps_become_few_points():
    result = tw.minimize(ROSENBROCK, [-1.2, 1], tw.RMSProp(), gtol=0, maxiter=10**6, record=True)
    for ax in (tw.plot.contour(result), tw.plot.convergence(result)):
        assert 100 < len(labelled(ax)["rmsprop"].get_xdata()) < 5000


def test_dollar_signs_stay_text():
    race = tw.compare(r"`$\nope$`^2 + y^2", [1, 1], {r"_$\nope$": "gd"})
    ax = tw.plot.contour(race)
    labelled(ax)
    assert ax.get_legend().get_texts()[0].get_text() == r"_\$\nope\$"


def test_a_run_without_a_path_says_how_to_get_one():
    with pytest.raises(tw.InputError, match="record=True"):
        tw.plot.contour(tw.minimize("x^2", [1]))
