"""What a picture says of itself is true, and can be seen."""

import numpy as np
import pytest
from PIL import Image
from problems import HIMMELBLAU

import thalweg as tw
from thalweg.plot.geometry.basins import Basins
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.style import REGIONS

CAMEL = "(4 - 2.1x^2 + x^4/3)x^2 + x*y + (-4 + 4y^2)y^2"


@pytest.mark.parametrize(("text", "starts"), [(CAMEL, 60), (HIMMELBLAU, 200)])
def test_basins_hold_their_minima_and_leave_a_margin(thalweg_command, tmp_path, text, starts):
    thalweg_command("minimize", text, "--starts", str(starts), "--plot", str(tmp_path / "b.png"))
    pixels = np.asarray(Image.open(tmp_path / "b.png").convert("L"))
    assert (pixels[[0, 1, -1]] == 255).all()

    scene = Scene(tw.multistart(text, starts, bounds=[(-8, 8), (-6, 6)]))
    basins = Basins.searched(scene)
    assert "nearest start" in basins.note
    for minimum, (_, colour) in zip(basins.minima, basins.keys, strict=False):
        shares = (minimum.x - scene.window[:, 0]) / np.ptp(scene.window, axis=1)
        column, row = np.rint(shares * (np.array(basins.cells.shape[::-1]) - 1)).astype(int)
        assert REGIONS[basins.cells[row, column]] == colour


def test_latex_is_titled_in_plain_text():
    assert Scene(r"\left(x-1\right)^{2}+\frac{y}{2}").title() == "y/2 + (x - 1)^2"


def test_a_window_without_the_paths_says_so(tmp_path):
    race, window = tw.compare("sin(3x) + x^2/4", [3], ["gd", "cg"]), {"x": (-9, -8)}
    assert "no step" in Scene(race, window=window).title()
    assert "no step" not in Scene(race, window={"x": (0, 4)}).title()
    with pytest.raises(ValueError, match=r"nothing would move.*x = 3"):
        tw.plot.animate(race, tmp_path / "race.gif", window=window)


def test_the_legend_says_why_a_run_has_no_rank():
    away = tw.compare("-x^2", [1], ["adam"])
    worse = tw.compare("x^2", [1], [tw.GD(lr=1.01)], maxiter=100)
    assert Scene(away).tracks[0].label == "adam (ran away)"
    assert Scene(worse).tracks[0].label == "gd (worse than its start)"
