"""What a picture frames and marks, against minima and edges that are known in closed form."""

import math

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from problems import HIMMELBLAU, ROSENBROCK

import thalweg as tw
from thalweg.plot.geometry.scene import Scene

RASTRIGIN = "20 + x^2 + y^2 - 10cos(2pi*x) - 10cos(2pi*y)"
ENTROPY = "x ln(x) + y ln(y) + (1-x-y) ln(1-x-y)"


def rastrigin(x):
    return 20 + np.sum(x**2 - 10 * np.cos(2 * np.pi * x))


def entropy(p):
    return sum(share * math.log(share) for share in (p[0], p[1], 1 - p[0] - p[1]))


def drawn(subject, picture=tw.plot.contour, **options):
    return picture(subject, ax=Figure().add_subplot(), **options)


def places(ax, *labels):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_label() in labels])


def limits(ax):
    return np.array([ax.get_xlim(), ax.get_ylim()])


@pytest.mark.parametrize("objective", [RASTRIGIN, rastrigin])
@pytest.mark.parametrize("start", [(2.3, 1.7), (2.1, 2.05), (2, 2)])
def test_a_race_in_one_well_shows_the_wells_around_it(objective, start):
    ax = drawn(tw.compare(objective, start, [tw.GD(lr=0.001)]))
    wells = places(ax, "local minimum", "lowest minimum found")
    assert np.abs(wells - wells.round()).max() < 0.03
    assert {(x, y) for x in (1, 2, 3) for y in (1, 2, 3)} <= {*map(tuple, wells.round())}
    closest = min([ax, *ax.child_axes[1:]], key=lambda each: np.ptp(each.get_xlim()))
    assert np.ptp(places(closest, "gd")[:, 0]) > np.ptp(closest.get_xlim()) / 25


@pytest.mark.parametrize(("sign", "best"), [(1, "lowest minimum"), (-1, "highest maximum")])
def test_the_deeper_well_is_in_the_picture(sign, best):
    race = tw.compare(f"{sign}(x^4 - 3x^2 + x)", [2], [tw.GD(lr=0.01)], maximize=sign < 0)
    deep, _, shallow = np.sort(np.roots([4, 0, -6, 1]))
    ax = drawn(race)
    assert places(ax, f"{best} found")[:, 0] == pytest.approx([deep])
    assert places(ax, f"local {best.split()[1]}")[:, 0] == pytest.approx([shallow])
    assert ax.get_xlim()[0] < deep - 0.3
    assert np.ptp(ax.get_ylim()) < 15  # the wells are 2.4 apart in height, and the start is 9.5 up


@pytest.mark.parametrize("text", [ROSENBROCK, "(x - y)^2", "(x^2 + y^2 - 1)^2", "abs(x) + y^2"])
def test_a_valley_is_no_row_of_wells(text):
    ax = drawn(tw.compare(text, [-1.2, 1], ["auto"]))
    assert len(places(ax, "minimum", "local minimum", "lowest minimum found")) == 1
    assert np.abs(limits(ax)).max() < 4


def test_paths_that_the_landscape_dwarfs_get_a_close_up(tmp_path):
    small, large = (tw.compare(f, [2.2, 1.8], [tw.GD(lr=0.001)]) for f in (RASTRIGIN, "x^2 + y^2"))
    pictures = [tw.plot.save(race, tmp_path / "race.svg").read_text() for race in (small, large)]
    assert ["Close-up" in picture for picture in pictures] == [True, False]


@pytest.mark.parametrize(
    "subject",
    [
        lambda: ENTROPY,
        lambda: tw.compare(ENTROPY, [0.1, 0.2], ["auto"]),
        lambda: tw.compare(entropy, [0.1, 0.2], ["auto"]),
        lambda: tw.multistart(ENTROPY, 30, bounds=[(-15, 15)] * 2),
    ],
)
def test_a_bounded_domain_fills_the_window_and_its_edge_is_drawn(subject):
    ax = drawn(subject())
    assert limits(ax) == pytest.approx(np.array([[-0.06, 1.06]] * 2), abs=0.059)
    x, y = np.vstack(ax.collections[-1].get_segments()).T
    assert np.minimum.reduce([x, y, 1 - x - y]) == pytest.approx(0, abs=1e-3)
    assert "outside the domain" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_command_searches_inside_the_domain(thalweg_command):
    assert "diverged" not in (out := thalweg_command("minimize", ENTROPY)[1])
    assert "48 starts found 1 minimum" in out


def test_an_edge_nearby_is_shown_but_little_beyond_it():
    assert -0.3 < drawn("x - ln(x) + y^2").get_xlim()[0] < 0
    assert -0.3 < drawn(tw.compare("x - ln(x) + y^2", [3, 1], ["gd"])).get_xlim()[0] < 0


def test_a_cliff_does_not_flatten_the_ground_of_the_race():
    scene = Scene(tw.compare("exp(x) + exp(-300x) + y^2", [1, 1], ["auto"]))
    assert np.ptp(scene.shades[:, scene.grid[0] > 0.05]) > 0.3


@pytest.mark.parametrize("rule", [tw.GD(lr=0.11), tw.Momentum(lr=0.2), tw.GD(lr=5)])
def test_a_divergence_ends_on_the_edge_where_it_first_leaves(rule):
    race = tw.compare("x^2 + 10y^2", [3, 1], {"wild": rule, "tame": "gd"})
    ax = drawn(race)
    path, window = places(ax, "wild (diverged)"), limits(ax)
    assert path[:-1] == pytest.approx(race["wild"].path[: len(path) - 1])
    assert ((path >= window[:, 0]) & (path <= window[:, 1])).all()
    assert np.isclose(path[-1][:, None], window).any()


def test_with_no_minimum_known_the_leader_does_not_seem_to_plunge():
    race = tw.compare("exp(-x)", [0], [tw.GD(lr=0.01), tw.GD(lr=0.02)], maxiter=50)
    ax = drawn(race, tw.plot.convergence)
    assert [line.get_ydata()[-1] for line in ax.lines] == [r.fun for r in race.values()]


@pytest.mark.parametrize("kind", ["png", "svg", "pdf", "gif", "html"])
@pytest.mark.parametrize(
    "command",
    [
        ["compare", "--start", "x=1,y=1", "--methods", "gd"],
        ["minimize", "--starts", "9"],
        ["maximize", "--start", "x=1,y=1", "--bounds", "x=0:2,y=0:2"],
        ["gradient"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_and_format_draws_the_window_given(
    thalweg_command, tmp_path, monkeypatch, command, kind
):
    scenes, build = [], Scene.__init__
    monkeypatch.setattr(Scene, "__init__", lambda s, *a, **k: scenes.append(s) or build(s, *a, **k))
    options = "--plot", tmp_path / f"a.{kind}", "--window", "y=-pi:7,x=-6:5"
    status = thalweg_command(command[0], HIMMELBLAU, *command[1:], *options)[0]
    if (command[0], kind) == ("gradient", "gif"):
        assert status == 2
    else:
        assert [scene.window.tolist() for scene in scenes] == [[[-6, 5], [-math.pi, 7]]]


def test_a_gif_has_its_window(tmp_path):
    race = tw.compare("x^2", [1], [tw.GD(lr=0.1)])

    def width_of_path(window):
        with Image.open(tw.plot.animate(race, tmp_path / "a.gif", frames=2, window=window)) as gif:
            gif.seek(1)
            above_legend = np.asarray(gif.convert("RGB"))[:-80]
        is_blue = np.abs(above_legend - [0x00, 0x72, 0xB2]).max(axis=2) < 30
        return np.ptp(np.nonzero(is_blue)[1])

    assert width_of_path({"x": (-2, 2)}) / width_of_path((-4, 4)) == pytest.approx(2, rel=0.15)


def test_a_window_may_name_one_variable_and_so_choose_the_slice():
    ax = drawn("x^2 + y^2 + z^2", window={"z": (-7, 9)})
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_ylim()) == ("x", "z", (-7, 9))
    assert drawn(tw.compare(rastrigin, [2, 2], "gd"), window={"x[1]": (0, 5)}).get_ylim() == (0, 5)


@pytest.mark.parametrize(
    "options",
    [
        {"window": {"w": (0, 1)}},
        {"window": {"x": (1, 1)}},
        {"window": {"x": (0, math.inf)}},
        {"window": {"x": 3}},
        {"window": {}},
        {"window": (0, 1)},
        {"window": {"z": (0, 1)}, "variables": ["x", "y"]},
        {"variables": [0, 3]},
    ],
)
def test_bad_windows(options):
    with pytest.raises(tw.InputError):
        drawn("x^2 + y^2 + z^2", **options)


@pytest.mark.parametrize("way", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_the_surface_is_not_seen_from_behind_its_wall(way):
    wall = f"({way[0]}x + {way[1]}y)"
    race = tw.compare(f"x^2 + y^2 + 1e4 max({wall} - 0.1, 0)^2", [0.05 - w for w in way], "gd")
    ax = tw.plot.surface(race, ax=Figure().add_subplot(projection="3d"), window=[(-2, 2)] * 2)
    FigureCanvasAgg(ax.figure).draw()
    eye = np.cos(np.radians(ax.azim)), np.sin(np.radians(ax.azim))
    assert np.dot(eye, way) < 0.5
