"""The page in headless Chromium. Places are read as a person would: against the axes' labels."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from problems import HIMMELBLAU, ROSENBROCK

import thalweg as tw

PICTURES = ("contours", "surface", "convergence")


@pytest.fixture(scope="module")
def race():
    return tw.compare(ROSENBROCK, [-1.2, 1])


@pytest.fixture(scope="module")
def file(race, tmp_path_factory):
    return tw.plot.report(race, tmp_path_factory.mktemp("race") / "race.html")


def centres(page, selector):
    """Of shapes, in their picture's pixels."""
    script = "all => all.map(s => s.getBBox()).map(b => [b.x + b.width / 2, b.y + b.height / 2])"
    return np.array(page.eval_on_selector_all(selector, script))


def scales(page, picture="contours"):
    """For each axis, the straight line from pixels to the numbers on its ticks."""
    script = "(all, k) => all.map(t => [+t.getAttribute(k), +t.textContent])"
    ticks = (page.eval_on_selector_all(f"#{picture} text.{k}", script, k) for k in "xy")
    return [np.polynomial.Polynomial.fit(*np.transpose(t), 1).convert() for t in ticks]


def read(page, pixels):
    return np.column_stack([f(p) for f, p in zip(scales(page), pixels.T, strict=True)])


def pixel_of(page, place):
    return [(scale - c).roots()[0] for scale, c in zip(scales(page), place, strict=True)]


def colour_at(page, places):
    image = Image.open(io.BytesIO(page.locator("#contours .picture").screenshot())).convert("RGB")
    return [image.getpixel(tuple(map(round, pixel_of(page, place)))) for place in places]


def point_at(page, picture, pixel):
    page.locator(f"#{picture} .picture").hover(position={"x": pixel[0], "y": pixel[1]})
    return page.inner_text(f"#{picture} .tooltip")


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def view(page):
    """Where the surface's marks are, which only turning it changes."""
    settle(page)
    return centres(page, "#surface .mark").tolist()


def test_the_result_is_on_the_page(visit, file, race):
    page = visit(file)
    assert page.inner_text("#headline") == race.summary
    assert page.locator("tbody td:nth-child(2)").all_inner_texts() == list(race.ranking)
    assert "Ranked by" in page.inner_text("#result")
    assert "Ran out of steps" in page.inner_text("#result")


def test_the_slider_moves_all_three_pictures(visit, file, race):
    page = visit(file)
    ends = read(page, centres(page, "#contours .head"))
    assert ends == pytest.approx(np.array([r.x for r in race.values()]), abs=0.005)
    page.fill("#slider", "20")
    assert page.inner_text("#step") == "step 20"
    heads = read(page, centres(page, "#contours .head"))
    assert heads == pytest.approx(np.array([r.path[20] for r in race.values()]), abs=0.005)
    steps = scales(page, "convergence")[0](centres(page, "#convergence .head")[:, 0])
    assert steps == pytest.approx(20, abs=0.5)
    told = point_at(page, "surface", centres(page, '#surface [data-run="1"] .head')[0])
    assert told.startswith("momentum, step 20\n")
    assert float(told.split("f = ")[1]) == pytest.approx(race["momentum"].values[20], rel=1e-5)


def test_a_click_on_convergence_goes_to_that_step(visit, file):
    page = visit(file)
    x = (scales(page, "convergence")[0] - 600).roots()[0]
    page.click("#convergence .picture", position={"x": x, "y": 150})
    assert int(page.inner_text("#step").split()[1]) == pytest.approx(600, abs=10)


def test_a_hidden_run_is_hidden_everywhere_and_stays_so(visit, file):
    page = visit(file)

    def shown(run):
        lines = (page.locator(f'#{name} [data-run="{run}"] .line') for name in PICTURES)
        heads = (page.locator(f'#{name} [data-run="{run}"] .head') for name in PICTURES)
        return {part.is_visible() for part in (*lines, *heads)}

    page.get_by_role("button", name="momentum").click()
    page.fill("#slider", "300")
    page.press("#surface .picture", "ArrowLeft")
    settle(page)
    assert (shown(0), shown(1)) == ({True}, {False})
    assert "momentum" in page.inner_text("tr.off")
    page.get_by_role("button", name="momentum").click()
    assert shown(1) == {True}


@pytest.mark.parametrize("touch", [False, True])
def test_the_surface_turns_during_play_and_stays_turned(visit, file, touch):
    page = visit(file, touch=touch)
    before, box = view(page), page.locator("#surface .picture").bounding_box()
    x, y = box["x"] + 200, box["y"] + 150
    page.click("#play")
    if touch:
        send = page.context.new_cdp_session(page).send
        for kind, way in ("Start", 0), ("Move", 40), ("Move", 80), ("End", 80):
            finger = [{"x": x + way, "y": y + way / 4}] * (kind != "End")
            send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": finger})
    else:
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 80, y + 20, steps=2)
        page.mouse.up()
    turned = view(page)
    assert np.abs(np.subtract(turned, before)).max() > 30
    position = int(page.input_value("#slider"))
    page.wait_for_function(
        f"() => document.getElementById('slider').value >= {min(position + 3, 399)}"
    )
    assert view(page) == turned


def test_play_runs_to_the_end(visit):
    page = visit(tw.compare("x^2 + 10y^2", [3, 1], ["cg"]))
    page.click("#play")
    page.wait_for_selector("#play:text('Play')")
    assert page.inner_text("#step") == "step 2"


def test_the_keyboard_is_enough(visit, file):
    page = visit(file)
    press, before, wide = page.keyboard.press, view(page), scales(page)[0].coef[1]
    press("Tab")
    press("Tab")
    for key in ("Home", "ArrowRight", "ArrowRight"):
        press(key)
    assert page.get_attribute("#slider", "aria-valuetext") == "step 2"
    press("Space")
    assert page.inner_text("#play") == "Pause"
    press("Space")
    assert page.inner_text("#play") == "Play"
    press("Tab")
    press("Enter")
    assert page.locator('#contours [data-run="0"] .line').is_hidden()
    for _ in range(8):  # the other runs and the arrows
        press("Tab")
    press("+")
    settle(page)
    assert scales(page)[0].coef[1] < 0.8 * wide
    for _ in range(4):  # its three buttons
        press("Tab")
    press("ArrowRight")
    assert view(page) != before
    press("0")
    assert view(page) == before


@pytest.mark.parametrize("picture", ["contours", "surface"])
def test_the_tooltip_gives_f_and_the_other_picture_shows_where(visit, picture):
    page = visit("x^2 + 10y^2 + 41", window=[(-4, 4), (-3, 3)])
    told = point_at(page, picture, (290, 150))
    x, y, f = map(float, re.findall(r"= ([-\d.e]+)", told))
    assert f == pytest.approx(x**2 + 10 * y**2 + 41, rel=1e-3)
    assert read(page, centres(page, "#contours .probe"))[0] == pytest.approx([x, y], abs=0.02)
    assert page.locator("#surface .probe").is_visible()


def test_no_wall_hides_the_race(visit):
    page = visit(tw.compare("x^2 + y^2", [1, 1], [tw.GD(lr=0.1)]), window=[(-3, 3)] * 2)
    page.fill("#slider", "3")
    for _ in range(3):  # to look from low down, through the near side of the bowl
        page.press("#surface .picture", "ArrowUp")
    settle(page)
    image = Image.open(io.BytesIO(page.locator("#surface .picture").screenshot())).convert("RGB")
    x, y = centres(page, "#surface .head")[0].round()
    assert image.getpixel((x, y)) == (0x00, 0x72, 0xB2)


def test_a_divergence_draws_no_bars(visit):
    race = tw.compare("x^2 + 10y^2", [3, 1], {"wild": tw.GD(lr=0.12), "tame": "gd"})
    page = visit(race, window=[(-4, 4), (-3, 3)])
    line = page.get_attribute('#contours [data-run="0"] .line', "d")
    places = read(page, np.array(re.findall(r"[ML](\S+) ([-\d.]+)", line), float))
    assert places[:4] == pytest.approx(race["wild"].path[:4], abs=0.01)
    assert places[4:, 1] == pytest.approx(3, abs=0.01)  # y is (-1.4)^step
    assert page.locator("tbody tr:last-child td").all_inner_texts()[-2:] == ["", "diverged"]


def test_a_search_has_all_its_minima_and_basins(visit, thalweg_command, tmp_path):
    thalweg_command("minimize", HIMMELBLAU, "--starts", 200, "--plot", tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    minima = np.array([(-3.7793, -3.2832), (-2.8051, 3.1313), (3, 2), (3.5844, -1.8481)])
    for shapes in (".star", ".head"):
        found = sorted(read(page, centres(page, f"#contours {shapes}")).tolist())
        assert found == pytest.approx(minima, abs=0.08)
    assert page.locator("#surface .star").count() == page.locator("tbody tr").count() == 4
    page.add_style_tag(content="svg { display: none }")
    colours = np.array(colour_at(page, 1.25 * minima))
    assert len(np.unique(colours // 16, axis=0)) == 4
    assert (np.ptp(colours, axis=1) > 30).all()  # and not the ground's greys


def test_a_gradient_has_its_arrows(visit, thalweg_command, tmp_path):
    thalweg_command("gradient", "x^2 + 3y^2", "--at", "x=1,y=1", "--plot", tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    script = "all => all.map(a => a.getCTM()).map(m => [m.e, m.f, m.a, -m.b])"
    arrows = np.array(page.eval_on_selector_all("#contours .arrows path", script))
    slopes = read(page, arrows[:, :2]) * [2, 6]
    assert len(arrows) > 200
    assert arrows[:, 2:] == pytest.approx(slopes / np.hypot(*slopes.T)[:, None], abs=0.01)
    assert read(page, centres(page, "#contours .circle"))[0] == pytest.approx([1, 1], abs=0.01)
    assert page.locator("#play").count() == 0


def test_constraints_and_the_domain_are_drawn(visit):
    race = tw.compare("x + y - ln(x + 1.5)", [0.5, 0], ["auto"], constraints="x^2 + y^2 <= 1")
    page = visit(race, window=[(-2, 2), (-1.5, 1.5)])
    places = (0.3, 0.7), (1.2, 1.2), (-1.8, 0.5)
    feasible, infeasible, outside = np.array(colour_at(page, places))
    assert feasible[0] - feasible[1] < 12 < infeasible[0] - infeasible[1]
    assert np.ptp(outside) < 12
    assert {"constraint", "infeasible", "outside the domain"} <= {
        *page.locator("#legend li").all_inner_texts()
    }
    assert page.locator("#surface canvas").count() == 1


def test_the_close_up_changes_both_pictures(visit):
    rastrigin = "20 + x^2 + y^2 - 10cos(2pi*x) - 10cos(2pi*y)"
    race = tw.compare(rastrigin, [4, 4], [tw.GD(lr=0.001)])
    page = visit(race, (390, 844))

    def wells():
        return [page.locator(f"#{name} .diamond").count() for name in ("contours", "surface")]

    page.click("#close-up")
    assert wells() == [1, 1]
    page.fill("#slider", "1")
    head = read(page, centres(page, "#contours .head"))[0]
    assert head == pytest.approx(race["gd"].path[1], abs=1e-4)
    page.click("#close-up")
    assert wells() == [9, 9]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_one_variable_has_a_curve_and_no_surface(visit):
    page = visit(tw.compare("x^4 - 3x^2 + x", [2], [tw.GD(lr=0.01)]))
    assert page.locator("#surface").count() == 0
    assert read(page, centres(page, "#contours .star"))[0] == pytest.approx([-1.3, -3.5], abs=0.1)


@pytest.mark.parametrize("size", [(390, 844), (1024, 768), (1920, 1080)])
def test_it_fits_the_screen(visit, file, size):
    page = visit(file, size)
    wide = "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
    assert page.eval_on_selector_all("html, table", wide) == 0
    cut = """all => all.filter(text => {
        const [a, b] = [text, text.closest('.picture')].map(e => e.getBoundingClientRect());
        return a.left < b.left || a.right > b.right || a.top < b.top - 1 || a.bottom > b.bottom + 1;
    }).map(text => text.textContent)"""
    assert page.eval_on_selector_all(".picture text", cut) == []
    first = page.locator("#contours .picture").bounding_box()
    assert first["y"] + first["height"] < size[1]
    assert page.locator("#contours text").first.bounding_box()["height"] >= max(12, size[0] / 120)
    page.locator("#convergence").scroll_into_view_if_needed()
    assert 0 <= page.locator("#play").bounding_box()["y"] < first["y"]


def test_users_text_stays_text(visit):
    name, label = "</script><img src=x onerror=alert(1)>", "<b>{{data}}&amp;"
    race = tw.compare(f"(1 - `{name}`)^2 + y^2", [-1.2, 1], {label: "cg", "gd": tw.GD(lr=2)})
    page = visit(race)
    assert name in page.inner_text("h1")
    for part in ("#headline", "#legend", "table"):
        assert label in page.inner_text(part)
    for picture in ("contours", "surface"):
        assert name[:25] in page.text_content(f"#{picture} svg")
        assert name[:25] in point_at(page, picture, centres(page, f"#{picture} .star")[0])
    assert page.locator("img, b").count() == 0
