import json
import pickle

import pytest
from problems import HIMMELBLAU, ROSENBROCK

import thalweg as tw

TWO_WELLS = "x^4 - 3x^2 + x"  # -1.07 at 1.13, and -3.51 at -1.30


def test_compare_races_the_seven_rules():
    race = tw.compare(ROSENBROCK, [-1.2, 1])
    assert list(race) == ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adadelta", "adam"]
    for name, result in race.items():
        assert result.path.shape == (result.nit + 1, 2)
        assert result.fun < 0.5
        assert f"{result.lr:g}" in next(line for line in str(race).splitlines() if name in line)


def test_compare_keeps_own_settings_and_survives_divergence():
    race = tw.compare("x^2", [1], [tw.GD(lr=0.1), tw.GD(lr=2), "cg"])
    assert {name: r.status for name, r in race.items()} == {
        "gd (lr=0.1)": "converged",
        "gd (lr=2)": "diverged",
        "cg": "converged",
    }
    assert "&lt;b&gt;" in tw.compare("x^2", [1], {"<b>": "gd"})._repr_html_()


def words(race):
    return " ".join(str(race).split())


def rows(race):
    return [line.split() for line in str(race).splitlines()[2 : 2 + len(race)]]


def test_with_no_convergence_the_lowest_value_wins_and_maxiter_is_explained():
    race = tw.compare(ROSENBROCK, [-1.2, 1])
    order = sorted(race, key=lambda name: race[name].fun)
    assert race.ranking == {name: rank for rank, name in enumerate(order, 1)}
    assert [row[:2] for row in rows(race)] == [[str(k), name] for k, name in enumerate(order, 1)]
    assert race.winner == order[0]
    assert race.summary.startswith(f"{order[0]} wins with the lowest value")
    for phrase in ("no method converged", "Ranked by the lowest final value", "Ran out of steps"):
        assert phrase in words(race)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x^2 + 10y^2", {}),
        ("x^2 + 10y^2 + 1e6", {}),
        ("1e-12(x^2 + 10y^2)", {}),
        ("x^2 + 10y^2", {"gtol": 0.1}),
        ("-x^2 - 10y^2", {"maximize": True}),
        ("(x-2)^2 + 3(y-1)^2", {"constraints": "x^2 + y^2 <= 1"}),
    ],
)
def test_at_one_minimum_steps_decide_and_rounding_does_not(text, options):
    race = tw.compare(text, [3, 1], ["adam", "gd", "momentum", "bfgs"], maxiter=9999, **options)
    assert all(result.success for result in race.values())
    assert list(race.ranking) == sorted(race, key=lambda name: race[name].nit)
    assert f"{race.winner} wins: it was first to reach" in race.summary


def test_equally_low_minima_count_as_one():
    ends = {"near": [3.1, 2.1], "far": [-30, 40]}
    race = tw.Race({n: tw.minimize(HIMMELBLAU, x0, record=True) for n, x0 in ends.items()})
    assert race["near"].x != pytest.approx(race["far"].x)
    assert race["near"].nit < race["far"].nit
    assert race.summary.startswith("near wins: it was first to reach a minimum")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("maxiter", "phrase"), [(1000, "found"), (100, "it did not converge")])
def test_the_deeper_well_beats_fewer_steps(sign, maxiter, phrase):
    methods = {"careful": tw.GD(lr=0.02), "bold": tw.Momentum(lr=0.02)}
    race = tw.compare(f"{sign}({TWO_WELLS})", [2], methods, maxiter=maxiter, maximize=sign < 0)
    assert race["bold"].x[0] < 0 < race["careful"].x[0]
    assert race["careful"].success
    assert race["careful"].nit < race["bold"].nit
    assert race.winner == "bold"
    assert phrase in race.summary


def test_a_divergence_has_no_rank_and_no_final_value():
    race = tw.compare("x^2 + 7", [1], {"wild": tw.GD(lr=2), "slow": tw.GD(lr=1e-9)})
    assert race.ranking == {"slow": 1, "wild": None}
    assert rows(race)[1] == ["wild", "2", str(race["wild"].nit), "diverged"]
    assert "diverged: the steps grew without limit" in words(race)


@pytest.mark.parametrize(
    ("text", "x0", "options"),
    [
        ("x", [0], {}),
        ("x^2 - y^2", [1, 0], {}),
        ("x^2", [1], {"maxiter": 0}),
        ("x", [0], {"constraints": ["x >= 2", "x <= 1"]}),
    ],
)
def test_nobody_wins_away_from_a_minimum(text, x0, options):
    race = tw.compare(text, x0, [tw.GD(lr=0.1), "adam"], **options)
    assert (race.winner, race.summary) == (None, "No method wins: none reached a minimum.")


def test_breaking_a_constraint_is_no_way_to_win():
    race = tw.compare("(x-2)^2 + 3(y-1)^2", [-1, -1], constraints="x^2 + y^2 <= 1", maxiter=60)
    assert min(race.values(), key=lambda result: result.fun).violation > 1e-3
    violations = [max(race[name].violation, 1e-6) for name in race.ranking]
    assert violations == sorted(violations)


def test_equal_runs_tie():
    race = tw.compare("x^2", [1], {"a": tw.GD(lr=0.3), "b": tw.GD(lr=0.3), "c": tw.GD(lr=0.1)})
    assert (race.winner, race.ranking) == (None, {"a": 1, "b": 1, "c": 3})
    assert race.summary.startswith("a and b tie")
    assert pickle.loads(pickle.dumps(race)).summary == race.summary


def test_the_command_prints_the_result_and_keys_its_json_by_method(thalweg_command):
    command = "compare", "x^2 + 10y^2", "--start", "x=3,y=1", "--methods", "gd:1,adam,cg"
    assert "cg wins" in thalweg_command(*command)[1]
    fields = json.loads(thalweg_command(*command, "--json")[1])
    assert {name: (f["rank"], f["winner"]) for name, f in fields.items()} == {
        "gd": (None, False),
        "adam": (2, False),
        "cg": (1, True),
    }
    assert fields["gd"]["summary"].startswith("cg wins")


@pytest.mark.parametrize(("text", "start"), [("x^2 - y^2", [1, 0.1]), ("-x^2", [1]), ("x^3", [-1])])
def test_a_run_down_an_endless_slope_is_no_saddle_and_has_no_rank(text, start):
    race = tw.compare(text, start)
    assert {result.status for result in race.values()} <= {"maxiter", "unbounded", "diverged"}
    assert set(race.ranking.values()) == {None}


@pytest.mark.parametrize("options", [{"maxiter": 100}, {"maxiter": 30}, {"maxiter": 30, "gtol": 0}])
@pytest.mark.parametrize("text", ["x^2", "-x^2"])
def test_a_run_that_ends_worse_than_it_began_cannot_win(text, options):
    race = tw.compare(text, [1], [tw.GD(lr=1.01), tw.GD(lr=1.02)], maximize="-" in text, **options)
    assert (race.winner, set(race.ranking.values())) == (None, {None})
    assert "circling" not in str(race)
    assert "or the rate" not in str(race)


def test_a_rate_that_shrank_is_shown_with_its_last_value():
    camel = "(4 - 2.1x^2 + x^4/3)x^2 + x*y + (-4 + 4y^2)y^2"
    found = (race := tw.compare(camel, [1.8, -1.2], ["rmsprop"]))["rmsprop"]
    assert found.final_lr < found.lr
    assert f"{found.lr:g} to {found.final_lr:.2g}" in str(race)
    assert "first and last" in str(race)
    fixed = tw.compare(camel, [1.8, -1.2], [tw.RMSProp(lr=found.lr)])
    assert fixed["rmsprop"].final_lr == found.lr
    assert "first and last" not in str(fixed)
